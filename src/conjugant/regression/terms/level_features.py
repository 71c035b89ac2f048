"""A layout's features recoded so that no level of a factor is the reference.

A prior that is independent across a factor's contrasts singles out the level that they are taken against.
One that is stated on these features does not, so renaming a level changes nothing.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from conjugant.regression.terms.layout import Layout
from conjugant.support.arrays import Floats, Integers

# A product's numeric variables, and the factors whose contrasts it has.
_Part: TypeAlias = tuple[tuple[int, ...], frozenset[int]]


class LevelFeatures(NamedTuple):
    """The m new features are the layout's times `directions` (p, m).

    A factor's L - 1 contrasts become L features, each a level's indicator less 1/L. So each stands for a
    `share` (m,) of a coefficient. `starts` (m,) is the first coefficient of the term that it comes from.
    """

    directions: Floats
    shares: Floats
    starts: Integers


def level_features(layout: Layout) -> LevelFeatures:
    """Return a feature for every level, or cell, of each term. Other features stay as they are."""
    width, start = layout.width, int(layout.design.intercept)
    columns, shares, starts = [np.eye(width, start)], [1.0] * start, [0] * start
    # The directions (p, ...) of each part have an axis for each of its variables, in sorted order.
    parts: dict[_Part, Floats] = {((), frozenset()): layout.constant}
    for term in layout.terms:
        block, count, start = term.block, term.size, term.columns.start
        sizes = [axis.size for axis in term.axes]
        # The first variable varies fastest among a term's coefficients.
        axes = np.eye(width, count, -start).reshape(width, *sizes, order="F")
        axes = axes.transpose(0, *(1 + np.argsort(block.variables)))
        parts |= _split(axes, block.numeric, frozenset(block.factors), set(block.factors) - block.reduced)
        if count:
            features = _indicators(parts, block.numeric, frozenset(), block.factors)
            for factor in block.reduced:
                axis = _axis(factor, *block.variables)
                features = features - features.mean(axis, keepdims=True)
            columns.append(features.reshape(width, -1))
            shares += [count / features[0].size] * features[0].size
            starts += [start] * features[0].size
    return LevelFeatures(np.hstack(columns), np.array(shares), np.array(starts, np.intp))


def _axis(factor: int, *variables: int) -> int:
    return 1 + sum(variable < factor for variable in variables)


def _split(
    block: Floats, numeric: tuple[int, ...], factors: frozenset[int], whole: set[int]
) -> dict[_Part, Floats]:
    """Return a block's parts: a factor that is `whole` spans both its contrasts and its own absence."""
    if not whole:
        return {(numeric, factors): block}
    factor = min(whole)
    axis, rest = _axis(factor, *numeric, *factors), whole - {factor}
    absent = _split(block.sum(axis), numeric, factors - {factor}, rest)
    return absent | _split(np.delete(block, 0, axis), numeric, factors, rest)


def _indicators(
    parts: dict[_Part, Floats], numeric: tuple[int, ...], reduced: frozenset[int], whole: tuple[int, ...]
) -> Floats:
    """Return the directions of a product in which the `whole` factors have their reference levels too."""
    if not whole:
        return parts[numeric, reduced]
    axis = _axis(whole[0], *numeric, *reduced, *whole)
    others = _indicators(parts, numeric, reduced | {whole[0]}, whole[1:])
    reference = _indicators(parts, numeric, reduced, whole[1:]) - others.sum(axis)
    return np.concatenate([np.expand_dims(reference, axis), others], axis)
