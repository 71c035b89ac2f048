"""An answer's intervals, one a line, or as bands along chosen values of a number."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from conjugant.presentation.plots import COLOURS, GREY, label, named_lines, new_axes
from conjugant.presentation.printing import Description


def plot_answer(description: Description, curve: str | None, ax: Axes | None) -> Axes:
    """Draw bands if the index has a `curve` and there are colours enough for its other levels."""
    table = description.table
    index: Any = table.index
    others = index.droplevel(curve) if curve and index.nlevels > 1 else None
    reference = 1.0 if "prob_above_one" in table else 0.0 if "prob_positive" in table else None
    if curve and (others is None or others.nunique() <= len(COLOURS)):
        ax = _bands(table, curve, others, new_axes(ax))
        draw_reference: Any = ax.axhline
    else:
        ax = _lines(table, ax)
        draw_reference = ax.axvline
    if reference is not None:
        draw_reference(reference, color=GREY, linewidth=0.8, zorder=1)
    ax.set_title(f"{label(description.title, 120)}, with {100 * description.level:g}% intervals")
    return ax


def _text(line: Any) -> str:
    return ", ".join(map(str, line)) if isinstance(line, tuple) else str(line)


def _lines(table: pd.DataFrame, ax: Axes | None) -> Axes:
    ax, places = named_lines(ax, list(map(_text, table.index))), np.arange(len(table))
    # Lines that are about the same level or contrast share a colour, so the eye can follow one.
    codes, kinds = pd.factorize(table.index.get_level_values(-1))
    is_coloured = table.index.nlevels > 1 and len(kinds) <= len(COLOURS)
    colours = [COLOURS[code if is_coloured else 0] for code in codes]
    ax.hlines(places, table["lower"], table["upper"], colors=colours, linewidth=1.6)
    ax.scatter(table["mean"], places, s=30, facecolors="white", edgecolors=colours, zorder=3)
    for place in np.flatnonzero(table["mean"].isna()):
        ax.text(
            0.02,
            float(place),
            "no answer",
            transform=ax.get_yaxis_transform(),
            va="center",
            color=GREY,
            backgroundcolor="white",
            size=8,
        )
    return ax


def _bands(table: pd.DataFrame, curve: str, others: "pd.Index[Any] | None", ax: Axes) -> Axes:
    codes, names = (np.zeros(len(table), int), [""]) if others is None else pd.factorize(others)
    for code, name in enumerate(names):
        part = table[codes == code].sort_index(level=curve)
        along = part.index.get_level_values(curve)
        ax.fill_between(along, part["lower"], part["upper"], color=COLOURS[code], alpha=0.18, linewidth=0)
        marker = "o" if len(part) <= 12 else ""
        ax.plot(
            along, part["mean"], color=COLOURS[code], marker=marker, markersize=4, label=label(_text(name))
        )
    ax.set_xlabel(label(curve))
    if others is not None:
        ax.legend(title=label(", ".join(map(str, others.names))))
    return ax
