"""How odd each row is. A fitted row has pulled the fit its way, so it is scored without itself."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from conjugant.distributions import StudentT
from conjugant.errors import DataError, counted, warn
from conjugant.linalg import invert_upper
from conjugant.mcmc import Sampling
from conjugant.normal.model import NormalModel
from conjugant.normal.posteriors.base import NormalPosterior
from conjugant.normal.posteriors.conditionals import ConditionalBlock, Conditionals
from conjugant.normal.posteriors.default_prior import require_proper
from conjugant.normal.posteriors.draws import NormalDraws
from conjugant.normal.posteriors.exact import InverseWishartPosterior
from conjugant.normal.posteriors.sampled import GibbsPosterior
from conjugant.normal.reading import ModelledRows
from conjugant.normal.statistics import LEVERAGE_ROUNDING, Patterns
from conjugant.priors.normal import beliefs_of
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.parallel import in_threads, spans

if TYPE_CHECKING:
    import pandas as pd

# A row with this leverage holds so much of the spread in its direction that it may have shaped the prior too.
_INFLUENTIAL = 0.3
# A fitted row that lies very far out has a leverage this near 1, where a new row lands once in thousands.
_SURELY_FITTED = 1e-3
# A sampled fit is run again without each influential row whose tail is below this, at a bounded cost.
_SUSPECT, _MOST_REFITS, _REFIT_CELLS, _REFIT_DRAWS = 0.1, 10, 200_000, 400
# The tails cost as much as the distances, so threads share them, in runs that stay in cache.
_TAIL_ROWS = 2**14
_SERIES_DIMENSIONS = 100


class _Scores(NamedTuple):
    """Each row's squared distance (n,), under the `typical` covariance and as a `statistic`.

    That is the statistic of a t with `df` degrees of freedom, in so many `dimensions`.
    """

    typical: Floats
    statistic: Floats
    df: Floats
    dimensions: Integers

    def tails(self) -> Floats:
        if np.isinf(self.df).all():
            tails = special.chdtrc(self.dimensions, self.statistic)
        elif not np.ptp(self.df) and not np.ptp(self.dimensions) and self.dimensions[0] <= _SERIES_DIMENSIONS:
            tails = _tails_by_series(self.statistic, float(self.df[0]), int(self.dimensions[0]))
        else:
            tails = special.fdtrc(self.dimensions, self.df, self.statistic / np.maximum(self.dimensions, 1))
        return np.where(self.dimensions > 0, tails, 1.0)


def _tails_by_series(statistics: Floats, df: float, dimensions: int) -> Floats:
    """Return the tails of an F distribution at `statistics` / `dimensions`, in a tenth of SciPy's time.

    Two more dimensions add one term to the tail, and each term is a multiple of the one before.
    """
    half, first = df / 2, dimensions % 2 / 2
    with np.errstate(divide="ignore"):
        share = 1 / (1 + df / statistics)
    term = np.exp(-half * np.log1p(statistics / df))
    tails = np.zeros(len(statistics))
    if dimensions % 2:
        tails = 2 * StudentT(0.0, 1.0, df).sf(np.sqrt(statistics))
        term *= np.sqrt(share) * (special.poch(half, 0.5) / special.gamma(1.5))
    for order in range(dimensions // 2):
        tails += term
        term *= share * ((half + first + order) / (first + order + 1))
    return np.minimum(tails, 1.0)


def mahalanobis(model: NormalModel, table: ModelledRows, fitted: bool | None) -> "pd.DataFrame":
    """Return `distance, tail_probability, observed` for each row, from its observed cells.

    `fitted` says whether the rows are among the fit's. None leaves that to the rows and the statistics.
    """
    import pandas as pd

    posterior, values, present = model.posterior, table.values, ~np.isnan(table.values)
    scores, mean_share = _scores(posterior, values), _mean_share(posterior)
    # The share of the spread in its own direction that a row would account for, were it among the fitted.
    leverages = scores.statistic / scores.df * ((1 + mean_share) / max(1 - mean_share, 1e-300))
    if fitted is None:
        is_fitted = _fitted_rows(model.statistics, values, leverages)
    else:
        is_fitted = np.full(len(values), bool(fitted))
    is_sampled = isinstance(posterior, GibbsPosterior)
    distances, tails = np.empty((2, len(values)))

    def finish(span: slice) -> None:
        # A sampled fit's leverages are rough, and must not pass for certainty.
        capped = np.minimum(leverages[span], 0.95 if is_sampled else 1.0)
        judged = _left_out(_Scores._make(part[span] for part in scores), capped, mean_share, is_fitted[span])
        distances[span], tails[span] = np.sqrt(judged.typical), judged.tails()

    in_threads(finish, spans(0, len(values), _TAIL_ROWS))
    if is_sampled:
        suspects = np.flatnonzero(is_fitted & (leverages > _INFLUENTIAL) & (tails < _SUSPECT))
        most = min(_MOST_REFITS, _REFIT_CELLS // values.shape[1] ** 2 + 1)
        for row in suspects[np.argsort(-leverages[suspects])][:most]:
            with suppress(DataError):
                distances[row], tails[row] = _refitted(model, values[row])

    if posterior.unidentified.any():
        unknown = (present @ posterior.unidentified & present).any(axis=1)
        distances[unknown] = tails[unknown] = np.nan
        if count := unknown.sum():
            warn(f"The distance is NaN for {counted(count, 'row')} with columns the fit never saw together.")
    impossible = _leave_a_constant(posterior, values)
    distances[impossible], tails[impossible] = np.inf, 0.0
    answers = {
        "distance": distances,
        "tail_probability": tails,
        "observed": np.einsum("ij->i", present, dtype=np.intp),
    }
    return pd.DataFrame(answers, index=table.index, copy=False)


def _scores(posterior: NormalPosterior, values: Floats) -> _Scores:
    """Return the scores of `values` (n, p) as new rows."""
    predictive, size = posterior.predictive, len(values)
    both = NormalDraws(
        np.tile(predictive.location, (2, 1)), np.array([posterior.typical_factor, predictive.factor])
    )
    given = Conditionals(posterior.varying_part(values), both)
    scores = _Scores(
        np.zeros(size), np.zeros(size), np.full(size, float(predictive.df)), np.zeros(size, np.intp)
    )

    def work(block: ConditionalBlock) -> None:
        if not (count := predictive.dimension - block.columns.shape[1]):
            return
        typical, squares = given.squared_distances(block)
        if isinstance(posterior, GibbsPosterior):
            # A row is judged by the certainty about its own columns, which holes may make very unequal.
            doubts = 1 / posterior.column_dfs
            scores.df[block.rows] = df = count / (doubts.sum() - doubts[block.columns].sum(axis=1))
            squares *= (1 - 2 / predictive.df) / (1 - 2 / df)
        scores.typical[block.rows], scores.statistic[block.rows] = typical, squares
        scores.dimensions[block.rows] = count

    given.map(work, complete=True)
    return scores


def _leave_a_constant(posterior: NormalPosterior, values: Floats) -> Booleans:
    """Return which rows (n,) have another value in a column that never varied."""
    if posterior.varying.all():
        return np.zeros(len(values), bool)
    cells, constants = values[:, ~posterior.varying], posterior.mean[~posterior.varying]
    same = np.isclose(cells, constants, rtol=1e-14, atol=0) | np.isnan(cells)
    # Either side may have been stored as float32.
    with np.errstate(over="ignore"):
        same |= (cells.astype(np.float32) == constants) | (cells == constants.astype(np.float32))
    return np.asarray(~same.all(axis=1))


def _mean_share(posterior: NormalPosterior) -> float:
    """Return the share that one row has in the means: 1/n under a flat prior, and 0 where they are known."""
    if isinstance(posterior, InverseWishartPosterior):
        return 1 / posterior.weight
    inverse = invert_upper(posterior.typical_factor)
    cov = posterior.cov[np.ix_(posterior.varying, posterior.varying)]
    return float(((cov @ inverse) * inverse).sum() / len(inverse))


def _left_out(scores: _Scores, leverages: Floats, mean_share: float, chosen: Booleans) -> _Scores:
    """Return the scores, with each `chosen` row taken out of a normal-inverse-Wishart posterior."""
    # With one degree of freedom, or one row, nothing would be left to judge by.
    chosen = chosen & (scores.df > 1) & (mean_share < 1)
    if not chosen.any():
        return scores
    with np.errstate(divide="ignore", invalid="ignore"):
        # A closed form gives all rows one df, which saves most of the passes over them.
        df, slack = scores.df[:1] if (scores.df == scores.df[0]).all() else scores.df, 1 - leverages
        typical = scores.typical / slack * (np.where(df > 3, 1 - 1 / (df - 2), 1) / (1 - mean_share) ** 2)
        statistic = scores.statistic / slack * ((1 - 1 / df) * (1 + mean_share) / (1 - mean_share))
    if not chosen.all():
        typical = np.where(chosen, typical, scores.typical)
        statistic = np.where(chosen, statistic, scores.statistic)
    return _Scores(typical, statistic, scores.df - chosen, scores.dimensions)


def _refitted(model: NormalModel, row: Floats) -> tuple[float, float]:
    """Return the distance and the tail of a fitted `row` (p,), from a short run of the sampler without it."""
    patterns = model.statistics.without(row)
    require_proper(model.prior, patterns, model.columns)
    sampling = Sampling(_REFIT_DRAWS, 1, model.sampling.seed)
    posterior = GibbsPosterior(beliefs_of(model.prior, model.columns), patterns, sampling)
    if _leave_a_constant(posterior, row[None])[0]:
        return math.inf, 0.0
    scores = _scores(posterior, row[None])
    return math.sqrt(scores.typical[0]), float(scores.tails()[0])


def _fitted_rows(patterns: Patterns, values: Floats, leverages: Floats) -> Booleans:
    """Return which of `values` (n, p) the statistics show to be among their rows."""
    known = np.full(len(values), _are_all_rows(patterns, values))
    if not known.any() and len(rows := np.flatnonzero(leverages > _INFLUENTIAL)):
        slack = 1 - patterns.leverages(values[rows])
        known[rows] = (slack > -LEVERAGE_ROUNDING) & (slack < _SURELY_FITTED)
    return known


def _are_all_rows(patterns: Patterns, values: Floats) -> bool:
    """Return whether `values` (n, p) are the rows behind the statistics, in any order."""
    if len(values) < patterns.count - patterns.blank_count:
        return False

    def totals(span: slice) -> Floats:
        """Return the count and the sum (2, p) of each column's observed cells."""
        block, ones = values[span], np.ones(span.stop - span.start)
        if not np.isnan(sums := ones @ block).any():
            return np.array([np.full(len(sums), len(block)), sums])
        holes, zeroed = np.flatnonzero(np.isnan(block)), block.copy()
        zeroed.ravel()[holes] = 0.0
        return np.array([len(block) - np.bincount(holes % len(sums), minlength=len(sums)), ones @ zeroed])

    counts, sums = sum(in_threads(totals, spans(0, len(values), _TAIL_ROWS)), np.zeros((2, values.shape[1])))
    return patterns.has_means(counts.astype(np.intp), sums / np.maximum(counts, 1))
