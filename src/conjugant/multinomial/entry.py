"""`counts` and `ab`, which fit a poll and a test."""

from collections.abc import Mapping
from typing import Any, TypedDict, Unpack, overload

from conjugant.design import Missing
from conjugant.multinomial.ab_fit import ABFit, Terms
from conjugant.multinomial.base import Seen
from conjugant.multinomial.fit import CountsFit, GroupedCountsFit
from conjugant.multinomial.posterior import as_dirichlet
from conjugant.multinomial.statistics import Columns, gather
from conjugant.multinomial.tallies import as_tally, is_nested
from conjugant.multinomial.values import checked_values
from conjugant.randomness import Seed, generator_from
from conjugant.tables import label_of


class _Options(TypedDict, total=False):
    count: str | None
    prior: Any
    missing: Missing
    again: bool


@overload
def counts(
    data: Any, column: str | None = ..., *, by: str, **options: Unpack[_Options]
) -> GroupedCountsFit: ...
@overload
def counts(
    data: Any, column: str | None = ..., *, by: str | None = ..., **options: Unpack[_Options]
) -> CountsFit: ...
def counts(
    data: Any,
    column: str | None = None,
    *,
    count: str | None = None,
    by: str | None = None,
    prior: Any = None,
    missing: Missing = "drop",
    again: bool = False,
) -> CountsFit:
    """Estimate the share of each category, from a tally such as `{"A": 727, "B": 583}` or from a table.

    In a table, `column` holds each row's answer, `count` how many gave it if the rows are tallied, and `by`
    its group. Beside a column with a name such as `n`, `count=""` says that each row counts once.
    A tally of tallies is by group too. `prior` is a `Dirichlet`, or just its concentration.
    Blank answers are left out and reported, or refused if `missing="error"`. `again` allows the same file
    twice among the data.
    """
    chosen, given = as_dirichlet(prior), Columns(column, by, count, missing)
    tally = as_tally(data, column)
    kind = GroupedCountsFit if by is not None or is_nested(tally or {}) else CountsFit
    found, provenance, columns = gather(tally or data, given, kind.words, again)
    fit = kind(chosen, Seen(found, columns), provenance)
    provenance.warn_of_dropped()
    return fit


def ab(
    data: Any,
    *,
    arm: str | None = None,
    outcome: str | None = None,
    count: str | None = None,
    value: Mapping[Any, float] | None = None,
    control: Any = None,
    prior: Any = None,
    missing: Missing = "drop",
    rng: Seed = None,
    again: bool = False,
) -> ABFit:
    """Compare the arms of a test, from `{"control": {"yes": 120, "no": 880}, ...}` or from a table.

    In a table, `arm` and `outcome` name columns, as does `count` if the rows are tallied. `value` gives
    each outcome's worth; yes and no, true and false, and numbers need none. Lift is over `control`, which
    is the first arm if unset. `prior` is each arm's `Dirichlet`, or just its concentration. With more than
    two values, the comparison is simulated from `rng`, or from a fixed seed.
    """
    seed = 0 if rng is None else int(generator_from(rng).integers(2**53))
    terms = Terms(checked_values(value), None if control is None else label_of(control), seed)
    chosen, given = as_dirichlet(prior), Columns(outcome, arm, count, missing)
    found, provenance, columns = gather(data, given, ABFit.words, again)
    fit = ABFit(chosen, Seen(found, columns), provenance, terms)
    provenance.warn_of_dropped()
    return fit
