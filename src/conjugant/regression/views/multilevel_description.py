"""What a fit with multilevel terms or smooths says when it is printed, and the tables behind that."""

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import Distribution
from conjugant.errors import InputError, counted, listing, unknown_name
from conjugant.presentation.printing import Description, table_records, to_precision
from conjugant.priors import Reference
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.posteriors.multilevel.posterior import summarise
from conjugant.regression.scope import noise_name
from conjugant.regression.statistics import Groups
from conjugant.regression.terms import EffectFeatures, Features
from conjugant.regression.views.description import (
    HEADINGS,
    facts_about,
    nan_reasons,
    references_of,
    sizes_text,
)
from conjugant.support.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

FEW_LEVELS = 5


def population_draws(posterior: SampledPosterior) -> dict[str, Floats]:
    """Return, by name, the draws (chains, n) of the population's coefficients, its noise and its spreads."""
    draws, names = posterior.draws, posterior.problem.layout.names
    named = dict(zip(names, np.where(posterior.identified[:, None], draws.coefficients, np.nan), strict=True))
    if draws.noise_sd is not None:
        named[noise_name(names)] = draws.noise_sd
    return {name: values.reshape(draws.chains, -1) for name, values in named.items()} | posterior.parameters


def population_table(posterior: SampledPosterior, level: float) -> "pd.DataFrame":
    """Return the summary of the `population_draws`."""
    import pandas as pd

    draws = population_draws(posterior)
    values = np.array([chains.ravel() for chains in draws.values()])
    columns = summarise(np.nan_to_num(values), posterior.draws.chains, level)
    table = pd.DataFrame(columns, index=pd.Index(list(draws), name="coefficient"))
    table[np.isnan(values[:, 0])] = np.nan
    return table


def grouping_number(fit: Regression, name: str | None) -> int:
    """Return the place of a grouping, however its factors are ordered. The only one needs no name."""
    names = [grouping.name for grouping in fit.design.groupings]
    if not names:
        raise InputError("This model has no multilevel term, and so no levels.")
    if name is None and len(names) > 1:
        raise InputError(f"Name one of the groupings: {listing(list(map(repr, names)))}.")
    factors = [
        sorted(text.replace(" ", "").split(":")) for text in (*names, names[0] if name is None else str(name))
    ]
    if factors[-1] not in factors[:-1]:
        raise InputError(unknown_name("grouping", str(name), names))
    return factors.index(factors[-1])


def levels_of(fit: Regression, number: int) -> Groups:
    """Return a grouping's levels as users name them."""
    grouping, levels = fit.design.groupings[number], fit.layout.groupings[number]
    by = {factor.name: kind for factor, kind in zip(grouping.factors, grouping.kinds, strict=True)}
    return Groups(by, list(zip(*levels.labels, strict=True)), levels.orders)


def level_names(levels: Groups) -> list[str]:
    """Return each level as text that no other has: `a:b` for two factors, with colons in labels escaped."""
    if len(levels.by) == 1:
        return [label for (label,) in levels.keys]
    return [":".join(label.replace("\\", "\\\\").replace(":", "\\:") for label in key) for key in levels.keys]


def deviations_table(
    fit: Regression, posterior: SampledPosterior, number: int, level: float
) -> "pd.DataFrame":
    """Return the summary of a grouping's effects, by (level, coefficient)."""
    import pandas as pd

    levels, effects = levels_of(fit, number), posterior.structure.effects[number]
    names = levels.index if len(levels.by) == 1 else pd.Index(level_names(levels), name=effects.grouping)
    index = pd.MultiIndex.from_product(
        [names[levels.order], effects.names], names=[effects.grouping, "coefficient"]
    )
    return pd.DataFrame(posterior.deviations(number, levels.order, level), index)


def new_level(posterior: SampledPosterior) -> Distribution | None:
    """Return the mean response of a new level of every grouping, in a model with only intercepts."""
    layout, effects = posterior.problem.layout, posterior.structure.effects
    if layout.design.variables or layout.design.offset or not effects:
        return None
    rows = {
        number: EffectFeatures(np.array([prior.levels]), np.ones((1, 1)))
        for number, prior in enumerate(effects)
    }
    return posterior.marginals(Features([np.empty((1, 0))], np.zeros(0, np.intp), True, effects=rows))


def grouping_facts(fit: Regression) -> dict[str, str]:
    """Return a line on the levels of each grouping, and one on which are nested or crossed in the rows."""
    names, sums, facts = [grouping.name for grouping in fit.design.groupings], fit.statistics.groupings, {}
    assert sums is not None
    for name, moments in zip(names, sums.moments, strict=True):
        sizes = moments.levels.weights
        rows = sizes_text(sizes)
        is_counted = fit.model.weighting.weights is None
        facts[f"Levels of {name}"] = f"{len(sizes):,}" + (
            f", of {rows} row{'' if rows == '1' else 's'}" if is_counted else ""
        )
    relations = []
    for numbers in combinations(range(len(names)), 2):
        coarse, fine = sorted(numbers, key=lambda number: len(sums.levels[number]))
        if len(sums.pairs[numbers[0], numbers[1]].first) == len(sums.levels[fine]):
            relations.append(f"{names[fine]} is nested in {names[coarse]}")
        else:
            relations.append(f"{names[numbers[0]]} and {names[numbers[1]]} are crossed")
    return facts | ({"Structure": "; ".join(relations)} if relations else {})


def spread_notes(posterior: SampledPosterior) -> list[str]:
    """Return a note on each grouping with so few levels that its prior matters."""
    return [
        f"With {counted(effects.levels, 'level')} of {effects.grouping}, the spread between them "
        "rests largely on its prior."
        for effects in posterior.structure.effects
        if effects.levels < FEW_LEVELS
    ]


def smooth_findings(fit: Regression) -> dict[str, str]:
    """Return a line for each smooth, in place of its coefficients."""
    findings = {}
    for term in fit.layout.terms:
        if (axis := fit.layout.smooth_axis(term)) is not None:
            variable = fit.design.variables[term.axes[axis].number]
            assert variable.basis is not None
            ends = " to ".join(fit.design.positions_text(variable, np.array(variable.basis.ends)))
            curves = "a curve" if len(term.axes) == 1 else "curves"
            findings[fit.design.term_name(term.block.term)] = (
                f"{curves} from {ends}, which the plot 'smooths' draws"
            )
    return findings


def describe(fit: Regression, posterior: SampledPosterior, level: float) -> Description:
    """Return the printed result: the population's coefficients, and then its noise and spreads."""
    layout, convergence, population = fit.layout, posterior.convergence, population_table(posterior, level)
    facts = facts_about(fit) | grouping_facts(fit) | convergence.facts()
    scales = "weak unit-free priors" if isinstance(fit.prior, Reference) else str(fit.prior)
    facts["Prior"] = f"{Reference()} for the population, with {scales} on the spreads"
    findings = smooth_findings(fit) | references_of(fit)
    data: dict[str, Any] = {
        "formula": fit.formula,
        "population": table_records(population),
        "sampler": convergence.data(),
    }
    data["levels"] = {effects.grouping: effects.levels for effects in posterior.structure.effects}
    if not fit.model.likelihood and (new := new_level(posterior)) is not None:
        data["new_level"] = summary = {name: float(values[0]) for name, values in new.summary(level).items()}
        names = dict.fromkeys(factor.name for grouping in fit.design.groupings for factor in grouping.factors)
        findings[f"Mean of a new {' and '.join(names)}"] = _interval_text(summary, level)
    notes = [*convergence.problems(), *nan_reasons(fit), *spread_notes(posterior), *fit.provenance.notes]
    if layout.is_smooth.any():
        notes.append(
            "A smooth is zero at the lower end of its range, so the other coefficients are for rows there."
        )
    if fit.imputation_count:
        # The tables' draws are mixed, so only each table's own chains could be diagnosed.
        data["imputations"] = fit.imputation_count
        population = population.drop(columns=["rhat", "ess"])
        population["fmi"] = fit.summary(level)["fmi"]
    else:
        population["ess"] = population["ess"].round()
    spreads = population.iloc[layout.width :].drop(columns=["prob_positive", "fmi"], errors="ignore")
    kind = "multilevel regression" if layout.groupings else "additive regression"
    return Description(
        f"Bayesian {'meta-analysis' if fit.model.known_noise else kind}: {fit.formula}",
        facts,
        population.iloc[: layout.width][~layout.is_smooth],
        level,
        findings,
        notes,
        HEADINGS,
        data,
        tables=[Description("Spreads", {}, spreads, level, headings=HEADINGS)] if len(spreads) else (),
        is_whole=not layout.is_smooth.any(),
    )


def _interval_text(summary: dict[str, float], level: float) -> str:
    mean, lower, upper = (to_precision(summary[name], summary["sd"]) for name in ("mean", "lower", "upper"))
    return f"{mean} ({100 * level:.6g}% interval {lower} to {upper})"
