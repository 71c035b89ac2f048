"""A multilevel model as rows of numbers: what the sampler is asked, whether by a formula or by `pool=True`.

The p features that all levels share are the border. Each grouping adds k columns whose coefficients, the
effects, differ from level to level.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from conjugant.linalg import triangular_factor
from conjugant.statistics.slopes import PairSums
from conjugant.support.arrays import Floats

# A level's column counts as a combination of its earlier ones if they leave less than this share of its norm.
_LEAST_SHARE = 1e-10


class Effects(NamedTuple):
    """The prior on the effects of a grouping's `levels`: the coefficients of the m columns called `names`.

    It is stated on k working columns, which are those times `coding` (m, k). Effects are correlated within
    each run of working columns, whose sizes are `blocks`. Each spread is half-t with one of `scales` (k,).
    """

    grouping: str
    levels: int
    names: Sequence[str]
    coding: Floats
    blocks: Sequence[int]
    scales: Floats


class Smooth(NamedTuple):
    """Coefficients `directions` (p, m) times m independent normals, whose spread is half-t with `scale`."""

    name: str
    directions: Floats
    scale: float


@dataclass(frozen=True, eq=False)
class LevelRows:
    """Each of L levels has `rows` (height, k + p + 1, L) of [working columns, border, response].

    They have the cross-products of its data, but for those in `within` (r, p + 1), which no effect can touch.
    The first k rows are triangular, and any more are zero in the working columns.
    """

    effects: Effects
    rows: Floats
    within: Floats

    @classmethod
    def of(cls, effects: Effects, rows: Floats, within: Floats, *, keeps_all: bool = False) -> Self:
        """Make any `rows` triangular. What that leaves joins `within`, unless each level `keeps_all`.

        Gram and Schmidt's method gives the same rows whatever square root it starts from, and so a seed gives
        the same draws however the data arrived.
        """
        size, rest = len(effects.scales), rows.copy()
        steps = rows.shape[1] if keeps_all else size
        triangle = np.zeros((steps, *rows.shape[1:]))
        for step in range(steps):
            norms, before = (
                np.sqrt(np.einsum("rl,rl->l", part[:, step], part[:, step])) for part in (rest, rows)
            )
            direction = rest[:, step] / np.where(norms > _LEAST_SHARE * before, norms, np.inf)
            triangle[step, step:] = np.einsum("rl,rcl->cl", direction, rest[:, step:])
            rest[:, step:] -= direction[:, None] * triangle[step, step:]
        if not keeps_all and (len(rows) > size or not triangle[range(size), range(size)].all()):
            remainder = rest[:, size:].transpose(0, 2, 1).reshape(-1, within.shape[1])
            within = triangular_factor(np.vstack([within, remainder]))
        return cls(effects, triangle, within)

    @property
    def size(self) -> int:
        """The number of working columns."""
        return len(self.effects.scales)

    @property
    def levels(self) -> int:
        """The number of levels."""
        return int(self.rows.shape[-1])

    @cached_property
    def rank(self) -> int:
        """The number of rows that the effects could fit exactly."""
        return int(np.count_nonzero(self.rows[range(self.size), range(self.size)]))

    def border_root(self, shares: Floats | float = 1.0) -> Floats:
        """Return a root (r, p + 1) of the border's cross-products, with each level's effects' rows scaled."""
        rows = self.rows[:, self.size :].copy()
        rows[: self.size] *= shares
        return triangular_factor(np.vstack([self.within, *rows.mT]))

    def combine(self, matrix: Floats) -> "LevelRows":
        """Return the rows with [border, response] times `matrix` (p + 1, q + 1) in their place."""
        rows = np.concatenate([self.rows[:, : self.size], matrix.T @ self.rows[:, self.size :]], axis=1)
        return LevelRows(self.effects, rows, self.within @ matrix)


class NoisePrior(NamedTuple):
    """Whose the noise is, with a `guess` at its variance and the `floor` below which it is taken not to lie.

    `counts` (L,) are the rows of each level where the noise is "group", and otherwise one number: the degrees
    of freedom of all the squares. A "known" variance is the guess. The response's own `variance` says how
    small a noise can be told from rounding.
    """

    kind: Literal["shared", "group", "known"]
    counts: Floats
    guess: float
    floor: float = 0.0
    variance: float = 0.0


@dataclass(frozen=True, eq=False)
class MultilevelProblem:
    """The `terms`, in rising order of their number of levels, with the `pairs` of each and every earlier one.

    `root` (r, p + 1) is of the border and the response over all the rows. The coefficients are any
    combination of the independent directions `flat` (p, q), plus those of the `smooths`.
    """

    root: Floats
    flat: Floats
    noise: NoisePrior
    terms: Sequence[LevelRows] = ()
    pairs: Mapping[tuple[int, int], PairSums] = field(default_factory=dict)
    smooths: Sequence[Smooth] = ()

    def is_nested(self, term: int, other: int) -> bool:
        """Return whether each of a term's levels lies in one level of an earlier term, in the rows."""
        return len(self.pairs[term, other].first) == self.terms[term].levels

    def pair(self, term: int, other: int) -> PairSums:
        """Return the pairs of any two terms, in this order."""
        return self.pairs[term, other] if term > other else self.pairs[other, term].swapped()
