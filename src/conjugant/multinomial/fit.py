"""The shares of categories, overall or by group."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.distributions.largest import largest_share
from conjugant.fit import Provenance, draw_count
from conjugant.multinomial.base import DirichletFit, Seen, whole_numbers
from conjugant.multinomial.columns import Columns, Words
from conjugant.multinomial.description import describe_shares
from conjugant.multinomial.draws import share_draws
from conjugant.multinomial.export import account_of_shares, trace_of_shares
from conjugant.multinomial.names import position_of
from conjugant.multinomial.statistics import gather
from conjugant.multinomial.survey import effective_sizes
from conjugant.multinomial.unknowns import Shares
from conjugant.presentation.export import ReportContent, Trace
from conjugant.presentation.printing import Description
from conjugant.priors import Prior
from conjugant.rows.weighting import Missing
from conjugant.statistics import Counts
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record

if TYPE_CHECKING:
    import pandas as pd


class CountsFit(DirichletFit):
    """The shares of some categories. Plots: "shares", "intervals", "difference" and "update"."""

    family = "counts"
    words = Words("column", None)

    @property
    def categories(self) -> list[str]:
        """The categories' names, in the order of `posterior.concentration`."""
        return list(self.tally.categories)

    @property
    def effective_size(self) -> Any:
        """How many equally weighted answers the poll is worth: a number, or a Series by group."""
        import pandas as pd

        sizes = effective_sizes(self.tally)
        if self.words.group is None:
            return float(sizes[0])
        return pd.Series(sizes, pd.Index(self.tally.groups, name="group"), name="effective_size")

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """For each category's share: `mean, sd, lower, upper`, and its `count` of rows, unweighted."""
        import pandas as pd

        columns = self.posterior.marginals().summary(level)
        return pd.DataFrame(columns | {"count": whole_numbers(self.tally.table.ravel())}, index=self._index())

    def prob_best(self) -> "pd.Series[float]":
        """The probability that each category has the largest share of its group. Nothing is simulated."""
        import pandas as pd

        return pd.Series(largest_share(self.concentration).ravel(), index=self._index(), name="prob_best")

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint draws of the shares, with a column for each row of `summary`."""
        import pandas as pd

        shares = share_draws(self.concentration, draw_count(n, self.concentration.size), generator_from(rng))
        return pd.DataFrame(shares.reshape(n, self.concentration.size), columns=self._index())

    def update(
        self,
        data: Any,
        column: str | None = None,
        *,
        count: str | None = None,
        by: str | Sequence[str] | None = None,
        weights: Any = None,
        missing: Missing | None = None,
        again: bool = False,
    ) -> Self:
        """The fit to the counts so far and these too: a tally or a table, which may bring new categories.

        A table's columns are those of the first table, unless named. A file already in the fit is refused,
        unless `again`.
        """
        given = Columns(column, by, count, missing or self.seen.columns.missing)
        return self._updated(gather(data, given, self.words, again, self, weights=weights), again)

    def _with(self, seen: Seen, provenance: Provenance) -> Self:
        return type(self)(self.prior, seen, provenance)

    def describe(self, level: float = 0.95) -> Description:
        return describe_shares(self, level)

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        return cls(prior, Seen.from_record(record), provenance)

    def _unknowns(self) -> Shares:
        noun = "share" if self.words.group else "category"
        return Shares(noun, self.share_places, self.concentration)

    def _account(self, description: Description, data: Any) -> ReportContent:
        return account_of_shares(self, description)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        return trace_of_shares(self, data, draws, generator)

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.multinomial.plots import SHARE_PLOTS

        return SHARE_PLOTS


class GroupedCountsFit(CountsFit):
    """Independent shares in each group. `fit["north"]` is one group's fit; expressions say `A[north]`."""

    family = "grouped counts"
    words = Words("column", "by")

    @property
    def groups(self) -> list[str]:
        """The groups' names."""
        return list(self.tally.groups)

    def __getitem__(self, group: Any) -> CountsFit:
        name = self.tally.groups[position_of("group", group, self.tally.groups)]

        def alone(counts: Counts) -> Counts:
            chosen = counts.only([name] if name in counts.groups else [], counts.categories)
            return replace(chosen.laid_out([name], counts.categories), groups=("",), group_order=())

        earlier = self.seen.earlier and alone(self.seen.earlier)
        seen = Seen(alone(self.statistics), replace(self.seen.columns, group=None), earlier)
        return CountsFit(self.prior, seen, Provenance(schema=self.schema))

    def __iter__(self) -> Iterator[str]:
        return iter(self.tally.groups)
