"""The draws of a multilevel model, whichever sampler made them. Their last axis runs over all the chains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from conjugant.linalg import membership, sparse
from conjugant.regression.posteriors.multilevel.packing import level_products
from conjugant.regression.posteriors.multilevel.problem import MultilevelProblem
from conjugant.support.arrays import Floats, Integers


class LevelNormals(NamedTuple):
    """In each of D draws, n levels' effects are `mean` (k, n, D) plus `root` (k, k, n, D) times standard
    normals. The root is None where the effects were themselves drawn."""

    mean: Floats
    root: Floats | None = None

    def drawn(self, generator: np.random.Generator) -> Floats:
        """Return the effects (k, n, D), with fresh normals where they need any."""
        if self.root is None:
            return self.mean
        normals = generator.standard_normal(self.mean.shape)
        return np.asarray(self.mean + np.einsum("kjnd,jnd->knd", self.root, normals))


class LevelDraws(Protocol):
    """A grouping's effects, on its working columns."""

    def of(self, levels: Integers, draws: Integers) -> LevelNormals:
        """Return the effects of some levels, in some of the draws."""


@dataclass(frozen=True, eq=False)
class StoredEffects:
    """The effects' `values` (S / stride, k, L), in every `stride`-th draw."""

    values: Any
    stride: int = 1

    @cached_property
    def _by_level(self) -> Any:
        return np.ascontiguousarray(self.values.transpose(1, 2, 0))

    def of(self, levels: Integers, draws: Integers) -> LevelNormals:
        """Return the effects of some levels, in some of the draws that have them."""
        chosen = self._by_level.take(levels, axis=1).take(draws // self.stride, axis=2)
        return LevelNormals(chosen.astype(float, copy=False))


class Renumbered(NamedTuple):
    """Some `effects`, among whose levels ours have these `places` (L,)."""

    effects: LevelDraws
    places: Integers

    def of(self, levels: Integers, draws: Integers) -> LevelNormals:
        """Return the effects of some levels, in some of the draws."""
        return self.effects.of(self.places[levels], draws)


@dataclass(frozen=True, eq=False)
class ConditionalEffects:
    """The last term's effects, which are normal given all else, and so need not be kept.

    `problem` is in the columns of the `coefficients` (p + 1, S), which end in -1. `root` (k, k, S) is that of
    the term's covariance, and `variances` (L or 1, S) are the noise's.
    """

    problem: MultilevelProblem
    coefficients: Floats
    root: Floats
    variances: Floats
    others: Sequence[LevelDraws]

    @cached_property
    def _pairs(self) -> list[tuple[Any, Integers, Floats]]:
        """For each other term: the pairs of each of our levels, their other levels, and their products."""
        last, levels = len(self.others), self.problem.terms[-1].levels
        pairs = (self.problem.pairs[last, other] for other in range(last))
        return [(membership(pair.first, levels).tocsr(), pair.second, pair.sums) for pair in pairs]

    def of(self, levels: Integers, draws: Integers) -> LevelNormals:
        """Return the effects of some levels, in some of the draws."""
        size, products = len(self.root), level_products(self.problem.terms[-1], levels)
        scores = -products[:, size:].mT @ self.coefficients[:, draws]
        for (members, second, shared), other in zip(self._pairs, self.others, strict=True):
            chosen = members[levels]
            partners, places = np.unique(second[chosen.indices], return_inverse=True)
            effects = other.of(partners, draws).mean
            for row, column in np.ndindex(shared.shape[:2]):
                entries = shared[row, column, chosen.indices], places, chosen.indptr
                scores[row] -= sparse(entries, shape=(len(levels), len(partners))) @ effects[column]

        # With the prior's root P and the rows' precision H, the covariance is P (I + PᵀHP)⁻¹ Pᵀ.
        prior, variances = self.root[..., draws], self.variances[levels % len(self.variances)][:, draws]
        weighted = np.einsum("abn,bjd->ajnd", products[:, :size], prior) / variances
        factor = np.einsum("aid,ajnd->ijnd", prior, weighted)
        root = np.broadcast_to(prior[:, :, None], factor.shape).copy()
        for step in range(size):
            pivot = np.sqrt(factor[step, step] + 1)
            shares = factor[step, step + 1 :] / pivot
            factor[step + 1 :, step + 1 :] -= shares[:, None] * shares
            root[:, step] /= pivot
            root[:, step + 1 :] -= root[:, step, None] * shares
        whitened = np.einsum("ajnd,and->jnd", root, scores) / variances
        return LevelNormals(np.einsum("ajnd,jnd->and", root, whitened), root)


@dataclass(frozen=True, eq=False)
class MultilevelDraws:
    """S draws, from `chains` of equal length, one chain after another.

    `coefficients` are (p, S). Each grouping has `effects`, and one of `roots` (k, k, S) whose product with
    its transpose is their covariance; both are on its working columns. `smooth_sds` are (smooths, S).

    `noise_sd` (S,) is None where there is none to learn. With a noise for each level, it is the typical one,
    `level_noise_sds` are (L, S), and `noise_df` (S,) is large where those are alike. `extras` (S,) are a
    likelihood's own parameters, by name. Effects are known in every `stride`-th draw.

    Under normal noise, `last` is the number of the grouping with most levels, and its effects given all else.
    """

    chains: int
    coefficients: Floats
    roots: Sequence[Floats] = ()
    effects: Sequence[LevelDraws] = ()
    smooth_sds: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    noise_sd: Floats | None = None
    noise_df: Floats | None = None
    level_noise_sds: Floats | None = None
    extras: Mapping[str, Floats] = field(default_factory=dict)
    stride: int = 1
    last: tuple[int, LevelDraws] | None = None

    @property
    def count(self) -> int:
        """The number of draws."""
        return int(self.coefficients.shape[1])
