"""Each group's coefficients, pooled beside unpooled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from conjugant.errors import listing
from conjugant.presentation.plots import COLOURS, GREY, INK, label, panels
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors.pooled import PooledPosterior
from conjugant.regression.views.plots.data import names_as_typed
from conjugant.support.arrays import Floats, Integers

MOST_PANELS, _MOST_NAMED, MOST_SHOWN = 4, 60, 150


def evenly_ranked(centres: Floats) -> Integers:
    """Return the places of as many as can be shown, in order of their `centres` and evenly spread."""
    order = np.argsort(centres, kind="stable")
    return order.take(np.linspace(0, len(order) - 1, min(len(order), MOST_SHOWN)).round().astype(int))


def lay_out(ax: Any, names: Sequence[str], lines: Sequence[str], count: int, by: str) -> Any:
    """Return a panel for each of `names`, with some `lines` from among `count` groups."""
    named = len(lines) <= _MOST_NAMED
    height = 1.7 + len(lines) * (0.28 if len(lines) <= 25 else 0.16) if named else 7.0
    axes = panels(ax, 1, len(names), 6.5 if len(names) == 1 else 3.8, height)[0]
    for number, (panel, name) in enumerate(zip(axes, names, strict=True)):
        ticks = [label(line, 24) if not number else "" for line in lines] if named else []
        panel.set_yticks(range(len(ticks)), ticks, size=10 if len(lines) <= 25 else 7)
        panel.set_ylim(len(lines) - 0.3, -0.7)
        panel.set_xlabel(label(name))
        panel.tick_params(axis="y", length=0)
        panel.spines["left"].set_visible(False)
    axes[0].set_ylabel(label(f"{len(lines):,} of {count:,} groups by {by}" if len(lines) < count else by, 70))
    return axes


def _lay_out(fit: Regression, ax: Any, names: list[str], centres: Floats) -> tuple[Any, Integers]:
    """Return a panel for each name, and the groups to show, in the order of their `centres`."""
    groups, order = fit.grouping, evenly_ranked(centres)
    assert groups is not None
    lines = [groups.names[at] for at in order]
    return lay_out(ax, names, lines, len(centres), listing(list(groups.by))), order


def draw_means(
    panel: Axes, columns: Mapping[str, Floats], cells: Any, shift: float, colour: str, text: str
) -> Floats:
    """Draw the mean and interval of some `cells` of a summary, one a line, and return the means."""
    centre, lower, upper = (columns[name][cells] for name in ("mean", "lower", "upper"))
    # With one degree of freedom there is no mean, but the interval has a middle.
    centre, places = np.where(np.isnan(centre), (lower + upper) / 2, centre), np.arange(len(centre)) + shift
    few = len(centre) <= _MOST_NAMED
    panel.hlines(places, lower, upper, color=colour, linewidth=1.3 if few else 0.6)
    panel.plot(centre, places, "o", color=colour, markersize=4 if few else 1.8, label=text)
    return np.asarray(centre)


def plot_groups(fit: Regression, ax: Any, *, level: float = 0.95, names: Sequence[str] | None = None) -> Any:
    """Each group's interval, with a panel for each of `names`: the first few coefficients if unset."""
    chosen = names_as_typed(fit.design, fit.names, fit.names[:MOST_PANELS] if names is None else names)
    columns = fit.posterior.summary(level)
    axes, order = _lay_out(fit, ax, chosen, columns["mean"][:, fit.names.index(chosen[-1])])
    for panel, name in zip(axes, chosen, strict=True):
        centres = draw_means(panel, columns, (order, fit.names.index(name)), 0.0, COLOURS[0], "")
        for place in np.flatnonzero(np.isnan(centres)) if len(order) <= _MOST_NAMED else ():
            panel.text(
                0.02,
                place,
                "not identified",
                transform=panel.get_yaxis_transform(),
                va="center",
                color=GREY,
                size=7,
            )
    axes[0].set_title(f"Means with {100 * level:g}% intervals")
    return axes


def plot_pooled(fit: Regression, ax: Any, *, level: float = 0.95, names: Sequence[str] | None = None) -> Any:
    """Each group's pooled interval beside the one from its own rows alone, in a panel for each of `names`."""
    posterior = fit.posterior
    assert isinstance(posterior, PooledPosterior)
    varying = [fit.names[position] for position in posterior.hierarchy.varying]
    chosen = names_as_typed(fit.design, fit.names, varying[:MOST_PANELS] if names is None else names)
    pooled, alone = posterior.summary(level), posterior.unpooled.summary(level)
    axes, order = _lay_out(fit, ax, chosen, pooled["mean"][:, fit.names.index(chosen[-1])])
    for panel, name in zip(axes, chosen, strict=True):
        cells = (order, fit.names.index(name))
        centres = draw_means(panel, alone, cells, -0.18, COLOURS[4], "unpooled")
        draw_means(panel, pooled, cells, 0.18, COLOURS[0], "pooled")
        panel.axvline(
            posterior.population[cells[1]].mean(), color=INK, linewidth=0.8, zorder=0, label="population"
        )
        # A tiny group's own interval can be vast, and would flatten everything else.
        low, high = pooled["lower"][cells].min(), pooled["upper"][cells].max()
        span = high - low
        ends = np.clip(np.nan_to_num(centres, nan=low), low - span, high + span)
        panel.set_xlim(min(low, ends.min()) - 0.15 * span, max(high, ends.max()) + 0.15 * span)
    axes[0].set_title(f"Means with {100 * level:g}% intervals")
    axes[-1].legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=3,
        columnspacing=0.8,
        handletextpad=0.3,
        borderaxespad=0,
    )
    return axes
