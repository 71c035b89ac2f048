"""`counts` and `ab`, which fit a poll and a test."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack, overload

from conjugant.errors import DataError, InputError
from conjugant.multinomial.fit.ab import ABFit
from conjugant.multinomial.fit.poll import CountsFit, GroupedCountsFit
from conjugant.multinomial.posteriors.criteria import Better, Criteria, checked_split
from conjugant.multinomial.posteriors.dirichlet import as_dirichlet, named_by
from conjugant.multinomial.reading.ambiguity import refuse_lone_category
from conjugant.multinomial.reading.gathering import Expectation, gather
from conjugant.multinomial.reading.tallies import as_tally, is_nested
from conjugant.multinomial.statistics.columns import CountColumns, Crossovers, MissingOutcome, as_names
from conjugant.multinomial.statistics.counts import Counts
from conjugant.multinomial.statistics.history import CountHistory
from conjugant.multinomial.statistics.values import checked_values, with_zero
from conjugant.provenance import Provenance
from conjugant.rows.weighting import Missing
from conjugant.support.randomness import Seed, generator_from
from conjugant.tables import label_of


class _CountOptions(TypedDict, total=False):
    count: str | None
    weights: Any
    categories: Sequence[Any] | None
    prior: Any
    missing: Missing
    again: bool


@overload
def counts(
    data: Any, column: str | None = ..., *, by: str | Sequence[str], **options: Unpack[_CountOptions]
) -> GroupedCountsFit: ...
@overload
def counts(
    data: Any, column: str | None = ..., *, by: str | None = ..., **options: Unpack[_CountOptions]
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
    if `missing="error"`. `again` allows the same file twice among the data. Imputations are pooled.
    """
    chosen, given = as_dirichlet(prior), CountColumns(column, as_names(by), count, missing)
    tally, possible = as_tally(data, column), _labels_of(categories)
    kind = GroupedCountsFit if given.group or is_nested(tally or {}) else CountsFit
    expected = Expectation(kind.option_names, [*possible, *named_by(chosen)])
    history, provenance = gather(tally or data, given, expected, again, weights)
    _refuse_empty(history, provenance)
    copies = tuple(copy.with_categories(possible) for copy in history.copies if isinstance(copy, Counts))
    fit = kind(chosen, replace(history, copies=copies), provenance)
    if len(fit.categories) == 1:
        refuse_lone_category(fit.categories[0])
    provenance.warn_of_dropped()
    return fit


def _refuse_empty(history: CountHistory, provenance: Provenance) -> None:
    if not history.copies or (provenance.dropped and not history.rows):
        raise DataError(f"There is nothing to count: {provenance.rows_text(0)}.")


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
    unit: str | None = None,
    exposure: str | None = None,
    adjust: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    crossovers: Crossovers | None = None,
    value: Mapping[Any, float] | None = None,
    control: Any = None,
    better: Better = "higher",
    split: Any = None,
    prior: Any = None,
    missing: MissingOutcome | None = None,
    rng: Seed = None,
    again: bool = False,
) -> ABFit:
    """Compare the arms of a test, from `{"control": {"yes": 120, "no": 880}, ...}` or from a table.

    In a table, `arm` and `outcome` name columns, as does `count` if the rows are tallied. A table of totals
    has `successes` and `trials` in place of `outcome` and `count`, and any number of rows for an arm.
    Imputations are pooled.

    Where rows are events, `unit` names what was randomised, and its events are summed. A unit seen in two
    arms is refused, unless `crossovers` says to "drop" it or to keep it in its "first". With `exposure`, an
    arm's value is its total outcome over its total exposure. `adjust` names covariates from before the test,
    which narrow the lift. `by` names segments, for `segments()`.

    `value` gives each outcome's worth; yes and no, true and false, and numbers need none. `better` says
    whether the best arm is "higher" or "lower". Lift is over `control`; if unset, that is the arm with a name
    such as control, placebo or old, or else the first. `split` is "even" or each arm's intended share, and no
    winner is named if the arms do not match it. `prior` is each arm's `Dirichlet`, or just its concentration;
    the default is centred on the arms' pooled outcomes. `missing` says whether a blank outcome is "zero", is
    to "drop", or is an "error". If unset, blanks are dropped unless they may mean zero. Anything simulated
    comes from `rng`, or from a fixed seed.
    """
    seed = 0 if rng is None else int(generator_from(rng).integers(2**53))
    values = with_zero(checked_values(value)) if missing == "zero" else checked_values(value)
    control = None if control is None else label_of(control)
    criteria = Criteria(values, control, seed, better=better, split=checked_split(split))
    chosen = as_dirichlet(prior)
    if crossovers is not None and unit is None:
        raise InputError("crossovers= is about units, so it needs unit= (--unit).")
    given = CountColumns(
        outcome,
        as_names(arm),
        count,
        missing,
        successes=successes,
        trials=trials,
        segments=as_names(by),
        unit=unit,
        exposure=exposure,
        covariates=as_names(adjust),
        crossovers=crossovers,
    )
    expected = Expectation(ABFit.option_names, [*(values or ()), *named_by(chosen)], values or {})
    history, provenance = gather(data, given, expected, again)
    _refuse_empty(history, provenance)
    fit = ABFit(chosen, history, provenance, criteria)
    provenance.warn_of_dropped()
    return fit
