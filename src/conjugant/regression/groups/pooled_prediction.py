"""Predictions from a pooled fit: for each row, a mixture of normals over the draws."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from conjugant import limits
from conjugant.arrays import Floats
from conjugant.design.bases import Localised
from conjugant.design.cleaning import take_rows
from conjugant.distributions import Distribution, StudentT, tail_of
from conjugant.distributions.base import Values
from conjugant.distributions.mixture import Mixture
from conjugant.parallel import in_threads, spans
from conjugant.randomness import generator_from
from conjugant.regression.groups.prediction import encode
from conjugant.regression.prediction import (
    Note,
    Target,
    forecast_batch,
    noise_shares,
    noted_frame,
    warn_of_gaps,
)
from conjugant.tables import Source

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.groups.hierarchical_fit import HierarchicalFit

_COMPONENTS = 1000
_BLOCK_ROWS = 32
# This share of the regression function's variance smooths its draws, so that the mixture has a density.
_SMOOTHING = 0.1
_NEW_GROUP = "new group"


class _Normal(StudentT):
    """Several times quicker than a t with infinite degrees of freedom."""

    def __init__(self, location: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(location, scale, np.inf)

    def cdf(self, value: ArrayLike) -> Values:
        return special.ndtr((value - self.location) / self.scale)

    def sf(self, value: ArrayLike) -> Values:
        return special.ndtr((self.location - value) / self.scale)

    def logpdf(self, value: ArrayLike) -> Values:
        return -(((value - self.location) / self.scale) ** 2) / 2 - np.log(
            self.scale * math.sqrt(2 * math.pi)
        )


class _Rows:
    """New rows: their `features` (n, p), `groups` (-1 if new), notes, and shares of the noise variance."""

    def __init__(
        self, fit: "HierarchicalFit", source: Source, group: int | None, target: Target, weights: Any
    ) -> None:
        parts: list[tuple[Any, ...]] = [
            (np.zeros((0, len(fit.names))), np.zeros(0, np.intp), np.zeros(0, np.int8), [])
        ]
        localised = any(isinstance(variable.basis, Localised) for variable in fit.design.variables)
        for count, complete, batch, located in fit.located_batches(source, group):
            features, groups = np.full((count, len(fit.names)), np.nan), np.zeros(count, np.intp)
            notes, beyond = np.full(count, Note.MISSING_INPUT, np.int8), np.zeros(count)
            (features[complete], notes[complete]), groups[complete] = encode(fit, batch), located
            if localised and len(remote := np.flatnonzero(notes[complete] == Note.EXTRAPOLATED)):
                beyond[complete[remote]] = forecast_batch(fit.ungrouped, take_rows(batch, remote)).beyond
            features[notes > Note.EXTRAPOLATED] = np.nan
            parts.append((features, groups, notes, beyond))
        self.features, self.groups, self.notes, self._beyond = map(np.concatenate, zip(*parts, strict=True))
        self._noise = np.broadcast_to(noise_shares(target, weights, len(self.notes)), len(self.notes))
        warn_of_gaps(None, self.notes)

        self._draws = draws = fit.posterior
        self._step = math.ceil(draws.noise_df.size / _COMPONENTS)
        df, fresh = self._thin(draws.noise_df), generator_from(fit.run.seed)
        self._fresh = self._thin(draws.population[-1]) ** 2 * (
            1.0 if fit.noise == "shared" else df / fresh.chisquare(df)
        )
        self.weights = np.full(len(df), 1 / len(df))

    def _thin(self, draws: Floats) -> Floats:
        return draws.reshape(*draws.shape[:-2], -1)[..., :: self._step]

    def blocks(self) -> list[slice]:
        """Runs of rows whose draws stay in cache."""
        return spans(0, len(self.notes), _BLOCK_ROWS) or [slice(0, 0)]

    def components(self, span: slice) -> tuple[Floats, Floats]:
        """Some rows' locations and scales (m, K). All draws give the locations their mean and variance."""
        features, groups, draws = self.features[span], self.groups[span], self._draws
        values, variance = (
            np.empty((len(groups), draws.noise_df.size)),
            np.empty((len(groups), len(self.weights))),
        )
        for row, (feature, group, noise) in enumerate(zip(features, groups, self._noise[span], strict=True)):
            source = draws.population if group < 0 else draws.groups[group]
            values[row] = feature @ source[:-1].reshape(len(feature), -1)
            variance[row] = noise * (self._fresh if group < 0 else self._thin(source[-1]) ** 2)
        between = np.einsum("np,pkd->nkd", features[groups < 0], self._thin(draws.root))
        variance[groups < 0] += (between * between).sum(axis=1)
        mean, spread, few = values.mean(axis=1), values.var(axis=1), values[:, :: self._step]
        stretch = np.sqrt((1 - _SMOOTHING) * spread / np.maximum(few.var(axis=1), 1e-300))
        location = mean[:, None] + stretch[:, None] * (few - few.mean(axis=1, keepdims=True))
        return location, np.sqrt(variance + (_SMOOTHING * spread + self._beyond[span])[:, None])

    def distribution(self, location: Floats, scale: Floats) -> Distribution:
        """The mixtures with these components."""
        return Mixture(_Normal, self.weights, location, scale, alike=0.01)


def predict_pooled(
    fit: "HierarchicalFit", source: Source, group: int | None, level: float, target: Target, weights: Any
) -> "pd.DataFrame":
    """The table of predictions, for rows of the given `group`, or of the groups that they name."""
    tail_of(level)
    rows = _Rows(fit, source, group, target, weights)
    parts = list(
        in_threads(lambda span: rows.distribution(*rows.components(span)).summary(level), rows.blocks())
    )
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    table = noted_frame(columns, rows.notes, source.index)
    new = (rows.groups < 0) & (rows.notes <= Note.EXTRAPOLATED)
    return table.assign(note=table["note"].cat.add_categories(_NEW_GROUP).mask(new, _NEW_GROUP).array)


def predictive_pooled(
    fit: "HierarchicalFit", source: Source, group: int | None, target: Target, weights: Any
) -> Distribution:
    """The distributions behind that table."""
    rows = _Rows(fit, source, group, target, weights)
    size, advice = 4 * len(rows.notes) * len(rows.weights), "Ask about fewer rows at a time, or use predict."
    limits.enforce(size, limits.DRAW_CELLS, "The size of the predictive distributions", advice)
    return rows.distribution(
        *map(np.concatenate, zip(*in_threads(rows.components, rows.blocks()), strict=True))
    )
