"""Posterior densities of any distribution, alone or several on one axis."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from conjugant.distributions import Distribution, Simulated
from conjugant.presentation.plots.style import COLOURS, GREY
from conjugant.support.arrays import Floats

_TAIL = 2e-4
_CELLS = 90
_SIMULATED_CELLS = 40
# A very sharp curve is cut off at this many times the lowest peak, so that the others stay visible.
_TALLEST = 6


def density_curve(distribution: Distribution, through: float | None = None) -> tuple[Floats, Floats]:
    """Return points (n,) and the density's heights (n,). `through` is a point if it lies in their range.

    Heights come from the probability of each small cell, so one that is infinite at an end can be drawn.
    """
    start, low, high, stop = distribution.ppf([_TAIL, 0.025, 0.975, 1 - _TAIL])
    if not np.isfinite(high - low) or high - low <= 1e-12 * max(abs(low), abs(high), 1e-200):
        return np.full(2, distribution.median()), np.array([0, np.inf])
    # A ratio's far tail would leave no cells for its bulk.
    start, stop = max(start, low - (high - low)), min(stop, high + (high - low))
    edges = np.linspace(
        start, stop, 1 + (_SIMULATED_CELLS if isinstance(distribution, Simulated) else _CELLS)
    )
    middles, heights = (edges[1:] + edges[:-1]) / 2, np.diff(distribution.cdf(edges)) / np.diff(edges)
    points = np.unique(
        [start, *middles, stop, *([through] if through is not None and start < through < stop else [])]
    )
    return points, np.interp(points, middles, heights)


def draw_densities(
    ax: Axes,
    distributions: Sequence[Distribution],
    labels: Sequence[str],
    level: float,
    earlier: Sequence[Distribution] = (),
) -> None:
    """Draw a curve for each, shaded over its interval. `earlier` ones are dashed, in the same colours."""
    curves = [density_curve(estimate) for estimate in distributions]
    peaks = [heights.max() for _, heights in curves if np.isfinite(heights.max())] or [1.0]
    top = 1.08 * min(max(peaks), _TALLEST * min(peaks))
    for number, (distribution, (points, heights)) in enumerate(zip(distributions, curves, strict=True)):
        colour, heights = COLOURS[number % len(COLOURS)], np.minimum(heights, 2 * top)
        style = "-" if number < len(COLOURS) else "-."
        ax.plot(points, heights, style, color=colour, linewidth=1.6, label=labels[number])
        inside = np.unique(np.clip(points, *distribution.interval(level)))
        ax.fill_between(inside, np.interp(inside, points, heights), color=colour, alpha=0.22, linewidth=0)
    left, right = ax.get_xlim()
    for number, distribution in enumerate(earlier):
        points, heights = density_curve(distribution)
        if np.ptp(points) < 3 * (right - left):
            left, right = min(left, points[0]), max(right, points[-1])
        ax.plot(
            points, np.minimum(heights, 2 * top), "--", color=COLOURS[number % len(COLOURS)], linewidth=1.1
        )
    # A flat prior would otherwise squeeze the curves into a spike.
    ax.set_xlim(*np.clip(ax.get_xlim(), 2 * left - right, 2 * right - left))
    hide_heights(ax, top)


def hide_heights(ax: Axes, top: float) -> None:
    """Leave out the scale of a density, which nobody reads."""
    ax.set_ylim(0, top)
    ax.set_yticks([])
    ax.set_ylabel("Posterior density", color=GREY)
    ax.spines[["left", "top", "right"]].set_visible(False)
