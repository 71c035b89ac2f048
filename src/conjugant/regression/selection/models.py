"""The posterior over models, however it was explored, and the algebra that fits many models at once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from conjugant.linalg import invert_upper, squared_norms
from conjugant.regression.selection.candidates import CandidateTerms
from conjugant.regression.selection.scores import Scores
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.parallel import spans

# A row of 0s and 1s by term for each model.
Models: TypeAlias = NDArray[np.uint8]

# A column is collinear with the others when they leave less than this share of its variance.
COLLINEAR = 1e-11
NEGLIGIBLE = 1e-15
_BLOCK_CELLS = 2**19


class Sums(NamedTuple):
    """Over all models: the posterior `mean` (k,) and second moments `square` (k, k) of the space's
    coefficients, and the mean of the `noise` variance. The flat model's sum of squares is their unit."""

    mean: Floats
    square: Floats
    noise: float


@dataclass(frozen=True)
class Explored(ABC):
    """`inclusion` (T,), and the `probabilities` (M,) of the models that `models(numbers)` spells out."""

    scores: Scores
    inclusion: Floats
    probabilities: Floats

    @property
    def space(self) -> CandidateTerms:
        """The terms and their correlations."""
        return self.scores.space

    @abstractmethod
    def models(self, numbers: Integers) -> Models:
        """Return these models' terms (m, T)."""

    @abstractmethod
    def sums(self) -> Sums:
        """Return the moments, averaged over the models."""

    def best(self, count: int) -> Integers:
        """Return the numbers of the most probable models, the best first."""
        chances = self.probabilities
        # The best of a sample are no better than the best of all, so most models need no second look.
        sample = np.sort(chances[:: len(chances) // 2**16 * 2 + 1])
        top = np.flatnonzero(chances >= max(sample[-count] if count < len(sample) else 0, 5e-324))
        if len(top) > count:
            top = np.sort(top[np.argpartition(-chances[top], count)[:count]])
        return top[np.argsort(-chances[top], kind="stable")]

    def representatives(self, most: int) -> tuple[Models, Floats]:
        """Return at most `most` models, and weights under which they stand for all.

        The probable ones stand for themselves, and an even draw along the cumulative probability for
        the rest.
        """
        top = self.best(most)
        weights = self.probabilities[top]
        left = 1 - np.cumsum(weights) + weights
        if len(top) == most and left[-1] - weights[-1] > 1e-12:
            kept_whole = int(np.argmax(weights * np.arange(most, 0, -1) <= left))
            rest = self.probabilities.copy()
            rest[top[:kept_whole]] = 0
            np.cumsum(rest, out=rest)
            # Jittered, since an even step could keep time with a term that comes and goes in the numbering.
            places = (
                np.arange(most - kept_whole) + (np.arange(1, most - kept_whole + 1) * (5**0.5 - 1) / 2) % 1
            )
            step = rest[-1] / (most - kept_whole)
            top[kept_whole:], weights[kept_whole:] = np.searchsorted(rest, places * step), step
        kept = weights > NEGLIGIBLE
        return self.models(top[kept]), weights[kept] / weights[kept].sum()


def cholesky_rows(stack: Floats, count: int) -> tuple[Floats, Booleans]:
    """Return the first rows (count, m, N) of the upper Cholesky factors of N matrices (m, m, N).

    A mask (N,) follows, of those that have a collinear column there. Such a column gets a row of the
    identity, and so plays no part.
    """
    rows, collinear = np.zeros((count, *stack.shape[1:])), np.zeros(stack.shape[-1], bool)
    for pivot in range(count):
        row = stack[pivot, pivot:]
        if pivot:
            row = row - np.einsum("pn,pjn->jn", rows[:pivot, pivot], rows[:pivot, pivot:])
        if (lost := row[0] <= COLLINEAR).any():
            row, collinear = np.where(lost, np.eye(len(row), 1), row), collinear | lost
        np.multiply(row, 1 / np.sqrt(row[0]), out=rows[pivot, pivot:])
    return rows, collinear


class Fitted(NamedTuple):
    """Least squares for m models that each have s `columns` (m, s), at `places` (m,) among those asked for.

    `root` (m, s, s) times its transpose is the inverse of their correlations, and `shares` (m,) are 1 - R².
    """

    places: Integers
    columns: Integers
    slopes: Floats
    root: Floats
    shares: Floats


def fit_models(space: CandidateTerms, models: Models) -> Iterator[Fitted]:
    """Yield the fitted models, in blocks of one size."""
    widths = np.diff(space.starts)
    sizes = np.einsum("mt,t->m", models, widths)
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        for span in spans(0, len(alike), _BLOCK_CELLS // ((size + 1) ** 2 + len(widths) // 8) + 1):
            places = alike[span]
            columns = np.repeat(models[places], widths, axis=1).nonzero()[1].reshape(len(places), size)
            chosen = np.vstack([columns.T, np.full(len(places), -1)])
            factor = cholesky_rows(space.correlations[chosen[:, None], chosen], size)[0].transpose(2, 0, 1)
            root, response = invert_upper(factor[..., :-1]), factor[..., -1]
            slopes = np.einsum("mij,mj->mi", root, response)
            yield Fitted(places, columns, slopes, root, 1 - squared_norms(response))


def measure(space: CandidateTerms, models: Models) -> tuple[Integers, Floats]:
    """Return each model's number of columns and unexplained share."""
    shares = np.empty(len(models))
    for fitted in fit_models(space, models):
        shares[fitted.places] = fitted.shares
    return np.einsum("mt,t->m", models, np.diff(space.starts)), shares
