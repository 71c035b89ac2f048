"""Colours, figures and labels."""

import inspect
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, date2num
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from conjugant.distributions import tail_of
from conjugant.errors import InputError, listing, printable
from conjugant.support.atomic import replacing

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
INK = "#222222"
GREY = "#8a8a8a"

# Matplotlib's own font has no Chinese, Japanese or Korean. These come with Linux, macOS and Windows.
_WIDE_FONTS = frozenset(
    ["Noto Sans CJK JP", "WenQuanYi Micro Hei", "Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic"]
)
# A letter's width for each point of its size, and the room that every figure has for names.
_LETTER_INCHES, _NAME_INCHES = 0.0075, 1.6

# Matplotlib's settings are the whole process's, so overlapping plots would leave ours in place.
DRAWING = threading.RLock()

_STYLE: Any = {
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "date.converter": "concise",
    "figure.constrained_layout.use": True,
    "font.size": 10,
    "grid.color": "#e6e6e6",
    "legend.fontsize": 9,
    "legend.frameon": False,
    "xtick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.color": GREY,
    "ytick.labelcolor": INK,
}


def draw(plot: Callable[..., Any], fit: Any, ax: Any, options: Mapping[str, Any]) -> Any:
    """Run one of a family's plots in the house style, leaving Matplotlib's settings as they were."""
    signature = inspect.signature(plot)
    try:
        signature.bind(fit, ax, **options)
    except TypeError as error:
        raise InputError(
            f"This plot takes {listing(list(signature.parameters)[2:], 20)} ({error})."
        ) from None
    if "level" in options:
        tail_of(options["level"])
    if ax is not None and not all(isinstance(panel, Axes) for panel in np.ravel(np.array(ax, object))):
        raise InputError(f"ax must be Matplotlib axes, or an array of them, not a {type(ax).__name__}.")
    fonts = [*mpl.rcParams["font.family"], *sorted(_WIDE_FONTS.intersection(fontManager.get_font_names()))]
    with DRAWING, mpl.rc_context(_STYLE | {"font.family": fonts}):
        opened = set(plt.get_fignums())
        try:
            axes = plot(fit, ax, **options)
        except BaseException:
            for unfinished in set(plt.get_fignums()) - opened:
                plt.close(unfinished)
            raise
        for panel in np.ravel(axes):
            _keep_to_calendar(panel)
        if ax is None:
            _make_room(np.ravel(axes)[0].figure)
    return axes


class _CalendarLocator(AutoDateLocator):
    """Leaves out the ticks that would fall before the year 1 or after 9999."""

    def __call__(self) -> Any:
        return self.tick_values(*self.viewlim_to_dt())  # type: ignore[no-untyped-call]

    def tick_values(self, vmin: Any, vmax: Any) -> Any:
        try:
            return super().tick_values(vmin, vmax)  # type: ignore[no-untyped-call]
        except (ValueError, OverflowError):
            step = MaxNLocator(7, steps=[1, 2, 5, 10], integer=True)
            years = [
                int(year) for year in step.tick_values(vmin.year, vmax.year) if vmin.year < year <= vmax.year
            ]
            dates = [vmin.replace(year, 1, 1, 0, 0, 0, 0) for year in years]
            return date2num(dates if len(dates) > 1 else [vmin, vmax])  # type: ignore[no-untyped-call]


def _keep_to_calendar(ax: Any) -> None:
    """Keep margins and ticks within Matplotlib's years, which a date such as 9999-12-31 would pass."""
    if isinstance(ax, Axes) and isinstance(ax.xaxis.get_major_locator(), AutoDateLocator):
        first, last = date2num(np.array(["0001-01-01", "9999-12-31T23:59"], "datetime64[m]"))  # type: ignore[no-untyped-call]
        lower, upper = ax.get_xlim()
        if lower - (upper - lower) < first or upper + (upper - lower) > last:
            ax.set_xlim(max(lower, first), min(upper, last))
            ax.xaxis.set_major_locator(_CalendarLocator())  # type: ignore[no-untyped-call]


def _make_room(figure: Figure) -> None:
    """Widen a figure for long names beside its lines, and wrap the texts that would run off its edge."""
    names = figure.axes[0].get_yticklabels() if figure.axes[0].yaxis.get_visible() else []
    inches = max(
        (_LETTER_INCHES * len(name.get_text()) * float(name.get_fontsize()) for name in names), default=0
    )
    figure.set_figwidth(figure.get_figwidth() + max(inches - _NAME_INCHES, 0))
    for panel in figure.axes:
        titles = [
            child for child in panel.get_children() if isinstance(child, Text) and child not in panel.texts
        ]
        for text in (panel.xaxis.label, panel.yaxis.label, *titles):
            text.set_wrap(True)


def new_axes(ax: Axes | None, width: float = 7.0, height: float = 4.4) -> Axes:
    """Return `ax`, or the axes of a new figure whose size is in inches."""
    axes: Axes = panels(ax, 1, 1, width, height)[0, 0]
    return axes


def panels(ax: Any, rows: int, columns: int, width: float = 2.8, height: float = 2.6) -> Any:
    """Return axes (rows, columns): the user's, or those of a new figure with panels of this size."""
    if ax is None:
        return plt.subplots(rows, columns, figsize=(columns * width, rows * height), squeeze=False)[1]
    if np.size(ax) != rows * columns:
        raise InputError(f"This plot has {rows} x {columns} panels, so ax must hold as many axes.")
    return np.reshape(ax, (rows, columns))


def shortened(text: str, most: int) -> str:
    """Return at most `most` characters, with the middle left out."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def labels(names: Sequence[object]) -> list[str]:
    """Return a `label` for each, left longer where shortening would make two alike."""
    for most in (48, 72, 96):
        if len(set(texts := [label(name, most) for name in names])) == len(set(names)):
            break
    return texts


def label(text: object, most: int = 48) -> str:
    """Return users' text for a plot: never read as mathematics, and shortened in the middle if long."""
    plain = shortened(printable(str(text)), most)
    # A legend hides a label that starts with an underscore.
    return (" " if plain.startswith("_") else "") + plain.replace("$", r"\$")


def save_figure(axes: Any, path: str | os.PathLike[str], holds_rows: bool = False) -> None:
    """Write the figure of some axes in the format that the suffix names, and close it."""
    figure = np.ravel(axes)[0].figure
    suffix, formats = Path(path).suffix.removeprefix(".").lower(), ("png", "svg", "pdf", "jpg", "jpeg")
    try:
        if suffix not in formats:
            raise InputError(
                f"Cannot tell the plot's format from {os.fspath(path)}. End it in {listing(formats)}."
            )
        with DRAWING, replacing(path, holds_rows) as file:
            figure.savefig(file, format=suffix, dpi=150)
    finally:
        plt.close(figure)
