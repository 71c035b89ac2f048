"""Imputations as the data of a poll or a test."""

from typing import Any

from conjugant.completion import known_models
from conjugant.errors import DataError
from conjugant.multinomial.statistics.columns import CountColumns
from conjugant.tables import COPY_COLUMN, Source


def refuse_left_out(data: Any, source: Source, columns: CountColumns) -> None:
    """Refuse imputations that were made without a column in use, since they blur its groups together."""
    if COPY_COLUMN not in source.names:
        return
    used = [source.names[source.position(name)] for name in columns.named if name != columns.unit]
    for model, way_out in known_models(data, source):
        if model.matters_to(used) and (left_out := [name for name in used if name in model.left_out]):
            raise DataError(
                f"The imputations left out the column {left_out[0]!r} ({model.left_out[left_out[0]]}), and "
                f"filled up to {model.filled_share(used):.0%} of these rows, so its effect would come out "
                "too weak. Name it among the columns= of cj.impute (--columns), or impute each group by "
                f"itself, with by= (--by). To go on anyway, {way_out}."
            )
