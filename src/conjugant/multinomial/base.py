"""What polls and tests share: a Dirichlet for each group's counts."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from conjugant.errors import DataError, UndefinedError
from conjugant.fit import Fit, Provenance, whole
from conjugant.multinomial.columns import Columns, Words
from conjugant.multinomial.names import added, in_crossed_order, with_categories
from conjugant.multinomial.posterior import (
    Posterior,
    as_dirichlet,
    log_normaliser,
    named_by,
    prior_concentration,
)
from conjugant.multinomial.prediction import BetaBinomial, trial_count
from conjugant.multinomial.statistics import Gathered
from conjugant.multinomial.survey import effective_counts
from conjugant.multinomial.unknowns import Place
from conjugant.priors import Dirichlet, Prior
from conjugant.statistics import Counts
from conjugant.support import limits
from conjugant.support.arrays import Floats, read_only
from conjugant.support.storage import Record
from conjugant.tables import respelling

if TYPE_CHECKING:
    import pandas as pd

# Of one group, with the prior's. Further on, SciPy's incomplete Beta function can give NaN.
_LARGEST_TOTAL = 10**16


@dataclass(frozen=True)
class Seen:
    """The `counts` so far, the `columns` that they were in, and the counts `earlier` than the last update."""

    counts: Counts
    columns: Columns
    earlier: Counts | None = None

    def to_record(self) -> Record:
        """As plain data and arrays."""
        earlier = self.earlier and self.earlier.to_record()
        return {"statistics": self.counts.to_record(), "columns": vars(self.columns), "earlier": earlier}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The inverse of `to_record`."""
        earlier = Counts.from_record(record["earlier"]) if record["earlier"] else None
        return cls(Counts.from_record(record["statistics"]), Columns.from_record(record["columns"]), earlier)


class DirichletFit(Fit):
    """Counts by group and category, with a Dirichlet prior for each group.

    `statistics` holds just what was seen. `tally` adds a zero for each category that is only named.
    """

    words: ClassVar[Words]
    # What the two levels of an index are called.
    levels: ClassVar[tuple[str, str]] = ("group", "category")
    prior: Dirichlet

    def __init__(self, prior: Prior, seen: Seen, provenance: Provenance) -> None:
        self.prior, self.seen, self.provenance = as_dirichlet(prior), seen, provenance
        self.statistics = seen.counts
        self.tally = with_categories(seen.counts, self._named_categories())
        if len(seen.columns.groups) > 1:
            self.tally = in_crossed_order(self.tally)
        if not self.tally.table.size:
            raise DataError(f"There is nothing to count: {provenance.rows_text(0)}.")
        if self.words.group is None and self.tally.groups != ("",):
            raise DataError("These counts have groups.")
        self.prior_concentration = self._prior_concentration()
        self.concentration: Floats = read_only(effective_counts(self.tally) + self.prior_concentration)
        limits.enforce(self.concentration.sum(axis=1).max(), _LARGEST_TOTAL, "The total of the counts")
        self.posterior = Posterior(self.concentration if self.words.group else self.concentration[0])

    def _named_categories(self) -> list[str]:
        return named_by(self.prior)

    def _prior_concentration(self) -> Floats:
        """(k,), or (groups, k) where each group has its own."""
        return prior_concentration(self.prior, self.tally.categories)

    @property
    def without_evidence(self) -> str | None:
        """Why the fit has no evidence, or None if it has."""
        if self.tally.weights is None:
            return None
        return "Weighted answers have no likelihood, so a weighted poll has no evidence."

    @abstractmethod
    def _with(self, seen: Seen, provenance: Provenance) -> Self:
        """A fit like this one, to other counts."""

    @property
    def rows(self) -> float:
        return whole(self.tally.table.sum())

    @property
    def counts(self) -> "pd.Series[Any]":
        """How often each category was seen, whatever the rows' weights."""
        import pandas as pd

        return pd.Series(whole_numbers(self.tally.table.ravel()), index=self._index(), name="count")

    @property
    def log_evidence(self) -> float:
        """The log probability of the answers in the order they came, so with no multinomial coefficient."""
        if self.without_evidence:
            raise UndefinedError(self.without_evidence)
        return float((log_normaliser(self.concentration) - log_normaliser(self.prior_concentration)).sum())

    def _index(self) -> "pd.Index[Any]":
        import pandas as pd

        if self.words.group is None:
            return pd.Index(self.tally.categories, name=self.levels[1])
        # `from_product` would sort the levels, and `unstack` would then lose their order.
        codes = np.indices(self.concentration.shape).reshape(2, -1)
        return pd.MultiIndex([self.tally.groups, self.tally.categories], list(codes), names=self.levels)

    @cached_property
    def share_places(self) -> dict[str, Place]:
        """Each share's name in expressions, `A` or `A[north]`, and its (group, category)."""
        return {
            f"{category}[{group}]" if group else category: (row, column)
            for row, group in enumerate(self.tally.groups)
            for column, category in enumerate(self.tally.categories)
        }

    def predictive(self, n: int) -> BetaBinomial:
        """The distributions behind `predict`, with `cdf`, `sf` and the rest: one for each of its rows."""
        if len(self.tally.categories) == 1:
            raise UndefinedError(
                f"Only {self.tally.categories[0]!r} has been seen, so nothing says what else could come. "
                "Update the fit with a count of 0 for the other possible answers."
            )
        return BetaBinomial(trial_count(n), self.posterior.betas())

    def predict(self, n: int, level: float = 0.95) -> "pd.DataFrame":
        """Each category's count among the next `n` observations of each group: `mean, sd, lower, upper`.

        The ends are whole numbers, and the interval between them holds at least `level`.
        """
        import pandas as pd

        columns = self.predictive(n).summary(level)
        columns |= {end: columns[end].astype(np.int64) for end in ("lower", "upper")}
        return pd.DataFrame(columns, index=self._index())

    def _updated(self, gathered: Gathered, again: bool) -> Self:
        counts, provenance, columns = gathered
        fit = self._with_more(counts, columns, self.provenance.merge(provenance, again))
        provenance.warn_of_dropped()
        return fit

    def _merged(self, other: Self, provenance: Provenance) -> Self:
        counts, columns, respell = other.statistics, other.seen.columns, respelling(self.schema, other.schema)
        if columns.category:
            changes = respell(columns.category, counts.categories, self.statistics.categories)
            counts = replace(counts, categories=tuple(changes.get(name, name) for name in counts.categories))
        if len(columns.groups) == 1:
            changes = respell(columns.groups[0], counts.groups, self.statistics.groups)
            counts = replace(counts, groups=tuple(changes.get(name, name) for name in counts.groups))
        return self._with_more(counts, columns, provenance)

    def _with_more(self, counts: Counts, columns: Columns, provenance: Provenance) -> Self:
        habit = self.seen.columns if self.seen.columns.named else columns
        return self._with(Seen(added(self.statistics, counts), habit, self.statistics), provenance)

    def before_last_update(self) -> Self:
        """The fit before the last `update` or `merge`, under today's categories; or else the prior alone."""
        now = self.statistics
        earlier = (self.seen.earlier or Counts.empty()).laid_out(now.groups, now.categories)
        return self._with(
            Seen(replace(now, table=earlier.table, weights=earlier.weights), self.seen.columns), Provenance()
        )

    def _holds_rows(self) -> bool:
        # A count of one, taken from a table, is that row.
        return bool(self.seen.columns.named) and bool((self.statistics.table == 1).any())

    def to_record(self) -> Record:
        return self.seen.to_record()


def whole_numbers(counts: Floats) -> Any:
    """Counts as integers, unless some are fractions."""
    integers = counts.astype(np.int64)
    return integers if (integers == counts).all() else counts.copy()
