"""The posterior of a test, from its statistics, a prior and the criteria that it is judged by."""

from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import tail_of
from conjugant.errors import DataError, PriorError, UndefinedError, counted
from conjugant.expressions import ExpressionScope
from conjugant.multinomial.posteriors.adjusting import unbalanced_covariates
from conjugant.multinomial.posteriors.arm_values import ArmValues, CountedValues, UnitValues
from conjugant.multinomial.posteriors.arms import Arms
from conjugant.multinomial.posteriors.criteria import Criteria, SplitCheck, check_split, usual_control
from conjugant.multinomial.posteriors.dirichlet import DirichletShares
from conjugant.multinomial.posteriors.moments import ValueMoments
from conjugant.multinomial.posteriors.planning import Futures, Plan
from conjugant.multinomial.posteriors.segments import pooled_lifts
from conjugant.multinomial.statistics.counts import IDENTIFIERS, Counts
from conjugant.multinomial.statistics.history import CountHistory
from conjugant.multinomial.statistics.names import position_of_label
from conjugant.multinomial.statistics.sums import PowerSums
from conjugant.priors import Dirichlet
from conjugant.support import limits
from conjugant.support.randomness import Seed, generator_from

if TYPE_CHECKING:
    import pandas as pd


class Experiment:
    """The `arms`, with their `sizes` (arms,) in rows or units, the `control`'s place, and a `posterior`."""

    def __init__(self, prior: Dirichlet, history: CountHistory, criteria: Criteria) -> None:
        self.prior, self.history, self.columns, self.criteria = prior, history, history.columns, criteria
        _refuse_crossovers(history)
        cells = history.average
        self._totals = cells.by_columns([0]) if self.columns.segments or self.columns.are_units else cells
        self.arms, self.sizes = self._totals.groups.names, self._totals.sizes
        limits.enforce(len(self.arms), limits.ARMS, "The number of arms", IDENTIFIERS)
        if not self.arms or (self.columns.are_units and not self.sizes.any()):
            raise DataError("There is nothing to count.")
        control = criteria.kept if criteria.control is None else criteria.control
        self.control = (
            usual_control(self.arms) if control is None else position_of_label("arm", control, self.arms)
        )
        self.posterior = self._solved(self._totals)
        self.shares, self.compared = self.posterior.shares, self.posterior.compared

    def _solved(self, totals: Counts | PowerSums) -> ArmValues:
        copies, sign = self.history.reduced, self.criteria.sign
        if isinstance(totals, Counts):
            return CountedValues(totals, copies, sign, self.prior, self.criteria.values)
        if totals.outcomes:
            return CountedValues(totals.outcomes, copies, sign, self.prior, None)
        if self.prior.concentration is not None:
            raise PriorError(
                "A stated prior is for outcomes that are counted. Leave it out for a rate, an adjusted "
                "test, or units with very many different sums."
            )
        return UnitValues(totals, copies, sign, self.control)

    @cached_property
    def value(self) -> dict[str, float]:
        """What each outcome of a row is worth. For a test of units, that is only what the user has stated."""
        if self.columns.are_units or not isinstance(self.posterior, CountedValues):
            return self.criteria.values or {}
        return dict(zip(self.posterior.shares.tally.categories, self.posterior.values.tolist(), strict=True))

    @property
    def without_evidence(self) -> str | None:
        """Why the test has no evidence, or None if it has."""
        if self.prior.concentration is not None:
            return self.history.without_likelihood
        return (
            "The default prior of a test is centred on its data, so it has no evidence. State a prior, "
            "such as prior='jeffreys' (--prior jeffreys)."
        )

    def comparison(self, rng: Seed = None) -> Arms:
        """Return the arms' expected values. Without `rng`, all callers share one simulation."""
        return self._comparison if rng is None else self.posterior.comparison(rng)

    @cached_property
    def _comparison(self) -> Arms:
        return self.posterior.comparison(self.criteria.seed)

    def counted_shares(self) -> DirichletShares:
        """Return `shares`, or say why there are none."""
        if self.shares is None:
            raise UndefinedError("This test keeps the moments of its units, and no count of each outcome.")
        return self.shares

    def index(self) -> "pd.Index[Any]":
        """Return the arms as an index."""
        import pandas as pd

        return pd.Index(self.arms, name="arm")

    def summary(self, level: float, rng: Seed = None) -> "pd.DataFrame":
        """Return the table of the arms."""
        import pandas as pd

        arms = self.comparison(rng)
        (lower, upper), decision = arms.interval(level), dict(arms.decision)
        columns = {"mean": arms.means, "sd": arms.sds, "lower": lower, "upper": upper}
        columns |= {name: decision.pop(name) for name in ("prob_best", "expected_loss")}
        columns |= zip(("lift", "lift_lower", "lift_upper"), arms.lifts(self.control, level), strict=True)
        columns |= {"count": self.sizes, **decision}
        values = np.array(list(columns.values())).T
        values[~arms.compared, :4] = np.nan
        return pd.DataFrame(values, self.index(), _headings(tuple(columns)).copy(), copy=False)

    def scope(self) -> ExpressionScope:
        """Return what expressions can name: each arm's value, and the shares of counted outcomes."""
        return self.posterior.scope()

    @cached_property
    def split(self) -> SplitCheck | None:
        """The arms' sizes against the intended split, if the user gave one."""
        return (
            None if self.criteria.split is None else check_split(self.criteria.split, self.arms, self.sizes)
        )

    @cached_property
    def unbalanced(self) -> list[str]:
        """The covariates in which the arms differ too much for a randomised test."""
        return unbalanced_covariates(self._totals) if isinstance(self._totals, PowerSums) else []

    @property
    def is_sound(self) -> bool:
        """Whether nothing shows that the arms were not filled at random."""
        return not (self.split and self.split.is_mismatch) and not self.unbalanced

    def winner(self, level: float) -> int | None:
        """Return the arm that has the least loss, and is the best with probability (1 + `level`) / 2.

        Between two arms, that is when the lift's interval leaves out zero. A winner needs a rival with rows.
        """
        enough = 1 - tail_of(level)
        if np.count_nonzero(self.sizes) < 2 or not self.is_sound:
            return None
        decision = self._comparison.decision
        favourite = int(np.nanargmin(decision["expected_loss"]))
        return favourite if decision["prob_best"][favourite] >= enough else None

    def plan(self, more: float | None, chance: float, level: float, rng: Seed = None) -> Plan:
        """Return how likely `more` observations an arm are to settle the test."""
        if not self.is_sound:
            raise UndefinedError(
                "The arms were not filled at random as intended, so more data cannot settle it."
            )
        if np.count_nonzero(self.sizes) < 2:
            raise UndefinedError("A plan needs two arms with rows.")
        masses, sign = self.posterior.masses.take(self.compared), self.criteria.sign
        masses = masses._replace(mean=sign * masses.mean, skew=sign * masses.skew)
        futures = Futures(masses, level, generator_from(self.criteria.seed if rng is None else rng))
        arms = [self.arms[at] for at in np.flatnonzero(self.compared)]
        return futures.plan(arms, more, chance, self.winner(level) is not None)

    def segments(self, level: float) -> "pd.DataFrame":
        """Return each other arm's pooled lift over the control, in each segment."""
        import pandas as pd

        if not self.columns.segments:
            raise UndefinedError("This test has no segments. Give by= (--by) when fitting.")
        cells = self.history.average
        segments, places = cells.groups.by_columns(range(1, len(self.columns.groups)))
        _, arms = cells.groups.by_columns([0])
        grid = np.zeros((len(ValueMoments._fields), len(self.arms), len(segments)))
        grid[:, arms, places] = self.posterior.cell_moments(cells, places)
        moments, others = ValueMoments(*grid), [arm for arm in range(len(self.arms)) if arm != self.control]
        names = ["lift", "lift_lower", "lift_upper", "prob_better", "raw_lift", "count", "control_count"]
        values = np.empty((len(segments), len(others), len(names)))
        for at, arm in enumerate(others):
            pair = [self.control, arm]
            columns = pooled_lifts(
                moments.take(pair), self.posterior.inflation[pair], level, self.criteria.sign
            )
            values[:, at] = np.column_stack([*columns, *moments.size[pair[::-1]]])
        codes: Any = list(np.indices(values.shape[:2]).reshape(2, -1))
        index = pd.MultiIndex(
            [segments.names, [self.arms[arm] for arm in others]], codes, names=["segment", "arm"]
        )
        return pd.DataFrame(values.reshape(-1, len(names)), index, names)

    def before(self, earlier: "Experiment | None") -> "Experiment | None":
        """Return an `earlier` test, or else this one before its last update; None if it had no data."""
        kept = earlier.history.average if earlier else self.history.earlier
        if kept is None or not kept.sizes.any():
            return None
        if isinstance(kept, Counts) and isinstance(now := self.history.average, Counts):
            # Under today's names, so that an arm or an outcome that came later is there too.
            kept = replace(now, table=np.zeros(now.table.shape)).merge(kept)
        criteria = replace(self.criteria, control=None, kept=None)
        return Experiment(
            earlier.prior if earlier else self.prior, CountHistory((kept,), self.columns), criteria
        )


def _refuse_crossovers(history: CountHistory) -> None:
    if (units := history.units) and len(units.crossed) and history.columns.crossovers is None:
        raise DataError(
            f"The column {history.columns.unit!r} has {counted(len(units.crossed), 'unit')} in more than one "
            f"arm, of {len(units.keys):,}. To leave those out, pass crossovers='drop' (--crossovers drop). "
            "To count all their events in the arm of their first row, pass crossovers='first' (--crossovers "
            "first)."
        )


@cache
def _headings(names: tuple[str, ...]) -> "pd.Index[Any]":
    """Return the names as an index, which takes a tenth as long to make as a whole summary."""
    import pandas as pd

    return pd.Index(names)
