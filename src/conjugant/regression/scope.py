"""Expressions in a regression's coefficients, its noise, and whatever else its posterior names."""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from conjugant.distributions import Distribution, Simulated
from conjugant.errors import FormulaError, warn
from conjugant.expressions import (
    ExpressionScope,
    Linear,
    Name,
    Node,
    evaluate,
    linear_form,
    names_in,
    parse,
    unparse,
)
from conjugant.mcmc import effective_size
from conjugant.regression.posteriors import Posterior
from conjugant.regression.posteriors.generalized import unused_name
from conjugant.regression.terms import POPULATION, Layout
from conjugant.support.arrays import Floats

# When an expression names no group, a message suggests names from this many.
_SUGGESTED_GROUPS = 50


def noise_name(names: Collection[str]) -> str:
    """Return what expressions and draws call the noise sd: `noise_sd`, unless a coefficient has that."""
    return unused_name("noise_sd", names)


class CoefficientScope(ExpressionScope):
    """Linear combinations are exact where the posterior is. A reference level may be named too, and is 0.

    With `groups`, `x[a]` is the coefficient x of group a. A bare name is that of the group at the position
    `bare`, which only a fit with a population has by default.
    """

    noun = "coefficient"

    def __init__(
        self,
        layout: Layout,
        posterior: Posterior,
        groups: Sequence[str] | None = None,
        bare: int = POPULATION,
    ) -> None:
        self._layout, self._posterior, self._groups = layout, posterior, groups
        self._noise, self.find_term = noise_name(layout.positions), layout.design.coefficient_name
        self._part = cache(posterior.of_group)
        self._bare, self._in_groups = bare, dict[str, tuple[int, str]]()
        self._bare_names: Mapping[str, Any] = {}
        if groups is None or posterior.predicts_new_groups:
            others = [*layout.reference_levels(), self._noise, *self._part(bare).parameters]
            self._bare_names = ChainMap[str, Any](dict.fromkeys(others), layout.positions)
        self.names = self._bare_names

    def parse(self, text: str) -> Node:
        if self._groups is None:
            return super().parse(text)
        # Groups times coefficients is too many names to list, so only the groups in the text are named.
        written, inner = text if isinstance(text, str) else "", [*self._layout.names, self._noise]
        mentioned = [place for place, group in enumerate(self._groups) if f"[{group}]" in written]
        self._in_groups = {
            f"{name}[{self._groups[place]}]": (place, name)
            for place in mentioned or range(min(len(self._groups), _SUGGESTED_GROUPS))
            for name in inner
        }
        self.names = {**self._in_groups, **self._bare_names}
        for name in names_in(parse(text, [*self.names, *inner], self.find_term)):
            if name in inner and name not in self.names and self._groups:
                raise FormulaError(
                    f"Each group has its own {name}. Name one, as in {name}[{self._groups[0]}]."
                )
        return super().parse(text)

    def _place_of(self, name: str) -> tuple[int, str]:
        """Return the position of a name's group, and its name within that."""
        return (self._bare, name) if name in self._bare_names else self._in_groups[name]

    def _is_linear(self, name: str) -> bool:
        group, inner = self._place_of(name)
        return inner != self._noise and inner not in self._part(group).parameters

    def _linear(self, node: Node) -> Linear | None:
        form = linear_form(node)
        return form if form is not None and all(map(self._is_linear, form.weights)) else None

    def _weights(self, forms: Sequence[Linear], group: int) -> Floats:
        """Return the weights (forms, p) on one group's coefficients."""
        weights, positions = np.zeros((len(forms), self._layout.width)), self._layout.positions
        for row, form in zip(weights, forms, strict=True):
            for name, weight in form.weights.items():
                owner, inner = self._place_of(name)
                if owner == group and inner in positions:
                    row[positions[inner]] += weight
        return weights

    def _groups_in(self, node: Node) -> list[int]:
        groups = sorted({self._place_of(name)[0] for name in names_in(node)})
        return groups or ([self._bare] if self._bare_names else [])

    def exact(self, node: Node) -> Distribution | None:
        if len(groups := self._groups_in(node)) != 1:
            return None
        posterior = self._part(groups[0])
        if isinstance(node, Name) and self._place_of(node.name)[1] == self._noise:
            return None if isinstance(posterior.noise_sd, Simulated) else posterior.noise_sd
        if (form := self._linear(node)) is None:
            return None
        distribution = posterior.combination(self._weights([form], groups[0])[0], form.constant)
        if distribution is not None and np.isnan(distribution.mean()) and np.isnan(distribution.median()):
            _warn_of_unidentified(node)
        return distribution

    def simulate(self, node: Node, draws: int, generator: np.random.Generator) -> Simulated:
        # Whole linear parts are drawn, since a + b can be identified where a and b are not.
        forms: dict[Node, Linear] = {}

        def collect(part: Node) -> Any:
            if (form := self._linear(part)) is not None:
                forms[part] = form
            return np.ones(1) if form is not None or isinstance(part, Name) else None

        evaluate(node, collect)
        convergence = self._posterior.convergence
        count = draws if convergence is None else convergence.sampling.chains * convergence.length
        sums = np.zeros((count, len(forms))) + [form.constant for form in forms.values()]
        values: dict[Node, Any] = {}
        for group in self._groups_in(node):
            weights = self._weights(list(forms.values()), group)
            drawn = self._part(group).draw_combinations(weights, None if convergence else count, generator)
            sums += drawn.values
            named = {self._noise: drawn.noise_sd, **drawn.parameters}
            for name in names_in(node):
                if not self._is_linear(name) and (place := self._place_of(name))[0] == group:
                    values[Name(name)] = named[place[1]]
        result = np.broadcast_to(
            evaluate(node, {**values, **dict(zip(forms, sums.T, strict=True))}.get), count
        )
        if np.isnan(sums).any():
            _warn_of_unidentified(node)
            return Simulated(result)
        size = effective_size(result.reshape(convergence.sampling.chains, -1)) if convergence else None
        return Simulated(result, size).checked(unparse(node))


def _warn_of_unidentified(node: Node) -> None:
    warn(f"The data do not identify {unparse(node)}, so the answer is NaN.")
