"""`counts` and `ab`, which fit a poll and a test."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict, Unpack, overload

from conjugant.errors import InputError
from conjugant.multinomial.ab_fit import ABFit, Terms
from conjugant.multinomial.ambiguity import refuse_lone_category
from conjugant.multinomial.base import Seen
from conjugant.multinomial.columns import Columns, MissingOutcome
from conjugant.multinomial.fit import CountsFit, GroupedCountsFit
from conjugant.multinomial.names import with_categories
from conjugant.multinomial.posterior import as_dirichlet, named_by
from conjugant.multinomial.statistics import gather
from conjugant.multinomial.tallies import as_tally, is_nested
from conjugant.multinomial.values import checked_values, with_zero
from conjugant.rows.weighting import Missing
from conjugant.support.randomness import Seed, generator_from
from conjugant.tables import label_of


class _Options(TypedDict, total=False):
    count: str | None
    weights: Any
    categories: Sequence[Any] | None
    prior: Any
    missing: Missing
    again: bool


@overload
def counts(
    data: Any, column: str | None = ..., *, by: str | Sequence[str], **options: Unpack[_Options]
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
    by: str | Sequence[str] | None = None,
    weights: Any = None,
    categories: Sequence[Any] | None = None,
    prior: Any = None,
    missing: Missing = "drop",
    again: bool = False,
) -> CountsFit:
    """Estimate the share of each category, from a tally such as `{"A": 727, "B": 583}`, a list or a table.

    In a table, `column` holds each row's answer, `count` how many gave it if the rows are tallied, and `by`
    its group, in one column or several. Where rows look tallied and are not, `count=""` says so. A tally of
    tallies is by group too. `weights` are survey weights, as a column's name or a number for each row; they
    are scaled to the effective size. `categories` names answers that are possible though nobody gave them.
    `prior` is a `Dirichlet`, or just its concentration. Blank answers are left out and reported, or refused
    if `missing="error"`. `again` allows the same file twice among the data.
    """
    chosen, given = as_dirichlet(prior), Columns(column, by, count, missing)
    tally = as_tally(data, column)
    kind = GroupedCountsFit if given.group is not None or is_nested(tally or {}) else CountsFit
    possible = _labels_of(categories)
    counted, provenance, columns = gather(
        tally or data, given, kind.words, again, weights=weights, declared=[*possible, *named_by(chosen)]
    )
    fit = kind(chosen, Seen(with_categories(counted, possible), columns), provenance)
    if len(fit.tally.categories) == 1:
        refuse_lone_category(fit.tally.categories[0])
    provenance.warn_of_dropped()
    return fit


def _labels_of(categories: Any) -> list[str]:
    if categories is None:
        return []
    is_several = isinstance(categories, Iterable) and not isinstance(categories, str)
    labels = list(map(label_of, categories if is_several else [categories]))
    if "" in labels:
        raise InputError("No name in categories may be blank.")
    return labels


def ab(
    data: Any,
    *,
    arm: str | None = None,
    outcome: str | None = None,
    count: str | None = None,
    successes: str | None = None,
    trials: str | None = None,
    value: Mapping[Any, float] | None = None,
    control: Any = None,
    prior: Any = None,
    missing: MissingOutcome | None = None,
    rng: Seed = None,
    again: bool = False,
) -> ABFit:
    """Compare the arms of a test, from `{"control": {"yes": 120, "no": 880}, ...}` or from a table.

    In a table, `arm` and `outcome` name columns, as does `count` if the rows are tallied. A table of totals
    has `successes` and `trials` in place of those two, and any number of rows for an arm. `value` gives
    each outcome's worth; yes and no, true and false, and numbers need none. Lift is over `control`; if
    unset, that is the arm with a name such as control, placebo or old, or else the first. `prior` is each
    arm's `Dirichlet`, or just its concentration; the default is centred on the arms' pooled outcomes.
    `missing` says whether a blank outcome is "zero", is to "drop", or is an "error". If unset, blanks are
    dropped unless they may mean zero. With more than two values, the comparison is simulated from `rng`, or
    from a fixed seed.
    """
    seed = 0 if rng is None else int(generator_from(rng).integers(2**53))
    values = with_zero(checked_values(value)) if missing == "zero" else checked_values(value)
    terms = Terms(values, None if control is None else label_of(control), seed)
    chosen = as_dirichlet(prior)
    given = Columns(outcome, arm, count, missing, successes=successes, trials=trials)
    declared = [*(values or ()), *named_by(chosen)]
    counted, provenance, columns = gather(data, given, ABFit.words, again, values=values, declared=declared)
    fit = ABFit(chosen, Seen(counted, columns), provenance, terms)
    provenance.warn_of_dropped()
    return fit
