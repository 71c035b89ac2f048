"""The `regress` command."""

from pathlib import Path
from typing import Annotated

import typer

from conjugant import regression
from conjugant.cli.application import command
from conjugant.cli.reading import Again, DataArgument, Reading, check_output
from conjugant.cli.showing import ModelOutput, PriorText, Showing, prior_in
from conjugant.errors import InputError
from conjugant.regression.entry import MissingCells
from conjugant.regression.likelihoods import Family
from conjugant.regression.model import Noise
from conjugant.rows.weighting import Missing

Weights = Annotated[str | None, typer.Option(metavar="COLUMN", help="Scales each row's precision.")]
FamilyName = Annotated[Family, typer.Option(help="The distribution of the response.")]
Trials = Annotated[str | None, typer.Option(metavar="COLUMN", help="What a binomial count is out of.")]
Frequencies = Annotated[str | None, typer.Option(metavar="COLUMN", help="Repeats each row.")]
MissingRows = Annotated[Missing, typer.Option(help="What to do about a row with a missing cell.")]


@command
def regress(
    data: DataArgument,
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help='In quotes, such as "y ~ x + group".')],
    showing: Showing,
    reading: Reading,
    output: ModelOutput = None,
    prior: PriorText = None,
    weights: Weights = None,
    se: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Each row's known noise sd, as in a meta-analysis.")
    ] = None,
    family: FamilyName = "normal",
    trials: Trials = None,
    frequencies: Frequencies = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Allow for dependence within its groups.")
    ] = None,
    robust: Annotated[bool, typer.Option("--robust", help="Allow for unequal noise.")] = False,
    missing: Annotated[MissingCells, typer.Option(help="What to do about a missing cell.")] = "drop",
    m: Annotated[
        int | None, typer.Option("-m", "--m", help="With --missing impute: how many tables.")
    ] = None,
    auxiliary: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Helps only to impute. Repeatable.")
    ] = None,
    imputations: Annotated[
        Path | None, typer.Option(metavar="OUT", help="With --missing impute: write the completed tables.")
    ] = None,
    again: Again = False,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Fit each group of rows. Repeatable.")
    ] = None,
    pool: Annotated[bool, typer.Option("--pool", help="Let the groups borrow strength.")] = False,
    noise: Annotated[Noise | None, typer.Option(help="With --pool: shared if unset, or one each.")] = None,
    draws: Annotated[int | None, typer.Option(help="If sampled: draws for each chain.")] = None,
    chains: Annotated[int | None, typer.Option(help="If sampled: the number of chains.")] = None,
) -> None:
    """Fit a regression, with multilevel terms such as (1 + x | g) and curves such as smooth(x).

    Plot kinds: coefficients, curve, prior, learning; with --by, groups; with --pool, also trace. A multilevel
    fit has levels, smooths, forest and trace.
    """
    if "~" in data and "~" not in formula:
        raise InputError("The data come before the formula: conjugant regress DATA FORMULA.")
    if imputations is not None and missing != "impute":
        raise InputError("--imputations writes the tables that --missing impute makes.")
    check_output(imputations, data)
    chosen = prior_in(prior)
    with reading.open(data) as source:
        fit = regression.regress(
            formula,
            source,
            prior=chosen,
            weights=weights,
            se=se,
            family=family,
            trials=trials,
            frequencies=frequencies,
            cluster=cluster,
            robust=robust,
            missing=missing,
            m=m,
            auxiliary=auxiliary or None,
            again=again,
            by=by or None,
            pool=pool,
            noise=noise,
            draws=draws,
            chains=chains,
            rng=showing.seed,
        )
    showing.show(fit, output, source)
    if imputations is not None:
        fit.imputations.save(imputations)
