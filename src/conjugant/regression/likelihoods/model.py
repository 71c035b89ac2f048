"""A model with another likelihood, and its rows: what the formula and the prior say, as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from conjugant.linalg import sparse_rows
from conjugant.regression.likelihoods.density import Density, HeldRows, Quadratic
from conjugant.regression.likelihoods.families import Likelihood, Outcomes
from conjugant.regression.likelihoods.penalties import NO_PENALTY, Penalty
from conjugant.regression.terms import Features
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers, rows_of


class ResponseRows(NamedTuple):
    """n rows: their `features` with any offset and levels, and their `outcomes`."""

    features: Features
    outcomes: Outcomes

    def take(self, rows: Any) -> "ResponseRows":
        """Return some of the rows."""
        return ResponseRows(self.features.take(rows), self.outcomes.take(rows))

    def repeated(self, times: Floats) -> "ResponseRows":
        """Return the rows with their frequencies multiplied by `times` (n,)."""
        return self._replace(outcomes=replace(self.outcomes, frequencies=self.outcomes.frequencies * times))


@dataclass(frozen=True, eq=False)
class GeneralizedModel:
    """The coefficients of the features are `basis` (p, a) times the first a of the border.

    Its columns are `fixed` ones, of which the first `flat` take the default prior, and then those of each of
    the `smooths`. The border goes on with the effects of the `groupings`, on the working columns that their
    `codings` give. A given normal `prior` is on the fixed coefficients.
    """

    likelihood: Likelihood
    basis: Floats
    flat: int
    fixed: int
    smooths: tuple[Penalty, ...] = ()
    groupings: tuple[Penalty, ...] = ()
    codings: tuple[Floats, ...] = ()
    prior: Quadratic | None = None

    @property
    def width(self) -> int:
        """The number of coefficients, those of every level included."""
        return int(self.basis.shape[1]) + sum(grouping.levels * grouping.width for grouping in self.groupings)

    def largest_grouping(self) -> int | None:
        """Return the number of the grouping with the most effects, if there is any."""
        sizes = [grouping.levels * grouping.width for grouping in self.groupings]
        return int(np.argmax(sizes)) if sizes else None

    def memberships(self, rows: ResponseRows) -> list[tuple[Integers, Floats]]:
        """Return for each grouping the rows' levels (n,), and their working columns (n, k)."""
        effects = zip(rows.features.effects.values(), self.codings, strict=True)
        return [(codes, values @ coding) for (codes, values), coding in effects]

    def level_columns(
        self, memberships: Sequence[tuple[Integers, Floats]], skipped: int | None = None
    ) -> Any:
        """Return the columns of the groupings' effects as a CSR matrix, without any `skipped` grouping."""
        places, entries, width = [], [], 0
        for number, (grouping, (codes, columns)) in enumerate(zip(self.groupings, memberships, strict=True)):
            if number != skipped:
                places.append(width + codes[:, None] * grouping.width + np.arange(grouping.width))
                entries.append(columns)
                width += grouping.levels * grouping.width
        return sparse_rows(np.hstack(entries), np.hstack(places), width)

    def target(
        self, batches: Sequence[ResponseRows], folded: Quadratic | None = None, leaf: int | None = None
    ) -> Density:
        """Return the posterior given these rows and any `folded` ones. Grouping `leaf` has the leaves."""
        count = sum(len(batch.features) for batch in batches)
        limits.enforce(
            count * (self.basis.shape[1] + 10),
            limits.SAMPLED_ROW_CELLS,
            "The size of the rows that the sampler must hold",
            "Combine equal rows with frequencies= or trials=, or use fewer rows or features.",
        )
        dense = np.hstack([batch.features.products(self.basis) for batch in batches])
        offset = _joined(batches, [rows.features.offset for rows in batches])
        fields = (
            [getattr(rows.outcomes, name) for rows in batches] for name in ("values", "trials", "frequencies")
        )
        outcomes = Outcomes(*(_joined(batches, parts) for parts in fields))
        by_grouping = zip(*map(self.memberships, batches), strict=True)
        memberships = [
            (np.concatenate([codes for codes, _ in parts]), np.concatenate([columns for _, columns in parts]))
            for parts in by_grouping
        ]
        others = tuple(grouping for number, grouping in enumerate(self.groupings) if number != leaf)
        sparse = self.level_columns(memberships, leaf) if others else None
        if leaf is None:
            rows = HeldRows(outcomes, offset, dense, sparse, np.array([count]), np.zeros((0, count)))
            leaves, places = NO_PENALTY, np.zeros(0, np.intp)
        else:
            (codes, columns), leaves = memberships[leaf], self.groupings[leaf]
            # With leaves of equal size side by side, the processor foresees where each one's rows end.
            places = np.bincount(codes).argsort(kind="stable").argsort()
            order = np.argsort(codes := places[codes], kind="stable")
            sorted_rows = outcomes.take(order), rows_of(offset, order), dense.take(order, axis=1)
            slopes = np.ascontiguousarray(columns[order].T)
            rows = HeldRows(
                *sorted_rows, None if sparse is None else sparse[order], np.bincount(codes), slopes
            )

        width = self.width - leaves.levels * leaves.width
        limits.enforce(
            width,
            limits.SAMPLED_COEFFICIENTS,
            "The number of coefficients, apart from the largest grouping's,",
        )
        prior = self.prior and _padded(self.prior, width + len(self.likelihood.parameter_names))
        quadratic = folded.plus(prior) if folded else prior
        penalties = (*self.smooths, *others)
        return Density(
            self.likelihood, rows, rows.outcomes, self.flat, self.fixed, penalties, leaves, quadratic, places
        )


def _joined(batches: Sequence[ResponseRows], parts: Sequence[Any]) -> Any:
    """Return the batches' arrays end to end, or the one number that stands for all of them."""
    if not any(map(np.ndim, parts)):
        return parts[0]
    sizes = (len(batch.features) for batch in batches)
    return np.concatenate([np.broadcast_to(part, size) for part, size in zip(parts, sizes, strict=True)])


def _padded(quadratic: Quadratic, width: int) -> Quadratic:
    return Quadratic(*(np.pad(part, (0, width - len(part))) for part in quadratic))
