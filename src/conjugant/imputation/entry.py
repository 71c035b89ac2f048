"""`impute`, which reads a table, chooses its model and completes it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from conjugant.completion import (
    Bounds,
    Completion,
    Filled,
    ImputationModel,
    Imputations,
    WholeTable,
    check_imputations_size,
    empty_rows,
    imputation_count,
    limits_of,
    rows_to_keep,
)
from conjugant.errors import DataError, InputError, counted, listing, warn
from conjugant.imputation.chains import draw_holes
from conjugant.imputation.choice import IN_THE_INDEX, categorical_columns, choose_columns, unusable_columns
from conjugant.imputation.possible import PossibleValues
from conjugant.imputation.variables import Category, Number, Variable
from conjugant.provenance import refuse_copies
from conjugant.rows.columns import column_names, position_of
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers
from conjugant.support.randomness import Seed, generator_from
from conjugant.tables import Data, Kind

_LEAVE_OUT = "To pass a column through, name the others in columns= (--columns on the command line)."


def impute(
    data: Data,
    m: int = 20,
    *,
    columns: Sequence[str] | None = None,
    bounds: Bounds = None,
    by: str | Sequence[str] | None = None,
    rng: Seed = None,
) -> Imputations:
    """Return m completed copies of a table of numbers, booleans and factors, for `regress` to pool.

    Each hole gets a value that its column can take, drawn given the rest of its row. `columns` are those to
    fill and to predict from: by default, all but identifiers and free text. `bounds` maps columns of numbers
    to (lower, upper), with None for an open end. `by` names the column, or columns, whose every group is
    imputed by itself, which keeps their interactions with the others.
    """
    completion = completion_of(data, m, columns, bounds, by, rng)
    if columns is None and set(completion.model.left_out.values()) - {IN_THE_INDEX}:
        warn(completion.model.left_out_text())
    return completion.imputations(as_polars=True)


def completion_of(data: Data, m: int, columns: Any, bounds: Bounds, by: Any, rng: Seed) -> Completion:
    """Return what `impute` draws, before it is made into frames."""
    m, generator, table = imputation_count(m), generator_from(rng), WholeTable.of(data)
    source = table.source
    refuse_copies(isinstance(data, Imputations) or source.holds_copies())
    kinds, left_out = choose_columns(source, table.frame, columns)
    groupers = [source.names[source.position(name)] for name in ([] if by is None else column_names(by))]
    kinds |= {name: source.kind(name) for name in groupers}
    try:
        values = table.read(kinds)
    except DataError as error:
        raise type(error)(f"{error} {_LEAVE_OUT}") from None
    keys = {name: values.pop(name) for name in dict.fromkeys(groupers)}
    # A spreadsheet's empty rows would give holes to dates and to row numbers, and so change what is modelled.
    is_empty = np.zeros(len(table.frame), bool)
    if values:
        is_empty = empty_rows(source, list(values.values()), table.frame)
    in_use = ~is_empty if any(kinds[name] != "date" for name in values) else slice(None)
    judged = {name: cells[in_use] for name, cells in values.items()}
    left_out |= unusable_columns(judged, kinds, asked=columns is not None)
    left_out = {name: left_out[name] for name in source.names if name in left_out and name not in keys}
    values = {name: cells for name, cells in values.items() if name not in left_out}
    if not values:
        raise DataError(
            f"There is no column of numbers, booleans or levels to impute among {listing(source.names)}."
        )
    # An empty row is a case, unless it lacks a label that other rows have. No date is filled, so dates count
    # as labels here.
    fillable = [name for name in values if kinds[name] != "date"] or values
    has_labels = len(source.names) > len(fillable) + len(keys)
    kept = rows_to_keep(is_empty & has_labels)
    table = table.keeping(kept)
    values, keys = ({name: cells[kept] for name, cells in part.items()} for part in (values, keys))

    ends = _bounds(bounds, {name: kinds[name] for name in values})
    bounded = {
        name for name, (low, high) in ends.items() if ((values[name] < low) | (values[name] > high)).any()
    }
    categorical = categorical_columns(values, kinds, bounded)
    grouped = ~np.isnan([np.zeros(len(table.frame)), *keys.values()]).any(axis=0)
    if ungrouped := int((~grouped).sum()):
        warn(f"Left {counted(ungrouped, 'row')} unfilled, whose group is missing ({listing(list(keys))}).")
    holes = {name: np.flatnonzero(np.isnan(cells) & grouped) for name, cells in values.items()}
    hole_count = sum(map(len, holes.values()))
    check_imputations_size(m, max(hole_count, len(table.frame)))
    drawn = {name: np.empty((m, len(rows))) for name, rows in holes.items()}
    if hole_count:
        possible = {
            name: PossibleValues.of(cells[~np.isnan(cells)], *ends.get(name, ()))
            for name, cells in values.items()
            if name not in categorical
        }
        for rows, title in _groups(keys, np.flatnonzero(grouped), table):
            group = {name: cells[rows] for name, cells in values.items()}
            for name, fills in _draw_group(group, possible, title, m, generator).items():
                drawn[name][:, np.searchsorted(holes[name], rows[np.isnan(group[name])])] = fills

    model = ImputationModel.of(values, categorical, left_out, tuple(keys))
    filled = {name: Filled(values[name], holes[name], drawn[name], kinds[name]) for name in values}
    return Completion(table, filled, m, model)


def _bounds(bounds: Bounds, kinds: Mapping[str, Kind]) -> dict[str, tuple[float, float]]:
    """Return the ends that the user gives, for each column that has any."""
    numeric = [name for name, kind in kinds.items() if kind == "number"]
    for name in bounds if isinstance(bounds, Mapping) else ():
        if [*kinds.values()][position_of(name, [*kinds], "modelled column")] != "number":
            raise InputError(f"bounds are for columns of numbers, and {name!r} is not one.")
    pairs = zip(numeric, limits_of(bounds, numeric).T.tolist(), strict=True)
    return {name: (lower, upper) for name, (lower, upper) in pairs if (lower, upper) != (-np.inf, np.inf)}


def _groups(keys: Mapping[str, Floats], known: Integers, table: WholeTable) -> Iterator[tuple[Integers, str]]:
    """Yield each group among the rows whose `keys` are `known`, and words for it."""
    if not keys:
        yield known, ""
        return
    cells = np.column_stack(list(keys.values()))
    numbers = np.unique(cells[known], axis=0, return_inverse=True)[1].ravel()
    order = np.argsort(numbers, kind="stable")
    for rows in np.split(known[order], np.flatnonzero(np.diff(numbers[order])) + 1):
        labels = (f"{name} is {table.column(table.source.position(name)).iloc[rows[0]]}" for name in keys)
        yield rows, " and ".join(labels)


def _draw_group(
    values: Mapping[str, Floats],
    possible: Mapping[str, PossibleValues],
    title: str,
    m: int,
    generator: np.random.Generator,
) -> dict[str, Floats]:
    """Return m draws (m, holes) for each column with holes. Those not in `possible` are categories."""
    variables: dict[str, Variable] = {}
    drawn = {}
    for name, cells in values.items():
        observed = cells[~np.isnan(cells)]
        if len(observed) < min(2, len(cells)):
            raise DataError(
                f"Where {title}, the column {name!r} has too few observed values to impute from. Merge that "
                "group with another, or leave the column out with columns= (--columns on the command line)."
            )
        if not np.ptp(observed):
            constant = possible[name].nearest(observed[:1]) if name in possible else observed[:1]
            drawn[name] = np.tile(constant, (m, len(cells) - len(observed)))
        elif name in possible:
            variables[name] = Number.of(observed, possible[name])
        else:
            variables[name] = Category.of(observed)
    width = sum(variable.width for variable in variables.values())
    advice = "Choose fewer with columns=; each level of a factor is one."
    limits.enforce(width, limits.NORMAL_COLUMNS, "The number of predictors", advice)
    if holed := [values[name] for name in variables if np.isnan(values[name]).any()]:
        limits.enforce(width * len(holed[0]), limits.DRAW_CELLS, "The number of predictors x rows", advice)
    return drawn | draw_holes(variables, values, m, generator)
