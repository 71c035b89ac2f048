"""The commands `means`, `contrasts` and `slopes`."""

import csv
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from conjugant.cli.application import command, say_notes
from conjugant.cli.reading import Reading
from conjugant.cli.saved import RegressionArgument, load_as
from conjugant.cli.showing import Printing
from conjugant.presentation.printing import table_records
from conjugant.regression.questions import Answering
from conjugant.regression.questions.scales import ScaleName

Column = Annotated[str, typer.Argument(metavar="COLUMN", help="One of its predictors.")]
Rows = Annotated[
    str | None, typer.Argument(metavar="[DATA]", help="The rows to average over, where the model needs them.")
]


@dataclass(frozen=True)
class Asking:
    """Options of all three questions."""

    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Average each subgroup by itself. Repeatable.")
    ] = None
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="[COLUMN=]VALUES", help="Chosen values, such as age=30,60. Repeatable."),
    ] = None
    scale: Annotated[ScaleName, typer.Option(help="The response's own, or the model's.")] = "response"
    population: Annotated[
        bool, typer.Option("--population", help="Average over all groups, and not just the rows' own.")
    ] = False
    weights: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="How much each row counts in the average.")
    ] = None

    def show(
        self,
        quantity: str,
        model: Path,
        column: str,
        data: str | None,
        printing: Printing,
        reading: Reading,
        **more: Any,
    ) -> None:
        """Ask a saved model one question, and print the answer."""
        fit: Any = load_as(Answering, model, f"{quantity} takes a regression")  # type: ignore[type-abstract]
        options = {**vars(self), "at": self._chosen(column), "level": printing.level, "rng": printing.seed}
        with nullcontext() if data is None else reading.open(data) as source:
            answer = getattr(fit, quantity)(column, source, **options, **more)
        if source is not None:
            say_notes(source)
        shared = {"family": fit.family, "level": printing.level, "summary": table_records(answer)}
        printing.show(answer.printed(), answer, shared)

    def _chosen(self, column: str) -> dict[str, Any]:
        chosen: dict[str, list[str]] = {}
        for text in self.at or ():
            name, _, values = text.partition("=") if "=" in text else (column, "", text)
            chosen.setdefault(name.strip(), []).extend(next(csv.reader([values], skipinitialspace=True)))
        return {name: values[0] if len(values) == 1 else values for name, values in chosen.items()}


@command
def means(
    model: RegressionArgument,
    column: Column,
    data: Rows = None,
    *,
    asking: Asking,
    printing: Printing,
    reading: Reading,
) -> None:
    """Give the mean response at each level of a column.

    It is the mean over the rows, had they all been of that level.
    """
    asking.show("means", model, column, data, printing, reading)


@command
def contrasts(
    model: RegressionArgument,
    column: Column,
    data: Rows = None,
    ratio: Annotated[
        bool, typer.Option("--ratio", help="Divide the means, and do not subtract them.")
    ] = False,
    pairs: Annotated[bool, typer.Option("--pairs", help="Compare every two levels.")] = False,
    *,
    asking: Asking,
    printing: Printing,
    reading: Reading,
) -> None:
    """Compare the mean response at each level with that at the first."""
    asking.show("contrasts", model, column, data, printing, reading, ratio=ratio, pairs=pairs)


@command
def slopes(
    model: RegressionArgument,
    column: Column,
    data: Rows = None,
    *,
    asking: Asking,
    printing: Printing,
    reading: Reading,
) -> None:
    """Give the average change in the response for each unit of a column."""
    asking.show("slopes", model, column, data, printing, reading)
