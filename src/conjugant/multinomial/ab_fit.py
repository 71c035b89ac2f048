"""A test between arms."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from conjugant.errors import MergeError
from conjugant.fit import Provenance, draw_count
from conjugant.multinomial.arms import Arms
from conjugant.multinomial.base import DirichletFit, Seen
from conjugant.multinomial.columns import Columns, MissingOutcome, Words
from conjugant.multinomial.description import describe_arms
from conjugant.multinomial.export import account_of_arms, trace_of_arms
from conjugant.multinomial.names import position_of, usual_control
from conjugant.multinomial.pooled import pooled_concentration
from conjugant.multinomial.posterior import as_dirichlet, named_by
from conjugant.multinomial.statistics import gather
from conjugant.multinomial.unknowns import Place, Shares
from conjugant.multinomial.values import checked_values, evident_values, joined_values, values_of, with_zero
from conjugant.presentation.export import ReportContent, Trace
from conjugant.presentation.printing import Description
from conjugant.priors import Prior
from conjugant.statistics.counts import IDENTIFIERS
from conjugant.support import limits
from conjugant.support.arrays import Booleans, Floats
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Terms:
    """How a test is judged. `values` and `control` are None unless the user stated them.

    `kept` is the control before the last update or merge, which new arms must not displace.
    """

    values: dict[str, float] | None
    control: str | None
    seed: int
    kept: str | None = None


class ABFit(DirichletFit):
    """Arms, each with its own shares of outcomes. Plots: "arms", "lift", "difference" and "update".

    In an expression, an arm's name is its expected value, and `yes[control]` is one outcome's share.
    """

    family = "ab"
    words = Words("outcome", "arm")
    levels = ("arm", "outcome")

    def __init__(self, prior: Prior, seen: Seen, provenance: Provenance, terms: Terms) -> None:
        limits.enforce(len(seen.counts.groups), limits.ARMS, "The number of arms", IDENTIFIERS)
        self.terms, self._worth = terms, terms.values or {}
        if terms.values is None:
            self._worth = evident_values([*seen.counts.categories, *named_by(as_dirichlet(prior))])
        super().__init__(prior, seen, provenance)
        control = terms.kept if terms.control is None else terms.control
        arms = self.tally.groups
        self._control = usual_control(arms) if control is None else position_of("arm", control, arms)

    @cached_property
    def _values(self) -> Floats:
        return values_of(self.tally.categories, self._worth)

    @property
    def is_pooled(self) -> bool:
        """Whether the prior is the default, which is centred on the arms' pooled outcomes."""
        return self.prior.concentration is None

    def _prior_concentration(self) -> Floats:
        if self.is_pooled:
            return pooled_concentration(self.tally.table, self._values)
        return super()._prior_concentration()

    @property
    def without_evidence(self) -> str | None:
        if not self.is_pooled:
            return None
        return (
            "The default prior of a test is centred on its data, so it has no evidence. State a prior, "
            "such as prior='jeffreys' (--prior jeffreys)."
        )

    @cached_property
    def _compared(self) -> Booleans:
        """(arms,) those with rows; or all, while none has any."""
        has_rows: Booleans = self.tally.table.sum(axis=1) > 0
        return has_rows if has_rows.any() else ~has_rows

    def _named_categories(self) -> list[str]:
        return list(dict.fromkeys([*self._worth, *super()._named_categories()]))

    @property
    def arms(self) -> list[str]:
        """The arms' names."""
        return list(self.tally.groups)

    @property
    def control(self) -> str:
        """The arm that lift is measured from."""
        return self.tally.groups[self._control]

    @property
    def value(self) -> dict[str, float]:
        """What each outcome is worth."""
        return dict(zip(self.tally.categories, self._values.tolist(), strict=True))

    def comparison(self, rng: Seed = None) -> Arms:
        """What `summary` is made from."""
        return self._comparison if rng is None else self._arms(self.concentration, rng)

    @cached_property
    def _comparison(self) -> Arms:
        """Kept, so that a summary, a printout and a plot share one simulation."""
        return self._arms(self.concentration, None)

    def prior_comparison(self, rng: Seed = None) -> Arms:
        """The arms under their priors alone."""
        return self._arms(np.broadcast_to(self.prior_concentration, self.concentration.shape), rng)

    def _arms(self, concentration: Floats, rng: Seed) -> Arms:
        return Arms.of(self._values, concentration, self._compared, self.terms.seed if rng is None else rng)

    def _arm_index(self) -> "pd.Index[Any]":
        import pandas as pd

        return pd.Index(self.tally.groups, name="arm")

    def summary(self, level: float = 0.95, *, rng: Seed = None) -> "pd.DataFrame":
        """For each arm: `mean, sd, lower, upper` of its expected value, and then these.

        `prob_best`; `expected_loss`, the mean shortfall from the best arm if this one is chosen; `lift`, the
        median gain over the control as a fraction, with `lift_lower` and `lift_upper`; and `count`. A
        simulated comparison adds `mcse_prob_best` and `mcse_expected_loss`. An arm with no rows is not
        compared: its `prob_best` is 0, and the rest is NaN.
        """
        import pandas as pd

        arms = self.comparison(rng)
        (lower, upper), decision = arms.interval(level), arms.decision()
        columns = {"mean": arms.means, "sd": arms.sds, "lower": lower, "upper": upper}
        columns |= {name: decision.pop(name) for name in ("prob_best", "expected_loss")}
        columns |= zip(("lift", "lift_lower", "lift_upper"), arms.lifts(self._control, level), strict=True)
        columns |= {"count": self.tally.table.sum(axis=1), **decision}
        values = np.array(list(columns.values())).T
        values[~arms.compared, :4] = np.nan
        return pd.DataFrame(values, self._arm_index(), _headings(tuple(columns)).copy(), copy=False)

    def prob_best(self, *, rng: Seed = None) -> "pd.Series[float]":
        """The probability that each arm has the highest expected value."""
        import pandas as pd

        return pd.Series(self.comparison(rng).decision()["prob_best"], self._arm_index(), name="prob_best")

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint draws of the arms' expected values."""
        import pandas as pd

        draws = self.comparison().draw(draw_count(n, len(self.concentration)), generator_from(rng))
        return pd.DataFrame(draws.T, columns=self._arm_index())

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
        missing: MissingOutcome | None = None,
        again: bool = False,
    ) -> Self:
        """The fit to the counts so far and these too: tallies by arm or a table, which may bring new arms.

        A table's columns are those of the first table, unless named. `value` gives the worth of new
        outcomes. The control stays. A file already in the fit is refused, unless `again`.
        """
        missing = missing or self.seen.columns.missing
        fit = self._valuing(checked_values(value))
        if missing == "zero":
            fit = fit._valuing(with_zero(fit.terms.values))
        given = Columns(outcome, arm, count, missing, successes=successes, trials=trials)
        return fit._updated(gather(data, given, self.words, again, fit, values=fit.value), again)

    def _valuing(self, values: Mapping[str, float] | None) -> Self:
        if values is None:
            return self
        terms = replace(self.terms, values=joined_values(self._worth, values))
        return type(self)(self.prior, self.seen, self.provenance, terms)

    def _merged(self, other: Self, provenance: Provenance) -> Self:
        controls = {fit.control for fit in (self, other) if fit.terms.control is not None}
        if len(controls) > 1:
            raise MergeError(f"The tests have different controls: {self.control!r} and {other.control!r}.")
        stated = self.terms.values is not None or other.terms.values is not None
        merged = DirichletFit._merged(self._valuing(other._worth if stated else None), other, provenance)
        terms = replace(merged.terms, control=next(iter(controls), None))
        return type(self)(self.prior, merged.seen, provenance, terms)

    def _with(self, seen: Seen, provenance: Provenance) -> Self:
        # A lone arm was the control of nothing.
        terms = replace(self.terms, kept=self.control if len(self.arms) > 1 else None)
        outcomes = seen.counts.categories
        if terms.values is None and not evident_values(outcomes).keys() >= set(self.statistics.categories):
            # Yes and no keep their worth among new outcomes, so it is those that are refused.
            terms = replace(terms, values=self._worth)
        return type(self)(self.prior, seen, provenance, terms)

    def describe(self, level: float = 0.95) -> Description:
        return describe_arms(self, level)

    def to_record(self) -> Record:
        return {**super().to_record(), "terms": vars(self.terms)}

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        saved = record["terms"]
        terms = Terms(
            checked_values(saved["values"]), saved["control"], abs(int(saved["seed"])), saved["kept"]
        )
        return cls(prior, Seen.from_record(record), provenance, terms)

    def _unknowns(self) -> Shares:
        arms: dict[str, Place] = {name: (row, None) for row, name in enumerate(self.tally.groups)}
        return Shares("arm", arms | self.share_places | arms, self.concentration, self._values)

    def _account(self, description: Description, data: Any) -> ReportContent:
        return account_of_arms(self, description)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        return trace_of_arms(self, data, draws, generator)

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.multinomial.plots import ARM_PLOTS

        return ARM_PLOTS


@cache
def _headings(names: tuple[str, ...]) -> "pd.Index[Any]":
    """Making an index of text takes as long as a tenth of a summary."""
    import pandas as pd

    return pd.Index(names)
