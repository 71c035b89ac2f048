"""The coefficients and predictions of all the models together."""

from functools import cached_property
from typing import Any

import numpy as np

from conjugant.arrays import Floats, Integers
from conjugant.distributions import Distribution, Mixture, NoiseScale, StudentT
from conjugant.linalg import Solution, invert_upper, squared_norms
from conjugant.parallel import fold_threads, spans
from conjugant.regression.choosing.exploring import Explored
from conjugant.regression.choosing.scores import Scores
from conjugant.regression.choosing.space import Space
from conjugant.regression.posterior import Posterior, Projection
from conjugant.regression.problem import Frame

_NEGLIGIBLE = 1e-15
_TASK_MODELS = 2**14


class AveragedMoments:
    """The coefficients' exact `mean` and `variance` (p,) over all models, and `centre` in the frame."""

    def __init__(self, space: Space, scores: Scores, explored: Explored, frame: Frame) -> None:
        from conjugant.regression.choosing.compiled import accumulate

        numbers, width = np.flatnonzero(explored.probabilities > _NEGLIGIBLE), space.directions.shape[1]

        def work(span: slice) -> list[Any]:
            models, weights = explored.models(numbers[span]), explored.probabilities[numbers[span]]
            kept, kept_square, noise, spread = _shrinkage(space, scores, models)
            mean, square = np.zeros(width), np.zeros((width, width))
            factors = weights[:, None] * np.column_stack([kept, kept_square, spread / (space.df - 2)])
            accumulate(space.correlations, space.starts, space.most_columns, models, factors, mean, square)
            return [mean, square, weights @ noise / (space.df - 2)]

        def total(parts: Any) -> list[Any]:
            sums = next(parts)
            for part in parts:
                sums = [each + more for each, more in zip(sums, part, strict=True)]
            return list(sums)

        mean, square, noise = fold_threads(work, spans(0, len(numbers), _TASK_MODELS), total)
        self.centre = space.base + space.directions @ mean
        user = frame.unshift(np.column_stack([self.centre, space.directions, space.flat.root]))
        directions, flat = user[:, 1 : 1 + width], user[:, 1 + width :]
        between = ((directions @ (square - np.outer(mean, mean))) * directions).sum(axis=1)
        self.mean, self.variance = (
            user[:, 0],
            np.maximum(between, 0) + space.total * noise * squared_norms(flat),
        )


def _shrinkage(space: Space, scores: Scores, models: Any) -> tuple[Floats, Floats, Floats, Floats]:
    """Each model's posterior means of s = g/(1 + g), s², Q and sQ, for Q the misfit's share."""
    from conjugant.regression.choosing.compiled import measure

    sizes, shares = measure(space.correlations, space.starts, space.most_columns, scores.table.least, models)
    first, second = scores.retained(sizes, shares)
    misfit = shares + first * (1 - shares)
    return 1 - first, 1 - 2 * first + second, misfit, misfit - first * shares - second * (1 - shares)


def representatives(probabilities: Floats, most: int) -> tuple[Integers, Floats]:
    """At most `most` models, and weights under which they stand for all.

    The probable ones stand for themselves, and an even draw along the cumulative probability for the rest.
    """
    numbers = np.flatnonzero(probabilities > _NEGLIGIBLE)
    weights = probabilities[numbers]
    if len(numbers) > most:
        top = np.sort(np.partition(weights, -most)[-most:])[::-1]
        thresholds = (weights.sum() - np.cumsum(top) + top) / np.arange(most, 0, -1)
        threshold = thresholds[np.argmax(top <= thresholds)]
        # A fixed shuffle, since neighbouring numbers share most of their terms.
        order = np.argsort(numbers * 2654435761 % 2**32)
        steps = np.floor(np.cumsum(np.minimum(weights[order] / threshold, 1)) + 0.5)
        chosen = order[np.diff(steps, prepend=0) > 0]
        numbers, weights = numbers[chosen], np.maximum(weights[chosen], threshold)
    return numbers, weights / weights.sum()


class AveragedPosterior(Posterior):
    """A mixture over K representative models, each a Student t with its own exact mean and covariance.

    The root has each model's deviation from the overall centre, the flat directions, and each model's own.
    With `centre`, the deviations are moved so that the mixture has that exact mean.
    """

    def __init__(
        self,
        space: Space,
        scores: Scores,
        explored: Explored,
        frame: Frame,
        most: int,
        centre: Floats | None = None,
    ) -> None:
        numbers, self.weights = representatives(explored.probabilities, most)
        self.models = explored.models(numbers)
        kept, kept_square, misfit, spread = _shrinkage(space, scores, self.models)
        self.components, self.scales = (len(numbers),), np.sqrt(space.total * misfit / space.df)
        means, roots = [], []
        for number, model in enumerate(self.models):
            columns = np.flatnonzero(np.repeat(model, np.diff(space.starts)))
            inverse = invert_upper(
                np.asarray(np.linalg.cholesky(space.correlations[np.ix_(columns, columns)], upper=True))
            )
            root = space.directions[:, columns] @ inverse
            slopes = root @ (inverse.T @ space.correlations[columns, -1])
            means.append(space.base + kept[number] * slopes)
            # Doubt about g moves the coefficients along the line to zero.
            doubt = (
                np.sqrt(max(kept_square[number] - kept[number] ** 2, 0) * (1 - 2 / space.df))
                / self.scales[number]
            )
            roots.append(
                np.column_stack(
                    [root * np.sqrt(spread[number] / misfit[number] / space.total), doubt * slopes]
                )
            )
        average = self.weights @ np.array(means)
        self._flat = slice(1 + len(means), 1 + len(means) + space.flat.root.shape[1])
        self._edges = np.cumsum([0, *(each.shape[1] for each in roots)])
        root = np.hstack([(means - average).T, space.flat.root, *roots])
        solution = Solution(
            average if centre is None else centre, root, space.null, np.zeros(()), np.zeros((), np.intp)
        )
        super().__init__(solution, frame, np.array(space.df), np.array(self.weights @ self.scales), None)

    def projection(self, combined: Floats) -> Projection:
        own = combined[:, self._flat.stop : self._flat.stop + self._edges[-1]]
        leverage = (
            np.add.reduceat(own**2, self._edges[:-1], axis=1)
            + squared_norms(combined[:, self._flat])[:, None]
        )
        location = combined[:, :1] + combined[:, 1 : self._flat.start]
        null = squared_norms(combined[:, self._flat.stop + self._edges[-1] :])
        lost = (null > leverage.max(axis=1))[:, None]
        return Projection(np.where(lost, np.nan, location), np.where(lost, np.nan, leverage))

    def distribution(self, projection: Projection, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        scale = np.sqrt(
            self.scales**2 * (projection.leverage + np.asarray(noise)[..., None])
            + np.asarray(extra)[..., None]
        )
        return Mixture(StudentT, self.weights, projection.location, scale, self.df, alike=0.02)

    @cached_property
    def noise_sd(self) -> Distribution:
        return Mixture(NoiseScale, self.weights, self.df / 2, self.df / 2 * self.scales**2)

    def slabs(self, included: Floats) -> Distribution:
        """Each coefficient's distribution in the models that have it, which `included` (p, K) marks."""
        location, leverage = self.project()
        # A coefficient that no representative has gets a stand-in, which its tiny probability hides.
        weights = np.where(included.any(axis=1, keepdims=True), included, 1) * self.weights
        scale = np.where(included, self.scales * np.sqrt(leverage), 0)
        widest = scale.max(axis=1, keepdims=True)
        scale = np.where(included, scale, np.where(widest == 0, 1, widest))
        return Mixture(StudentT, weights / weights.sum(axis=1, keepdims=True), location, scale, self.df)
