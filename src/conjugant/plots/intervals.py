"""Named estimates with their intervals, one a line."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from conjugant.distributions import Distribution
from conjugant.plots.style import COLOURS, GREY, label, new_axes


def draw_intervals(
    ax: Axes | None,
    names: Sequence[str],
    estimates: Distribution,
    level: float,
    reference: float | None = 0.0,
) -> Axes:
    """A dot at each median, a thick line over the middle half, and a thin one over `level`.

    `estimates` holds one distribution for each name. A new figure grows to keep every name legible.
    """
    count = len(names)
    line_height = 0.32 if count <= 25 else 0.14
    ax = new_axes(ax, height=min(1.4 + line_height * count, 60))
    positions, medians = np.arange(count), estimates.median()
    if reference is not None:
        ax.axvline(reference, color=GREY, linewidth=0.8, zorder=1)
    ax.hlines(positions, *estimates.interval(level), color=COLOURS[0], linewidth=1.2)
    ax.hlines(positions, *estimates.interval(min(0.5, level)), color=COLOURS[0], linewidth=3.5)
    ax.plot(
        medians, positions, "o", color=COLOURS[0], markerfacecolor="white", markersize=6 if count <= 25 else 4
    )
    for position in np.flatnonzero(np.isnan(medians)):
        where = ax.get_yaxis_transform()
        ax.text(0.02, float(position), "not identified", transform=where, va="center", color=GREY, size=8)
    step = count // 420 + 1
    ax.set_yticks(positions[::step], [label(name) for name in names[::step]], size=10 if count <= 25 else 7)
    ax.set_ylim(count - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.tick_params(axis="x", labeltop=count > 50)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y")
    ax.set_axisbelow(True)
    ax.set_title(f"Medians with {100 * min(0.5, level):g}% and {100 * level:g}% intervals")
    return ax
