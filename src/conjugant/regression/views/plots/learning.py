"""Learning point by point, laid out as in Figure 3.7 of Bishop's Pattern Recognition and Machine Learning."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from conjugant.errors import InputError
from conjugant.presentation.plots import COLOURS, INK, label, panels
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors import Condition, Posterior
from conjugant.regression.posteriors.solve import solve
from conjugant.regression.terms import Features, evaluate_batch
from conjugant.regression.views.plots.data import numeric_columns, observed, span_of, typical_rows
from conjugant.statistics import Moments, Rows, reduce_rows
from conjugant.support.arrays import Floats
from conjugant.support.randomness import Seed, generator_from

_MOST_POINTS = 1000
_GRID_POINTS = 240


def plot_learning(
    fit: Regression,
    ax: Any,
    *,
    data: Any,
    steps: Sequence[int] | None = None,
    truth: Sequence[float] | None = None,
    samples: int = 6,
    rng: Seed = None,
) -> Any:
    """A row of panels after each of `steps` rows of `data`, in which every row has weight 1.

    They are the newest row's likelihood, the posterior over the two coefficients, and sampled lines. `truth`
    marks known coefficients.
    """
    names, columns = fit.names, numeric_columns(fit)
    if len(names) != 2 or len(fit.design.predictor_kinds) != 1 or not columns:
        raise InputError("The learning plot needs two coefficients and one numeric predictor, as in 'y ~ x'.")
    if fit.design.offset:
        raise InputError("The learning plot takes no offset. Subtract it from the response.")
    x = columns[0]
    points = observed(fit, data, max(steps) if steps else _MOST_POINTS, first=True)
    count, proper = len(points.response), fit.posterior.log_evidence is not None
    # Under a flat prior there is nothing to draw until the rows pin down the line and the noise.
    first = 0 if proper else 3
    steps = (
        sorted({min(step, count) for step in ((0, 1, 2, count) if proper else (4, 8, count))})
        if steps is None
        else steps
    )
    if not steps or not all(first <= step <= count for step in steps):
        raise InputError(
            f"With this prior and these data, steps must be numbers of rows from {first} to {count}."
        )

    def features_at(values: Floats) -> Floats:
        rows, _ = typical_rows(fit, x, values, {})
        return fit.layout.features(evaluate_batch(fit.design, rows))[0].matrix(2)

    inputs, generator = points.columns[x], generator_from(rng)
    features = features_at(inputs)
    posteriors = [_posterior_after(fit, features[:step], points.response[:step]) for step in steps]
    if not all(after.identified.all() and after.condition < Condition.NO_INTERVALS for after in posteriors):
        raise InputError("The first rows do not identify the line and its noise. Start at a later step.")
    # Wide enough for most of each posterior, and for all of the last.
    levels = [0.9] * (len(steps) - 1) + [0.999]
    ends = np.vstack(
        [
            after.marginals(Features.of_matrix(np.eye(2))).interval(level)
            for after, level in zip(posteriors, levels, strict=True)
        ]
    )
    limits = np.column_stack([ends.min(axis=0), ends.max(axis=0)])
    weights = np.stack(np.meshgrid(*(np.linspace(low, high, _GRID_POINTS) for low, high in limits)), axis=-1)
    start, stop = span_of(fit, x, None) if count < 2 else (inputs.min(), inputs.max())
    grid = np.linspace(start, stop, 100)

    axes = panels(ax, len(steps), 3, 3.0, 2.6)
    for (left, middle, right), step, posterior in zip(axes, steps, posteriors, strict=True):
        if step:
            residual = points.response[step - 1] - weights @ features[step - 1]
            _heat(left, np.exp(-((residual / posteriors[-1].scale) ** 2) / 2), limits, names, truth)
            left.set_title(f"Likelihood of row {step}")
        else:
            left.set_axis_off()
        _heat(middle, _density(posterior, weights), limits, names, truth)
        middle.set_title(f"Posterior after {step} row{'s' * (step > 1)}" if step else "Prior")
        right.plot(
            grid,
            posterior.draw_combinations(features_at(grid), samples, generator).values.T,
            color=COLOURS[0],
            linewidth=0.9,
        )
        right.scatter(
            inputs[:step], points.response[:step], s=22, facecolors="white", edgecolors=INK, zorder=3
        )
        right.scatter(inputs[:step][-1:], points.response[:step][-1:], s=26, color=COLOURS[1], zorder=4)
        right.set(title="Sampled lines", xlabel=label(x), ylabel=label(fit.design.response.name))
        if right is not axes[0, 2]:
            right.sharey(axes[0, 2])
    return axes


def _posterior_after(fit: Regression, features: Floats, response: Floats) -> Posterior:
    intercept = fit.design.intercept
    parts = [features[:, intercept:], response[:, None]]
    moments = reduce_rows(Rows(parts)) if len(response) else Moments.empty(3 - intercept)
    return solve(fit.prior, fit.posterior.problem.with_rows(moments, len(response)))


def _density(posterior: Posterior, weights: Floats) -> Floats:
    """Return the joint density of the two coefficients over a grid (..., 2), as a share of its peak."""
    # The spread of their sum gives their covariance. A conjugate posterior is a mixture of one.
    sums: Any = posterior.marginals(Features.of_matrix(np.array([[1.0, 0], [0, 1], [1, 1]])))
    parts, shares = getattr(sums, "components", sums), getattr(sums, "weights", np.ones(1))
    location, (first, second, both) = parts.location.reshape(3, -1), parts.scale.reshape(3, -1) ** 2
    cross, df = (both - first - second) / 2, min(float(parts.df), 1e12)
    determinant, gaps = first * second - cross**2, weights[..., None] - location[:2]
    across, up = gaps[..., 0, :], gaps[..., 1, :]
    squares = (second * across**2 - 2 * cross * across * up + first * up**2) / determinant
    density = np.exp(-(df + 2) / 2 * np.log1p(squares / df)) @ (shares / np.sqrt(determinant))
    return np.asarray(density / density.max())


def _heat(
    ax: Axes, values: Floats, limits: Floats, names: Sequence[str], truth: Sequence[float] | None
) -> None:
    (left, right), (bottom, top) = limits
    ax.imshow(
        values,
        origin="lower",
        extent=(left, right, bottom, top),
        aspect="auto",
        cmap="Blues",
        vmin=0,
        vmax=1.1,
    )
    if truth is not None:
        ax.plot(*truth, "+", color=COLOURS[1], markersize=9, markeredgewidth=1.5)
    ax.set(xlabel=label(names[0]), ylabel=label(names[1]))
