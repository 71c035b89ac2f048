"""The posterior of pooled groups: a multilevel one, asked about each group's own coefficients."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from conjugant.distributions import Distribution
from conjugant.errors import DataError, listing, warn
from conjugant.mcmc import Convergence, Diagnostics, Run, Sampling
from conjugant.priors import Prior, Reference
from conjugant.regression.posteriors import protocol
from conjugant.regression.posteriors.confounding import advice_on_confounding
from conjugant.regression.posteriors.multilevel import SampledPosterior, Structure
from conjugant.regression.posteriors.multilevel.draws import MultilevelDraws
from conjugant.regression.posteriors.multilevel.posterior import pick, summarise
from conjugant.regression.posteriors.pooled.hierarchy import Hierarchy
from conjugant.regression.posteriors.pooled.noise import collapse
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.protocol import Posterior, RowDraws
from conjugant.regression.posteriors.separate import ConjugateByGroup, groups_of
from conjugant.regression.posteriors.solve import solve
from conjugant.regression.terms import POPULATION, EffectFeatures, Features
from conjugant.support.arrays import Floats, Integers


class PooledPosterior(Posterior):
    """The draws, by chain. A group never seen is drawn from the population, with a fresh noise variance."""

    predicts_new_groups = True

    def __init__(self, problem: Problem, shared_noise: bool, prior: Prior, sampling: Sampling) -> None:
        self.problem, self._shared_noise, self._sampling = problem, shared_noise, sampling
        self._ungrouped = solve(Reference(), problem.together())
        if not (identified := self._ungrouped.identified).all():
            names = listing(np.array(problem.layout.names)[~identified].tolist())
            raise DataError(
                f"All the groups together do not identify {names}. {advice_on_confounding(self._ungrouped)}"
            )
        self.hierarchy = Hierarchy.of(problem, shared_noise, prior)

    @cached_property
    def _sampled(self) -> tuple[MultilevelDraws, Run, str | None]:
        draws, run = self.hierarchy.draw(self._shared_noise, self._sampling)
        if self._shared_noise or not (cause := collapse(self.problem, self.hierarchy, draws)):
            return draws, run, None
        remedy = 'Fit the rows with noise="shared" (--noise shared on the command line), which is the default'
        return draws, run, f'With noise="group" this fit collapses: {cause}. {remedy}.'

    @property
    def collapsed(self) -> str | None:
        """Why the answers are wrong, where a noise for each group has failed. A new fit is then refused."""
        return self._sampled[2]

    @cached_property
    def multilevel(self) -> SampledPosterior:
        """The population, with the groups as levels. A loaded fit runs its sampler again when first asked."""
        if self.collapsed:
            warn(self.collapsed)
        draws, run, _ = self._sampled
        return SampledPosterior(self.problem, self.hierarchy.structure, (draws, run.convergence()))

    def _by_chain(self, draws: Floats) -> Floats:
        return draws.reshape(*draws.shape[:-1], self._sampling.chains, -1)

    @cached_property
    def groups(self) -> Floats:
        """The draws (groups, p + 1, chains, n) of each group's coefficients and then its noise sd."""
        return self._by_chain(self.hierarchy.groups(self.multilevel.draws))

    @property
    def population(self) -> Floats:
        """The draws (p + 1, chains, n) of the typical group's coefficients and then its noise sd."""
        draws = self.multilevel.draws
        return self._by_chain(np.vstack([draws.coefficients, np.asarray(draws.noise_sd)]))

    @property
    def root(self) -> Floats:
        """The draws (p, k, chains, n) of a square root of the covariance between groups."""
        (root,) = self.multilevel.draws.roots
        return self._by_chain(np.tensordot(self.hierarchy.coding[:, : len(root)], root, 1))

    @property
    def noise_df(self) -> Floats:
        """The draws (chains, n) of the noise variances' degrees of freedom, large where they are alike."""
        draws = self.multilevel.draws
        return self._by_chain(np.full(draws.count, np.inf) if draws.noise_df is None else draws.noise_df)

    @property
    def convergence(self) -> Convergence:
        return self.multilevel.convergence

    @property
    def noise_sd(self) -> Distribution:
        return self.multilevel.noise_sd

    def cautions(self) -> list[str]:
        if self.collapsed:
            raise DataError(self.collapsed)
        return self.convergence.problems()

    @cached_property
    def unpooled(self) -> ConjugateByGroup:
        """The separate regressions on the same rows."""
        return ConjugateByGroup(Reference(), self.problem)

    def of_group(self, group: int) -> SampledPosterior:
        if group == POPULATION:
            return self.multilevel
        values = self.groups[group].reshape(self.groups.shape[1], -1)
        draws = MultilevelDraws(self._sampling.chains, values[:-1], noise_sd=values[-1])
        return SampledPosterior(self.problem, Structure.plain(len(values) - 1), (draws, self.convergence))

    def guide(self, group: int) -> Posterior:
        return self._ungrouped

    def with_effects(self, features: Features) -> Features:
        """Return some rows as the `multilevel` posterior takes them."""
        values = features.matrix(self.problem.layout.width)[:, self.hierarchy.varying]
        return replace(features, effects={0: EffectFeatures(groups_of(features), values)})

    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        return self.multilevel.marginals(self.with_effects(features), noise, extra)

    def intervals(self, features: Features, noise: Any, extra: Any, level: float) -> dict[str, Floats]:
        return self.multilevel.intervals(self.with_effects(features), noise, extra, level)

    def _draw_rows(self, features: Features, n: int, generator: np.random.Generator) -> RowDraws:
        return self.multilevel.draw_rows(self.with_effects(features), n, generator)

    def draw_coefficients(self, n: int | None, generator: np.random.Generator) -> protocol.Draws:
        groups = self.groups.reshape(*self.groups.shape[:2], -1)
        values = groups[..., pick(groups.shape[-1], n, generator)]
        return protocol.Draws(values[:, :-1].transpose(2, 0, 1), values[:, -1].T)

    def summary(self, level: float, chosen: Integers | slice = slice(None)) -> dict[str, Any]:
        count, width = len(self.groups), self.problem.layout.width
        watched = self.groups[:, :width] if self._shared_noise else self.groups
        watched = watched.reshape(-1, self.multilevel.draws.count)
        diagnostics = Diagnostics(*(values[-len(watched) :] for values in self._sampled[1].diagnostics))
        columns = summarise(watched, self._sampling.chains, level, diagnostics)
        return {name: values.reshape(count, -1)[:, :width][:, chosen] for name, values in columns.items()}

    def centre(self) -> Floats:
        return np.asarray(self.groups[:, :-1].mean(axis=(2, 3)))

    def would_collapse(self) -> bool:
        """Return whether a short run with a noise for each group collapses."""
        draws, _ = self.hierarchy.draw(False, Sampling().with_options(100, 1, 0))
        return collapse(self.problem, self.hierarchy, draws) is not None
