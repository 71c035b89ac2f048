"""Sources whose rows lie with Dask's workers: a Dask frame, or files that the workers read."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from conjugant import cluster
from conjugant.errors import DataError, InputError
from conjugant.tables.files import DataFile
from conjugant.tables.options import Habits, ReadOptions
from conjugant.tables.source import Result, Source, is_dask, open_source
from conjugant.tables.stamps import Stamp
from conjugant.tables.table import Batch, Kind
from conjugant.tables.values.conventions import Findings
from conjugant.tables.values.kinds import column_kind

if TYPE_CHECKING:
    import pandas as pd

TASK_BYTES = 2**27
_FEW_TASKS = 64


@dataclass(frozen=True)
class _Outcome(Generic[Result]):
    """What comes back from partitions: the `result`, the reader's `notes`, and the stamps of the `files`.

    The result is an error if a partition stopped at a doubt that another may settle. `disputes` are the
    conventions that two of them settled in different ways.
    """

    result: Result | DataError
    notes: list[str]
    files: list[Stamp]
    findings: Findings
    disputes: frozenset[str] = frozenset()


def _work_on(
    work: Callable[[Source], Result], options: ReadOptions, part: Any, number: int | None = None
) -> _Outcome[Result]:
    source = Source(part, options)
    try:
        return _Outcome(work(source), source.notes, source.stamps(), source.findings)
    except DataError as error:
        located = error if number is None else type(error)(f"In partition {number}, as Dask read it: {error}")
        if not source.findings.doubts:
            raise located from None
        return _Outcome(located, [], [], source.findings)


def _merge(
    merge: Callable[[Result, Result], Result], one: _Outcome[Result], two: _Outcome[Result]
) -> _Outcome[Result]:
    result = one.result
    if not isinstance(result, DataError):
        result = two.result if isinstance(two.result, DataError) else merge(result, two.result)
    first, second = one.findings, two.findings
    disputes = {key for key, found in first.settled.items() if second.settled.get(key, found) != found}
    return _Outcome(
        result,
        list(dict.fromkeys(one.notes + two.notes)),
        one.files + two.files,
        Findings(second.settled | first.settled, first.doubts | second.doubts),
        one.disputes | two.disputes | disputes,
    )


def _concatenate(*frames: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    return pd.concat(frames, ignore_index=True)


def _loads(files: Sequence[DataFile]) -> Iterator[list[DataFile]]:
    """What each task reads: several small files, one file, or a share of a large Parquet file.

    They go by size alone, so that the answer does not depend on the workers.
    """
    enough = min(sum(file.size for file in files) / _FEW_TASKS, TASK_BYTES)
    load: list[DataFile] = []
    size = 0
    for file in files:
        shares = file.size // TASK_BYTES if file.name.lower().endswith(".parquet") else 1
        if load and (shares > 1 or size >= enough):
            yield load
            load, size = [], 0
        if shares > 1:
            for share in range(shares):
                (part := copy(file)).share = share, shares
                yield [part]
        else:
            load.append(file)
            size += file.size
    if load:
        yield load


class Partitioned(Source):
    """Files that the workers read. Only the first is looked into here, for its columns."""

    _stamps: list[Stamp] | None = None

    def _tasks(self, columns: Iterable[str], work: Callable[[Source], Any]) -> list[Any]:
        if any(file.title == "standard input" for file in self._parts.files):
            raise InputError("Workers cannot read standard input. Give a path that they can all see.")
        return cluster.on_each(list(_loads(self._parts.files)), partial(_work_on, work, self.options))

    def fold(
        self,
        columns: Iterable[str],
        work: Callable[[Source], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        columns, told = list(columns), set[str]()
        while True:
            outcome: _Outcome[Result] = cluster.fold(self._tasks(columns, work), partial(_merge, merge))
            self._refuse_disputes(outcome.disputes)
            # Partitions that lacked what another one shows, or that chose other labels, go again with it.
            settled, usual = outcome.findings.settled, self.options.habits.conventions
            changed = {
                key for key in outcome.findings.doubts & set(settled) if usual.get(key) != settled[key]
            }
            self.findings.settled |= settled
            self.options = replace(
                self.options, habits=self.options.habits.merge(Habits(conventions=settled))
            )
            if (changed | outcome.disputes) <= told:
                break
            told |= changed | outcome.disputes
        if isinstance(outcome.result, DataError):
            raise outcome.result
        self.notes, self._stamps = list(dict.fromkeys(self.notes + outcome.notes)), outcome.files
        return outcome.result

    def _refuse_disputes(self, disputes: Iterable[str]) -> None:
        """Each file may have conventions of its own."""

    def map_rows(
        self, function: Callable[..., "pd.DataFrame"], columns: Iterable[str], **options: Any
    ) -> "pd.DataFrame":
        """The frames that `function(partition, **options)` makes from these columns, end to end."""
        return self.fold(columns, partial(function, **options), _concatenate)

    def stamps(self) -> list[Stamp]:
        return super().stamps() if self._stamps is None else self._stamps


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

    def _refuse_disputes(self, disputes: Iterable[str]) -> None:
        for matter, _, name in (key.partition(" ") for key in sorted(disputes)):
            if matter in ("number", "date"):
                raise DataError(
                    f"Column {self.names[self.position(name)]!r} spells its {matter}s one way in some "
                    "partitions, and another way in others. Convert it from text first."
                )

    def _is_text(self, name: str) -> bool:
        dtype = self._frame.dtypes.iloc[self.position(name)]
        return dtype.kind not in "fiubmM" and dtype.name != "category"

    def _settle(self, columns: Iterable[str]) -> None:
        """Go through numbers and dates that are stored as text, before partitions are read each alone."""
        wanted = columns if isinstance(columns, Mapping) else {name: self.kind(name) for name in columns}
        if kinds := {name: kind for name, kind in wanted.items() if kind != "text" and self._is_text(name)}:
            self.fold(kinds, partial(_count_rows, kinds), operator.add)

    def kind(self, name: str) -> Kind:
        position = self.position(name)
        if position not in self._kinds and self._is_text(name):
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
        self._settle(columns)
        frame, work = self._only(columns), partial(_work_with, partial(function, **options), self.options)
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
        self._settle(wanted)
        return (
            batch for source in self._fetched(wanted) for batch in source.batches(wanted, tallied=tallied)
        )

    def _pieces(self) -> Iterator[Any]:
        return (piece for source in self._fetched(self.names) for piece in source._pieces())


def _work_with(work: Callable[[Source], Result], options: ReadOptions, part: Any) -> Result:
    return work(Source(part, options))


def _count_rows(kinds: Mapping[str, Kind], source: Source) -> int:
    return sum(batch.rows for batch in source.batches(kinds))


def _kind_of_only_column(source: Source) -> Kind | None:
    return column_kind(source._first, 0)


def _first_known(one: Kind | None, two: Kind | None) -> Kind | None:
    return one or two


def partitioned(data: Any) -> Partitioned | None:
    """The data as a source, if its rows lie with Dask's workers."""
    given = data._data if isinstance(data, Source) and data.is_recipe else data
    source = open_source(data) if is_dask(given) else data
    return source if isinstance(source, Partitioned) else None
