"""Sources whose rows lie with Dask's workers: a Dask frame, or files that the workers read."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from conjugant import cluster
from conjugant.errors import DataError, InputError
from conjugant.tables.columns import Batch, Kind
from conjugant.tables.kinds import column_kind
from conjugant.tables.options import ReadOptions
from conjugant.tables.source import Result, Source, is_dask

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class _Outcome(Generic[Result]):
    """What comes back from partitions: the `result`, the reader's `notes`, and each (hash, file name)."""

    result: Result
    notes: list[str]
    files: list[tuple[str, str]]


def _work_on(
    work: Callable[[Source], Result], options: ReadOptions, part: Any, number: int | None = None
) -> _Outcome[Result]:
    source = Source(part, options)
    try:
        result = work(source)
    except DataError as error:
        if number is None:
            raise
        raise type(error)(f"In partition {number}, as Dask read it: {error}") from None
    return _Outcome(result, source.notes, list(source.fingerprints().items()))


def _merge(
    merge: Callable[[Result, Result], Result], one: _Outcome[Result], two: _Outcome[Result]
) -> _Outcome[Result]:
    return _Outcome(
        merge(one.result, two.result), list(dict.fromkeys(one.notes + two.notes)), one.files + two.files
    )


def _concatenate(*frames: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    return pd.concat(frames, ignore_index=True)


class Partitioned(Source):
    """Files, each of which one worker reads whole. Only the first is looked into here, for its columns."""

    _files: Iterable[tuple[str, str]] = ()

    def _tasks(self, columns: Iterable[str], work: Callable[[Source], Any]) -> list[Any]:
        if any(file.title == "standard input" for file in self._parts.files):
            raise InputError("Workers cannot read standard input. Give a path that they can all see.")
        paths = [str(file.path) for file in self._parts.files]
        return cluster.on_each(paths, partial(_work_on, work, self.options))

    def fold(
        self,
        columns: Iterable[str],
        work: Callable[[Source], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        outcome: _Outcome[Result] = cluster.fold(self._tasks(columns, work), partial(_merge, merge))
        self.notes, self._files = list(dict.fromkeys(self.notes + outcome.notes)), outcome.files
        return outcome.result

    def map_rows(
        self, function: Callable[..., "pd.DataFrame"], columns: Iterable[str], **options: Any
    ) -> "pd.DataFrame":
        """The frames that `function(partition, **options)` makes from these columns, end to end."""
        return self.fold(columns, partial(function, **options), _concatenate)

    def fingerprints(self) -> dict[str, str]:
        return dict(self._files) or super().fingerprints()

    def repeated(self) -> list[str]:
        first: dict[str, int] = {}
        repeats = [
            name for at, (digest, name) in enumerate(self._files) if first.setdefault(digest, at) != at
        ]
        return repeats if self._files else super().repeated()


class DaskFrame(Partitioned):
    """Names and types come from the frame's empty stand-in, so opening it computes nothing."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame = frame.to_frame() if frame.ndim == 1 else frame
        super().__init__(self._frame._meta, options)

    def _only(self, columns: Iterable[str]) -> Any:
        """The frame cut to some columns, so that Dask reads no others."""
        return self._frame[list(self._frame.columns[sorted({*map(self.position, columns)}) or [0]])]

    def _tasks(self, columns: Iterable[str], work: Callable[[Source], Any]) -> list[Any]:
        return cluster.on_partitions(self._only(columns), partial(_work_on, work, self.options))

    def kind(self, name: str) -> Kind:
        position = self.position(name)
        dtype = self._frame.dtypes.iloc[position]
        if position not in self._kinds and dtype.kind not in "fiubmM" and dtype.name != "category":
            # Text may hold numbers or dates. The first partition that has any says which.
            tasks = self._tasks([name], _kind_of_only_column)
            runs = filter(None, (tasks[:1], tasks[1:16], tasks[16:]))
            kinds = (cluster.fold(run, partial(_merge, _first_known)).result for run in runs)
            if found := next((each for each in kinds if each), None):
                self._kinds[position] = found
        return super().kind(name)

    def map_rows(
        self, function: Callable[..., "pd.DataFrame"], columns: Iterable[str], **options: Any
    ) -> Any:
        """The same as a lazy frame. A try on no rows finds its columns, and any mistake in the options."""
        if np.size(options.get("weights", 1)) > 1:
            raise InputError("With a Dask frame, the new rows' weights must be one number.")
        frame, work = self._only(columns), partial(function, **options)
        return frame.map_partitions(work, meta=work(frame._meta), enforce_metadata=False)

    def _fetched(self, columns: Iterable[str]) -> Iterator[Source]:
        """Each partition in turn, brought here, for the few jobs that need the rows themselves."""
        indexes = []
        for part in self._only(columns).to_delayed():
            yield (source := Source(part.compute(), self.options))
            indexes.append(source.index)
            self.notes = list(dict.fromkeys(self.notes + source.notes))
        self._indexes = indexes

    def batches(
        self, wanted: Mapping[str, Kind], rereadable: bool = False, tallied: bool = False
    ) -> Iterator[Batch]:
        return (
            batch for source in self._fetched(wanted) for batch in source.batches(wanted, tallied=tallied)
        )

    def frames(self) -> "Iterator[pd.DataFrame]":
        return (frame for source in self._fetched(self.names) for frame in source.frames())


def _kind_of_only_column(source: Source) -> Kind | None:
    return column_kind(source._first, 0)


def _first_known(one: Kind | None, two: Kind | None) -> Kind | None:
    return one or two


def partitioned(data: Any) -> Partitioned | None:
    """The data as a source, if its rows lie with Dask's workers."""
    return (
        DaskFrame(data, ReadOptions()) if is_dask(data) else data if isinstance(data, Partitioned) else None
    )
