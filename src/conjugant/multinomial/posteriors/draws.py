"""Draws of shares, of their weighted sums, and of expressions in both."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from conjugant.distributions.log_scale import log_gamma_draws
from conjugant.expressions import Call, Constant, Name, Node, evaluate
from conjugant.multinomial.posteriors.combinations import lumped
from conjugant.support.arrays import Floats
from conjugant.support.parallel import spans

# From this concentration up, no draw of a share is too small for a float.
_SAFE_CONCENTRATION = 0.1
_DRAWN_AT_ONCE = 2**18
# How far `condensed` may move a fourth cumulant, in spreads. A probability moves a seventh as far.
_FOURTH_CUMULANT = 2e-4

_JOINS: dict[str, np.ufunc] = {
    "+": np.logaddexp,
    "*": np.add,
    "/": np.subtract,
    "max": np.maximum,
    "min": np.minimum,
}
_LOG_BASES = {"log": 1.0, "log2": np.log(2), "log10": np.log(10)}
_RELATIONS: dict[str, np.ufunc] = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def log_share_draws(
    masses: Floats, draws: int, generator: np.random.Generator, dispersion: Floats | None = None
) -> Floats:
    """Return the logarithms (draws, ..., k) of `share_draws`."""
    scales = 1.0 if dispersion is None else dispersion
    with np.errstate(divide="ignore"):  # A category with no concentration has a share of 0.
        logs = log_gamma_draws(masses / scales, (draws, *masses.shape), generator) + np.log(scales)
    shares: Floats = special.log_softmax(logs, axis=-1) if draws else logs
    return shares


def share_draws(
    masses: Floats, draws: int, generator: np.random.Generator, dispersion: Floats | None = None
) -> Floats:
    """Return Dirichlet draws (draws, ..., k): Gammas over their sum, each with its `dispersion` if any."""
    shares = np.empty((draws, *masses.shape))
    for block in (shares[span] for span in _blocks(draws, masses.size)):
        # With a safe sum, a draw too small for a float is such a share too.
        if dispersion is not None or masses.sum(axis=-1).min() < _SAFE_CONCENTRATION:
            block[:] = np.exp(log_share_draws(masses, len(block), generator, dispersion))
        else:
            generator.standard_gamma(masses, out=block)
            block /= (block @ np.ones(masses.shape[-1]))[..., None]
    return shares


def value_draws(values: Floats, masses: Floats, draws: int, generator: np.random.Generator) -> Floats:
    """Return draws (draws,) of `values · shares`, for shares that are Dirichlet(`masses`)."""
    weighted, total = np.zeros(draws), np.zeros(draws)
    if masses.sum() < _SAFE_CONCENTRATION:
        for span in _blocks(draws, len(masses)):
            weighted[span] = share_draws(masses, span.stop - span.start, generator) @ values
        return weighted
    # One shape at a time is NumPy's quickest way, and needs no memory for the shares.
    for value, mass in zip(values.tolist(), masses.tolist(), strict=True):
        gammas = generator.standard_gamma(mass, draws)
        total += gammas
        weighted += value * gammas
    return weighted / total


def _blocks(draws: int, width: int) -> list[slice]:
    return spans(0, draws, max(_DRAWN_AT_ONCE // width, 1))


def condensed(values: Floats, masses: Floats) -> tuple[Floats, Floats]:
    """Return a few values and masses whose `value_draws` no simulation can tell from these many, rising.

    The first n moments of the draws depend only on the first n of the masses over the values. So a run of
    values gives way to the two with its first three moments, and is split if that costs the fourth too much.
    """
    distances = np.abs(values - values[np.searchsorted(np.cumsum(masses), masses.sum() / 2)])
    farthest = np.argsort(-distances)
    # Values that weigh less than two observations widen the draws' tails, and leave their bulk as sharp.
    reach = distances[farthest][np.cumsum(masses[farthest]) >= 2].max(initial=0)
    if not reach:
        return values, masses
    spread = reach * math.sqrt(masses @ (np.minimum(distances, reach) / reach) ** 2)
    kept, runs = [], [(values, masses)]
    while runs:
        run, weights = runs.pop()
        if len(run) <= 2:
            kept.append([run, weights])
            continue
        total, width = weights.sum(), run[-1] - run[0]
        gaps = (run - (mean := weights @ run / total)) / width
        variance = weights @ gaps**2 / total
        skew = weights @ gaps**3 / total / variance
        if (weights @ (gaps * (gaps - skew) - variance) ** 2 / _FOURTH_CUMULANT) ** 0.25 * width <= spread:
            far = skew / 2 + math.copysign(math.sqrt(skew**2 / 4 + variance), skew)
            pair = np.array([far, -variance / far])
            parts = np.abs(pair[::-1]) / np.abs(pair).sum()
            kept.append([np.clip(mean + width * pair, run[0], run[-1]), total * parts])
        else:
            cut = min(np.searchsorted(run, run[0] + width / 2, "right"), len(run) - 1)
            runs += [(run[:cut], weights[:cut]), (run[cut:], weights[cut:])]
    few, their_masses = np.hstack(kept)
    return few, their_masses


class Lumps:
    """One group's shares: the categories that are `named` (None is its value), then the rest joined."""

    def __init__(
        self,
        named: Mapping[str, int | None],
        concentration: Floats,
        values: Floats,
        dispersion: Floats | None,
    ) -> None:
        alone = list({category for category in named.values() if category is not None})
        rest = lumped(np.delete(values, alone) * (None in named.values()), np.delete(concentration, alone))
        worth, masses = condensed(*rest) if len(rest[0]) else rest
        self.values, self.masses = np.append(values[alone], worth), np.append(concentration[alone], masses)
        self._dispersion = None
        # Only a poll has a dispersion, and its unnamed categories make one lump.
        if dispersion is not None:
            of_rest = np.delete(concentration * dispersion, alone).sum() / masses
            self._dispersion = np.append(dispersion[alone], of_rest)
        self._named = {name: None if place is None else alone.index(place) for name, place in named.items()}

    def draw(self, draws: int, generator: np.random.Generator) -> dict[str, Floats]:
        """Return each name's draws."""
        shares = share_draws(self.masses, draws, generator, self._dispersion)
        return {
            name: shares @ self.values if at is None else shares[:, at] for name, at in self._named.items()
        }

    def draw_logs(
        self, draws: int, generator: np.random.Generator
    ) -> dict[str, tuple[Floats, Floats | None]]:
        """Return each name's draws, and their logarithms unless they can be negative."""
        logs = log_share_draws(self.masses, draws, generator, self._dispersion)
        shares, value = np.exp(logs), None
        if None in self._named.values() and self.values.min() >= 0:
            value = special.logsumexp(logs, axis=1, b=self.values)
        return {
            name: (shares @ self.values, value) if at is None else (shares[:, at], logs[:, at])
            for name, at in self._named.items()
        }


def expression_draws(node: Node, groups: list[Lumps], draws: int, generator: np.random.Generator) -> Floats:
    """Return draws (draws,) of an expression in the names of independent `groups`."""
    by_logs = any(group.masses.min() < _SAFE_CONCENTRATION for group in groups)
    result = np.empty(draws)
    for span in _blocks(draws, sum(len(group.values) for group in groups)):
        size = span.stop - span.start
        if by_logs:
            both = {name: pair for group in groups for name, pair in group.draw_logs(size, generator).items()}
            result[span] = _evaluate_by_logs(node, both)
        else:
            drawn = (pair for group in groups for pair in group.draw(size, generator).items())
            named: dict[Node, Floats] = {Name(name): values for name, values in drawn}
            result[span] = evaluate(node, named.get)
    return result


def _evaluate_by_logs(node: Node, draws: Mapping[str, tuple[Floats, Floats | None]]) -> Any:
    """Return the value of a tree, from each name's draws and their logarithms.

    With a small concentration, most draws of a share are too small for a float. As zeros they would tie in
    `A > B` and give NaN in `A / B`; as logarithms they do neither.
    """

    def log_of(part: Node) -> Any:
        """Return the logarithm of a part that cannot be negative; None for any other."""
        match part:
            case Name(name):
                return draws[name][1]
            case Constant(float() as number) if number >= 0:
                return np.log(number)
            case Call("sqrt", (base,), ()):
                return log_of(Call("**", (base, Constant(0.5))))
            case Call("**", (base, Constant(float() as power))) if (inner := log_of(base)) is not None:
                return power * inner
            case Call(function, (_, _, *_) as arguments, ()) if function in _JOINS:
                parts = [log_of(argument) for argument in arguments]
                return None if any(part is None for part in parts) else reduce(_JOINS[function], parts)
        return None

    def lookup(part: Node) -> Any:
        match part:
            case Name(name):
                return draws[name][0]
            case Call(function, (argument,), ()) if function in _LOG_BASES:
                return None if (inner := log_of(argument)) is None else inner / _LOG_BASES[function]
            case Call(function, (left, right)) if function in _RELATIONS:
                # A - B > 0 is A > B.
                (plus_left, minus_left), (plus_right, minus_right) = _by_sign(left), _by_sign(right)
                sides = log_of(_sum(plus_left + minus_right)), log_of(_sum(plus_right + minus_left))
                return None if any(side is None for side in sides) else 1.0 * _RELATIONS[function](*sides)
        return None if (logarithm := log_of(part)) is None else np.exp(logarithm)

    with np.errstate(all="ignore"):
        return evaluate(node, lookup)


def _by_sign(node: Node) -> tuple[list[Node], list[Node]]:
    """Return the terms that are added, and those that are subtracted."""
    terms = node.arguments if isinstance(node, Call) and node.function == "+" else (node,)
    subtracted = [term for term in terms if isinstance(term, Call) and term.function == "-"]
    return [term for term in terms if term not in subtracted], [term.arguments[0] for term in subtracted]


def _sum(terms: list[Node]) -> Node:
    return Call("+", tuple(terms)) if len(terms) > 1 else terms[0] if terms else Constant(0.0)
