"""A regression for each group, from its own rows alone."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from conjugant.distributions import Distribution, StudentT
from conjugant.errors import DataError, InputError, UndefinedError
from conjugant.linalg import squared_norms
from conjugant.priors import Prior
from conjugant.regression.posteriors.conjugate import ConjugatePosterior
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.protocol import COLUMNS, Draws, Posterior, RowDraws, rows_by_group
from conjugant.regression.posteriors.solve import solve
from conjugant.regression.terms import Features
from conjugant.support.arrays import Booleans, Floats, Integers, rows_of
from conjugant.support.parallel import spans

_BLOCK_CELLS = 2**18


class PosteriorByGroup(Posterior):
    """A posterior whose questions about rows take their `groups`."""

    @abstractmethod
    def draw_groups(self, groups: Integers, n: int | None, generator: np.random.Generator) -> Draws:
        """Return `draw_coefficients` for the groups at these positions."""

    def draw_coefficients(self, n: int | None, generator: np.random.Generator) -> Draws:
        return self.draw_groups(np.arange(len(self.problem.count)), n, generator)

    def _draw_rows(self, features: Features, n: int, generator: np.random.Generator) -> RowDraws:
        groups, places = np.unique(groups_of(features), return_inverse=True)
        return self.draw_groups(groups, n, generator).at(replace(features, groups=places))


def groups_of(features: Features) -> Integers:
    """Return the groups (m,) of rows that must have them."""
    assert features.groups is not None
    return features.groups


class ConjugateByGroup(PosteriorByGroup, ConjugatePosterior):
    """All the groups solved at once: `mean` is (groups, p), and `cov` is (groups, p, p)."""

    intervals = Posterior.intervals

    def __init__(self, prior: Prior, problem: Problem) -> None:
        self._prior, solved = prior, solve(prior, problem)
        super().__init__(problem, solved.solution, solved.df, solved.scale, solved.log_evidence)

    def of_group(self, group: int) -> LinearPosterior:
        return solve(self._prior, self.problem.of_group(group))

    residual_norm = Posterior.residual_norm

    def blocks(self, features: Features) -> list[Any]:
        count, width = len(features), self.problem.layout.width
        # A matrix product for each group beats a copy of its directions for each row, unless both are small.
        if width < 8 or count * width**2 < 2**15 * len(self.df):
            return spans(0, count, min(_BLOCK_CELLS // (width**2 + 1) + 1, 2**13))
        groups, step = rows_by_group(groups_of(features)), _BLOCK_CELLS // width + 1
        return [places[span] for _, places in groups for span in spans(0, len(places), step)]

    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> StudentT:
        groups, width = groups_of(features), self.problem.layout.width
        if not len(self.df):
            return StudentT(np.full(len(groups), np.nan), np.full(len(groups), np.nan), np.inf)
        matrix, (coefficients, root, null, *_) = features.matrix(width), self.solution
        shifts = self.centering.origin.take(groups, axis=0) * (matrix @ self.centering.constant)[:, None]
        shifted = matrix - shifts[:, :-1]

        def squared_lengths(directions: Floats) -> Floats:
            if len(groups) and groups.min() == groups.max():
                return squared_norms(shifted @ directions[groups[0]])
            lengths = np.zeros(len(groups))
            for span in spans(0, len(groups), _BLOCK_CELLS // (width**2 + 1) + 1) if directions.size else ():
                lengths[span] = squared_norms(
                    (shifted[span, None] @ directions.take(groups[span], axis=0))[:, 0]
                )
            return lengths

        location = np.einsum("np,np->n", shifted, coefficients.take(groups, axis=0)) + shifts[:, -1]
        location += features.offset
        with np.errstate(over="ignore"):
            leverage = squared_lengths(root)
            unknown = squared_lengths(null) > leverage
        location[unknown] = leverage[unknown] = np.nan
        return StudentT(
            location, np.sqrt(self.scale[groups] ** 2 * (leverage + noise) + extra), self.df[groups]
        )

    def identifies(self, features: Features) -> Booleans:
        return np.asarray(~np.isnan(self.marginals(features).location))

    def draw_groups(self, groups: Integers, n: int | None, generator: np.random.Generator) -> Draws:
        df, directions = self.df[groups], self._combined()[groups]
        # A chi-square of 1e300 degrees of freedom is its mean, as a known noise needs.
        df = np.clip(df, 1e-300, 1e300)[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            noise = self.scale[groups, None] * np.sqrt(df / generator.chisquare(df, (len(groups), n or 0)))
        values = np.empty((len(groups), directions.shape[1], n or 0))
        for span in spans(0, len(groups), 2**16 // (values[:1].size + 1) + 1):
            changes = directions[span, :, 1 : 1 + self.root_width] @ generator.standard_normal(
                values[span].shape
            )
            values[span] = directions[span, :, :1] + noise[span, None] * changes
        return Draws(values.transpose(2, 0, 1), noise.T)


class SolvedInTurn(PosteriorByGroup):
    """Under a prior that gives a mixture, each group has one of its own, with its own number of nodes."""

    def __init__(self, prior: Prior, problem: Problem) -> None:
        self._prior, self.problem = prior, problem

    def of_group(self, group: int) -> LinearPosterior:
        return self._solved.get(group) or solve(self._prior, self.problem.of_group(group))

    @cached_property
    def _outcomes(self) -> dict[int, LinearPosterior | str]:
        outcomes: dict[int, LinearPosterior | str] = {}
        for group in range(len(self.problem.count)):
            try:
                outcomes[group] = solve(self._prior, self.problem.of_group(group))
            except InputError as error:
                outcomes[group] = str(error)
        if outcomes and all(isinstance(outcome, str) for outcome in outcomes.values()):
            raise DataError(f"No group can be fitted. For the first: {outcomes[0]}")
        return outcomes

    @cached_property
    def _solved(self) -> dict[int, LinearPosterior]:
        return {group: solved for group, solved in self._outcomes.items() if not isinstance(solved, str)}

    @property
    def refusals(self) -> dict[int, str]:
        """Why the prior refuses a group, by its position."""
        return {group: reason for group, reason in self._outcomes.items() if isinstance(reason, str)}

    def _stacked(self, arrays: dict[int, Any], *shape: int) -> Floats:
        stack = np.full((len(self.problem.count), *shape), np.nan)
        for group, array in arrays.items():
            stack[group] = array
        return stack

    def _one_at_a_time(self, name: str) -> UndefinedError:
        return UndefinedError(
            f"Under {self._prior} each group has a mixture of its own: use fit[group].{name}."
        )

    def marginals(self, features: Features, noise: Any = 0.0, extra: Any = 0.0) -> Distribution:
        raise self._one_at_a_time("predictive")

    @property
    def noise_sd(self) -> Distribution:
        raise self._one_at_a_time("noise_sd")

    @property
    def log_evidence(self) -> Floats | None:
        evidences = [self.of_group(group).log_evidence for group in range(len(self.problem.count))]
        return None if any(evidence is None for evidence in evidences) else np.array(evidences)

    def intervals(self, features: Features, noise: Any, extra: Any, level: float) -> dict[str, Floats]:
        columns = {name: np.full(len(features), np.nan) for name in COLUMNS}
        for group, places in rows_by_group(groups_of(features)):
            if solved := self._solved.get(group):
                rows = features.take(places), rows_of(noise, places), rows_of(extra, places)
                for name, values in solved.intervals(*rows, level).items():
                    columns[name][places] = values
        return columns

    def identifies(self, features: Features) -> Booleans:
        identified = np.zeros(len(features), bool)
        for group, places in rows_by_group(groups_of(features)):
            if solved := self._solved.get(group):
                identified[places] = solved.identifies(features.take(places))
        return identified

    def draw_groups(self, groups: Integers, n: int | None, generator: np.random.Generator) -> Draws:
        values = np.full((n or 0, len(groups), self.problem.layout.width), np.nan)
        noise = np.full(values.shape[:2], np.nan)
        for place, group in enumerate(groups.tolist()):
            if solved := self._solved.get(group):
                values[:, place], noise[:, place], _ = solved.draw_coefficients(n, generator)
        return Draws(values, noise)

    def summary(self, level: float, chosen: Integers | slice = slice(None)) -> dict[str, Any]:
        names, width = (*COLUMNS, "prob_positive"), self.problem.layout.width
        tables = {group: list(solved.summary(level).values()) for group, solved in self._solved.items()}
        stack = self._stacked(tables, len(names), width)
        return {name: stack[:, at, chosen] for at, name in enumerate(names)}

    def centre(self) -> Floats:
        centres = {group: solved.centre() for group, solved in self._solved.items()}
        return self._stacked(centres, self.problem.layout.width)

    @cached_property
    def mean(self) -> Floats:
        means = {group: solved.mean for group, solved in self._solved.items()}
        return self._stacked(means, self.problem.layout.width)
