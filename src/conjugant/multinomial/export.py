"""Polls and tests in a report, and in ArviZ."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import DataError, counted, listing
from conjugant.export import (
    DATA,
    MOST_LINES,
    MOST_SENTENCES,
    Account,
    Check,
    Observations,
    Quantity,
    Trace,
    call_text,
    check_likelihood_size,
    rest_sentence,
    span_text,
)
from conjugant.multinomial.base import DirichletFit, whole_numbers
from conjugant.multinomial.draws import log_share_draws
from conjugant.multinomial.statistics import Columns, gather
from conjugant.printing import Description
from conjugant.printing.numbers import probability_text

if TYPE_CHECKING:
    from conjugant.multinomial.ab_fit import ABFit
    from conjugant.multinomial.fit import CountsFit

_MOST_CURVES = 7
_MOST_CELLS_IN_CODE = 1000
# Past this share of the posterior, another reasonable prior would give noticeably different answers.
_LIGHT_PRIOR = 0.1


def _checks(fit: DirichletFit) -> list[Check]:
    weight, fewest = float(fit.prior_concentration.sum()), float(fit.tally.table.sum(axis=1).min())
    where = f" in the smallest {fit.levels[0]}" if fit.words.group else ""
    text = f"The prior counts as {counted(round(weight, 2), 'observation')}, beside {fewest:,.12g}{where}."
    assumption = "Observations are taken as independent, and as a fair sample. Counts cannot show that."
    return [
        Check("Weight of the prior", weight <= _LIGHT_PRIOR * (weight + fewest), text),
        Check("Sampling", None, assumption),
    ]


def _call(fit: DirichletFit, function: str, **options: Any) -> str:
    """With the counts themselves, unless they are all from files or are very many."""
    counts, columns = fit.statistics, fit.seen.columns
    if (fit.provenance.files and columns.category) or counts.table.size > _MOST_CELLS_IN_CODE:
        named = {fit.words.category: columns.category, fit.words.group or "by": columns.group}
        return call_text(function, DATA, **named, count=columns.count, **options, prior=fit.prior)
    rows = [dict(zip(counts.categories, row, strict=True)) for row in whole_numbers(counts.table).tolist()]
    tally = dict(zip(counts.groups, rows, strict=True)) if fit.words.group else next(iter(rows), {})
    return call_text(function, tally, **options, prior=fit.prior)


def account_of_shares(fit: "CountsFit", description: Description) -> Account:
    """The largest shares; or, where there are groups, the leader in each."""
    table, level, grouped = description.table, description.level, fit.words.group is not None
    ranked = table.sort_values("mean", ascending=False, kind="stable")
    shown = ranked.groupby(level=0).head(1).reindex(fit.tally.groups, level=0) if grouped else ranked
    sentences = []
    for place, (name, row) in enumerate(shown.head(MOST_SENTENCES).iterrows()):
        share, interval = span_text(100 * row["mean"], 100 * row["lower"], 100 * row["upper"], level, "%")
        subject = f"In {name[0]}, {name[1]}" if isinstance(name, tuple) else name
        sentences.append(f"{subject} has a share of {share} {interval}.")
        if (grouped or not place) and "prob_best" in row:
            sentences[-1] += (
                f" The probability that it is the largest is {probability_text(row['prob_best'])}."
            )
    plots = {"intervals": "Each share, with its intervals."}
    if max(fit.concentration.shape) <= _MOST_CURVES or len(table) > MOST_LINES:
        plots = {"shares": "How plausible each value of each share is. The intervals are shaded."}
    if not grouped and len(table) > 1:
        plots["difference"] = "The lead of the largest share over the next."
    sentences += rest_sentence(len(shown), "groups" if grouped else "categories")
    return Account(sentences, plots, _checks(fit), _call(fit, "cj.counts"))


def account_of_arms(fit: "ABFit", description: Description) -> Account:
    """The likeliest winner, what choosing it risks, and each arm against the control."""
    ranked, level = (
        description.table.sort_values("prob_best", ascending=False, kind="stable"),
        description.level,
    )
    best, others = ranked.iloc[0], ranked.drop(index=fit.control)
    tied = list(ranked.index[ranked["prob_best"] == best["prob_best"]])
    chance = probability_text(best["prob_best"])
    sentences = [
        f"{tied[0]} is the likeliest to be the best arm, with probability {chance}. Choosing it is expected "
        f"to lose {best['expected_loss']:.2g} an observation, against always choosing the best."
        if len(tied) == 1
        else f"{listing(tied)} are equally likely to be the best arm, each with probability {chance}."
    ] * (len(ranked) > 1)
    scale, unit, noun = (100, "%", "a rate") if set(fit.value.values()) == {0, 1} else (1, "", "a mean value")
    # A relative change means little from a value that may be zero.
    clear_of_zero = ranked["lower"][fit.control] > 0
    for name, row in ranked.loc[[fit.control, *others.index]].head(MOST_SENTENCES).iterrows():
        mean, lower, upper = scale * row[["mean", "lower", "upper"]]
        sentences.append(f"{name} has {noun} of {' '.join(span_text(mean, lower, upper, level, unit))}")
        lift, lower, upper = 100 * row[["lift", "lift_lower", "lift_upper"]]
        if name != fit.control and clear_of_zero and np.isfinite([lift, lower, upper]).all():
            change, interval = span_text(lift, lower, upper, level, "%")
            sentences[-1] += (
                f", a relative change of {'+' * (lift > 0)}{change} from {fit.control} {interval}"
            )
        sentences[-1] += "."
    plots = {"arms": "How plausible each value of each arm is."}
    if 0 < len(others) <= MOST_LINES:
        plots["lift"] = f"Each arm's relative change from {fit.control}."
    options = {"value": fit.terms.values, "control": fit.terms.control or fit.terms.kept}
    sentences += rest_sentence(len(ranked), "arms")
    return Account(sentences, plots, _checks(fit), _call(fit, "cj.ab", **options))


def trace_of_shares(fit: DirichletFit, data: Any, draws: int, generator: np.random.Generator) -> Trace:
    """`shares`; and each observation's log probability, in order of group and category."""
    tally, (group, category) = fit.tally, fit.levels
    check_likelihood_size(draws, tally.table.size)
    logs = log_share_draws(fit.concentration, draws, generator)
    shares = Quantity(np.exp(logs), {group: tally.groups, category: tally.categories})
    if fit.words.group is None:
        shares = Quantity(shares.values[:, 0], {category: tally.categories})
    if data is None:
        return Trace({"shares": shares})
    seen = gather(data, Columns(), fit.words, True, fit).counts
    if new := [*set(seen.groups) - set(tally.groups), *set(seen.categories) - set(tally.categories)]:
        raise DataError(f"The fit has not seen {listing(sorted(new))}, so it gives them no likelihood.")
    counts = whole_numbers(seen.laid_out(tally.groups, tally.categories).table.ravel())
    if counts.dtype.kind == "f":
        raise DataError("A likelihood for each observation needs counts that are whole numbers.")
    check_likelihood_size(draws, counts.sum())
    cells = np.repeat(np.arange(len(counts)), counts)
    answers = Quantity(np.array(tally.categories)[cells % len(tally.categories)])
    return Trace({"shares": shares}, Observations(category, logs.reshape(draws, -1)[:, cells], answers))


def trace_of_arms(fit: "ABFit", data: Any, draws: int, generator: np.random.Generator) -> Trace:
    """Each arm's expected `value` too."""
    trace = trace_of_shares(fit, data, draws, generator)
    value = Quantity(trace.posterior["shares"].values @ list(fit.value.values()), {"arm": fit.arms})
    return replace(trace, posterior={"value": value, **trace.posterior})
