"""Go over a fit's rows again and again, as a likelihood with no sufficient statistic must."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

from conjugant.regression.likelihoods.folding import RowReader
from conjugant.regression.likelihoods.model import ResponseRows
from conjugant.regression.model import Model
from conjugant.regression.statistics.cases import CaseSource
from conjugant.regression.terms import Layout
from conjugant.rows.weighting import Weighting
from conjugant.tables import Partitioned, Source

# A table of up to this many numbers is evaluated once. A larger one is read again for each pass.
_HELD_CELLS = 2**25


def _batches(model: Model, layout: Layout, rows: CaseSource) -> Iterator[ResponseRows]:
    """Yield each run of the fit's own rows as the samplers take them."""
    return (ResponseRows(cases.own_features(layout), cases.outcomes(model)) for cases in rows)


def held_reader(model: Model, layout: Layout, rows: CaseSource) -> tuple[RowReader, int]:
    """Return a reader of rows that are kept in memory, and their number."""
    batches = list(_batches(model, layout, rows))
    return partial(_read_held, batches), sum(map(_row_count, batches))


def _read_held(batches: list[ResponseRows], work: Callable[[ResponseRows], Any], merge: Any) -> Any:
    return reduce(merge, map(work, batches))


def table_reader(
    model: Model, layout: Layout, source: Source, weighting: Weighting, count: float
) -> tuple[RowReader, int]:
    """Return a reader of a table whose frequencies add up to `count`, and the number of its rows."""
    if not isinstance(source, Partitioned) and count * model.design.dense_width <= _HELD_CELLS:
        return held_reader(model, layout, CaseSource.of_table(model, source, weighting))

    def read(work: Callable[[ResponseRows], Any], merge: Callable[[Any, Any], Any]) -> Any:
        either = partial(_merge_either, merge)
        part = partial(_read_part, model, layout, weighting, work, either)
        return source.fold([*model.design.kinds, *weighting.columns], part, either)

    return read, int(count) if weighting.frequencies is None else read(_row_count, int.__add__)


def _read_part(
    model: Model, layout: Layout, weighting: Weighting, work: Any, merge: Any, source: Source
) -> Any:
    rows = CaseSource.of_table(model, source, weighting)
    return reduce(merge, map(work, _batches(model, layout, rows)), None)


def _merge_either(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Merge two results, of which that of a partition with no rows is None."""
    return second if first is None else first if second is None else merge(first, second)


def _row_count(rows: ResponseRows) -> int:
    return len(rows.features)
