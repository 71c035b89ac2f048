"""A report: one HTML file that needs nothing else."""

import base64
import io
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib import metadata
from typing import Any, NamedTuple

import jinja2
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from conjugant.errors import printable, unwarned
from conjugant.presentation.export.content import call_text
from conjugant.presentation.plots.style import DRAWING
from conjugant.support.atomic import replacing
from conjugant.support.randomness import Seed
from conjugant.tables import Source

_MOST_ROWS = 500
_DPI = 150
_PHONE_INCHES, _LINE_INCHES = 4.4, 0.15
# CSS has 96 pixels to an inch. Plots are shown a little larger, so that their text is the size of the page's.
_PIXELS_AN_INCH = 105

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("conjugant.presentation", "export"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)


class Picture(NamedTuple):
    """A plot as `image` data, its `width` in pixels, and a `narrow` one for phones where there is room."""

    caption: str
    image: str
    width: int
    narrow: str | None


def write_report(
    fit: Any,
    path: str | os.PathLike[str],
    data: Any,
    level: float,
    title: str | None,
    answers: Mapping[str, str],
    rng: Seed,
    command: str | None,
) -> None:
    """Write the page for `Result.report`, with the `answers` to the user's questions."""
    # The checks and each plot go through the rows.
    data = list(data) if isinstance(data, Iterator) else data
    description, offered = fit.describe(level), {"level": level, "rng": rng, "data": data}
    # Warnings were given when the data were first read, and the page repeats them.
    with DRAWING, unwarned(), plt.ioff():
        content = fit._account(description, data)
        content = replace(content, tables=[*content.tables, *fit.main_answers(data, level)])
        pictures = [
            _picture(plot() if callable(plot) else fit.plot_with(plot, offered), caption)
            for plot, caption in content.plots.items()
        ]
    files = fit.data_files()
    page = _TEMPLATES.get_template("page.html").render(
        title=title or description.title,
        description=description,
        content=content,
        answers=answers,
        most_rows=_MOST_ROWS,
        notes=[note for note in description.remarks(_MOST_ROWS) if note not in content.sentences],
        pictures=pictures,
        command=command,
        code=_python_code(content.call, sorted(files.values()), data) if content.call else None,
        files=sorted(f"{name}: {digest}" for digest, name in files.items()),
        version=metadata.version("conjugant"),
    )
    holds_rows = any(fit.plots_rows(kind, data) for kind in fit._plots())
    with replacing(path, holds_rows) as file:
        file.write(page.encode())


def _picture(axes: Any, caption: str) -> Picture:
    """Return the figure of some axes as a bitmap, whose size does not grow with the rows, and close it."""
    figure = np.ravel(axes)[0].figure
    try:
        image, width = _png(figure), figure.get_figwidth()
        return Picture(caption, image, round(width * _PIXELS_AN_INCH), _narrowed(figure))
    finally:
        plt.close(figure)


def _narrowed(figure: Figure) -> str | None:
    """Return the figure laid out again for a phone, or None if that would make it hardly narrower."""
    width, height = figure.get_size_inches()
    columns = len({round(ax.get_position().x0, 2) for ax in figure.axes})
    labels = min(ax.get_position().x0 for ax in figure.axes) * width
    narrow = max(_PHONE_INCHES, labels + 1.2 * (columns + 1))
    if narrow > 0.85 * width:
        return None
    height *= 1 if columns == 1 else (narrow / width) ** 0.5
    for legend in filter(None, (ax.get_legend() for ax in figure.axes)):
        texts, title = [text.get_text() for text in legend.get_texts()], legend.get_title().get_text()
        style: Any = {"frameon": False, "alignment": "left", "loc": "outside lower left"}
        style["prop"] = style["title_fontproperties"] = legend.prop
        figure.legend(list(filter(None, legend.legend_handles)), texts, title=title, **style)
        legend.remove()
        height += _LINE_INCHES * len(texts)
    figure.set_size_inches(narrow, height)
    return _png(figure)


def _png(figure: Figure) -> str:
    figure.savefig(file := io.BytesIO(), format="png", dpi=_DPI, bbox_inches="tight")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _python_code(call: str, files: list[str], data: Any) -> list[str]:
    """Return the lines that make the fit again."""
    paths = files[0] if len(files) == 1 else files
    given = data.options.as_arguments() if isinstance(data, Source) else {}
    source = call_text("cj.read", paths, **given) if given else repr(paths)
    reading = [f"data = {source}"] if files else []
    return ["import conjugant as cj", "", *reading, f"fit = {call}"]
