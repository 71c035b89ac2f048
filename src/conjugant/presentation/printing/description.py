"""What a fit has to say, before it is laid out for any medium."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from conjugant.presentation.printing.numbers import probability_text, to_precision

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Description:
    """In reading order: `title`, `facts`, the `table` of `summary(level)`, `findings`, and `notes`.

    `headings` renames the family's own columns for reading. `data` is the family's part of the JSON.
    `texts` has the cells of columns that the family words itself; None hides a column. `alerts` come
    before everything else, and further `tables`, each with its own title, follow the findings.
    """

    title: str
    facts: Mapping[str, str]
    table: "pd.DataFrame"
    level: float
    findings: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()
    headings: Mapping[str, str] = field(default_factory=dict)
    data: Mapping[str, Any] = field(default_factory=dict)
    texts: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    alerts: Sequence[str] = ()
    tables: Sequence["Description"] = ()
    # False where `findings` sum up some of the summary's rows, which the table then lacks.
    is_whole: bool = True

    def cells(self, most: int | None) -> list[list[str]]:
        """Return the table as text, headings first, cut to `most` rows.

        Values are rounded to their row's uncertainty, and columns named `prob...` as probabilities.
        """
        tail = 50 * (1 - self.level)
        headings = {"lower": f"{tail:.4g}%", "upper": f"{100 - tail:.6g}%", **self.headings}
        hidden = [column for column, texts in self.texts.items() if texts is None]
        shown = self.table.iloc[:most].drop(columns=hidden, errors="ignore")
        lines = [["", *(headings.get(column, column) for column in shown.columns)]]
        for name, row in zip(shown.index, shown.to_dict("records"), strict=True):
            width = row.get("upper", 0.0) - row.get("lower", 0.0)
            width = min(row["sd"], width / 2 or row["sd"]) if row.get("sd", -1) >= 0 else width
            if math.isnan(row.get("scale", 0.0)):
                # An estimate with no spread shows four figures.
                width = abs(row["mean"]) / 10
            label = " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
            row |= {column: texts[len(lines) - 1] for column, texts in self.texts.items() if texts}
            lines.append([label, *(_cell(str(column), value, width) for column, value in row.items())])
        return lines

    def remarks(self, most: int | None) -> list[str]:
        """Return the notes, after a word on any rows that `cells(most)` leaves out."""
        hidden = 0 if most is None else len(self.table) - most
        return [*([f"{hidden:,} more rows are in summary()."] if hidden > 0 else []), *self.notes]


def _cell(column: str, value: Any, width: float) -> str:
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else str(value)
    if column.startswith("prob") or math.isnan(value):
        return probability_text(value)
    if column in ("rhat", "fmi"):
        return f"{value:z.3f}"
    if column in ("mean", "sd", "lower", "upper", "median", "scale"):
        return to_precision(value, width)
    return f"{value:.4g}" if abs(value) < 1e3 else f"{value:,.0f}" if abs(value) < 1e15 else f"{value:.3e}"
