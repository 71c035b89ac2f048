"""A multivariate normal's draws and log densities, for ArviZ."""

import math
from typing import Any

import numpy as np

from conjugant.fit import draw_count
from conjugant.linalg import log_determinant
from conjugant.normal.model import NormalModel
from conjugant.normal.posteriors.conditionals import ConditionalBlock, Conditionals
from conjugant.normal.posteriors.draws import NormalDraws
from conjugant.normal.posteriors.sampled import GibbsPosterior
from conjugant.presentation.export import Observations, Quantity, Trace, check_likelihood_size
from conjugant.support.arrays import Floats


def trace(model: NormalModel, data: Any, count: int, generator: np.random.Generator) -> Trace:
    """Return draws of the `means`, `sds` and `correlations`, and the log density of each row of `data`."""
    posterior, width, chains = model.posterior, len(model.columns), None
    if isinstance(posterior, GibbsPosterior):
        draws, chains = posterior.draws.flat(), posterior.chains
    else:
        check_likelihood_size(count, width**2)
        draws = posterior.draw(draw_count(count, width), generator, np.arange(width))
    means, sds, correlations = np.split(draws.quantities().T, [width, 2 * width], axis=1)
    first, second = np.triu_indices(width, 1)
    kept = posterior.has_correlation[first, second]
    pairs = [
        f"{model.columns[one]}, {model.columns[other]}"
        for one, other in zip(first[kept], second[kept], strict=True)
    ]
    columns = {"column": model.columns}
    quantities = {"means": Quantity(means, columns), "sds": Quantity(sds, columns)}
    if pairs:
        quantities["correlations"] = Quantity(correlations[:, kept], {"pair": pairs})
    if data is None:
        return Trace(quantities, chains=chains)
    table, varying = model.read(data), np.flatnonzero(posterior.varying)
    used = ~np.isnan(table.values[:, varying]).all(axis=1)
    check_likelihood_size(len(means), used.sum())
    densities = _log_densities(table.values[used][:, varying], draws.select(varying))
    labels = np.flatnonzero(used)
    return Trace(
        quantities, Observations("cells", densities, Quantity(table.values[used], columns), labels), chains
    )


def _log_densities(values: Floats, draws: NormalDraws) -> Floats:
    """Return the log densities (draws, n) of the observed cells of each row of `values` (n, p)."""
    given, densities = Conditionals(values, draws), np.empty((len(draws.mean), len(values)))
    whole = log_determinant(draws.factor)[:, None]

    def work(block: ConditionalBlock) -> None:
        # A row's density is that of its observed cells times that of its holes, here at their mean.
        seen = values.shape[1] - block.columns.shape[1]
        volume = whole - log_determinant(block.root) + seen / 2 * math.log(2 * math.pi)
        densities[:, block.rows] = -given.squared_distances(block) / 2 - volume

    given.map(work, complete=True)
    return densities
