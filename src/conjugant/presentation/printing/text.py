"""A description as plain text that survives being pasted into a message."""

import textwrap
from collections.abc import Mapping, Sequence

from conjugant.errors import printable
from conjugant.presentation.printing.description import Description

MOST_ROWS = 60
_LINE_WIDTH = 88


def as_text(description: Description, most: int | None = MOST_ROWS, answers: Mapping[str, str] = {}) -> str:
    """Return the printed result, with at most `most` rows of its table, and `answers` to questions."""
    sections = [
        _wrapped(description.alerts),
        [printable(description.title), *_labelled(description.facts)],
        _aligned(description.cells(most)),
        _labelled(description.findings),
        _labelled(answers),
        *([as_text(table, most)] for table in description.tables),
        _wrapped(description.remarks(most)),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _wrapped(texts: Sequence[str]) -> list[str]:
    return [
        textwrap.fill(printable(text), _LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
        for text in texts
    ]


def _labelled(facts: Mapping[str, str]) -> list[str]:
    return [printable(f"{label}: {text}") for label, text in facts.items()]


def _aligned(cells: list[list[str]]) -> list[str]:
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in line] for line in cells]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([name + " " * (widths[0] - cell_len(name)), *map(str.rjust, values, widths[1:])])
        for name, *values in cells
    ]
