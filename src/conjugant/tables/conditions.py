"""The conditions of `where=`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from conjugant.errors import FormulaError, unknown_name
from conjugant.expressions import Call, Constant, Name, Node, apply, evaluate, names_in, parse, unparse, walk
from conjugant.support.arrays import Booleans, Floats
from conjugant.tables.batches import Batch, Column, Kind, Labels
from conjugant.tables.levels import Levels
from conjugant.tables.options import column_option
from conjugant.tables.values.dates import parse_date
from conjugant.tables.values.labels import number_labels
from conjugant.tables.values.numerals import BOOLEANS, read_number

_RELATIONS = ("==", "!=", "<", "<=", ">", ">=")
_CONDITIONS = (*_RELATIONS, "and", "or", "not")
_MOST_CHOICES = 1000


class Condition:
    """What `where=` says of a table with these `columns`. A missing cell meets no comparison."""

    def __init__(self, text: str, columns: Sequence[str]) -> None:
        self._tree = parse(text, columns)
        self.names = names_in(self._tree)
        # The labels that it names, by column.
        self.labels: dict[str, list[str]] = {name: [] for name in self.names}
        for node in walk(self._tree):
            if (equality := _equality(node)) and isinstance(equality[1], str):
                self.labels[equality[0]].append(equality[1].strip())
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
                otherwise = np.where(np.isnan(truths).any(axis=0), np.nan, 1 - settling)
                return np.where(is_settled, settling, otherwise)
            case Call(relation) if (pair := _equality(node)) and kinds[pair[0]] == "text":
                is_level = _is_level(batch.columns[pair[0]], pair[1])
                return is_level if relation == "==" else 1 - is_level
            case Call(function, parts) if function in _CONDITIONS and any(map(_is_quoted, parts)):
                as_dates = "date" in map(kinds.get, names_in(node))
                operands = (_number_of(part, as_dates) if _is_quoted(part) else part for part in parts)
                return apply(node, [evaluate(operand, lookup) for operand in operands])
            case Call(function, (Name(name), other) | (other, Name(name))) if (
                function in _RELATIONS and kinds[name] == "date" and not names_in(other)
            ):
                raise FormulaError(f"In where, {name!r} has dates, so put the date in quotes: '2024-01-31'.")
        return None


def _equality(node: Node) -> tuple[str, Any] | None:
    """The column and the constant, if a node asks whether two such are equal."""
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
    """1 for each row (rows,) with this label, 0 for another, and NaN for none."""
    assert isinstance(labels, Labels)
    label = str(value).strip()
    if isinstance(value, float):
        (label,) = Levels(labels.levels).match(number_labels(np.array([value]), "number").levels, stored=True)
    return np.array([*(level == label for level in labels.levels), np.nan], float)[labels.codes]
