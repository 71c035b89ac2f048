"""Sources whose rows lie with Dask's workers: a Dask frame, or files that the workers read."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias

import numpy as np

from conjugant.errors import DataError, InputError
from conjugant.support import cluster
from conjugant.tables.batches import Kind
from conjugant.tables.files import DataFile
from conjugant.tables.formats import open_table
from conjugant.tables.inference import KnownLabels, Texts
from conjugant.tables.joining import SmallItem, runs_of_like
from conjugant.tables.levels import Levels
from conjugant.tables.openings import CLOSELY_COMPARED, Opening, Openings
from conjugant.tables.options import ReadOptions
from conjugant.tables.schema import Schema
from conjugant.tables.source import Result, Source
from conjugant.tables.table import Table
from conjugant.tables.values.dates import without_time

if TYPE_CHECKING:
    import pandas as pd

TASK_BYTES = 2**27
_FEW_TASKS = 64
_SAMPLE_ROWS = 10_000

# A column's name, and whether all its texts are wanted, as labels.
_Question: TypeAlias = tuple[str, bool]


class _SurveyNeededError(Exception):
    """A partition has a question that only all of them together can answer."""


class _Briefing(NamedTuple):
    """What a worker is told: the options, what is decided, and what all the partitions have shown so far."""

    options: ReadOptions
    schema: Schema
    known_labels: KnownLabels
    is_for_fitting: bool
    levels: Mapping[str, Levels]
    surveys: Mapping[_Question, Sequence[Texts]] | None


class _Partition(Source):
    """A worker's rows. With no `surveys` in its briefing, it has only its own to go by."""

    def __init__(self, data: Any, briefing: _Briefing) -> None:
        super().__init__(data, briefing.options)
        # The columns that the options name have been found, and may not all have been sent.
        self._checks_names = False
        self._earlier, self._known_labels = briefing.schema, dict(briefing.known_labels)
        self._is_for_fitting, self._surveys = briefing.is_for_fitting, briefing.surveys
        self._inference.levels = deepcopy(dict(briefing.levels))

    def _survey(self, name: str, as_labels: bool) -> Iterable[Texts]:
        if self._surveys is None:
            return super()._survey(name, as_labels)
        if (name, as_labels) not in self._surveys:
            raise _SurveyNeededError(name, as_labels)
        return self._surveys[name, as_labels]


@dataclass(frozen=True)
class _Outcome(Generic[Result]):
    """What comes back from partitions: the `result`, the reader's `notes`, and the stamps of the `files`.

    `disputes` are the columns that two of them spell in different ways, each with its kind. Where they give
    one level different labels, the outcome `is_respelled`, and `levels` has the labels to use.
    """

    result: Result
    notes: list[str]
    files: list[DataFile]
    openings: list[Opening]
    schema: Schema
    levels: dict[str, Levels]
    disputes: frozenset[tuple[str, str]] = frozenset()
    is_respelled: bool = False


def _work_on(
    work: Callable[[Source], Result], briefing: _Briefing, part: Any, number: int | None = None
) -> _Outcome[Result]:
    try:
        source = _Partition(part, briefing)
        result, files = work(source), [file for file in source.files if not file.share[0]]
        for file in files:
            file.fingerprint()
        first = source.openings.tables[:CLOSELY_COMPARED]
        openings = [opening._replace(table=None) for opening in first if opening.file]
        return _Outcome(result, source.notes, files, openings, source.decided, source._inference.levels)
    except DataError as error:
        if number is None:
            raise
        raise type(error)(f"In partition {number}, as Dask read it: {error}") from None


def _merge(
    merge: Callable[[Result, Result], Result], one: _Outcome[Result], two: _Outcome[Result]
) -> _Outcome[Result]:
    disputes = set(one.disputes | two.disputes)
    for name in one.schema.keys() & two.schema.keys():
        first, second = one.schema[name], two.schema[name]
        for noun, matter in (("numbers", "decimal"), ("dates", "date_order")):
            if len({getattr(first, matter), getattr(second, matter)} - {None}) > 1:
                disputes.add((name, noun))
    levels = two.levels | one.levels
    respelled = [levels[name].absorb(two.levels[name]) for name in one.levels.keys() & two.levels.keys()]
    return _Outcome(
        merge(one.result, two.result),
        list(dict.fromkeys(one.notes + two.notes)),
        one.files + two.files,
        (one.openings + two.openings)[:CLOSELY_COMPARED],
        one.schema.merge(two.schema),
        levels,
        frozenset(disputes),
        one.is_respelled or two.is_respelled or any(respelled),
    )


def _texts_of(name: str, as_labels: bool, source: Source) -> list[Texts]:
    """Return a partition's answer to a survey. Unless labels are wanted, one text stands for its like."""
    runs, column = list(source._survey(name, as_labels)), source._inference.column(name)
    if as_labels or column.date_format:
        return runs
    alike = without_time if column.kind == "date" else partial(re.sub, "[1-9]", "1")
    return [run._replace(counts=dict.fromkeys(map(alike, run.counts), 1)) for run in runs]


def _concatenate(*frames: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    return pd.concat(frames, ignore_index=True)


def _loads(files: Sequence[DataFile]) -> Iterator[list[DataFile]]:
    """Yield what each task reads: several small files, one file, or a share of a large Parquet file.

    They go by size alone, so that the answer does not depend on the workers.
    """
    enough = min(sum(file.size for file in files) / _FEW_TASKS, TASK_BYTES)
    for run in runs_of_like(
        files, lambda file: None if _shares(file) > 1 else SmallItem(None, file.size), enough
    ):
        shares = _shares(run[0])
        yield from ([[run[0].as_share(share, shares)] for share in range(shares)] if shares > 1 else [run])


def _shares(file: DataFile) -> int:
    return file.size // TASK_BYTES if file.name.lower().endswith(".parquet") else 1


class Partitioned(Source):
    """Files that the workers read. Only the first is looked into here, for its columns."""

    def __init__(self, data: Any, options: ReadOptions) -> None:
        super().__init__(data, options)
        self._surveys: dict[_Question, Sequence[Texts]] = {}

    def _briefing(self, columns: Iterable[str], may_ask: bool) -> _Briefing:
        """Return what workers are told. Kinds are judged here, so that every partition has the same."""
        schema = Schema(columns={name: self._inference.column(name) for name in self._with_deciding(columns)})
        levels, surveys = self._inference.levels, self._surveys if may_ask else None
        return _Briefing(self.options, schema, self._known_labels, self._is_for_fitting, levels, surveys)

    def _tasks(self, columns: Iterable[str], work: Callable[..., Any]) -> list[Any]:
        if any(file.title == "standard input" for file in self._parts.files):
            raise InputError("Workers cannot read standard input. Give a path that they can all see.")
        return cluster.on_each(list(_loads(self._parts.files)), work)

    def _outcome(
        self,
        columns: Sequence[str],
        work: Callable[[Source], Result],
        merge: Callable[[Result, Result], Result],
        may_ask: bool,
    ) -> _Outcome[Result]:
        tasks = self._tasks(columns, partial(_work_on, work, self._briefing(columns, may_ask)))
        outcome: _Outcome[Result] = cluster.fold(tasks, partial(_merge, merge))
        return outcome

    def _survey(self, name: str, as_labels: bool) -> Iterable[Texts]:
        if (name, as_labels) not in self._surveys:
            work = partial(_texts_of, name, as_labels)
            self._surveys[name, as_labels] = self._outcome([name], work, operator.add, may_ask=False).result
        return self._surveys[name, as_labels]

    def fold(
        self,
        columns: Iterable[str],
        work: Callable[[Source], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        columns, has_agreed = list(columns), False
        while True:
            try:
                outcome = self._outcome(columns, work, merge, may_ask=True)
            except _SurveyNeededError as question:
                self._survey(*question.args)
                continue
            if has_agreed or not outcome.is_respelled:
                break
            self._inference.levels, has_agreed = outcome.levels, True
        self._refuse_disputes(outcome.disputes)
        self._inference.columns |= outcome.schema
        self._read_names |= dict.fromkeys(outcome.schema)
        self.notes = list(dict.fromkeys(self.notes + outcome.notes))
        self._parts.files, self.openings = outcome.files, Openings(outcome.openings)
        return outcome.result

    def _refuse_disputes(self, disputes: Iterable[tuple[str, str]]) -> None:
        """Refuse columns that partitions spell in different ways. Files may each have their own."""

    def map_rows(
        self, function: Callable[..., "pd.DataFrame"], columns: Iterable[str], **options: Any
    ) -> "pd.DataFrame":
        """Return the frames that `function(partition, **options)` makes from these columns, end to end."""
        return self.fold(columns, partial(function, **options), _concatenate)


class DaskFrame(Partitioned):
    """Names and types come from the frame's empty stand-in, so opening it computes nothing."""

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        self._frame = frame.to_frame() if frame.ndim == 1 else frame
        super().__init__(self._frame._meta, options)

    def _only(self, columns: Iterable[str]) -> Any:
        """Return the frame cut to some columns, so that Dask reads no others."""
        # A level of the index comes with every column.
        labels, wanted = self._frame.columns, set(map(self.position, self._with_deciding(columns)))
        return self._frame[[label for at, label in enumerate(labels) if at in wanted] or [labels[0]]]

    def _tasks(self, columns: Iterable[str], work: Callable[..., Any]) -> list[Any]:
        return cluster.on_partitions(self._only(columns), work)

    def _refuse_disputes(self, disputes: Iterable[tuple[str, str]]) -> None:
        for name, noun in sorted(disputes):
            raise DataError(
                f"Column {name!r} spells its {noun} one way in some partitions, and another way in others. "
                "Convert it from text first."
            )

    def _run_once(self, columns: Sequence[str]) -> Any:
        self._frame = self._only(columns).persist()
        return self._frame._meta.copy()

    def _open_first(self) -> Table:
        table = super()._open_first()
        kinds = (next(table.samples(position)).raw.kind for position in range(len(table.names)))
        table.stored_kinds = {position: kind for position, kind in enumerate(kinds) if kind}
        return table

    def _ahead(self, name: str) -> Iterator[Table]:
        """Text may hold numbers or dates, as the first rows of the partitions show."""
        heads = (part.head(_SAMPLE_ROWS).compute() for part in self._only([name]).to_delayed())
        return (open_table(head, self.options, "") for head in heads)

    def map_rows(
        self, function: Callable[..., "pd.DataFrame"], columns: Iterable[str], **options: Any
    ) -> Any:
        """Return those frames as one lazy frame. A try on no rows finds its columns, and any bad option."""
        if np.size(options.get("weights", 1)) > 1:
            raise InputError("With a Dask frame, the new rows' weights must be one number.")
        wanted = columns if isinstance(columns, Mapping) else {name: self.kind(name) for name in columns}
        # Numbers and dates that are stored as text are gone through, before partitions are read each alone.
        texts = [name for name in wanted if self.position(name) not in self._first.stored_kinds]
        if kinds := {name: wanted[name] for name in texts if wanted[name] != "text"}:
            self.fold(kinds, partial(_count_rows, kinds), operator.add)
        briefing = self._briefing(kinds, may_ask=False)
        frame, work = self._only(wanted), partial(_work_with, partial(function, **options), briefing)
        return frame.map_partitions(work, meta=work(frame._meta), enforce_metadata=False)

    def _whole_tables(self, columns: Iterable[str], rereadable: bool) -> Iterator[Table]:
        """Return each partition in turn, brought here, for the few jobs that need the rows themselves."""
        parts = enumerate(self._only(columns).to_delayed())
        return (open_table(part.compute(), self.options, f"partition {number}") for number, part in parts)


def _work_with(work: Callable[[Source], Result], briefing: _Briefing, part: Any) -> Result:
    return work(_Partition(part, briefing))


def _count_rows(kinds: Mapping[str, Kind], source: Source) -> int:
    return sum(batch.rows for batch in source.batches(kinds))
