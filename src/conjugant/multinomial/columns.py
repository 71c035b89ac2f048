"""Which columns of a table hold the answers, the groups and the counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias, get_args

from conjugant.errors import InputError, listing
from conjugant.multinomial.tallies import COUNT_NAMES
from conjugant.tables import Source, name_key

MissingOutcome: TypeAlias = Literal["drop", "error", "zero"]

TOTALS_OPTIONS = "successes= and trials= (--successes and --trials)"


class Words(NamedTuple):
    """What a family calls its options for the category and the group. `group` is None if it has no groups."""

    category: str
    group: str | None

    @property
    def is_test(self) -> bool:
        """Whether the groups are the arms of a test."""
        return self.group == "arm"


@dataclass(frozen=True)
class Columns:
    """The columns that a fit reads. It remembers them for `update`.

    `count` is "" where the user has said that each row counts once. `successes` and `trials` stand in place
    of `category` and `count`. `missing` is None until the user says what a blank is. `passed_over` are the
    other columns of a table whose rows counted once each, which a later table may then have unquestioned.
    """

    category: str | None = None
    group: str | Sequence[str] | None = None
    count: str | None = None
    missing: MissingOutcome | None = None
    weights: str | None = None
    successes: str | None = None
    trials: str | None = None
    passed_over: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.missing not in (None, *get_args(MissingOutcome)):
            raise InputError(f"missing must be 'drop', 'error' or, in a test, 'zero', not {self.missing!r}.")
        if isinstance(group := self.group, list | tuple):
            object.__setattr__(self, "group", tuple(group) if len(group) > 1 else next(iter(group), None))
        for name in (self.count, *(named := self.named)):
            if not isinstance(name, str | None):
                raise InputError(f"A column is given by its name, not by a {type(name).__name__}.")
        for name in named:
            if named.count(name) > 1:
                raise InputError(f"The column {name!r} is given for two purposes.")
        if (self.successes is None) != (self.trials is None):
            raise InputError(f"A table of totals needs both {TOTALS_OPTIONS}.")
        if self.trials is not None and (self.category is not None or self.count):
            raise InputError(f"{TOTALS_OPTIONS} take the place of outcome= and count=, so give one pair.")

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """The columns in a model file."""
        return cls(**{**record, "passed_over": tuple(map(str, record.get("passed_over", ())))})

    @property
    def groups(self) -> tuple[str, ...]:
        """The columns whose labels together make a group."""
        group: Any = self.group
        return group if isinstance(group, tuple) else () if group is None else (group,)

    @property
    def amounts(self) -> list[str]:
        """The columns that are read as numbers."""
        count = None if isinstance(self.count, str) and not self.count else self.count
        return [name for name in (count, self.weights, self.successes, self.trials) if name is not None]

    @property
    def named(self) -> list[str]:
        """All the columns that are read."""
        return [name for name in (self.category, *self.groups, *self.amounts) if name is not None]

    def unused(self, source: Source) -> list[str]:
        """The source's other columns."""
        taken = {source.names[source.position(name)] for name in self.named}
        return [name for name in source.default_names if name not in taken]

    def with_options(self, given: "Columns") -> "Columns":
        """The columns of an update. Naming the category's column afresh forgets those of the counts."""
        if not self.named:
            return given
        kept = replace(given, group=given.group or self.group, passed_over=self.passed_over)
        if given.trials is not None:
            return kept
        if self.trials is not None and given.category is None and given.count is None:
            return replace(kept, successes=self.successes, trials=self.trials)
        count = given.count if given.category or given.count is not None else self.count
        category, weights = given.category or self.category, given.weights or self.weights
        return replace(kept, category=category, count=count, weights=weights)

    def settled(self, source: Source, words: Words) -> "Columns":
        """With the category's column found, where only one is left to be it."""
        if self.group is None and words.group is not None:
            raise InputError(_which(words.group, "arm" if words.is_test else "group", source))
        if self.category is not None or self.trials is not None:
            return self
        taken = set(map(name_key, self.named))
        left = [name for name in source.default_names or source.names if name_key(name) not in taken]
        if len(left) != 1:
            question = _which(words.category, "outcome" if words.is_test else "answer", source)
            raise InputError(f"{question} For totals, pass {TOTALS_OPTIONS}." if words.is_test else question)
        (name,) = left
        for unnamed in (other for other in source.names if other != name and name_key(other) not in taken):
            is_tallied = self.count is None and name.casefold() in COUNT_NAMES
            if is_tallied or (source.kind(name), source.kind(unnamed)) == ("number", "text"):
                raise InputError(
                    f"The column {name!r} could hold answers, or counts of the names in {unnamed!r}. Pass "
                    f"{words.category}={name!r} if it holds answers, or {words.category}={unnamed!r} and "
                    f"count={name!r} if it holds counts (--{words.category} and --count on the command line)."
                )
        return replace(self, category=name)


def _which(option: str, what: str, source: Source) -> str:
    return (
        f"Say which column holds each row's {what}, with {option}= (--{option} on the command line). "
        f"The columns are {listing(source.names, 12)}."
    )
