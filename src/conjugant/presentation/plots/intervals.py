"""Named estimates with their intervals, one a line."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from conjugant.distributions import Distribution
from conjugant.presentation.plots.style import COLOURS, GREY, labels, new_axes

_FEW, _MOST_NAMED = 25, 420


def named_lines(ax: Axes | None, names: Sequence[str]) -> Axes:
    """Return axes with a line at 0, 1, ... for each name, from the top. A new figure grows to fit them."""
    count, step = len(names), len(names) // _MOST_NAMED + 1
    ax = new_axes(ax, height=min(1.4 + (0.32 if count <= _FEW else 0.14) * count, 60))
    ax.set_yticks(range(0, count, step), labels(names[::step]), size=10 if count <= _FEW else 7)
    ax.set_ylim(count - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", labeltop=count > 50)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y")
    ax.set_axisbelow(True)
    return ax


def draw_intervals(
    ax: Axes | None,
    names: Sequence[str],
    estimates: Distribution,
    level: float,
    reference: float | None = 0.0,
) -> Axes:
    """Draw a dot at each median, a thick line over the middle half, and a thin one over `level`.

    `estimates` holds one distribution for each name. The axes are returned.
    """
    ax, few = named_lines(ax, names), len(names) <= _FEW
    positions, medians = np.arange(len(names)), estimates.median()
    if reference is not None:
        ax.axvline(reference, color=GREY, linewidth=0.8, zorder=1)
    ax.hlines(positions, *estimates.interval(level), color=COLOURS[0], linewidth=1.2)
    ax.hlines(positions, *estimates.interval(min(0.5, level)), color=COLOURS[0], linewidth=3.5)
    ax.plot(medians, positions, "o", color=COLOURS[0], markerfacecolor="white", markersize=6 if few else 4)
    for position in np.flatnonzero(np.isnan(medians)):
        where = ax.get_yaxis_transform()
        ax.text(0.02, float(position), "not identified", transform=where, va="center", color=GREY, size=8)
    ax.set_title(f"Medians with {100 * min(0.5, level):g}% and {100 * level:g}% intervals")
    return ax
