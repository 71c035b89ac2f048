"""Integrals of smooth positive functions of one variable, each to ten digits of its own size.

An integrand maps nodes (n,) to values (functions, n), so that related integrals share their work.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.polynomial import chebyshev

from conjugant.support.arrays import Booleans, Floats
from conjugant.support.parallel import spans

Integrand: TypeAlias = Callable[[Floats], Floats]

_INTERVALS = 32
_TOLERANCE = 1e-10
_FLOOR = 1e-312
# Past these, what is left is the rounding of the integrand itself, which no splitting removes.
_MOST_ROUNDS = 60
_MOST_PANELS = 2000
_VALUES_AT_ONCE = 2**18

# A lattice's error is the integrand's spectrum at one cycle a step. It falls at least exponentially, so
# this little at this frequency leaves under 1e-11 there.
_PROBE_CYCLES = 0.45
_PROBE_AMPLITUDE = 1e-5
_NEGLIGIBLE_END = 1e-11
# Past this, a lattice is no quicker than panels.
MOST_NODES = 800


@cache
def _rules() -> tuple[Floats, Floats]:
    """Return Clenshaw-Curtis nodes on [0, 1], and weights (nodes, 2) for the integral and for its error."""
    nodes = chebyshev.chebpts2(_INTERVALS + 1)

    def weights_of(points: Floats) -> Floats:
        moments = np.zeros(len(points))
        moments[::2] = 1 / (1 - np.arange(0, len(points), 2) ** 2)
        return np.linalg.solve(chebyshev.chebvander(points, len(points) - 1).T, moments).astype(float)

    weights = np.repeat(weights_of(nodes)[:, None], 2, axis=1)
    weights[::2, 1] -= weights_of(nodes[::2])
    return np.asarray((nodes + 1) / 2, dtype=float), weights


def integrate(integrand: Integrand, marks: Floats, functions: int = 1) -> Floats:
    """Return the integrals (functions,) from the least of `marks` to the greatest.

    Panels run between the marks, and are halved until they agree with a coarser rule. The marks must bring
    some node near each peak. The rule includes a panel's ends, so a step cannot hide between two panels.
    """
    nodes, weights = _rules()

    def measure(starts: Floats, widths: Floats) -> Floats:
        parts = []
        for span in spans(0, len(starts), max(_VALUES_AT_ONCE // (functions * len(nodes)), 1)):
            values = integrand((starts[span, None] + widths[span, None] * nodes).ravel())
            parts.append(values.reshape(functions, -1, len(nodes)) @ weights * widths[span, None])
        return np.concatenate(parts, axis=1)

    edges = np.unique(marks)
    if len(edges) < 2:
        return np.zeros(functions)
    starts, widths = edges[:-1], np.diff(edges)
    panels = measure(starts, widths)
    for _ in range(_MOST_ROUNDS):
        allowed = _TOLERANCE * panels[..., 0].sum(axis=1, keepdims=True) + _FLOOR
        rough = (np.abs(panels[..., 1]) > allowed).any(axis=0)
        if not rough.any() or len(starts) > len(edges) + _MOST_PANELS:
            break
        halves = np.tile(widths[rough] / 2, 2)
        firsts = np.concatenate([starts[rough], starts[rough] + widths[rough] / 2])
        panels = np.concatenate([panels[:, ~rough], measure(firsts, halves)], axis=1)
        starts, widths = np.concatenate([starts[~rough], firsts]), np.concatenate([widths[~rough], halves])
    totals: Floats = panels[..., 0].sum(axis=1)
    return totals


def integrate_evenly(integrand: Integrand, start: float, stop: float, step: float) -> Floats | None:
    """Return the integrals (functions,) on a lattice of this step or half of it; None if neither will do."""
    if stop - start > MOST_NODES * step:
        return None
    values = integrand(points := np.arange(start, stop + step, step))
    if not lattice_suffices(values).all():
        values = np.stack([values, integrand(points + step / 2)], axis=-1).reshape(len(values), -1)
        if not lattice_suffices(values).all():
            return None
        step /= 2
    totals: Floats = step * values.sum(axis=1)
    return totals


def lattice_suffices(values: Floats) -> Booleans:
    """Return whether each sum of `values` (..., n), taken at even steps, is its integral to ten digits.

    For bell-shaped integrands of like width, such a sum needs a tenth of the nodes that panels do.
    """
    totals = values.sum(axis=-1)
    probe = np.abs(values @ np.exp(2j * np.pi * _PROBE_CYCLES * np.arange(values.shape[-1])))
    resolved = probe <= _PROBE_AMPLITUDE * totals + _FLOOR
    covered = values[..., 0] + values[..., -1] <= _NEGLIGIBLE_END * totals + _FLOOR
    return np.asarray(resolved & covered)
