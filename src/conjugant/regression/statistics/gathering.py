"""The one pass that reduces rows to statistics."""

from collections.abc import Iterable
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from conjugant.fit import fold_rows
from conjugant.provenance import Provenance
from conjugant.regression.model import Model
from conjugant.regression.statistics.cases import Cases, matrix_cases, table_cases
from conjugant.regression.statistics.counts import RowCounts
from conjugant.regression.statistics.groupings import GroupingSums
from conjugant.regression.statistics.large import LargeFactor, large_crossing
from conjugant.regression.statistics.sums import Extent, Statistics
from conjugant.regression.terms import CellKey, Design, VariableValues
from conjugant.regression.terms.values import declared_orders, occupied
from conjugant.rows.weighting import CleanRows, Weighting
from conjugant.statistics import Cells, NotFiniteError, Rows, reduce_rows
from conjugant.statistics.groups import reduce_groups
from conjugant.statistics.levels import LevelMoments
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import Labels, Source

Gathered: TypeAlias = tuple[Statistics, Provenance]


def gather(model: Model, source: Source, weighting: Weighting, again: bool) -> Gathered:
    """Read a table once, a batch at a time."""
    columns = [*model.label_columns, *model.design.kinds, *weighting.columns_in(source)]
    work, merge = partial(_gather_part, model, weighting), partial(Statistics.merge, model=model)
    return fold_rows(source, columns, work, merge, again)


def _gather_part(model: Model, weighting: Weighting, source: Source) -> Gathered:
    return gather_cases(model, table_cases(model, source, weighting, model.sandwich_option is not None))


def gather_matrix(
    model: Model, matrix: Any, y: Any, weighting: Weighting, clusters: Labels | None = None
) -> Gathered:
    """Reduce a matrix's rows. They are searched only if the kernel meets a value that is not finite."""
    try:
        return gather_cases(model, matrix_cases(model.design, matrix, y, weighting, False, clusters))
    except NotFiniteError:
        pass
    return gather_cases(model, matrix_cases(model.design, matrix, y, weighting, True, clusters))


def gather_cases(model: Model, runs: Iterable[Cases]) -> Gathered:
    """Return the statistics of all the runs, and a count of the rows that they dropped."""
    parts: list[Statistics] = []
    provenance = Provenance()
    for cases in runs:
        if cases.clean.incomplete:
            provenance = provenance.merge(Provenance(cases.clean.dropped, cases.clean.incomplete))
        if cases.clean.count:
            parts.append(reduce_cases(model, cases))
        # A merge costs as much as all its groups or levels do, so a file sorted by them merges as a tree.
        while len(parts) > 1 and 2 * _size(parts[-1]) >= _size(parts[-2]):
            parts[-2:] = [parts[-2].merge(parts[-1], model)]
    if not parts:
        return Statistics.empty(model), provenance
    return reduce(lambda later, earlier: earlier.merge(later, model), reversed(parts)), provenance


def _size(statistics: Statistics) -> int:
    if statistics.groupings:
        return sum(map(len, statistics.groupings.levels))
    return len(statistics.large.labels if statistics.large else statistics.keys or ())


def reduce_cases(model: Model, cases: Cases) -> Statistics:
    """Return the statistics of one run of rows, some of which count."""
    design, values, clean = model.design, cases.values, cases.clean
    crossings = [
        occupied([values.labels[factor] for factor in crossing.factors]) for crossing in design.crossings
    ]
    sizes = {number: len(labels[0]) for number, (_, labels) in enumerate(crossings)}
    absorbed = large_crossing(model, sizes) if sizes else None
    partitions, cells = [], list[CellKey]()
    for number, (codes, labels) in enumerate(crossings):
        if number != absorbed:
            partitions.append(Cells(codes, sizes[number], design.slopes[number]))
            cells += [(number, combination) for combination in zip(*labels, strict=True)]
    rows = Rows([*values.dense, cases.response[:, None]], clean.weights, partitions)
    counts, large, keys = RowCounts.of(clean.count, clean.log_precision), None, None
    if model.by:
        codes, labels = occupied(cases.labels)
        keys = list(zip(*labels, strict=True))
        moments = reduce_groups(rows, codes, len(keys))
        counts = _counts_by_group(clean, codes, moments.weight)
    elif absorbed is not None:
        codes, (levels,) = crossings[absorbed]
        large = LargeFactor(absorbed, levels, LevelMoments.of(rows, codes, len(levels)))
        moments = large.moments.total()
    else:
        moments = reduce_rows(rows)
    groupings = (
        GroupingSums.of(design, cases, rows, cells, model.known_noise) if model.is_multilevel else None
    )
    names = design.predictor_kinds.keys() & cases.extents.keys() if cases.extents else ()
    extents = {name: Extent(*cases.extents[name].tolist()) for name in sorted(names)}
    outside = _rows_outside(design, values, clean.frequencies)
    orders, key_orders = declared_orders(values.labels), declared_orders(dict(enumerate(cases.labels)))
    return Statistics(
        moments,
        counts,
        tuple(cells),
        orders,
        extents,
        outside,
        large,
        keys,
        key_orders,
        groupings,
        counts_reach_zero=None if model.likelihood else _counts_reach_zero(cases),
    )


def _rows_outside(design: Design, values: VariableValues, frequencies: Floats | None) -> dict[str, Extent]:
    """Return, by variable, the extent of the values that lie past its `reach`, with their number."""
    outside = {}
    for index, argument in values.arguments.items():
        reach = design.variables[index].reach
        if reach and values.rows and (argument.min() < reach[0] or argument.max() > reach[1]):
            past = (argument < reach[0]) | (argument > reach[1])
            count = past.sum() if frequencies is None else frequencies[past].sum()
            outside[design.variables[index].name] = Extent(argument[past].min(), argument[past].max(), count)
    return outside


def _counts_reach_zero(cases: Cases) -> bool | None:
    """Return whether some response is 0, or None if they are not all counts."""
    values = cases.response if cases.clean.keep is None else cases.response[cases.clean.keep]
    if (
        not float(values[0]).is_integer()
        or not (least := values.min()) >= 0
        or (values.dtype.kind == "f" and (values != np.rint(values)).any())
    ):
        return None
    return bool(least == 0)


def _counts_by_group(clean: CleanRows, codes: Integers, weights: Floats) -> RowCounts:
    if clean.weights is None:
        return RowCounts.of(np.rint(weights), np.zeros(len(weights)))
    count = np.bincount(codes, clean.frequencies).astype(float)
    repeats = 1.0 if clean.frequencies is None else clean.frequencies
    return RowCounts.of(count, np.bincount(codes, repeats * np.log(clean.weights / repeats)))
