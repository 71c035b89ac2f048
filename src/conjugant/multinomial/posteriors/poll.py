"""The posterior of a poll, from its counts and a prior."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from conjugant.errors import DataError
from conjugant.multinomial.posteriors.dirichlet import DirichletShares, named_by, prior_concentration
from conjugant.multinomial.posteriors.moments import imputation_inflation
from conjugant.multinomial.posteriors.questions import ShareScope
from conjugant.multinomial.posteriors.survey import dispersions, effective_counts
from conjugant.multinomial.statistics.counts import Counts, whole_numbers
from conjugant.multinomial.statistics.history import CountHistory
from conjugant.priors import Dirichlet
from conjugant.support.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd


class Poll:
    """The `shares` of each group. `tally` has the counts, with a zero for a category that is only named."""

    def __init__(self, prior: Dirichlet, history: CountHistory) -> None:
        self.prior, self.history, self.columns = prior, history, history.columns
        self.tally = history.counts.with_categories(named_by(prior))
        if not self.tally.table.size:
            raise DataError("There is nothing to count.")
        self._prior_masses = prior_concentration(prior, self.tally.categories)
        self.shares = self.shares_by(None)

    def shares_by(self, columns: list[int] | None) -> DirichletShares:
        """Return the shares within the groups that some of the grouping `columns` make, or all of them."""

        def grouped(counts: Counts) -> Counts:
            return counts if columns is None else counts.by_columns(columns)

        tally, prior = grouped(self.tally), self._prior_masses
        masses = effective_counts(tally) + prior
        dispersion = None if tally.weights is None else dispersions(tally.weights, prior)
        shares = DirichletShares(tally, prior, masses, dispersion)
        if len(self.history.copies) == 1:
            return shares
        copies = (copy for copy in self.history.reduced if isinstance(copy, Counts))
        tables = (grouped(copy.laid_out(self.tally.groups, tally.categories)) for copy in copies)
        estimates = np.array(list(map(effective_counts, tables))) + prior
        variances = shares.betas().var().reshape(masses.shape)
        inflation = imputation_inflation(estimates / estimates.sum(axis=2, keepdims=True), variances)
        return DirichletShares(
            tally, prior, masses, inflation if dispersion is None else inflation * dispersion
        )

    @property
    def without_evidence(self) -> str | None:
        """Why the poll has no evidence, or None if it has."""
        if self.tally.weights is not None:
            return "Weighted answers have no likelihood, so a weighted poll has no evidence."
        return self.history.without_likelihood

    def effective_sizes(self) -> Floats:
        """Return how many equally weighted answers each group (groups,) is worth."""
        sizes: Floats = effective_counts(self.tally).sum(axis=1)
        return sizes

    def summary(self, level: float, most: int | None = None) -> "pd.DataFrame":
        """Return the table of the shares, or its first `most` rows."""
        import pandas as pd

        columns = self.shares.marginals(most).summary(level)
        columns["count"] = whole_numbers(self.tally.table.ravel()[:most])
        return pd.DataFrame(columns, index=self.shares.index(most))

    def scope(self) -> ShareScope:
        """Return what expressions can name."""
        return ShareScope("share" if self.shares.is_grouped else "category", self.shares.places, self.shares)

    def before(self, earlier: "Poll | None") -> "Poll":
        """Return an `earlier` poll, or else this one before its last update, with all of today's names."""
        counts = earlier.history.counts if earlier else self.history.earlier
        nothing = replace(self.tally, table=np.zeros(self.tally.table.shape), weights=None)
        counts = nothing.merge(counts) if isinstance(counts, Counts) else nothing
        return Poll(earlier.prior if earlier else self.prior, CountHistory((counts,), self.columns))
