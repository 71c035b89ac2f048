"""A posterior that is a mixture, over a lattice in log λ, of conjugate ones."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from conjugant.distributions import Distribution, LogTabulated, Mixture, NoiseScale, StudentT
from conjugant.linalg import Solution, squared_norms
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.mixture.lattice import Lattice
from conjugant.regression.posteriors.mixture.spectrum import Spectrum
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.protocol import Draws
from conjugant.regression.posteriors.row_products import Projection
from conjugant.support.arrays import Floats, Integers, read_only, rows_of
from conjugant.support.parallel import in_threads, spans

Columns: TypeAlias = dict[str, Any]

_FEW_CELLS = 2**12
_LATTICE_CELLS = 2**17
_AGREEMENT = 1e-6
_FAR_TAIL = 1e-9
_REFINEMENT = 32
_DRAW_CELLS = 2**20


@dataclass(frozen=True)
class Hyperprior:
    """The log density of log λ; or, where λ is `fixed`, its logarithm.

    λ is the noise's precision if `is_noise`, and the coefficients' prior is then in their own units.
    Otherwise it scales a prior in units of the noise, whose own prior is the reference one.
    """

    log_density: Callable[[Floats], Floats]
    scan: tuple[float, float]
    is_noise: bool = False
    fixed: float | None = None

    def log_weight(self, spectrum: Spectrum, nodes: Floats) -> Floats:
        """Return log prior plus log likelihood at each log λ, less what all models of these rows share."""
        retained, half = spectrum.retained(nodes), spectrum.df / 2
        misfit, total = spectrum.misfit(retained), self.log_density(nodes) + np.log(retained).sum(axis=1) / 2
        if self.is_noise:
            return np.asarray(total + half * nodes - np.exp(nodes) * misfit / 2)
        return np.asarray(total + special.gammaln(half) - half * np.log(misfit / 2))

    def noise_scales(self, spectrum: Spectrum, nodes: Floats) -> Floats:
        """Return the noise's sd at each log λ, or the scale of its Student t."""
        if self.is_noise:
            return np.exp(-nodes / 2)
        return np.sqrt(spectrum.misfit(spectrum.retained(nodes)) / spectrum.df)

    def lattice(self, log_weight: Callable[[Floats], Floats], deep: bool = False) -> Lattice:
        """Return the nodes for a weight function of this λ."""
        if self.fixed is None:
            return Lattice.covering(log_weight, *self.scan, deep)
        node = np.array([self.fixed])
        return Lattice(node, np.ones(1), float(log_weight(node)[0]), 0.0)


def by_node(rows: Floats, nodes: Floats) -> Floats:
    """Multiply `rows` (n, k) by `nodes` (K, k), laid out by node: NumPy is slow along a short last axis."""
    return (nodes @ rows.T).T


class MixturePosterior(LinearPosterior):
    """At each node the coefficients are Student t, or normal where λ is the noise's precision.

    `solution` has their overall mean, and as its root the flat directions and then the spectrum's. `df`
    and `scale` describe the noise roughly; `scales` (K,) are exact at each node. `prior_of` gives the
    prior mean and, but for λ and the noise, the sd of each coefficient (p,); infinite where it is flat.
    """

    # The noise precision is not a single Gamma. See `noise_sd`.
    shape = rate = None

    def __init__(
        self,
        spectrum: Spectrum,
        hyperprior: Hyperprior,
        problem: Problem,
        df: float,
        prior_of: tuple[Floats, Floats],
    ) -> None:
        self.spectrum, self.hyperprior, self.prior_of = spectrum, hyperprior, prior_of
        self.component_df = np.inf if hyperprior.is_noise else spectrum.df
        self._lay_out(hyperprior.lattice(partial(hyperprior.log_weight, spectrum)))

        flat, rank = spectrum.flat.root.shape[1], len(spectrum.singular)
        self.flat = slice(1, 1 + flat)
        self.seen = slice(1 + flat, 1 + flat + rank)
        self.unseen = slice(1 + flat + rank, 1 + flat + spectrum.directions.shape[1])
        solution = Solution(
            spectrum.base + spectrum.directions[:, :rank] @ self.average,
            np.hstack([spectrum.flat.root, spectrum.directions]),
            spectrum.null,
            np.sqrt(np.array(spectrum.residual_square)),
            np.array(flat + rank),
        )
        scale = (self.lattice.weights @ self.scales**-2) ** -0.5
        super().__init__(problem, solution, df, scale, remainder=spectrum.remainder)

    def _lay_out(self, lattice: Lattice, average: Floats | None = None) -> None:
        """Set all that depends on the nodes. Means are kept as deviations from their `average`."""
        self.lattice, self.components = lattice, lattice.nodes.shape
        means, self._variances = self.spectrum.coordinates(lattice.nodes)
        self.average = lattice.weights @ means if average is None else average
        self._deviations = means - self.average
        self.scales = self.hyperprior.noise_scales(self.spectrum, lattice.nodes)

    @cached_property
    def _on_gauss_rules(self) -> list["MixturePosterior"]:
        return [self._on(rule) for rule in self.lattice.gauss_rules(self.spectrum.knee(self.lattice.centre))]

    @cached_property
    def for_far_tails(self) -> "MixturePosterior":
        return self._on(
            self.hyperprior.lattice(partial(self.hyperprior.log_weight, self.spectrum), deep=True)
        )

    def _on(self, lattice: Lattice) -> "MixturePosterior":
        other = copy(self)
        other._lay_out(lattice, self.average)
        return other

    def refine(
        self,
        count: int,
        evaluate: Callable[["MixturePosterior", Any], Columns],
        units: Callable[[Columns], Columns],
    ) -> Columns:
        """Return `evaluate(posterior, rows)` for `count` rows, each on as few nodes as it needs.

        A row is done when two rules in turn agree in every column that has `units`. The error of the longer
        one is then about the square of their difference. Rows that never settle get the whole lattice.
        """
        columns: Columns = {}
        pending = np.arange(count)
        for rule in self._on_gauss_rules if count * len(self.scales) > _FEW_CELLS else ():
            rows = slice(None) if len(pending) == count else pending
            better = evaluate(rule, rows)
            if columns:
                close = [
                    np.abs(better[name] - columns[name][rows]) <= _AGREEMENT * unit
                    for name, unit in units(better).items()
                ]
                pending = pending[~np.all(close, axis=0)]
            for name, values in better.items():
                columns.setdefault(name, np.empty(count, values.dtype))[rows] = values
            if not len(pending):
                return columns
        for span in spans(0, len(pending), _LATTICE_CELLS // len(self.scales) + 1):
            for name, values in evaluate(self, pending[span]).items():
                columns.setdefault(name, np.empty(count, values.dtype))[pending[span]] = values
        return columns

    def block_summary(self, block: Any, noise: Any, extra: Any, level: float) -> Columns:
        def evaluate(rule: MixturePosterior, rows: Any) -> Columns:
            return LinearPosterior.block_summary(
                rule, block[rows], rows_of(noise, rows), rows_of(extra, rows), level
            )

        return self.refine(len(block), evaluate, lambda columns: dict.fromkeys(columns, columns["sd"]))

    def summary(self, level: float, chosen: Integers | slice = slice(None)) -> Columns:
        combined = self._combined()[chosen]
        chances = self._chances_of_positive(combined)
        if (far := chances < _FAR_TAIL).any():
            chances[far] = self.for_far_tails._chances_of_positive(combined[far])
        return {**self.block_summary(combined, 0.0, 0.0, level), "prob_positive": chances}

    def _chances_of_positive(self, combined: Floats) -> Floats:
        blocks = spans(0, len(combined), _LATTICE_CELLS // len(self.scales) + 1)
        chances = in_threads(lambda span: self.distribution(self.projection(combined[span])).sf(0.0), blocks)
        return np.concatenate([np.zeros(0), *chances])

    def projection(self, combined: Floats) -> Projection:
        seen = combined[..., self.seen]
        location = super().projection(combined).location[..., None] + by_node(seen, self._deviations)
        leverage = squared_norms(combined[..., self.flat])[..., None] + by_node(seen**2, self._variances)
        if self.unseen.start < self.unseen.stop:
            leverage += squared_norms(combined[..., self.unseen])[..., None] * np.exp(self.lattice.nodes)
        return Projection(location, np.where(np.isnan(location), np.nan, leverage))

    def distribution(self, projection: Projection, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        noise, extra = np.asarray(noise)[..., None], np.asarray(extra)[..., None]
        scale = np.sqrt(self.scales**2 * (projection.leverage + noise) + extra)
        parameters = projection.location, scale, self.component_df
        return Mixture(StudentT, self.lattice.weights, *parameters, lattice=bool(self.lattice.step))

    def _draw(self, combined: Floats, n: int, generator: np.random.Generator, rest: Any = 0.0) -> Draws:
        if self.hyperprior.is_noise:
            noise = self.noise_sd.rvs(n, generator)
            nodes = -2 * np.log(noise)
        else:
            chosen = generator.choice(len(self.scales), n, p=self.lattice.weights)
            nodes = self.lattice.nodes[chosen]
            noise = NoiseScale(self.df / 2, self.df / 2 * self.scales[chosen] ** 2).rvs((n,), generator)
        draws = np.empty((n, len(combined)))
        for span in spans(0, n, _DRAW_CELLS // combined.shape[1] + 1):
            coordinates = (
                generator.standard_normal((span.stop - span.start, self.unseen.stop)) * noise[span, None]
            )
            means, variances = self.spectrum.coordinates(nodes[span])
            coordinates[:, self.seen] = coordinates[:, self.seen] * np.sqrt(variances) + (
                means - self.average
            )
            coordinates[:, self.unseen] *= np.exp(nodes[span, None] / 2)
            draws[span] = coordinates[:, 1:] @ combined[:, 1 : self.unseen.stop].T
        return Draws(draws + combined[:, 0] + (noise * np.exp(nodes / 2))[:, None] * rest, noise)

    @cached_property
    def noise_sd(self) -> Distribution:
        if not self.hyperprior.is_noise:
            return Mixture(NoiseScale, self.lattice.weights, self.df / 2, self.df / 2 * self.scales**2)
        # The noise is λ itself, so its CDF needs the curve between the nodes.
        fine = (
            self.lattice.nodes[:, None] + self.lattice.step * np.arange(_REFINEMENT) / _REFINEMENT
        ).ravel()[::-1]
        return LogTabulated(-fine / 2, self.hyperprior.log_weight(self.spectrum, fine))

    @cached_property
    def cov(self) -> Floats:
        """The coefficients' covariance (p, p), with the noise and λ integrated out."""
        combined, weights = self._combined(), self.lattice.weights

        variances = np.ones((len(weights), self.unseen.stop))
        variances[:, self.seen] = self._variances
        variances[:, self.unseen] = np.exp(self.lattice.nodes)[:, None]
        between = np.where(self.identified[:, None], combined[:, self.seen] @ self._deviations.T, np.nan)
        with np.errstate(invalid="ignore"):
            within = (weights * StudentT(0, self.scales, self.component_df).var()) @ variances[:, 1:]
            cov: Floats = self._root_products(within) + (between * weights) @ between.T
        np.fill_diagonal(cov, self.coefficients().var())
        return read_only(cov)

    def prior_marginal(self, position: int) -> Distribution | None:
        """Return one coefficient's prior distribution at the fitted noise, or None where it is flat."""
        mean, sd = (values[position] for values in self.prior_of)
        if not 0 < sd < np.inf:
            return None
        if self.hyperprior.is_noise:
            return StudentT(mean, sd, np.inf)
        lattice = self.hyperprior.lattice(self.hyperprior.log_density)
        return Mixture(StudentT, lattice.weights, mean, sd * self.scale * np.exp(lattice.nodes / 2), np.inf)

    def __repr__(self) -> str:
        return f"<Posterior of {len(self.solution.root)} coefficients: a mixture of {len(self.scales)}>"
