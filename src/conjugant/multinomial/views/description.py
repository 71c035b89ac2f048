"""What a poll and a test say when they are printed."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from conjugant.distributions import Probability, tail_of
from conjugant.errors import counted, listing
from conjugant.multinomial.posteriors.arms import SimulatedArms
from conjugant.multinomial.posteriors.criteria import SplitCheck
from conjugant.multinomial.posteriors.dirichlet import named_by, rest_of
from conjugant.multinomial.posteriors.experiment import Experiment
from conjugant.multinomial.posteriors.poll import Poll
from conjugant.presentation.printing import Description, table_records, to_precision
from conjugant.provenance import Provenance
from conjugant.support.arrays import Floats

# Each group takes a quadrature, and describing a fit should not take long.
_MOST_RANKED_GROUPS = 5000
# So does each distinct count in the groups that are shown, however few of their rows are.
_MOST_RANKED_COUNTS = 2000
_UNIT_NAME = re.compile(r"(?i)(user|visitor|customer|account|member|client|patient|player|device)[ _.]?(id)")
_LIFT_HIDDEN: dict[str, None] = dict.fromkeys(["lift_lower", "lift_upper"])


def chance_texts(chances: Floats, errors: Floats | None = None, most: int | None = None) -> list[str]:
    """Word the first `most` probabilities, which sum to 1 along the last axis, with both tails' digits."""
    errors = np.zeros(chances.size) if errors is None else errors
    cases = list(
        zip(*(part.ravel()[:most].tolist() for part in (chances, errors, rest_of(chances))), strict=True)
    )
    texts = {case: Probability(*case).digits() if chances.shape[-1] > 1 else "1" for case in set(cases)}
    return [texts[case] for case in cases]


def count_texts(counts: Iterable[float]) -> list[str]:
    """Word counts, which may be fractions."""
    return [f"{count:,.0f}" if count == int(count) else f"{count:,.6g}" for count in counts]


def _facts(model: Poll | Experiment, provenance: Provenance, more: Mapping[str, str]) -> dict[str, str]:
    facts, prior = {"Rows": provenance.rows_text(model.history.rows), **more}, str(model.prior)
    if len(model.history.copies) > 1:
        facts["Imputations"] = f"{len(model.history.copies):,}, pooled"
    if model.shares is None or model.shares.prior_masses.ndim > 1:
        prior += ", centred on the arms' pooled outcomes"
    elif not named_by(model.prior):
        prior += f", which adds {model.shares.prior_masses[0]:.4g} to each count"
    return facts | {"Prior": prior}


def _log_evidence(model: Poll | Experiment) -> float | None:
    return None if model.without_evidence or not model.shares else model.shares.log_evidence


def _evidence_finding(evidence: float | None) -> dict[str, str]:
    return {} if evidence is None else {"Log evidence": f"{evidence:z.2f}"}


def _prior_data(model: Poll | Experiment) -> Any:
    """Return the prior's concentration by name. For sums of events, the names would give units away."""
    if model.shares is None or model.columns.are_units:
        return None
    prior, tally = model.shares.prior_masses, model.shares.tally
    rows = [dict(zip(tally.categories, row, strict=True)) for row in np.atleast_2d(prior).tolist()]
    return dict(zip(tally.groups.names, rows, strict=True)) if prior.ndim > 1 else rows[0]


def _empty_note(names: Sequence[str], sizes: Floats, is_left_out: bool) -> list[str]:
    if not (empty := [names[at] for at in np.flatnonzero(sizes == 0).tolist() if names[at]]):
        return []
    result = "which the comparison leaves out" if is_left_out else "so the answers there are the prior's"
    return [f"There are no rows for {listing(empty)}, {result}."]


def describe_poll(poll: Poll, provenance: Provenance, level: float, most: int | None = None) -> Description:
    """Return the printed result of a poll. With `most`, it has only so many rows and nothing for JSON."""
    table = poll.summary(level, most)
    tally, columns, is_grouped = poll.tally, poll.columns, poll.shares.is_grouped
    texts, facts, notes = {"count": count_texts(table["count"].tolist())}, {}, []
    evidence, width = _log_evidence(poll), len(tally.categories)
    data = {} if most else {"prior_concentration": _prior_data(poll), "log_evidence": evidence}
    if tally.table.size > len(table):
        notes.append(f"{tally.table.size - len(table):,} more rows are in summary().")
    if tally.weights is not None:
        sizes = poll.effective_sizes()
        ends = " to ".join(dict.fromkeys(f"{size:,.1f}" for size in (sizes.min(), sizes.max())))
        weights = f"weighted by {columns.weights}" if columns.weights else "weighted"
        facts["Effective size"] = f"{ends}{' a group' if is_grouped else ''} ({weights})"
        data["effective_size"] = dict(zip(tally.groups.names, sizes, strict=True)) if is_grouped else sizes[0]
        if is_grouped:
            table["effective_size"] = sizes[np.arange(len(table)) // width]
            texts["effective_size"] = [f"{size:,.1f}" for size in table["effective_size"]]
    groups = math.ceil(len(table) / width)
    is_slow = most and len(np.unique(poll.shares.masses[:groups])) > _MOST_RANKED_COUNTS
    if groups <= _MOST_RANKED_GROUPS and not is_slow:
        chances = poll.shares.prob_best(groups)
        table["prob_best"], texts["prob_best"] = chances.ravel()[:most], chance_texts(chances, most=most)
    else:
        notes.append("prob_best() gives each category's chance of being the largest in its group.")
    if width == 1:
        notes.append(
            f"Only {tally.categories[0]} has been seen, so its share is 1 by assumption. Update the fit with "
            "a count of 0 for the other possible answers."
        )
    title = f"Shares of {columns.category}" if columns.category else "Shares"
    return Description(
        f"{title} by {' and '.join(columns.groups) or 'group'}" if is_grouped else title,
        _facts(poll, provenance, facts),
        table,
        level,
        _evidence_finding(evidence),
        [*notes, *_empty_note(tally.groups.names, tally.sizes, False), *provenance.notes],
        {"prob_best": "P(largest)", "effective_size": "effective size"},
        data,
        texts,
    )


def percent_text(lift: float, width: float) -> str:
    """Word a lift with its sign, to the digits that its interval's `width` supports."""
    text = to_precision(100 * lift, 100 * width)
    return text if not math.isfinite(lift) else f"{'+' if lift > 0 else ''}{text}%"


def _lift_texts(table: Any) -> list[str]:
    texts = []
    for lift, lower, upper in table[["lift", "lift_lower", "lift_upper"]].to_numpy().tolist():
        middle, low, high = (percent_text(end, min(upper - lower, 0.99)) for end in (lift, lower, upper))
        texts.append("-" if math.isnan(lift) else f"{middle} ({low} to {high})")
    return texts


def measure_text(test: Experiment) -> str:
    """Return what an arm's value is, such as `revenue per user_id`; empty where no column was named."""
    columns = test.columns
    outcome = columns.category or columns.successes or ""
    divisor = columns.exposure or columns.trials or columns.unit if columns.are_units else None
    return f"{outcome} per {divisor}" if divisor else outcome


def split_text(split: SplitCheck) -> str:
    """Word the arms' shares beside those intended."""
    shares = [
        f"{arm} has {share:.1%} ({split.intended[arm]:.1%} intended)" for arm, share in split.seen.items()
    ]
    return f"{listing(shares)}."


def fault_texts(test: Experiment) -> dict[str, str]:
    """Return each sign that the arms were not filled at random, under the name of its check."""
    faults = {}
    if test.split and test.split.is_mismatch:
        faults["Split"] = (
            f"Sample ratio mismatch: {split_text(test.split)} Chance does not explain that, so some were "
            "lost or misassigned, and the arms may differ for that reason alone."
        )
    if test.unbalanced:
        faults["Covariates"] = (
            f"The arms differ in {listing(test.unbalanced)} by more than chance allows. Either that was "
            "measured after the test began, and must not be adjusted for, or the arms were not filled at "
            "random."
        )
    return faults


def unit_notes(test: Experiment) -> list[str]:
    """Return what there is to say of units that strayed, or of rows that may not be units."""
    notes, columns = [], test.columns
    if (units := test.history.units) is None:
        return [
            f"Each row counts as independent. If a {name} may have several, pass unit={name!r} (--unit)."
            for name in filter(_UNIT_NAME.fullmatch, columns.passed_over)
        ][:1]
    if len(units.crossed):
        fate = "left out" if columns.crossovers == "drop" else "counted in the arm of the first row"
        notes.append(f"Seen in more than one arm, and {fate}: {counted(len(units.crossed), 'unit')}.")
    if len(units.moved):
        notes.append(
            f"Seen in more than one segment, and put in the first: {counted(len(units.moved), 'unit')}."
        )
    return notes


def _test_facts(test: Experiment, provenance: Provenance) -> dict[str, str]:
    columns, facts = test.columns, {}
    if columns.unit is not None:
        facts["Units"] = f"{test.sizes.sum():,.0f}, by {columns.unit}"
    if columns.covariates:
        narrowing = test.posterior.narrowing
        effect = f"makes the comparison {narrowing:.0%} narrower" if narrowing >= 0.005 else "does not help"
        facts["Adjusted for"] = f"{listing(columns.covariates)}, which {effect}"
    if test.split:
        facts["Split"] = "not as intended" if test.split.is_mismatch else "as intended"
    facts = _facts(test, provenance, facts)
    # Measurements are not listed, since each would give away a row.
    if worth := test.value:
        facts["Values"] = listing([f"{name} = {value:g}" for name, value in worth.items()])
        if test.criteria.values is None and len(worth) > 2:
            facts["Values"] = f"the outcomes themselves, {counted(len(worth), 'distinct number')}"
    return facts | ({"Better": "lower"} if test.criteria.sign < 0 else {})


def _method_notes(test: Experiment, table: Any) -> list[str]:
    arms, notes = test.comparison(), []
    if "mcse_prob_best" in table:
        errors = (
            f"{table['mcse_prob_best'].max():.1g} in P(best), and {table['mcse_expected_loss'].max():.1g}"
        )
        if isinstance(arms, SimulatedArms):
            notes.append(
                f"With more than two values, the comparison is simulated from {arms.draw_count:,} draws. "
                f"The Monte Carlo error is up to {errors} in the loss."
            )
        elif test.shares:
            notes.append(
                f"The arms are compared by their first three moments, to within {errors} in the loss."
            )
    if not arms.has_one_sign(test.control):
        notes.append(
            "Lift means little, since the control's value may be near zero. A difference between arms has no "
            "such trouble."
        )
    if test.shares and not test.shares.masses[0].all():
        unseen = [test.shares.tally.categories[at] for at in np.flatnonzero(test.shares.masses[0] == 0)]
        notes.append(f"No arm has had {listing(unseen)}, which the comparison therefore leaves out.")
    return notes


def describe_segments(test: Experiment, level: float) -> Description:
    """Return the table of a test's segments."""
    table = test.segments(level)
    texts: dict[str, Sequence[str] | None] = {
        "lift": _lift_texts(table),
        "raw_lift": [percent_text(lift, 0.99) if math.isfinite(lift) else "-" for lift in table["raw_lift"]],
        "count": count_texts(table["count"].tolist()),
        "control_count": None,
    }
    return Description(
        f"Lift over {test.arms[test.control]} by {' and '.join(test.columns.segments)}",
        {},
        table,
        level,
        notes=[
            "Each lift is pooled towards the other segments'. The raw one is not, and its extremes are "
            "mostly noise."
        ],
        headings={
            "lift": f"lift ({100 * level:.6g}% interval)",
            "prob_better": "P(better)",
            "raw_lift": "raw",
        },
        texts=texts | _LIFT_HIDDEN,
    )


def describe_test(test: Experiment, provenance: Provenance, level: float) -> Description:
    """Return the printed result of a test."""
    table, winner, has_rivals = test.summary(level), test.winner(level), test.compared.sum() > 1
    errors = table["mcse_prob_best"].to_numpy() if "mcse_prob_best" in table else None
    chances, lifts = chance_texts(table["prob_best"].to_numpy(), errors), _lift_texts(table)
    losses = [f"{loss:.3g}" if loss else "nearly 0" for loss in table["expected_loss"]]
    for arm in np.flatnonzero(~test.compared | ~has_rivals):
        chances[arm] = losses[arm] = "-"
    lifts[test.control] = "control"
    texts: dict[str, Sequence[str] | None] = {
        "prob_best": chances,
        "expected_loss": losses,
        "lift": lifts,
        "count": count_texts(table["count"].tolist()),
        **dict.fromkeys(["mcse_prob_best", "mcse_expected_loss"]),
    }
    findings, evidence = {}, _log_evidence(test)
    if winner is not None:
        scale = "" if test.columns.are_units else " an observation"
        findings["Least expected loss"] = f"{test.arms[winner]} ({losses[winner]}{scale})"
    elif not test.is_sound:
        findings["No winner"] = "the arms were not filled at random as intended"
    elif has_rivals:
        findings["Undecided"] = f"no arm is ahead with a P(best) of {1 - tail_of(level):.6g} or more"
    segments = [describe_segments(test, level)] if test.columns.segments and has_rivals else []
    data = {
        "prior_concentration": _prior_data(test),
        "log_evidence": evidence,
        "control": test.arms[test.control],
        "winner": None if winner is None else test.arms[winner],
        "value": test.value,
        "exact": errors is None,
        "better": test.criteria.better,
        "units": test.sizes.sum() if test.columns.are_units else None,
        "split": test.split and {**test.split._asdict(), "mismatch": test.split.is_mismatch},
        "unbalanced": test.unbalanced,
        "segments": table_records(segments[0].table) if segments else None,
    }
    measure, empty = measure_text(test), _empty_note(test.arms, test.sizes, bool(test.sizes.any()))
    return Description(
        f"Test of {counted(len(table), 'arm')}: expected value{f' of {measure}' if measure else ''}",
        _test_facts(test, provenance),
        table,
        level,
        findings | _evidence_finding(evidence),
        [*_method_notes(test, table), *unit_notes(test), *empty, *provenance.notes],
        {"prob_best": "P(best)", "expected_loss": "loss", "lift": f"lift ({100 * level:.6g}% interval)"},
        data,
        texts | _LIFT_HIDDEN,
        list(fault_texts(test).values()),
        segments,
    )
