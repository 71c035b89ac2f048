"""Bringing the record of an older model file to today's format."""

from collections.abc import Mapping
from typing import Any


def migrated(record: dict[str, Any]) -> dict[str, Any]:
    """Return the record in today's format. An absent key still means what it meant in format 1."""
    if record["version"] > 1:
        return record
    if record["family"] in ("counts", "grouped counts", "ab"):
        earlier = record["earlier"] and _with_group_keys(record["earlier"])
        record = {**record, "statistics": [_with_group_keys(record["statistics"])], "earlier": earlier}
    return _with_schemas(record)


def _with_group_keys(counts: dict[str, Any]) -> dict[str, Any]:
    """Return counts with a label for each grouping column, where format 1 had a name for each group."""
    keys = [[name] if name else [] for name in counts["groups"]]
    return {**counts, "groups": {"keys": keys, "orders": [counts["group_order"]]}}


def _with_schemas(record: dict[str, Any]) -> dict[str, Any]:
    """Return the record with a schema in each provenance, where format 1 had "habits"."""
    if isinstance(habits := record.get("habits"), dict) and "files" in record:
        return {**record, "schema": _schema_of(habits)}
    return {key: _nested(value) for key, value in record.items()}


def _nested(value: Any) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return list(map(_with_schemas, value))
    return _with_schemas(value) if isinstance(value, dict) else value


def _schema_of(habits: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: habits[name] for name in ("encoding", "separator", "sheet") if habits.get(name)}
    if words := habits.get("missing_text"):
        options["missing_text"] = [["", word] for word in words]
    columns: dict[str, dict[str, Any]] = {}
    # A key is a matter and a column: "date born", or "number; price" for a file of semicolons.
    for key, choice in habits.get("conventions", {}).items():
        matter, _, name = key.rpartition(" ")
        column = columns.setdefault(name, {})
        if matter.startswith("number"):
            column |= {"decimal": "," if choice else ".", "separator": matter.removeprefix("number") or None}
        elif matter == "date":
            column["date_order"] = "dmy" if choice else "mdy"
        elif matter == "zeros":
            column["as_written"] = bool(choice)
    return {"options": options, "columns": columns}
