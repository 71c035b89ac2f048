"""Parquet and Feather files."""

import base64
import errno
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from conjugant.errors import DataError
from conjugant.tables.files import DataFile
from conjugant.tables.formats.memory import arrow_table, pandas_categoricals
from conjugant.tables.formats.polars_tables import FrameTable, LazyTable, tallied
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Frames, Table, batch_rows, reading
from conjugant.tables.values.labels import number_labels, sorted_levels

# Each query pays again for the footer and the dictionaries, so it reads several batches.
_BATCHES_A_QUERY = 3
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"
# A time zone such as +05:30, as it lies in a stored Arrow schema. polars knows only whole hours.
_ODD_ZONE = re.compile(rb"\x06\0\0\0[-+]\d\d:(?!00)\d\d\0")


class ParquetTable(LazyTable):
    """A Parquet file, read a slice at a time. The keys of its partition are columns too."""

    def __init__(self, file: DataFile, path: Path, metadata: dict[str, str]) -> None:
        query = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        from_pandas = json.loads(metadata.get("pandas", "{}"))
        self._file, self._path, self._is_from_r = file, path, "r" in metadata
        self._categoricals = pandas_categoricals(from_pandas)
        self._orders: dict[str, list[str] | None] = {}
        stored = query.collect_schema()
        keys = {name: key for name, key in file.partition_keys().items() if name not in stored}
        # pandas stores an index that is a range as its ends alone.
        ranges = [
            (pl.int_range(pl.len()) * index["step"] + index["start"]).alias(str(index["name"]))
            for index in from_pandas.get("index_columns", ())
            if isinstance(index, dict) and index["name"] and index["name"] not in {*stored, *keys}
        ]
        super().__init__(query.with_columns(*map(_key_column, keys, keys.values()), *ranges), file.title)
        self.stored_kinds = {
            at: kind for at, kind in self.stored_kinds.items() if self.names[at] not in self._categoricals
        }
        # Two partitions may hold equal rows, and are not the same data for that.
        self.part = json.dumps(keys) if keys else ""
        self.index_levels, self.location = len(ranges), {"format": "Parquet"}
        share, shares = file.share
        if shares > 1:
            self._offset, stop = self._rows * share // shares, self._rows * (share + 1) // shares
            self._rows = stop - self._offset
            self._query = self._query.slice(self._offset, self._rows)

    @cached_property
    def _rows(self) -> int:
        return int(self._query.select(pl.len()).collect().item())

    def _declared_order(self, name: str) -> list[str] | None:
        """Return a factor's levels, which pandas and R leave in a page that polars does not show."""
        declared = self._is_from_r or name in self._categoricals
        if not find_spec("pyarrow"):
            if declared:
                self.notes.append(f"The levels of {name!r} are sorted. Install pyarrow to keep their order.")
            return None
        with reading(self.title), import_module("pyarrow.parquet").ParquetFile(self._path) as file:
            batch = next(file.iter_batches(batch_size=1, columns=[name]), None)
        column: Any = batch and batch.column(0)
        if hasattr(column, "dictionary") and (declared or column.type.ordered):
            return [str(level) for level in column.dictionary.to_pylist()]
        return None

    def _finished(self, column: pl.Series) -> pl.Series:
        name = column.name
        if not isinstance(column.dtype, pl.Categorical):
            return _as_pandas_meant(column, name in self._categoricals)
        if name not in self._orders:
            self._orders[name] = self._declared_order(name)
        if (order := self._orders[name]) is None:
            return column
        present = column.drop_nulls().unique(maintain_order=True).to_list()
        return column.cast(pl.Enum(list(dict.fromkeys([*order, *present]))))

    def _frames(self, positions: Sequence[int], tally: bool) -> Iterator[pl.DataFrame]:
        # polars maps the file, and pages count as our memory until the query ends: hence many small queries.
        query, step = self._query.select(pl.nth(positions)), _BATCHES_A_QUERY * batch_rows(len(positions))
        for start in count(0, step):
            part = query.slice(start, step)
            yield (frame := (tallied(part, len(positions)) if tally else part).collect())
            # A small file is not asked for its length, which takes as long as reading it.
            if (frame["\0"].sum() if tally else len(frame)) < step:
                return
            self._file.done = self._file.size * (start + step) // self._rows


def _key_column(name: str, key: str) -> pl.Expr:
    """Return a partition's key as a column of one category, as it is to pandas."""
    return pl.lit(None if key == _NO_KEY else key, pl.Enum([] if key == _NO_KEY else [key])).alias(name)


def _as_pandas_meant(column: pl.Series, is_categorical: bool = False) -> pl.Series:
    """Return the column with periods as their first days, and a categorical's numbers as categories."""
    if isinstance(dtype := column.dtype, pl.Extension) and dtype.ext_name() == "pandas.period":
        import pandas as pd

        ordinals = column.ext.storage().fill_null(-(2**63)).to_numpy()
        periods = pd.PeriodIndex.from_ordinals(ordinals, freq=json.loads(dtype.ext_metadata() or "")["freq"])
        return pl.Series(column.name, periods.to_timestamp().as_unit("us").to_numpy())
    if is_categorical and dtype.is_numeric():
        labels = number_labels(column.to_numpy(), "number")
        levels = pl.Series(column.name, [*labels.levels, None], pl.Enum(sorted_levels(labels.levels)))
        return levels.gather(labels.codes)
    return column


def _by_pyarrow(file: DataFile, path: Path, module: str) -> Table:
    """Return the whole file, with the types that only the library that wrote it knows."""
    if not find_spec("pyarrow"):
        raise DataError(f"{file.title} has a type of column that needs pyarrow. Install it.")
    # pandas makes its own types known to pyarrow in this module.
    import_module("pandas.core.arrays.arrow.extension_types")
    return arrow_table(import_module(module).read_table(path), file.title)


def read(file: DataFile, options: ReadOptions) -> Table:
    """Return the table in either format, by how the file starts."""
    path = file.unpacked()
    with reading(file.title):
        if not file.start(6).startswith(b"ARROW1"):
            metadata = pl.read_parquet_metadata(path)
            if _ODD_ZONE.search(base64.b64decode(metadata.get("ARROW:schema", ""))):
                return _by_pyarrow(file, path, "pyarrow.parquet")
            return ParquetTable(file, path, metadata)
        if find_spec("pyarrow"):
            table = _by_pyarrow(file, path, "pyarrow.feather")
        else:
            table = FrameTable(pl.DataFrame(map(_as_pandas_meant, pl.read_ipc(path))), file.title)
    table.location = {"format": "Feather"}
    return table


def write(frames: Frames, file: BinaryIO, suffix: str) -> None:
    """Write by way of temporary files, since a column may start empty or whole, and change its type."""
    with tempfile.TemporaryDirectory(prefix="conjugant-") as folder:
        try:
            parts = []
            for number, frame in enumerate(frames):
                frame.write_ipc(part := Path(folder, str(number)), compression="uncompressed")
                parts.append(pl.scan_ipc(part, glob=False))
            whole = pl.concat(parts or [pl.LazyFrame()], how="vertical_relaxed")
            if suffix == ".parquet":
                whole.sink_parquet(file)
            else:
                whole.sink_ipc(file)
        except pl.exceptions.PolarsError as error:  # As when the disk is full.
            raise OSError(errno.EIO, str(error).partition("\n")[0]) from error
