"""What a poll and a test say when they are printed."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import Probability, tail_of
from conjugant.errors import counted, listing
from conjugant.multinomial.base import DirichletFit
from conjugant.multinomial.posterior import named_by, rest_of
from conjugant.multinomial.survey import effective_sizes
from conjugant.presentation.printing import Description, to_precision
from conjugant.support.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.multinomial.ab_fit import ABFit
    from conjugant.multinomial.fit import CountsFit

# Each group takes a quadrature, and printing a fit should not take long.
_MOST_RANKED_GROUPS = 5000


def chance_texts(chances: Floats, errors: Floats | None = None) -> list[str]:
    """Probabilities that sum to 1 along the last axis, in words that keep the digits of both tails."""
    errors = np.zeros(chances.size) if errors is None else errors
    cases = list(zip(*(part.ravel().tolist() for part in (chances, errors, rest_of(chances))), strict=True))
    texts = {case: Probability(*case).digits() if chances.shape[-1] > 1 else "1" for case in set(cases)}
    return [texts[case] for case in cases]


def _facts(fit: DirichletFit) -> dict[str, str]:
    prior = str(fit.prior)
    if fit.prior_concentration.ndim > 1:
        prior += ", centred on the arms' pooled outcomes"
    elif not named_by(fit.prior):
        prior += f", which adds {fit.prior_concentration[0]:.4g} to each count"
    facts = {"Rows": fit.provenance.rows_text(fit.rows)}
    if fit.tally.weights is not None:
        weights = f"weighted by {fit.seen.columns.weights}" if fit.seen.columns.weights else "weighted"
        sizes = effective_sizes(fit.tally)
        ends = " to ".join(dict.fromkeys(f"{size:,.1f}" for size in (sizes.min(), sizes.max())))
        facts["Effective size"] = f"{ends}{' a group' if fit.words.group else ''} ({weights})"
    return facts | {"Prior": prior}


def _evidence(fit: DirichletFit) -> dict[str, str]:
    return {} if fit.without_evidence else {"Log evidence": f"{fit.log_evidence:z.2f}"}


def _data(fit: DirichletFit) -> dict[str, Any]:
    prior = fit.prior_concentration
    rows = [dict(zip(fit.tally.categories, row, strict=True)) for row in np.atleast_2d(prior).tolist()]
    return {
        "prior_concentration": dict(zip(fit.tally.groups, rows, strict=True)) if prior.ndim > 1 else rows[0],
        "log_evidence": None if fit.without_evidence else fit.log_evidence,
    }


def _count_texts(counts: Sequence[float]) -> list[str]:
    return [f"{count:,.0f}" if count == int(count) else f"{count:,.6g}" for count in counts]


def _cautions(fit: DirichletFit) -> list[str]:
    tally, cautions = fit.tally, []
    if len(tally.categories) == 1:
        cautions.append(
            f"Only {tally.categories[0]} has been seen, so its share is 1 by assumption. Update the fit with "
            "a count of 0 for the other possible answers."
        )
    if empty := [name for name, row in zip(tally.groups, tally.table, strict=True) if name and not row.any()]:
        result = (
            "which the comparison leaves out"
            if fit.words.is_test and fit.rows
            else "so the answers there are the prior's"
        )
        cautions.append(f"There are no rows for {listing(empty)}, {result}.")
    return [*cautions, *fit.provenance.notes]


def describe_shares(fit: "CountsFit", level: float) -> Description:
    """The printed result of a poll."""
    table, columns, notes = fit.summary(level), fit.seen.columns, _cautions(fit)
    texts = {"count": _count_texts(table["count"].tolist())}
    if fit.tally.weights is not None and fit.words.group:
        table["effective_size"] = effective_sizes(fit.tally).repeat(len(fit.tally.categories))
        texts["effective_size"] = [f"{size:,.1f}" for size in table["effective_size"]]
    if len(fit.tally.groups) <= _MOST_RANKED_GROUPS:
        table["prob_best"] = chances = np.asarray(fit.prob_best(), dtype=float)
        texts["prob_best"] = chance_texts(chances.reshape(len(fit.tally.groups), -1))
    else:
        notes.insert(0, "prob_best() gives each category's chance of being the largest in its group.")
    title = f"Shares of {columns.category}" if columns.category else "Shares"
    title += f" by {' and '.join(columns.groups) or 'group'}" if fit.words.group else ""
    findings = _evidence(fit)
    headings = {"prob_best": "P(largest)", "effective_size": "effective size"}
    data = _data(fit)
    if fit.tally.weights is not None:
        data["effective_size"] = dict(fit.effective_size) if fit.words.group else fit.effective_size
    return Description(title, _facts(fit), table, level, findings, notes, headings, data, texts)


def _percent(lift: float, width: float) -> str:
    text = to_precision(100 * lift, 100 * width)
    return text if not math.isfinite(lift) else f"{'+' if lift > 0 else ''}{text}%"


def winner_of(table: "pd.DataFrame", level: float) -> str | None:
    """The arm of a summary that has the least loss, and is the best with probability (1 + `level`) / 2.

    Between two arms, that is when the lift's interval leaves out zero. A winner needs a rival with rows.
    """
    rivals = table[table["count"] > 0]
    if len(rivals) < 2:
        return None
    favourite = str(rivals["expected_loss"].idxmin())
    return favourite if rivals["prob_best"][favourite] >= 1 - tail_of(level) else None


def _values_text(fit: "ABFit") -> str:
    """What the outcomes are worth. Measurements are not listed, since each would give away a row."""
    if fit.terms.values is None and len(fit.value) > 2:
        return f"the outcomes themselves, {counted(len(fit.value), 'distinct number')}"
    return listing([f"{name} = {worth:g}" for name, worth in fit.value.items()])


def describe_arms(fit: "ABFit", level: float) -> Description:
    """The printed result of a test."""
    table, arms, control = fit.summary(level), fit.comparison(), fit.arms.index(fit.control)
    simulated = "mcse_prob_best" in table
    errors = table["mcse_prob_best"].to_numpy() if simulated else None
    chances = chance_texts(table["prob_best"].to_numpy(), errors)
    losses = [f"{loss:.3g}" if loss else "nearly 0" for loss in table["expected_loss"]]
    lifts = []
    for lift, lower, upper in table[["lift", "lift_lower", "lift_upper"]].to_numpy().tolist():
        width = min(upper - lower, 0.99)
        lifts.append(f"{_percent(lift, width)} ({_percent(lower, width)} to {_percent(upper, width)})")
    has_rivals = arms.compared.sum() > 1
    for arm in np.flatnonzero(~arms.compared | ~has_rivals):
        chances[arm] = losses[arm] = "-"
    for arm in np.flatnonzero(table["lift"].isna()):
        lifts[arm] = "-"
    lifts[control] = "control"
    texts: dict[str, Sequence[str] | None] = {
        "prob_best": chances,
        "expected_loss": losses,
        "lift": lifts,
        "count": _count_texts(table["count"].tolist()),
        **dict.fromkeys(["lift_lower", "lift_upper", "mcse_prob_best", "mcse_expected_loss"]),
    }

    notes = []
    if errors is not None:
        notes.append(
            f"With more than two values, the comparison is simulated from {arms.draw_count:,} draws. "
            f"The Monte Carlo error is up to {errors.max():.1g} in P(best), and "
            f"{table['mcse_expected_loss'].max():.1g} in the loss."
        )
    if min(fit.value.values()) < 0 < max(fit.value.values()) and not arms.lift_is_exact(control):
        notes.append(
            "Lift is simulated, and means little if the control's value may be near zero. A difference "
            "between arms has no such trouble."
        )
    if unseen := [name for name, mass in zip(fit.value, fit.concentration[0], strict=True) if not mass]:
        notes.append(f"No arm has had {listing(unseen)}, which the comparison therefore leaves out.")
    findings, winner = {}, winner_of(table, level)
    if winner is not None:
        findings["Least expected loss"] = f"{winner} ({losses[fit.arms.index(winner)]} an observation)"
    elif has_rivals:
        findings["Undecided"] = f"no arm is ahead with a P(best) of {1 - tail_of(level):.6g} or more"
    column = fit.seen.columns.category or fit.seen.columns.successes
    return Description(
        f"Test of {counted(len(table), 'arm')}: expected value" + (f" of {column}" if column else ""),
        _facts(fit) | {"Values": _values_text(fit)},
        table,
        level,
        findings | _evidence(fit),
        [*notes, *_cautions(fit)],
        {"prob_best": "P(best)", "expected_loss": "loss", "lift": f"lift ({100 * level:.6g}% interval)"},
        _data(fit) | {"control": fit.control, "winner": winner, "value": fit.value, "exact": not simulated},
        texts,
    )
