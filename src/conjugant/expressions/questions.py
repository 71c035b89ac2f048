"""Answer questions about a posterior: exactly where the family can, otherwise by simulation."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection

import numpy as np

from conjugant.distributions import Distribution, Probability, Simulated
from conjugant.errors import FormulaError, unknown_name
from conjugant.expressions.arithmetic import linear_form
from conjugant.expressions.syntax import TermFinder, parse
from conjugant.expressions.tree import (
    COMPARISONS,
    Call,
    Constant,
    Name,
    Node,
    names_in,
    rewrite,
    unparse,
    walk,
)
from conjugant.support.randomness import Seed, generator_from

DRAWS = 100_000


class ExpressionScope(ABC):
    """The quantities of one posterior that expressions can name. Each model family has a subclass."""

    # What messages call one of them.
    noun: str
    names: Collection[str]
    # In a regression, what knows the other spellings of its terms.
    find_term: TermFinder | None = None

    @abstractmethod
    def exact(self, node: Node) -> Distribution | None:
        """Return the distribution of an expression, or None where it has no closed form."""

    @abstractmethod
    def simulate(self, node: Node, draws: int, generator: np.random.Generator) -> Simulated:
        """Return the expression on joint posterior draws."""

    def parse(self, text: str) -> Node:
        """Return the tree of `text`, all of whose names are known."""
        node = parse(text, self.names, self.find_term)
        # Only a call can be a term that was read as arithmetic.
        node = rewrite(node, self._as_term) if "(" in text else node
        for name in names_in(node):
            if name not in self.names:
                raise FormulaError(unknown_name(self.noun, name, self.names))
        return node

    def _as_term(self, node: Node) -> Node:
        """Return `sd(b:a)` as the name `sd(a:b)`. `I(...)` always means a term, so it is never computed."""
        if self.find_term is None or not isinstance(node, Call):
            return node
        if node.function == "I":
            raise FormulaError(unknown_name(self.noun, unparse(node), self.names))
        inner = [argument.name for argument in node.arguments if isinstance(argument, Name)]
        name = f"{node.function}({', '.join(inner)})"
        return Name(name) if len(inner) == len(node.arguments) and name in self.names else node

    def estimate(self, text: str, rng: Seed = None) -> Distribution:
        """Return the distribution of a quantity."""
        node = self.parse(text)
        if _is_statement(node):
            raise FormulaError(
                f"{text!r} is true or false, not a quantity. Ask for its probability with prob."
            )
        return self.exact(node) or self.simulate(node, DRAWS, generator_from(rng))

    def prob(self, text: str, rng: Seed = None) -> Probability:
        """Return the probability of a statement."""
        node = self.parse(text)
        if not _is_statement(node):
            raise FormulaError(f"{text!r} is not a statement. Write a comparison, such as '{text} > 0'.")
        if any(isinstance(part, Call) and part.function in ("==", "!=") for part in walk(node)):
            raise FormulaError(
                "A continuous quantity is never exactly equal to another. Ask whether they are close, "
                "as in 'abs(a - b) < 0.1'."
            )
        if (exact := self.exact_probability(node)) is not None:
            return exact
        truth = self.simulate(node, DRAWS, generator_from(rng))
        return Probability.simulated(float(truth.mean()), truth.effective_size)

    def exact_probability(self, node: Node) -> Probability | None:
        """Return the probability that an exact quantity is in an interval, or outside it; or else None."""
        if (bounds := _as_bounds(node)) is None:
            return None
        quantity, lower, upper, within = bounds
        if (distribution := self.exact(quantity)) is None:
            return None
        below, above = float(distribution.cdf(lower)), float(distribution.sf(upper))
        # Subtract within the smaller tail, where the digits are.
        inside = (
            float(distribution.sf(lower)) - above if below > above else float(distribution.cdf(upper)) - below
        )
        inside, outside = (float(share) for share in np.clip([inside, below + above], 0, 1))
        return Probability(inside, complement=outside) if within else Probability(outside, complement=inside)


def _is_statement(node: Node) -> bool:
    if not isinstance(node, Call):
        return False
    if node.function in ("and", "or", "not"):
        for argument in node.arguments:
            if not _is_statement(argument):
                raise FormulaError(
                    f"'{node.function}' joins comparisons, and {unparse(argument)} is not one."
                )
        return True
    return node.function in COMPARISONS


def _number(node: Node) -> float | None:
    form = linear_form(node)
    return None if form is None or form.weights else form.constant


def _as_bounds(node: Node) -> tuple[Node, float, float, bool] | None:
    """Return (quantity, lower, upper, within) for a statement about one quantity and one interval.

    It says that lower < quantity ≤ upper if `within`, and otherwise the opposite.
    """
    match node:
        case Call("not", (inner,)) if bounds := _as_bounds(inner):
            return *bounds[:3], not bounds[3]
        case Call("and", (first, second)) if (one := _as_bounds(first)) and (two := _as_bounds(second)):
            if one[0] == two[0] and one[3] and two[3]:
                return one[0], max(one[1], two[1]), min(one[2], two[2]), True
        case Call("<" | "<=" | ">" | ">=" as relation, (left, right)):
            greater, strict = relation[0] == ">", len(relation) == 1
            if _number(right) is None and _number(left) is not None:
                left, right, greater = right, left, not greater
            elif _number(right) is None:
                left, right = Call("+", (left, Call("-", (right,)))), Constant(0.0)
            bound = _number(right) or 0.0
            if greater != strict:
                # Which side owns the bound matters only to a point mass.
                bound = math.nextafter(bound, -math.inf)
            match left:
                case Call("abs", (inner,), ()):
                    return inner, math.nextafter(-bound, -math.inf), bound, not greater
            return (left, bound, math.inf, True) if greater else (left, -math.inf, bound, True)
    return None
