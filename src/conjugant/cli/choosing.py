"""The commands `compare`, `select` and `check`."""

from typing import Annotated, Any, Literal

import typer

from conjugant import regression
from conjugant.cli.application import command
from conjugant.cli.reading import DataArgument, Reading
from conjugant.cli.regression import Frequencies, MissingRows, Trials, Weights
from conjugant.cli.saved import RegressionArgument, load_as
from conjugant.cli.showing import Printing, PriorText, Showing, json_of, prior_in
from conjugant.presentation.printing import table_records
from conjugant.regression import selection


@command
def compare(
    data: DataArgument,
    formulas: Annotated[list[str], typer.Argument(metavar="FORMULA...", help="Two or more, each in quotes.")],
    printing: Printing,
    reading: Reading,
    prior: PriorText = None,
    weights: Weights = None,
    family: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="As in regress. Repeat it to compare families.")
    ] = None,
    trials: Trials = None,
    frequencies: Frequencies = None,
    missing: MissingRows = "drop",
) -> None:
    """Compare regressions by Bayes factors and leave-one-out."""
    families: list[Any] = family or ["normal"]
    chosen = prior_in(prior)
    with reading.open(data) as source:
        fits = {
            f"{formula} ({name})" if len(families) > 1 else formula: regression.regress(
                formula,
                source,
                prior=chosen,
                weights=weights,
                family=name,
                trials=trials,
                frequencies=frequencies,
                missing=missing,
                rng=printing.seed,
            )
            for formula in formulas
            for name in families
        }
        comparison = selection.compare(fits, source)
    best = fits[str(comparison["probability"].fillna(0).idxmax())]
    shared = {
        **json_of(best, printing.level),
        "prior": comparison["prior"].iloc[0],
        "models": table_records(comparison),
    }
    printing.show(comparison.ranking, comparison, shared)


@command
def select(
    data: DataArgument,
    formula: Annotated[
        str, typer.Argument(metavar="FORMULA", help='All the candidate terms, such as "y ~ .".')
    ],
    showing: Showing,
    reading: Reading,
    always: Annotated[
        list[str] | None, typer.Option(metavar="TERM", help="Keep this in. Repeatable.")
    ] = None,
    fix_dominant: Annotated[bool, typer.Option(help="Keep terms that dwarf the noise in too.")] = True,
    prior: PriorText = None,
    model_prior: Annotated[
        Literal["beta-binomial", "uniform"], typer.Option(help="The prior over models.")
    ] = "beta-binomial",
    weights: Weights = None,
    frequencies: Frequencies = None,
    missing: MissingRows = "drop",
    draws: Annotated[
        int | None, typer.Option(help="Sweeps a chain, past 25 terms; until good if unset.")
    ] = None,
) -> None:
    """Find which terms matter, by averaging over all their subsets.

    Plot kinds: inclusion, models.
    """
    chosen = prior_in(prior)
    with reading.open(data) as source:
        averaged = selection.select(
            formula,
            source,
            prior=chosen,
            model_prior=model_prior,
            always=always or (),
            fix_dominant=fix_dominant,
            weights=weights,
            frequencies=frequencies,
            missing=missing,
            draws=draws,
            rng=showing.seed,
        )
    showing.show(averaged)


@command
def check(
    model: RegressionArgument,
    data: DataArgument,
    printing: Printing,
    reading: Reading,
) -> None:
    """Say whether a saved regression's intervals can be trusted.

    DATA are the rows that it was fitted to, or new ones. Plot kinds: residuals, calibration.
    """
    fit = load_as(regression.RegressionFit, model, "check takes a plain regression")
    with reading.open(data) as source:
        result = fit.check(source)
    printing.show(
        result, result.rows.set_axis(result.rows.index + 1).rename_axis("row"), json_of(fit, printing.level)
    )
