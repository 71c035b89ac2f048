"""What is asked: the column in question, the values that columns are set to, and the subgroups."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from conjugant.errors import InputError, UndefinedError, unknown_name
from conjugant.expressions import names_in
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors import Posterior
from conjugant.regression.questions.derivatives import ZERO, derivative, has_constant_slope
from conjugant.regression.questions.scales import AnswerScale
from conjugant.regression.statistics import Groups
from conjugant.regression.terms.variables import Variable
from conjugant.support import limits
from conjugant.support.arrays import Integers
from conjugant.tables import Column, Kind, Labels, name_key, number_labels, sorted_levels

Quantity: TypeAlias = Literal["means", "contrasts", "slopes"]


class Product(NamedTuple):
    """The `variables` of one term, and the number of its `grouping` if it is multilevel."""

    variables: list[Variable]
    grouping: int | None = None


@dataclass(frozen=True)
class Question:
    """A `quantity` of one `column`, asked of a `fit` under a `posterior`, in each subgroup of `by`.

    Each of `at` is a column's chosen values; for means and contrasts, the last is the `column`'s own. Those
    in `held` were given as one value, and so are no part of the index. For the `population`, the effects of
    levels and groups are averaged out.
    """

    fit: Regression
    posterior: Posterior
    quantity: Quantity
    column: str
    scale: AnswerScale
    at: Mapping[str, Column]
    held: frozenset[str]
    by: Sequence[str]
    ratio: bool = False
    pairs: bool = False
    population: bool = False

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """How to read the columns that the model's rows have."""
        return _kinds(self.fit)

    @property
    def groups(self) -> Groups | None:
        """The groups whose own coefficients the rows take."""
        return None if self.population else self.fit.grouping

    @cached_property
    def sizes(self) -> list[int]:
        """The number of chosen values of each column in `at`."""
        return [len(values.codes if isinstance(values, Labels) else values) for values in self.at.values()]

    @property
    def count(self) -> int:
        """The number K of settings, which are all the combinations of the chosen values."""
        return math.prod(self.sizes)

    @cached_property
    def settings(self) -> dict[str, Column]:
        """Each chosen column's value (K,) in each setting. The last column varies fastest."""
        places = np.indices(self.sizes).reshape(len(self.sizes), self.count)
        return {
            name: taken(values, rows) for (name, values), rows in zip(self.at.items(), places, strict=True)
        }

    def labels(self, name: str) -> list[str]:
        """Return a column's value in each setting, as text."""
        return texts_of(self.settings[name], self.kinds[name])

    @cached_property
    def compared(self) -> tuple[Integers, Integers]:
        """For each contrast, the setting that it is of and the one that it is against."""
        size = self.sizes[-1]
        earlier, later = (
            np.triu_indices(size, 1) if self.pairs else (np.zeros(size - 1, int), np.arange(1, size))
        )
        starts = np.arange(0, self.count, size)[:, None]
        return (starts + later).ravel(), (starts + earlier).ravel()

    @property
    def others_cancel(self) -> bool:
        """Whether the terms that lack the column make no difference to the answer."""
        if self.compares_groups:
            return False
        if self.ratio:
            return self.scale.rate is not None
        return self.quantity != "means" and self.scale.line is not None

    @cached_property
    def products(self) -> list[Product]:
        """The terms that the answer depends on. A multilevel one includes the factors that it varies with."""
        design = self.fit.design
        products = [Product([design.variables[number] for number in term]) for term in design.terms]
        products += [Product([design.offset])] if design.offset else []
        for number, grouping in enumerate(() if self.population and self.scale.line else design.groupings):
            factors = () if self.population else grouping.factors
            terms = [(), *(term for bar in grouping.bars for term in bar.terms)]
            products += [
                Product([*(design.variables[at] for at in term), *factors], number) for term in terms
            ]
        if not self.others_cancel:
            return products
        return [product for product in products if self.column in columns_in(product.variables)]

    @property
    def compares_groups(self) -> bool:
        """Whether its contrasts are between groups that have coefficients of their own."""
        return self.quantity == "contrasts" and self.column in self.fit.model.by

    @cached_property
    def groupings(self) -> list[int]:
        """The numbers of the groupings that the answer depends on: on their effects, or on their spread."""
        return sorted({product.grouping for product in self.products if product.grouping is not None})

    @cached_property
    def needed(self) -> set[str]:
        """The columns whose values in the rows the answer depends on."""
        needed: set[str] = set()
        for variables, _ in self.products:
            moved = [variable for variable in variables if self.column in names_in(variable.argument)]
            is_line = len(moved) == 1 and has_constant_slope(moved[0], self.column)
            if self.quantity == "slopes" and self.others_cancel and is_line:
                variables = [variable for variable in variables if variable is not moved[0]]
            needed.update(columns_in(variables))
        return needed - set(self.at)


def columns_in(variables: Iterable[Variable]) -> list[str]:
    """Return the columns that some variables are made from."""
    return list(dict.fromkeys(name for variable in variables for name in names_in(variable.argument)))


def taken(column: Column, rows: Any) -> Column:
    """Return some of a column's rows."""
    return column.take(rows) if isinstance(column, Labels) else column[rows]


def texts_of(column: Column, kind: Kind) -> list[str]:
    """Return each of a column's values as a level's label."""
    labels = column if isinstance(column, Labels) else number_labels(column, kind)
    return [labels.levels[code] for code in labels.codes.tolist()]


def column_of(fit: Regression, name: str, values: Sequence[Any]) -> Column:
    """Return some values of one of the model's columns, read as its data were."""
    kind = _kinds(fit)[name]
    source = fit.source_of({name: list(values)}, for_fitting=False)
    (batch,) = source.batches({name: kind})
    column = batch.columns[name]
    if (column.codes < 0).any() if isinstance(column, Labels) else not np.isfinite(column).all():
        raise InputError(f"The chosen values of {name} cannot be missing or infinite: {list(values)!r:.80}.")
    return column


def labelled(fit: Regression, name: str, labels: Sequence[str]) -> Column:
    """Return the values of a column that has these of the fit's own labels."""
    if _kinds(fit)[name] != "text":
        return column_of(fit, name, labels)
    places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    return Labels(np.array([places[label] for label in labels], np.intp), tuple(places))


def known_levels(fit: Regression, name: str) -> list[str] | None:
    """Return the levels of a column that is a factor or names groups, with any reference first."""
    for number, levels in fit.layout.levels.items():
        if fit.design.variables[number].column == name:
            return levels
    if fit.grouping and name in fit.model.by:
        return list(dict.fromkeys(key[list(fit.model.by).index(name)] for key in fit.grouping.keys))
    for grouping, members in zip(fit.design.groupings, fit.layout.groupings, strict=True):
        for factor, labels in zip(grouping.factors, members.labels, strict=True):
            if factor.column == name:
                return sorted_levels(set(labels))
    return None


def _kinds(fit: Regression) -> dict[str, Kind]:
    return fit.model.kinds_with_groups(fit.design.predictor_kinds)


def predictor_named(fit: Regression, text: Any, must_exist: bool = True) -> str:
    """Return the column that `text` names, in any letter case, or as a factor such as `C(year)`."""
    kinds = _kinds(fit)
    if not isinstance(text, str):
        raise InputError(f"A column is given by its name, as text; this is a {type(text).__name__}.")
    if text in kinds:
        return text
    factors = {variable.name: variable.column for variable in fit.design.variables if variable.factor}
    if name := factors.get(text) or {name_key(name): name for name in kinds}.get(name_key(text)):
        return name
    if must_exist:
        raise InputError(unknown_name("predictor", text, kinds))
    return text


def chosen_values(
    fit: Regression, quantity: Quantity, column: str, at: Any
) -> tuple[dict[str, Column], frozenset[str]]:
    """Return a question's `at` and `held`. Values that come without a column's name are the `column`'s."""
    given = {} if at is None else at if isinstance(at, Mapping) else {column: at}
    chosen, held = {}, set()
    for text, values in given.items():
        name = predictor_named(fit, text)
        if isinstance(values, str) or not isinstance(values, Iterable):
            held.add(name)
        listed = [values] if name in held else list(values)
        if not listed:
            raise InputError(f"at= has no values of {name}.")
        chosen[name] = column_of(fit, name, listed)
        labels, levels = texts_of(chosen[name], _kinds(fit)[name]), known_levels(fit, name)
        if len(set(labels)) < len(labels):
            raise InputError(f"at= has one value of {name} twice.")
        if levels is not None and (unknown := [label for label in labels if label not in set(levels)]):
            raise InputError(f"In {name}: {unknown_name('level', unknown[0], levels)}")
    if quantity == "slopes":
        _require_slope(fit, column)
        return chosen, frozenset(held)
    chosen[column] = chosen.pop(column) if column in chosen else _usual_values(fit, column)
    return chosen, frozenset(held - {column})


def _usual_values(fit: Regression, column: str) -> Column:
    """Return a factor's levels, or 0 and 1 for a column that runs from one to the other."""
    if (levels := known_levels(fit, column)) is not None:
        return labelled(fit, column, levels)
    kind, extent = fit.design.kinds[column], fit.statistics.extents.get(column)
    if (
        kind == "boolean"
        or (kind == "number" and extent and extent[:2] == (0, 1))
        or _is_indicator(fit, column)
    ):
        return np.array([0.0, 1.0])
    advice = "" if kind == "text" else ", or ask for its slopes"
    example = "['a', 'b']" if kind == "text" else "[10, 20]"
    raise InputError(
        f"{column} is not a factor. Choose its values, as in at={example} (--at on the command line){advice}."
    )


def _is_indicator(fit: Regression, column: str) -> bool:
    """Return whether a matrix's column holds only 0 and 1. Such a fit keeps no extents."""
    if not fit.model.is_matrix:
        return False
    moments, place = fit.statistics.moments, list(fit.design.predictor_kinds).index(column)
    mean, variance = moments.mean[place], moments.spread[place] ** 2 / moments.weight
    return bool(abs(variance - mean * (1 - mean)) < 1e-9 * variance)


def _require_slope(fit: Regression, column: str) -> None:
    users = [variable for variable in fit.design.row_variables if column in names_in(variable.argument)]
    if _kinds(fit)[column] == "text" or any(variable.factor for variable in users):
        raise UndefinedError(f"{column} is a factor here, so it has no slope. Use contrasts.")
    if all(derivative(variable.argument, column) == ZERO for variable in users):
        raise UndefinedError(
            f"The model changes with {column} only in steps, so it has no slope. Use contrasts, with at= a "
            "value on each side."
        )


def checked(question: Question) -> Question:
    """Return a question whose parts suit one another, and whose answer is of a size that can be held."""
    for name in question.by:
        if name in question.at and (name != question.column or question.quantity != "contrasts"):
            raise InputError(f"{name} is set to chosen values, so it cannot be in by= too.")
    if question.population:
        question.fit.model.require_population()
    if question.population and set(question.at) - set(columns_in(question.fit.design.row_variables)):
        raise InputError("The population has no levels or groups to choose. Leave out population=True.")
    if question.quantity == "contrasts" and question.sizes[-1] < 2:
        raise InputError(f"A contrast needs two or more values of {question.column}.")
    enforce_size(question, 1)
    return question


def enforce_size(question: Question, subgroups: int, width: int = 0) -> None:
    """Refuse more answers than can be held, each with a weight for every coefficient or `width` draws."""
    lines = subgroups * question.count * (max((question.sizes[-1] - 1) / 2, 1) if question.pairs else 1)
    limits.enforce(
        lines,
        limits.ANSWER_CELLS // max(width, question.fit.layout.width + 1),
        "The number of answers",
        "Choose some levels with at=, or fewer subgroups.",
    )
