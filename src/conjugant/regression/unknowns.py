"""Expressions in a regression's coefficients and noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conjugant.distributions import Distribution, Simulated
from conjugant.errors import warn
from conjugant.expressions import ExpressionScope, Linear, Name, Node, evaluate, linear_form, unparse
from conjugant.regression.posterior import Posterior
from conjugant.regression.row_products import Projection
from conjugant.regression.terms import Layout
from conjugant.support.arrays import Floats


def noise_name(names: Sequence[str]) -> str:
    """What expressions and draws call the noise sd: `noise_sd`, unless a coefficient is called that."""
    name = "noise_sd"
    while name in names:
        name += "_"
    return name


class Coefficients(ExpressionScope):
    """Linear combinations are exact. A reference level may be named too, and is 0."""

    noun = "coefficient"

    def __init__(self, layout: Layout, posterior: Posterior) -> None:
        self._posterior, self._noise = posterior, noise_name(layout.names)
        self._positions = {name: position for position, name in enumerate(layout.names)}
        self.names = dict.fromkeys([*layout.names, *layout.reference_levels(), self._noise])
        self.find_term = layout.design.coefficient_name

    def _linear(self, node: Node) -> Linear | None:
        form = linear_form(node)
        return None if form is None or self._noise in form.weights else form

    def _weights(self, forms: Sequence[Linear]) -> Floats:
        weights = np.zeros((len(forms), len(self._positions)))
        for row, form in zip(weights, forms, strict=True):
            for name in form.weights.keys() & self._positions.keys():
                row[self._positions[name]] = form.weights[name]
        return weights

    def exact(self, node: Node) -> Distribution | None:
        if node == Name(self._noise):
            return self._posterior.noise_sd
        if (form := self._linear(node)) is None:
            return None
        posterior = self._posterior.for_far_tails
        location, leverage = posterior.project(self._weights([form]))
        if np.isnan(location).any():
            warn(f"The data do not identify {unparse(node)}, so the answer is NaN.")
        return posterior.distribution(Projection(location[0] + form.constant, leverage[0]))

    def simulate(self, node: Node, draws: int, generator: np.random.Generator) -> Simulated:
        # Whole linear parts are drawn, since a + b can be identified where a and b are not.
        forms: dict[Node, Linear] = {}

        def collect(each: Node) -> Any:
            if (form := self._linear(each)) is not None:
                forms[each] = form
            return np.ones(1) if form is not None or isinstance(each, Name) else None

        evaluate(node, collect)
        parts, noise = self._posterior.draw(self._weights(list(forms.values())), draws, generator)
        values = {
            each: part + form.constant for (each, form), part in zip(forms.items(), parts.T, strict=True)
        }
        result = np.broadcast_to(evaluate(node, {**values, Name(self._noise): noise}.get), draws)
        if not np.isnan(parts).any():
            return Simulated(result).checked(unparse(node))
        warn(f"The data do not identify {unparse(node)}, so the answer is NaN.")
        return Simulated(result)
