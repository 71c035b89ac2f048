"""A test's report, for someone who must act on it: the decision, the lift, the risk and the checks."""

import math
from typing import Any

import numpy as np

from conjugant.distributions import tail_of
from conjugant.errors import counted, listing
from conjugant.multinomial.posteriors.experiment import Experiment
from conjugant.multinomial.views.description import fault_texts, measure_text, split_text, unit_notes
from conjugant.multinomial.views.report import call_of, one_or_several, prior_check
from conjugant.presentation.export import (
    MOST_LINES,
    MOST_SENTENCES,
    Check,
    ReportContent,
    rest_sentence,
    span_text,
)
from conjugant.presentation.printing import Description
from conjugant.provenance import Provenance

# Past this share of the units, those seen in two arms point to a fault in the assignment.
_FEW_CROSSOVERS = 0.01


def _chance(probability: float) -> str:
    if not 0.001 <= probability <= 0.999:
        return "under 0.1%" if probability < 0.5 else "over 99.9%"
    return f"{probability:.0%}" if 0.1 <= probability <= 0.9 else f"{probability:.1%}"


def _is_share(test: Experiment) -> bool:
    """Say whether the arms' values are shares, to be shown as percentages."""
    return test.columns.trials is not None if test.columns.are_units else set(test.value.values()) == {0, 1}


def _longer(test: Experiment, more: float) -> str:
    """Word so many more observations an arm as time, which the smallest arm decides."""
    times = more / test.sizes[test.compared].min()
    return f"{times:.0%} longer" if times < 1 else f"{float(f'{times:.2g}'):,g} times as long again"


def _decision(test: Experiment, table: Any, level: float) -> list[str]:
    """Return what to do, and then why."""
    control = test.arms[test.control]
    if not test.is_sound:
        return ["Do not act on this test: its arms cannot be compared fairly.", *fault_texts(test).values()]
    if np.count_nonzero(test.sizes) < 2:
        return ["Go on: there is nothing to compare until two arms have rows."]
    if (winner := test.winner(level)) is not None:
        name, chance = test.arms[winner], _chance(table["prob_best"].iloc[winner])
        action = f"Keep “{control}”." if winner == test.control else f"Ship “{name}”."
        return [action, f"The probability that “{name}” is the best arm is {chance}."]
    ranked = table["prob_best"].sort_values(ascending=False, kind="stable")
    chances = listing([f"{_chance(chance)} for “{name}”" for name, chance in ranked.items()], 4)
    reasons = [f"The test is undecided. The probability of being the best arm is {chances}."]
    even, likely = (test.plan(None, chance, level).needed for chance in (0.5, 0.8))
    if math.isinf(even):
        return [f"Keep “{control}”: no more data are likely to settle this test.", *reasons]
    noun = "more unit" if test.columns.are_units else "more observation"
    if math.isfinite(likely):
        reasons.append(
            f"An 80% chance of settling it takes about {likely:,.0f} more an arm: {_longer(test, likely)}, "
            "at the same traffic."
        )
    return [
        f"Go on: about {counted(even, noun)} an arm give an even chance of a clear answer. That is "
        f"{_longer(test, even)}.",
        *reasons,
    ]


def _lift_sentences(test: Experiment, table: Any, level: float) -> list[str]:
    """Return each arm against the control, the likeliest to be the best first."""
    scale, unit = (100, "%") if _is_share(test) else (1, "")
    control, base = test.arms[test.control], table.iloc[test.control]
    subject = measure_text(test) or ("the rate" if _is_share(test) else "the mean value")
    others = table.drop(index=control).sort_values("prob_best", ascending=False, kind="stable")
    sentences = []
    for name, row in others.head(MOST_SENTENCES).iterrows():
        if test.sizes.any() and not (row["count"] and base["count"]):
            sentences.append(f"{name if base['count'] else control} has no rows.")
            continue
        (before, before_span), (after, after_span) = (
            span_text(scale * arm["mean"], scale * arm["lower"], scale * arm["upper"], level, unit)
            for arm in (base, row)
        )
        lift, lower, upper = 100 * row[["lift", "lift_lower", "lift_upper"]]
        # A relative change means little from a value that may be zero.
        if base["lower"] > 0 and np.isfinite([lift, lower, upper]).all():
            change, interval = span_text(lift, lower, upper, level, "%")
            sentences.append(
                f"Against “{control}”, “{name}” changes {subject} by {'+' if lift > 0 else ''}{change} "
                f"{interval}, from {before} to {after}."
            )
        else:
            sentences.append(
                f"For “{name}”, {subject} is {after} {after_span}. For “{control}” it is {before} "
                f"{before_span}."
            )
    return [*dict.fromkeys(sentences), *rest_sentence(len(others), "arms")]


def _risk_sentence(test: Experiment, table: Any) -> str:
    """Return what stopping now would cost, with the favourite or with the control."""
    losses, base = table["expected_loss"], table.iloc[test.control]
    favourite, control = losses.idxmin(), test.arms[test.control]

    def cost(arm: str) -> str:
        if not base["lower"] > 0:
            return f"{losses[arm]:.2g}" if losses[arm] else "next to nothing"
        if (share := losses[arm] / base["mean"]) < 1e-4:
            return "next to nothing"
        return f"{float(f'{100 * share:.2g}'):,g}% of the control's value"

    risk = (
        f"At risk: if you choose “{favourite}” now, the chance that another arm is better is "
        f"{_chance(1 - table['prob_best'][favourite])}. Weighed by that chance, it costs {cost(favourite)}."
    )
    if favourite == control or not base["count"]:
        return risk
    return f"{risk} Keeping “{control}” costs {cost(control)}."


def _segment_sentence(test: Experiment, segments: Any, level: float) -> str:
    """Return where an arm is clearly better or worse than the control, once the segments are pooled."""
    chances, parts = segments["prob_better"], []
    for word, is_clear in (("better", chances >= 1 - tail_of(level)), ("worse", chances <= tail_of(level))):
        for arm, clear in is_clear.groupby(level="arm", sort=False):
            names = list(clear.index.get_level_values("segment")[clear])
            if names:
                parts.append(
                    f"“{arm}” is clearly {word} in {'every segment' if clear.all() else listing(names, 4)}"
                )
    finding = "; ".join(parts[:MOST_SENTENCES]) or "no segment has a clear winner"
    return f"By {' and '.join(test.columns.segments)}: {finding}."


def _checks(test: Experiment, level: float) -> list[Check]:
    columns, faults = test.columns, fault_texts(test)
    if test.split:
        checks = [Check("Split", "Split" not in faults, split_text(test.split))]
    else:
        shares = [
            f"{arm} has {size / (test.sizes.sum() or 1):.1%}"
            for arm, size in zip(test.arms, test.sizes, strict=True)
        ]
        checks = [Check("Split", None, f"Not checked, since no intended split was given: {listing(shares)}.")]
    if units := test.history.units:
        text = f"{units.events:,} rows were summed to {len(units.keys):,} units, by {columns.unit}."
        notes = " ".join(unit_notes(test)) or "None was seen in two arms."
        checks.append(
            Check("Units", len(units.crossed) <= _FEW_CROSSOVERS * len(units.keys), f"{text} {notes}")
        )
    else:
        text = "Each row is taken as independent. If one person can give several, the result is too sure."
        checks.append(Check("Units", None, text))
    if columns.covariates:
        text = faults.get("Covariates", f"The arms are alike in {listing(columns.covariates)}.")
        checks.append(Check("Covariates", "Covariates" not in faults, text))
    prior_sizes = test.posterior.prior_sizes[test.compared]
    places = [f" in the arm {test.arms[at]}" for at in np.flatnonzero(test.compared)]
    looks = (
        f"A winner needs a probability of {100 - 100 * tail_of(level):.6g}%. Looking every day, and stopping "
        "at the first winner, names one between identical arms more often than looking once."
    )
    return [
        *checks,
        prior_check(prior_sizes, test.sizes[test.compared], places),
        Check("Stopping", None, looks),
    ]


def _call(test: Experiment, provenance: Provenance) -> str:
    columns, criteria = test.columns, test.criteria
    named = {
        "outcome": columns.category,
        "arm": one_or_several(columns.group),
        **{
            name: getattr(columns, name) for name in ("successes", "trials", "unit", "exposure", "crossovers")
        },
        "adjust": one_or_several(columns.covariates),
        "by": one_or_several(columns.segments),
        "missing": columns.missing,
    }
    options = {
        "value": criteria.values,
        "control": criteria.control or criteria.kept,
        "split": criteria.split,
    }
    return call_of(test, provenance, "cj.ab", named, **options, better=None if criteria.sign > 0 else "lower")


def decision_report(test: Experiment, provenance: Provenance, description: Description) -> ReportContent:
    """Return the report of a test, whose printed result is `description`."""
    table, level, control = description.table, description.level, test.arms[test.control]
    decision, *reasons = _decision(test, table, level)
    sentences, plots = reasons, {}
    if test.is_sound:
        sentences = [*reasons[:1], *_lift_sentences(test, table, level)]
        if np.count_nonzero(test.sizes) > 1:
            sentences.append(_risk_sentence(test, table))
        sentences += [
            *reasons[1:],
            *(_segment_sentence(test, part.table, level) for part in description.tables),
        ]
    if 1 < table["lift"].count() <= MOST_LINES:
        plots["lift"] = f"Each arm's relative change from “{control}”."
    if any(0 < part.table["lift"].count() <= MOST_LINES for part in description.tables):
        plots["segments"] = f"The relative change from “{control}” in each segment, pooled and raw."
    plots["arms"] = "How plausible each value of each arm is."
    return ReportContent(sentences, plots, _checks(test, level), _call(test, provenance), decision)
