"""What a regression with another likelihood says when it is printed, and what a normal one says of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import Distribution, Simulated
from conjugant.presentation.printing import Description, estimate_text, to_precision
from conjugant.priors import Gaussian, Reference, Semiconjugate, Spreads
from conjugant.regression.fit import Regression

if TYPE_CHECKING:
    import pandas as pd

# Past these, the negative binomial is all but Poisson, and Student's t all but normal.
_POISSON_SHAPE, _NORMAL_DF = 1000.0, 30.0


def event_of(fit: Regression) -> str:
    """Return what a binomial fit gives the chance of."""
    design = fit.design
    if design.labels:
        return f"{design.response.name} is {design.labels[1]}"
    if fit.model.weighting.weights is not None:
        return f"a trial counts towards {design.response.name}"
    is_number = design.kinds.get(design.response.name) == "number"
    return f"{design.response.name} is {'1' if is_number else 'true'}"


def linear_name(fit: Regression) -> str:
    """Return what the fit's coefficients add up to."""
    response, likelihood = fit.design.response.name, fit.model.likelihood
    if likelihood is None or not likelihood.is_count:
        return response
    return (
        f"the log odds that {event_of(fit)}"
        if likelihood.link == "logit"
        else f"the log of the mean of {response}"
    )


def ratio_sentence(
    fit: Regression, name: str, row: "pd.Series[Any]", contrast: str | None, level: float
) -> str:
    """Return what one row of the summary says in odds or rates. `contrast` is what it compares."""
    likelihood, is_odds = fit.model.likelihood, fit.model.family == "binomial"
    assert likelihood is not None
    values = np.array([coefficient_medians(fit)[fit.layout.positions[name]], row["lower"], row["upper"]])
    with np.errstate(over="ignore"):
        values = likelihood.mean(values) if row["term"] < 0 else np.exp(values)
    centre, lower, upper = (ratio_text(value, values[2] - values[1]) for value in values)
    interval, response = f"({100 * level:g}% interval {lower} to {upper})", fit.design.response.name
    if row["term"] < 0:
        subject = f"chance that {event_of(fit)}" if is_odds else f"mean of {response}"
        return f"The {subject} is {centre}{' at an offset of 0' if fit.design.offset else ''} {interval}."
    if contrast is None:
        return f"The {likelihood.ratio} of {name} is {centre} {interval}."
    subject = (
        f"odds that {event_of(fit)} are"
        if is_odds
        else f"{'rate' if fit.design.offset else 'mean'} of {response} is"
    )
    return f"The {subject} {centre} times as high {contrast.replace(' than ', ' as ')} {interval}."


def with_likelihood(fit: Regression, description: Description) -> Description:
    """Return a description of the coefficients with all that the fit's likelihood adds to it."""
    likelihood, solved, level = fit.model.likelihood, fit.solved, description.level
    if likelihood is None or solved is None:
        return replace(description, notes=[*description.notes, *_family_to_try(fit)], alerts=fit.misfits())
    facts = {"Rows": description.facts["Rows"]}
    if likelihood.name == "binomial":
        facts["Event"] = (
            f"{event_of(fit)}, against {fit.design.labels[0]}" if fit.design.labels else event_of(fit)
        )
    facts |= {"Trials" if name == "Weights" else name: text for name, text in description.facts.items()}
    facts["Prior"] = _prior_text(fit)
    if solved.convergence:
        facts |= solved.convergence.facts()
    elif not fit.model.sandwich_option:
        facts["Method"] = "a normal posterior, since every row's linear predictor is known closely"
    estimates = {name: Simulated(draws) for name, draws in solved.parameters.items()}
    findings = dict(_parameter_line(name, estimate, level) for name, estimate in estimates.items())
    data: dict[str, Any] = {**description.data, "likelihood": likelihood.name}
    data |= {
        name: estimate.summary(level) | {"median": estimate.median()} for name, estimate in estimates.items()
    }
    if solved.convergence:
        data["sampler"] = solved.convergence.data()
    if solved.dispersion:
        data["dispersion"] = solved.dispersion.ratio
    tables = [_without(table, likelihood.parameter_names) for table in description.tables]
    notes, tables = list(description.notes), [table for table in tables if len(table.table)]
    if likelihood.ratio:
        notes.insert(
            0,
            f"Coefficients are in {'log odds' if likelihood.link == 'logit' else 'logarithms of the mean'}.",
        )
        if len((ratios := _ratios(fit, description.table, level)).table):
            tables.append(ratios)
        if fit.design.groupings:
            notes[0] += (
                " They hold within a level. A prediction for the population is the average over levels."
            )
    elif solved.skew:
        notes.insert(
            0,
            f"The residuals are skewed, so this describes a typical {fit.design.response.name} and not "
            f"its mean, which is about {abs(solved.skew):.3g} {'higher' if solved.skew > 0 else 'lower'}.",
        )
    return replace(
        description,
        title=f"Bayesian {likelihood.title} regression: {fit.formula}",
        facts=facts,
        findings={**findings, **description.findings},
        notes=notes,
        data=data,
        alerts=[*fit.misfits(), *description.alerts],
        tables=tables,
    )


def _family_to_try(fit: Regression) -> list[str]:
    """Return a note for a normal fit to a response that is 0 and 1, or that is counts with some zeros."""
    name, moments, column = fit.design.response.name, fit.statistics.moments, fit.design.dense_width - 1
    if not (fit.statistics.counts_reach_zero and fit.model.is_single and moments.weight):
        return []
    mean, variance = moments.mean[column], moments.spread[column] ** 2 / moments.weight
    # Of all counts, only 0 and 1 are their own squares.
    if np.isclose(variance + mean**2, mean, rtol=1e-10, atol=0):
        return [f"{name} is always 0 or 1. For probabilities that stay between those, try family='binomial'."]
    return [f"{name} looks like a count. If it is one, try family='negative_binomial' or family='poisson'."]


def _without(description: Description, names: Sequence[str]) -> Description:
    return replace(description, table=description.table.drop(index=list(names), errors="ignore"))


def _prior_text(fit: Regression) -> str:
    prior = fit.prior
    if isinstance(prior, Reference | Spreads):
        is_count = fit.model.likelihood is not None and fit.model.likelihood.is_count
        effect = "adds half an event for each coefficient" if is_count else "is flat in the coefficients"
        spreads = (
            ", and is weak on the spreads"
            if fit.design.is_multilevel and isinstance(prior, Reference)
            else ""
        )
        return f"{prior}, which {effect}{spreads}"
    has_noise = (isinstance(prior, Gaussian) and prior.noise_sd) or (
        isinstance(prior, Semiconjugate) and prior.shape
    )
    return f"{prior}, for the coefficients alone" if has_noise else repr(prior)


def _parameter_line(name: str, estimate: Distribution, level: float) -> tuple[str, str]:
    (lower, upper), bound = estimate.interval(level), f"with probability {level:g}"
    if name == "noise_sd":
        return "Noise scale", estimate_text(estimate, level)
    label = "Shape" if name == "shape" else "Tail df"
    if name == "shape" and upper > max(_POISSON_SHAPE, 20 * estimate.median()):
        return label, f"above {estimate.ppf(1 - level):,.3g} {bound}; the counts may well be Poisson"
    text = f"median {estimate.median():,.3g} ({100 * level:g}% interval {lower:,.3g} to {upper:,.3g})"
    if name == "tail_df" and estimate.median() > _NORMAL_DF:
        text += ", so the noise is near normal"
    return label, text


def _ratios(fit: Regression, table: "pd.DataFrame", level: float) -> Description:
    """Return the exponentials of the coefficients, apart from the intercept's and those of a curve."""
    design, layout, likelihood = fit.design, fit.layout, fit.model.likelihood
    assert likelihood is not None
    is_curve = map(design.is_curve, range(len(design.terms)))
    positions = np.array([layout.positions[name] for name in table.index], np.intp)
    shown = ~np.array([*is_curve, True])[layout.owners[positions]] & table["lower"].notna().to_numpy()
    with np.errstate(over="ignore"):
        ratios = np.exp(table.loc[shown, ["lower", "upper"]])
        ratios.insert(0, "median", np.exp(coefficient_medians(fit)[positions[shown]]))
    texts = {name: list(map(ratio_text, ratios[name], ratios["upper"] - ratios["lower"])) for name in ratios}
    return Description(f"{likelihood.ratio}s".capitalize(), {}, ratios, level, texts=texts)


def coefficient_medians(fit: Regression) -> Any:
    """Return the coefficients' medians (p,), whose exponentials are the medians of the ratios."""
    assert fit.solved is not None
    return fit.posterior.mean if fit.model.sandwich_option else np.median(fit.solved.coefficients, axis=0)


def ratio_text(ratio: float, width: float) -> str:
    """Return a ratio to three figures, or to more where its interval is narrow."""
    if width < ratio / 5:
        return to_precision(ratio, width / 2)
    return f"{ratio:,.0f}" if 99.95 <= ratio < 1e9 else f"{ratio:#.3g}"
