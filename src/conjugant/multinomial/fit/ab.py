"""A test between arms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.errors import InputError, MergeError
from conjugant.fit import draw_count
from conjugant.multinomial.fit.base import DirichletFit, plots_of_fits
from conjugant.multinomial.posteriors.arms import Arms
from conjugant.multinomial.posteriors.criteria import Criteria, checked_split
from conjugant.multinomial.posteriors.dirichlet import DirichletShares, as_dirichlet
from conjugant.multinomial.posteriors.experiment import Experiment
from conjugant.multinomial.posteriors.planning import Plan
from conjugant.multinomial.posteriors.prediction import trial_count
from conjugant.multinomial.statistics.columns import (
    CountColumns,
    Crossovers,
    MissingOutcome,
    OptionNames,
    as_names,
)
from conjugant.multinomial.statistics.counts import is_number
from conjugant.multinomial.statistics.history import CountHistory
from conjugant.multinomial.statistics.values import checked_values, evident_values, joined_values, with_zero
from conjugant.multinomial.views.decision import decision_report
from conjugant.multinomial.views.description import describe_test
from conjugant.multinomial.views.traces import trace_of_shares
from conjugant.presentation.export import Quantity, ReportContent, Trace
from conjugant.presentation.printing import Description
from conjugant.priors import Prior
from conjugant.provenance import Provenance
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record

if TYPE_CHECKING:
    import pandas as pd


class ABFit(DirichletFit):
    """The arms of a test. Plots: "arms", "lift", "difference", "update" and, with `by=`, "segments".

    In an expression, an arm's name is its expected value, and `yes[control]` is one outcome's share.
    """

    family = "ab"
    option_names = OptionNames("outcome", "arm")
    _model: Experiment

    def __init__(
        self, prior: Prior, history: CountHistory, provenance: Provenance, criteria: Criteria
    ) -> None:
        self.prior, self.provenance = as_dirichlet(prior), provenance
        self._model = Experiment(self.prior, history, criteria)

    def _shares(self) -> DirichletShares:
        return self._model.counted_shares()

    def _known_outcomes(self) -> tuple[Sequence[str], Mapping[str, float]]:
        return list(self.value), self.value

    @property
    def posterior(self) -> Any:
        """The Dirichlet of each arm's outcomes or, where those are not counted, the arms' expected values."""
        return self._model.shares or self._model.comparison()

    @property
    def arms(self) -> list[str]:
        """The arms' names."""
        return list(self._model.arms)

    @property
    def control(self) -> str:
        """The arm that lift is measured from."""
        return self._model.arms[self._model.control]

    @property
    def value(self) -> dict[str, float]:
        """What each outcome is worth. A test of units has only the values that were stated."""
        return dict(self._model.value)

    def comparison(self, rng: Seed = None) -> Arms:
        """Return what `summary` is made from."""
        return self._model.comparison(rng)

    def summary(self, level: float = 0.95, *, rng: Seed = None) -> "pd.DataFrame":
        """Return, for each arm, `mean, sd, lower, upper` of its expected value, and then these.

        `prob_best`; `expected_loss`, the mean shortfall from the best arm if this one is chosen; `lift`, the
        median change from the control as a fraction, with `lift_lower` and `lift_upper`; and `count`, of rows
        or units. A comparison that is not exact adds its errors, `mcse_prob_best` and `mcse_expected_loss`.
        An arm with no rows is not compared: its `prob_best` is 0, and the rest is NaN.
        """
        return self._model.summary(level, rng)

    def prob_best(self, *, rng: Seed = None) -> "pd.Series[float]":
        """Return the probability that each arm has the best expected value."""
        import pandas as pd

        return pd.Series(
            self.comparison(rng).decision["prob_best"], self._model.index(), name="prob_best", copy=True
        )

    def winner(self, level: float = 0.95) -> str | None:
        """Return the arm that is the best with probability (1 + `level`) / 2, or None.

        There is none while the split is not as intended, or the arms differ in a covariate.
        """
        place = self._model.winner(level)
        return None if place is None else self._model.arms[place]

    def segments(self, level: float = 0.95) -> "pd.DataFrame":
        """Return each arm's lift in each segment of `by=`, pooled towards the other segments'.

        The columns are `lift`, `lift_lower`, `lift_upper`; `prob_better`, than the control; the unpooled
        `raw_lift`; and the `count` of the arm and the `control_count`.
        """
        return self._model.segments(level)

    def plan(
        self, more: int | None = None, *, chance: float = 0.8, level: float = 0.95, rng: Seed = None
    ) -> Plan:
        """Return the probability that `more` observations an arm, or units, leave the test with a `winner`.

        The result is a float. Its `needed` is how many more an arm would make it `chance`, which is `more`
        too if that is unset. Its `winners` divide it among the arms.
        """
        if not is_number(chance) or not 0 < chance < 1:
            raise InputError(f"chance must lie between 0 and 1, such as 0.8; it was {chance!r}.")
        return self._model.plan(
            None if more is None else trial_count(more, "plan"), float(chance), level, rng
        )

    def predictive(self, n: int) -> Any:
        """Return the distributions behind `predict`, one for each of its rows, with `cdf` and the rest."""
        if not self._model.columns.are_units:
            return super().predictive(n)
        if not trial_count(n):
            raise InputError("predict takes at least one new unit.")
        return self._model.posterior.masses.future_mean(n)

    def predict(self, n: int, level: float = 0.95) -> "pd.DataFrame":
        """Return each outcome's count among the next `n` observations of each arm: `mean, sd, lower, upper`.

        In a test of units, it is each arm's value over its next `n` units.
        """
        import pandas as pd

        if not self._model.columns.are_units:
            return super().predict(n, level)
        return pd.DataFrame(self.predictive(n).summary(level), self._model.index())

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """Return `n` joint draws of the arms' expected values."""
        import pandas as pd

        draws = self._model.posterior.draw(draw_count(n, len(self.arms)), generator_from(rng))
        return pd.DataFrame(draws, columns=self._model.index())

    def update(
        self,
        data: Any,
        *,
        arm: str | None = None,
        outcome: str | None = None,
        count: str | None = None,
        successes: str | None = None,
        trials: str | None = None,
        value: Mapping[Any, float] | None = None,
        split: Any = None,
        crossovers: Crossovers | None = None,
        missing: MissingOutcome | None = None,
        again: bool = False,
    ) -> Self:
        """Return the fit to the data so far and these too: tallies or a table, which may bring new arms.

        A table's columns are those of the first table, unless named. A unit that returns is the same unit.
        `value` gives the worth of new outcomes, and `split` replaces the intended one. The control stays. A
        file already in the fit is refused, unless `again`.
        """
        missing, criteria = missing or self._model.columns.missing, self._model.criteria
        values = self._values_with(checked_values(value))
        criteria = replace(
            criteria,
            values=with_zero(values) if missing == "zero" else values,
            split=checked_split(split) or criteria.split,
        )
        given = CountColumns(
            outcome, as_names(arm), count, missing, successes=successes, trials=trials, crossovers=crossovers
        )
        return self._judged_by(criteria)._updated(data, given, again)

    def _values_with(self, more: Mapping[str, float] | None) -> dict[str, float] | None:
        """Return the stated values with `more`. Those that were evident then count as stated."""
        return self._model.criteria.values if more is None else joined_values(self.value, more)

    def _judged_by(self, criteria: Criteria) -> Self:
        if criteria == self._model.criteria:
            return self
        return type(self)(self.prior, self._model.history, self.provenance, criteria)

    def _merged(self, other: Self, provenance: Provenance) -> Self:
        first, second = self._model.criteria, other._model.criteria
        controls = [fit.control if fit._model.criteria.control else None for fit in (self, other)]
        splits, directions = (first.split, second.split), (first.better, second.better)
        for noun, (one, two) in (("controls", controls), ("splits", splits), ("directions", directions)):
            if one and two and one != two:
                raise MergeError(f"The tests have different {noun}: {one!r} and {two!r}.")
        values = self._values_with(other.value if first.values or second.values else None)
        criteria = replace(
            first, values=values, control=controls[0] or controls[1], split=first.split or second.split
        )
        return self._with(self._merged_history(other), provenance, criteria)

    def _with(self, history: CountHistory, provenance: Provenance, criteria: Criteria | None = None) -> Self:
        # A lone arm was the control of nothing.
        criteria = replace(
            criteria or self._model.criteria, kept=self.control if len(self.arms) > 1 else None
        )
        if criteria.values is None and not history.columns.are_units:
            evident = evident_values(history.counts.categories)
            # Yes and no keep their worth among new outcomes, so it is those that are refused.
            if not evident.keys() >= set(self._model.history.counts.categories):
                criteria = replace(criteria, values=self.value)
        return type(self)(self.prior, history, provenance, criteria)

    def to_record(self) -> Record:
        return {**super().to_record(), "terms": vars(self._model.criteria)}

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        return cls(prior, CountHistory.from_record(record), provenance, Criteria.from_record(record["terms"]))

    def describe(self, level: float = 0.95) -> Description:
        return describe_test(self._model, self.provenance, level)

    def _account(self, description: Description, data: Any) -> ReportContent:
        return decision_report(self._model, self.provenance, description)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        observed, axes = self._observed(data), {"arm": self.arms}
        if self._model.columns.are_units:
            return Trace({"value": Quantity(self.sample(draws, generator).to_numpy(), axes)})
        trace = trace_of_shares(self._shares(), observed, draws, generator)
        value = Quantity(trace.posterior["shares"].values @ list(self.value.values()), axes)
        return replace(trace, posterior={"value": value, **trace.posterior})

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.multinomial.views.plots import SEGMENT_PLOTS, TEST_PLOTS

        return plots_of_fits(TEST_PLOTS | SEGMENT_PLOTS if self._model.columns.segments else TEST_PLOTS)
