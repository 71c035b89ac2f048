"""The commands for polls and tests: `counts`, `crosstab`, `ab` and `plan`."""

import csv
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from conjugant import multinomial
from conjugant.cli.application import command, say
from conjugant.cli.reading import Again, Reading, check_output
from conjugant.cli.saved import ModelArgument, load_as
from conjugant.cli.showing import AsJson, Level, ModelOutput, Seed, Showing, TableOutput, emit
from conjugant.cli.tallies import (
    BlankOutcomes,
    CountColumn,
    CrossedUnits,
    IntendedSplit,
    OutcomeValues,
    Successes,
    SurveyWeights,
    Trials,
    dirichlet_in,
    named_numbers,
    split_in,
    tally_in,
)
from conjugant.errors import InputError, printable
from conjugant.multinomial.posteriors.criteria import Better
from conjugant.multinomial.posteriors.planning import Plan
from conjugant.multinomial.statistics.values import checked_values
from conjugant.multinomial.views.crosstab import Shown
from conjugant.presentation.printing import as_json
from conjugant.rows.weighting import Missing
from conjugant.tables import write_table

Concentration = Annotated[
    str | None,
    typer.Option(
        "--prior", metavar="PRIOR", help="A concentration such as 0.5 or A=2,B=1; uniform; jeffreys; a .toml."
    ),
]
More = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Give the chance that N more an arm settle the test.")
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
    crosstab: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the shares by group, with totals: .xlsx or .csv."),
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
    check_output(crosstab, *data)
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
    if crosstab is not None:
        _grouped(fit).save_crosstab(crosstab, level=showing.level)
    showing.show(fit, output)


def _grouped(fit: Any) -> multinomial.GroupedCountsFit:
    if not isinstance(fit, multinomial.GroupedCountsFit):
        raise InputError("A crosstab needs a poll with groups, which counts makes with --by.")
    return fit


@command
def crosstab(
    model: ModelArgument,
    output: TableOutput = "-",
    show: Annotated[Shown, typer.Option(help="What the cells hold. observed has no prior.")] = "mean",
    level: Level = 0.95,
) -> None:
    """Write a saved poll's shares by group, with totals and effective sizes."""
    from conjugant.families import load

    check_output(output, model)
    _grouped(load(model)).save_crosstab(output, show, level)
    if output != "-":
        say(f"Wrote {output}")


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
    unit: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="What was randomised. Its rows are summed.")
    ] = None,
    crossovers: CrossedUnits = None,
    exposure: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare the total outcome over the total of this.")
    ] = None,
    adjust: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A covariate from before the test. Repeatable.")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Each row's segment. Repeatable.")
    ] = None,
    segments: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the segments' table, as --table does the arms'."),
    ] = None,
    better: Annotated[Better, typer.Option(help="Which values of the outcome are the better.")] = "higher",
    split: IntendedSplit = None,
    more: More = None,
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

    Plot kinds: arms, lift, difference (of the first --estimate, or the best arm and the control), update,
    segments.
    """
    check_output(segments, *data)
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
            unit=unit,
            exposure=exposure,
            adjust=adjust,
            by=by,
            crossovers=crossovers,
            better=better,
            split=split_in(split),
            value=values,
            control=control,
            prior=chosen,
            missing=missing,
            rng=showing.seed,
            again=again,
        )
    further = {}
    if more is not None:
        outlook = fit.plan(more, level=showing.level)
        further["plan"] = str(outlook), _plan_data(outlook)
    if segments is not None:
        write_table([fit.segments(showing.level).reset_index()], segments)
    showing.show(fit, output, further=further)


def _plan_data(plan: Plan) -> dict[str, Any]:
    return {
        "probability": float(plan),
        **{name: vars(plan)[name] for name in ("mcse", "more", "winners", "needed", "chance")},
    }


@command
def plan(
    model: ModelArgument,
    more: More = None,
    chance: Annotated[float, typer.Option(help="Say how many more an arm would give this chance.")] = 0.8,
    level: Level = 0.95,
    seed: Seed = None,
    json: AsJson = False,
) -> None:
    """Say how likely more data are to settle a saved test, and how many would."""
    test = load_as(multinomial.ABFit, model, "plan takes a test")
    outlook = test.plan(more, chance=chance, level=level, rng=seed)
    emit(as_json(_plan_data(outlook)) if json else printable(str(outlook)))
