"""The conditions of `where=`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from conjugant.errors import DataError, FormulaError, unknown_name
from conjugant.expressions import Call, Constant, Name, Node, apply, evaluate, names_in, parse, unparse, walk
from conjugant.expressions.tree import COMPARISONS
from conjugant.support.arrays import Booleans, Floats
from conjugant.tables.batches import Batch, Column, Kind, Labels, missing_cells
from conjugant.tables.inference import SchemaInference
from conjugant.tables.levels import Levels
from conjugant.tables.options import column_option, option
from conjugant.tables.reader import Reader
from conjugant.tables.selection import SomeRows
from conjugant.tables.table import Table
from conjugant.tables.values.dates import parse_date
from conjugant.tables.values.labels import number_labels
from conjugant.tables.values.numerals import BOOLEANS, read_number

_CONDITIONS = (*COMPARISONS, "and", "or", "not")
_MOST_CHOICES = 1000


class RowCondition:
    """What `where` says of tables like the `first`. A missing cell meets no comparison but `== ''`.

    It is the user's own if it `is_given`, and otherwise one that a fit remembers.
    """

    def __init__(self, where: str, first: Table, is_given: bool) -> None:
        self._where, self._tree = where, parse(where, first.names)
        self.names = names_in(self._tree)
        try:
            for name in self.names:
                first.position(name)
        except DataError as error:
            problem = f"This fit takes the rows where {where}. {error} For all, give {option('where', '')}."
            if is_given:
                problem = f"In where, a label goes in quotes, and any other word names a column. {error}"
            raise DataError(problem) from None
        # The labels that it names, by column.
        self._labels: dict[str, list[str]] = {name: [] for name in self.names}
        for node in walk(self._tree):
            if (equality := _equality(node)) and isinstance(equality[1], str) and equality[1]:
                self._labels[equality[0]].append(equality[1].strip())
        # Some of the labels that rows have had, by column. They include all that it names.
        self._met: dict[str, set[str]] = {name: set() for name in self.names}
        if not self.names or (isinstance(self._tree, Call) and self._tree.function not in _CONDITIONS):
            raise FormulaError(f"where must be a condition, such as \"country == 'US'\"; not {where!r}.")

    def rows_of(self, table: Table, inference: SchemaInference, kinds: Mapping[str, Kind]) -> Table:
        """Return the rows of a table that meet it, where the columns that it names have these `kinds`."""
        levels = {name: Levels(self._labels[name], name, table.options.lookalikes, True) for name in kinds}
        reader = Reader(table, kinds, inference, levels.__getitem__)
        table.notes.append(f"Only the rows where {self._where} are read.")
        return SomeRows(
            table, reader.positions.values(), lambda chunk, _: self._holds(reader.batch(chunk), kinds)
        )

    def _holds(self, batch: Batch, kinds: Mapping[str, Kind]) -> Booleans:
        if isinstance(self._tree, Name) and kinds[self._tree.name] != "boolean":
            raise FormulaError(f"where must compare {self._tree.name!r}, which is not true or false.")
        for name, column in batch.columns.items():
            if isinstance(column, Labels):
                self._met[name].update({*self._labels[name]}.intersection(column.levels))
                self._met[name].update(column.levels[: max(_MOST_CHOICES - len(self._met[name]), 0)])
        return np.asarray(np.nan_to_num(evaluate(self._tree, partial(self._lookup, batch, kinds))) != 0)

    def absent_label(self) -> str:
        """Return a sentence on the first label that it names and no row has had, if there is one."""
        for name, met in self._met.items():
            if met and (absent := [label for label in self._labels[name] if label not in met]):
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
                otherwise = np.where(np.isnan(truths).any(axis=0), np.nan, 1 - settling)
                return np.where(is_settled, settling, otherwise)
            case Call(relation) if (pair := _equality(node)) and pair[1] == "":
                is_missing = missing_cells(batch.columns[pair[0]])
                return (is_missing == (relation == "==")).astype(float)
            case Call(relation) if (pair := _equality(node)) and kinds[pair[0]] == "text":
                is_level = _is_level(batch.columns[pair[0]], pair[1])
                return is_level if relation == "==" else 1 - is_level
            case Call(function, parts) if function in _CONDITIONS and any(map(_is_quoted, parts)):
                as_dates = "date" in map(kinds.get, names_in(node))
                operands = (_number_of(part, as_dates) if _is_quoted(part) else part for part in parts)
                return apply(node, [evaluate(operand, lookup) for operand in operands])
            case Call(function, (Name(name), other) | (other, Name(name))) if (
                function in COMPARISONS and kinds[name] == "date" and not names_in(other)
            ):
                raise FormulaError(
                    f"In where, {name!r} holds dates, so put the date in quotes: '2024-01-31'."
                )
        return None


def complete_rows_option(names: Sequence[str]) -> str:
    """Return the option that keeps the rows with a value in all these columns, as a user would type it."""
    return option("where", " and ".join(f"{unparse(Name(name))} != ''" for name in names))


def _equality(node: Node) -> tuple[str, Any] | None:
    """Return the column and the constant, if a node asks whether two such are equal."""
    match node:
        case Call("==" | "!=", (Name(name), Constant(value)) | (Constant(value), Name(name))):
            return name, value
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


def _is_level(labels: Column, value: object) -> Floats:
    """Return 1 for each row (rows,) with this label, 0 for another, and NaN for none."""
    assert isinstance(labels, Labels)
    label = str(value).strip()
    if isinstance(value, float):
        (label,) = Levels(labels.levels).match(number_labels(np.array([value]), "number").levels, stored=True)
    return np.array([*(level == label for level in labels.levels), np.nan], float)[labels.codes]
