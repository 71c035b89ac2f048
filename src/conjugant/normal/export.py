"""A multivariate normal in a report, and in ArviZ."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import counted, listing
from conjugant.fit import draw_count
from conjugant.linalg import log_determinant
from conjugant.normal.conditionals import Block, Conditionals
from conjugant.normal.distances import mahalanobis
from conjugant.normal.draws import Draws
from conjugant.normal.gibbs import SampledPosterior
from conjugant.normal.outliers import FALSE_ALARM, rows_apart
from conjugant.normal.summaries import correlation_matrix, strongest_pairs
from conjugant.presentation.export import (
    DATA,
    MOST_SENTENCES,
    Check,
    Observations,
    Quantity,
    ReportContent,
    Trace,
    call_text,
    check_likelihood_size,
    rest_sentence,
    span_text,
)
from conjugant.presentation.printing import Description
from conjugant.support.arrays import Floats

if TYPE_CHECKING:
    from conjugant.normal.fit import NormalFit

_MOST_CORRELATIONS = 3
_RARE = 0.01


def account(fit: "NormalFit", description: Description, data: Any) -> ReportContent:
    """The means and the strongest correlations, the sampler's health, and rows that lie far out."""
    table, level, posterior = description.table, description.level, fit.posterior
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
            f"{fit.columns[first]} and {fit.columns[second]} {link}: their correlation is {size}."
        )

    plots = {}
    if posterior.varying.any():
        plots["pairs"] = "Where the model expects rows to fall" + (
            ", with the data." if data is not None else "."
        )
    if len(pairs):
        plots["correlations"] = "The correlations, with their intervals."
    checks = [_far_rows(fit, data)]
    if fit.statistics.has_holes:
        plots["holes"] = "Which cells are missing together."
        assumption = (
            "They are taken as missing at random, given the observed cells. The data cannot show that."
        )
        checks.append(Check("Missing cells", None, assumption))
    options = fit.sampling.options() if fit.is_sampled else {}
    call = call_text("cj.mvnormal", DATA, columns=fit.names, prior=fit.given_prior, **options)
    made = ReportContent(sentences, plots, checks, call)
    return (
        made.with_chains(posterior.convergence(fit.columns))
        if isinstance(posterior, SampledPosterior)
        else made
    )


def _far_rows(fit: "NormalFit", data: Any) -> Check:
    if data is None:
        return Check("Unusual rows", None, "Not checked, as the report was made without the data.")
    table = fit.read(data)
    scored = mahalanobis(fit, table, None)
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


def trace(fit: "NormalFit", data: Any, count: int, generator: np.random.Generator) -> Trace:
    """`means`, `sds` and `correlations`; and the log density of each row's observed cells."""
    posterior, width, chains = fit.posterior, len(fit.columns), None
    if isinstance(posterior, SampledPosterior):
        draws, chains = posterior.draws.flat(), posterior.chains
    else:
        check_likelihood_size(count, width**2)
        draws = posterior.draw(draw_count(count, width), generator, np.arange(width))
    means, sds, correlations = np.split(draws.quantities().T, [width, 2 * width], axis=1)
    first, second = np.triu_indices(width, 1)
    kept = posterior.has_correlation[first, second]
    pairs = [
        f"{fit.columns[one]}, {fit.columns[other]}"
        for one, other in zip(first[kept], second[kept], strict=True)
    ]
    columns = {"column": fit.columns}
    quantities = {"means": Quantity(means, columns), "sds": Quantity(sds, columns)}
    if pairs:
        quantities["correlations"] = Quantity(correlations[:, kept], {"pair": pairs})
    if data is None:
        return Trace(quantities, chains=chains)
    table, varying = fit.read(data), np.flatnonzero(posterior.varying)
    used = ~np.isnan(table.values[:, varying]).all(axis=1)
    check_likelihood_size(len(means), used.sum())
    densities = _log_densities(table.values[used][:, varying], draws.select(varying))
    labels = np.flatnonzero(used)
    return Trace(
        quantities, Observations("cells", densities, Quantity(table.values[used], columns), labels), chains
    )


def _log_densities(values: Floats, draws: Draws) -> Floats:
    """(draws, n) of rows (n, p) with holes, each under the marginal of the columns that it has."""
    given, densities = Conditionals(values, draws), np.empty((len(draws.mean), len(values)))
    whole = log_determinant(draws.factor)[:, None]

    def work(block: Block) -> None:
        # A row's density is that of its observed cells times that of its holes, here at their mean.
        seen = values.shape[1] - block.columns.shape[1]
        volume = whole - log_determinant(block.root) + seen / 2 * math.log(2 * math.pi)
        densities[:, block.rows] = -given.squared_distances(block) / 2 - volume

    given.map(work, complete=True)
    return densities
