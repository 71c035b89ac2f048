"""One look for every family's plots. Matplotlib is imported only when something is drawn."""

from conjugant.presentation.plots.intervals import draw_intervals, named_lines
from conjugant.presentation.plots.style import (
    COLOURS,
    GREY,
    INK,
    draw,
    label,
    new_axes,
    panels,
    save_figure,
    shortened,
)

__all__ = [
    "COLOURS",
    "GREY",
    "INK",
    "draw",
    "draw_intervals",
    "label",
    "named_lines",
    "new_axes",
    "panels",
    "save_figure",
    "shortened",
]
