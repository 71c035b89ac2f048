"""What a regression says when it is printed."""

from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import counted, listing
from conjugant.presentation.printing import Description, estimate_text
from conjugant.priors import Reference, Shrinkage
from conjugant.regression.confounding import advice_on_confounding
from conjugant.regression.prior_names import awaited_names
from conjugant.regression.statistics import Statistics
from conjugant.regression.terms.bases import Localised, Spline

if TYPE_CHECKING:
    from conjugant.regression.base import Regression
    from conjugant.regression.fit import RegressionFit

# With fewer rows than this for each centre, a flat prior leaves very wide bands in the gaps.
_ROWS_PER_CENTRE = 8
# With more rows than this for each slope, the data outweigh any shrinkage.
_ROWS_PER_SLOPE = 20


def facts_about(fit: "Regression", statistics: Statistics) -> dict[str, str]:
    """The rows, the prior, and what weighs the rows."""
    prior = f"{fit.prior}{', which adds nothing to the data' if isinstance(fit.prior, Reference) else ''}"
    facts = {"Rows": fit.provenance.rows_text(fit.rows), "Prior": prior}
    if np.any(statistics.count != statistics.rows):
        facts["After forgetting"] = f"the rows count as {np.sum(statistics.count):,.6g}"
    for label, given in (("Weights", fit.habit.weights), ("Frequencies", fit.habit.frequencies)):
        if given is not None:
            facts[label] = given if isinstance(given, str) else "given as an array"
    for variable in fit.design.variables:
        if isinstance(variable.basis, Spline) and variable.reach:
            knots = fit.design.positions_text(variable, variable.basis.all_knots)
            facts[f"Knots of {variable.name}"] = listing(knots, 12)
    return facts


def describe(fit: "RegressionFit", level: float) -> Description:
    """The printed result."""
    posterior, table = fit.posterior, fit.summary(level)
    if table["mean"].isna().to_numpy()[posterior.identified].any():
        table.insert(0, "median", posterior.mean)
    facts = facts_about(fit, fit.statistics)
    findings = {
        "Noise sd": estimate_text(fit.noise_sd, level) + (" (known)" if posterior.known_noise else "")
    }
    if not np.isnan(fit.r_squared):
        findings["R-squared"] = f"{fit.r_squared:z.{3 if fit.r_squared < 0.999 else 6}f}"
    if posterior.log_evidence is not None:
        findings["Log evidence"] = f"{fit.log_evidence:z.2f}"
    if references := fit.layout.reference_levels():
        findings["Compared with"] = listing(references)

    data: dict[str, Any] = {
        "formula": fit.formula,
        "noise_sd": fit.noise_sd.summary(level),
        "r_squared": fit.r_squared,
        "log_evidence": posterior.log_evidence,
    }
    notes = [*nan_reasons(fit), *_cautions(fit), *fit.provenance.notes]
    title = f"Bayesian linear regression: {fit.formula}"
    return Description(title, facts, table, level, findings, notes, {"prob_positive": "P(>0)"}, data)


def nan_reasons(fit: "RegressionFit") -> list[str]:
    """Why some answers are NaN."""
    posterior, reasons = fit.posterior, []
    if posterior.solution.null.size:
        names = [
            name for name, known in zip(fit.layout.names, posterior.identified, strict=True) if not known
        ]
        if len(fit.layout.names) > fit.rows:
            advice = (
                f"There are {len(fit.layout.names):,} coefficients for {counted(fit.rows, 'row')}. Use fewer "
                "terms, or the prior Shrinkage(), which pulls every slope towards 0."
            )
        else:
            advice = advice_on_confounding(fit)
        reasons.append(f"Not identified, and so NaN: {listing(names)}. {advice}")
    if posterior.df == 0:
        cause = "The fit is perfect only because it has a coefficient for each row"
        if fit.statistics.count < fit.rows or fit.rows % 1:
            cause = f"The rows count as only {fit.statistics.count:.3g}, which the coefficients use up"
        reasons.append(f"{cause}, so the noise is not identified and there are no intervals.")
    elif posterior.df <= 1 and posterior.scale > 0:
        reasons.append(
            "With so few degrees of freedom the posterior has no mean and no sd, so they are NaN. Its "
            "intervals and its centre, posterior.mean, stand."
        )
    return reasons


def _cautions(fit: "RegressionFit") -> list[str]:
    posterior, cautions = fit.posterior, []
    if posterior.scale == 0:
        cautions.append(
            "The fit is perfect: the response is an exact function of the features, with no noise."
        )
    elif 1 < posterior.df <= 2:
        cautions.append("With so few degrees of freedom the posterior sd is infinite. Its intervals stand.")
    for variable in fit.design.variables:
        basis = variable.basis
        if (
            isinstance(fit.prior, Reference)
            and isinstance(basis, Localised)
            and fit.rows < _ROWS_PER_CENTRE * basis.k
        ):
            cautions.append(
                f"With {counted(fit.rows, 'row')} for {variable.name}, the bands are very wide in gaps "
                "between rows. The prior Shrinkage() steadies them."
            )
    if isinstance(fit.prior, Shrinkage) and len(fit.layout.names) > fit.rows / _ROWS_PER_SLOPE:
        cautions.append(
            "Shrinkage expects many small effects. If only a few of these are real, its predictions hold but "
            "its coefficients' intervals do not; select finds those few."
        )
    if awaited := awaited_names(fit.prior, fit.layout):
        cautions.append(f"The prior also names {listing(awaited)}, which no row has had yet.")
    return cautions
