"""The posterior of a test, from its statistics, a prior and the criteria that it is judged by."""

from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import tail_of
from conjugant.errors import DataError, InputError, PriorError, UndefinedError, counted, listing
from conjugant.expressions import ExpressionScope
from conjugant.multinomial.posteriors.adjusting import (
    Adjustment,
    no_adjustment,
    regressions,
    unbalanced_covariates,
    unit_moments,
)
from conjugant.multinomial.posteriors.arms import Arms, GammaArms, arms_of
from conjugant.multinomial.posteriors.criteria import Criteria, SplitCheck, check_split, usual_control
from conjugant.multinomial.posteriors.dirichlet import DirichletShares, named_by, prior_concentration
from conjugant.multinomial.posteriors.draws import value_draws
from conjugant.multinomial.posteriors.moments import ValueMoments, imputation_inflation
from conjugant.multinomial.posteriors.planning import Futures, Plan
from conjugant.multinomial.posteriors.pooled import pooled_concentration, with_pooled_prior
from conjugant.multinomial.posteriors.questions import ArmScope, Place, ShareScope
from conjugant.multinomial.posteriors.segments import pooled_lifts
from conjugant.multinomial.statistics.counts import IDENTIFIERS, Counts
from conjugant.multinomial.statistics.history import CountHistory
from conjugant.multinomial.statistics.names import position_of, positions_among
from conjugant.multinomial.statistics.sums import PowerSums
from conjugant.multinomial.statistics.values import evident_values, values_of
from conjugant.priors import Dirichlet
from conjugant.support import limits
from conjugant.support.arrays import Booleans, Floats
from conjugant.support.randomness import Seed, generator_from

if TYPE_CHECKING:
    import pandas as pd


class Experiment:
    """The `arms`, with their `sizes` (arms,) in rows or units, and the place of the `control` among them.

    Where the outcomes were counted, `shares` has each arm's Dirichlet over outcomes worth `values` (k,).
    Otherwise it is None, and the arms are known by the moments of their units' numbers.
    """

    def __init__(self, prior: Dirichlet, history: CountHistory, criteria: Criteria) -> None:
        self.prior, self.history, self.columns, self.criteria = prior, history, history.columns, criteria
        _refuse_crossovers(history)
        cells = history.average
        self.totals = cells.by_columns([0]) if self.columns.segments or self.columns.are_units else cells
        self.arms = self.totals.groups.names
        limits.enforce(len(self.arms), limits.ARMS, "The number of arms", IDENTIFIERS)
        self.sizes: Floats = self.totals.sizes
        self.compared: Booleans = self.sizes > 0 if self.sizes.any() else self.sizes == 0
        self.shares: DirichletShares | None = None
        self.values = np.zeros(0)
        if not self.arms or (self.columns.are_units and not self.sizes.any()):
            raise DataError("There is nothing to count.")
        control = criteria.kept if criteria.control is None else criteria.control
        self.control = usual_control(self.arms) if control is None else position_of("arm", control, self.arms)
        if counts := self.totals if isinstance(self.totals, Counts) else self.totals.outcomes:
            self.shares = self._shares_of(counts)
        else:
            self._check_units()

    def _shares_of(self, counts: Counts) -> DirichletShares:
        stated = None if self.columns.are_units else self.criteria.values
        worth = stated or evident_values([*counts.categories, *named_by(self.prior)])
        tally = counts.with_categories([*worth, *named_by(self.prior)])
        if not tally.categories:
            raise DataError("There is nothing to count.")
        self.values = values_of(tally.categories, worth)
        if self.values.min() == self.values.max():
            raise InputError(
                f"Every outcome ({listing(tally.categories)}) is worth the same, so no arm can be better. "
                "Give value= (--value) for all possible outcomes, including those not yet seen."
            )
        if self.is_pooled:
            prior = pooled_concentration(tally.table, self.values)
        else:
            prior = prior_concentration(self.prior, tally.categories)
        masses = tally.table + prior
        if len(self.history.copies) > 1:
            variances = ValueMoments.of_counts(masses, self.values).expected_value().var()
            masses /= self._imputation_inflation(variances, tally.categories)[:, None]
        return DirichletShares(tally, prior, masses, levels=("arm", "outcome"))

    def _check_units(self) -> None:
        if not self.is_pooled:
            raise PriorError(
                "A stated prior is for outcomes that are counted. Leave it out for a rate, an adjusted "
                "test, or units with very many different sums."
            )
        moments, _ = self._units
        if bare := [
            arm for arm, size, kept in zip(self.arms, self.sizes, moments.size, strict=True) if size > kept
        ]:
            raise DataError(f"A rate needs some exposure in every arm, and there is none in {listing(bare)}.")
        whole = moments.together()
        if not whole.sd > 1e-12 * abs(whole.mean):
            raise DataError(
                f"Every unit has the value {whole.mean:z.6g}, so nothing says how much they can vary."
            )
        if self.columns.is_rate and self.sizes.max() < 2:
            raise DataError(
                "A rate's uncertainty comes from how its units vary, and each arm has only one. Give a row "
                "for each unit, or successes= and trials= (--successes and --trials) without unit=."
            )

    @cached_property
    def value(self) -> dict[str, float]:
        """What each outcome of a row is worth. For a test of units, that is only what the user has stated."""
        if self.columns.are_units:
            return self.criteria.values or {}
        return dict(zip(self.counted_shares().tally.categories, self.values.tolist(), strict=True))

    def prior_sizes(self) -> Floats:
        """Return how many observations the prior is worth to each arm (arms,)."""
        if self.shares is None:
            return self.masses.size - self.sizes
        return np.broadcast_to(self.shares.prior_masses.sum(axis=-1), self.sizes.shape)

    @property
    def is_pooled(self) -> bool:
        """Whether the prior is the default, which is centred on the arms' pooled outcomes."""
        return self.prior.concentration is None

    @property
    def without_evidence(self) -> str | None:
        """Why the test has no evidence, or None if it has."""
        if not self.is_pooled:
            return self.history.without_likelihood
        return (
            "The default prior of a test is centred on its data, so it has no evidence. State a prior, "
            "such as prior='jeffreys' (--prior jeffreys)."
        )

    @cached_property
    def _adjustment(self) -> Adjustment:
        assert isinstance(self.totals, PowerSums)
        return regressions(self.totals)

    @cached_property
    def _units(self) -> tuple[ValueMoments, Floats]:
        assert isinstance(self.totals, PowerSums)
        return unit_moments(self.totals, self._adjustment.slopes)

    def _imputation_inflation(self, variances: Floats, categories: tuple[str, ...] = ()) -> Floats:
        """Return what the imputations' disagreement multiplies the arms' `variances` (arms,) by."""
        estimates = np.full((len(self.history.copies), len(self.arms)), np.nan)
        for row, cells in zip(estimates, self.history.reduced, strict=True):
            arms = cells.by_columns([0])
            if isinstance(arms, Counts):
                moments = ValueMoments.of_counts(arms.laid_out(arms.groups, categories).table, self.values)
            else:
                moments, _ = unit_moments(arms, regressions(arms).slopes)
            row[positions_among(arms.groups.names, self.arms)] = moments.mean
        return imputation_inflation(
            np.where(np.isnan(estimates), np.nanmean(estimates, axis=0), estimates), variances
        )

    @cached_property
    def _inflation(self) -> Floats:
        """(arms,) what estimated slopes and imputed cells multiply the variances by."""
        if self.shares:
            return np.asarray((self.sizes + self.prior_sizes()) / self.shares.masses.sum(axis=1))
        inflation = self._adjustment.inflation
        if len(self.history.copies) == 1:
            return inflation
        variances = with_pooled_prior(self._units[0]).expected_value().var()
        return inflation * self._imputation_inflation(inflation * variances)

    @cached_property
    def masses(self) -> ValueMoments:
        """The moments (arms,) of the values under each arm's Dirichlet masses, the prior's included."""
        if self.shares:
            return ValueMoments.of_counts(self.shares.masses, self.values)
        masses = with_pooled_prior(self._units[0])
        return masses._replace(sd=masses.sd * np.sqrt(self._inflation))

    @cached_property
    def narrowing(self) -> float:
        """The part of the comparisons' width that the adjustment has taken away."""
        if self.shares or not isinstance(self.totals, PowerSums):
            return 0.0
        plain = with_pooled_prior(unit_moments(self.totals, no_adjustment(self.totals).slopes)[0])
        adjusted = with_pooled_prior(self._units[0]).expected_value().var() * self._adjustment.inflation
        ratio = adjusted[self.compared].sum() / plain.expected_value().var()[self.compared].sum()
        return float(1 - ratio**0.5)

    def comparison(self, rng: Seed = None) -> Arms:
        """Return the arms' expected values. Without `rng`, all callers share one simulation."""
        return (
            self._comparison if rng is None or not self.shares else self._arms_under(self.shares.masses, rng)
        )

    @cached_property
    def _comparison(self) -> Arms:
        if self.shares:
            return self._arms_under(self.shares.masses, None)
        return GammaArms(self.masses, self.compared, self.criteria.sign, self.control, self._units[1])

    def prior_comparison(self, rng: Seed = None) -> Arms:
        """Return the arms under their priors alone."""
        if (shares := self.shares) is None:
            pool = np.broadcast_arrays(*self._units[0].together()._replace(size=self.prior_sizes()))
            return GammaArms(ValueMoments(*pool), self.compared, self.criteria.sign, self.control)
        return self._arms_under(np.broadcast_to(shares.prior_masses, shares.masses.shape), rng)

    def _arms_under(self, masses: Floats, rng: Seed) -> Arms:
        seed = self.criteria.seed if rng is None else rng
        return arms_of(self.values, masses, self.compared, self.criteria.sign, seed)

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

    def draw(self, draws: int, generator: np.random.Generator) -> Floats:
        """Return joint draws (draws, arms) of the arms' values."""
        if self.shares:
            return np.array([value_draws(self.values, row, draws, generator) for row in self.shares.masses]).T
        assert isinstance(self._comparison, GammaArms)
        return self._comparison.draw(list(range(len(self.arms))), draws, generator)

    def scope(self) -> ExpressionScope:
        """Return what expressions can name: each arm's value, and the shares of counted outcomes."""
        if self.shares is None:
            assert isinstance(self._comparison, GammaArms)
            return ArmScope(self.arms, self._comparison)
        arms: dict[str, Place] = {name: (row, None) for row, name in enumerate(self.arms)}
        return ShareScope("arm", arms | self.shares.places | arms, self.shares, self.values)

    @cached_property
    def split(self) -> SplitCheck | None:
        """The arms' sizes against the intended split, if the user gave one."""
        return (
            None if self.criteria.split is None else check_split(self.criteria.split, self.arms, self.sizes)
        )

    @cached_property
    def unbalanced(self) -> list[str]:
        """The covariates in which the arms differ too much for a randomised test."""
        return unbalanced_covariates(self.totals) if isinstance(self.totals, PowerSums) else []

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
        masses, sign = self.masses.take(self.compared), self.criteria.sign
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
        if isinstance(cells, PowerSums):
            by_cell, _ = unit_moments(cells, self._adjustment.slopes[arms], places)
        else:
            table = cells.laid_out(cells.groups, self.counted_shares().tally.categories).table
            by_cell = ValueMoments.of_counts(table, self.values)
        grid = np.zeros((len(by_cell), len(self.arms), len(segments)))
        grid[:, arms, places] = by_cell
        moments, others = ValueMoments(*grid), [arm for arm in range(len(self.arms)) if arm != self.control]
        names = ["lift", "lift_lower", "lift_upper", "prob_better", "raw_lift", "count", "control_count"]
        values = np.empty((len(segments), len(others), len(names)))
        for at, arm in enumerate(others):
            pair = [self.control, arm]
            columns = pooled_lifts(moments.take(pair), self._inflation[pair], level, self.criteria.sign)
            values[:, at] = np.column_stack([*columns.values(), *moments.size[pair[::-1]]])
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
    """Making an index of text takes as long as a tenth of a summary."""
    import pandas as pd

    return pd.Index(names)
