"""A fit's rows in the coordinates of its sandwich, and the pass that reduces them to it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from conjugant.errors import DataError
from conjugant.linalg import membership, sparse
from conjugant.regression.model import Model
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.posteriors.solve import solve
from conjugant.regression.sandwich import Sandwich, WhitenedRows, sandwich_of_clusters, sandwich_of_rows
from conjugant.regression.statistics import Cases, CaseSource, Statistics
from conjugant.regression.terms import Features, Layout
from conjugant.support.arrays import Floats, Integers, rows_of
from conjugant.support.parallel import core_count, in_threads, one_blas_thread, spans

Result = TypeVar("Result")

# The sandwich costs the cube of the dense features for each cluster. So a factor is kept as its levels'
# means from fewer levels than usual, and from very few if it names the clusters, where that is exact.
_MOST_DENSE_LEVELS, _MOST_DENSE_CLUSTERS = 100, 12


def with_sandwich(model: Model, statistics: Statistics, rows: CaseSource) -> Statistics:
    """Return the statistics with the sandwich of their `rows`, which are gone through once or twice."""
    if not statistics.count:
        return statistics
    statistics = _absorbing_early(model, statistics)
    return replace(statistics, sandwich=sandwich_of(model, statistics, rows))


def sandwich_of(model: Model, statistics: Statistics, rows: Iterable[Cases]) -> Sandwich:
    """Return the sandwich about the least-squares fit to some rows, given their statistics."""
    problem = Problem.of(statistics.layout(model.design), statistics)
    source = _Whitening.of(solve(model.prior, problem), rows)
    # Waking BLAS's threads would cost more than these narrow products do.
    with one_blas_thread():
        if model.cluster is None:
            return sandwich_of_rows(source, float(statistics.count))
        sandwich = sandwich_of_clusters(source)
    if sandwich.count < 2:
        raise DataError(
            "All the rows are in one cluster, which shows nothing of how clusters differ. Cluster by a "
            "column with more values, or use robust=True if the rows are independent."
        )
    return sandwich


def _absorbing_early(model: Model, statistics: Statistics) -> Statistics:
    design, levels = model.design, statistics.levels(model.design)
    sizes = {}
    for crossing in design.lone_crossings if statistics.large is None else ():
        (factor,) = design.crossings[crossing].factors
        names_clusters = design.variables[factor].column == model.cluster
        if len(levels[factor]) > (_MOST_DENSE_CLUSTERS if names_clusters else _MOST_DENSE_LEVELS):
            sizes[crossing] = len(levels[factor])
    return statistics.absorbing(design, max(sizes, key=sizes.__getitem__)) if sizes else statistics


def level_coordinates(features: Features, layout: Layout, level_sds: Floats) -> Any:
    """Return the features' weights on a large factor's levels times those levels' sds, as a sparse (m, L)."""
    coordinates = sparse((len(features), len(level_sds)))
    if layout.large is None:
        return coordinates
    columns = layout.large.columns
    picker = membership(np.arange(columns.start, columns.stop), layout.width + 1, level_sds).tocsr()
    if features.factors is not None:
        coordinates = features.factors.sparse(layout.width + 1) @ picker
    if (is_level := (columns.start <= features.positions) & (features.positions < columns.stop)).any():
        coordinates += sparse(np.hstack(features.parts)[:, is_level]) @ picker[features.positions[is_level]]
    return coordinates


@dataclass(frozen=True)
class _Whitening:
    """The `rows` of a least-squares fit, whose `centre` (p,) leaves residuals with the norm `unit`."""

    rows: Iterable[Cases]
    layout: Layout
    centre: Floats
    root: Floats
    level_sds: Floats
    unit: float
    cluster_numbers: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def of(posterior: LinearPosterior, rows: Iterable[Cases]) -> "_Whitening":
        layout, root, level_sds = posterior.problem.layout, posterior.solution.root, np.zeros(0)
        if layout.large:
            root, level_sds = root[:, :-1], root[layout.large.columns, -1]
        root = posterior.centering.unshift_changes(root[:, root.any(axis=0)])
        unit = float(np.nan_to_num(posterior.scale * np.sqrt(posterior.df)))
        return _Whitening(rows, layout, posterior.centre(), root, level_sds, unit)

    def map(self, work: Callable[[WhitenedRows], Result], cells: int) -> Iterator[Result]:
        """Yield the result of `work` on each run of rows, of about so many `cells`."""
        directions = np.column_stack([-self.centre, self.root])
        for cases in self.rows:
            features = cases.own_features(self.layout)
            task = partial(self._whitened, work, cases, features, directions, self._clusters(cases))
            runs = spans(0, len(features), max(cells, directions.size) // directions.shape[1])
            for some in spans(0, len(runs), 4 * core_count()):
                yield from in_threads(task, runs[some])

    def _clusters(self, cases: Cases) -> Integers:
        """Return the number (n,) of each row's cluster, or with none its own position."""
        if not cases.labels:
            positions = cases.clean.positions
            return np.arange(positions.start, positions.stop) if isinstance(positions, range) else positions
        (labels,), numbers = cases.labels, self.cluster_numbers
        return np.array([numbers.setdefault(label, len(numbers)) for label in labels.levels])[labels.codes]

    def _whitened(
        self,
        work: Callable[[WhitenedRows], Result],
        cases: Cases,
        features: Features,
        directions: Floats,
        clusters: Integers,
        span: slice,
    ) -> Result:
        features = features.take(span)
        values = features.products(directions).T
        values[:, 0] += cases.response[span] - features.offset
        values[:, 0] /= self.unit or np.inf
        levels = level_coordinates(features, self.layout, self.level_sds)
        # A row's repeats are all in its cluster, or else each is a cluster of its own.
        repeats = 1.0 if cases.labels else rows_of(cases.repeats, span)
        roots: Any = 1.0
        if cases.clean.weights is not None:
            roots = np.sqrt(cases.clean.weights[span] / repeats)
            values *= roots[:, None]
            levels.data *= np.repeat(roots, np.diff(levels.indptr))
        return work(WhitenedRows(values, levels, clusters[span], roots, repeats))
