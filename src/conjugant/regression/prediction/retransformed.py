"""Predictions of y from a model of `log(y)` or `sqrt(y)`, under any posterior."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from conjugant.distributions import tail_of
from conjugant.errors import UndefinedError
from conjugant.expressions import Name
from conjugant.regression.model import Model
from conjugant.regression.posteriors import Posterior
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.posteriors.pooled import PooledPosterior
from conjugant.regression.posteriors.protocol import rows_by_group
from conjugant.regression.prediction.retransformation import Retransformation
from conjugant.regression.terms import POPULATION, Features
from conjugant.support.arrays import Floats, rows_of
from conjugant.support.parallel import spans

_ADVICE = "Leave scale unset, to predict on the model's own."
_BLOCK_ROWS = 256


def undoing(model: Model) -> Retransformation | None:
    """Return what undoes a model's response, or None if there is nothing to undo."""
    modelled = model.design.response
    if modelled.column or (model.likelihood and model.likelihood.is_count):
        return None
    undone = Retransformation.of(model, _ADVICE)
    if not isinstance(undone.response, Name) or model.likelihood:
        raise UndefinedError(f"{modelled.name} cannot be undone in this model. {_ADVICE}")
    return undone


@dataclass(frozen=True)
class Retransformed:
    """Answers for the response of a `posterior`'s rows. For the `population`, each is of a new level."""

    undone: Retransformation
    posterior: Posterior
    population: bool = False

    def intervals(
        self, features: Features, noise: Any, extra: Any, level: float, of_mean: bool
    ) -> dict[str, Floats]:
        """Return the `COLUMNS` (m,) and the `median` of some rows' responses, or `of_mean` of their means.

        Under a logarithm no posterior mean exists, since the noise's variance has too long a tail. So `mean`
        is the mean response at the centre of the curve and at the median of each variance.
        """
        posterior, undone = self.posterior, self.undone
        if isinstance(posterior, PooledPosterior):
            groups = np.full(len(features), len(posterior.groups)) if self.population else features.groups
            features = posterior.with_effects(replace(features, groups=groups))
            posterior = posterior.multilevel
        curve = posterior.intervals(features, 0.0, extra, level)
        whole = posterior.intervals(features, noise, extra, level) if np.any(noise) else curve
        centre, spread = curve["mean"], whole["sd"] ** 2
        # The difference holds each row's weight, and its group's own noise.
        with np.errstate(invalid="ignore"):
            within = np.maximum(spread - curve["sd"] ** 2, 0) * _noise_shares(posterior, features, level)
        between = _between_levels(posterior, features)
        columns = {"mean": undone.mean(centre, within[1] + between), "median": undone.quantile(centre)}
        if not of_mean:
            ends, sd = [undone.quantile(whole[end]) for end in ("lower", "upper")], undone.sd(centre, spread)
        elif self.population and isinstance(posterior, SampledPosterior):
            ends, sd = self._population_interval(posterior, features, noise, level)
        else:
            ends, sd = self._mean_interval(curve, within)
        return {**columns, "sd": sd, "lower": np.minimum(*ends), "upper": np.maximum(*ends)}

    def _population_interval(
        self, posterior: SampledPosterior, features: Features, noise: Any, level: float
    ) -> tuple[list[Floats], Floats]:
        """Return the ends and the sd of the mean over all levels, from the sampler's draws."""
        columns, chosen, tail = np.empty((4, len(features))), posterior.usable_draws(features), tail_of(level)
        for span in spans(0, len(features), _BLOCK_ROWS):
            rows = features.take(span)
            centres, variances = posterior.normals(rows, chosen)
            variances += np.reshape(rows_of(noise, span), (-1, 1)) * posterior.noise_sds(rows, chosen) ** 2
            means = np.where(
                posterior.identifies(rows)[:, None], self.undone.mean(centres, variances), np.nan
            )
            columns[:, span] = np.quantile(means, [tail, 1 - tail, *special.ndtr([-1, 1])], axis=1)
        return list(columns[:2]), (columns[3] - columns[2]) / 2

    def _mean_interval(self, curve: dict[str, Floats], variance: Floats) -> tuple[list[Floats], Floats]:
        """Return the ends and the sd of the mean. `variance` (3, m) is the noise's, between its ends.

        The doubts about the curve and the noise add in squares on each side, as in Zou, Taleban and Huo
        (2009). They do so on the scale where the two parts add: that of the logarithm, or of the square.
        """
        undone = self.undone
        points = np.sort([undone.first(curve[name]) for name in ("lower", "mean", "upper")], axis=0)
        points = np.maximum(points, 0) ** 2 if undone.curve == "square" else points
        share = undone.first.slope**2 * {"exp": 0.5, "square": 1.0, None: 0.0}[undone.curve]
        parts = np.array([points, share * variance] if share else [points])
        middle, (below, above) = parts[:, 1].sum(axis=0), np.linalg.norm(np.diff(parts, axis=1), axis=0)
        with np.errstate(over="ignore", invalid="ignore"):
            ends = [middle - below, middle + above]
            ends = [undone.last(np.exp(end) if undone.curve == "exp" else end) for end in ends]
            widening = np.abs(ends[1] - ends[0]) / (curve["upper"] - curve["lower"])
        return ends, np.where(curve["sd"] == 0, 0.0, curve["sd"] * widening)


def _noise_shares(posterior: Posterior, features: Features, level: float) -> Floats:
    """Return the noise variance's lower end, median and upper end (3, m), as shares of its mean."""
    shares = np.ones((3, len(features)))
    if posterior.known_noise:
        return shares
    try:
        noise_sd = posterior.noise_sd
    except UndefinedError:  # Each group has a mixture of its own.
        for group, places in rows_by_group(np.asarray(features.groups)):
            shares[:, places] = _noise_shares(posterior.of_group(group), features.take(places), level)
        return shares
    (lower, upper), mean = noise_sd.interval(level), noise_sd.mean() ** 2 + noise_sd.var()
    with np.errstate(invalid="ignore"):
        for row, sd in zip(shares, (lower, noise_sd.median(), upper), strict=True):
            row[:] = rows_of(np.where(mean == 0, 1.0, sd**2 / mean)[()], features.groups)
    return shares


def _between_levels(posterior: Posterior, features: Features) -> Floats:
    """Return the median (m,) of the variance that the rows' new levels add."""
    variances = np.zeros(len(features))
    if not isinstance(posterior, SampledPosterior) or not features.effects:
        return variances
    effects = {
        number: part._replace(
            codes=np.where(part.codes >= posterior.structure.effects[number].levels, part.codes, POPULATION)
        )
        for number, part in features.effects.items()
    }
    new = np.flatnonzero(np.any([part.codes != POPULATION for part in effects.values()], axis=0))
    rows, chosen = replace(features, effects=effects), posterior.usable_draws(features)
    for span in spans(0, len(new), _BLOCK_ROWS):
        draws = posterior.normals(rows.take(new[span]), chosen)[1]
        variances[new[span]] = np.median(draws, axis=1)
    return variances
