"""Regressions by group in a report."""

import numpy as np

from conjugant.errors import counted
from conjugant.presentation.export import MOST_SENTENCES, Check, ReportContent
from conjugant.presentation.printing import Description, to_precision
from conjugant.regression.call import regress_call
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors.pooled import PooledPosterior
from conjugant.regression.statistics import Groups
from conjugant.regression.views.multilevel_description import population_table
from conjugant.regression.views.report import coefficient_sentences

_NOISE_UNCHECKED = Check(
    "Noise", None, "It is taken as normal, and even within a group. This is not checked."
)


def _range_sentences(fit: Regression, groups: Groups, description: Description) -> list[str]:
    """Return how each coefficient differs between the groups."""
    shape, sentences = (len(groups.keys), len(fit.names)), []
    lowers, uppers = (description.table[end].to_numpy().reshape(shape).T for end in ("lower", "upper"))
    means = description.table["mean"].to_numpy().reshape(shape).T
    first = 1 if fit.design.intercept and shape[1] > 1 else 0
    for position in range(first, min(shape[1], MOST_SENTENCES)):
        mean, lower, upper = means[position], lowers[position], uppers[position]
        if (known := np.isfinite(mean + lower + upper)).any():
            least, most = (
                f"{to_precision(mean[at], 5 * (upper[at] - lower[at]))} in {groups.names[at]}"
                for at in np.flatnonzero(known)[np.argsort(mean[known])[[0, -1]]]
            )
            sentences.append(
                f"The coefficient of {fit.names[position]} ranges from {least} to {most}. Its "
                f"{100 * description.level:.6g}% interval is above zero in {(lower > 0).sum():,} of "
                f"{counted(len(groups.keys), 'group')}, and below zero in {(upper < 0).sum():,}."
            )
    return sentences


def report_content(fit: Regression, groups: Groups, description: Description) -> ReportContent:
    """Return the findings, plots and checks of a fit by group."""
    posterior, level, sentences = fit.posterior, description.level, _range_sentences(fit, groups, description)
    by = next(iter(groups.by)) if len(groups.by) == 1 else list(groups.by)
    if not isinstance(posterior, PooledPosterior):
        plots = {"groups": "Each group's coefficients, from its own rows alone."} if groups.keys else {}
        return ReportContent(sentences, plots, [_NOISE_UNCHECKED], regress_call(fit, by=by))
    typical = coefficient_sentences(
        fit.layout, population_table(posterior.multilevel, level).head(fit.layout.width), level
    )
    sentences = [*(f"In the typical group: {sentence}" for sentence in typical), *sentences]
    plots = {"groups": "Each group's pooled estimate, beside the one from its own rows alone."}
    call = regress_call(fit, by=by, pool=True, noise=fit.model.pooling, **fit.sampling.options())
    return ReportContent(sentences, plots, [_NOISE_UNCHECKED], call).with_chains(posterior.convergence)
