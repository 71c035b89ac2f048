"""What a fit by group says when it is printed."""

from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import Simulated
from conjugant.errors import counted, listing
from conjugant.presentation.printing import Description, estimate_text, table_records
from conjugant.priors import Reference
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors import Condition, Posterior
from conjugant.regression.posteriors.confounding import advice_on_confounding
from conjugant.regression.posteriors.pooled import PooledPosterior
from conjugant.regression.posteriors.pooled.noise import unequal_noise
from conjugant.regression.posteriors.separate import SolvedInTurn
from conjugant.regression.posteriors.solve import solve
from conjugant.regression.statistics import Groups
from conjugant.regression.views.description import HEADINGS, facts_about, references_of, sizes_text
from conjugant.regression.views.multilevel_description import FEW_LEVELS, population_draws, population_table

if TYPE_CHECKING:
    import pandas as pd


def describe(fit: Regression, groups: Groups, level: float) -> Description:
    """Return the printed result: the groups, and then any population."""
    posterior, rows, by = fit.posterior, fit.statistics.rows, list(groups.by)
    sizes = sizes_text(rows) if len(rows) else "no"
    facts = {**facts_about(fit), "Groups": f"{len(rows):,} by {listing(by)}, of {sizes} rows"}
    table, findings, title = _readable(fit.summary(level), by), {}, "by group"
    data: dict[str, Any] = {"formula": fit.formula, "by": by, "groups": len(rows)}
    if isinstance(posterior, PooledPosterior):
        title, notes = "with partial pooling", _pooled_notes(fit, groups, posterior)
        facts |= posterior.convergence.facts()
        scales = "weak unit-free priors" if isinstance(fit.prior, Reference) else str(fit.prior)
        facts["Prior"] = f"{Reference()} for the population, with {scales} on its spread"
        facts["Groups"] += (
            f", with {'one noise for all' if fit.model.pooling == 'shared' else 'a noise each'}"
        )
        for name, draws in population_draws(posterior.multilevel).items():
            findings[f"Population {name}"] = estimate_text(Simulated(draws.ravel()), level)
        population = table_records(population_table(posterior.multilevel, level))
        data |= {
            "noise": fit.model.pooling,
            "population": population,
            "sampler": posterior.convergence.data(),
        }
        table = table.assign(rhat=table["rhat"].round(3), ess=table["ess"].round().astype(int))
    else:
        notes = nan_reasons(fit, groups)
        if len(perfect := np.flatnonzero(posterior.condition == Condition.PERFECT)):
            notes.append(f"The fit is perfect, with no noise, in {_named(groups, perfect)}.")
        if not isinstance(posterior, SolvedInTurn) and posterior.log_evidence is not None:
            findings["Log evidence"], data["log_evidence"] = f"{fit.log_evidence:z.2f}", fit.log_evidence
    title, findings = f"Bayesian linear regression {title}: {fit.formula}", findings | references_of(fit)
    return Description(title, facts, table, level, findings, [*notes, *fit.provenance.notes], HEADINGS, data)


def _readable(table: "pd.DataFrame", by: list[str]) -> "pd.DataFrame":
    """Return the table with dates as text, and no group column named as another key of the JSON's rows."""
    import pandas as pd

    assert isinstance(table.index, pd.MultiIndex)
    levels: Any = [
        values.astype(str) if isinstance(values, pd.DatetimeIndex) else values
        for values in table.index.levels
    ]
    names = [f"{name}_group" if name in ("name", *table.columns) else name for name in by]
    return table.set_axis(table.index.set_levels(levels).set_names([*names, "coefficient"]))


def _named(groups: Groups, positions: Any) -> str:
    return f"{counted(len(positions), 'group')} ({listing([groups.names[place] for place in positions])})"


def nan_reasons(fit: Regression, groups: Groups) -> list[str]:
    """Return which groups have answers that are NaN, and why."""
    if fit.model.pooling:
        return []
    posterior, reasons = fit.posterior, []
    refusals = posterior.refusals if isinstance(posterior, SolvedInTurn) else {}
    identified = posterior.identified.copy()
    is_short = np.isin(posterior.condition, [Condition.NO_MEAN, Condition.NO_INTERVALS])
    if len(small := np.flatnonzero(is_short & identified.any(axis=1))):
        reasons.append(
            f"Too few rows for a posterior sd in {_named(groups, small)}, so some answers there are NaN."
        )
    if refused := list(refusals):
        reasons.append(f"No fit for {_named(groups, refused)}. For the first: {refusals[refused[0]]}")
        identified[refused] = True
    if len(lacking := np.flatnonzero(~identified.all(axis=1))):
        names = np.array(fit.names)[~identified.all(axis=0)].tolist()
        reasons.insert(0, f"Not identified in {_named(groups, lacking)}, and so NaN there: {listing(names)}.")
        # Pooling would be refused where all the rows together leave the same gap.
        if len(lacking) == len(identified) and fit.statistics.count.sum() >= fit.layout.width:
            ungrouped = solve(Reference(), posterior.problem.together())
            if not ungrouped.identified.all():
                return [reasons[0], advice_on_confounding(ungrouped), *reasons[1:]]
    return [*reasons, "With pool=True, small groups borrow strength from the others."] if reasons else []


def _pooled_notes(fit: Regression, groups: Groups, posterior: PooledPosterior) -> list[str]:
    hierarchy = posterior.hierarchy
    notes = [posterior.collapsed] if posterior.collapsed else posterior.convergence.problems()
    is_testable = fit.model.pooling == "shared" and not hierarchy.is_perfect
    if is_testable and (unequal := unequal_noise(posterior.unpooled, groups.names)):
        advice = 'Give each group its own with noise="group" (--noise group on the command line).'
        if posterior.would_collapse():
            advice = "The response looks skewed or tied, so a noise for each group would do worse."
        notes.append(f"{unequal} {advice}")
    if shared := np.delete(fit.names, hierarchy.varying).tolist():
        notes.append(f"Constant within groups, and so given one coefficient for all: {listing(shared)}.")
    if hierarchy.is_at_floor(posterior.population[-1]):
        notes.append(
            "Groups fit perfectly, or all but, so the typical noise is at its floor: an upper bound."
        )
    if (count := len(groups.keys)) < FEW_LEVELS:
        notes.append(f"With {counted(count, 'group')}, the spread between groups rests largely on its prior.")
    return notes


def describe_member(fit: Regression, name: str, rows: float, posterior: Posterior) -> Description:
    """Return the printed result of one group of a pooled fit."""
    import pandas as pd

    table = pd.DataFrame(posterior.summary(0.95), fit.names).drop(columns=["rhat", "ess"])
    facts = {"Rows": f"{rows:,.12g} used", **(posterior.convergence.facts() if posterior.convergence else {})}
    title = f"Group {name} of a pooled regression: {fit.formula}"
    noise = estimate_text(posterior.noise_sd, 0.95)
    return Description(title, facts, table, 0.95, {"Noise sd": noise}, headings=HEADINGS)
