"""What the fits of polls and of tests share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from conjugant.errors import InputError, UndefinedError
from conjugant.expressions import ExpressionScope
from conjugant.fit import Fit, whole
from conjugant.multinomial.posteriors.dirichlet import DirichletShares
from conjugant.multinomial.posteriors.experiment import Experiment
from conjugant.multinomial.posteriors.poll import Poll
from conjugant.multinomial.posteriors.prediction import BetaBinomial, trial_count
from conjugant.multinomial.reading.gathering import Expectation, gather
from conjugant.multinomial.statistics.columns import CountColumns, OptionNames
from conjugant.multinomial.statistics.counts import Counts, whole_numbers
from conjugant.multinomial.statistics.history import CountHistory
from conjugant.priors import Dirichlet
from conjugant.provenance import Provenance
from conjugant.support.arrays import Floats
from conjugant.support.storage import Record
from conjugant.tables import respelling

if TYPE_CHECKING:
    import pandas as pd


class DirichletFit(Fit):
    """A fit whose groups each have a Dirichlet posterior. `_model` holds it, and every answer."""

    option_names: ClassVar[OptionNames]
    prior: Dirichlet
    _model: Poll | Experiment

    @abstractmethod
    def _with(self, history: CountHistory, provenance: Provenance) -> Self:
        """Return a fit like this one, to other data."""

    @abstractmethod
    def _shares(self) -> DirichletShares:
        """Return the shares of the categories or the outcomes."""

    @abstractmethod
    def _known_outcomes(self) -> tuple[Sequence[str], Mapping[str, float]]:
        """Return the categories that new data are read by, and what a test's are worth."""

    @property
    def rows(self) -> float:
        return whole(self._model.history.rows)

    @property
    def counts(self) -> "pd.Series[Any]":
        """How often each category was seen, whatever the rows' weights."""
        import pandas as pd

        shares = self._shares()
        return pd.Series(whole_numbers(shares.tally.table.ravel()), index=shares.index(), name="count")

    @property
    def prior_concentration(self) -> Floats:
        """The prior's concentration (k,), or (arms, k) under a test's default."""
        return self._shares().prior_masses

    @property
    def log_evidence(self) -> float:
        """The log probability of the answers in the order they came, so with no multinomial coefficient."""
        if reason := self._model.without_evidence:
            raise UndefinedError(reason)
        return self._shares().log_evidence

    def predictive(self, n: int) -> Any:
        """Return the distributions behind `predict`, one for each of its rows, with `cdf` and the rest."""
        shares = self._shares()
        if len(shares.tally.categories) == 1:
            raise UndefinedError(
                f"Only {shares.tally.categories[0]!r} has been seen, so nothing says what else could come. "
                "Update the fit with a count of 0 for the other possible answers."
            )
        return BetaBinomial(trial_count(n), shares.betas())

    def predict(self, n: int, level: float = 0.95) -> "pd.DataFrame":
        """Return each category's count among each group's next `n` observations: `mean, sd, lower, upper`.

        The ends are whole numbers, and the interval between them holds at least `level`.
        """
        import pandas as pd

        columns = self.predictive(n).summary(level)
        columns |= {end: columns[end].astype(np.int64) for end in ("lower", "upper")}
        return pd.DataFrame(columns, index=self._shares().index())

    def _gather(
        self, data: Any, given: CountColumns, again: bool, weights: Any = None
    ) -> tuple[CountHistory, Provenance]:
        history, opening = self._model.history, partial(self.new_rows_of, again=again)
        expected = Expectation(
            self.option_names, *self._known_outcomes(), history.copies[0].groups, history.columns, opening
        )
        return gather(data, given, expected, again, weights)

    def _updated(self, data: Any, given: CountColumns, again: bool, weights: Any = None) -> Self:
        more, provenance = self._gather(data, given, again, weights)
        fit = self._with(self._model.history.extended(more), self.provenance.merge(provenance, again))
        provenance.warn_of_dropped()
        return fit

    def _merged_history(self, other: Self) -> CountHistory:
        history = self._model.history
        return history.extended(
            other._model.history.respelled(respelling(self.schema, other.schema), history)
        )

    def _observed(self, data: Any) -> Counts | None:
        """Return the counts of some `data`, whose rows are to have a likelihood; None for none."""
        if data is None:
            return None
        columns = self._model.columns
        if not columns.are_units and self._shares().tally.weights is None:
            history, _ = self._gather(data, CountColumns(missing=columns.missing), True)
            if len(history.copies) == 1:
                return history.counts.by_columns([0]) if columns.segments else history.counts
        raise UndefinedError("Weighted, imputed or summed rows have no likelihood, so leave out data.")

    def _unknowns(self) -> ExpressionScope:
        return self._model.scope()

    def _holds_rows(self) -> bool:
        return self._model.history.holds_rows()

    def to_record(self) -> Record:
        return self._model.history.to_record()


def plots_of_fits(plots: Mapping[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """Return plots that take fits, from those that take their models."""

    def adapted(plot: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(plot)
        def of_fit(fit: DirichletFit, ax: Any, **options: Any) -> Any:
            if (before := options.get("before")) is not None:
                if type(before) is not type(fit):
                    raise InputError("before must be an earlier fit of the same kind.")
                options["before"] = before._model
            return plot(fit._model, ax, **options)

        return of_fit

    return {kind: adapted(plot) for kind, plot in plots.items()}
