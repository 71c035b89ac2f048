"""Average features from the statistics alone, which hold the sum of any product of two of their columns."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from conjugant.expressions import names_in
from conjugant.regression.questions.derivatives import columns_of, has_constant_slope, slopes_of
from conjugant.regression.questions.question import Question
from conjugant.regression.questions.rows import RunOfRows, all_settings
from conjugant.regression.statistics.keys import Key
from conjugant.regression.terms import Term
from conjugant.regression.terms.structure import CoefficientBlock, crossing_for
from conjugant.support.arrays import Floats, Integers
from conjugant.tables import Batch

# A cell with less than this share of the rows is empty, and holds only rounding error.
_EMPTY_SHARE = 1e-11


class UnsettledError(Exception):
    """The statistics do not hold a sum that the answer needs."""


class SubgroupSums:
    """The `sums` (S, w + 1) over each subgroup of the statistics' w columns, and last of 1."""

    def __init__(self, question: Question, keys: Sequence[Key]) -> None:
        fit, design = question.fit, question.fit.design
        statistics = (
            fit.statistics if question.groups or not fit.statistics.keys else fit.statistics.together()
        )
        self.design, self.layout, self.statistics = design, fit.layout, statistics
        self.starts = design.cell_starts(statistics.cells)
        group_columns = list(question.groups.by) if question.groups else []
        if not set(group_columns) <= set(question.by):
            raise UnsettledError
        names = [name for name in question.by if name not in group_columns]
        factors = {design.variables[number].column: number for number in fit.layout.levels}
        if not set(names) <= set(factors):
            raise UnsettledError
        cells = [dict(zip(question.by, key, strict=True)) for key in keys]
        groups: Any = np.zeros(len(keys), np.intp)
        if question.groups:
            groups = [
                question.groups.positions[tuple(map(cell.__getitem__, group_columns))] for cell in cells
            ]
        # Each subgroup's indicator is a sum of columns, or the column of ones.
        indicators = np.zeros((len(keys), statistics.moments.width + 1))
        columns, codes = self.columns([factors[name] for name in names], ())
        members = np.ones((len(keys), len(columns)), bool)
        for name in names:
            members &= (
                fit.layout.codes_of(factors[name], [cell[name] for cell in cells])[:, None]
                == codes[factors[name]]
            )
        indicators[:, columns[:, 0]] = members
        moments, width = statistics.moments, statistics.moments.width
        means = np.pad(moments.mean.reshape(-1, width), [(0, 0), (0, 1)], constant_values=1)[groups]
        self.sums = means * (moments.weight.reshape(-1)[groups] * (indicators * means).sum(axis=1))[:, None]
        roots = moments.factor.reshape(moments.weight.size, -1, width)
        for place, group in enumerate(groups if names else ()):
            self.sums[place, :-1] += (roots[group] @ indicators[place, :-1]) @ roots[group]
        self.least = _EMPTY_SHARE * moments.weight.reshape(-1)[groups]
        self.is_whole = not question.by

    def columns(
        self, factors: Sequence[int], numeric: tuple[int, ...]
    ) -> tuple[Integers, dict[int, Integers]]:
        """Return a product's columns (C, k) in each of C cells, and each factor's level (C,) in those."""
        design = self.design
        if numeric and numeric not in design.products:
            raise UnsettledError
        if not factors:
            return np.array([design.products[numeric] if numeric else [-1]]), {}
        crossing = crossing_for(
            CoefficientBlock(0, (), numeric, tuple(factors), frozenset()), design.crossings
        )
        cells = self.statistics.cells
        if not (members := [place for place, cell in enumerate(cells) if cell[0] == crossing]):
            raise UnsettledError
        assert crossing is not None
        order = design.crossings[crossing].factors
        codes = {
            factor: self.layout.codes_of(
                factor, [cells[member][1][order.index(factor)] for member in members]
            )
            for factor in factors
        }
        return self.starts[members, None] + design.cell_slots(crossing, numeric), codes

    def of_product(self, numbers: Sequence[int]) -> tuple[Floats, list[int]]:
        """Return the sums (S, ...) of a product of variables, and the variable that each further axis is."""
        layout, large = self.layout, self.statistics.large
        factors = [number for number in numbers if number in layout.levels]
        numeric = tuple(sorted(set(numbers) - set(factors)))
        if large and layout.large and tuple(numbers) == layout.large.block.variables and self.is_whole:
            counts = np.zeros((1, len(layout.levels[numbers[0]])))
            counts[0, layout.codes_of(numbers[0], large.labels)] = large.moments.weights
            return counts, factors
        columns, codes = self.columns(factors, numeric)
        sums = self.sums[:, columns]
        if factors:
            sums[self.sums[:, self.columns_of_counts(columns)] < self.least[:, None]] = 0
        shape = [len(layout.levels[factor]) for factor in factors]
        table = np.zeros((len(sums), int(np.prod(shape)), columns.shape[1]))
        places = np.ravel_multi_index(tuple(codes.values()), shape) if factors else [0]
        np.add.at(table.swapaxes(0, 1), places, sums.swapaxes(0, 1))
        widths = [self.design.variables[number].width for number in reversed(numeric)]
        return table.reshape(len(sums), *shape, *widths), [*factors, *reversed(numeric)]

    def columns_of_counts(self, columns: Integers) -> Integers:
        """Return the first column (C,) of the cells that some `columns` (C, k) lie in."""
        return np.asarray(self.starts[np.searchsorted(self.starts, columns[:, 0], side="right") - 1])


def settled_totals(question: Question, keys: Sequence[Key], run: RunOfRows) -> tuple[Floats, Floats]:
    """Return the sums (S, K, p + 1) of the features, or of their slopes, and each subgroup's count (S,).

    `run` has a row for each of the `keys`. Raises `UnsettledError` where the rows themselves are needed.
    """
    if any(product.variables == [question.fit.design.offset] for product in question.products):
        raise UnsettledError
    layout, sums, batch = question.fit.layout, SubgroupSums(question, keys), all_settings(question, run)
    counts = np.where(sums.sums[:, -1] < sums.least, 0.0, sums.sums[:, -1])
    totals = np.zeros((len(keys), question.count, layout.width + 1))
    if layout.design.intercept and not question.others_cancel:
        totals[..., 0] = counts[:, None]
    for term in layout.terms:
        variables = {number: layout.design.variables[number] for number in term.block.variables}
        users = [number for number in variables if question.column in names_in(variables[number].argument)]
        if question.others_cancel and not users:
            continue
        for moved in users if question.quantity == "slopes" else [None]:
            totals[..., term.columns] += _term_totals(question, term, moved, batch, sums)
    return totals, counts


def _term_totals(
    question: Question, term: Term, moved: int | None, batch: Batch, sums: SubgroupSums
) -> Floats:
    """Return a term's sums (S, K, size), with the variable numbered `moved` replaced by its derivative."""
    layout, given = question.fit.layout, {*question.at, *question.by}
    fixed: dict[int, Floats] = {}
    for number in term.block.variables:
        variable = layout.design.variables[number]
        is_given = set(names_in(variable.argument)) <= given
        if number == moved:
            if not (is_given or has_constant_slope(variable, question.column)):
                raise UnsettledError
            fixed[number] = slopes_of(variable, batch, question.column)
        elif is_given and variable.factor:
            labels = variable.labels(batch, layout.design.kinds)
            if ((codes := layout.codes_of(number, labels.levels)[labels.codes]) < 0).any():
                raise UnsettledError
            fixed[number] = codes[:, None] == np.arange(len(layout.levels[number]))
        elif is_given:
            fixed[number] = columns_of(variable, batch)
        elif not set(question.at).isdisjoint(names_in(variable.argument)):
            raise UnsettledError
    table, free = sums.of_product([number for number in term.block.variables if number not in fixed])
    # The axes are the subgroups, the settings, and the variables, of which the first varies fastest.
    order, count = [axis.number for axis in reversed(term.axes)], len(table)
    table = table.transpose(0, *(1 + free.index(number) for number in order if number in free))
    parts = [np.expand_dims(table, [1, *(2 + order.index(number) for number in fixed)])]
    for number, values in fixed.items():
        parts.append(
            values.reshape(count, question.count, *(-1 if other == number else 1 for other in order))
        )
    kept = (slice(None), slice(None), *(slice(axis.skipped, None) for axis in reversed(term.axes)))
    product = reduce(np.multiply, parts)[kept]
    return np.asarray(product.reshape(*product.shape[:2], term.size))
