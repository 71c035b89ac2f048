"""What several fits have in common, however their formulas spell it. That part keeps a flat prior."""

from collections.abc import Hashable, Iterator
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from conjugant.errors import UndefinedError
from conjugant.linalg import squared_norms
from conjugant.priors import Semiconjugate
from conjugant.regression.posteriors.mixture.solve import stated_coefficients
from conjugant.regression.posteriors.mixture.spectrum import Span, axes_at
from conjugant.regression.public import RegressionFit
from conjugant.regression.terms.structure import CoefficientBlock
from conjugant.regression.terms.variables import without_standardising
from conjugant.support.arrays import Floats

# Statistics of the same rows agree to this share of a column's spread, however the rows were batched.
SAME = 1e-9

# A product of parts of variables, each a level's contrast, a power or the rest of a basis.
Key = frozenset[Hashable]


def signatures(fit: RegressionFit) -> Floats:
    """Return each column's mean, spread, and product with the response (p + 1, 3), in like units."""
    moments = fit.posterior.problem.moments
    products = moments.factor.T @ moments.factor[:, -1] / (moments.spread[-1] or 1)
    return np.column_stack([moments.mean * np.sqrt(moments.weight), moments.spread, products])


def alike(first: Floats, second: Floats) -> Any:
    """Return whether two signatures are those of the same column."""
    allowed = SAME * first[..., 1:2] + 1e-14 * np.abs(first[..., :1])
    return (np.abs(first - second) <= allowed).all(axis=-1)


def shared_directions(fits: list[RegressionFit]) -> list[Floats]:
    """Return for each fit the directions (p, q) among its coefficients that give what all have in common."""
    if any(isinstance(fit.prior, Semiconjugate) for fit in fits):
        return _flat_by_belief(fits)
    constants = [fit.posterior.problem.centering.constant for fit in fits]
    if len({bool(constant.any()) for constant in constants}) > 1:
        raise UndefinedError(
            "A flat intercept in only some fits leaves their odds undefined. Give all an intercept, or "
            "proper priors."
        )
    least = [constant[:, None][:, : int(constant.any())] for constant in constants]
    arrays = any(fit.model.is_matrix for fit in fits)
    parts = [dict(_by_statistics(fit, fits[0]) if arrays else _by_terms(fit)) for fit in fits]
    shared = [key for key in parts[0] if key and all(key in directions for directions in parts)]
    # x:g and scale(x):g are the same only beside g, so a match is kept only if it fits alike in all.
    for keys in (shared, [key for key in shared if len(key) == 1]):
        flats = [
            np.hstack([first, *(directions[key] for key in keys)])
            for first, directions in zip(least, parts, strict=True)
        ]
        if not keys or flats[0].shape[1] > fits[0].statistics.count - 3 or _only_priors_differ(fits, flats):
            break
        left = [_unexplained(fit, flat) for fit, flat in zip(fits, flats, strict=True)]
        if np.allclose(left, left[0], rtol=1e-5, atol=0):
            return flats
    return least


def _only_priors_differ(fits: list[RegressionFit], flats: list[Floats]) -> bool:
    return all(flat.shape[1] == len(flat) for flat in flats) and len({repr(fit.prior) for fit in fits}) > 1


def _unexplained(fit: RegressionFit, flat: Floats) -> float:
    rows = fit.posterior.problem.rows
    return float(
        squared_norms(Span.of(rows[:, :-1], flat, fit.posterior.problem.rounding).residual(rows[:, -1]))
    )


def _by_statistics(fit: RegressionFit, first: RegressionFit) -> Iterator[tuple[Key, Floats]]:
    """Yield the columns that match the `first` fit's in their statistics, since x0 is no name to go by."""
    known = signatures(first)[:-1]
    for column, signature in enumerate(signatures(fit)[:-1], fit.design.intercept):
        if signature[1] and len(matches := np.flatnonzero(alike(known, signature))):
            yield frozenset([int(matches[0])]), axes_at(len(fit.names), [column])


def _by_terms(fit: RegressionFit) -> Iterator[tuple[Key, Floats]]:
    """Yield each block of coefficients split into its smallest parts: x:g is x, and x times g's contrasts."""
    for term in fit.layout.terms:
        for parts in product(*(_parts(fit, term.block, number) for number in term.block.variables)):
            # The first variable varies fastest among a term's coefficients.
            matrices: list[Any] = [matrix for _, matrix in reversed(parts)]
            combinations = reduce(np.kron, matrices)
            directions = np.zeros((fit.layout.width, combinations.shape[1]))
            directions[term.columns] = combinations
            yield frozenset(key for key, _ in parts if key is not None), directions


def _parts(fit: RegressionFit, block: CoefficientBlock, index: int) -> list[tuple[Hashable, Floats]]:
    """Return combinations that span one variable's columns, each under a key. None marks a constant."""
    variable = fit.design.variables[index]
    if variable.factor:
        levels = np.eye(len(fit.layout.levels[index]))
        if index in block.reduced:
            return [(variable.argument, levels[1:, 1:])]
        return [(None, levels.sum(axis=1, keepdims=True)), (variable.argument, levels[:, 1:])]
    # x is part of poly(x, 3) and of spline(x, 5), and a dominant slope must be flat in all of them.
    powers = [np.ones(1)] if variable.basis is None else variable.basis.powers()
    argument, rest = without_standardising(variable.argument), variable.width - len(powers)
    parts: list[tuple[Hashable, Floats]] = [
        ((argument, degree), power[:, None]) for degree, power in enumerate(powers)
    ]
    return (
        [*parts, ((variable.argument, repr(variable.basis)), np.eye(variable.width, rest))] if rest else parts
    )


def _flat_by_belief(fits: list[RegressionFit]) -> list[Floats]:
    """Return each fit's flat directions under `Semiconjugate.on`: the coefficients that it does not name."""
    unnamed = {
        frozenset(fit.names) - {fit.names[index] for index in stated_coefficients(fit.prior, fit.names)}
        for fit in fits
        if isinstance(fit.prior, Semiconjugate)
    }
    flat = unnamed.pop()
    noises = {bool(getattr(fit.prior, "rate", 0)) for fit in fits}
    if unnamed or len(noises) > 1 or not all(flat <= set(fit.names) for fit in fits):
        raise UndefinedError(
            "These fits leave different things flat, so their odds are undefined. State a belief about "
            "each coefficient that they do not share."
        )
    return [np.eye(len(fit.names))[:, [name in flat for name in fit.names]] for fit in fits]
