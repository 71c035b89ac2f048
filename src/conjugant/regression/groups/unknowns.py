"""Expressions in the coefficients of groups: `x[a]` is the coefficient x of group a."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import Distribution, Simulated
from conjugant.distributions.chains import effective_size
from conjugant.errors import FormulaError, warn
from conjugant.expressions import ExpressionScope, Name, Node, evaluate, names_in, parse, rewrite, unparse
from conjugant.regression.unknowns import Coefficients, noise_name
from conjugant.support.arrays import Floats

if TYPE_CHECKING:
    from conjugant.regression.groups.base import FitByGroup
    from conjugant.regression.groups.fit import GroupedFit
    from conjugant.regression.groups.hierarchical_fit import HierarchicalFit


class ByGroup(ExpressionScope):
    """`places` has the (group's position, name within it) of each name of the form `x[a]` in the text."""

    noun = "coefficient"

    def __init__(self, fit: "FitByGroup", others: Sequence[str] = ()) -> None:
        self._groups, self._others = fit.labels.names, others
        self._own = [*fit.names, noise_name(fit.names)]
        self.find_term = fit.design.coefficient_name
        self.places: dict[str, tuple[int, str]] = {}

    def parse(self, text: str) -> Node:
        # Groups times coefficients is too many names to list, so only the groups in the text are named.
        written = text if isinstance(text, str) else ""
        mentioned = [at for at, group in enumerate(self._groups) if f"[{group}]" in written]
        self.places = {
            f"{name}[{self._groups[at]}]": (at, name)
            for at in mentioned or range(min(len(self._groups), 50))
            for name in self._own
        }
        self.names = dict.fromkeys([*self._others, *self.places])
        for name in names_in(parse(text, [*self.names, *self._own], self.find_term)):
            if name in self._own and name not in self.names and self._groups:
                raise FormulaError(
                    f"Each group has its own {name}. Name one, as in {name}[{self._groups[0]}]."
                )
        return super().parse(text)


class SeparateCoefficients(ByGroup):
    """Within one group the answers are that regression's own. Groups are independent."""

    def __init__(self, fit: "GroupedFit") -> None:
        super().__init__(fit)
        self._fit = fit

    def _within_one(self, node: Node) -> tuple[Coefficients, Node] | None:
        groups = {self.places[name][0] for name in names_in(node)}
        if len(groups) != 1:
            return None
        member = self._fit.member(groups.pop())
        plain = rewrite(
            node, lambda each: Name(self.places[each.name][1]) if isinstance(each, Name) else each
        )
        return Coefficients(member.layout, member.posterior), plain

    def exact(self, node: Node) -> Distribution | None:
        return None if (one := self._within_one(node)) is None else one[0].exact(one[1])

    def simulate(self, node: Node, draws: int, generator: np.random.Generator) -> Simulated:
        if (one := self._within_one(node)) is not None:
            return one[0].simulate(one[1], draws, generator)
        wanted, values = defaultdict(list), dict[Node, Any]()
        for name in names_in(node):
            wanted[self.places[name][0]].append(name)
        for group, names in wanted.items():
            chosen = [self._own.index(self.places[name][1]) for name in names]
            weights = 1.0 * (np.array(chosen)[:, None] == np.arange(len(self._own) - 1))
            coefficients, noise = self._fit.member(group).posterior.draw(weights, draws, generator)
            for name, column, row in zip(names, coefficients.T, weights, strict=True):
                values[Name(name)] = column if row.any() else noise
        return Simulated(_evaluated(node, values, (draws,)))


def _evaluated(node: Node, values: dict[Node, Any], shape: tuple[int, ...]) -> Floats:
    """An expression on joint draws of its names."""
    result = np.broadcast_to(evaluate(node, values.get), shape)
    if np.isnan(result).any():
        warn(f"{unparse(node)} is not identified, or is undefined in some draws, so the answer is NaN.")
    return result


class PooledCoefficients(ByGroup):
    """Answers from the chains' own draws. `bare` has those (chains, n) of the names that take no group."""

    def __init__(self, fit: "HierarchicalFit", bare: Mapping[str, Floats]) -> None:
        super().__init__(fit, list(bare))
        self._bare, self._draws = bare, fit.posterior

    def exact(self, node: Node) -> None:
        return None

    def simulate(self, node: Node, draws: int, generator: np.random.Generator) -> Simulated:
        def chains(name: str) -> Floats:
            if name in self._bare:
                return self._bare[name]
            group, own = self.places[name]
            return np.asarray(self._draws.groups[group, self._own.index(own)])

        shape = self._draws.noise_df.shape
        result = _evaluated(node, {Name(name): chains(name) for name in names_in(node)}, shape)
        return Simulated(result.ravel(), effective_size(result))
