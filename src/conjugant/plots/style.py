"""Colours, figures and labels."""

import inspect
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes

from conjugant.atomic import replacing
from conjugant.errors import InputError, listing
from conjugant.report import printable

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
INK = "#222222"
GREY = "#8a8a8a"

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
    with mpl.rc_context(_STYLE):
        return plot(fit, ax, **options)


def new_axes(ax: Axes | None, width: float = 7.0, height: float = 4.4) -> Axes:
    """`ax`, or the axes of a new figure whose size is in inches."""
    return plt.subplots(figsize=(width, height))[1] if ax is None else ax


def panels(ax: Any, rows: int, columns: int, width: float = 2.8, height: float = 2.6) -> Any:
    """A (rows, columns) array of axes: the user's, or those of a new figure with panels of this size."""
    if ax is None:
        return plt.subplots(rows, columns, figsize=(columns * width, rows * height), squeeze=False)[1]
    if np.size(ax) != rows * columns:
        raise InputError(f"This plot has {rows} x {columns} panels, so ax must be an array of as many axes.")
    return np.reshape(ax, (rows, columns))


def label(text: object, most: int = 48) -> str:
    """Users' text for a plot: never read as mathematics, and shortened in the middle if it is long."""
    plain = printable(str(text))
    if len(plain) > most:
        plain = f"{plain[: most // 2]}…{plain[-(most // 2 - 1) :]}"
    # A legend hides a label that starts with an underscore.
    return (" " if plain.startswith("_") else "") + plain.replace("$", r"\$")


def save_figure(axes: Any, path: str | os.PathLike[str]) -> None:
    """Write the figure of some axes in the format that the suffix names, and close it."""
    figure = np.ravel(axes)[0].figure
    suffix, formats = Path(path).suffix.removeprefix(".").lower(), ("png", "svg", "pdf", "jpg", "jpeg")
    try:
        if suffix not in formats:
            raise InputError(
                f"Cannot tell the plot's format from {os.fspath(path)}. End it in {listing(formats)}."
            )
        with replacing(path) as file:
            figure.savefig(file, format=suffix, dpi=150)
    finally:
        plt.close(figure)
