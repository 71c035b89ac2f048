"""Run the chains of a multilevel model with normal noise."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from conjugant.errors import DataError
from conjugant.mcmc import ChainDraws, Run, Sampling, run_chains
from conjugant.regression.posteriors.multilevel.arrays import (
    NOISE_BY_LEVEL,
    State,
    SweepModel,
    Workspace,
    population_parts,
)
from conjugant.regression.posteriors.multilevel.draws import (
    ConditionalEffects,
    LevelDraws,
    MultilevelDraws,
    StoredEffects,
)
from conjugant.regression.posteriors.multilevel.packing import (
    in_working_columns,
    least_noise,
    pack,
    working_columns,
)
from conjugant.regression.posteriors.multilevel.problem import MultilevelProblem
from conjugant.support.arrays import Floats
from conjugant.support.parallel import one_blas_thread

# The last term's effects are kept up to this many. Past it they are found when asked for.
_MOST_KEPT_EFFECTS = 2500
# Draws of effects are thinned to keep them near this many numbers.
_EFFECT_CELLS = 30_000_000
_FEWEST_DRAWS, _USUAL_DRAWS, _MOST_DRAWS = 1000, 4000, 8000
# A small model gets more draws than it needs, for as long as that takes no longer than this.
_SPARE_SECONDS = 0.02
# The noise must be this many times the least that can be told, which then adds 3% to it at most.
_CLEAR_OF_ROUNDING = 30
NO_VARIATION = (
    "The model fits every row exactly, or all but, so no variation is left from which to learn the noise. "
    "Check that no row is repeated, and that the response is not made from the predictors."
)


class MultilevelChain:
    """One chain, which starts from spreads and a noise that are scattered about a guess."""

    def __init__(
        self, model: SweepModel, guess: float, kept: int, number: int, generator: np.random.Generator
    ) -> None:
        # The first turn takes all that crossed terms could share. Chains differ in that, so R-hat can tell.
        model = model._replace(turns=np.roll(model.turns, number, axis=0))
        self._model, self._guess, self._kept, self._generator = model, guess, kept, generator
        self.state, self._work = State.zeros(model), Workspace.zeros(model)
        state, scales = self.state, model.terms.scales
        state.multipliers[:] = scales * generator.lognormal(-1, 1, scales.shape)
        state.roots[:] = state.multipliers[..., None] * np.eye(scales.shape[1])
        state.smooth_sds[:] = model.border.scales * generator.lognormal(-1, 1, len(state.smooth_sds))
        state.noise[:] = guess * (2 ** generator.uniform(-1, 1) if model.noise.df else 1), 30.0
        self._cells = int(model.terms.levels[:kept] @ model.terms.sizes[:kept])
        if model.noise.kind == NOISE_BY_LEVEL:
            self._cells += len(state.ratios)

    def advance(self, count: int, spacing: int) -> ChainDraws:
        """Return `count` more draws of the "population", and of the "levels" that are kept."""
        from conjugant.regression.posteriors.multilevel.compiled import sweep

        first = len(self.state.population)
        draws = np.empty((count, first + self._cells))
        sweep(self._model, self.state, self._work, self._generator, spacing, self._kept, draws)
        if not np.isfinite(draws[:, :first]).all():
            if self.state.noise[0] < 1e-6 * self._guess:
                raise DataError(NO_VARIATION)
            raise DataError("The sampler met features that are almost combinations of others. Drop a term.")
        return {"population": draws[:, :first], "levels": draws[:, first:]}


def _sweep_seconds(model: SweepModel) -> float:
    """Return an estimate of a sweep's time from its size, so that no choice rests on a clock."""
    terms, border = model.terms, len(model.border.products)
    widths = terms.products.shape[2] - terms.first
    rows = np.maximum(terms.sizes, model.height * (np.arange(len(widths)) == len(widths) - 1))
    draws = terms.sizes * np.where(terms.sizes > 1, 35 + terms.sizes**2 / 3, 10)
    per_level = rows * widths**2 / (14 if model.is_rooted else 7) + draws
    work = (model.turns @ ((terms.levels + 40) * per_level)).sum()
    work += len(model.turns) * (500 + 6 * border**2 + border**3 / 50 + 60_000 * len(model.border.scales))
    return float(work + 0.7 * model.pairs.products.size) * 1e-9


def sample(
    problem: MultilevelProblem,
    sampling: Sampling,
    watched: Callable[[MultilevelDraws], Floats],
    count: int | None = None,
) -> tuple[MultilevelDraws, Run]:
    """Draw until the quantities (k, S) that `watched` makes of the draws have converged.

    The coefficients are those of the problem's border. Given a `count` of draws, all the effects are kept.
    """
    terms, keeps_effects = problem.terms, count is not None
    with one_blas_thread():
        matrix = working_columns(problem)
        working = in_working_columns(problem, matrix)
        model = pack(working, keeps_effects)
    cells = [term.levels * term.size for term in terms]
    is_lazy = terms and not keeps_effects and (cells[-1] > _MOST_KEPT_EFFECTS or model.terms.class_counts[-1])
    kept = len(terms) - 1 if is_lazy else len(terms)

    def unpacked(raw: ChainDraws) -> MultilevelDraws:
        chains, length, _ = raw["population"].shape
        coefficients, noise, sds, roots = population_parts(
            model, raw["population"].reshape(chains * length, -1)
        )
        levels = raw["levels"].reshape(chains * length, -1)
        *stored, ratios = np.split(levels, np.cumsum(cells[:kept], dtype=int), axis=1)
        effects: list[LevelDraws] = [
            StoredEffects(values.reshape(len(values), term.size, -1))
            for term, values in zip(terms, stored, strict=False)
        ]
        term_roots = [
            roots[:, number, : term.size, : term.size].transpose(1, 2, 0) for number, term in enumerate(terms)
        ]
        draws = MultilevelDraws(chains, matrix[:-1] @ coefficients.T, term_roots, effects, sds.T)
        variances = noise[:, 0] * ratios.T if ratios.size else noise[None, :, 0]
        if problem.noise.kind != "known":
            draws = replace(draws, noise_sd=np.sqrt(noise[:, 0]))
        if ratios.size:
            draws = replace(draws, noise_df=noise[:, 1], level_noise_sds=np.sqrt(variances))
        if not terms:
            return draws
        last = ConditionalEffects(
            working, coefficients.T, term_roots[-1], variances, effects[: len(terms) - 1]
        )
        return replace(draws, effects=[*effects, last][: len(terms)], last=(len(terms) - 1, last))

    seconds, size = _sweep_seconds(model), model.terms.scales.shape[1]
    most = min(max(_EFFECT_CELLS // (sum(cells[:kept]) + 1), _FEWEST_DRAWS), _MOST_DRAWS)
    first = min(max(200 * int(_SPARE_SECONDS / seconds / 200), _FEWEST_DRAWS), _USUAL_DRAWS)
    warm_up = 50 + 25 * math.isqrt(size) if size > 1 or problem.noise.kind == "group" else 30
    if len(model.turns) > 1:
        # Crossed terms can be slow to settle, and a run of a given length cannot go on until they have.
        warm_up += (sampling.draws or 0) // 5
    run = run_chains(
        partial(MultilevelChain, model, problem.noise.guess, kept),
        lambda raw: watched(unpacked(raw)).reshape(-1, *raw["population"].shape[:2]),
        sampling,
        sweep_seconds=seconds,
        warm_up=[warm_up],
        first_draws=count or first,
        most_draws=count or most,
    )
    draws = unpacked(run.draws)
    least = least_noise(problem, model.is_rooted)
    if draws.noise_sd is not None and np.median(draws.noise_sd) ** 2 < _CLEAR_OF_ROUNDING * least:
        raise DataError(NO_VARIATION)
    return draws, run
