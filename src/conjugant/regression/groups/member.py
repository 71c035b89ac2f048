"""One group of a pooled fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from conjugant.distributions import Distribution, Probability
from conjugant.fit import whole
from conjugant.presentation.printing import Description, as_text, estimate_text
from conjugant.regression.groups.pooled_prediction import PooledPredictor
from conjugant.regression.groups.unknowns import PooledCoefficients
from conjugant.regression.prediction import Target
from conjugant.regression.unknowns import noise_name
from conjugant.support.arrays import Floats
from conjugant.support.randomness import Seed
from conjugant.tables import Data

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.groups.hierarchical_fit import HierarchicalFit


@dataclass(frozen=True, repr=False)
class Member:
    """Answers as a plain regression does. It rests on all the groups, so only the `fit` is updated."""

    fit: "HierarchicalFit"
    position: int

    @property
    def rows(self) -> float:
        """The number of this group's rows."""
        return whole(self.fit.statistics.each.rows[self.position])

    @property
    def draws(self) -> dict[str, Floats]:
        """By name, the draws (chains, n) of each coefficient and of the noise sd."""
        names = [*self.fit.names, noise_name(self.fit.names)]
        return dict(zip(names, self.fit.posterior.groups[self.position], strict=True))

    @property
    def noise_sd(self) -> Distribution:
        """The distribution of this group's noise sd."""
        return self.estimate(noise_name(self.fit.names))

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """This group's rows of the fit's summary."""
        import pandas as pd

        columns = self.fit.columns(level, slice(self.position, self.position + 1))
        index = pd.Index(self.fit.names, name="coefficient")
        return pd.DataFrame({name: values[0, :-1] for name, values in columns.items()}, index=index)

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint draws of the coefficients and `noise_sd`."""
        import pandas as pd

        chosen = self.fit.pick(n, rng)
        return pd.DataFrame({name: values[chosen] for name, values in self.draws.items()})

    def estimate(self, expression: str, *, rng: Seed = None) -> Distribution:
        """The distribution of an expression, in which a bare name is this group's coefficient."""
        return PooledCoefficients(self.fit, self.draws).estimate(expression, rng)

    def prob(self, statement: str, *, rng: Seed = None) -> Probability:
        """The probability of a statement, in which a bare name is this group's coefficient."""
        return PooledCoefficients(self.fit, self.draws).prob(statement, rng)

    def predict(
        self, data: Data, *, level: float = 0.95, target: Target = "observation", weights: Any = None
    ) -> "pd.DataFrame":
        """Predictions for rows that all belong to this group, and need not say so."""
        return PooledPredictor(self.fit, self.position).predict(data, level, target, weights)

    def predictive(self, data: Data, *, target: Target = "observation", weights: Any = None) -> Distribution:
        """The distributions behind `predict`."""
        return PooledPredictor(self.fit, self.position).predictive(data, target, weights)

    def __repr__(self) -> str:
        title = f"Group {self.fit.labels.names[self.position]} of a pooled regression: {self.fit.formula}"
        table = self.summary().drop(columns=["rhat", "ess"])
        noise = {"Noise sd": estimate_text(self.noise_sd, 0.95)}
        facts = {"Rows": f"{self.rows:,.12g} used", **self.fit.convergence.facts()}
        return as_text(Description(title, facts, table, 0.95, noise, headings={"prob_positive": "P(>0)"}))
