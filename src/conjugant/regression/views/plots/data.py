"""Rows for plots: observed points, and made-up rows in which one column varies."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from conjugant.errors import FormulaError, InputError, unknown_name
from conjugant.expressions import Name, parse
from conjugant.regression.fit import Regression
from conjugant.regression.prediction.new_weights import usual_weights
from conjugant.regression.statistics.matrices import as_table
from conjugant.regression.terms import Design, rows_at_once
from conjugant.regression.terms.variables import numbers
from conjugant.rows.cleaning import clean_batches
from conjugant.rows.weighting import Weighting
from conjugant.support.arrays import Floats
from conjugant.tables import Batch, Labels, as_dates, parse_date


class Points(NamedTuple):
    """Complete rows: each column that the design reads (n,), as numbers or as text, and the response.

    The fit's column of weights is among them if the data have it.
    """

    columns: dict[str, Any]
    response: Floats


def chosen_coefficients(fit: Regression, names: Sequence[str] | None) -> list[int]:
    """Return the positions of `names`. If unset, all but the intercept, a smooth's and a large factor's."""
    if names is None:
        slopes = fit.layout.border[int(fit.design.intercept) :]
        return slopes[~fit.layout.is_smooth[slopes]].tolist() or [0]
    return list(map(fit.names.index, names_as_typed(fit.design, fit.names, names)))


def names_as_typed(design: Design, known: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Return the `known` names that one or more `texts` stand for, however their terms were typed."""
    names = []
    for text in np.atleast_1d(texts).astype(str).tolist() or [""]:
        name = text
        if text not in known:
            with suppress(FormulaError):
                node = parse(text, known, design.coefficient_name)
                name = node.name if isinstance(node, Name) else text
        if name not in known:
            raise InputError(unknown_name("coefficient", text, known))
        names.append(name)
    return names


def numeric_columns(fit: Regression) -> list[str]:
    """Return the columns that a curve can run along, those under a basis first."""
    curved = [variable.column for variable in fit.design.variables if variable.basis and variable.column]
    kinds = fit.design.predictor_kinds
    return list(
        dict.fromkeys([*curved, *(name for name, kind in kinds.items() if kind in ("number", "date"))])
    )


def observed(fit: Regression, data: Any, most: int, first: bool = False) -> Points:
    """Return at most `most` complete rows of `data`, evenly spread or the `first` ones.

    `(X, y)` will do too.
    """
    design, source = fit.design, fit.source_of(as_table(fit.design, data))
    weights = usual_weights(fit.model.weighting, source)
    weighting = Weighting(weights if isinstance(weights, str) else None)
    kept: dict[str | None, Any] = {name: np.empty(0) for name in [*design.kinds, *weighting.columns, None]}
    step, seen = 1, 0
    for batch, _, _ in clean_batches(source, design.kinds, weighting, rows_at_once(design)):
        chosen = slice(-seen % step, None, step)
        seen += batch.rows
        for name, column in [*batch.columns.items(), (None, numbers(design.response.node, batch))]:
            values = (
                np.array(column.levels, object)[column.codes[chosen]]
                if isinstance(column, Labels)
                else column[chosen]
            )
            kept[name] = np.concatenate([kept[name], values])
        if first and seen >= most:
            break
        while not first and len(kept[None]) > most:
            kept, step = {name: values[::2] for name, values in kept.items()}, 2 * step
    return Points(
        {name: values[:most] for name, values in kept.items() if name is not None}, kept[None][:most]
    )


def _extent(fit: Regression, name: str) -> tuple[float, float, float] | None:
    """Return a numeric column's (least, greatest, mean). Without extents, two sds each way stand in."""
    statistics, design = fit.statistics.take(0) if fit.model.imputed else fit.statistics, fit.design
    if name in statistics.extents:
        least, greatest, total = statistics.extents[name]
        return least, greatest, total / statistics.count if statistics.count else (least + greatest) / 2
    for index, variable in enumerate(design.variables):
        if variable.node == Name(name) and (index,) in design.products and statistics.count:
            column, moments = design.products[index,][0], statistics.moments
            mean, reach = moments.mean[column], 2 * moments.spread[column] / np.sqrt(moments.weight)
            return mean - reach, mean + reach, mean
    return None


def span_of(fit: Regression, name: str, span: tuple[Any, Any] | None) -> tuple[float, float]:
    """Return the stretch of a column to draw: the user's, or that of the data and of any basis on it."""
    if span is not None:
        try:
            lower, upper = (parse_date(end) if isinstance(end, str) else float(end) for end in span)
        except (TypeError, ValueError):
            lower = upper = np.nan
        if not 0 < upper - lower < np.inf:
            raise InputError(f"span must be (lower, upper), with lower below upper; it was {span!r}.")
        return lower, upper
    ends = list((_extent(fit, name) or ())[:2])
    for variable in fit.design.variables:
        if variable.argument == Name(name) and variable.basis and variable.basis.range:
            ends += variable.basis.range
    if not ends or min(ends) == max(ends):
        raise InputError(f"The fit has not seen a stretch of {name}, so pass span=(lower, upper).")
    return min(ends), max(ends)


def factor_columns(fit: Regression) -> dict[str, list[str]]:
    """Return the levels of each column that is a factor as it stands, the reference first."""
    columns = ((fit.design.variables[number].column, levels) for number, levels in fit.layout.levels.items())
    return {name: levels for name, levels in columns if name}


def typical_rows(
    fit: Regression, name: str, grid: Floats, at: Mapping[str, Any]
) -> tuple[Batch, dict[str, str]]:
    """Return rows in which one column runs along a `grid`, and the other columns' fixed values as text."""
    kinds = fit.design.predictor_kinds
    for column in at:
        if column not in kinds:
            raise InputError(unknown_name("predictor", column, kinds))
    references = {column: levels[0] for column, levels in factor_columns(fit).items() if levels}
    columns: dict[str, Any] = {name: grid}
    held = {}
    for other, kind in kinds.items():
        if other == name:
            continue
        if other in at:
            value = next(
                fit.source_of({other: [at[other]]}, for_fitting=False).batches({other: kind})
            ).columns[other]
        elif kind == "text":
            value = Labels(np.zeros(1, np.intp), (references.get(other, ""),))
        else:
            least, _, mean = _extent(fit, other) or (0.0, 0.0, 0.0)
            value = np.array([least if other in references or kind == "boolean" else mean])
        if isinstance(value, Labels):
            columns[other] = Labels(value.codes.repeat(len(grid)), value.levels)
            held[other] = value.levels[value.codes[0]]
        else:
            columns[other] = value.repeat(len(grid))
            held[other] = str(as_dates(value)[0])[:10] if kind == "date" else f"{value[0]:.4g}"
    rows = Batch(columns, len(grid), lambda row: "a point of the curve")
    return rows, {column: text for column, text in held.items() if text}
