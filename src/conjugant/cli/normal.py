"""The `mvnormal` and `impute` commands."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from conjugant import imputation, normal
from conjugant.cli.application import command, say
from conjugant.cli.reading import Again, DataArgument, Reading, check_output
from conjugant.cli.saved import load_as
from conjugant.cli.showing import ModelOutput, PriorText, Showing, TableOutput, prior_in
from conjugant.completion import ImputationModel, WholeTable
from conjugant.errors import InputError, counted, listing
from conjugant.normal.views.distances import mahalanobis
from conjugant.tables import Source, write_table


@dataclass(frozen=True)
class Fitting:
    """Options that say which multivariate normal to fit."""

    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="The columns to model; all that suit if unset. Repeatable."),
    ] = None
    prior: PriorText = None
    draws: Annotated[int | None, typer.Option(help="Draws for each chain; until converged if unset.")] = None
    chains: Annotated[int, typer.Option(help="The number of chains, where there is no closed form.")] = 4
    again: Again = False

    def fit(self, source: Source, seed: int | None) -> normal.NormalFit:
        """Return the fit to a source."""
        return normal.mvnormal(
            source,
            columns=_names(self.columns, source),
            prior=prior_in(self.prior),
            draws=self.draws,
            chains=self.chains,
            rng=seed,
            again=self.again,
        )


@command
def mvnormal(
    data: DataArgument,
    showing: Showing,
    reading: Reading,
    fitting: Fitting,
    output: ModelOutput = None,
    distances: Annotated[
        Path | None, typer.Option(metavar="OUT", help="Write the rows, each with how odd it is.")
    ] = None,
) -> None:
    """Fit the means, sds and correlations of several columns, which may have holes.

    In --prob and --estimate a column's name is its mean. sd(a), cov(a, b) and corr(a, b) are about its
    spread, and new(a) is its value in a new row.

    Plot kinds: pairs, means, correlations, trace, holes, imputed.
    """
    check_output(distances, data)
    with reading.open(data) as source:
        fit = fitting.fit(source, showing.seed)
    showing.show(fit, output, source)
    if distances is not None:
        whole = WholeTable.of(source)
        table = fit.read(whole.source)
        rows = whole.keeping(table.kept).frame
        write_table([rows.join(mahalanobis(fit, table, fitted=True), lsuffix="_input")], distances)
        say(f"Wrote each row's distance and tail_probability to {distances}")


@command
def impute(
    data: DataArgument,
    showing: Showing,
    reading: Reading,
    fitting: Fitting,
    m: Annotated[int, typer.Option("-m", "--imputations", min=1, help="How many completed tables.")] = 20,
    output: TableOutput = "-",
    bounds: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=LOW:HIGH", help="Limits on filled cells, such as age=0: or share=0:1. Repeatable."
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Impute each group by itself, which keeps interactions. Repeatable."
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option("--model", metavar="MODEL", help="Fill the numbers from this saved fit of mvnormal."),
    ] = None,
) -> None:
    """Fill the holes m times with possible values, and write the tables one below another.

    Numbers, booleans and factors are modelled; identifiers and free text pass through. The columns .imp
    and .id number the tables and their rows, unless m is 1. Give the file to regress, which pools the tables.

    With --prior or --model, a multivariate normal fills the numbers alone. --draws, --chains and the options
    that show a fit are about that normal.
    """
    check_output(output, data, model)
    if output == "-" and (showing.json or showing.prob or showing.estimate or showing.plot):
        raise InputError(
            "The tables go to standard output, so --json, --prob, --estimate and --plot need -o OUT."
        )
    if model is not None and fitting != Fitting():
        raise InputError("--model gives the fit, so --columns, --prior, --draws and --chains do not apply.")
    from_normal = model is not None or fitting.prior is not None
    if by and from_normal:
        raise InputError("--by does not go with --prior or --model, which fill all rows from one normal.")
    ends, asks_of_fit = _bounds(bounds or []), showing != Showing(showing.level, seed=showing.seed)
    with reading.open(data, keep_empty_rows=True) as source:
        if from_normal:
            if model is None:
                fit = _fit_as_usual(fitting, reading, source, showing.seed)
            else:
                fit = load_as(normal.NormalFit, model, "impute takes a fit from mvnormal")
            completion = imputation.possible_completion(fit, source, m, ends, showing.seed)
        else:
            columns, groupers = _names(fitting.columns, source), _names(by, source)
            completion = imputation.completion_of(source, m, columns, ends, groupers, showing.seed)
            if asks_of_fit:
                numbers = [name for name, filled in completion.columns.items() if filled.kind == "number"]
                fit = _fit_as_usual(replace(fitting, columns=numbers), reading, source, showing.seed)
    if output != "-" and (from_normal or asks_of_fit):
        showing.show(fit, None, source)
    completion.write(output)
    _say_what_was_filled(completion.model, m, "standard output" if output == "-" else output)


def _fit_as_usual(fitting: Fitting, reading: Reading, source: Source, seed: int | None) -> normal.NormalFit:
    """Return the fit that `mvnormal` gives, which skips the rows of empty cells that `source` keeps."""
    # A pipe can be read only once, so the reader's copy of it stands in.
    if (data := str(source.data)) == "-" or Path(data).is_fifo():
        return fitting.fit(Source(source.files, replace(source.options, keep_empty_rows=False)), seed)
    with reading.open(data) as usual:
        return fitting.fit(usual, seed)


def _names(options: list[str] | None, source: Source) -> list[str] | None:
    """Return the columns in options such as `a,b`, though a name may have a comma of its own."""
    names = [name for text in options or () for name in ([text] if text in source.names else text.split(","))]
    return names or None


def _say_what_was_filled(model: ImputationModel, m: int, where: str) -> None:
    filled = listing([f"{name} ({count:,})" for name, count in model.filled.items() if count], 12)
    say(f"Wrote {counted(m, 'completed table')} to {where}, filling {filled or 'nothing'}")
    if model.left_out:
        say(model.left_out_text())


def _bounds(options: list[str]) -> dict[str, tuple[float, float]]:
    ends = {}
    for name, pair in map(_bound, options):
        if name in ends:
            raise InputError(
                f"--bounds names {name} twice. Give both of its ends at once, as {name}=LOW:HIGH."
            )
        ends[name] = pair
    return ends


def _bound(text: str) -> tuple[str, tuple[float, float]]:
    name, _, interval = text.rpartition("=")
    try:
        lower, upper = interval.split(":")
        if name:
            return name.strip(), (float(lower.strip() or -np.inf), float(upper.strip() or np.inf))
    except ValueError:
        pass
    raise InputError(
        f"Write --bounds as COLUMN=LOW:HIGH, leaving an open end empty, as in age=0: ; not {text!r}."
    )
