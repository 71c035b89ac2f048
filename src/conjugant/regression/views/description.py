"""What a regression says when it is printed."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from conjugant.errors import counted, listing
from conjugant.expressions import names_in
from conjugant.presentation.printing import Description, estimate_text, to_precision
from conjugant.priors import Reference, Shrinkage
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors import Condition
from conjugant.regression.posteriors.confounding import advice_on_confounding
from conjugant.regression.posteriors.prior_names import awaited_names
from conjugant.regression.posteriors.sandwich import SandwichPosterior
from conjugant.regression.statistics.large import MOST_DENSE_LEVELS
from conjugant.regression.terms import Term
from conjugant.regression.terms.bases import Localised, Spline
from conjugant.regression.terms.variables import is_smooth
from conjugant.regression.views import sandwich_description
from conjugant.support.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

HEADINGS = {"prob_positive": "P(>0)", "rhat": "R-hat", "ess": "ESS", "fmi": "FMI"}
# With fewer rows than this for each centre, a flat prior leaves very wide bands in the gaps.
_ROWS_PER_CENTRE = 8
# With more rows than this for each slope, the data outweigh any shrinkage.
_ROWS_PER_SLOPE = 20
# Estimates that agree better than their standard errors would let them this often suggest wrong errors.
_SUSPECT_CHANCE = 0.001


def facts_about(fit: Regression) -> dict[str, str]:
    """Return lines on the rows, the prior, and what weighs the rows."""
    statistics, weighting = fit.statistics, fit.model.weighting
    prior = f"{fit.prior}{', which adds nothing to the data' if isinstance(fit.prior, Reference) else ''}"
    facts = {"Rows": fit.provenance.rows_text(fit.rows), "Prior": prior}
    if np.any(statistics.count != statistics.rows):
        facts["After forgetting"] = f"the rows count as {np.sum(statistics.count):,.6g}"
    weights = "Standard errors" if weighting.are_errors else "Weights"
    for label, given in ((weights, weighting.weights), ("Frequencies", weighting.frequencies)):
        if given is not None:
            facts[label] = given if isinstance(given, str) else "given as an array"
    if weighting.are_errors and _is_rescaled(fit):
        facts[weights] += f", taken to be those of {fit.design.response.name}"
    for variable in fit.design.variables:
        if isinstance(variable.basis, Spline) and variable.reach and not is_smooth(variable.node):
            knots = fit.design.positions_text(variable, variable.basis.all_knots)
            facts[f"Knots of {variable.name}"] = listing(knots, 12)
    if fit.imputation_count:
        rule = "Rubin's rules" if fit.model.imputed else "putting their draws together"
        facts["Imputations"] = f"{fit.imputation_count}, pooled by {rule}"
    if statistics.sandwich:
        facts["Intervals"] = sandwich_description.allowance(fit, statistics.sandwich.count)
    return facts


def _is_rescaled(fit: Regression) -> bool:
    """Return whether the response is a function of a column, whose standard errors it would not share."""
    response = fit.design.response
    return not response.column and len(names_in(response.node)) == 1


def misfits(fit: Regression) -> list[str]:
    """Return how the rows plainly reject their errors, or a family's variance that no sandwich mends."""
    model, dispersion = fit.model, fit.solved and fit.solved.dispersion
    if model.known_noise:
        return _mismatched_errors(fit)
    if model.sandwich_option or not (dispersion and model.likelihood and dispersion.is_excessive):
        return []
    return [dispersion.text(model.likelihood, not (fit.imputation_count or model.sandwich_refusal()))]


def _mismatched_errors(fit: Regression) -> list[str]:
    """Return a warning if the standard errors of a response such as `log(y)` look like those of y."""
    if not _is_rescaled(fit) or fit.rows < 2:
        return []
    # Cochran's Q, to which predictors and differences between studies could only add.
    squares = fit.statistics.moments.spread[fit.design.dense_width - 1] ** 2
    if special.chdtr(fit.rows - 1, squares) > _SUSPECT_CHANCE:
        return []
    modelled, (column,) = fit.design.response.name, names_in(fit.design.response.node)
    return [
        f"The standard errors are taken to be those of {modelled}, but that varies far less than they allow. "
        f"If they are those of {column}, convert them: under log({column}), divide each by its {column}."
    ]


def sizes_text(sizes: Floats) -> str:
    """Return the least and the greatest of some groups' `sizes` as "3 to 12", or as one number."""
    return " to ".join(dict.fromkeys(f"{size:,.12g}" for size in (sizes.min(), sizes.max())))


def references_of(fit: Regression) -> dict[str, str]:
    """Return the line that names the reference levels, if there are any."""
    return {"Compared with": listing(levels)} if (levels := fit.layout.reference_levels()) else {}


def describe(fit: Regression, level: float) -> Description:
    """Return the printed result. A large factor has one line, in place of its rows of the table."""
    posterior, r_squared = fit.posterior, fit.r_squared
    folded = [term for term in fit.layout.terms if fit.layout.large and _is_large_factor(term)]
    table = _table(fit, level).drop(
        [name for term in folded if term is not fit.layout.large for name in term.names]
    )
    findings = dict(_one_line(fit, term) for term in folded)
    data: dict[str, Any] = {"formula": fit.formula}
    if not fit.solved:
        findings["Noise sd"] = estimate_text(fit.noise_sd, level) + (
            " (known)" if posterior.known_noise else ""
        )
        data |= {"noise_sd": fit.noise_sd.summary(level), "r_squared": r_squared}
    if not np.isnan(r_squared):
        findings["R-squared"] = f"{r_squared:z.{3 if r_squared < 0.999 else 6}f}"
    if posterior.log_evidence is not None:
        findings["Log evidence"] = f"{fit.log_evidence:z.2f}"
    notes = [*posterior.cautions(), *nan_reasons(fit), *_remarks(fit)]
    if isinstance(posterior, SandwichPosterior):
        notes += sandwich_description.remarks(fit, posterior, table)
    notes += fit.provenance.notes
    if m := fit.imputation_count:
        data["imputations"] = m
        notes.append("FMI is the fraction of the information about a coefficient that is missing.")
        if (wanted := 100 * table["fmi"].max()) > 2 * m:
            notes.append(f"About {10 * round(wanted / 10)} imputations would give steadier intervals.")
        if "df" in table and (few := table.index[table["df"] <= 2].tolist()):
            notes.append(
                f"The completed tables say so little of {listing(few)} that the sd is infinite, or it and "
                "the mean are NaN. The interval stands."
            )
    else:
        data["log_evidence"] = posterior.log_evidence
    title, findings = f"Bayesian linear regression: {fit.formula}", findings | references_of(fit)
    return Description(
        title, facts_about(fit), table, level, findings, notes, HEADINGS, data, is_whole=not folded
    )


def _table(fit: Regression, level: float) -> "pd.DataFrame":
    import pandas as pd

    posterior, border = fit.posterior, fit.layout.border
    table = pd.DataFrame(
        posterior.summary(level, border), pd.Index(fit.layout.border_names, name="coefficient")
    )
    if table["mean"].isna().to_numpy()[posterior.identified[border]].any():
        table.insert(0, "median", posterior.mean[border])
    return table


def _is_large_factor(term: Term) -> bool:
    return len(term.axes) == len(term.block.factors) == 1 and term.size >= MOST_DENSE_LEVELS


def _one_line(fit: Regression, term: Term) -> tuple[str, str]:
    (factor,), means = term.block.factors, fit.posterior.mean[term.columns]
    text = counted(len(fit.layout.levels[factor]), "level")
    if 2 * len(known := means[~np.isnan(means)]) > len(means):
        low, high = (to_precision(end, float(np.std(known))) for end in np.quantile(known, [0.05, 0.95]))
        text += f", with nine in ten of their coefficients from {low} to {high}"
    return fit.design.variables[factor].name, f"{text}; summary() has them all"


def nan_reasons(fit: Regression) -> list[str]:
    """Return why some answers are NaN."""
    posterior, width, reasons = fit.posterior, fit.layout.width, []
    if len(unknown := np.flatnonzero(~posterior.identified)):
        if width > fit.rows:
            advice = (
                f"There are {width:,} coefficients for {counted(fit.rows, 'row')}. Use fewer terms, or the "
                "prior Shrinkage(), which pulls every slope towards 0."
            )
        else:
            advice = advice_on_confounding(posterior)
        names = [fit.layout.names[position] for position in unknown.tolist()]
        reasons.append(f"Not identified, and so NaN: {listing(names)}. {advice}")
    if posterior.condition == Condition.NO_INTERVALS:
        cause = "The fit is perfect only because it has a coefficient for each row"
        if (count := np.mean(fit.statistics.count)) < fit.rows or fit.rows % 1:
            cause = f"The rows count as only {count:.3g}, which the coefficients use up"
        reasons.append(f"{cause}, so the noise is not identified and there are no intervals.")
    elif posterior.condition == Condition.NO_MEAN:
        reasons.append(
            "With so few degrees of freedom the posterior has no mean and no sd, so they are NaN. Its "
            "intervals and its centre, posterior.mean, stand."
        )
    if isinstance(posterior, SandwichPosterior):
        reasons += sandwich_description.nan_reasons(fit, posterior)
    return reasons


def _remarks(fit: Regression) -> list[str]:
    remarks = []
    if fit.posterior.condition == Condition.PERFECT:
        remarks.append(
            "The fit is perfect: the response is an exact function of the features, with no noise."
        )
    elif fit.posterior.condition == Condition.INFINITE_SD:
        remarks.append("With so few degrees of freedom the posterior sd is infinite. Its intervals stand.")
    for variable in fit.design.variables if isinstance(fit.prior, Reference) else ():
        if isinstance(variable.basis, Localised) and fit.rows < _ROWS_PER_CENTRE * variable.basis.k:
            remarks.append(
                f"With {counted(fit.rows, 'row')} for {variable.name}, the bands are very wide in gaps "
                "between rows. The prior Shrinkage() steadies them."
            )
    if isinstance(fit.prior, Shrinkage) and fit.layout.width > fit.rows / _ROWS_PER_SLOPE:
        remarks.append(
            "Shrinkage expects many small effects. If only a few of these are real, its predictions hold but "
            "its coefficients' intervals do not; select finds those few."
        )
    if awaited := awaited_names(fit.prior, fit.layout):
        remarks.append(f"The prior also names {listing(awaited)}, which no row has had yet.")
    return remarks
