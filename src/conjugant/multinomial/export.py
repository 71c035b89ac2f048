"""Polls and tests in a report, and in ArviZ."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import DataError, UndefinedError, counted, listing
from conjugant.multinomial.base import DirichletFit, whole_numbers
from conjugant.multinomial.columns import Columns
from conjugant.multinomial.description import winner_of
from conjugant.multinomial.draws import log_share_draws
from conjugant.multinomial.statistics import gather
from conjugant.multinomial.survey import effective_sizes
from conjugant.presentation.export import (
    DATA,
    MOST_LINES,
    MOST_SENTENCES,
    Check,
    Observations,
    Quantity,
    ReportContent,
    Trace,
    call_text,
    check_likelihood_size,
    rest_sentence,
    span_text,
)
from conjugant.presentation.printing import Description
from conjugant.presentation.printing.numbers import probability_text

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.multinomial.ab_fit import ABFit
    from conjugant.multinomial.fit import CountsFit

_MOST_CURVES = 7
_MOST_CELLS_IN_CODE = 1000
# Past this share of the posterior, another reasonable prior would give noticeably different answers.
_LIGHT_PRIOR = 0.1


def _checks(fit: DirichletFit) -> list[Check]:
    sizes = effective_sizes(fit.tally)
    weights = np.broadcast_to(fit.prior_concentration.sum(axis=-1), sizes.shape)
    weakest = (sizes / weights).argmin()
    weight, fewest = float(weights[weakest]), round(float(sizes[weakest]), 2)
    where = f" in the {fit.levels[0]} {fit.tally.groups[weakest]}" if fit.words.group else ""
    text = f"The prior counts as {counted(round(weight, 2), 'observation')}, beside {fewest:,.12g}{where}."
    assumption = "Observations are taken as independent, and as a fair sample. Counts cannot show that."
    if fit.tally.weights is not None:
        assumption = "Answers are taken as independent, not clustered, and as a fair sample once weighted."
    return [
        Check("Weight of the prior", weight <= _LIGHT_PRIOR * (weight + fewest), text),
        Check("Sampling", None, assumption),
    ]


def _call(fit: DirichletFit, function: str, **options: Any) -> str:
    """With the counts themselves, unless they are from files, are very many, or would give away rows."""
    counts, columns = fit.statistics, fit.seen.columns
    is_weighted = counts.weights is not None
    is_from_files = bool(fit.provenance.files and columns.named)
    if is_from_files or is_weighted or fit._holds_rows() or counts.table.size > _MOST_CELLS_IN_CODE:
        named: dict[str, Any] = {
            fit.words.category: columns.category,
            fit.words.group or "by": columns.group,
            "count": columns.count,
            "successes": columns.successes,
            "trials": columns.trials,
            "weights": columns.weights or ("weights" if is_weighted else None),
            # A test does not drop many blanks until it is told to.
            "missing": columns.missing if fit.words.is_test else None,
        }
        if not fit.words.is_test and not counts.table.any(axis=0).all():
            named["categories"] = list(counts.categories)
        return call_text(function, DATA, **named, **options, prior=fit.prior)
    rows = [dict(zip(counts.categories, row, strict=True)) for row in whole_numbers(counts.table).tolist()]
    tally = dict(zip(counts.groups, rows, strict=True)) if fit.words.group else next(iter(rows), {})
    return call_text(function, tally, **options, prior=fit.prior)


def account_of_shares(fit: "CountsFit", description: Description) -> ReportContent:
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
    return ReportContent(sentences, plots, _checks(fit), _call(fit, "cj.counts"))


def _verdict(ranked: "pd.DataFrame", level: float) -> list[str]:
    """The winner and what choosing it risks, or that there is none. The likeliest arm is `ranked` first."""
    if (winner := winner_of(ranked, level)) is not None:
        chance, loss = ranked["prob_best"][winner], ranked["expected_loss"][winner]
        return [
            f"{winner} is the likeliest to be the best arm, with probability {probability_text(chance)}. "
            f"Choosing it is expected to lose {loss:.2g} an observation, against always choosing the best."
        ]
    if (ranked["count"] > 0).sum() < 2:
        return ["There is nothing to compare until two arms have rows."]
    chances = [f"{probability_text(chance)} for {name}" for name, chance in ranked["prob_best"].items()]
    return [f"The test is undecided. The probability of being the best arm is {listing(chances, 4)}."]


def account_of_arms(fit: "ABFit", description: Description) -> ReportContent:
    """The verdict, and each arm against the control."""
    ranked = description.table.sort_values("prob_best", ascending=False, kind="stable")
    level, others = description.level, ranked.drop(index=fit.control)
    sentences = _verdict(ranked, level)
    scale, unit, noun = (100, "%", "a rate") if set(fit.value.values()) == {0, 1} else (1, "", "a mean value")
    # A relative change means little from a value that may be zero.
    clear_of_zero = ranked["lower"][fit.control] > 0
    for name, row in ranked.loc[[fit.control, *others.index]].head(MOST_SENTENCES).iterrows():
        if fit.rows and not row["count"]:
            sentences.append(f"{name} has no rows.")
            continue
        mean, lower, upper = scale * row[["mean", "lower", "upper"]]
        sentences.append(f"{name} has {noun} of {' '.join(span_text(mean, lower, upper, level, unit))}")
        lift, lower, upper = 100 * row[["lift", "lift_lower", "lift_upper"]]
        if name != fit.control and clear_of_zero and np.isfinite([lift, lower, upper]).all():
            change, interval = span_text(lift, lower, upper, level, "%")
            sentences[-1] += (
                f", a relative change of {'+' if lift > 0 else ''}{change} from {fit.control} {interval}"
            )
        sentences[-1] += "."
    plots = {"arms": "How plausible each value of each arm is."}
    if 0 < others["lift"].count() <= MOST_LINES:
        plots["lift"] = f"Each arm's relative change from {fit.control}."
    options = {"value": fit.terms.values, "control": fit.terms.control or fit.terms.kept}
    sentences += rest_sentence(len(ranked), "arms")
    return ReportContent(sentences, plots, _checks(fit), _call(fit, "cj.ab", **options))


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
    if tally.weights is not None:
        raise UndefinedError("Weighted answers have no likelihood, so leave out data.")
    given, values = Columns(missing=fit.seen.columns.missing), getattr(fit, "value", None)
    seen = gather(data, given, fit.words, True, fit, values=values).counts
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
