"""The frame that `means`, `contrasts` and `slopes` return, which also prints its meaning and plots itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pandas as pd

from conjugant.errors import InputError
from conjugant.presentation.export import ReportContent
from conjugant.presentation.printing import Description
from conjugant.presentation.printing.text import MOST_ROWS
from conjugant.result import Result


@dataclass(frozen=True, repr=False)
class PrintedAnswer(Result):
    """The printed form of an answer. Its one plot is "intervals", along `curve` if that names a number."""

    description: Description
    curve: str | None
    files: Mapping[str, str]

    def describe(self, level: float | None = None) -> Description:
        return self.description

    def data_files(self) -> Mapping[str, str]:
        return self.files

    def _account(self, description: Description, data: Any) -> ReportContent:
        return ReportContent(plots={"intervals": f"{description.title}."})

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.regression.questions.plots import plot_answer

        return {"intervals": lambda _, ax: plot_answer(self.description, self.curve, ax)}


class Answer(pd.DataFrame):
    """A pandas frame of `mean, sd, lower, upper`. Anything derived from it is a plain frame."""

    _metadata: ClassVar[list[str]] = ["_printed"]
    _printed: PrintedAnswer

    @classmethod
    def of(cls, printed: PrintedAnswer) -> "Answer":
        """Return the frame of a printed answer."""
        answer = cls(printed.description.table)
        answer._printed = printed
        return answer

    @property
    def notes(self) -> Sequence[str]:
        """Why any line is NaN, and what else to bear in mind."""
        return self._printed.description.notes

    def printed(self, most: int | None = None) -> PrintedAnswer:
        """Return what prints and plots the frame as it now stands, cut to `most` lines."""
        description, hidden = self._printed.description, 0 if most is None else len(self) - most
        notes = [*([f"The frame has {hidden:,} more rows."] if hidden > 0 else []), *description.notes]
        return replace(
            self._printed, description=replace(description, table=pd.DataFrame(self).iloc[:most], notes=notes)
        )

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:  # type: ignore[override]
        """Plot each line with its interval, or a band along chosen values of a number. Return the axes."""
        return self.printed().plot(kind, ax)

    def report(self, path: Any, **options: Any) -> None:
        """Write one self-contained HTML page."""
        if "level" in options:
            raise InputError("An answer's level is chosen when it is asked for.")
        self.printed().report(path, **options)

    def __repr__(self) -> str:
        return repr(self.printed(MOST_ROWS))

    def _repr_html_(self) -> str:
        return self.printed(MOST_ROWS)._repr_html_()
