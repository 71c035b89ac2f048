"""Predictions from a pooled fit: for each row, a mixture of normals over the draws."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from conjugant.distributions import Distribution, Mixture, StudentT, tail_of
from conjugant.distributions.base import Values
from conjugant.linalg import squared_norms
from conjugant.regression.fit import RegressionFit
from conjugant.regression.groups.keys import Key
from conjugant.regression.groups.prediction import GroupPredictor, GroupRows, by_group
from conjugant.regression.new_rows import NewRows
from conjugant.regression.prediction import joined
from conjugant.regression.predictive import RowDraws
from conjugant.support import limits
from conjugant.support.arrays import Floats
from conjugant.support.parallel import spans
from conjugant.support.randomness import generator_from

if TYPE_CHECKING:
    from conjugant.regression.groups.hierarchical_fit import HierarchicalFit

_COMPONENTS = 1000
_BLOCK_ROWS = 32
# This share of the regression function's variance smooths its draws, so that the mixture has a density.
_SMOOTHING = 0.1


class _Normals(Mixture):
    """Equal mixtures of normals (n, K). They are near enough to one normal for that to start a quantile."""

    def __init__(self, location: Floats, scale: Floats) -> None:
        weights = np.full(location.shape[1], 1 / location.shape[1])
        super().__init__(partial(StudentT, df=np.inf), weights, location, scale, alike=0.01)

    def summary(self, level: float = 0.95) -> dict[str, Values]:
        location, scale, mean = self.components.location, self.components.scale, self.mean()
        gaps, wanted = location - mean[:, None], special.ndtri(tail_of(level))
        sd = np.sqrt((squared_norms(gaps) + squared_norms(scale)) / len(self.weights))
        # In units of the sd, single precision is ample.
        with np.errstate(all="ignore"):
            inverse, scores = (sd[:, None] / scale).astype(np.float32), (gaps / scale).astype(np.float32)
        ends = []
        for sign in (1, -1):
            # Newton's method on the normal score of the tail, which is almost linear.
            point, active = np.full(len(sd), wanted), np.flatnonzero(sd > 0)
            for _ in range(4):
                each = point[active, None].astype(np.float32) * inverse[active] - sign * scores[active]
                score = special.ndtri(special.ndtr(each).mean(axis=1, dtype=float))
                with np.errstate(all="ignore"):
                    slope = (np.exp(each * each * -0.5) * inverse[active]).mean(axis=1) * np.exp(score**2 / 2)
                    point[active] += (wanted - score) / slope
                if not len(active := active[~(np.abs(wanted - score) < 0.1)]):
                    break
            else:
                stubborn = _Normals(sign * gaps[active], scale[active])
                point[active] = stubborn.ppf(tail_of(level)) / sd[active]
            ends.append(mean + sign * point * sd)
        return {"mean": mean, "sd": sd, "lower": ends[0], "upper": ends[1]}


class PooledPredictor(GroupPredictor):
    """A group never seen is drawn from the population, with a fresh noise variance."""

    new_groups = True
    fit: "HierarchicalFit"

    def __init__(self, fit: "HierarchicalFit", group: int | None = None) -> None:
        super().__init__(fit, group)
        self._draws = draws = fit.posterior
        self._step = math.ceil(draws.noise_df.size / _COMPONENTS)
        df, fresh = self._thin(draws.noise_df), generator_from(fit.run.seed)
        spread = 1.0 if fit.noise == "shared" else df / fresh.chisquare(df)
        self._fresh = self._thin(draws.population[-1]) ** 2 * spread
        self._root = self._thin(draws.root).copy()

    def _thin(self, draws: Floats) -> Floats:
        return draws.reshape(*draws.shape[:-2], -1)[..., :: self._step]

    def regression(self, group: int) -> RegressionFit:
        return self.fit.ungrouped

    def blocks(self, rows: GroupRows) -> Sequence[Any]:
        order = np.argsort(rows.groups, kind="stable")
        return [order[span] for span in spans(0, len(order), _BLOCK_ROWS)]

    def block_distribution(self, rows: GroupRows) -> Distribution:
        shape = (len(rows.groups), len(self._fresh))
        advice = "Ask about fewer rows at a time, or use predict."
        limits.enforce(
            4 * math.prod(shape), limits.DRAW_CELLS, "The size of the predictive distributions", advice
        )
        location, variance = np.empty((2, *shape))
        for group, own in by_group(rows.groups):
            for span in spans(0, len(own), _BLOCK_ROWS):
                location[own[span]], variance[own[span]] = self._components(group, rows.take(own[span]))
        return _Normals(location, np.sqrt(variance))

    def draw_rows(self, batches: Sequence[NewRows], n: int, generator: np.random.Generator) -> RowDraws:
        """The rows of one new group share its coefficients and its noise."""
        features, groups, beyond = map(joined, zip(*map(self._dense, batches), strict=True))
        # New groups are numbered on from the fit's own.
        numbers: dict[Key | None, int] = {}
        keys = (
            rows.placed(rows.new_keys) if rows.new_keys is not None else [None] * len(rows.notes)
            for rows in batches
        )
        groups = groups.copy()
        for place, key in enumerate(chain.from_iterable(keys)):
            if groups[place] < 0:
                groups[place] = len(self.fit) + numbers.setdefault(key, len(numbers))

        draws, (means, noise_sd) = self._draws, np.empty((2, len(groups), n))
        chain_of, step_of = np.unravel_index(
            generator.integers(draws.noise_df.size, size=n), draws.noise_df.shape
        )
        root, df = draws.root[:, :, chain_of, step_of], draws.noise_df[chain_of, step_of]
        for group, places in by_group(groups):
            values = (draws.groups[group] if group < len(self.fit) else draws.population)[
                :, chain_of, step_of
            ]
            if group >= len(self.fit):
                values[:-1] += (root * generator.standard_normal(root.shape[1:])).sum(axis=1)
                if self.fit.noise != "shared":
                    values[-1] *= np.sqrt(df / generator.chisquare(df))
            remote = np.sqrt(beyond[places, None]) * generator.standard_normal(n)
            means[places], noise_sd[places] = features[places] @ values[:-1] + remote, values[-1]
        return RowDraws(means, noise_sd)

    def _components(self, group: int, rows: GroupRows) -> tuple[Floats, Floats]:
        """Locations and variances (m, K). All the draws give the locations their mean and variance."""
        draws = self._draws.population if group < 0 else self._draws.groups[group]
        values = rows.features @ draws[:-1].reshape(len(draws) - 1, -1)
        mean = values.mean(axis=1, keepdims=True)
        values -= mean
        spread, few = squared_norms(values) / values.shape[1], values[:, :: self._step]
        few = few - few.mean(axis=1, keepdims=True)
        few *= np.sqrt((1 - _SMOOTHING) * spread * few.shape[1] / (squared_norms(few) + 1e-300))[:, None]
        variance = rows.noise[:, None] * (self._fresh if group < 0 else self._thin(draws[-1]) ** 2)
        variance += (_SMOOTHING * spread + rows.beyond)[:, None]
        if group < 0:
            between = np.tensordot(rows.features, self._root, 1)
            variance += np.einsum("nkd,nkd->nd", between, between)
        return mean + few, variance
