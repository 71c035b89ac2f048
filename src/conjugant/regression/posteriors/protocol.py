"""The questions that every posterior of a regression answers."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from conjugant.distributions import Distribution
from conjugant.mcmc import Convergence
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.terms import Features
from conjugant.support.arrays import Booleans, Floats, Integers, rows_of
from conjugant.support.parallel import fold_threads, spans

COLUMNS = ("mean", "sd", "lower", "upper")


class Condition(IntEnum):
    """What the rows leave of the noise. With fewer to spare, more of the moments are lost."""

    SOUND = 0
    INFINITE_SD = 1
    NO_MEAN = 2
    NO_INTERVALS = 3
    PERFECT = 4


class RowDraws(NamedTuple):
    """n joint draws for m rows: their `means` (m, n), and the noise sd at a weight of 1, (m, n) or (n,)."""

    means: Floats
    noise_sd: Floats


class Draws(NamedTuple):
    """n joint draws: `values` (n, m), the `noise_sd` (n,), and any other `parameters` (n,) by name.

    By group, the first two are (n, groups, m) and (n, groups).
    """

    values: Floats
    noise_sd: Floats
    parameters: Mapping[str, Floats] = {}

    def at(self, features: Features) -> RowDraws:
        """Return the draws for some rows, where the values are the coefficients."""
        if features.groups is None:
            return RowDraws(features.dot(self.values.T), self.noise_sd)
        means = np.empty((len(features), len(self.values)))
        for group, places in rows_by_group(features.groups):
            means[places] = features.take(places).dot(self.values[:, group].T)
        return RowDraws(means, self.noise_sd.T[features.groups])


def rows_by_group(groups: Integers) -> Iterator[tuple[int, Integers]]:
    """Yield each group that occurs among some rows (n,), with those rows' places."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-2))
    return zip(groups[order[starts]].tolist(), np.split(order, starts[1:]), strict=False)


def in_blocks(
    work: Callable[[Any], Mapping[str, Floats]], blocks: Sequence[Any], count: int
) -> dict[str, Floats]:
    """Return the columns (count,) that `work` gives for the rows at each of `blocks`, on all cores."""
    columns: dict[str, Floats] = {}

    def store(parts: Iterator[Mapping[str, Floats]]) -> None:
        for block, part in zip(blocks, parts, strict=True):
            for name, values in part.items():
                if name not in columns:
                    columns[name] = np.empty(count)
                columns[name][block] = values

    fold_threads(work, blocks, store)
    return columns


def summaries(
    marginals: Callable[..., Distribution],
    blocks: Sequence[Any],
    features: Features,
    noise: Any,
    extra: Any,
    level: float,
) -> dict[str, Floats]:
    """Return the `COLUMNS` (m,) of some rows' `marginals`, which are made for one of `blocks` at a time."""

    def work(block: Any) -> dict[str, Any]:
        return marginals(features.take(block), rows_of(noise, block), rows_of(extra, block)).summary(level)

    return in_blocks(work, blocks, len(features)) if blocks else {name: np.zeros(0) for name in COLUMNS}


class Posterior(ABC):
    """The distribution of a `problem`'s p coefficients and of its noise. By group, arrays gain a first axis.

    In the questions about rows, `noise` is the share of the noise variance to add, and `extra` a variance to
    add besides. Each is one number, or one for each row. A kind that has `chains` of its own gives those
    draws, end to end, when the number of draws `n` is None.
    """

    problem: Problem
    log_evidence: Any = None
    known_noise = False
    # A typical noise sd, by which `extra` varies from draw to draw. With 0 it does not vary.
    scale: Any = 0.0
    # Whether a group that the rows lacked has a prediction.
    predicts_new_groups = False

    @abstractmethod
    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        """Return the distributions (m,) of some rows' values, each by itself."""

    def intervals(self, features: Features, noise: Any, extra: Any, level: float) -> dict[str, Floats]:
        """Return the `COLUMNS` (m,) of the `marginals`, in bounded memory."""
        return summaries(self.marginals, self.blocks(features), features, noise, extra, level)

    def blocks(self, features: Features) -> list[Any]:
        """Return the places of the rows that `intervals` takes together."""
        return spans(0, len(features), self.rows_at_once)

    @property
    def rows_at_once(self) -> int:
        """How many rows' `marginals` fit in bounded memory."""
        return sys.maxsize

    def identifies(self, features: Features) -> Booleans:
        """Return which rows' values (m,) the data and the prior determine."""
        return np.ones(len(features), bool)

    def combination(self, weights: Floats, constant: Any = 0.0) -> Distribution | None:
        """Return the distribution of `weights` (..., p) times the coefficients, if it has a closed form."""
        return None

    @abstractmethod
    def draw_coefficients(self, n: int | None, generator: np.random.Generator) -> Draws:
        """Return joint draws, with one of the equally good choices in place of what is not identified."""

    def draw_combinations(self, weights: Floats, n: int | None, generator: np.random.Generator) -> Draws:
        """Return joint draws of `weights` (m, p) times the coefficients, NaN where not identified."""
        draws = self.draw_coefficients(n, generator)
        return draws._replace(values=draws.values @ weights.T)

    def draw_rows(
        self, features: Features, n: int, generator: np.random.Generator, extra: Any = 0.0
    ) -> RowDraws:
        """Return joint draws of some rows' values, NaN where not identified."""
        draws = self._draw_rows(features, n, generator)
        draws.means[~self.identifies(features)] = np.nan
        if np.any(extra):
            # One departure a draw, and a group, moves the whole of a curve that lies beyond the data.
            groups = np.zeros(1, np.intp) if features.groups is None else features.groups
            distinct, places = np.unique(groups, return_inverse=True)
            scale = np.reshape(rows_of(self.scale, groups), (-1, 1))
            with np.errstate(divide="ignore", invalid="ignore"):
                sizes = np.sqrt(np.reshape(extra, (-1, 1))) * np.where(scale > 0, draws.noise_sd / scale, 1.0)
            draws.means[...] += sizes * generator.standard_normal((len(distinct), n))[places]
        return draws

    def _draw_rows(self, features: Features, n: int, generator: np.random.Generator) -> RowDraws:
        return self.draw_coefficients(n, generator).at(features)

    @abstractmethod
    def summary(self, level: float, chosen: Integers | slice = slice(None)) -> dict[str, Any]:
        """Return the `COLUMNS` of the `chosen` coefficients, `prob_positive`, and any of this kind's own."""

    @property
    @abstractmethod
    def noise_sd(self) -> Distribution:
        """The distribution of the noise's standard deviation, for a row of weight 1."""

    @abstractmethod
    def centre(self) -> Floats:
        """Return `mean`, with one of the equally good choices in place of what is not identified."""

    @cached_property
    def mean(self) -> Floats:
        """The centre of the coefficients' distribution (..., p). NaN where one is not identified."""
        return self.centre()

    @cached_property
    def identified(self) -> Booleans:
        """Which coefficients (..., p) the data and the prior determine."""
        return ~np.isnan(self.mean)

    def free_directions(self) -> Floats:
        """Return changes (p, k) to the coefficients that alter no fitted value."""
        return np.zeros((self.problem.layout.width, 0))

    @property
    def condition(self) -> Any:
        """The `Condition`, or an array of each group's."""
        return Condition.SOUND

    @property
    def residual_norm(self) -> float:
        """The root of the weighted sum of squares that the curve at the centre leaves, or else NaN."""
        return np.nan

    @property
    def r_squared(self) -> float:
        """The share of the response's variation about its mean that that curve explains."""
        total = float(np.linalg.norm(self.problem.moments.spread[..., -1]))
        return 1 - (self.residual_norm / total) ** 2 if total else np.nan

    @property
    def independent(self) -> "Posterior":
        """The posterior that takes the rows to be independent, as leaving one of them out must."""
        return self

    def of_group(self, group: int) -> "Posterior":
        """Return the posterior of the group at this position, or of the `POPULATION`. With none, itself."""
        return self

    def guide(self, group: int) -> "Posterior":
        """Return the one regression whose curve says how wide a group's band is beyond a basis's range."""
        return self.of_group(group)

    @property
    def parameters(self) -> Mapping[str, Floats]:
        """By name, the draws (chains, n) of any unknowns besides the coefficients and the noise sd."""
        return {}

    @property
    def convergence(self) -> Convergence | None:
        """How its own chains fared, or None if it is exact."""
        return None

    def cautions(self) -> list[str]:
        """Return what this kind must say before its answers are relied on."""
        return self.convergence.problems() if self.convergence else []
