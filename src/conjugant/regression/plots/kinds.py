"""A regression's plots, by kind."""

from collections.abc import Callable
from typing import Any

from conjugant.regression.plots.fitted import plot_coefficients, plot_curve
from conjugant.regression.plots.learning import plot_learning
from conjugant.regression.plots.prior import plot_prior

PLOTS: dict[str, Callable[..., Any]] = {
    "coefficients": plot_coefficients,
    "curve": plot_curve,
    "prior": plot_prior,
    "learning": plot_learning,
}
