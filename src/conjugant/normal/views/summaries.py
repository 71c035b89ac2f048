"""A fit's posterior as labelled tables."""

from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from conjugant.distributions import tail_of
from conjugant.distributions.factors import principal_axes
from conjugant.distributions.simulated import SimulatedArray
from conjugant.errors import UndefinedError, listing, warn
from conjugant.fit import draw_count
from conjugant.linalg import squared_norms
from conjugant.normal.model import NormalModel
from conjugant.normal.posteriors.base import NormalPosterior, Target
from conjugant.normal.posteriors.draws import quantity_names
from conjugant.normal.posteriors.exact import ExactNormalPosterior
from conjugant.normal.posteriors.sampled import GibbsPosterior
from conjugant.normal.views.expressions import check_target
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.parallel import in_threads, spans

if TYPE_CHECKING:
    import pandas as pd

_AXES_DRAWS, _BLOCK_CELLS = 4000, 4_000_000


def summary(model: NormalModel, level: float) -> "pd.DataFrame":
    """Return one row for each column's mean."""
    import pandas as pd

    posterior, width = model.posterior, len(model.columns)
    columns = posterior.means().summary(level)
    columns["column_sd"] = posterior.sds().mean()
    columns["missing"] = model.statistics.count - model.statistics.together.diagonal()
    if isinstance(posterior, GibbsPosterior):
        columns["mean"] = posterior.mean
        columns |= {name: values[:width] for name, values in posterior.diagnostics._asdict().items()}
    return pd.DataFrame(columns, index=pd.Index(model.columns, name="column"))


def pairs_text(model: NormalModel, marked: Booleans) -> str:
    """Return the pairs of columns that are `marked` (p, p), in words."""
    return listing(
        [f"{model.columns[one]} and {model.columns[other]}" for one, other in np.argwhere(np.triu(marked))]
    )


def _warn_of_nans(model: NormalModel, values: Floats, what: str) -> None:
    reasons, posterior = [], model.posterior
    if not np.isnan(values).any():
        return
    if pairs := pairs_text(model, posterior.unidentified):
        reasons.append(f"they are not identified where columns are never observed together ({pairs})")
    if constants := list(compress(model.columns, ~posterior.varying)):
        reasons.append(f"constant columns have no correlations ({listing(constants)})")
    warn(f"There is NaN among the {what}: {'; '.join(reasons) or 'so few rows give them no mean'}.")


def square(model: NormalModel, matrix: Floats, what: str) -> "pd.DataFrame":
    """Return a matrix (p, p) with the columns' names, and a warning of any entries that are not answers."""
    import pandas as pd

    _warn_of_nans(model, matrix, what)
    return pd.DataFrame(matrix, index=model.names, columns=model.names)


def correlation_matrix(posterior: NormalPosterior) -> Floats:
    """Return the posterior mean (p, p) of the correlations, with NaN for each that it does not have."""
    matrix = np.diag(np.where(posterior.varying, 1.0, np.nan))
    first, second = np.triu_indices(len(matrix), 1)
    matrix[first, second] = matrix[second, first] = posterior.correlations(first, second).mean()
    return matrix


def strongest_pairs(matrix: Floats) -> Integers:
    """Return the pairs of columns (k, 2) that have a correlation in `matrix`, the strongest first."""
    pairs = np.argwhere(np.triu(~np.isnan(matrix), 1))
    return pairs[np.argsort(-np.abs(matrix[*pairs.T]).round(9), kind="stable")]


def correlations(model: NormalModel, level: float) -> "pd.DataFrame":
    """Return one row for each pair of columns that vary."""
    import pandas as pd

    varying, names = model.posterior.varying, np.array(model.columns, object)
    first, second = np.nonzero(np.triu(varying & varying[:, None], 1))
    columns = model.posterior.correlations(first, second).summary(level)
    _warn_of_nans(model, columns["mean"], "correlations")
    index = pd.MultiIndex.from_arrays([names[first], names[second]], names=["first", "second"])
    return pd.DataFrame({**columns, "rows": model.statistics.together[first, second]}, index=index)


def sampled_posterior(model: NormalModel) -> GibbsPosterior:
    """Return the posterior, for questions about its chains."""
    if not isinstance(model.posterior, GibbsPosterior):
        raise UndefinedError("This fit is exact, in closed form, so it has no chains to look at.")
    return model.posterior


def diagnostics(model: NormalModel) -> "pd.DataFrame":
    """Return one row for each mean, sd and correlation."""
    import pandas as pd

    index = pd.Index(quantity_names(model.columns), name="quantity")
    return pd.DataFrame(sampled_posterior(model).diagnostics._asdict(), index=index)


def sample(model: NormalModel, n: int, target: Target, generator: np.random.Generator) -> "pd.DataFrame":
    """Return joint draws of the unknowns, or new rows."""
    import pandas as pd

    check_target(target)
    width = len(model.columns)
    n = draw_count(n, width**2 if target == "mean" else width)
    if target == "mean":
        defined = np.append(
            np.ones(2 * width, bool), model.posterior.has_correlation[np.triu_indices(width, 1)]
        )
        draws = model.posterior.draw(n, generator, np.arange(width))
        return pd.DataFrame(draws.quantities().T, columns=quantity_names(model.columns)).loc[:, defined]
    if isinstance(model.posterior, ExactNormalPosterior):
        return pd.DataFrame(model.posterior.predictive.rvs(n, generator), columns=model.names, copy=False)
    rows = np.empty((n, width))
    for span in spans(0, n, _BLOCK_CELLS // width**2 + 1):
        mean, factor = model.posterior.draw(span.stop - span.start, generator, np.arange(width))
        rows[span] = mean + (generator.standard_normal((len(mean), 1, factor.shape[1])) @ factor)[:, 0]
    return pd.DataFrame(rows, columns=model.names)


def axes(
    model: NormalModel, level: float, standardize: bool, generator: np.random.Generator
) -> "pd.DataFrame":
    """Return one row for each principal axis of the columns that vary."""
    import pandas as pd

    tail_of(level)
    posterior, varying = model.posterior, np.flatnonzero(model.posterior.varying)
    count = int(np.clip(_BLOCK_CELLS // len(varying) ** 2, 400, _AXES_DRAWS))
    if isinstance(posterior, GibbsPosterior):
        factors = posterior.spaced(count).factor
    else:
        factors = posterior.draw(count, generator, varying).factor
    typical = posterior.typical_factor
    if standardize:
        factors, typical = (
            factor / np.sqrt(squared_norms(factor.mT))[..., None, :] for factor in (factors, typical)
        )
    parts = in_threads(principal_axes, [factors[span] for span in spans(0, len(factors), count // 4)])
    lengths, turned = (np.concatenate(pieces) for pieces in zip(*parts, strict=True))
    directions = principal_axes(typical)[1]
    shares = SimulatedArray(lengths**2 / squared_norms(lengths)[:, None])
    cosines = np.minimum(np.abs((turned * directions).sum(axis=-1)), 1)
    columns = SimulatedArray(lengths).summary(level) | {"share": shares.mean()}
    columns["share_lower"], columns["share_upper"] = shares.interval(level)
    columns["angle"] = np.quantile(np.degrees(np.arccos(cosines)), level, axis=0)
    for position, loadings in zip(varying, directions.T, strict=True):
        name = model.columns[position]
        while name in columns:
            name += "_"
        columns[name] = loadings
    table = pd.DataFrame(columns, index=pd.RangeIndex(1, len(varying) + 1, name="axis"))
    # Every axis depends on every covariance.
    table = table * np.nan if posterior.unidentified.any() else table
    _warn_of_nans(model, table.to_numpy(), "axes")
    return table
