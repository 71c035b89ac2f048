"""Which columns of a table hold the answers, the groups and the counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias, get_args

from conjugant.errors import InputError

MissingOutcome: TypeAlias = Literal["drop", "error", "zero"]
Crossovers: TypeAlias = Literal["drop", "first"]

TOTALS_OPTIONS = "successes= and trials= (--successes and --trials)"


class OptionNames(NamedTuple):
    """What a family calls its options for the category and the group. `group` is None if it has no groups."""

    category: str
    group: str | None

    @property
    def is_test(self) -> bool:
        """Whether the groups are the arms of a test."""
        return self.group == "arm"


def as_names(given: Any) -> tuple[str, ...]:
    """Return no column, one or several as a tuple."""
    return tuple(given) if isinstance(given, list | tuple) else () if given is None else (given,)


@dataclass(frozen=True)
class CountColumns:
    """The columns that a fit reads, and how. It remembers them for `update`.

    `group` is a poll's `by`, or a test's arm, whose `by` are its `segments`. `count` is "" where the user has
    said that each row counts once. `successes` and `trials` stand in place of `category` and `count`.
    `missing` and `crossovers` are None until the user chooses. `passed_over` are the other columns of a table
    whose rows counted once each, which a later table may then have unquestioned.
    """

    category: str | None = None
    group: tuple[str, ...] = ()
    count: str | None = None
    missing: MissingOutcome | None = None
    weights: str | None = None
    successes: str | None = None
    trials: str | None = None
    passed_over: tuple[str, ...] = ()
    segments: tuple[str, ...] = ()
    unit: str | None = None
    exposure: str | None = None
    covariates: tuple[str, ...] = ()
    crossovers: Crossovers | None = None

    def __post_init__(self) -> None:
        if self.missing not in (None, *get_args(MissingOutcome)):
            raise InputError(f"missing must be 'drop', 'error' or, in a test, 'zero', not {self.missing!r}.")
        if self.crossovers not in (None, *get_args(Crossovers)):
            raise InputError(f"crossovers must be 'drop' or 'first', not {self.crossovers!r}.")
        named = self.named
        for name in (*named, *self.groups, *self.covariates, *self.passed_over):
            if not isinstance(name, str):
                raise InputError(f"A column is given by its name, not by a {type(name).__name__}.")
        for name in named:
            if named.count(name) > 1:
                raise InputError(f"The column {name!r} is given for two purposes.")
        if (self.successes is None) != (self.trials is None):
            raise InputError(f"A table of totals needs both {TOTALS_OPTIONS}.")
        if self.trials is not None and (self.category is not None or self.count or self.exposure):
            raise InputError(
                f"{TOTALS_OPTIONS} take the place of outcome=, count= and exposure=, so give one or the "
                "other."
            )
        if self.count and self.are_units:
            raise InputError("unit=, exposure= and adjust= need a row for each unit or event, and no count=.")

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Return the columns in a model file."""
        lists = {
            name: as_names(record.get(name)) for name in ("group", "passed_over", "segments", "covariates")
        }
        return cls(**{**record, **lists})

    @property
    def are_units(self) -> bool:
        """Whether each unit is reduced to one number, in place of counting the rows."""
        return self.unit is not None or self.exposure is not None or bool(self.covariates)

    @property
    def is_rate(self) -> bool:
        """Whether an arm's value is a ratio of two sums over its units."""
        return self.are_units and (self.exposure or self.trials) is not None

    @property
    def groups(self) -> tuple[str, ...]:
        """The columns whose labels together make a group."""
        return self.group + self.segments

    @property
    def amounts(self) -> list[str]:
        """The columns that are always read as numbers."""
        count = None if isinstance(self.count, str) and not self.count else self.count
        names = (count, self.weights, self.successes, self.trials, self.exposure)
        return [name for name in names if name is not None]

    @property
    def named(self) -> list[str]:
        """All the columns that are read. One may be both a segment and a covariate."""
        covariates = [name for name in self.covariates if name not in self.segments]
        names = (self.category, *self.groups, *self.amounts, self.unit, *covariates)
        return [name for name in names if name is not None]

    def with_options(self, given: "CountColumns") -> "CountColumns":
        """Return the columns of an update. Naming the category afresh forgets the counts' columns."""
        if not self.named:
            return given
        kept = replace(
            self,
            group=given.group or self.group,
            missing=given.missing,
            weights=given.weights or self.weights,
            crossovers=given.crossovers or self.crossovers,
        )
        if given.category is None and given.count is None and given.trials is None:
            return kept
        category = None if given.trials else given.category or self.category
        return replace(
            kept, category=category, count=given.count, successes=given.successes, trials=given.trials
        )
