"""What a poll and a test say when they are printed."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.arrays import Floats
from conjugant.distributions import Probability
from conjugant.errors import counted, listing
from conjugant.multinomial.base import DirichletFit
from conjugant.multinomial.posterior import named_by, rest_of
from conjugant.printing import Description, to_precision
from conjugant.tables import lookalike_notes

if TYPE_CHECKING:
    from conjugant.multinomial.ab_fit import ABFit
    from conjugant.multinomial.fit import CountsFit

# Each group takes a quadrature, and printing a fit should not take long.
_MOST_RANKED_GROUPS = 5000


def chance_texts(chances: Floats, errors: Floats | None = None) -> list[str]:
    """Probabilities that sum to 1 along the last axis, in words that keep the digits of both tails."""
    errors = np.zeros(chances.size) if errors is None else errors
    cases = list(zip(*(each.ravel().tolist() for each in (chances, errors, rest_of(chances))), strict=True))
    texts = {case: Probability(*case).digits() if chances.shape[-1] > 1 else "1" for case in set(cases)}
    return [texts[case] for case in cases]


def _facts(fit: DirichletFit) -> dict[str, str]:
    prior, each = str(fit.prior), fit.prior_concentration
    if not named_by(fit.prior):
        prior += f", which adds {each[0]:.4g} to each count"
    return {"Rows": fit.provenance.rows_text(fit.rows), "Prior": prior}


def _data(fit: DirichletFit) -> dict[str, Any]:
    concentration = dict(zip(fit.tally.categories, fit.prior_concentration.tolist(), strict=True))
    return {"prior_concentration": concentration, "log_evidence": fit.log_evidence}


def _count_texts(counts: Sequence[float]) -> list[str]:
    return [f"{count:,.0f}" if count == int(count) else f"{count:,.6g}" for count in counts]


def _cautions(fit: DirichletFit) -> list[str]:
    tally, cautions = fit.tally, []
    if len(tally.categories) == 1:
        cautions.append(
            f"Only {tally.categories[0]} has been seen, so its share is 1 by assumption. Give the other "
            "possible answers a count of 0."
        )
    cautions += lookalike_notes(tally.categories, tally.groups)
    if empty := [name for name, row in zip(tally.groups, tally.table, strict=True) if name and not row.any()]:
        cautions.append(f"There are no rows for {listing(empty)}, so the answers there are the prior's.")
    return [*cautions, *fit.provenance.notes]


def describe_shares(fit: "CountsFit", level: float) -> Description:
    """The printed result of a poll."""
    table, columns, notes = fit.summary(level), fit.seen.columns, _cautions(fit)
    texts = {"count": _count_texts(table["count"].tolist())}
    if len(fit.tally.groups) <= _MOST_RANKED_GROUPS:
        table["prob_best"] = chances = np.asarray(fit.prob_best(), dtype=float)
        texts["prob_best"] = chance_texts(chances.reshape(len(fit.tally.groups), -1))
    else:
        notes.insert(0, "prob_best() gives each category's chance of being the largest in its group.")
    title = f"Shares of {columns.category}" if columns.category else "Shares"
    title += f" by {columns.group or 'group'}" if fit.words.group else ""
    findings = {"Log evidence": f"{fit.log_evidence:z.2f}"}
    headings = {"prob_best": "P(largest)"}
    return Description(title, _facts(fit), table, level, findings, notes, headings, _data(fit), texts)


def _percent(lift: float, width: float) -> str:
    text = to_precision(100 * lift, 100 * width)
    return text if not math.isfinite(lift) else f"{'+' * (lift > 0)}{text}%"


def describe_arms(fit: "ABFit", level: float) -> Description:
    """The printed result of a test."""
    table, arms, control = fit.summary(level), fit.comparison(), fit.arms.index(fit.control)
    simulated = "mcse_prob_best" in table
    errors = table["mcse_prob_best"].to_numpy() if simulated else None
    chances = chance_texts(table["prob_best"].to_numpy(), errors)
    losses = [f"{loss:.3g}" if loss or len(table) == 1 else "nearly 0" for loss in table["expected_loss"]]
    lifts = []
    for lift, lower, upper in table[["lift", "lift_lower", "lift_upper"]].to_numpy().tolist():
        width = min(upper - lower, 0.99)
        lifts.append(f"{_percent(lift, width)} ({_percent(lower, width)} to {_percent(upper, width)})")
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
    favourite = int(arms.means.argmax())
    values = listing([f"{name} = {worth:g}" for name, worth in fit.value.items()])
    findings = {"Log evidence": f"{fit.log_evidence:z.2f}"}
    if len(table) > 1:
        leaders = [name for name, mean in zip(fit.arms, arms.means, strict=True) if mean == arms.means.max()]
        findings = {
            "Least expected loss": f"{listing(leaders)} ({losses[favourite]} an observation)"
        } | findings
    column = fit.seen.columns.category
    return Description(
        f"Test of {counted(len(table), 'arm')}: expected value" + (f" of {column}" if column else ""),
        _facts(fit) | {"Values": values},
        table,
        level,
        findings,
        [*notes, *_cautions(fit)],
        {"prob_best": "P(best)", "expected_loss": "loss", "lift": f"lift ({100 * level:.6g}% interval)"},
        _data(fit) | {"control": fit.control, "value": fit.value, "exact": not simulated},
        texts,
    )
