"""Parquet files."""

import errno
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import BinaryIO

import polars as pl

from conjugant.tables.files import DataFile
from conjugant.tables.formats.memory import pandas_categoricals
from conjugant.tables.formats.polars_tables import LazyTable, reading, tallied
from conjugant.tables.options import ReadOptions
from conjugant.tables.table import Frames, batch_rows

# Each query pays again for the footer and the dictionaries, so it reads several batches.
_BATCHES_A_QUERY = 3


class ParquetTable(LazyTable):
    """A Parquet file, read a slice at a time."""

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        self._file = file
        self._path = file.unpacked()
        self._orders: dict[int, list[str] | None] = {}
        super().__init__(pl.scan_parquet(self._path, glob=False, hive_partitioning=False), file.title)
        share, shares = file.share
        if shares > 1:
            with reading(self.title):
                self._first_row, stop = self._rows * share // shares, self._rows * (share + 1) // shares
            self._query, self._rows = (
                self._query.slice(self._first_row, stop - self._first_row),
                stop - self._first_row,
            )

    @cached_property
    def _rows(self) -> int:
        return int(self._query.select(pl.len()).collect().item())

    def _declared_order(self, position: int) -> list[str] | None:
        """A factor's levels. pandas and R leave them in the dictionary page, which polars does not show."""
        name, _ = self._schema[position]
        metadata = pl.read_parquet_metadata(self._path)
        declared = "r" in metadata or name in pandas_categoricals(json.loads(metadata.get("pandas", "{}")))
        try:
            from pyarrow import ArrowException, parquet  # type: ignore[import-untyped]
        except ImportError:
            if declared:
                self.notes.append(
                    f"The levels of {name!r} are sorted. Install pyarrow to keep their stored order."
                )
            return None
        with reading(self.title, ArrowException), parquet.ParquetFile(self._path) as file:
            column = next(file.iter_batches(batch_size=1, columns=[name])).column(0)
        if hasattr(column, "dictionary") and (declared or column.type.ordered):
            return [str(level) for level in column.dictionary.to_pylist()]
        return None

    def _is_categorical(self, position: int) -> bool:
        return isinstance(self._schema[position][1], pl.Categorical)

    def _finished(self, position: int, column: pl.Series) -> pl.Series:
        if not self._is_categorical(position):
            return column
        if position not in self._orders:
            self._orders[position] = self._declared_order(position)
        if (order := self._orders[position]) is None:
            return column
        present = column.drop_nulls().unique(maintain_order=True).to_list()
        return column.cast(pl.Enum(list(dict.fromkeys([*order, *present]))))

    def _frames(self, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        return self._slices(positions, pl.LazyFrame.lazy)

    def _tallies(self, positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        return self._slices(positions, tallied)

    def _slices(
        self, positions: Sequence[int], finish: Callable[[pl.LazyFrame], pl.LazyFrame]
    ) -> Iterator[pl.DataFrame]:
        # polars maps the file, and pages count as our memory until the query ends: hence many small queries.
        query, step = self._query.select(pl.nth(positions)), _BATCHES_A_QUERY * batch_rows(len(positions))
        for start in count(0, step):
            frame = finish(query.slice(start, step)).collect()
            if len(frame):
                ordered = (at for at, position in enumerate(positions) if self._is_categorical(position))
                for at in ordered:
                    frame.replace_column(at, self._finished(positions[at], frame.to_series(at)))
                yield frame
            # A small file is not asked for its length, which takes as long as reading it.
            if (finish is not tallied and len(frame) < step) or start + step >= self._rows:
                return
            self._file.done = self._file.size * (start + step) // self._rows


read = ParquetTable


def write(frames: Frames, file: BinaryIO, suffix: str) -> None:
    """By way of temporary files. A column's type is known only at the end: it may start empty, or whole."""
    with tempfile.TemporaryDirectory(prefix="conjugant-") as folder:
        try:
            parts = []
            for number, frame in enumerate(frames):
                frame.write_ipc(part := Path(folder, str(number)), compression="uncompressed")
                parts.append(pl.scan_ipc(part, glob=False))
            pl.concat(parts or [pl.LazyFrame()], how="vertical_relaxed").sink_parquet(file)
        except pl.exceptions.PolarsError as error:  # As when the disk is full.
            raise OSError(errno.EIO, str(error).partition("\n")[0]) from error
