"""Counts typed on the command line, and the options that name a table's columns of counts."""

import glob
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from conjugant import priors
from conjugant.cli.reading import Reading
from conjugant.cli.saved import unsuited
from conjugant.errors import InputError
from conjugant.fit import Fit
from conjugant.multinomial import ABFit, CountsFit
from conjugant.multinomial.posteriors.dirichlet import as_dirichlet
from conjugant.multinomial.statistics.columns import Crossovers, MissingOutcome
from conjugant.multinomial.statistics.values import success_and_failure

_NUMBER = re.compile(
    r"[-+]?(?:\d+\.?\d*|\.\d+|\d+(?:_\d+)+|[1-9]\d{0,2}(?:,\d{3})+)(?:[eE][-+]?\d+)?|[-+]?inf"
)

# The options of `update` that suit only one kind of counts.
_ONLY_FOR = {"weights": "polls"} | dict.fromkeys(
    ["successes", "trials", "value", "split", "crossovers"], "tests"
)

CountColumn = Annotated[
    str | None,
    typer.Option("--count", metavar="COLUMN", help="How many each row stands for; --count= for once each."),
]
Successes = Annotated[
    str | None, typer.Option("--successes", metavar="COLUMN", help="A test's totals: each row's successes.")
]
Trials = Annotated[
    str | None, typer.Option("--trials", metavar="COLUMN", help="A test's totals: out of how many.")
]
SurveyWeights = Annotated[
    str | None, typer.Option("--weights", metavar="COLUMN", help="A poll: each row's survey weight.")
]
BlankOutcomes = Annotated[
    MissingOutcome | None, typer.Option("--missing", help="What to do about a blank answer or outcome.")
]
OutcomeValues = Annotated[
    list[str] | None,
    typer.Option("--value", metavar="OUTCOME=NUMBER", help="An outcome's worth. Repeat, or use commas."),
]
IntendedSplit = Annotated[
    str | None,
    typer.Option("--split", metavar="even|ARM=SHARE,...", help="A test's intended shares, to check."),
]
CrossedUnits = Annotated[
    Crossovers | None, typer.Option("--crossovers", help="What to do about a unit that is in two arms.")
]


def number_in(text: str) -> float | str:
    """Return the number that `text` spells; or else the text, for the model to refuse by name."""
    return float(text.replace(",", "")) if _NUMBER.fullmatch(text.strip()) else text


def named_numbers(texts: Sequence[str], what: str) -> dict[str, Any]:
    """Return `A=1`, `B=2` or `A=1,B=2` as a mapping."""
    numbers: dict[str, Any] = {}
    for text in texts:
        # A comma ends a pair only after a number, so that a name may hold one.
        lists = text.count("=") > 1 and re.fullmatch(r"(?:[^=]+=[^=,]+,)+[^=]+=[^=,]+", text)
        for pair in re.findall(r"([^=]+=[^=,]+),?", text) if lists else [text]:
            name, sign, number = (part.strip() for part in pair.rpartition("="))
            if not sign:
                raise InputError(f"Write each {what} as NAME=NUMBER, unlike {pair!r}.")
            if name in numbers:
                raise InputError(f"The {what} of {name!r} is given twice.")
            numbers[name] = number_in(number)
    return numbers


def split_in(text: str | None) -> Any:
    """Return what `--split` gives: `even`, or shares by arm."""
    return named_numbers([text.replace("%", "")], "share") if text and "=" in text else text


def _is_tally(argument: str) -> bool:
    """Say whether an argument is `NAME=COUNT`, and not a path such as `day=3/part.csv`."""
    if "=" not in argument or glob.glob(glob.escape(argument)) or glob.glob(argument):  # noqa: PTH207
        return False
    return not Path(argument.rpartition("=")[2]).suffix[1:].isalpha()


def tally_in(
    arguments: Sequence[str], grouped: bool, values: Mapping[str, float] | None = None
) -> dict[str, Any] | None:
    """Return the counts that the arguments spell, or None if they are files.

    By group they are `GROUP:NAME=COUNT`, or `GROUP=120/1000` for the successes out of a total, in a
    test whose outcomes have these `values`.
    """
    tallies = [argument for argument in arguments if _is_tally(argument)]
    if not tallies:
        if all(
            isinstance(number_in(argument), float) and not Path(argument).exists() for argument in arguments
        ):
            raise InputError("Counts need names, as in A=727 B=583.")
        return None
    if len(tallies) < len(arguments):
        stray = next(argument for argument in arguments if argument not in tallies)
        raise InputError(f"Give either files or counts as NAME=NUMBER, but {stray!r} is among counts.")
    flat = named_numbers(tallies, "count")
    if not grouped:
        return flat
    nested: dict[str, dict[str, Any]] = {}
    for name, count in flat.items():
        if isinstance(count, str) and "/" in count:
            group, outcomes = name, success_and_failure(values or {})
            row = dict(zip(outcomes, _out_of(name, count), strict=True))
        elif ":" in name:
            group, _, category = (part.strip() for part in name.partition(":"))
            row = {category: count}
        else:
            raise InputError(f"Write the counts of {name!r} as {name}:yes=120, or as {name}=120/1000.")
        if twice := row.keys() & nested.setdefault(group, {}).keys():
            raise InputError(f"The count of {min(twice)!r} in {group!r} is given twice.")
        nested[group] |= row
    return nested


def _out_of(name: str, text: str) -> tuple[float, float]:
    part, _, total = map(number_in, text.partition("/"))
    if isinstance(part, str) or isinstance(total, str) or part > total:
        raise InputError(f"{name}={text} must be a count out of a total that is no smaller, as in 120/1000.")
    return part, total - part


def dirichlet_in(text: str | None) -> priors.Dirichlet:
    """Return the prior that `--prior` gives: a number, `A=2,B=1`, or a name or file as for any model."""
    if text is not None and _is_tally(text) and not text.endswith(")"):
        return priors.Dirichlet(named_numbers([text], "concentration"))
    return as_dirichlet(None if text is None else number_in(text))


@dataclass(frozen=True)
class Tallying:
    """The options of `update` that are for counts and tests."""

    column: Annotated[
        str | None,
        typer.Option(
            "--column", "--outcome", metavar="COLUMN", help="Counts: the answers, if not as before."
        ),
    ] = None
    by: Annotated[
        list[str] | None,
        typer.Option("--by", "--arm", metavar="COLUMN", help="Counts: the groups or arms, if not as before."),
    ] = None
    count: CountColumn = None
    weights: SurveyWeights = None
    successes: Successes = None
    trials: Trials = None
    value: OutcomeValues = None
    split: IntendedSplit = None
    crossovers: CrossedUnits = None
    missing: BlankOutcomes = None

    def update(self, fit: Fit, data: Sequence[str], reading: Reading, again: bool, **more: Any) -> Fit:
        """Return `fit` with the rows of some files or, if it takes them, with counts that were typed."""
        options = {name: given for name, given in asdict(self).items() if given is not None}
        kind = "tests" if isinstance(fit, ABFit) else "polls" if isinstance(fit, CountsFit) else None
        for name in options:
            if (suited := _ONLY_FOR.get(name, kind or "counts")) != kind:
                raise unsuited(name, suited, fit)
        tally = None
        if isinstance(fit, ABFit):
            options |= {"outcome": options.pop("column", None), "arm": options.pop("by", None)}
            options["split"] = split_in(self.split)
            if self.value is not None:
                options["value"] = named_numbers(self.value, "value")
            tally = tally_in(data, True, fit.value)
        elif isinstance(fit, CountsFit):
            tally = tally_in(data, fit.option_names.group is not None)
        if tally is not None:
            return fit.update(tally, **options)
        with reading.open(data) as source:
            return fit.update(source, again=again, **options, **more)
