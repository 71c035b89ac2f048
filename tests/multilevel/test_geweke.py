"""Geweke's test of the compiled sweep: sweeping, and drawing new data from the state, must keep the prior."""

import numpy as np
import pytest

from conjugant.mcmc import effective_size
from conjugant.regression.posteriors.multilevel import packing
from conjugant.regression.posteriors.multilevel.arrays import State, Workspace
from conjugant.regression.posteriors.multilevel.problem import (
    Effects,
    LevelRows,
    MultilevelProblem,
    NoisePrior,
    Smooth,
)
from conjugant.statistics.slopes import PairSums

ROWS, FLOOR, CEILING, PRECISION, SMOOTH_SCALE = 12, 1.5, 12.0, 2.0, 0.5
ONE, X, Z = np.ones(ROWS), *np.random.default_rng(0).normal(0, 0.7, (2, ROWS))
CLASSES, SCHOOLS = np.repeat(range(4), [1, 3, 4, 4]), np.repeat(range(2), [4, 8])
RATERS, PAIRS = np.arange(ROWS) % 3, np.arange(ROWS) // 2
# The terms, the noise and the number of smooths. A term is its codes, its columns and its correlated blocks.
CASES = {
    "scalar and smooths": ([(RATERS, [ONE], [1])], "shared", 2),
    "vector": ([(CLASSES, [Z, ONE, X], [1, 2])], "shared", 0),
    "noise by level": ([(CLASSES, [ONE, X], [2])], "group", 0),
    "nested with known noise": ([(SCHOOLS, [ONE], [1]), (CLASSES, [ONE], [1])], "known", 0),
    "nested in two": (
        [(SCHOOLS, [ONE], [1]), (RATERS, [ONE], [1]), (3 * SCHOOLS + RATERS, [ONE], [1])],
        "shared",
        0,
    ),
    "crossed and nested": ([(SCHOOLS, [ONE, X], [2]), (RATERS, [Z], [1]), (PAIRS, [ONE], [1])], "shared", 0),
}


class Experiment:
    """A small model, with the proper priors on its coefficients and noise that the test needs."""

    def __init__(self, terms, noise, smooths):
        self.terms = [(codes, np.transpose(columns), blocks) for codes, columns, blocks in terms]
        self.noise, self.smooths = noise, smooths
        bends = np.random.default_rng(1).normal(0, 0.5, (ROWS, 3 * smooths)) + 0.3 * X[:, None]
        self.border = np.column_stack([ONE, X + Z, bends])
        # The arrays are linear in the response, so they are packed once for each row.
        models = [self.packed(response) for response in np.eye(ROWS)]
        self.shares = np.stack([model.terms.products[:, :, -1] for model in models], axis=-1)
        model, (codes, columns, _) = models[0], self.terms[-1]
        self.members = 1.0 * (codes == np.arange(codes.max() + 1)[:, None])
        effects = np.hstack(list(self.members[..., None] * columns))
        self.rest = np.eye(ROWS) - (effects @ np.linalg.pinv(effects) if model.is_rooted else 0)
        self.rest *= noise != "group"
        border = model.border._replace(
            root=self.rest @ np.column_stack([self.border, ONE]), precision=PRECISION
        )
        self.model = model._replace(border=border, noise=model.noise._replace(ceiling=CEILING))
        self.work = Workspace.zeros(self.model)

    def packed(self, response):
        shared, levels, pairs = np.column_stack([self.border, response]), [], {}
        for number, (codes, columns, blocks) in enumerate(self.terms):
            size, members = columns.shape[1], codes[:, None] == np.arange(codes.max() + 1)
            effects = Effects("", members.shape[1], [], np.eye(size), blocks, np.linspace(0.6, 0.4, size))
            rows = np.column_stack([columns, shared])[..., None] * members[:, None]
            levels.append(LevelRows.of(effects, rows, shared[:0], keeps_all=self.noise == "group"))
            for other, (others, right, _) in enumerate(self.terms[:number]):
                cells, places = np.unique([codes, others], axis=1, return_inverse=True)
                products = np.einsum("np,na,nb->abp", np.eye(cells.shape[1])[places.ravel()], columns, right)
                pairs[number, other] = PairSums(*cells, products)
        units = np.eye(self.border.shape[1])
        smooths = [
            Smooth("", units[:, 2 + 3 * number :][:, :3], SMOOTH_SCALE) for number in range(self.smooths)
        ]
        counts = np.bincount(self.terms[0][0]) if self.noise == "group" else np.array([ROWS])
        problem = MultilevelProblem(
            shared, units[:, :2], NoisePrior(self.noise, counts, 1, FLOOR), levels, pairs, smooths
        )
        return packing.pack(problem, keeps_effects=self.noise == "group")

    def prior(self, count, rng):
        """The model as docs/multilevel.md states it: a state whose every array has a first axis of draws."""
        state = State(*(np.zeros((count, *array.shape)) for array in State.zeros(self.model)))
        state.smooth_sds[:] = SMOOTH_SCALE * np.abs(rng.standard_t(2, state.smooth_sds.shape))
        sds = np.hstack([np.full((count, 2), PRECISION**-0.5), state.smooth_sds.repeat(3, axis=1)])
        state.coefficients[:] = np.column_stack([rng.normal(0, sds), -np.ones(count)])
        state.noise[:] = np.exp(rng.uniform(np.log([FLOOR, 3]), np.log([CEILING, 1000]), (count, 2)))
        state.ratios[:] = state.noise[:, 1:] / rng.chisquare(state.noise[:, 1:], state.ratios.shape)
        if self.noise != "group":
            state.ratios[:], state.noise[:, 1] = 1, 30
        if self.noise == "known":
            state.noise[:, 0] = 4
        state.multipliers[:] = np.abs(rng.normal(0, self.model.terms.scales, state.multipliers.shape))
        for number, (_, _, blocks) in enumerate(self.terms):
            for stop, size in zip(np.cumsum(blocks), blocks, strict=True):
                halves, block = rng.normal(0, 0.5**0.5, (count, size + 1, size)), slice(stop - size, stop)
                root = np.linalg.cholesky(np.linalg.inv(halves.mT @ halves))
                state.roots[:, number, block, block] = state.multipliers[:, number, block, None] * root
        state.effects[:] = state.roots @ rng.normal(size=state.effects.shape)
        return state

    def observe(self, state, rng):
        """Draw a response from the state, and write it into the model's arrays."""
        model, response = self.model, self.border @ state.coefficients[:-1]
        for effects, (codes, columns, _) in zip(state.effects, self.terms, strict=True):
            response += (columns * effects[: columns.shape[1], codes].T).sum(axis=1)
        response += np.sqrt(state.noise[0] * state.ratios[self.terms[0][0]]) * rng.normal(size=ROWS)
        products = model.terms.products[:, :, -1]
        products[:] = self.shares @ response
        if self.noise == "group":
            products[0, -1] = np.abs(self.members @ response**2 - (products[0, :-1] ** 2).sum(axis=0)) ** 0.5
        if model.is_rooted:
            self.work.rows[-1, :, -1] = products[-1]
        model.border.root[:, -1] = self.rest @ response
        model.border.products[:] = model.border.root.T @ model.border.root

    def watched(self, states):
        """Bounded functions (m, n) of n states, since several of their parts have heavy tails."""
        covariances = states.roots @ states.roots.mT
        values = [*states.coefficients.T[:3], *np.log(states.smooth_sds.T), *np.log(states.noise / [4, 50]).T]
        values += [np.log(states.ratios[:, 1]), *(states.coefficients[:, 2:-1:3] / states.smooth_sds).T]
        for number, (_, columns, blocks) in enumerate(self.terms):
            size = columns.shape[1]
            sds = np.sqrt(covariances[:, number].diagonal(axis1=1, axis2=2)).T[:size]
            values += [*np.log(2 * sds), *(states.effects[:, number, :size, 1].T / sds)]
            if blocks[-1] > 1:
                values += [covariances[:, number, size - 1, size - 2] / sds[-1] / sds[-2]]
                values += [np.log(2 * states.multipliers[:, number, size - 1])]
        return np.vstack([np.tanh(values), np.tanh(values) ** 2])


def geweke_scores(case, sweeps, seed=0):
    from conjugant.regression.posteriors.multilevel.compiled import sweep

    rng, experiment = np.random.default_rng(seed), Experiment(*CASES[case])
    model, forward, successive = (
        experiment.model,
        experiment.prior(sweeps, rng),
        experiment.prior(sweeps, rng),
    )
    state = State.zeros(model)
    draws, unknowns = (
        np.zeros((1, len(state.population))),
        [name for name in State._fields if name != "population"],
    )
    for step in range(sweeps):
        # Fresh starts from the prior keep a chain from lingering in the spreads' heavy tails.
        for name in unknowns if step % 40 == 0 else ():
            getattr(state, name)[:] = getattr(successive, name)[step]
        experiment.observe(state, rng)
        sweep(model, state, experiment.work, rng, 2, 0, draws)
        for name in unknowns:
            getattr(successive, name)[step] = getattr(state, name)
    pairs = zip(experiment.watched(forward), experiment.watched(successive), strict=True)
    return np.array(
        [
            (one.mean() - two.mean()) / np.sqrt(one.var() / sweeps + two.var() / effective_size(two[None]))
            for one, two in pairs
            if np.ptp(one)
        ]
    )


@pytest.mark.parametrize("case", CASES)
def test_a_sweep_keeps_the_prior(case, monkeypatch):
    # The six pairs have equal weights, and so are drawn as one class.
    monkeypatch.setattr(packing, "_FEWEST_CLASSED_LEVELS", 6)
    assert np.abs(geweke_scores(case, 5000)).max() < 3.8
