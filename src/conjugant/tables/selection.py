"""Some of a table's rows: those where a condition holds, or all but its rows of totals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import FormulaError, unknown_name
from conjugant.expressions import Call, Constant, Name, Node, apply, evaluate, names_in, parse, unparse, walk
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.tables.batches import Batch, Kind, Labels
from conjugant.tables.formats.cells import as_raw, take_cells
from conjugant.tables.levels import Levels
from conjugant.tables.options import column_option
from conjugant.tables.table import Chunk, RawColumn, Spellings, Table
from conjugant.tables.values.dates import parse_date
from conjugant.tables.values.labels import number_labels, present_only
from conjugant.tables.values.numerals import BOOLEANS, read_number

if TYPE_CHECKING:
    import pandas as pd

_RELATIONS = ("==", "!=", "<", "<=", ">", ">=")
_CONDITIONS = (*_RELATIONS, "and", "or", "not")
_MOST_CHOICES = 1000


class Condition:
    """What `where=` says of a table with these `columns`. A missing cell meets no comparison."""

    def __init__(self, text: str, columns: Sequence[str], check_name: Callable[[str], object]) -> None:
        self._tree = parse(text, columns)
        self.names = names_in(self._tree)
        for name in self.names:
            check_name(name)
        # The labels that it names, by column.
        self.labels: dict[str, list[str]] = {name: [] for name in self.names}
        for node in walk(self._tree):
            match node:
                case Call(
                    "==" | "!=",
                    (Name(name), Constant(str() as label)) | (Constant(str() as label), Name(name)),
                ):
                    self.labels[name].append(label.strip())
        # Some of the labels that rows have had, by column. They include all that it names.
        self._met: dict[str, set[str]] = {name: set() for name in self.names}
        if not self.names or (isinstance(self._tree, Call) and self._tree.function not in _CONDITIONS):
            raise FormulaError(
                f"where must be a condition on columns, such as \"country == 'US'\"; not {text!r}."
            )

    def holds(self, batch: Batch, kinds: Mapping[str, Kind]) -> Booleans:
        """Whether it holds in each row (rows,) of a batch with columns of these kinds."""
        if isinstance(self._tree, Name) and kinds[self._tree.name] != "boolean":
            raise FormulaError(
                f"where must compare {self._tree.name!r} with something, since it is not true or false."
            )
        for name, column in batch.columns.items():
            if isinstance(column, Labels):
                self._met[name].update({*self.labels[name]}.intersection(column.levels))
                self._met[name].update(column.levels[: max(_MOST_CHOICES - len(self._met[name]), 0)])
        return np.asarray(np.nan_to_num(evaluate(self._tree, partial(self._lookup, batch, kinds))) != 0)

    def absent_label(self) -> str:
        """A sentence on the first label that it names and no row has had, if there is one."""
        for name, met in self._met.items():
            if met and (absent := [label for label in self.labels[name] if label not in met]):
                return f"In where: {unknown_name(name, absent[0], sorted(met))}"
        return ""

    def _lookup(self, batch: Batch, kinds: Mapping[str, Kind], node: Node) -> Any:
        lookup = partial(self._lookup, batch, kinds)
        match node:
            case Name(name) if kinds[name] == "text":
                raise FormulaError(
                    f"In where, the column {name!r} holds text, so compare it with == or != and a quoted "
                    f"label. If it holds numbers, give {column_option('types', name, 'number')}."
                )
            case Name(name):
                return batch.columns[name]
            case Call("and" | "or" as joint, parts):
                # One part may settle it, though another is missing.
                truths = np.array(np.broadcast_arrays(*(evaluate(part, lookup) for part in parts)))
                settling = float(joint == "or")
                is_settled = (np.abs(np.sign(truths)) == settling).any(axis=0)
                return np.where(
                    is_settled, settling, np.where(np.isnan(truths).any(axis=0), np.nan, 1 - settling)
                )
            case Call(
                "==" | "!=" as relation, (Name(name), Constant(value)) | (Constant(value), Name(name))
            ) if isinstance(labels := batch.columns[name], Labels):
                return _is_level(labels, value) if relation == "==" else 1 - _is_level(labels, value)
            case Call(function, parts) if function in _CONDITIONS and any(map(_is_quoted, parts)):
                as_dates = "date" in map(kinds.get, names_in(node))
                operands = (_number_of(part, as_dates) if _is_quoted(part) else part for part in parts)
                return apply(node, [evaluate(operand, lookup) for operand in operands])
            case Call(function, (Name(name), other) | (other, Name(name))) if (
                function in _RELATIONS and kinds[name] == "date" and not names_in(other)
            ):
                raise FormulaError(
                    f"In where, {name!r} holds dates, so put the date in quotes: '2024-01-31'."
                )
        return None


def _is_quoted(node: Node) -> bool:
    return isinstance(node, Constant) and isinstance(node.value, str)


def _number_of(quoted: Node, is_date: bool) -> Node:
    assert isinstance(quoted, Constant)
    text = str(quoted.value).strip()
    if is_date:
        return Constant(parse_date(text))
    number = BOOLEANS.get(text.lower(), read_number(text, "."))
    if number is None:
        raise FormulaError(f"In where, {unparse(quoted)} is compared with a column that does not hold text.")
    return Constant(number)


def _is_level(labels: Labels, value: object) -> Floats:
    """1 for each row (rows,) with this label, 0 for another, and NaN for none."""
    label = str(value).strip()
    if isinstance(value, float):
        (label,) = Levels(labels.levels).match(number_labels(np.array([value]), "number").levels, stored=True)
    return np.array([*(level == label for level in labels.levels), np.nan], float)[labels.codes]


class SomeRows(Table):
    """The rows of a `whole` table that `keep(chunk, first_row)` marks, given the `deciding` columns."""

    def __init__(self, whole: Table, deciding: Sequence[int], keep: Callable[[Chunk, int], Booleans]) -> None:
        # It shares the whole's notes, as it does its names.
        vars(self).update({name: getattr(whole, name) for name in (*Table.FACTS, "file")})
        self._whole, self._deciding, self._keep = whole, deciding, keep

    @property
    def index(self) -> "pd.Index[Any] | None":  # type: ignore[override]
        """The whole's index at the rows that are kept."""
        if self._whole.index is None:
            return None
        kept = [start + rows for _, start, rows in self._kept(self._whole.chunks(self._deciding, {}))]
        return self._whole.index[np.concatenate([np.zeros(0, np.intp), *kept])]

    def _kept(self, chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, int, Integers]]:
        start = 0
        for chunk in chunks:
            yield chunk, start, np.flatnonzero(self._keep(chunk, start))
            start += chunk.rows

    def chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        for chunk, _, rows in self._kept(
            self._whole.chunks(sorted({*positions, *self._deciding}), spellings)
        ):
            if len(rows):
                columns = {position: _taken(chunk.columns[position], rows) for position in positions}
                yield Chunk(columns, len(rows), partial(_place, chunk.place, rows))

    def pieces(self) -> Iterator[Sequence[Any]]:
        start = 0
        for piece in self._whole.pieces():
            size = len(piece[0])
            deciding: Mapping[int, RawColumn] = {
                position: as_raw(piece[position]) for position in self._deciding
            }
            rows = np.flatnonzero(self._keep(Chunk(deciding, size, self.row_place(start)), start))
            yield [take_cells(column, rows) for column in piece]
            start += size


def _place(place: Callable[[int], str], rows: Integers, row: int) -> str:
    return place(int(rows[row]))


def _taken(raw: RawColumn, rows: Integers) -> RawColumn:
    kind, values = raw.take(rows)
    return RawColumn(kind, present_only(values) if isinstance(values, Labels) else values)
