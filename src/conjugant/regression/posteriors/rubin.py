"""Rubin's rules, with Barnard and Rubin's degrees of freedom."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from conjugant.distributions import Distribution, Simulated, StudentT
from conjugant.distributions.base import Values
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.protocol import Draws, Posterior
from conjugant.regression.terms import Features
from conjugant.support.arrays import Booleans, Floats, Integers

_POOLED_CELLS = 2**20
_ROUNDING = 1e-18


class Pooled(NamedTuple):
    """The pooled t, and `fmi`: the fraction of the information about it that the holes took away."""

    distribution: StudentT
    fmi: Values


class RubinPosterior(Posterior):
    """The posteriors of m completed tables, its `parts`, as one. What any leaves unidentified is NaN."""

    def __init__(self, parts: Sequence[LinearPosterior]) -> None:
        self.parts, first = parts, parts[0]
        self.problem, self.known_noise, self.scale = first.problem, first.known_noise, first.scale

    def _pool(self, answers: Iterable[Distribution]) -> Pooled:
        return pool(answers, float(self.parts[0].df))

    @cached_property
    def _coefficients(self) -> Pooled:
        return self._pool(part.coefficients() for part in self.parts)

    @property
    def rows_at_once(self) -> int:
        return min(self.parts[0].rows_at_once, _POOLED_CELLS // len(self.parts))

    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        return self._pool(part.marginals(features, noise, extra) for part in self.parts).distribution

    def identifies(self, features: Features) -> Booleans:
        return np.asarray(np.all([part.identifies(features) for part in self.parts], axis=0))

    def combination(self, weights: Floats, constant: Any = 0.0) -> Distribution:
        return self._pool(part.combination(weights, constant) for part in self.parts).distribution

    def draw_coefficients(self, n: int | None, generator: np.random.Generator) -> Draws:
        return self._draw(None, n or 0, generator)

    def draw_combinations(self, weights: Floats, n: int | None, generator: np.random.Generator) -> Draws:
        return self._draw(weights, n or 0, generator)

    def _draw(self, weights: Floats | None, n: int, generator: np.random.Generator) -> Draws:
        """Return draws that are the pooled centre, plus an error between tables and one within any table.

        So they have the scale of Rubin's rules. With very few tables the pooled t has heavier tails.
        """
        centres, m = np.array([part.centre() for part in self.parts]), len(self.parts)
        centres = centres if weights is None else centres @ weights.T
        between = (centres - centres.mean(axis=0)) * np.sqrt((1 + 1 / m) / (m - 1))
        values = centres.mean(axis=0) + generator.standard_normal((n, m)) @ between
        tables, noise_sd = generator.integers(m, size=n), np.empty(n)
        for table, part in enumerate(self.parts):
            chosen = np.flatnonzero(tables == table)
            if weights is None:
                draws = part.draw_coefficients(len(chosen), generator)
            else:
                draws = part.draw_combinations(weights, len(chosen), generator)
            values[chosen] += draws.values - centres[table]
            noise_sd[chosen] = draws.noise_sd
        return Draws(values, noise_sd)

    def summary(self, level: float, chosen: Integers | slice = slice(None)) -> dict[str, Any]:
        pooled, fmi = self._coefficients
        columns = {**pooled.summary(level), "prob_positive": pooled.sf(0.0), "df": pooled.df, "fmi": fmi}
        return {name: values[chosen] for name, values in columns.items()}

    @cached_property
    def noise_sd(self) -> Distribution:
        """The tables' own distributions, mixed by quantile."""
        grid = (np.arange(500) + 0.5) / 500
        return Simulated(np.concatenate([part.noise_sd.ppf(grid) for part in self.parts]))

    def centre(self) -> Floats:
        return np.asarray(np.mean([part.centre() for part in self.parts], axis=0))

    @cached_property
    def mean(self) -> Floats:
        return np.asarray(np.mean([part.mean for part in self.parts], axis=0))

    def free_directions(self) -> Floats:
        return min(self.parts, key=lambda part: int(part.identified.sum())).free_directions()

    @property
    def condition(self) -> Any:
        return self.parts[0].condition

    @property
    def r_squared(self) -> float:
        return float(np.mean([part.r_squared for part in self.parts]))


def pool(answers: Iterable[Distribution], mixture_df: float) -> Pooled:
    """Pool the answers from m ≥ 2 completed tables to one question, or to an array of them.

    An answer that is not a t counts as one with its mean and sd, and `mixture_df` degrees of freedom.
    """
    parts = [np.broadcast_arrays(*_as_t(answer, mixture_df)) for answer in answers]
    locations, scales, dfs = np.array(parts).swapaxes(0, 1)
    count, gaps, complete_df = len(parts), locations - locations[0], dfs.min(axis=0)
    between = (1 + 1 / count) * gaps.var(axis=0, ddof=1)
    within = (scales**2).mean(axis=0)
    # Tables that agree can still differ in their last digits.
    between = np.where(between < _ROUNDING * within, 0.0, between)
    total = within + between
    with np.errstate(divide="ignore", invalid="ignore"):
        lost = np.where(between == 0, 0.0, between / total)
        observed_df = _efficiency(complete_df) * complete_df * np.maximum(1 - lost, 1e-300)
        df = np.where(lost == 0, complete_df, 1 / (lost**2 / (count - 1) + 1 / observed_df))
    fmi = 1 - (1 - lost) * _efficiency(df) / _efficiency(complete_df)
    return Pooled(StudentT(locations[0] + gaps.mean(axis=0), np.sqrt(total), df), fmi)


def _efficiency(df: Values) -> Values:
    """Return the information in a t as a share of a normal's of the same scale: (df + 1) / (df + 3)."""
    return 1 - 2 / (df + 3)


def _as_t(answer: Distribution, df: float) -> tuple[Values, Values, Values]:
    if isinstance(answer, StudentT):
        return answer.location, answer.scale, answer.df
    return answer.mean(), answer.std() / StudentT(0.0, 1.0, df).std(), df
