"""The two kinds of posterior for a test's arms: over counted outcomes, or from the moments of its units."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from conjugant.errors import DataError, InputError, listing
from conjugant.expressions import ExpressionScope
from conjugant.multinomial.posteriors.adjusting import no_adjustment, regressions, unit_moments
from conjugant.multinomial.posteriors.arms import Arms, GammaArms, arms_of
from conjugant.multinomial.posteriors.dirichlet import DirichletShares, named_by, prior_concentration
from conjugant.multinomial.posteriors.draws import value_draws
from conjugant.multinomial.posteriors.moments import ValueMoments, imputation_inflation
from conjugant.multinomial.posteriors.pooled import pooled_concentration, with_pooled_prior
from conjugant.multinomial.posteriors.questions import ArmScope, Place, ShareScope
from conjugant.multinomial.statistics.counts import Counts
from conjugant.multinomial.statistics.names import positions_among
from conjugant.multinomial.statistics.sums import PowerSums
from conjugant.multinomial.statistics.values import evident_values, values_of
from conjugant.priors import Dirichlet
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.randomness import Seed


class ArmValues(ABC):
    """The posterior of the arms' expected values.

    `masses` are the moments of each arm's values with its prior's, which is worth `prior_sizes` observations.
    `inflation` is what estimated slopes and imputed cells have multiplied the variances by. All are (arms,).
    """

    masses: ValueMoments
    prior_sizes: Floats
    inflation: Floats
    # Each arm's Dirichlet over its outcomes, where those were counted.
    shares: DirichletShares | None = None
    # The part of a comparison's width that covariates have taken away.
    narrowing = 0.0

    def __init__(self, totals: Counts | PowerSums, sign: int) -> None:
        self._names, self._sign, sizes = totals.groups.names, sign, totals.sizes
        self.compared: Booleans = sizes > 0 if sizes.any() else sizes == 0

    @abstractmethod
    def comparison(self, rng: Seed) -> Arms:
        """Return the arms, ready to be compared."""

    @abstractmethod
    def prior_comparison(self, rng: Seed) -> Arms:
        """Return the arms under their priors alone."""

    @abstractmethod
    def draw(self, draws: int, generator: np.random.Generator) -> Floats:
        """Return joint draws (draws, arms) of the arms' values."""

    @abstractmethod
    def scope(self) -> ExpressionScope:
        """Return what expressions can name."""

    def cell_moments(self, cells: Counts | PowerSums, segments: Integers | None = None) -> ValueMoments:
        """Return the moments (groups,) of the values in each arm, or each arm of each of the `segments`."""
        assert isinstance(cells, PowerSums)
        arms, places = cells.by_columns([0]), cells.groups.by_columns([0])[1]
        return unit_moments(cells, regressions(arms).slopes[places], segments)[0]

    def _imputed(self, copies: Iterable[Counts | PowerSums], masses: ValueMoments) -> Floats:
        """Return what the disagreement of the imputed `copies` multiplies the variances (arms,) by."""
        estimates = []
        for arms in (cells.by_columns([0]) for cells in copies):
            estimates.append(masses.mean.copy())
            estimates[-1][positions_among(arms.groups.names, self._names)] = self.cell_moments(arms).mean
        return imputation_inflation(np.array(estimates), masses.expected_value().var())


class CountedValues(ArmValues):
    """Each arm has a Dirichlet over outcomes worth `values` (k,), which the user may have `stated`."""

    shares: DirichletShares

    def __init__(
        self,
        counts: Counts,
        copies: Sequence[Counts | PowerSums],
        sign: int,
        prior: Dirichlet,
        stated: dict[str, float] | None,
    ) -> None:
        super().__init__(counts, sign)
        worth = stated or evident_values([*counts.categories, *named_by(prior)])
        tally = self._tally = counts.with_categories([*worth, *named_by(prior)])
        if not tally.categories:
            raise DataError("There is nothing to count.")
        self.values = values_of(tally.categories, worth)
        if self.values.min() == self.values.max():
            raise InputError(
                f"Every outcome ({listing(tally.categories)}) is worth the same, so no arm can be better. "
                "Give value= (--value) for all possible outcomes, including those not yet seen."
            )
        if prior.concentration is None:
            self._prior = pooled_concentration(tally.table, self.values)
        else:
            self._prior = prior_concentration(prior, tally.categories)
        masses, self.inflation = tally.table + self._prior, np.ones(len(tally.groups))
        if len(copies) > 1:
            self.inflation = self._imputed(copies, ValueMoments.of_counts(masses, self.values))
        self.prior_sizes = self._prior.sum(axis=-1) + np.zeros(len(masses))
        masses /= self.inflation[:, None]
        self.shares = DirichletShares(tally, self._prior, masses, levels=("arm", "outcome"))

    @cached_property
    def masses(self) -> ValueMoments:  # type: ignore[override]
        """The moments, which a comparison of two values never needs."""
        return ValueMoments.of_counts(self.shares.masses, self.values)

    def comparison(self, rng: Seed) -> Arms:
        return arms_of(self.values, self.shares.masses, self.compared, self._sign, rng)

    def prior_comparison(self, rng: Seed) -> Arms:
        masses = np.broadcast_to(self._prior, self._tally.table.shape)
        return arms_of(self.values, masses, self.compared, self._sign, rng)

    def draw(self, draws: int, generator: np.random.Generator) -> Floats:
        return np.array([value_draws(self.values, row, draws, generator) for row in self.shares.masses]).T

    def scope(self) -> ExpressionScope:
        arms: dict[str, Place] = {name: (row, None) for row, name in enumerate(self._names)}
        return ShareScope("arm", arms | self.shares.places | arms, self.shares, self.values)

    def cell_moments(self, cells: Counts | PowerSums, segments: Integers | None = None) -> ValueMoments:
        if isinstance(cells, PowerSums):
            return super().cell_moments(cells, segments)
        return ValueMoments.of_counts(cells.laid_out(cells.groups, self._tally.categories).table, self.values)


class UnitValues(ArmValues):
    """Each unit is one number, and each arm a shifted Gamma with its Dirichlet's first three moments."""

    def __init__(
        self, sums: PowerSums, copies: Sequence[Counts | PowerSums], sign: int, control: int
    ) -> None:
        super().__init__(sums, sign)
        slopes, self.inflation = regressions(sums)
        self._units, loadings = unit_moments(sums, slopes)
        _refuse_uninformative(sums, self._units)
        self._sums, self._uninflated = sums, with_pooled_prior(self._units)
        self.prior_sizes, self._adjusted = self._uninflated.size - sums.sizes, self._inflated()
        if len(copies) > 1:
            self.inflation = self.inflation * self._imputed(copies, self._adjusted)
        self.masses = self._inflated()
        self._arms = GammaArms(self.masses, self.compared, sign, control, loadings)

    def _inflated(self) -> ValueMoments:
        return self._uninflated._replace(sd=self._uninflated.sd * np.sqrt(self.inflation))

    @cached_property
    def narrowing(self) -> float:  # type: ignore[override]
        """The part of a comparison's width that covariates have taken away."""
        plain = with_pooled_prior(unit_moments(self._sums, no_adjustment(self._sums).slopes)[0])
        before, after = (masses.expected_value().var() @ self.compared for masses in (plain, self._adjusted))
        return float(1 - (after / before) ** 0.5) if before else 0.0

    def comparison(self, rng: Seed) -> Arms:
        return self._arms

    def prior_comparison(self, rng: Seed) -> Arms:
        pool = np.broadcast_arrays(*self._units.together()._replace(size=self.prior_sizes))
        return GammaArms(ValueMoments(*pool), self.compared, self._sign)

    def draw(self, draws: int, generator: np.random.Generator) -> Floats:
        return self._arms.draw(list(range(len(self._names))), draws, generator)

    def scope(self) -> ExpressionScope:
        return ArmScope(self._names, self._arms)


def _refuse_uninformative(sums: PowerSums, units: ValueMoments) -> None:
    if bare := [sums.groups.names[at] for at in np.flatnonzero(sums.sizes > units.size)]:
        raise DataError(f"A rate needs some exposure in every arm, and there is none in {listing(bare)}.")
    whole = units.together()
    if not whole.sd > 1e-12 * abs(whole.mean):
        raise DataError(
            f"Every unit has the value {whole.mean:z.6g}, so nothing says how much they can vary."
        )
    if sums.amounts > 1 and sums.sizes.max() < 2:
        raise DataError(
            "A rate's uncertainty comes from how its units vary, and each arm has only one. Give a row for "
            "each unit, or successes= and trials= (--successes and --trials) without unit=."
        )
