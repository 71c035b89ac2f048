"""One look for every family's plots. Matplotlib is imported only when something is drawn."""

from conjugant.plots.intervals import draw_intervals
from conjugant.plots.style import COLOURS, GREY, INK, draw, label, new_axes, panels, save_figure

__all__ = ["COLOURS", "GREY", "INK", "draw", "draw_intervals", "label", "new_axes", "panels", "save_figure"]
