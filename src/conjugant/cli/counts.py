"""The `counts` and `ab` commands."""

import csv
from contextlib import nullcontext
from typing import Annotated

import typer

from conjugant import multinomial
from conjugant.cli.application import command
from conjugant.cli.reading import Again, Reading
from conjugant.cli.showing import ModelOutput, Showing
from conjugant.cli.tallies import (
    BlankOutcomes,
    CountColumn,
    OutcomeValues,
    Successes,
    SurveyWeights,
    Trials,
    dirichlet_in,
    named_numbers,
    tally_in,
)
from conjugant.multinomial.values import checked_values
from conjugant.rows.weighting import Missing

Concentration = Annotated[
    str | None,
    typer.Option(
        "--prior", metavar="PRIOR", help="A concentration such as 0.5 or A=2,B=1; uniform; jeffreys; a .toml."
    ),
]
Blanks = Annotated[Missing, typer.Option("--missing", help="What to do about a row with a blank cell.")]


@command
def counts(
    data: Annotated[
        list[str],
        typer.Argument(metavar="NAME=COUNT...|DATA...", help="Counts, or tables, or - for standard input."),
    ],
    showing: Showing,
    reading: Reading,
    column: Annotated[
        str | None, typer.Option("--column", metavar="COLUMN", help="Each row's answer.")
    ] = None,
    count: CountColumn = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Each row's group. Repeatable.")
    ] = None,
    weights: SurveyWeights = None,
    categories: Annotated[
        list[str] | None,
        typer.Option(metavar="ANSWER", help="An answer that nobody may have given. Repeat, or use commas."),
    ] = None,
    prior: Concentration = None,
    output: ModelOutput = None,
    missing: Blanks = "drop",
    again: Again = False,
) -> None:
    """Estimate the shares of categories, as in a poll.

    For example: conjugant counts A=727 B=583 C=137 --prob "A > B"

    Plot kinds: shares, intervals, difference (of the first --estimate, or the two largest), update.
    """
    chosen, tally = dirichlet_in(prior), tally_in(data, grouped=False)
    possible = [name for names in csv.reader(categories or ()) for name in names]
    with reading.open(data) if tally is None else nullcontext(tally) as given:
        fit = multinomial.counts(
            given,
            column,
            count=count,
            by=by,
            weights=weights,
            categories=possible,
            prior=chosen,
            missing=missing,
            again=again,
        )
    showing.show(fit, output)


@command
def ab(
    data: Annotated[
        list[str],
        typer.Argument(
            metavar="DATA...|COUNTS...",
            help="Tables, - for standard input, or counts as ARM=120/1000 or ARM:OUTCOME=120.",
        ),
    ],
    showing: Showing,
    reading: Reading,
    arm: Annotated[str | None, typer.Option(metavar="COLUMN", help="Each row's arm.")] = None,
    outcome: Annotated[str | None, typer.Option(metavar="COLUMN", help="Each row's outcome.")] = None,
    count: CountColumn = None,
    successes: Successes = None,
    trials: Trials = None,
    value: OutcomeValues = None,
    control: Annotated[str | None, typer.Option(metavar="ARM", help="The arm to measure lift from.")] = None,
    prior: Concentration = None,
    output: ModelOutput = None,
    missing: BlankOutcomes = None,
    again: Again = False,
) -> None:
    """Compare the arms of an A/B test.

    For example: conjugant ab control=120/1000 new=150/1000

    Outcomes that are yes and no, true and false, or numbers need no --value.

    Plot kinds: arms, lift, difference (of the first --estimate, or the best arm and the control), update.
    """
    values = None if value is None else named_numbers(value, "value")
    chosen, tally = dirichlet_in(prior), tally_in(data, True, checked_values(values))
    with reading.open(data) if tally is None else nullcontext(tally) as given:
        fit = multinomial.ab(
            given,
            arm=arm,
            outcome=outcome,
            count=count,
            successes=successes,
            trials=trials,
            value=values,
            control=control,
            prior=chosen,
            missing=missing,
            rng=showing.seed,
            again=again,
        )
    showing.show(fit, output)
