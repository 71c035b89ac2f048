"""What a fit by group says when it is printed."""

from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import Simulated
from conjugant.errors import counted, listing
from conjugant.presentation.printing import Description, estimate_text, table_records
from conjugant.regression.confounding import advice_on_confounding
from conjugant.regression.description import facts_about
from conjugant.regression.groups.noise import unequal_noise

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.groups.base import FitByGroup
    from conjugant.regression.groups.fit import GroupedFit
    from conjugant.regression.groups.hierarchical_fit import HierarchicalFit

_HEADINGS = {"prob_positive": "P(>0)", "rhat": "R-hat", "ess": "ESS"}
_FEW_GROUPS = 5


def _facts(fit: "FitByGroup") -> dict[str, str]:
    rows = fit.statistics.each.rows
    sizes = (
        " to ".join(dict.fromkeys(f"{each:,.12g}" for each in (rows.min(), rows.max()))) if len(fit) else "no"
    )
    groups = f"{len(fit):,} by {listing(fit.by)}, of {sizes} rows"
    return {**facts_about(fit, fit.statistics.each), "Groups": groups}


def _readable(fit: "FitByGroup", table: "pd.DataFrame") -> "pd.DataFrame":
    """With dates as text, and no group column named as another key of a row of the JSON is."""
    import pandas as pd

    assert isinstance(table.index, pd.MultiIndex)
    levels: Any = [
        each.astype(str) if isinstance(each, pd.DatetimeIndex) else each for each in table.index.levels
    ]
    names = [f"{name}_group" if name in ("name", *table.columns) else name for name in fit.by]
    return table.set_axis(table.index.set_levels(levels).set_names([*names, "coefficient"]))


def _references(fit: "FitByGroup") -> dict[str, str]:
    return {"Compared with": listing(levels)} if (levels := fit.layout.reference_levels()) else {}


def describe_separate(fit: "GroupedFit", level: float) -> Description:
    """The printed result of separate fits."""
    table, findings = _readable(fit, fit.summary(level)), _references(fit)
    data: dict[str, Any] = {"formula": fit.formula, "by": fit.by, "groups": len(fit)}
    notes = nan_reasons(fit)
    if fit.conjugate:
        if len(perfect := np.flatnonzero(fit.posterior.scale == 0)):
            notes.append(f"The fit is perfect, with no noise, in {_named(fit, perfect)}.")
        if fit.posterior.log_evidence is not None:
            findings["Log evidence"], data["log_evidence"] = f"{fit.log_evidence:z.2f}", fit.log_evidence
    title = f"Bayesian linear regression by group: {fit.formula}"
    return Description(
        title, _facts(fit), table, level, findings, [*notes, *fit.provenance.notes], _HEADINGS, data
    )


def _named(fit: "FitByGroup", positions: Any) -> str:
    return f"{counted(len(positions), 'group')} ({listing([fit.labels.names[at] for at in positions])})"


def nan_reasons(fit: "GroupedFit") -> list[str]:
    """Which groups have answers that are NaN, and why."""
    reasons = []
    if fit.conjugate:
        identified, df, noisy = fit.posterior.identified, fit.posterior.df, fit.posterior.scale != 0
        if len(small := np.flatnonzero((df <= 1) & noisy & identified.any(axis=1))):
            reasons.append(
                f"Too few rows for a posterior sd in {_named(fit, small)}, so some answers there are NaN."
            )
    else:
        identified = np.ones((len(fit), len(fit.layout.names)), bool)
        for position, member in fit.solved():
            identified[position] = member.posterior.identified
        if refused := [at for at, each in enumerate(fit.members) if isinstance(each, str)]:
            reasons.append(f"No fit for {_named(fit, refused)}. For the first: {fit.members[refused[0]]}")
    if len(lacking := np.flatnonzero(~identified.all(axis=1))):
        names = np.array(fit.names)[~identified.all(axis=0)].tolist()
        reasons.insert(0, f"Not identified in {_named(fit, lacking)}, and so NaN there: {listing(names)}.")
        # Pooling would be refused where all the rows together leave the same gap.
        everywhere = len(lacking) == len(fit) and fit.statistics.each.count.sum() >= len(fit.names)
        if everywhere and not fit.ungrouped.posterior.identified.all():
            return [reasons[0], advice_on_confounding(fit.ungrouped), *reasons[1:]]
    return [*reasons, "With pool=True, small groups borrow strength from the others."] if reasons else []


def describe_pooled(fit: "HierarchicalFit", level: float) -> Description:
    """The printed result of a pooled fit: the groups, and then their population."""
    facts, draws = _facts(fit) | fit.convergence.facts(), fit.population_draws
    facts["Prior"] = f"{fit.prior} for the population, with weak unit-free priors on its spread"
    facts["Groups"] += f", with {'one noise for all' if fit.noise == 'shared' else 'a noise each'}"
    findings = {
        f"Population {name}": estimate_text(Simulated(each.ravel()), level) for name, each in draws.items()
    }
    notes = [fit.collapsed] if fit.collapsed else fit.convergence.problems()
    if fit.noise == "shared":
        notes += unequal_noise(fit)
    if shared := np.delete(fit.names, fit.hierarchy.varying).tolist():
        notes.append(f"Constant within groups, and so given one coefficient for all: {listing(shared)}.")
    if fit.hierarchy.is_at_floor(fit.posterior.population[-1]):
        notes.append(
            "Groups fit perfectly, or all but, so the typical noise is at its floor: an upper bound."
        )
    if len(fit) < _FEW_GROUPS:
        notes.append(
            f"With {counted(len(fit), 'group')}, the spread between groups rests largely on its prior."
        )
    data = {
        "formula": fit.formula,
        "by": fit.by,
        "groups": len(fit),
        "noise": fit.noise,
        "population": table_records(fit.population(level)),
        "sampler": fit.convergence.data(),
    }
    table = _readable(fit, fit.summary(level))
    table = table.assign(rhat=table["rhat"].round(3), ess=table["ess"].round().astype(int))
    title = f"Bayesian linear regression with partial pooling: {fit.formula}"
    findings = findings | _references(fit)
    return Description(title, facts, table, level, findings, [*notes, *fit.provenance.notes], _HEADINGS, data)
