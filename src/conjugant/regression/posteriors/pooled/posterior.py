"""The posterior of pooled groups."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from conjugant.distributions import Distribution, MixtureOfDraws
from conjugant.errors import DataError, listing, warn
from conjugant.mcmc import Convergence, Diagnostics, Sampling
from conjugant.priors import Reference
from conjugant.regression.posteriors.confounding import advice_on_confounding
from conjugant.regression.posteriors.pooled.hierarchy import Hierarchy
from conjugant.regression.posteriors.pooled.noise import collapse
from conjugant.regression.posteriors.pooled.sampler import PooledRun, sample
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.protocol import Draws, Posterior, rows_by_group
from conjugant.regression.posteriors.sampled import (
    BLOCK_ROWS,
    SampledPosterior,
    pick,
    room_for_components,
    summarise,
    thinned,
)
from conjugant.regression.posteriors.separate import ConjugateByGroup, PosteriorByGroup, groups_of
from conjugant.regression.posteriors.solve import solve
from conjugant.regression.terms import POPULATION, Features
from conjugant.support.arrays import Floats, Integers, rows_of
from conjugant.support.parallel import spans
from conjugant.support.randomness import generator_from


class PooledPosterior(PosteriorByGroup):
    """The draws, by chain. A group never seen is drawn from the population, with a fresh noise variance."""

    predicts_new_groups = True

    def __init__(self, problem: Problem, shared_noise: bool, sampling: Sampling) -> None:
        self.problem, self._shared_noise, self._sampling = problem, shared_noise, sampling
        self._ungrouped = solve(Reference(), problem.together())
        if not (identified := self._ungrouped.identified).all():
            names = listing(np.array(problem.layout.names)[~identified].tolist())
            raise DataError(
                f"All the groups together do not identify {names}. {advice_on_confounding(self._ungrouped)}"
            )
        self.hierarchy = Hierarchy.of(problem, shared_noise)

    @cached_property
    def _sampled(self) -> tuple[PooledRun, str | None]:
        run = sample(self.hierarchy, self._sampling)
        cause = None if self._shared_noise else collapse(self.problem, self.hierarchy, run.draws)
        return run, cause and (
            f'With noise="group" this fit collapses: {cause}. Fit the rows with noise="shared" (--noise '
            "shared on the command line), which is the default."
        )

    @property
    def collapsed(self) -> str | None:
        """Why the answers are wrong, where a noise for each group has failed. A new fit is then refused."""
        return self._sampled[1]

    @cached_property
    def run(self) -> PooledRun:
        """The draws and their diagnostics. A loaded fit runs its sampler again when first asked."""
        if self.collapsed:
            warn(self.collapsed)
        return self._sampled[0]

    @property
    def groups(self) -> Floats:
        """The draws (groups, p + 1, chains, n) of each group's coefficients and then its noise sd."""
        return self.run.draws.groups

    @property
    def population(self) -> Floats:
        """The same (p + 1, chains, n) for the typical group."""
        return self.run.draws.population

    @property
    def root(self) -> Floats:
        """The draws (p, k, chains, n) of a square root of the covariance between groups."""
        return self.run.draws.root

    @property
    def noise_df(self) -> Floats:
        """The draws (chains, n) of the noise variances' degrees of freedom, large where they are alike."""
        return self.run.draws.noise_df

    @cached_property
    def parameters(self) -> dict[str, Floats]:
        varying = self.hierarchy.varying.tolist()
        names = [self.problem.layout.names[position] for position in varying]
        spreads = [
            *(f"sd({name})" for name in names),
            *(f"corr({a}, {b})" for a, b in combinations(names, 2)),
        ]
        return dict(zip(spreads, self.run.draws.spreads(varying), strict=True))

    @cached_property
    def convergence(self) -> Convergence:
        run = self.run
        rhat = max(run.population.rhat.max(), run.groups.rhat.max())
        ess = min(run.population.ess.min(), run.groups.ess.min())
        length = run.draws.noise_df.shape[1]
        return Convergence(self._sampling, length, run.spacing, bool(run.converged), float(rhat), float(ess))

    def cautions(self) -> list[str]:
        if self.collapsed:
            raise DataError(self.collapsed)
        return self.convergence.problems()

    @cached_property
    def unpooled(self) -> ConjugateByGroup:
        """The separate regressions on the same rows."""
        return ConjugateByGroup(Reference(), self.problem)

    def of_group(self, group: int) -> SampledPosterior:
        width = len(self.population)
        if group == POPULATION:
            diagnostics = Diagnostics(*(values[:width] for values in self.run.population))
            return SampledPosterior(
                self.problem, self.population, diagnostics, self.convergence, self.parameters
            )
        diagnostics = Diagnostics(*(values[group * width :][:width] for values in self.run.groups))
        return SampledPosterior(self.problem, self.groups[group], diagnostics, self.convergence)

    def guide(self, group: int) -> Posterior:
        return self._ungrouped

    def _blocks(self, features: Features) -> list[Any]:
        order = np.argsort(groups_of(features), kind="stable")
        return [order[span] for span in spans(0, len(order), BLOCK_ROWS)]

    @cached_property
    def _fresh_variances(self) -> Floats:
        """A new group's noise variance (K,) in each component."""
        df = thinned(self.noise_df.ravel())
        spread = 1.0 if self._shared_noise else df / generator_from(self.run.seed).chisquare(df)
        return thinned(self.population[-1].ravel()) ** 2 * spread

    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        groups = np.where(groups_of(features) < len(self.groups), groups_of(features), POPULATION)
        location, variance = room_for_components(len(features), self.noise_df.size)
        for group, places in rows_by_group(groups):
            posterior = self.of_group(group)
            for block in (places[span] for span in spans(0, len(places), BLOCK_ROWS)):
                rows, shares = features.take(block), rows_of(noise, block)
                is_new = group == POPULATION
                location[block], variance[block] = posterior.components(
                    rows, 0.0 if is_new else shares, rows_of(extra, block)
                )
                if is_new:
                    root = thinned(self.root.reshape(*self.root.shape[:2], -1))
                    between = np.tensordot(rows.matrix(len(root)), root, 1)
                    variance[block] += np.einsum("nkd,nkd->nd", between, between)
                    variance[block] += np.reshape(shares, (-1, 1)) * self._fresh_variances
        return MixtureOfDraws(location, variance)

    def draw_groups(self, groups: Integers, n: int | None, generator: np.random.Generator) -> Draws:
        chains, steps = np.unravel_index(pick(self.noise_df.size, n, generator), self.noise_df.shape)
        values = self.groups[np.minimum(groups, len(self.groups) - 1)][:, :, chains, steps]
        root, df = self.root[:, :, chains, steps], self.noise_df[chains, steps]
        for place in np.flatnonzero(groups >= len(self.groups)):
            values[place] = self.population[:, chains, steps]
            values[place, :-1] += (root * generator.standard_normal(root.shape[1:])).sum(axis=1)
            if not self._shared_noise:
                values[place, -1] *= np.sqrt(df / generator.chisquare(df))
        return Draws(values[:, :-1].transpose(2, 0, 1), values[:, -1].T)

    def summary(self, level: float, chosen: Integers | slice = slice(None)) -> dict[str, Any]:
        columns = summarise(self.groups.reshape(-1, *self.noise_df.shape), level, self.run.groups)
        return {
            name: values.reshape(len(self.groups), -1)[:, :-1][:, chosen] for name, values in columns.items()
        }

    @property
    def noise_sd(self) -> Distribution:
        return self.of_group(POPULATION).noise_sd

    def centre(self) -> Floats:
        return np.asarray(self.groups[:, :-1].mean(axis=(2, 3)))

    def would_collapse(self) -> bool:
        """Return whether a short run with a noise for each group collapses."""
        separate = replace(self.hierarchy, model=self.hierarchy.model._replace(shared_noise=False))
        draws = sample(separate, Sampling().with_options(100, 1, 0)).draws
        return collapse(self.problem, separate, draws) is not None
