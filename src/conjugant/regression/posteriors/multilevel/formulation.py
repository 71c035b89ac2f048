"""From a formula's statistics to draws, under normal noise. What the rows cannot support is refused."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from conjugant.errors import DataError, counted
from conjugant.linalg import squared_norms, triangular_factor
from conjugant.mcmc import Convergence, Sampling
from conjugant.regression.posteriors.multilevel.draws import MultilevelDraws, Renumbered
from conjugant.regression.posteriors.multilevel.problem import LevelRows, MultilevelProblem, NoisePrior
from conjugant.regression.posteriors.multilevel.sampler import NO_VARIATION, sample
from conjugant.regression.posteriors.multilevel.scales import spread_name
from conjugant.regression.posteriors.multilevel.structure import Structure
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.statistics import Statistics
from conjugant.statistics import Moments
from conjugant.statistics.slopes import SlopeMoments
from conjugant.support.arrays import Floats, Integers

# A column with less than this share of its norm left within levels is taken to have none.
_LEAST_SHARE_WITHIN = 1e-7


class Formulation(NamedTuple):
    """A `multilevel` problem, whose terms are the design's groupings in this `order`.

    Each grouping's levels have their `places` (L,) there. Both orders come from the data alone, so that a
    seed gives the same draws however the rows arrived and whatever the levels are called.
    """

    problem: Problem
    structure: Structure
    multilevel: MultilevelProblem
    order: Sequence[int]
    places: Sequence[Integers]

    def draw(self, sampling: Sampling) -> tuple[MultilevelDraws, Convergence]:
        """Run the chains until the population's coefficients, the noise and the spreads have converged."""
        names = [*self.problem.layout.names, *self.structure.spread_names, "noise_sd"]

        def watched(raw: MultilevelDraws) -> Floats:
            draws = self._for_users(raw)
            spreads = self.structure.spreads(draws.roots, draws.smooth_sds)
            noise = [] if draws.noise_sd is None else [draws.noise_sd]
            return np.vstack([draws.coefficients, *spreads, *noise])

        draws, run = sample(self.multilevel, sampling, watched)
        return self._for_users(draws), run.convergence(names)

    def _for_users(self, draws: MultilevelDraws) -> MultilevelDraws:
        """Return the draws with the user's coefficients, and the design's order of groupings and levels."""
        centering, terms = self.problem.centering, np.argsort(self.order).tolist()
        shifts = centering.origin[-1] - centering.origin[:-1] @ draws.coefficients
        last = draws.last and (self.order[-1], Renumbered(draws.last[1], self.places[self.order[-1]]))
        return replace(
            draws,
            coefficients=draws.coefficients + np.outer(centering.constant, shifts),
            roots=[draws.roots[term] for term in terms],
            effects=list(map(Renumbered, (draws.effects[term] for term in terms), self.places)),
            last=last,
        )


def formulate(
    problem: Problem, statistics: Statistics, structure: Structure, known_noise: bool
) -> Formulation:
    """Return what the sampler is to be asked, or refuse a model that the rows cannot support."""
    sums = statistics.groupings
    if not known_noise and not problem.moments.spread[-1]:
        raise DataError("The response never varies, so there is nothing to learn from.")
    terms, codings, places = [], [], []
    for number, moments in enumerate(sums.moments if sums else ()):
        rows, within = moments.rows()
        order = _level_order(moments, statistics.moments, problem.layout.design.dense_width)
        working, border = _columns_of(problem, statistics, structure, number)
        rows = np.hstack([working, border]).T @ rows.take(order, axis=2)
        terms.append(LevelRows.of(structure.effects[number], rows, within @ border))
        _require_digits(terms[-1], statistics.moments, moments, working)
        codings.append(working[[0, *(1 + at for at in moments.varying)]])
        places.append(np.empty_like(order))
        places[-1][order] = np.arange(len(order))
    ranked = sorted(
        range(len(terms)), key=lambda at: (terms[at].levels, terms[at].size, terms[at].effects.grouping)
    )
    pairs = {}
    for (one, other), pair in sums.pairs.items() if sums else ():
        recoded = pair.recoded(codings[one], codings[other]).renumbered(places[one], places[other])
        numbers = (ranked.index(one), ranked.index(other))
        pairs[max(numbers), min(numbers)] = recoded if numbers[0] > numbers[1] else recoded.swapped()

    noise = NoisePrior("known", np.zeros(1), 1.0)
    terms = [terms[number] for number in ranked]
    multilevel = MultilevelProblem(problem.rows, structure.flat, noise, terms, pairs, structure.smooths)
    flat = structure.flat @ np.linalg.inv(triangular_factor(problem.rows[:, :-1] @ structure.flat))
    _refuse_unsupported(multilevel, flat)
    if not known_noise:
        multilevel = replace(multilevel, noise=_noise_prior(problem, multilevel, flat))
    return Formulation(problem, structure, multilevel, ranked, places)


def _level_order(moments: SlopeMoments, total: Moments, dense_width: int) -> Integers:
    """Return the levels in an order that their weights and means decide, whatever the units are."""
    levels, sds = moments.levels, total.spread[:dense_width] / total.weight**0.5
    shares = np.append(np.full(dense_width - 1, 2**0.5), np.pi) / np.where(sds > 0, sds, np.inf)
    return np.argsort(np.log(levels.weights) + levels.offsets[:, :dense_width] @ shares)


def _columns_of(
    problem: Problem, statistics: Statistics, structure: Structure, number: int
) -> tuple[Floats, Floats]:
    """Return what turns a grouping's [1, columns less their origin] into its working columns.

    A second matrix turns them into the centred [features, response].
    """
    assert statistics.groupings is not None
    layout, origin = problem.layout, statistics.groupings.moments[number].levels.origin
    matrices = []
    for part in (*layout.bars[number], layout):
        matrix = part.columns_matrix(statistics.cells)
        ones = np.eye(1 + len(matrix), int(part.design.intercept))
        matrices.append(np.hstack([ones, np.vstack([origin @ matrix, matrix])]))
    *bars, border = matrices
    border[0] -= problem.centering.origin
    return np.hstack([bar[:, :-1] for bar in bars]) @ structure.effects[number].coding, border


def _require_digits(term: LevelRows, total: Moments, moments: SlopeMoments, working: Floats) -> None:
    """Refuse working columns whose squares, summed over the levels, are not those of all the rows."""
    root = total.root()
    root[0, 1:] += root[0, 0] * (total.origin - moments.levels.origin)
    summed = np.square(term.rows[:, : term.size]).sum(axis=(0, 2))
    rounding = total.rounding() @ np.abs(working)
    if not np.allclose(summed, squared_norms((root @ working).T), rtol=1e-3, atol=rounding**2):
        raise DataError(
            f"The columns that vary with {term.effects.grouping} are almost combinations of one another, "
            "as a product is where one of its numbers lies far from zero. Subtract a typical value from that."
        )


def _refuse_unsupported(multilevel: MultilevelProblem, flat: Floats) -> None:
    """Refuse a spread of which the rows say nothing, or that they cannot tell from another."""
    for term in multilevel.terms:
        name, columns = term.effects.grouping, term.rows[:, : term.size]
        if term.levels < 2:
            raise DataError(
                f"{name} has only one level, so there is no spread between levels to learn. Drop its term."
            )
        if term.levels > flat.shape[1] and columns.any(axis=(0, 2)).all():
            continue
        shared = np.einsum("rkl,rcl->klc", columns, term.rows[:, term.size : -1]) @ flat
        is_spent = np.square(shared).sum(axis=(1, 2)) >= (1 - 1e-9) * np.square(columns).sum(axis=(0, 2))
        for column in np.flatnonzero(is_spent):
            effect = term.effects.names[np.flatnonzero(term.effects.coding[:, column])[-1]]
            raise DataError(
                f"The rows say nothing of {spread_name('sd', name, effect)}, since the other terms already "
                f"fit each level of {name} by itself, or that column never varies. Drop one or the other."
            )
    for (first, one), (second, other) in combinations(enumerate(multilevel.terms), 2):
        is_alias = one.levels == other.levels and multilevel.is_nested(second, first)
        if is_alias and (shared_names := set(one.effects.names) & set(other.effects.names)):
            raise DataError(
                f"{one.effects.grouping} and {other.effects.grouping} divide the rows in the same way, so "
                f"their spreads in {min(shared_names)} cannot be told apart. Drop one of the two terms."
            )


def _noise_prior(problem: Problem, multilevel: MultilevelProblem, flat: Floats) -> NoisePrior:
    """Return the prior on a noise that all rows share. The `flat` directions give orthonormal columns.

    The guess is what those leave within the levels of any one grouping.
    """
    count, terms, guesses = float(problem.count), multilevel.terms, []
    for term in terms:
        if term.rank >= count:
            name, effects = term.effects.grouping, counted(term.size, "effect")
            raise DataError(
                f"No level of {name} has more rows than its {effects}, so the spread between levels cannot "
                "be told from the noise. Drop or simplify the term; or, if each row's standard error is "
                "known, give se=."
            )
    if count <= flat.shape[1] + 1:
        raise DataError(f"There are too few rows: {count:g}, for {counted(flat.shape[1], 'coefficient')}.")
    for root, spent in [(term.within, term.rank) for term in terms] or [(multilevel.root, 0)]:
        axes, shares, _ = np.linalg.svd(root[:, :-1] @ flat, full_matrices=False)
        axes = axes[:, shares > _LEAST_SHARE_WITHIN]
        residual = float(np.linalg.norm(root[:, -1] - axes @ (root[:, -1] @ axes)))
        if (df := count - spent - axes.shape[1]) > 0:
            if residual <= problem.moments.rounding()[-1] / 8:
                raise DataError(NO_VARIATION)
            guesses.append(residual**2 / df)

    variance = float(problem.moments.spread[-1]) ** 2 / count
    # Where the model could fit every row, p(σ²) ∝ 1/σ² has no finite total near 0. One flat in σ does.
    could_fit_all = count <= multilevel.root.shape[1] - 1 + sum(term.rank for term in terms)
    counts = np.array([count - 1 if could_fit_all else count])
    return NoisePrior("shared", counts, min(guesses, default=variance / 4), variance=variance)
