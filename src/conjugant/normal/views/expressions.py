"""Expressions in the means, in `sd`, `var`, `cov` and `corr` of the columns, and in a `new` row."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations, product
from typing import Any, TypeGuard

import numpy as np

from conjugant.distributions import Distribution, Simulated, StudentT
from conjugant.errors import FormulaError, InputError, warn
from conjugant.expressions import (
    Call,
    ExpressionScope,
    Name,
    Node,
    evaluate,
    linear_form,
    names_in,
    rewrite,
    unparse,
    walk,
)
from conjugant.linalg import squared_norms
from conjugant.mcmc import effective_size
from conjugant.normal.posteriors.base import NormalPosterior, Target
from conjugant.normal.posteriors.draws import NormalDraws
from conjugant.normal.posteriors.exact import ExactNormalPosterior
from conjugant.normal.posteriors.sampled import GibbsPosterior
from conjugant.support.arrays import Floats

_SPREADS = {"sd": 1, "var": 1, "cov": 2, "corr": 2}
_NEW = "new"
_MOST_CELLS = 20_000_000


def check_target(target: object) -> None:
    """Refuse anything but the two targets."""
    if not isinstance(target, str) or target not in ("mean", "observation"):
        raise InputError(f"target must be 'mean' or 'observation', not {target!r}.")


class NormalScope(ExpressionScope):
    """A column's name is its mean, or its value in a new row if `target` is "observation"."""

    noun = "column"

    def __init__(self, names: Sequence[str], posterior: NormalPosterior, target: Target = "mean") -> None:
        check_target(target)
        self.names = self._positions = {name: position for position, name in enumerate(names)}
        self._posterior, self._target = posterior, target

    def parse(self, text: str) -> Node:
        """Return the tree, with each column of a new row as `new(column)` and nothing else inside `new`."""
        return self._marked(super().parse(text), self._target == "observation")

    def _unidentified_pair(self, node: Node) -> tuple[str, str] | None:
        """Return two columns whose covariance the expression needs, though nothing tells it."""
        calls = [call for call in walk(node) if isinstance(call, Call)]
        new = [name for call in calls if call.function == _NEW for name in names_in(call)]
        needed = list(combinations(new, 2))
        for call in calls:
            if call.function == "cov":
                needed += product(names_in(call.arguments[0]), names_in(call.arguments[1]))
            elif call.function in _SPREADS:
                needed += combinations(names_in(call), 2)
        unknown, place = self._posterior.unidentified, self._positions
        return next((pair for pair in needed if unknown[place[pair[0]], place[pair[1]]]), None)

    def _marked(self, node: Node, new: bool) -> Node:
        if not isinstance(node, Call):
            return Call(_NEW, (node,)) if new and isinstance(node, Name) else node
        if node.function in _SPREADS or node.function == _NEW:
            wanted = _SPREADS.get(node.function, 1)
            if node.keywords or len(node.arguments) != wanted:
                example = f"{node.function}({'a, b' if wanted == 2 else 'a'})"
                raise FormulaError(f"{unparse(node)} should look like {example}.")
            if node.function == _NEW:
                return self._marked(node.arguments[0], True)
            if any(
                (form := self._linear(argument)) is None or not form[0].any() for argument in node.arguments
            ):
                raise FormulaError(
                    f"{node.function}() takes columns, or sums such as a - b, unlike {unparse(node)}."
                )
            return node
        return Call(
            node.function, tuple(self._marked(argument, new) for argument in node.arguments), node.keywords
        )

    def _linear(self, node: Node) -> tuple[Floats, float] | None:
        """Return the weights (p,) and the constant of a linear combination of the columns."""
        if (form := linear_form(node)) is None:
            return None
        return np.array([form.weights.get(name, 0.0) for name in self._positions]), form.constant

    def _weights(self, call: Call) -> list[Floats]:
        return [form[0] for argument in call.arguments if (form := self._linear(argument))]

    def exact(self, node: Node) -> Distribution | None:
        posterior = self._posterior
        if not isinstance(posterior, ExactNormalPosterior):
            return None
        if linear := self._linear(node):
            return posterior.mean_of(*linear)
        if isinstance(node, Call) and node.function == "sd":
            return posterior.sd_of(*self._weights(node))
        if isinstance(node, Call) and node.function == "corr":
            first, second = self._weights(node)
            if np.array_equal(np.outer(first, second), np.outer(second, first)):
                return StudentT(np.sign(first @ second), 0.0, np.inf)
            return posterior.correlation_of(first, second)
        nodes = list(walk(node))
        if sum(map(_is_new, nodes)) == sum(isinstance(part, Name) for part in nodes):
            bare = rewrite(node, lambda part: part.arguments[0] if _is_new(part) else part)
            if linear := self._linear(bare):
                return posterior.predictive.combination(*linear)
        return None

    def simulate(self, node: Node, draws: int, generator: np.random.Generator) -> Simulated:
        if self._posterior.unidentified.any() and (pair := self._unidentified_pair(node)):
            reason = f"{' and '.join(pair)} are never observed together"
            warn(f"{unparse(node)} is not identified, so it is NaN: {reason}.")
            return Simulated(np.full(2, np.nan))
        posterior, used = self._posterior, names_in(node) or list(self._positions)[:1]
        columns = np.array([self._positions[name] for name in used])
        if isinstance(posterior, GibbsPosterior):
            joint = posterior.draws.select(columns)
        else:
            count = min(draws, max(_MOST_CELLS // len(columns) ** 2, 1000))
            joint = NormalDraws(*(part[None] for part in posterior.draw(count, generator, columns)))
        # Several new rows for each draw cost little, and remove most of the simulation's error.
        repeats = -(-draws // joint.mean[..., 0].size) if any(map(_is_new, walk(node))) else 1

        @cache
        def new_rows() -> Floats:
            noise = generator.standard_normal((*joint.mean.shape[:2], repeats, joint.factor.shape[-2]))
            return np.asarray(joint.mean[..., None, :] + noise @ joint.factor)

        def lookup(part: Node) -> Any:
            if isinstance(part, Name):
                return joint.mean[..., None, used.index(part.name)]
            if isinstance(part, Call) and part.function in _SPREADS:
                roots = [joint.factor @ weights[columns] for weights in self._weights(part)]
                return _spread(part.function, roots[0], roots[-1])[..., None]
            return new_rows()[..., used.index(names_in(part)[0])] if _is_new(part) else None

        values = np.broadcast_to(evaluate(node, lookup), (*joint.mean.shape[:2], repeats))
        worth = _worth(values, isinstance(posterior, GibbsPosterior))
        return Simulated(values.ravel(), worth).checked(unparse(node))


def _is_new(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == _NEW


def _spread(function: str, first: Floats, second: Floats) -> Floats:
    """Return the spread, from the covariance's factor times the weights of each argument."""
    inner: Floats = (first * second).sum(axis=-1)
    if function == "corr":
        with np.errstate(invalid="ignore"):
            return np.clip(inner / np.sqrt(squared_norms(first)) / np.sqrt(squared_norms(second)), -1, 1)
    return np.sqrt(inner) if function == "sd" else inner


def _worth(values: Floats, chained: bool) -> float:
    """Return the independent draws that `values` (chains, n, repeats) are worth."""
    averages = values.mean(axis=-1)
    with np.errstate(invalid="ignore", over="ignore"):
        size = effective_size(averages) if chained else averages.size
        return float(size * values.var() / averages.var() if averages.var() > 0 else size)
