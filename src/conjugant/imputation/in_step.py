"""Imputation in step with one regression (Bartlett and others, 2015).

A predictor's hole is drawn from its model given the other predictors, times the regression's own likelihood,
so products and curves come out right. Auxiliary columns are taken to follow from the predictors and the
response, and so inform the holes without changing what the regression means.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from conjugant.distributions import Wishart
from conjugant.errors import DataError
from conjugant.imputation.candidates import NumberModel
from conjugant.imputation.categories import Classifier, pick
from conjugant.imputation.chains import draw_holes, sweeps_to_forget
from conjugant.imputation.features import CompletedFeatures, HoledColumn, feature_matrix
from conjugant.imputation.numbers import draw_numbers
from conjugant.imputation.possible import PossibleValues
from conjugant.imputation.variables import Category, Number, Variable
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, one_blas_thread

_CHAINS = 2
# The warm-up lasts while the likelihood still rises, within these numbers of stretches.
_FEWEST_STRETCHES, _MOST_STRETCHES = 3, 30
_RESPONSE_CANDIDATES = 24
# A column is a property of groups if so many of its cells repeat their group's value, and none differs.
_LEAST_REPEATS = 8
# On fewer cells the chains spend their time in Python, where threads only get in each other's way.
_THREADED_CELLS = 20_000


class ResponseModel(Protocol):
    """A regression under one draw of its parameters. `columns` (n,) are the completed ones."""

    def redraw(self, columns: Mapping[str, Floats], generator: np.random.Generator) -> float:
        """Draw the parameters afresh, and return the rows' log likelihood under them."""

    def log_likelihoods(
        self,
        columns: Mapping[str, Floats],
        name: str,
        rows: Integers,
        candidates: Floats,
        grouping: int | None,
    ) -> Floats:
        """Return the log likelihoods (k, h) of some rows, were a column to hold these `candidates` (k, h).

        With a `grouping`, the rows are whole groups of it, and only the groups' sums have a meaning.
        """

    def responses(
        self, columns: Mapping[str, Floats], rows: Integers, count: int, generator: np.random.Generator
    ) -> Floats:
        """Return draws (count, h) of the response's column in some rows."""


@dataclass(frozen=True)
class Roles:
    """What the columns are to the regression. Those that are no `responses` or `auxiliary` are predictors.

    `groupings` are the codes (n,) of each set of groups, such as schools.
    """

    responses: Collection[str]
    auxiliary: Collection[str]
    categorical: Collection[str]
    groupings: Sequence[Integers]


class InStepImputer:
    """Imputes `columns` (n,) with NaN for holes. Its `starts` are completed from main effects alone."""

    def __init__(self, columns: Mapping[str, Floats], roles: Roles, generator: np.random.Generator) -> None:
        self.roles, self._generator = roles, generator
        self.holes = {name: np.flatnonzero(np.isnan(values)) for name, values in columns.items()}
        self.columns = {name: values.copy() for name, values in columns.items()}
        self.grouping_of: dict[str, int] = {}
        self.variables: dict[str, Variable] = {}
        for name in columns:
            self._describe(name)
        self.group_means = self._group_means()
        width = sum(variable.width for variable in self.variables.values()) + len(self.group_means)
        advice = "Use fewer columns or levels, or missing='drop'."
        limits.enforce(width, limits.NORMAL_COLUMNS, "The number of predictors to impute from", advice)
        cells = width * len(next(iter(columns.values())))
        limits.enforce(cells, limits.DRAW_CELLS, "The number of predictors x rows", advice)
        self._is_threaded = cells > _THREADED_CELLS
        self.starts = self._starts()

    def _describe(self, name: str) -> None:
        """Fill the holes that are certain, and choose the column's model if it varies."""
        values = self.columns[name]
        is_seen = ~np.isnan(values)
        if len(observed := values[is_seen]) < min(2, len(values)):
            raise DataError(f"The column {name!r} has too few observed values to impute from.")
        if not np.ptp(observed):
            values[:] = observed[0]
            return
        # The coarsest grouping comes first: a property of schools is constant within classes too.
        for number, codes in sorted(enumerate(self.roles.groupings), key=lambda pair: pair[1].max()):
            by_group = np.full(codes.max() + 1, np.nan)
            by_group[codes[is_seen]] = observed
            repeats = len(observed) - np.count_nonzero(~np.isnan(by_group))
            is_constant = repeats >= _LEAST_REPEATS and np.array_equal(by_group[codes[is_seen]], observed)
            if is_constant and name not in self.roles.responses:
                values[:], self.grouping_of[name] = by_group[codes], number
                observed = by_group[~np.isnan(by_group)]
                break
        if name in self.roles.categorical:
            self.variables[name] = Category.of(observed)
        else:
            self.variables[name] = Number.of(observed, PossibleValues.of(observed))

    def _group_means(self) -> dict[tuple[str, int], Floats]:
        """Return the features' shrunken means (width, n) in a group's other rows, by (column, grouping)."""
        means = {}
        for name, variable in self.variables.items():
            if not len(self.holes[name]) or name in self.grouping_of or name in self.roles.responses:
                continue
            is_seen = ~np.isnan(self.columns[name])
            features = np.where(is_seen, variable.features(self.columns[name]), 0.0)
            for number, codes in enumerate(self.roles.groupings):
                sums = np.array([np.bincount(codes, feature)[codes] for feature in features])
                means[name, number] = (sums - features) / (np.bincount(codes, is_seen)[codes] - is_seen + 1)
        return means

    def _starts(self) -> list[dict[str, Floats]]:
        starts = [{name: values.copy() for name, values in self.columns.items()} for _ in range(_CHAINS)]
        for name, fills in draw_holes(self.variables, self.columns, _CHAINS, self._generator).items():
            holes = np.flatnonzero(np.isnan(self.columns[name]))
            leaders, owners = self.units(name, holes)
            for start, drawn in zip(starts, fills, strict=True):
                start[name][holes] = drawn[leaders][owners]
        return starts

    def units(self, name: str, holes: Integers) -> tuple[Integers, Integers]:
        """Return one hole (u,) for each value to be drawn, and which of those each hole (h,) takes."""
        if name not in self.grouping_of:
            return np.arange(len(holes)), np.arange(len(holes))
        codes = self.roles.groupings[self.grouping_of[name]][holes]
        return np.unique(codes, return_index=True, return_inverse=True)[1:]

    def draw(self, new_model: Callable[[], ResponseModel], m: int) -> dict[str, Floats]:
        """Return m draws (m, holes) for each column. Each chain gets its own model from `new_model`."""
        filled = {name: np.tile(self.starts[0][name][holes], (m, 1)) for name, holes in self.holes.items()}
        seeds = self._generator.integers(2**63, size=_CHAINS)
        if not any(np.isnan(values).any() for values in self.columns.values()):
            return filled

        def advance(chains: Sequence[_InStepChain]) -> None:
            # A stretch at a time, since a thread cannot be interrupted.
            list((in_threads if self._is_threaded else map)(_InStepChain.advance, chains))

        # A last digit can change which candidate is drawn, so no sum may depend on the cores.
        with one_blas_thread():
            starts = zip(self.starts, map(np.random.default_rng, seeds), strict=True)
            chains = [_InStepChain(self, start, new_model(), generator) for start, generator in starts]
            while cold := [chain for chain in chains if not chain.is_warm]:
                advance(cold)
            for first in range(0, m, _CHAINS):
                if first:
                    advance(chains[: m - first])
                for copy, chain in enumerate(chains[: m - first], first):
                    for name, holes in self.holes.items():
                        filled[name][copy] = chain.columns[name][holes]
        return filled


class _InStepChain:
    """The completed `columns`, whose holes are redrawn in turn."""

    def __init__(
        self,
        imputer: InStepImputer,
        start: Mapping[str, Floats],
        model: ResponseModel,
        generator: np.random.Generator,
    ) -> None:
        self._imputer, self._model, self._generator = imputer, model, generator
        self.columns, variables, roles = dict(start), imputer.variables, imputer.roles
        matrix, spans = feature_matrix(variables, start)
        every_feature = range(len(matrix))
        predictors, self._causes, self._effects = [0], [0], list[int]()
        for name, span in spans.items():
            features = range(span.start, span.stop)
            if name in roles.auxiliary:
                # A number and its logarithm are one piece of evidence.
                self._effects += features if isinstance(variables[name], Category) else features[-1:]
            else:
                self._causes += features
                predictors += () if name in roles.responses else features

        self._targets: dict[str, HoledColumn] = {}
        for name, span in spans.items():
            means = [rows for (owner, _), rows in imputer.group_means.items() if owner == name]
            shared = every_feature if name in roles.auxiliary else predictors
            among = np.array([*shared, *range(len(matrix), len(matrix) + sum(map(len, means)))])
            matrix = np.vstack([matrix, *means]) if means else matrix
            if np.isnan(imputer.columns[name]).any():
                self._targets[name] = HoledColumn.of(imputer.columns[name], span, among)
        self._features, self._heights = CompletedFeatures(matrix), list[float]()
        self._sweeps = max(sweeps_to_forget(list(self._targets.values())) - 1, 3)
        self._classifiers = {
            name: Classifier(variable, target, self._features)
            for name, target in self._targets.items()
            if isinstance(variable := variables[name], Category) and name not in roles.responses
        }

    @property
    def is_warm(self) -> bool:
        """Whether the likelihood has stopped rising from one stretch of sweeps to the next."""
        heights = self._heights
        has_settled = len(heights) >= _FEWEST_STRETCHES and not heights[-1] > max(heights[:-1])
        return has_settled or len(heights) >= _MOST_STRETCHES

    def advance(self) -> None:
        """Make one stretch of sweeps, after which little is remembered of the present cells."""
        for _ in range(self._sweeps):
            height = self._model.redraw(self.columns, self._generator)
            for name, target in self._targets.items():
                self.columns[name][target.holes] = drawn = self._draw(name, target)
                self._features.put(target, self._imputer.variables[name].features(drawn))
                if name in self._imputer.grouping_of:
                    self._model.redraw(self.columns, self._generator)
        self._heights.append(height)

    def _draw(self, name: str, target: HoledColumn) -> Floats:
        """Return new values (h,) for a column's holes."""
        imputer, features, generator = self._imputer, self._features, self._generator
        variable, holes, values = imputer.variables[name], target.holes, self.columns[name]
        leaders, owners = imputer.units(name, holes)
        if name in imputer.roles.auxiliary:
            if isinstance(variable, Category):
                return self._classifiers[name].draw(features, generator)[leaders][owners]
            return draw_numbers(variable, target, features, generator, is_kept=True)[leaders][owners]
        if name in imputer.roles.responses and not self._effects:
            return np.asarray(self._model.responses(self.columns, holes, 1, generator)[0])

        if name in imputer.roles.responses:
            drawn = self._model.responses(self.columns, holes, _RESPONSE_CANDIDATES, generator)
            return self._choose(name, target, np.vstack([values[holes], drawn]), np.zeros((1, len(holes))))
        if isinstance(variable, Category):
            levels = np.repeat(variable.levels[:, None], len(holes), axis=1)
            return self._choose(
                name, target, levels, self._classifiers[name].log_odds(features, generator, values)
            )
        model, present = NumberModel(variable, target, values, features, generator), values[holes]
        if not len(variable.possible.listed):
            present = self._choose(name, target, *model.near(present))
        return self._choose(name, target, *model.far(present))

    def _choose(self, name: str, target: HoledColumn, candidates: Floats, log_weights: Any) -> Floats:
        """Draw one of each hole's `candidates` (k, h), by its weight times the row's likelihood."""
        imputer, (leaders, owners) = self._imputer, self._imputer.units(name, target.holes)
        if (grouping := imputer.grouping_of.get(name)) is not None:
            candidates = candidates[:, leaders[owners]]
        evidence = self._auxiliary_evidence(imputer.variables[name], target, candidates)
        if name not in imputer.roles.responses:
            evidence += self._model.log_likelihoods(self.columns, name, target.holes, candidates, grouping)
        if grouping is None:
            scores = log_weights + evidence
        else:
            scores = log_weights[:, leaders] + [np.bincount(owners, row) for row in evidence]
        chosen = pick(scores - scores.max(axis=0), self._generator)
        return np.asarray(candidates[chosen[owners], np.arange(len(owners))])

    def _auxiliary_evidence(self, variable: Variable, target: HoledColumn, candidates: Floats) -> Floats:
        """Return the auxiliary cells' log likelihoods (k, h), under a drawn normal regression on the rest."""
        if not self._effects:
            return np.zeros(candidates.shape)
        causes, effects, generator = self._causes, self._effects, self._generator
        # A ridge worth one row keeps dependent columns, and a column that is a copy of another, in bounds.
        products = self._features.products[np.ix_(causes + effects, causes + effects)]
        factor = np.linalg.cholesky(products + np.eye(len(products)), upper=True)
        cut = len(causes)
        top, cross, rest = factor[:cut, :cut], factor[:cut, cut:], factor[cut:, cut:]
        df = max(products[0, 0] - cut, 0) + len(effects)
        whitener = Wishart.from_factor(df, np.linalg.inv(rest).T).factors(None, generator)
        slopes = np.linalg.solve(top, cross @ whitener.T + generator.standard_normal(cross.shape))

        present = self._features.matrix.take(target.holes, axis=1)
        residuals = whitener @ present[effects] - slopes.T @ present[causes]
        first = causes.index(target.span.start)
        pulls = slopes[first : first + variable.width]
        changes = variable.features(candidates.ravel()).reshape(-1, *candidates.shape)
        changes -= present[target.span, None]
        curvature = np.tensordot(pulls @ pulls.T, changes, 1)
        return np.asarray((changes * ((pulls @ residuals)[:, None] - curvature / 2)).sum(axis=0))
