"""Every model, as the leaves of a tree in which each level leaves one term out or takes it in.

A node holds what its model leaves of the correlations of the columns still to come. That shrinks as the
nodes multiply, so a model costs a few operations. A level's two branches go side by side, along the last
axis of its arrays, while those stay in cache. Otherwise they are walked one after the other.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from conjugant.regression.selection.candidates import CandidateTerms
from conjugant.regression.selection.models import NEGLIGIBLE, Explored, Models, Sums, cholesky_rows
from conjugant.regression.selection.scores import Scores
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import spans

MOST_ENUMERATED = 25
_BLOCK_CELLS, _CELLS_TO_SCORE = 2**17, 7
# Added to the size of a model that has a collinear column, or an interaction without its parts.
_BARRED = 2**20


class _Nodes(NamedTuple):
    """N models, numbered on from `first`: what each leaves `unexplained` (m, m, N), with the response last,
    and its numbers of `columns` and of `terms` (N,)."""

    first: int
    unexplained: Floats
    columns: Integers
    terms: Integers


class _Below(NamedTuple):
    """Weighted sums over the leaves below N nodes. With v a model's slopes on the columns to come, and then
    -1: `mean` (m, N) sums v, and `square` (m, m, N) sums vvᵀ and the covariance, whose weight is `spread`."""

    mean: Floats
    square: Floats
    spread: Floats


_Visit: TypeAlias = Callable[[_Nodes], _Below | None]


class _Tree:
    """`bits` (T,) gives each term's place in a model's number."""

    def __init__(self, space: CandidateTerms) -> None:
        self._space, widths = space, np.diff(space.starts)
        # Wide terms go first, where the nodes are few.
        self._order = np.argsort(-widths, kind="stable")
        self._widths = widths[self._order]
        self.bits, self._beside = np.empty(len(widths), np.intp), []
        low, high = 0, len(widths)
        for term, left in zip(self._order, widths.sum() + 1 - np.cumsum(self._widths), strict=True):
            self._beside.append(beside := 2 ** (low + 1) * (left**2 + _CELLS_TO_SCORE) <= _BLOCK_CELLS)
            self.bits[term], low, high = (low, low + 1, high) if beside else (high - 1, low, high - 1)

    def walk(self, visit: _Visit, wanted: Callable[[slice], Any]) -> _Below | None:
        """Visit the leaves, but for runs that are not `wanted`, and sum what they return."""
        starts = self._space.starts
        order = np.concatenate([*(np.arange(starts[term], starts[term + 1]) for term in self._order), [-1]])
        none = np.zeros(1, np.intp)
        root = _Nodes(0, self._space.correlations[np.ix_(order, order)][..., None], none, none)
        if (below := self._descend(root, 0, visit, wanted)) is None:
            return None
        back = np.argsort(order[:-1])
        return _Below(below.mean[back, 0], below.square[back[:, None], back, 0], below.spread)

    def _descend(self, nodes: _Nodes, level: int, visit: _Visit, wanted: Any) -> _Below | None:
        if level == len(self.bits):
            return visit(nodes)
        width, bit = self._widths[level], 1 << int(self.bits[self._order[level]])
        rows, collinear = cholesky_rows(nodes.unexplained, width)
        rest, (orphaned, needed) = nodes.unexplained[width:, width:], self._hierarchy(nodes, level)
        left = np.einsum("pin,pjn->ijn", rows[:, width:], rows[:, width:])
        np.subtract(rest, left, out=left)
        without = _Nodes(nodes.first, rest, nodes.columns + _BARRED * needed, nodes.terms)
        grown = nodes.columns + width
        grown[collinear | orphaned] = _BARRED
        within = _Nodes(nodes.first + bit, left, grown, nodes.terms + 1)

        if self._beside[level]:
            both = (np.concatenate(pair, axis=-1) for pair in zip(without[1:], within[1:], strict=True))
            if (below := self._descend(_Nodes(nodes.first, *both), level + 1, visit, wanted)) is None:
                return None
            first, second = (_Below(*(sums[..., half] for sums in below)) for half in spans(0, 2 * bit, bit))
            return _joined(first, second, rows)
        sides = [
            self._descend(side, level + 1, visit, wanted)
            if side.columns.min() <= self._space.most_columns and wanted(slice(side.first, side.first + bit))
            else None
            for side in (without, within)
        ]
        if not any(sides):
            return None
        nothing = _Below(*(np.broadcast_to(0.0, rest.shape[axis:]) for axis in (1, 0, 2)))
        return _joined(sides[0] or nothing, sides[1] or nothing, rows)

    def _hierarchy(self, nodes: _Nodes, level: int) -> tuple[Any, Any]:
        """Return which nodes lack a part of this level's term, and which have a term that needs it."""
        term, earlier, parts = self._order[level], self._order[:level], self._space.parts
        if parts.shape[1] == 1:
            return False, False
        needed = (1 << self.bits[earlier[(earlier[:, None] == parts[term]).any(axis=1)]]).sum()
        wholes = (1 << self.bits[earlier[(parts[earlier] == term).any(axis=1)]]).sum()
        numbers = nodes.first + np.arange(len(nodes.columns))
        return numbers & needed != needed, numbers & wholes != 0


def _joined(without: _Below, within: _Below, rows: Floats) -> _Below:
    """Return the sums one level up, by back substitution in the term's Cholesky `rows` (w, m, N)."""
    width, size, count = rows.shape
    mean, square = np.empty((size, count)), np.empty((size, size, count))
    mean[width:], square[width:, width:] = within.mean, within.square
    for pivot in reversed(range(width)):
        later, diagonal = slice(pivot + 1, None), rows[pivot, pivot]
        slopes = rows[pivot, later] / -diagonal
        mean[pivot] = np.einsum("jn,jn->n", slopes, mean[later])
        square[pivot, later] = square[later, pivot] = np.einsum("jn,jin->in", slopes, square[later, later])
        square[pivot, pivot] = np.einsum("jn,jn->n", slopes, square[pivot, later])
        square[pivot, pivot] += within.spread / diagonal**2
    mean[width:] += without.mean
    square[width:, width:] += without.square
    return _Below(mean, square, without.spread + within.spread)


@dataclass(frozen=True)
class Enumerated(Explored):
    """A model's number has a bit for each term."""

    tree: _Tree

    def models(self, numbers: Integers) -> Models:
        return (numbers[:, None] >> self.tree.bits & 1).astype(np.uint8)

    def sums(self) -> Sums:
        noises = []

        def visit(leaves: _Nodes) -> _Below:
            weights = self.probabilities[leaves.first : leaves.first + len(leaves.columns)]
            columns = np.where(weights > 0, leaves.columns, 0)
            means = self.scores.shrinkage(columns, leaves.unexplained[0, 0])
            noises.append(np.einsum("n,n->", weights, means.noise))
            return _Below(
                -(weights * means.mean)[None], (weights * means.square)[None, None], weights * means.spread
            )

        below = self.tree.walk(visit, lambda run: self.probabilities[run].max() > NEGLIGIBLE)
        assert below is not None
        return Sums(below.mean, below.square, float(sum(noises)))


def enumerate_all(scores: Scores, log_priors: Floats) -> Enumerated:
    """Return the probability of every model. One whose columns are collinear, or too many, has none."""
    space = scores.space
    tree, weights, tops = _Tree(space), np.zeros(2 ** len(space.terms)), []

    def visit(leaves: _Nodes) -> None:
        possible, run = leaves.columns <= space.most_columns, weights[leaves.first :][: len(leaves.columns)]
        chosen = slice(None) if possible.all() else np.flatnonzero(possible)
        logs = scores.log_bayes_factors(leaves.columns[chosen], leaves.unexplained[0, 0, chosen])
        logs += log_priors[leaves.terms[chosen]]
        tops.append((run, top := logs.max(initial=-np.inf)))
        run[chosen] = np.exp(logs - top)

    tree.walk(visit, lambda run: True)
    highest = max(top for _, top in tops)
    total = sum(run.sum() * np.exp(top - highest) for run, top in tops)
    for run, top in tops:
        run *= np.exp(top - highest) / total
    table = weights.reshape(-1, 2 ** (len(space.terms) // 2))
    by_bit = [
        margin.reshape(-1, 2, 2**bit)[:, 1].sum()
        for margin in (table.sum(axis=0), table.sum(axis=1))
        for bit in range(len(margin).bit_length() - 1)
    ]
    return Enumerated(scores, np.minimum(by_bit, 1.0)[tree.bits], weights, tree)
