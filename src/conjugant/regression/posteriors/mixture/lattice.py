"""Even nodes in log λ that cover every peak of a weight function, so that a plain sum is its integral."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import special

from conjugant.errors import UndefinedError
from conjugant.support.arrays import Floats

LogWeight: TypeAlias = Callable[[Floats], Floats]

DEPTH = 40.0
_GREATEST_DEPTH = 700.0
# The error of an even sum falls like exp(-π²/step) for the least smooth of our weights.
WIDEST_STEP = 0.35
_SCAN_STEP = 0.5
_FARTHEST = 690.0
_MOST_PEAKS = 12
_RULE_SIZES = (2, 4, 8, 16, 32)


@dataclass(frozen=True)
class Lattice:
    """Rising `nodes` (K,) that are multiples of `step`, their normalised `weights`, and the log integral."""

    nodes: Floats
    weights: Floats
    log_integral: float
    step: float

    @classmethod
    def covering(cls, log_weight: LogWeight, lower: float, upper: float, deep: bool = False) -> "Lattice":
        """Return the lattice of a function whose peaks lie between `lower` and `upper`.

        A prior in conflict with the data gives two peaks, so every one that a scan finds is refined. A `deep`
        lattice goes on to the least weights that a float holds, since far tails come from those.
        """
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            lower, upper = max(lower, -_FARTHEST), min(upper, _FARTHEST)
            peaks, heights, widths = _peaks(log_weight, lower, upper)
            floor = heights.max() - (_GREATEST_DEPTH if deep else DEPTH)
            if not floor < heights.max():
                raise UndefinedError(
                    "The prior's numbers are too extreme to integrate over. Use milder ones."
                )
            peaks, step = peaks[heights > floor], min(WIDEST_STEP, widths[heights > floor].min() / 2)
            reaches = [
                (_reach(log_weight, peak, -step, floor), _reach(log_weight, peak, step, floor))
                for peak in peaks
            ]
            ends = np.clip(reaches, lower - DEPTH, upper + DEPTH) if deep else np.array(reaches)
            if not np.isfinite(ends).all():
                raise _improper()
            multiples = np.concatenate([np.arange(np.floor(low / step), high / step) for low, high in ends])
            nodes = step * np.unique(multiples)
            values = log_weight(nodes)
        weights = np.exp(values[values > floor] - heights.max())
        return cls(
            nodes[values > floor], weights / weights.sum(), heights.max() + np.log(step * weights.sum()), step
        )

    @property
    def centre(self) -> float:
        """The mean of log λ."""
        return float(self.weights @ self.nodes)

    def gauss_rules(self, knee: float) -> Iterator["Lattice"]:
        """Yield ever longer Gauss rules for these weights, all much shorter than this, and with no `step`.

        Their variable is logistic in log λ, and is 1/2 at the `knee`. They are exact for its polynomials.
        """
        # Of the variable and its complement, the smaller keeps its digits.
        sign = 1 if knee > self.centre else -1
        points, vectors = special.expit(sign * (self.nodes - knee)), np.sqrt(self.weights)[None]
        for size in _RULE_SIZES:
            if 2 * size > len(self.nodes):
                return
            while len(vectors) < size:
                # Lanczos's recurrence, made orthogonal twice over.
                vector = points * vectors[-1]
                for _ in range(2):
                    vector -= (vectors @ vector) @ vectors
                vectors = np.vstack([vectors, vector / np.linalg.norm(vector)])
            roots, turn = np.linalg.eigh((vectors * points) @ vectors.T)
            if not 0 < roots[0] <= roots[-1] < 1:
                return
            yield Lattice(knee + sign * special.logit(roots), turn[0] ** 2, self.log_integral, 0.0)


def _peaks(log_weight: LogWeight, lower: float, upper: float) -> tuple[Floats, Floats, Floats]:
    """Return each local maximum's position, height, and width as a standard deviation."""
    grid = np.arange(lower, upper, _SCAN_STEP)
    values = log_weight(grid)
    tops = 1 + np.flatnonzero((values[1:-1] > values[:-2]) & (values[1:-1] >= values[2:]))
    if not len(tops):
        raise _improper()
    peaks, spacing = grid[tops[np.argsort(-values[tops])[:_MOST_PEAKS]]], _SCAN_STEP
    while True:
        spacing /= 4
        points = peaks[:, None] + spacing * np.arange(-5, 6)
        values = log_weight(points.ravel()).reshape(points.shape)
        rows, best = np.arange(len(peaks)), 1 + values[:, 1:-1].argmax(axis=1)
        peaks, heights = points[rows, best], values[rows, best]
        bend = 2 * heights - values[rows, best - 1] - values[rows, best + 1]
        if bend.max() < 1 or spacing < 1e-9:
            return peaks, heights, spacing / np.sqrt(np.maximum(bend, 1e-12))


def _reach(log_weight: LogWeight, peak: float, step: float, floor: float) -> float:
    """Step away from `peak` until the function is down to `floor`. The point is infinite if it never is."""
    points = np.clip(
        peak + step * 1.4 ** np.arange(4, 2 + np.log(2 * _FARTHEST / abs(step)) / np.log(1.4)),
        -_FARTHEST,
        _FARTHEST,
    )
    fallen = ~(log_weight(points) > floor)
    return float(points[fallen.argmax()] if fallen.any() else step * np.inf)


def _improper() -> UndefinedError:
    return UndefinedError(
        "This prior and these rows leave the posterior improper, or all but. Use a firmer prior."
    )
