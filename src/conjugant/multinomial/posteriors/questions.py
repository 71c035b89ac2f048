"""Expressions in shares, and in the values of a test's arms."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from conjugant.distributions import Distribution, Probability, Simulated, StudentT
from conjugant.distributions.beta import scaled
from conjugant.distributions.largest import largest_beta
from conjugant.errors import FormulaError, UndefinedError, listing
from conjugant.expressions import (
    Call,
    ExpressionScope,
    Linear,
    Name,
    Node,
    evaluate,
    linear_form,
    names_in,
    rewrite,
    unparse,
)
from conjugant.multinomial.posteriors.arms import GammaArms
from conjugant.multinomial.posteriors.combinations import Combination, distribution_of, lumped, ratio_of
from conjugant.multinomial.posteriors.dirichlet import (
    DirichletShares,
    chances_of_largest,
    for_question,
    rest_of,
)
from conjugant.multinomial.posteriors.draws import Lumps, expression_draws
from conjugant.support.arrays import Floats

# A group, and one of its categories; or None for the group's expected value.
Place: TypeAlias = tuple[int, int | None]

_RATIO = "\0"
_WITHOUT_TIES = {">=": ">", "<": "<="}


class _NamedScope(ExpressionScope):
    def parse(self, text: str) -> Node:
        node = super().parse(text)
        if not names_in(node):
            # Where the categories are 1 to 5, `5 > 4` is not meant as arithmetic.
            spelled = [unparse(Name(name)) for name in list(self.names)[:9]]
            raise FormulaError(
                f"{text!r} names no {self.noun}. A name that is a number goes in backticks: "
                f"{listing(spelled[:8])}{', ...' if len(spelled) > 8 else ''}."
            )
        return node


class ArmScope(_NamedScope):
    """Names for the values of arms that are known by their moments."""

    noun = "arm"

    def __init__(self, names: Sequence[str], arms: GammaArms) -> None:
        self.names = self._places = {name: place for place, name in enumerate(names)}
        self._arms = arms

    def exact(self, node: Node) -> Distribution | None:
        return self._arms.distribution(self._places[node.name]) if isinstance(node, Name) else None

    def simulate(self, node: Node, draws: int, generator: np.random.Generator) -> Simulated:
        names = names_in(node)
        values = self._arms.draw([self._places[name] for name in names], draws, generator)
        named: dict[Node, Floats] = dict(zip(map(Name, names), values.T, strict=True))
        return Simulated(np.asarray(evaluate(node, named.get), float)).checked(unparse(node))


class ShareScope(_NamedScope):
    """Names for the shares of independent Dirichlets (groups, k), and for their means under `values` (k,)."""

    def __init__(
        self, noun: str, places: Mapping[str, Place], shares: DirichletShares, values: Floats | None = None
    ) -> None:
        self.noun, self.names, self._places = noun, places, places
        self._masses, self._dispersion = shares.masses, shares.dispersion
        self._values = np.zeros(shares.masses.shape[1]) if values is None else values

    def parse(self, text: str) -> Node:
        node = super().parse(text)
        for name in names_in(node):
            group, category = self._places[name]
            if category is not None and not self._masses[group, category]:
                raise UndefinedError(
                    f"No arm has had the outcome in {name!r}, so the default prior says nothing about its "
                    "share. State a prior, such as prior='jeffreys' (--prior jeffreys)."
                )
        return node

    def _combination(self, form: Linear | None) -> Combination | None:
        if form is None or not np.isfinite([form.constant, *form.weights.values()]).all():
            return None
        weights: dict[int, Floats] = {}
        for name, weight in form.weights.items():
            group, category = self._places[name]
            row = weights.setdefault(group, np.zeros(len(self._values)))
            if category is None:
                row += weight * self._values
            else:
                row[category] += weight
        return Combination(weights, form.constant).simplified()

    def _dispersion_of(self, cells: Any) -> Floats | None:
        return None if self._dispersion is None else self._dispersion[cells]

    def _masses_for(self, weights: Mapping[int, Any]) -> dict[int, Floats]:
        """Return the masses of some groups, at the effective size of a question with these `weights` (k,)."""
        return {
            group: for_question(self._masses[group], self._dispersion_of(group), row)
            for group, row in weights.items()
        }

    def exact(self, node: Node) -> Distribution | None:
        if (combination := self._combination(linear_form(node))) is not None:
            return distribution_of(combination, self._masses_for(combination.weights))
        ratios: list[tuple[Node, ...]] = []

        def hide_ratio(part: Node) -> Node:
            if isinstance(part, Call) and part.function == "/" and names_in(part.arguments[1]):
                ratios.append(part.arguments)
                return Name(_RATIO)
            return part

        outer = linear_form(rewrite(node, hide_ratio))
        if len(ratios) != 1 or outer is None or list(outer.weights) != [_RATIO]:
            return None
        top, bottom = (self._combination(linear_form(part)) for part in ratios[0])
        factor = outer.weights[_RATIO]
        if not (top and bottom and factor and np.isfinite(factor + outer.constant)):
            return None
        # Near the means, the ratio moves as the top less this multiple of the bottom does.
        multiple = top.mean(self._masses) / (bottom.mean(self._masses) or 1.0)
        groups = top.weights.keys() | bottom.weights
        slopes = {
            group: top.weights.get(group, 0.0) - multiple * bottom.weights.get(group, 0.0) for group in groups
        }
        ratio = ratio_of(top, bottom, self._masses_for(slopes))
        if isinstance(ratio, StudentT):
            return StudentT(outer.constant + factor * ratio.mean(), 0.0, np.inf)
        return ratio and scaled(ratio, factor, outer.constant)

    def exact_probability(self, node: Node) -> Probability | None:
        bounded = super().exact_probability(rewrite(node, self._without_ties))
        return self._beats_all(node) if bounded is None else bounded

    def _without_ties(self, node: Node) -> Node:
        """Return a comparison in the form whose bound is taken as it stands.

        The other form moves its bound by one float, and a small concentration puts much probability there.
        """
        if not isinstance(node, Call) or node.function not in ("<", "<=", ">", ">="):
            return node
        left, right = node.arguments
        if isinstance(self.exact(Call("+", (left, Call("-", (right,))))), StudentT):
            return node
        relation = node.function
        if not names_in(left):
            left, right, relation = right, left, relation.translate(str.maketrans("<>", "><"))
        return Call(_WITHOUT_TIES.get(relation, relation), (left, right))

    def _beats_all(self, node: Node) -> Probability | None:
        """Return the probability of `A > B and A > C`, or `A > max(B, C)`."""
        pairs = _contests(node)
        if not pairs or len({winner for winner, _ in pairs}) != 1 or any(a == b for a, b in pairs):
            return None
        names = dict.fromkeys(name for pair in pairs for name in pair)  # The winner comes first.
        groups, categories = zip(*(self._places[name] for name in names), strict=True)
        if len(set(groups)) == 1 and None not in categories:
            cells = np.ix_(groups[:1], categories)
            (chances,) = chances_of_largest(self._masses[cells], self._dispersion_of(cells))
        elif len(set(categories)) == 1:
            weights = self._values if categories[0] is None else np.arange(len(self._values)) == categories[0]
            rivals = for_question(self._masses[list(groups)], self._dispersion_of(list(groups)), weights)
            _, masses = lumped(weights.astype(float), rivals)
            if masses.shape[1] != 2:
                return None
            chances, _ = largest_beta(masses[:, 1], masses[:, 0])
        else:
            return None
        return Probability(chances[0], complement=rest_of(chances)[0])

    def simulate(self, node: Node, draws: int, generator: np.random.Generator) -> Simulated:
        by_group: dict[int, dict[str, int | None]] = {}
        for name in names_in(node):
            by_group.setdefault(self._places[name][0], {})[name] = self._places[name][1]
        lumps = [
            Lumps(named, self._masses[group], self._values, self._dispersion_of(group))
            for group, named in by_group.items()
        ]
        return Simulated(expression_draws(node, lumps, draws, generator)).checked(unparse(node))


def _contests(node: Node) -> list[tuple[str, str]] | None:
    """Return the (winner, loser) pairs of a statement that says nothing else."""
    match node:
        case Call("and", parts):
            contests = [_contests(part) for part in parts]
            return [pair for pairs in contests for pair in pairs or ()] if all(contests) else None
        case Call("<" | "<=", (left, right)):
            return _contests(Call(">", (right, left)))
        case Call(">" | ">=", (Name(winner), Name(loser))):
            return [(winner, loser)]
        case Call(">" | ">=", (Name() as winner, Call("max", (_, _, *_) as losers, ()))):
            return _contests(Call("and", tuple(Call(">", (winner, loser)) for loser in losers)))
    return None
