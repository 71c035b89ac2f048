"""Results as strictly valid JSON."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def table_records(table: "pd.DataFrame") -> list[dict[Any, Any]]:
    """Return one object a row. The index's last level is its `name`, and earlier levels keep their names."""
    keys = [*table.index.names[:-1], "name"]
    labels = (label if isinstance(label, tuple) else (label,) for label in table.index)
    rows = zip(labels, table.to_dict("records"), strict=True)
    return [{**dict(zip(keys, label, strict=True)), **row} for label, row in rows]


def as_json(data: Mapping[str, Any]) -> str:
    """Return the data as JSON, in which NaN and infinity are `null`, and a date is text."""
    return json.dumps(_finite(data), indent=2, allow_nan=False, default=str)


def _finite(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
