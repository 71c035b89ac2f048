"""The `mvnormal` and `impute` commands."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from conjugant import normal, priors
from conjugant.cli.application import command, say
from conjugant.cli.reading import Again, DataArgument, Reading, refuse_overwriting
from conjugant.cli.showing import ModelOutput, PriorText, Showing
from conjugant.errors import InputError, counted, listing
from conjugant.families import load
from conjugant.normal.imputations import numbered
from conjugant.normal.prediction import mahalanobis
from conjugant.tables import Source, check_writable, write_table


@dataclass(frozen=True)
class Fitting:
    """Options that say which multivariate normal to fit."""

    columns: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,...", help="The columns to model; all measurements if unset. Repeatable."),
    ] = None
    prior: PriorText = None
    draws: Annotated[int | None, typer.Option(help="Draws for each chain; until converged if unset.")] = None
    chains: Annotated[int, typer.Option(help="The number of chains, where there is no closed form.")] = 4
    again: Again = False

    def fit(self, source: Source, seed: int | None) -> normal.NormalFit:
        """The fit to a source."""
        # A name may have a comma of its own.
        names = [
            name
            for each in self.columns or ()
            for name in ([each] if each in source.names else each.split(","))
        ]
        prior = None if self.prior is None else priors.from_text(self.prior)
        return normal.mvnormal(
            source,
            columns=names or None,
            prior=prior,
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
    if distances is not None:
        check_writable(distances)
        refuse_overwriting(distances, data)
    with reading.open(data) as source:
        fit = fitting.fit(source, showing.seed)
    showing.show(fit, output, source)
    if distances is not None:
        table = fit.read(source)
        write_table([table.frame().join(mahalanobis(fit.posterior, table), lsuffix="_input")], distances)
        say(f"Wrote each row's distance and tail_probability to {distances}")


@command
def impute(
    data: DataArgument,
    showing: Showing,
    reading: Reading,
    fitting: Fitting,
    m: Annotated[int, typer.Option("-m", "--imputations", min=1, help="How many completed tables.")] = 20,
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="OUT", help="A table to write; CSV on standard output if unset."
        ),
    ] = "-",
    bounds: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=LOW:HIGH", help="Limits on filled cells, such as age=0: or share=0:1. Repeatable."
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            "--model", metavar="MODEL", help="Fill from this saved fit, and not from a fit to DATA."
        ),
    ] = None,
) -> None:
    """Fill the missing numbers m times, and write the completed tables one below another.

    The columns .imp and .id number the tables and their rows, unless m is 1. Other columns pass through.
    Give the file to regress, which pools the tables.
    """
    check_writable(output)
    refuse_overwriting(output, data, model)
    if output == "-" and (showing.json or showing.prob or showing.estimate or showing.plot):
        raise InputError(
            "The tables go to standard output, so --json, --prob, --estimate and --plot need -o OUT."
        )
    if model is not None and fitting != Fitting():
        raise InputError("--model gives the fit, so --columns, --prior, --draws and --chains do not apply.")
    ends = dict(map(_bound, bounds or ()))
    with reading.open(data, keep_empty_rows=True) as source:
        fit = fitting.fit(source, showing.seed) if model is None else load(model)
        if not isinstance(fit, normal.NormalFit):
            raise InputError(
                f"impute takes a fit from mvnormal, and {model} holds one of the kind {fit.family!r}."
            )
        frames = fit.completed(source, m, bounds=ends, rng=showing.seed, as_text=True)
    if output != "-":
        showing.show(fit, None, source)
    write_table(numbered(frames) if m > 1 else frames, output)
    where = "standard output" if output == "-" else output
    say(f"Wrote {counted(m, 'completed table')} to {where}, filling {listing(fit.names)}")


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
