"""What a multivariate normal says when it is printed."""

from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import counted, listing
from conjugant.normal.default_prior import reference_obstacle, rows_for_reference
from conjugant.normal.gibbs import SampledPosterior
from conjugant.normal.posterior import ConjugatePosterior
from conjugant.normal.summaries import correlation_matrix, pairs_text, strongest_pairs
from conjugant.presentation.printing import Description, estimate_text
from conjugant.priors import KnownCovariance, Reference, Shrinkage

if TYPE_CHECKING:
    from conjugant.normal.fit import NormalFit

_MOST_CORRELATIONS = 10
_HEADINGS = {"column_sd": "column sd", "rhat": "R-hat", "ess": "ESS", "mcse": "MC error"}


def describe(fit: "NormalFit", level: float) -> Description:
    """The printed result."""
    posterior, table, matrix = fit.posterior, fit.summary(level), correlation_matrix(fit.posterior)
    if table["mean"].isna().any():
        table.insert(0, "median", posterior.mean)
    facts = {"Rows": _rows_text(fit), "Prior": _prior_text(fit), "Method": "exact, in closed form"}
    data: dict[str, Any] = {
        "columns": fit.names,
        "covariance": posterior.covariance(),
        "correlation": matrix,
        "log_evidence": posterior.log_evidence,
        "sampler": None,
    }
    notes: list[str] = []
    if isinstance(posterior, SampledPosterior):
        convergence = posterior.convergence(fit.columns)
        facts, data["sampler"], notes = (
            facts | convergence.facts(),
            convergence.data(),
            convergence.problems(),
        )

    pairs = strongest_pairs(np.where(posterior.unidentified, 0.0, matrix))
    findings = {}
    for first, second in (
        sorted(pairs.tolist()) if len(pairs) <= _MOST_CORRELATIONS else pairs[:_MOST_CORRELATIONS]
    ):
        label = f"corr({fit.columns[first]}, {fit.columns[second]})"
        findings[label] = estimate_text(posterior.correlations(first, second), level)
    if posterior.log_evidence is not None:
        findings["Log evidence"] = f"{posterior.log_evidence:z.2f}"
    notes += [*nan_reasons(fit), *_cautions(fit, len(pairs)), *fit.provenance.notes]
    title = f"Multivariate normal: the means of {listing(fit.columns)}"
    return Description(title, facts, table, level, findings, notes, _HEADINGS, data)


def _rows_text(fit: "NormalFit") -> str:
    patterns = fit.statistics
    cells = patterns.count * patterns.width
    if not (holes := cells - int(patterns.together.trace())):
        return fit.provenance.rows_text(fit.rows)
    return (
        f"{fit.provenance.rows_text(fit.rows)}, {patterns.complete_count:,} complete; "
        f"{counted(holes, 'cell')} missing ({100 * holes / cells:.3g}%), taken as missing at random"
    )


def _prior_text(fit: "NormalFit") -> str:
    if isinstance(fit.prior, Reference):
        return f"{fit.prior}, which adds nothing to the data"
    if fit.given_prior:
        return str(fit.prior)
    needed = rows_for_reference(len(fit.columns))
    if fit.statistics.complete_count < needed:
        return f"{fit.prior}, the default with fewer than {needed:,} complete rows"
    return f"{fit.prior}, the default since {reference_obstacle(fit.statistics, fit.columns)}"


def nan_reasons(fit: "NormalFit") -> list[str]:
    """Why some answers are NaN, or rest on the prior alone."""
    posterior, reasons = fit.posterior, []
    columns = np.array(fit.columns, object)
    if pairs := pairs_text(fit, posterior.unidentified):
        reasons.append(
            f"Never observed together: {pairs}. Their correlation is not identified, so it is NaN. "
            "Imputations range over the values that it could have."
        )
    elif not isinstance(fit.prior, Shrinkage | KnownCovariance) and (
        pairs := pairs_text(fit, fit.statistics.apart)
    ):
        reasons.append(
            f"Never observed together: {pairs}. Their correlation is not identified by the data, and rests "
            "on the prior that was given."
        )
    if fit.rows and len(unseen := columns[~fit.statistics.observed.any(axis=0)]):
        reasons.append(
            f"There is no observed value in {listing(list(unseen))}, so the answers there rest on the prior."
        )
    if len(constants := columns[~posterior.varying]):
        reasons.append(
            f"Constant, so set aside, with sd 0 and NaN for correlations: {listing(list(constants))}."
        )
    if isinstance(posterior, ConjugatePosterior) and posterior.df <= len(columns) + 1:
        reasons.append(
            "With so few degrees of freedom the covariance has no finite mean, so some means and sds are "
            "infinite or NaN. The intervals stand."
        )
    return reasons


def _cautions(fit: "NormalFit", pairs: int) -> list[str]:
    patterns, cautions = fit.statistics, []
    if pairs > _MOST_CORRELATIONS:
        cautions.append(
            f"These are the {_MOST_CORRELATIONS} strongest of {pairs:,} correlations; correlations() has all."
        )
    if isinstance(fit.prior, Reference) and patterns.complete_count < rows_for_reference(patterns.width):
        cautions.append(
            f"With fewer than {rows_for_reference(patterns.width):,} complete rows the reference prior "
            f"overstates the sds. {Shrinkage()} is better calibrated."
        )
    if patterns.blank_count:
        cautions.append(
            f"There is no observed cell in {counted(patterns.blank_count, 'row')}, which the fit ignores."
        )
    return cautions
