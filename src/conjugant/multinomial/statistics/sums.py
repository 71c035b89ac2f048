"""Sums of the powers of units' numbers, up to the fourth: all that a rate or an adjusted test needs.

A unit's vector is [1, outcome, exposure, covariates] less a shift. A group keeps a square root of the
cross-products of that vector's pairwise products, so any weighted sum of the columns has four known moments.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from conjugant.linalg import triangular_factor
from conjugant.multinomial.statistics.counts import IDENTIFIERS, Counts, check_size
from conjugant.multinomial.statistics.names import GroupKeys, positions_among
from conjugant.statistics import Moments
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, spans
from conjugant.tables import number_labels

# Fourth powers of anything larger could overflow.
LARGEST_AMOUNT = 1e60
# Up to this many distinct outcomes are counted too, so that the test is that of a row for each unit.
_MOST_COUNTED = 20_000
_BLOCK_ROWS = 2**14


class Covariate(NamedTuple):
    """One column of the adjustment: a `column`'s number, or with a `level`, 1 for the units that have it."""

    column: str
    level: str = ""


def check_covariates(groups: int, covariates: int) -> None:
    """Refuse sums past the limits, before they are made."""
    limits.enforce(covariates, limits.COVARIATES, "The number of covariates and their levels", IDENTIFIERS)
    cells = groups * ((covariates + 3) * (covariates + 4) // 2) ** 2
    limits.enforce(cells, limits.GROUP_CELLS, "The size of the sums", "Use fewer segments or covariates.")


def products_under(change: Floats) -> Floats:
    """Return the matrix (old pairs, new pairs) that gives the pairwise products of `change @ vector`."""
    left, right = (change[rows] for rows in np.triu_indices(len(change)))
    first, second = np.triu_indices(change.shape[1])
    crossed = np.where(first == second, 0, left[:, second] * right[:, first])
    matrix: Floats = (left[:, first] * right[:, second] + crossed).T
    return matrix


def stacked(roots: Sequence[Floats]) -> Floats:
    """Return one square root for the units of several. Products that are always zero cost nothing."""
    if len(roots) == 1:
        return roots[0]
    rows = np.concatenate(roots)
    is_live = rows.any(axis=0)
    return _among_zeros(triangular_factor(rows[:, is_live]), is_live)


def _among_zeros(factor: Floats, is_live: Any) -> Floats:
    root = np.zeros((len(factor), len(is_live)))
    root[:, is_live] = factor
    return root


def _root_of(vectors: Floats) -> Floats:
    """Return the square root for some units' `vectors` (width, n). Two levels of a factor never meet."""
    first, second = np.triu_indices(len(vectors))
    sizes = np.abs(vectors)
    is_live = (sizes @ sizes.T)[first, second] > 0
    return _among_zeros(triangular_factor((vectors[first[is_live]] * vectors[second[is_live]]).T), is_live)


@dataclass(frozen=True, eq=False)
class PowerSums:
    """For each of the `groups`, its number of units in `sizes`, and a square root (r, pairs) in `roots`.

    `shift` has a number for the outcome, for any exposure, and for each of the `covariates`. `outcomes`
    counts the units by their outcome, while nothing else can change the answer and the outcomes are few
    enough.
    """

    groups: GroupKeys
    sizes: Floats
    roots: tuple[Floats, ...]
    shift: Floats
    covariates: tuple[Covariate, ...]
    outcomes: Counts | None = None

    @classmethod
    def of(
        cls,
        groups: GroupKeys,
        places: Integers,
        amounts: Sequence[Floats],
        covariates: Mapping[Covariate, Any],
    ) -> "PowerSums":
        """Reduce some units, given each one's place (n,) among the groups. Groups with none are kept."""
        columns = [*amounts, *covariates.values()]
        # An indicator is not shifted, so that most of its products stay zero.
        shift = np.array(
            [column.mean() if column.dtype != bool and len(places) else 0.0 for column in columns]
        )
        sizes = np.bincount(places, minlength=len(groups))
        order = np.argsort(places.astype(np.min_scalar_type(len(groups))), kind="stable")
        ends = np.cumsum(sizes).tolist()
        blocks = [spans(end - size, end, _BLOCK_ROWS) for end, size in zip(ends, sizes.tolist(), strict=True)]

        def reduce_block(block: slice) -> Floats:
            vectors = np.ones((len(columns) + 1, block.stop - block.start))
            for row, column, centre in zip(vectors[1:], columns, shift, strict=True):
                np.subtract(column[order[block]], centre, out=row)
            return _root_of(vectors)

        parts = iter(in_threads(reduce_block, [block for group in blocks for block in group]))
        empty = _no_root(len(columns) + 1)
        roots = tuple(stacked([empty, *(next(parts) for _ in group)]) for group in blocks)
        sums = cls(groups, sizes.astype(float), roots, shift, tuple(covariates))
        if sums._needs_only_outcomes() and len(np.unique(amounts[0])) <= _MOST_COUNTED:
            return replace(sums, outcomes=_counted(groups, places, amounts[0]))
        return sums

    @property
    def amounts(self) -> int:
        """1 for an outcome alone, and 2 with an exposure."""
        return len(self.shift) - len(self.covariates)

    def total(self) -> Floats:
        """Return the square root for all the units."""
        return stacked([_no_root(len(self.shift) + 1), *self.roots])

    def moments(self, root: Floats) -> Moments:
        """Return the means and cross-products of the columns, for the units behind a `root`."""
        return Moments.from_root(triangular_factor(root[:, : len(self.shift) + 1]), self.shift)

    def _needs_only_outcomes(self) -> bool:
        if self.amounts > 1 or not self.sizes.any():
            return self.amounts == 1
        moments = self.moments(self.total())
        varies = moments.spread > moments.rounding()[1:]
        return not (varies[0] and varies[1:].any())

    def with_groups(self, groups: GroupKeys) -> "PowerSums":
        """Return the same sums, with new labels for their groups."""
        return replace(self, groups=groups, outcomes=self.outcomes and replace(self.outcomes, groups=groups))

    def _regrouped(self, groups: GroupKeys, places: Integers, roots: Sequence[Floats], sizes: Floats) -> Self:
        members = [[_no_root(len(self.shift) + 1)] for _ in groups.keys]
        for place, root in zip(places.tolist(), roots, strict=True):
            members[place].append(root)
        totals = np.bincount(places, sizes, len(groups)).astype(float)
        return replace(self, groups=groups, sizes=totals, roots=tuple(map(stacked, members)), outcomes=None)

    def by_columns(self, columns: Sequence[int]) -> "PowerSums":
        """Sum over every grouping column but these."""
        coarser = self._regrouped(*self.groups.by_columns(columns), self.roots, self.sizes)
        return replace(coarser, outcomes=self.outcomes and self.outcomes.by_columns(columns).in_order())

    def divided(self, divisor: float) -> "PowerSums":
        """Return the sums as if each unit were so many times fewer."""
        roots, outcomes = (root / divisor**0.5 for root in self.roots), self.outcomes
        return replace(
            self,
            sizes=self.sizes / divisor,
            roots=tuple(roots),
            outcomes=outcomes and outcomes.divided(divisor),
        )

    def _roots_under(self, shift: Floats, covariates: Sequence[Covariate]) -> list[Floats]:
        """Return the roots about another `shift`, with these covariates. Those that it lacks are zero."""
        places = [*range(self.amounts), *(positions_among(self.covariates, covariates) + self.amounts)]
        rows = np.array(places) + 1
        change = np.zeros((len(shift) + 1, len(self.shift) + 1))
        change[:, 0] = [1, *-shift]
        change[rows, 0] += self.shift
        change[rows, range(1, len(rows) + 1)] = 1
        matrix = products_under(change)
        return [root @ matrix for root in self.roots]

    def merge(self, other: "PowerSums") -> "PowerSums":
        """Return the sums for the units of both. A level that only one has had is zero in the other."""
        groups = self.groups.merge(other.groups)
        covariates = tuple(dict.fromkeys(self.covariates + other.covariates))
        check_covariates(len(groups), len(covariates))
        # The shift of the larger part is the nearer to the mean. Every part has all the numeric columns.
        larger = max(self, other, key=lambda part: part.sizes.sum())
        centres = np.append(larger.shift[self.amounts :], 0)[positions_among(covariates, larger.covariates)]
        shift = np.append(larger.shift[: self.amounts], centres)
        roots = [*self._roots_under(shift, covariates), *other._roots_under(shift, covariates)]
        places = positions_among(self.groups.keys + other.groups.keys, groups.keys)
        merged = replace(self, shift=shift, covariates=covariates)
        merged = merged._regrouped(groups, places, roots, np.append(self.sizes, other.sizes))
        if self.outcomes and other.outcomes and merged._needs_only_outcomes():
            outcomes = self.outcomes.merge(other.outcomes)
            return replace(merged, outcomes=outcomes if len(outcomes.categories) <= _MOST_COUNTED else None)
        return merged

    def holds_rows(self) -> bool:
        """Say whether a group, or a level within one, has so few units that its sums give them away."""
        if self.outcomes and (self.outcomes.table == 1).any():
            return True
        indicators = [
            1 + self.amounts + at for at, covariate in enumerate(self.covariates) if covariate.level
        ]
        numbers = len(self.shift) - len(indicators)
        sizes = np.array([root[:, 0] @ root[:, [0, *indicators]] for root in self.roots]).round()
        return bool(((sizes > 0) & (sizes <= (numbers + 1) * (numbers + 2) // 2 + 1)).any())

    def to_record(self) -> dict[str, Any]:
        """Return the sums as plain data and arrays."""
        outcomes = self.outcomes and self.outcomes.to_record()
        return {**vars(self), "groups": self.groups.to_record(), "outcomes": outcomes}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_record`."""
        sizes, shift, *roots = (
            np.asarray(part, float) for part in (record["sizes"], record["shift"], *record["roots"])
        )
        covariates = tuple(Covariate(*map(str, names)) for names in record["covariates"])
        outcomes = Counts.from_record(record["outcomes"]) if record["outcomes"] else None
        sums = cls(GroupKeys.from_record(record["groups"]), sizes, tuple(roots), shift, covariates, outcomes)
        check_covariates(len(roots), len(covariates))
        if not (
            sums.amounts in (1, 2)
            and sizes.shape == (len(sums.groups),)
            and (np.abs(shift) <= LARGEST_AMOUNT**1.2).all()
            and all(root.shape[1:] == _no_root(len(shift) + 1).shape[1:] for root in roots)
            and all((np.abs(root) <= LARGEST_AMOUNT**2.4).all() for root in roots)
            and np.allclose([root[:, 0] @ root[:, 0] for root in roots], sizes)
        ):
            raise ValueError("its sums are inconsistent")
        return sums


def _no_root(width: int) -> Floats:
    return np.zeros((0, width * (width + 1) // 2))


def _counted(groups: GroupKeys, places: Integers, outcomes: Floats) -> Counts:
    labels = number_labels(outcomes + 0.0, "number")
    shape = len(groups), len(labels.levels)
    check_size(*shape)
    table = np.bincount(places * shape[1] + labels.codes, minlength=shape[0] * shape[1])
    return Counts(groups, labels.levels, table.reshape(shape).astype(float))
