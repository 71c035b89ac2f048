"""A multivariate normal in a report."""

import math
from typing import Any

import numpy as np

from conjugant.errors import counted, listing
from conjugant.normal.model import NormalModel
from conjugant.normal.posteriors.sampled import GibbsPosterior
from conjugant.normal.views.distances import mahalanobis
from conjugant.normal.views.outliers import FALSE_ALARM, rows_apart
from conjugant.normal.views.summaries import correlation_matrix, strongest_pairs
from conjugant.presentation.export import (
    DATA,
    MOST_SENTENCES,
    Check,
    ReportContent,
    call_text,
    rest_sentence,
    span_text,
)
from conjugant.presentation.printing import Description

_MOST_CORRELATIONS = 3
_RARE = 0.01


def report_content(model: NormalModel, description: Description, data: Any) -> ReportContent:
    """Return the means and the strongest correlations, the sampler's health, and rows that lie far out."""
    table, level, posterior = description.table, description.level, model.posterior
    sentences = [
        f"The mean of {name} is {' '.join(span_text(centre, row['lower'], row['upper'], level))}."
        for centre, (name, row) in zip(posterior.mean, table.head(MOST_SENTENCES).iterrows(), strict=False)
    ] + rest_sentence(len(table), "columns")
    matrix = correlation_matrix(posterior)
    pairs = strongest_pairs(matrix)
    for first, second in pairs[:_MOST_CORRELATIONS]:
        lower, upper = map(float, posterior.correlations(first, second).interval(level))
        link = (
            "rise together" if lower > 0 else "move in opposite ways" if upper < 0 else "show no clear link"
        )
        size = " ".join(span_text(matrix[first, second], lower, upper, level))
        sentences.append(
            f"{model.columns[first]} and {model.columns[second]} {link}: their correlation is {size}."
        )

    plots = {}
    if posterior.varying.any():
        plots["pairs"] = "Where the model expects rows to fall" + (
            ", with the data." if data is not None else "."
        )
    if len(pairs):
        plots["correlations"] = "The correlations, with their intervals."
    checks = [_far_rows(model, data)]
    if model.statistics.has_holes:
        plots["holes"] = "Which cells are missing together."
        assumption = (
            "They are taken as missing at random, given the observed cells. The data cannot show that."
        )
        checks.append(Check("Missing cells", None, assumption))
    options = model.sampling.options() if model.is_sampled else {}
    call = call_text("cj.mvnormal", DATA, columns=model.names, prior=model.given_prior, **options)
    content = ReportContent(sentences, plots, checks, call)
    if isinstance(posterior, GibbsPosterior):
        return content.with_chains(posterior.convergence(model.columns))
    return content


def _far_rows(model: NormalModel, data: Any) -> Check:
    if data is None:
        return Check("Unusual rows", None, "Not checked, as the report was made without the data.")
    table = model.read(data)
    scored = mahalanobis(model, table, None)
    tails, count = scored["tail_probability"].to_numpy(), int((scored["observed"] > 0).sum())
    rare, expected = int((tails < _RARE).sum()), _RARE * count
    text = (
        f"{rare:,} of {counted(count, 'row')} lie further out than {1 - _RARE:.0%} of new rows should, "
        f"where about {expected:,.1f} would by chance."
    )
    apart = np.union1d(rows_apart(table.values), np.flatnonzero(tails < FALSE_ALARM / max(count, 1)))
    if len(apart):
        text += (
            f" Far apart from the rest, and bending the fit: {counted(len(apart), 'row')} "
            f"({listing((apart + 1).tolist(), 15)}, counting from 1)."
        )
    return Check(
        "Unusual rows", not len(apart) and rare <= 1.2 * expected + 3 * math.sqrt(expected) + 1, text
    )
