"""Go over a fit's rows again and again, as a likelihood with no sufficient statistic must."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

from conjugant.errors import DataError
from conjugant.regression.likelihoods.folding import RowReader
from conjugant.regression.likelihoods.model import ResponseRows
from conjugant.regression.model import Model
from conjugant.regression.statistics.cases import Cases, table_cases
from conjugant.regression.terms import Layout
from conjugant.rows.weighting import Weighting
from conjugant.tables import Partitioned, Source

# A table of up to this many numbers is evaluated once. A larger one is read again for each pass.
_HELD_CELLS = 2**25


def response_rows(model: Model, layout: Layout, cases: Cases) -> ResponseRows:
    """Return a run of the fit's own rows as the samplers take them."""
    features, is_unseen = layout.features(cases.values)
    for number, (codes, _) in features.effects.items():
        is_unseen = is_unseen | (codes >= len(layout.groupings[number]))
    if is_unseen.any():
        raise DataError(
            f"The data changed while they were being read, at {cases.place(int(is_unseen.argmax()))}."
        )
    return ResponseRows(features, cases.outcomes(model))


def held_reader(model: Model, layout: Layout, runs: Iterable[Cases]) -> tuple[RowReader, int]:
    """Return a reader of rows that are kept in memory, and their number."""
    batches = [response_rows(model, layout, cases.counted()) for cases in runs if cases.clean.count]
    return partial(_read_held, batches), sum(len(rows.features) for rows in batches)


def _read_held(batches: list[ResponseRows], work: Callable[[ResponseRows], Any], merge: Any) -> Any:
    return reduce(merge, map(work, batches))


def table_reader(
    model: Model, layout: Layout, source: Source, weighting: Weighting, count: float
) -> tuple[RowReader, int]:
    """Return a reader of a table whose frequencies add up to `count`, and the number of its rows."""
    if not isinstance(source, Partitioned) and count * model.design.dense_width <= _HELD_CELLS:
        return held_reader(model, layout, table_cases(model, source, weighting, True))

    def read(work: Callable[[ResponseRows], Any], merge: Callable[[Any, Any], Any]) -> Any:
        either = partial(_merge_either, merge)
        part = partial(_read_part, model, layout, weighting, work, either)
        return source.fold([*model.design.kinds, *weighting.columns], part, either)

    return read, int(count) if weighting.frequencies is None else read(_row_count, int.__add__)


def _read_part(
    model: Model, layout: Layout, weighting: Weighting, work: Any, merge: Any, source: Source
) -> Any:
    runs = (cases for cases in table_cases(model, source, weighting, True) if cases.clean.count)
    return reduce(merge, (work(response_rows(model, layout, cases)) for cases in runs), None)


def _merge_either(merge: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    """Merge two results, of which that of a partition with no rows is None."""
    return second if first is None else first if second is None else merge(first, second)


def _row_count(rows: ResponseRows) -> int:
    return len(rows.features)
