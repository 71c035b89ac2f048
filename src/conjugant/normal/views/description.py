"""What a multivariate normal says when it is printed."""

from typing import Any

import numpy as np

from conjugant.errors import counted, listing
from conjugant.normal.model import NormalModel
from conjugant.normal.posteriors.default_prior import reference_obstacle, rows_for_reference
from conjugant.normal.posteriors.exact import InverseWishartPosterior
from conjugant.normal.posteriors.sampled import GibbsPosterior
from conjugant.normal.views.summaries import correlation_matrix, pairs_text, strongest_pairs, summary
from conjugant.presentation.printing import Description, estimate_text
from conjugant.priors import KnownCovariance, Reference, Shrinkage

_MOST_CORRELATIONS = 10
_HEADINGS = {"column_sd": "column sd", "rhat": "R-hat", "ess": "ESS", "mcse": "MC error"}


def describe(model: NormalModel, level: float) -> Description:
    """Return the printed result."""
    posterior, table, matrix = model.posterior, summary(model, level), correlation_matrix(model.posterior)
    if table["mean"].isna().any():
        table.insert(0, "median", posterior.mean)
    facts = {"Rows": _rows_text(model), "Prior": _prior_text(model), "Method": "exact, in closed form"}
    data: dict[str, Any] = {
        "columns": model.names,
        "covariance": posterior.covariance(),
        "correlation": matrix,
        "log_evidence": posterior.log_evidence,
        "sampler": None,
    }
    notes: list[str] = []
    if isinstance(posterior, GibbsPosterior):
        convergence = posterior.convergence(model.columns)
        facts |= convergence.facts()
        data["sampler"], notes = convergence.data(), convergence.problems()

    pairs = strongest_pairs(np.where(posterior.unidentified, 0.0, matrix))
    shown = sorted(pairs.tolist()) if len(pairs) <= _MOST_CORRELATIONS else pairs[:_MOST_CORRELATIONS]
    findings = {}
    for first, second in shown:
        label = f"corr({model.columns[first]}, {model.columns[second]})"
        findings[label] = estimate_text(posterior.correlations(first, second), level)
    if posterior.log_evidence is not None:
        findings["Log evidence"] = f"{posterior.log_evidence:z.2f}"
    notes += [*nan_reasons(model), *_cautions(model, len(pairs)), *model.provenance.notes]
    title = f"Multivariate normal: the means of {listing(model.columns)}"
    return Description(title, facts, table, level, findings, notes, _HEADINGS, data)


def _rows_text(model: NormalModel) -> str:
    patterns = model.statistics
    cells = patterns.count * patterns.width
    if not (holes := cells - int(patterns.together.trace())):
        return model.provenance.rows_text(model.rows)
    return (
        f"{model.provenance.rows_text(model.rows)}, {patterns.complete_count:,} complete; "
        f"{counted(holes, 'cell')} missing ({100 * holes / cells:.3g}%), taken as missing at random"
    )


def _prior_text(model: NormalModel) -> str:
    if isinstance(model.prior, Reference):
        return f"{model.prior}, which adds nothing to the data"
    if model.given_prior:
        return str(model.prior)
    needed = rows_for_reference(len(model.columns))
    if model.statistics.complete_count < needed:
        return f"{model.prior}, the default with fewer than {needed:,} complete rows"
    return f"{model.prior}, the default since {reference_obstacle(model.statistics, model.columns)}"


def nan_reasons(model: NormalModel) -> list[str]:
    """Return why some answers are NaN, or rest on the prior alone."""
    posterior, reasons = model.posterior, []
    columns = np.array(model.columns, object)
    if pairs := pairs_text(model, posterior.unidentified):
        reasons.append(
            f"Never observed together: {pairs}. Their correlation is not identified, so it is NaN. "
            "Imputations range over the values that it could have."
        )
    elif not isinstance(model.prior, Shrinkage | KnownCovariance) and (
        pairs := pairs_text(model, model.statistics.apart)
    ):
        reasons.append(
            f"Never observed together: {pairs}. Their correlation is not identified by the data, and rests "
            "on the prior that was given."
        )
    if model.rows and len(unseen := columns[~model.statistics.observed.any(axis=0)]):
        reasons.append(
            f"There is no observed value in {listing(list(unseen))}, so the answers there rest on the prior."
        )
    if len(constants := columns[~posterior.varying]):
        reasons.append(
            f"Constant, so set aside, with sd 0 and NaN for correlations: {listing(list(constants))}."
        )
    if isinstance(posterior, InverseWishartPosterior) and posterior.df <= len(columns) + 1:
        reasons.append(
            "With so few degrees of freedom the covariance has no finite mean, so some means and sds are "
            "infinite or NaN. The intervals stand."
        )
    return reasons


def _cautions(model: NormalModel, pairs: int) -> list[str]:
    patterns, cautions = model.statistics, []
    if pairs > _MOST_CORRELATIONS:
        cautions.append(
            f"These are the {_MOST_CORRELATIONS} strongest of {pairs:,} correlations; correlations() has all."
        )
    if isinstance(model.prior, Reference) and patterns.complete_count < rows_for_reference(patterns.width):
        cautions.append(
            f"With fewer than {rows_for_reference(patterns.width):,} complete rows the reference prior "
            f"overstates the sds. {Shrinkage()} is better calibrated."
        )
    if patterns.blank_count:
        cautions.append(
            f"There is no observed cell in {counted(patterns.blank_count, 'row')}, which the fit ignores."
        )
    return cautions
