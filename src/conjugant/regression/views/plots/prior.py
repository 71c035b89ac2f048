"""Each coefficient's prior beside its posterior."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conjugant.presentation.plots import COLOURS, GREY, label, panels
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors.mixture import MixturePosterior
from conjugant.regression.posteriors.solve import solve
from conjugant.regression.views.plots.data import chosen_coefficients
from conjugant.statistics import Moments
from conjugant.support.arrays import Floats

_MOST_PANELS = 12


def plot_prior(fit: Regression, ax: Any, *, names: Sequence[str] | None = None) -> Any:
    """A panel for each of `names`, or of the first twelve slopes. Each curve has its own height.

    A prior in units of the noise is drawn at the fitted noise.
    """
    chosen = chosen_coefficients(fit, names)[: _MOST_PANELS if names is None else None]
    columns = min(len(chosen), 3)
    axes = panels(ax, -(-len(chosen) // columns), columns, 3.0 if columns > 1 else 5.0, 2.3)
    for panel, position in zip(axes.ravel(), chosen, strict=False):
        weights = 1.0 * (np.arange(fit.layout.width) == position)
        posterior: Any = fit.posterior.combination(weights)
        prior, (low, high) = _prior_of(fit, position), posterior.interval(0.999)
        panel.set(xlabel=label(fit.names[position], 34), yticks=[], ylim=(0, 1.08))
        panel.spines["left"].set_visible(False)
        if not low < high:
            panel.text(
                0.5,
                0.5,
                "not identified" if np.isnan(low) else f"exactly {low:.6g}",
                ha="center",
                transform=panel.transAxes,
            )
            continue
        grid = np.linspace(low, high, 200)
        if prior is not None:
            # Show the prior's bulk too, unless that would squeeze the posterior into a line.
            first, last = np.clip(prior.interval(0.8), low - 5 * (high - low), high + 5 * (high - low))
            grid = np.union1d(grid, np.linspace(min(first, low), max(last, high), 400))
        before = np.full(len(grid), 0.25) if prior is None else prior.pdf(grid) / prior.pdf(prior.ppf(0.55))
        panel.plot(grid, before, color=GREY, linestyle="--", label="Flat prior" if prior is None else "Prior")
        panel.fill_between(
            grid, _peaked(posterior.pdf(grid)), color=COLOURS[0], alpha=0.5, linewidth=0, label="Posterior"
        )
        panel.locator_params(axis="x", nbins=4)
    for panel in axes.ravel()[len(chosen) :]:
        panel.set_axis_off()
    handles = {
        text: handle
        for panel in axes.ravel()
        for handle, text in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    axes[0, 0].legend(
        handles.values(), handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=1
    ).set_in_layout(False)
    axes[0, 0].set_title(" ", pad=14)
    return axes


def _peaked(density: Floats) -> Floats:
    return np.asarray(density / density.max())


def _prior_of(fit: Regression, position: int) -> Any:
    """Return one coefficient's prior distribution, or None where it is flat."""
    posterior = fit.posterior
    if isinstance(posterior, MixturePosterior):
        return posterior.prior_marginal(position)
    if posterior.log_evidence is None:
        return None
    before = solve(fit.prior, posterior.problem.with_rows(Moments.empty(posterior.problem.moments.width), 0))
    return before.combination(1.0 * (np.arange(fit.layout.width) == position))
