"""The options that say how to show a fit, and showing it."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from conjugant import priors
from conjugant.cli.application import say, stdout_is_taken
from conjugant.distributions import tail_of
from conjugant.errors import InputError
from conjugant.fit import Fit, Inference, whole
from conjugant.presentation.export import check_page_path
from conjugant.presentation.printing import Description, as_json, as_text, table_records
from conjugant.result import Result
from conjugant.support.atomic import resolved
from conjugant.support.storage import is_model_file
from conjugant.tables import Source, write_table

Level = Annotated[float, typer.Option(help="The probability inside each interval.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Seed = Annotated[int | None, typer.Option(min=0, help="Makes anything simulated repeatable.")]
PriorText = Annotated[
    str | None,
    typer.Option("--prior", metavar="NAME|FILE.toml", help="A prior's name, name(arguments), or file."),
]
ReportPath = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Write a page to send to someone.")
]
TableOutput = Annotated[
    str,
    typer.Option("--output", "-o", metavar="OUT", help="A table to write; CSV on standard output if unset."),
]
ModelOutput = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the fit here.")
]


def prior_in(text: str | None) -> Any:
    """Return the prior that `--prior` gives, or None for the model's default."""
    return None if text is None else priors.from_text(text)


@dataclass(frozen=True)
class Output:
    """Options of every command that prints a result."""

    level: Level = 0.95
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a plot: .png, .svg or .pdf.")] = (
        None
    )
    plot_kind: Annotated[
        str | None, typer.Option(metavar="KIND", help="Which plot, if not the usual one.")
    ] = None
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the table: .csv, .parquet, .xlsx or .json.")
    ] = None
    report: ReportPath = None
    seed: Seed = None
    json: AsJson = False

    def __post_init__(self) -> None:
        tail_of(self.level)
        if self.report is not None:
            check_page_path(self.report)
        if self.plot_kind and not self.plot:
            raise InputError("--plot-kind needs --plot FILE, which says where to write it.")

    def write_files(
        self, result: Result, table: Callable[[], Any], source: Source | None = None, **questions: Any
    ) -> None:
        """Write the table, the report and the plot, where each is asked for."""
        if self.table is not None:
            write_table([table().reset_index()], self.table)
        if self.plot or self.report:
            import matplotlib as mpl

            mpl.use("agg")  # Plots go to files, so there is no need for a display.
        options: dict[str, Any] = {"level": self.level, "rng": self.seed, "data": source}
        if self.report is not None:
            command = shlex.join(["conjugant", *map(_without_folders, sys.argv[1:])])
            result.report(self.report, command=command, **options, **questions)
        if self.plot is not None:
            from conjugant.presentation.plots import save_figure

            options["expression"] = next(iter(questions.get("estimate") or ()), None)
            holds_rows = result.plots_rows(self.plot_kind, source)
            save_figure(result.plot_with(self.plot_kind, options), self.plot, holds_rows)


@dataclass(frozen=True)
class Printing(Output):
    """Options of the commands whose result is not a fit."""

    def show(self, result: Result, table: Any, shared: dict[str, Any]) -> None:
        """Write the files, and print the result. `shared` is the part of the JSON that every command has."""
        description = result.describe(self.level)
        self.write_files(result, lambda: table)
        data = {**shared, **description.data, "notes": list(description.notes)}
        emit(as_json(data) if self.json else as_text(description, None))


@dataclass(frozen=True)
class Showing(Output):
    """With the questions that a fit can answer."""

    prob: Annotated[
        list[str] | None, typer.Option(metavar="EXPR", help="Also give the probability of this. Repeatable.")
    ] = None
    estimate: Annotated[
        list[str] | None, typer.Option(metavar="EXPR", help="Also estimate this quantity. Repeatable.")
    ] = None
    deviations: Annotated[
        str | None,
        typer.Option(metavar="GROUPING", help="Also give each level's effects, and make them the --table."),
    ] = None

    def _table(self, fit: Inference) -> Any:
        if self.deviations is None:
            return fit.summary(self.level)
        if not hasattr(fit, "deviations"):
            raise InputError("--deviations is for a regression with multilevel terms, such as (1 | group).")
        return fit.deviations(self.deviations, self.level)

    def show(
        self,
        fit: Inference,
        output: Path | None = None,
        source: Source | None = None,
        further: Mapping[str, tuple[str, Any]] = {},
    ) -> None:
        """Print the fit, and save it last, so that a mistake in any option leaves the model file alone.

        `source` has the fit's rows and can be read again, for plots that show them. `further` results have a
        name in JSON, their text, and their data.
        """
        if self.json:
            text = as_json(self._json(fit) | {name: data for name, (_, data) in further.items()})
        else:
            text = "\n\n".join([self._text(fit), *(words for words, _ in further.values())])
        if output is not None:
            _refuse_replacing_other_files(output)
        self.write_files(fit, lambda: self._table(fit), source, prob=self.prob, estimate=self.estimate)
        if output is not None and isinstance(fit, Fit):
            fit.save(output)
        emit(text)
        if output is not None:
            say(f"Saved {output}")

    def _text(self, fit: Inference) -> str:
        answers = fit.answers(self.prob, self.estimate, self.level, self.seed)
        description = fit.describe(self.level)
        if self.deviations is not None:
            levels = Description(f"Deviations of {self.deviations}", {}, self._table(fit), self.level)
            description = replace(description, tables=[*description.tables, levels])
        return as_text(description, None, answers)

    def _json(self, fit: Inference) -> dict[str, Any]:
        data = json_of(fit, self.level)
        if self.deviations is not None:
            data["deviations"] = table_records(self._table(fit))
        for statement in self.prob or ():
            chance = fit.prob(statement, rng=self.seed)
            answer = {"probability": float(chance), "complement": chance.complement, "mcse": chance.mcse}
            data.setdefault("prob", []).append({"expression": statement, **answer})
        for expression in self.estimate or ():
            estimate = fit.estimate(expression, rng=self.seed)
            answer = {"median": estimate.median(), **estimate.summary(self.level)}
            mcse = getattr(estimate, "mcse", 0.0)
            data.setdefault("estimates", []).append({"name": expression, **answer, "mcse": mcse})
        return data


def json_of(fit: Inference, level: float) -> dict[str, Any]:
    """Return what `--json` says of any fit."""
    description = fit.describe(level)
    return {
        "family": fit.family,
        "rows": fit.rows,
        "dropped": whole(fit.provenance.dropped),
        "prior": repr(fit.prior),
        "level": level,
        "summary": table_records(description.table if description.is_whole else fit.summary(level)),
        **description.data,
        "notes": list(description.notes),
    }


def emit(text: str) -> None:
    """Print a result, spelling out any character that the stream's encoding lacks.

    It goes to standard output, unless a table does.
    """
    stream = sys.stderr if stdout_is_taken.get() else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def _without_folders(argument: str) -> str:
    """Return an argument with any path cut to its base name. Formulas and tallies keep their slashes."""
    flag = re.match(r"--[\w-]+=|-[a-zA-Z]|", argument)
    start = flag.end() if flag else 0
    parts = Path(os.path.expanduser(argument[start:])).parts  # noqa: PTH111
    is_path = len(parts) > 1 and (os.path.isdir(parts[0]) or parts[0] in ("*", "**"))  # noqa: PTH112
    return argument[:start] + parts[-1] if is_path else argument


def _refuse_replacing_other_files(path: Path) -> None:
    """Refuse to save a model over another kind of file, since `-o data.csv` is an easy slip."""
    target = resolved(path)
    if target.is_file() and path.suffix != ".cj" and target.stat().st_size and not is_model_file(target):
        raise InputError(f"{path} exists and is not a model file, so it will not be overwritten.")
