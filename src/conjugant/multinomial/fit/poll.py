"""The shares of categories, overall or by group."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.errors import DataError
from conjugant.fit import draw_count
from conjugant.multinomial.fit.base import DirichletFit, plots_of_fits
from conjugant.multinomial.posteriors.dirichlet import DirichletShares, as_dirichlet
from conjugant.multinomial.posteriors.draws import share_draws
from conjugant.multinomial.posteriors.poll import Poll
from conjugant.multinomial.statistics.columns import CountColumns, OptionNames, as_names
from conjugant.multinomial.statistics.counts import Counts
from conjugant.multinomial.statistics.history import CountHistory
from conjugant.multinomial.statistics.names import UNGROUPED
from conjugant.multinomial.views.crosstab import Shown, crosstab
from conjugant.multinomial.views.description import describe_poll
from conjugant.multinomial.views.report import poll_report
from conjugant.multinomial.views.traces import trace_of_shares
from conjugant.presentation.export import ReportContent, Trace
from conjugant.presentation.printing import Description, as_html, as_text
from conjugant.presentation.printing.text import MOST_ROWS
from conjugant.priors import Prior
from conjugant.provenance import Provenance
from conjugant.rows.weighting import Missing
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record
from conjugant.tables import write_table

if TYPE_CHECKING:
    import pandas as pd


class CountsFit(DirichletFit):
    """The shares of some categories. Plots: "shares", "intervals", "difference" and "update"."""

    family = "counts"
    option_names = OptionNames("column", None)
    _model: Poll

    def __init__(self, prior: Prior, history: CountHistory, provenance: Provenance) -> None:
        self.prior, self.provenance = as_dirichlet(prior), provenance
        self._model = Poll(self.prior, history)
        self.posterior = self._model.shares
        if self.posterior.is_grouped != (self.option_names.group is not None):
            raise DataError("The groups of these counts do not suit this kind of fit.")

    def _with(self, history: CountHistory, provenance: Provenance) -> Self:
        return type(self)(self.prior, history, provenance)

    def _shares(self) -> DirichletShares:
        return self.posterior

    def _known_outcomes(self) -> tuple[Sequence[str], Mapping[str, float]]:
        return self._model.tally.categories, {}

    @property
    def categories(self) -> list[str]:
        """The categories' names, in the order of `posterior.concentration`."""
        return list(self._model.tally.categories)

    @property
    def effective_size(self) -> Any:
        """How many unweighted answers the poll is worth, by Kish: a number, or a Series by group."""
        import pandas as pd

        sizes = self._model.effective_sizes()
        if not self.posterior.is_grouped:
            return float(sizes[0])
        return pd.Series(sizes, pd.Index(self._model.tally.groups.names, name="group"), name="effective_size")

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """Return, for each category's share, `mean, sd, lower, upper` and its `count` of rows, unweighted."""
        return self._model.summary(level)

    def prob_best(self) -> "pd.Series[float]":
        """Return the probability that each category is the largest of its group. Nothing is simulated."""
        import pandas as pd

        return pd.Series(self.posterior.prob_best().ravel(), index=self.posterior.index(), name="prob_best")

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """Return `n` joint draws of the shares, with a column for each row of `summary`."""
        import pandas as pd

        masses = self.posterior.masses
        shares = share_draws(
            masses, draw_count(n, masses.size), generator_from(rng), self.posterior.dispersion
        )
        return pd.DataFrame(shares.reshape(n, masses.size), columns=self.posterior.index())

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
        """Return the fit to the counts so far and these too: a tally or a table, with any new categories.

        A table's columns are those of the first table, unless named. A file already in the fit is refused,
        unless `again`.
        """
        given = CountColumns(column, as_names(by), count, missing or self._model.columns.missing)
        return self._updated(data, given, again, weights)

    def _merged(self, other: Self, provenance: Provenance) -> Self:
        return self._with(self._merged_history(other), provenance)

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        return cls(prior, CountHistory.from_record(record), provenance)

    def describe(self, level: float = 0.95) -> Description:
        return describe_poll(self._model, self.provenance, level)

    def __repr__(self) -> str:
        # Only the rows that are shown are worked out, however many there are.
        return as_text(describe_poll(self._model, self.provenance, 0.95, MOST_ROWS))

    def _repr_html_(self) -> str:
        return as_html(describe_poll(self._model, self.provenance, 0.95, MOST_ROWS))

    def _account(self, description: Description, data: Any) -> ReportContent:
        return poll_report(self._model, self.provenance, description)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        return trace_of_shares(self.posterior, self._observed(data), draws, generator)

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.multinomial.views.plots import POLL_PLOTS

        return plots_of_fits(POLL_PLOTS)


class GroupedCountsFit(CountsFit):
    """Independent shares in each group. `fit["north"]` is one group's fit; expressions say `A[north]`."""

    family = "grouped counts"
    option_names = OptionNames("column", "by")

    @property
    def groups(self) -> list[str]:
        """The groups' names."""
        return list(self._model.tally.groups.names)

    def crosstab(self, show: Shown = "mean", level: float = 0.95) -> "pd.DataFrame":
        """Return a row for each group and for each total, labelled `All`, and a column for each category.

        The cells `show` the shares' "mean", "sd", "lower" or "upper"; the "observed" shares, which are
        weighted but have no prior; or the "count" of rows. Then come each row's `margin`, which is half the
        width of its widest interval, its `count` and its `effective_size`.
        """
        return crosstab(self._model, show, level)

    def save_crosstab(self, path: str | os.PathLike[str], show: Shown = "mean", level: float = 0.95) -> None:
        """Write the `crosstab` in the format that the suffix names, such as .xlsx or .csv."""
        write_table([self.crosstab(show, level).reset_index()], path)

    def __getitem__(self, group: Any) -> CountsFit:
        history, groups = self._model.history, self._model.tally.groups
        chosen = groups.with_keys([groups.keys[groups.position(group)]])

        def alone(counts: Any) -> Counts:
            assert isinstance(counts, Counts)
            return replace(counts.laid_out(chosen, counts.categories), groups=UNGROUPED)

        earlier = history.earlier and alone(history.earlier)
        history = CountHistory(tuple(map(alone, history.copies)), replace(history.columns, group=()), earlier)
        return CountsFit(self.prior, history, Provenance(schema=self.schema))

    def __iter__(self) -> Iterator[str]:
        return iter(self.groups)
