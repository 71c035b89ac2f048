"""The density that is sampled: rows held in memory, a quadratic for all else, and the terms' priors.

The largest multilevel term's levels are the leaves, which are independent given the rest. All the other q
coefficients are the border. Arrays begin with an axis of C points, which are worked on together.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from conjugant.linalg import sparse
from conjugant.regression.likelihoods.families import Likelihood, Outcomes, Parameters, times
from conjugant.regression.likelihoods.penalties import Penalty
from conjugant.support.arrays import Floats, Integers

# So many values of η, and their temporaries, stay in cache. Many points are evaluated in runs of this size.
TILE_CELLS = 2**15


class Point(NamedTuple):
    """The `border` (C, q), the `leaves` (C, k, G), and `theta` (C, d): the penalties', then the extras."""

    border: Floats
    leaves: Floats
    theta: Floats

    def chain_draws(self) -> dict[str, Floats]:
        """Return points stacked (count, chains, ...) as the chain driver takes them."""
        return {name: part[:, 0] if part.shape[1] == 1 else part for name, part in self._asdict().items()}


@dataclass(frozen=True, eq=False)
class HeldRows:
    """n rows. The border's columns are `dense` (a, n), followed by those of the CSR matrix `sparse` (n, b).

    The rows are in the order of their leaves, which have `counts` (G,) rows each and the columns `slopes`
    (k, n). Without leaves k is 0, and all the rows count as one.
    """

    outcomes: Outcomes
    offset: Any
    dense: Floats
    sparse: Any
    counts: Integers
    slopes: Floats

    @cached_property
    def starts(self) -> Integers:
        """The first row (G,) of each leaf."""
        return np.cumsum(self.counts) - self.counts

    @cached_property
    def _transposed(self) -> Any:
        return self.sparse.T

    @cached_property
    def _multipliers(self) -> list[Any]:
        return [1.0 if (slope == 1).all() else slope for slope in self.slopes]

    def predictor(self, border: Floats, leaves: Floats) -> Floats:
        """Return η (C, n)."""
        eta = border[:, : len(self.dense)] @ self.dense
        if np.ndim(self.offset):
            eta += self.offset
        if self.sparse is not None:
            eta += (self.sparse @ border[:, len(self.dense) :].T).T
        for column, slope in enumerate(self._multipliers):
            eta += times(slope, leaves[:, column].repeat(self.counts, axis=1))
        return eta

    def leaf_totals(self, values: Floats) -> Floats:
        """Return the sums (..., G) of `values` (..., n) over each leaf's rows."""
        if not len(self.slopes):
            return np.asarray(values.sum(axis=-1, keepdims=True))
        return np.add.reduceat(values, self.starts, axis=-1)

    def products(self, values: Floats) -> tuple[Floats, Floats]:
        """Return `values` (C, n) times the border's columns (C, q) and the leaves' (C, k, G)."""
        border = values @ self.dense.T
        if self.sparse is not None:
            border = np.hstack([border, (self._transposed @ values.T).T])
        return border, self.leaf_totals(values[:, None] * self.slopes)

    def cross_products(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the border's (q, q), those of the leaves with it (k, G, q), and the leaves' (k, k, G)."""
        weighted, slopes = self.dense * weights, self.slopes * weights
        border, coupling = weighted @ self.dense.T, self.leaf_totals(slopes[:, None] * self.dense).mT
        if self.sparse is not None:
            mixed = self._transposed @ weighted.T
            inner = (self._transposed @ self.sparse.multiply(weights[:, None])).toarray()
            border = np.block([[border, mixed.T], [mixed, inner]])
            places = np.arange(len(weights)), np.append(self.starts, len(weights))
            pairs = [(sparse((slope, *places)) @ self.sparse).toarray() for slope in slopes]
            coupling = np.concatenate(
                [coupling, np.reshape(pairs, (*coupling.shape[:2], len(inner)))], axis=-1
            )
        return border, np.ascontiguousarray(coupling), self.leaf_totals(slopes[:, None] * self.slopes)


class Quadratic(NamedTuple):
    """A log density with this `gradient` and `precision` at its `centre`: a normal prior, or folded rows.

    It is a function of the q coefficients of the border, followed by the likelihood's `regular` extras.
    """

    centre: Floats
    gradient: Floats
    precision: Floats

    def log_density(self, values: Floats) -> Floats:
        """Return the log density (C,) at `values` (C, q + e)."""
        steps = values - self.centre
        return np.asarray(((self.gradient - steps @ self.precision / 2) * steps).sum(axis=-1))

    def slope(self, values: Floats) -> Floats:
        """Return the gradient (C, q + e) at `values` (C, q + e)."""
        return self.gradient - (values - self.centre) @ self.precision

    def plus(self, other: "Quadratic | None") -> "Quadratic":
        """Return the sum of both."""
        if other is None:
            return self
        return Quadratic(
            self.centre, self.gradient + other.slope(self.centre), self.precision + other.precision
        )


class GivenTheta(NamedTuple):
    """What depends on θ alone: the likelihood's `parameters` and `regular` extras (C, e), each penalty's
    `precisions` (C, k, k) with the leaves' last, and the rest of the `log_density` (C,)."""

    parameters: Parameters
    regular: Floats
    precisions: tuple[Floats, ...]
    log_density: Floats


@dataclass(frozen=True, eq=False)
class Density:
    """A posterior density. The border is `fixed` coefficients, and then those of each of the `penalties`.

    The first `flat` of them take the default prior, whose pseudo-observations `with_leverages` adds to the
    `observed` outcomes. `leaf_penalty` has a width of 0 if there are no leaves, and `leaf_places` (G,) say
    which leaf each level is.
    """

    likelihood: Likelihood
    rows: HeldRows
    observed: Outcomes
    flat: int
    fixed: int
    penalties: tuple[Penalty, ...]
    leaf_penalty: Penalty
    quadratic: Quadratic | None
    leaf_places: Integers

    @cached_property
    def columns(self) -> list[slice]:
        """Each penalty's coefficients in the border, level by level."""
        edges = accumulate((penalty.levels * penalty.width for penalty in self.penalties), initial=self.fixed)
        return [slice(*ends) for ends in pairwise(edges)]

    @cached_property
    def places(self) -> list[slice]:
        """Each penalty's part of θ, then the leaves', then the likelihood's."""
        sizes = [penalty.size for penalty in (*self.penalties, self.leaf_penalty)]
        edges = accumulate([*sizes, len(self.likelihood.parameter_names)], initial=0)
        return [slice(*ends) for ends in pairwise(edges)]

    def origin(self) -> Point:
        """Return one point, with coefficients of zero and the θ from which to look for the mode."""
        thetas = [penalty.first_theta() for penalty in (*self.penalties, self.leaf_penalty)]
        theta = np.concatenate([*thetas, self.likelihood.first_extras(self.observed)])
        width = self.columns[-1].stop if self.columns else self.fixed
        return Point(
            np.zeros((1, width)), np.zeros((1, len(self.rows.slopes), len(self.rows.counts))), theta[None]
        )

    def with_leverages(self, eta: Floats, parameters: Parameters) -> "Density":
        """Return the target whose default prior has the leverages that hold at this η (1, n)."""
        flat = self.rows.dense[: self.flat]
        weights = self.likelihood.information(self.observed, eta, parameters)[0]
        information = (flat * weights) @ flat.T
        if self.quadratic is not None:
            information += self.quadratic.precision[: self.flat, : self.flat]
        leverages = weights * np.einsum("ij,ij->j", np.linalg.inv(information) @ flat, flat)
        outcomes = self.likelihood.with_prior(self.observed, leverages.clip(0), parameters)
        return replace(self, rows=replace(self.rows, outcomes=outcomes))

    def given(self, theta: Floats) -> GivenTheta:
        """Return all that depends on θ (C, d) alone."""
        extras, likelihood = theta[:, self.places[-1]], self.likelihood
        parameters = likelihood.parameters(extras)
        total = likelihood.log_prior(extras) + likelihood.total_constant(self.observed, parameters)
        precisions = []
        for penalty, place in zip((*self.penalties, self.leaf_penalty), self.places, strict=False):
            precision, log_density = penalty.precision(theta[:, place])
            precisions.append(precision)
            total = total + log_density
        return GivenTheta(parameters, likelihood.regular(extras), tuple(precisions), total)

    def pull(self, border: Floats, given: GivenTheta) -> Floats:
        """Return the penalties' precisions times the `border`: (C, q)."""
        pull = np.zeros((len(given.regular), border.shape[1]))
        for penalty, columns, precision in zip(self.penalties, self.columns, given.precisions, strict=False):
            effects = border[:, columns].reshape(len(border), penalty.levels, penalty.width)
            pull[:, columns] = (effects @ precision).reshape(len(pull), -1)
        return pull

    def log_density(self, border: Floats, leaves: Floats, given: GivenTheta) -> tuple[Floats, Floats]:
        """Return the log density in two parts: that of each leaf with its rows (C, G), and the rest (C,)."""
        rows = self.rows
        kernels = self.likelihood.log_kernel(rows.outcomes, rows.predictor(border, leaves), given.parameters)
        by_leaf = np.einsum("cij,cig,cjg->cg", -0.5 * given.precisions[-1], leaves, leaves)
        by_leaf += rows.leaf_totals(kernels)
        rest = given.log_density
        if self.penalties:
            rest = rest - (self.pull(border, given) * border).sum(axis=-1) / 2
        if self.quadratic is not None:
            rest = rest + self.quadratic.log_density(np.hstack([border, given.regular]))
        return by_leaf, rest

    def total_density(self, border: Floats, leaves: Floats, given: GivenTheta) -> Floats:
        """Return the whole log density (C,), with -inf for NaN."""
        by_leaf, rest = self.log_density(border, leaves, given)
        return np.asarray(np.fmax(by_leaf.sum(axis=-1) + rest, -np.inf))

    def gradient(self, border: Floats, leaves: Floats, given: GivenTheta) -> tuple[Floats, Floats]:
        """Return the log density's gradient in the border (C, q) and in the leaves (C, k, G)."""
        rows = self.rows
        scores = self.likelihood.score(rows.outcomes, rows.predictor(border, leaves), given.parameters)
        of_border, of_leaves = rows.products(scores)
        of_border -= self.pull(border, given)
        of_leaves -= np.einsum("cij,cjg->cig", given.precisions[-1], leaves)
        if self.quadratic is not None:
            of_border += self.quadratic.slope(np.hstack([border, given.regular]))[:, : border.shape[1]]
        return of_border, of_leaves
