"""What a fit keeps of its clusters, and the variance that this gives any combination of the coefficients."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from conjugant.linalg import squared_norms
from conjugant.regression.sandwich.dominance import SharedNoise
from conjugant.regression.sandwich.freedom import Freedom, freedom_from_record
from conjugant.regression.sandwich.vectors import Vectors
from conjugant.support.arrays import Floats

# A direction is lost when the other clusters hold less than this share of what is known about it.
LEAST_OUTSIDE = 1e-6
# The levels' weights cancel to about this share in a contrast that is averaged over the rows.
_ROUNDING = 1e-12
# At exactly 1 a t has no mean, though its centre is as sure as ever.
_LEAST_DF = 1 + 1e-9


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The sandwich of `count` clusters.

    A combination's dense coordinates are its weights times `root` (p, r), and those for the levels are its
    weights on them times `level_sds` (L,). Its variance is the sum of its squared products with the `scores`.

    Along the orthonormal `lost` directions one cluster is fitted exactly, and leaves no residual to learn a
    variance from. `concentrations` (L,) sum the squares of the clusters' shares in each level, so a level
    with 1 is lost too. `concentration` is the same for all the levels together. The `shared` noise
    bounds the degrees of freedom that `freedom` gives.
    """

    root: Floats
    level_sds: Floats
    count: float
    scores: Vectors
    lost: Vectors
    freedom: Freedom
    concentrations: Floats
    concentration: float
    shared: SharedNoise

    @cached_property
    def _score_products(self) -> tuple[Floats, Floats, Any]:
        """The scores' cross-products: dense (r, r), level by dense (L, r), and within levels (L,)."""
        dense, levels = self.scores.dense, self.scores.levels
        return dense.T @ dense, levels.T @ dense, np.bincount(levels.indices, levels.data**2, levels.shape[1])

    def variances(self, combinations: Vectors) -> Floats:
        """Return the variances (m,) of some combinations, without their lost parts."""
        (products, mixed, squares), levels = self._score_products, combinations.levels
        variances = np.vecdot(combinations.dense @ products, combinations.dense)
        if levels.nnz:
            variances += 2 * np.vecdot(levels @ mixed, combinations.dense)
            if np.diff(levels.indptr).max() == 1:
                variances += combinations.level_squares(squares)
            else:
                variances += (levels @ self.scores.levels.T).power(2).sum(axis=1)
        return np.asarray(variances.clip(0))

    def lost_parts(self, combinations: Vectors) -> Floats:
        """Return the squared lengths (m,) of some combinations along what is lost."""
        is_lost = (self.concentrations > 1 - LEAST_OUTSIDE) | (self.concentrations == 0)
        return np.asarray(
            squared_norms(combinations.products(self.lost)) + combinations.level_squares(is_lost)
        )

    def dense_df(self, dense: Floats) -> Floats:
        """Return the degrees of freedom (m,) of combinations (m, r) that involve no level."""
        with np.errstate(divide="ignore", invalid="ignore"):
            traces, norms = self.freedom.moments(dense / np.sqrt(squared_norms(dense))[:, None])
            return self._bounded(np.fmin(traces**2 / np.abs(norms), self.shared.most_df(dense)))

    def _bounded(self, df: Floats) -> Floats:
        return np.asarray(np.fmax(np.fmin(df, self.count - 1), _LEAST_DF))

    @cached_property
    def level_dfs(self) -> Floats:
        """The degrees of freedom (L,) of each level's mean: its effective number of clusters, less 1."""
        with np.errstate(divide="ignore"):
            return self._bounded(1 / self.concentrations - 1)

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        """Orthonormal axes (r, r) that follow the coefficients, least sure first, and their df (r,)."""
        coefficients = self.root[: 2 * self.root.shape[1]] if self.level_sds.size else self.root
        axes = np.linalg.qr(coefficients[np.argsort(self.dense_df(coefficients))].T, mode="complete")[0].T
        return axes, self.dense_df(axes)

    def df(self, combinations: Vectors) -> Floats:
        """Return the degrees of freedom (m,) of some combinations' variances.

        Where one involves levels, that takes the `axes` and the levels together as separate sources, whose
        variances all err the same way.
        """
        df, in_levels = np.empty(len(combinations)), combinations.level_squares()
        is_dense = in_levels <= _ROUNDING * squared_norms(combinations.dense)
        df[is_dense] = self.dense_df(combinations.dense[is_dense])
        if not is_dense.all():
            (axes, axis_dfs), others = self.axes, combinations.take(np.flatnonzero(~is_dense))
            shared = in_levels[~is_dense] ** 2 * self.concentration
            errors = np.sqrt(np.maximum(others.level_squares(1 / self.level_dfs, 4), shared))
            errors += (others.dense @ axes.T) ** 2 @ axis_dfs**-0.5
            df[~is_dense] = self._bounded((others.squared_lengths() / errors) ** 2)
        return df

    def holds_rows(self, rows: float) -> bool:
        """Return whether some of so many `rows` can be recovered. A lost row is kept as a direction."""
        return self.freedom.condensed.holds_rows(rows) or bool(self.count == rows and len(self.lost))

    def to_record(self) -> dict[str, Any]:
        """Return it as plain data and arrays."""
        arrays = {name: getattr(self, name) for name in self.__dataclass_fields__}
        parts: dict[str, Vectors | Freedom] = {
            "scores": self.scores,
            "lost": self.lost,
            "freedom": self.freedom.condensed,
        }
        return arrays | {name: part.to_record() for name, part in parts.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle must hold no more of the rows than a model file does.
        return Sandwich.from_record, (self.to_record(),)

    @staticmethod
    def from_record(record: Mapping[str, Any]) -> "Sandwich":
        """Read what `to_record` wrote. Raises `ValueError` where its parts do not suit each other."""
        root, level_sds = np.array(record["root"], float, ndmin=2), np.ravel(record["level_sds"])
        shape = root.shape[1], len(level_sds)
        return Sandwich(
            root,
            level_sds,
            float(record["count"]),
            Vectors.from_record(record["scores"], *shape),
            Vectors.from_record(record["lost"], *shape),
            freedom_from_record(record["freedom"], *shape),
            np.reshape(record["concentrations"], len(level_sds)),
            float(record["concentration"]),
            SharedNoise(*(np.reshape(part, (len(part), shape[0])) for part in record["shared"])),
        )
