"""Expand a formula into terms, by the set algebra of `+ - : * / **`."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias, TypeGuard

from conjugant.errors import FormulaError, unknown_name
from conjugant.expressions import Call, Constant, Name, Node, names_in, unparse
from conjugant.expressions.formulas import (
    DOT,
    ONE,
    ZERO,
    Multilevel,
    Power,
    TermChain,
    Terms,
    leaves,
    parse_formula,
    refuse_bar,
)
from conjugant.regression.terms.spellings import FOREIGN_WITH_OPTIONS, events_and_trials, in_our_spelling
from conjugant.regression.terms.variables import WITH_OPTIONS, is_smooth
from conjugant.support import limits
from conjugant.tables import name_key

# Terms in order. Each has its variables as a set, since a:b is b:a, and in the order first written.
_TermSet: TypeAlias = dict[frozenset[Node], tuple[Node, ...]]
_INTERCEPT: frozenset[Node] = frozenset()


class WrittenBar(NamedTuple):
    """`(terms | factors)`, where the factors are those of one grouping."""

    terms: tuple[tuple[Node, ...], ...]
    intercept: bool
    correlated: bool
    factors: tuple[Node, ...]


@dataclass(frozen=True)
class Formula:
    """A response and terms, by degree and then as written. A term is a product of variables.

    `subtracted` are the terms that the formula takes away with `-`, and does not put back.
    """

    response: Node
    terms: tuple[tuple[Node, ...], ...]
    intercept: bool
    subtracted: frozenset[frozenset[Node]]
    bars: tuple[WrittenBar, ...] = ()
    offsets: tuple[Call, ...] = ()
    # The column n of a response that was written as cbind(k, n - k).
    trials: str | None = None


def require_formula(text: object) -> None:
    """Refuse what is not text. Call it before the data are opened, since the two may have been swapped."""
    if not isinstance(text, str):
        raise FormulaError(
            f"The formula comes first, as text such as 'y ~ x'; this is a {type(text).__name__}."
        )


def expand(text: str, columns: Collection[str], taken: Collection[str] = ()) -> Formula:
    """Return the terms of `text`.

    `.` stands for the `columns` that are neither in the response nor `taken`.
    """
    require_formula(text)
    return _expand(text, tuple(columns), tuple(taken))


def trials_in(text: str) -> str | None:
    """Return the column of trials that a formula's response names, as `cbind(k, n - k)` does."""
    return events_and_trials(parse_formula(text)[0])[1] if "cbind" in text else None


@lru_cache(maxsize=64)
def _expand(text: str, columns: tuple[str, ...], taken: tuple[str, ...]) -> Formula:
    response, right = parse_formula(text, columns, [*WITH_OPTIONS, *FOREIGN_WITH_OPTIONS])
    (response, trials), written = events_and_trials(response), list(leaves(right))
    multilevel = [tree for sign, tree in right.links if sign == "+" and isinstance(tree, Multilevel)]
    right = TermChain(
        tuple((sign, tree) for sign, tree in right.links if sign != "+" or tree not in multilevel)
    )
    bars = tuple(bar for tree in multilevel for bar in _bars(tree))
    taken += tuple(name for bar in bars for factor in bar.factors for name in names_in(factor))
    taken += tuple(name for node in filter(_is_offset, written) for name in names_in(node))
    dot_columns = _dot_columns(response, written, columns, taken) if DOT in written else []
    _check_size(right, len(dot_columns))
    terms = _Algebra(dot_columns, subtracts=True).of_chain(right, outermost=True)
    offsets = _take_offsets(terms, bars)
    if not terms:
        shared = " that all levels share" if bars else ""
        raise FormulaError(
            f"The formula has no terms{shared} and no intercept, so there is nothing to estimate."
        )
    if any(
        response in term for term in (*terms, *(term for bar in bars for term in (*bar.terms, bar.factors)))
    ):
        raise FormulaError(f"The response {unparse(response)} is also among the predictors.")
    mentioned = (
        _Algebra(dot_columns, subtracts=False).of_chain(right, outermost=True) if "-" in text else terms
    )
    ordered = tuple(sorted(filter(None, terms.values()), key=len))
    for node in filter(_is_offset, written):
        if node not in offsets:
            raise FormulaError(
                f"{unparse(node)} cannot be subtracted. Put the sign inside it, as in + offset(-log(t))."
            )
    subtracted = frozenset(mentioned.keys() - terms.keys())
    return Formula(response, ordered, _INTERCEPT in terms, subtracted, bars, offsets, trials)


def _is_offset(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == "offset"


def _take_offsets(terms: _TermSet, bars: tuple[WrittenBar, ...]) -> tuple[Call, ...]:
    """Take each `offset(...)` out of the terms, and return them."""
    offsets = []
    for term in [*terms.values(), *((*term, *bar.factors) for bar in bars for term in bar.terms)]:
        for node in term:
            if _is_offset(node):
                if len(term) > 1 or len(node.arguments) != 1 or node.keywords:
                    raise FormulaError("An offset is a term of its own with one argument: + offset(log(t)).")
                offsets.append(node)
                del terms[frozenset(term)]
    return tuple(offsets)


def _bars(tree: Multilevel) -> list[WrittenBar]:
    """Return a multilevel term for each grouping that it names: `a/b` is `a` and `a:b`.

    Under `||` each of its terms stands alone, so a factor there gives every level an effect.
    """
    if DOT in leaves(tree):
        raise FormulaError("A multilevel term must name its columns; it cannot hold a dot.")
    if any(map(is_smooth, leaves(tree))):
        raise FormulaError(
            "A smooth cannot stand in a multilevel term. For a curve per level, write smooth(x, by=g)."
        )
    for side in (tree.terms, tree.groups):
        _check_size(side, 0)
    algebra = _Algebra([], subtracts=True)
    terms, groupings = algebra.of_chain(tree.terms, outermost=True), algebra.of_chain(tree.groups)
    if not terms or not groupings or _INTERCEPT in groupings:
        raise FormulaError(
            "A multilevel term needs a 1 or a column before its bar, and a column after it: (1 | g)."
        )
    ordered = sorted(terms.values(), key=len)
    parts = [ordered] if tree.correlated else [[term] for term in ordered]
    return [
        WrittenBar(tuple(filter(None, part)), () in part, tree.correlated, factors)
        for factors in groupings.values()
        for part in parts
    ]


def _dot_columns(
    response: Node, written: list[Node], columns: tuple[str, ...], taken: tuple[str, ...]
) -> list[Node]:
    """Return what `.` stands for, spelled as the formula spells it where the reader takes the two for one."""
    response, *written = map(in_our_spelling, (response, *written))
    typed = [name for node in (response, *written) for name in names_in(node) if name not in columns]
    spelling = {name_key(name): name for name in typed}
    names = [spelling.get(name_key(column), column) for column in columns]
    for node in written:
        # `. - typo` must not leave the column in.
        if isinstance(node, Name) and node.name not in names and not node.name.startswith("Unnamed"):
            raise FormulaError(unknown_name("column", node.name, columns))
    left_out = {
        *names_in(response),
        *taken,
        *(name for name, column in zip(names, columns, strict=True) if column in taken),
    }
    return [Name(name) for name in names if name not in left_out]


def _check_size(tree: Terms, dot_size: int) -> tuple[int, int]:
    """Return bounds on the number of terms and on their degree, and refuse any past the limits."""
    if isinstance(tree, Power):
        size, degree = _check_size(tree.base, dot_size)
        return max(size, 2) ** min(tree.order, 64), degree * tree.order
    if not isinstance(tree, TermChain):
        return max(dot_size, 1) if tree == DOT else 1, 1
    size = degree = 0
    for sign, operand in tree.links:
        right_size, right_degree = _check_size(operand, dot_size)
        if sign == ":":
            size, degree = size * right_size, degree + right_degree
        elif sign == "*":
            size, degree = size + right_size + size * right_size, degree + right_degree
        elif sign == "/":
            size, degree = size + right_size, max(size, degree) + right_degree
        else:
            size, degree = size + right_size, max(degree, right_degree)
        limits.enforce(size, limits.TERMS, "The number of terms in the formula")
        limits.enforce(degree, limits.NESTING, "The number of variables in one term")
    return size, degree


class _Algebra:
    """Turns trees into terms. Unless it `subtracts`, it reads - as +, and so gives every term mentioned."""

    def __init__(self, dot_columns: list[Node], subtracts: bool) -> None:
        self.dot_columns, self.subtracts = dot_columns, subtracts

    def of(self, tree: Terms) -> _TermSet:
        if isinstance(tree, TermChain):
            return self.of_chain(tree)
        if isinstance(tree, Multilevel):
            refuse_bar()
        if isinstance(tree, Power):
            base = self.of(tree.base)
            if len(base) == 1 and DOT not in leaves(tree):
                raise FormulaError(
                    "A term crossed with itself is just that term. For a power, write I(x ** 2)."
                )
            return reduce(_cross, [base] * tree.order)
        if tree in (ZERO, ONE):
            return {_INTERCEPT: ()}
        if isinstance(tree, Call) and is_smooth(tree):
            _check_smooth(tree)
            if by := dict(tree.keywords).get("by"):
                # Each level has a curve, and with it a height of its own.
                by = Name(by.value) if isinstance(by, Constant) and isinstance(by.value, str) else by
                curve = replace(tree, keywords=tuple(pair for pair in tree.keywords if pair[0] != "by"))
                return {frozenset([by]): (by,), frozenset([curve, by]): (curve, by)}
        return {frozenset([node]): (node,) for node in (self.dot_columns if tree == DOT else [tree])}

    def of_chain(self, chain: TermChain, outermost: bool = False) -> _TermSet:
        terms: _TermSet = {_INTERCEPT: ()} if outermost else {}
        for sign, operand in chain.links:
            right = self.of(operand)
            if sign == ":":
                terms = _cross(terms, right)
            elif sign == "*":
                crossed = _cross(terms, right)
                _add(terms, right)
                _add(terms, crossed)
            elif sign == "/":
                _refuse_intercept(terms)
                variables = tuple(dict.fromkeys(node for term in terms.values() for node in term))
                _add(terms, _cross({frozenset(variables): variables} if terms else {}, right))
            elif sign == ("-" if operand == ZERO else "+") or not self.subtracts:  # 0 is -1.
                _add(terms, right)
            else:
                if not outermost:  # Packages disagree on whether y ~ (x - 1) has an intercept.
                    _refuse_intercept(right)
                for term in right:
                    terms.pop(term, None)
        return terms


def _check_smooth(call: Call) -> None:
    """Refuse the options that other programs give a smooth, with the reason that it has none of them."""
    if any(map(names_in, call.arguments[1:])):
        raise FormulaError(
            f"{unparse(call)} has two predictors, and a smooth takes one. Add a smooth of each."
        )
    if any(name not in ("by", "knots", "range") for name, _ in call.keywords):
        raise FormulaError(
            f"In {unparse(call)}: a smooth takes only by=, knots= and range=. It learns how much to "
            "bend, so its basis need not be chosen. For an effect of each level, write (1 | g)."
        )


def _add(terms: _TermSet, more: _TermSet) -> None:
    for variables, term in more.items():
        terms.setdefault(variables, term)


def _cross(left: _TermSet, right: _TermSet) -> _TermSet:
    """Return the product of each term on the left with each on the right."""
    _refuse_intercept(left)
    _refuse_intercept(right)
    products: _TermSet = {}
    for first_variables, first in left.items():
        for second_variables, second in right.items():
            if (variables := first_variables | second_variables) not in products:
                products[variables] = (*first, *(node for node in second if node not in first_variables))
    return products


def _refuse_intercept(terms: _TermSet) -> None:
    if _INTERCEPT in terms:
        raise FormulaError(
            "In a formula, 0 and 1 only drop or keep the intercept. Write them as terms of their own, "
            "outside brackets, as in y ~ 0 + x. Put arithmetic inside I(...), as in I(1 / x) or I(x - 1)."
        )
