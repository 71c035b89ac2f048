"""Whether counts vary more than a Poisson or binomial allows, which makes its intervals too narrow."""

from typing import NamedTuple

import numpy as np

from conjugant.regression.likelihoods.families import Likelihood, Outcomes
from conjugant.support.arrays import Floats

# The data plainly reject the family at this many standard errors, and it matters at this ratio of variances.
_PLAIN_SCORE, _HARMFUL_RATIO = 4.0, 1.2


class Dispersion(NamedTuple):
    """The `ratio` of the rows' variance to the family's, and the `score` of the test that it is 1."""

    ratio: float
    score: float

    @property
    def is_excessive(self) -> bool:
        """Whether the data plainly reject the family, by enough to matter."""
        return self.score > _PLAIN_SCORE and self.ratio > _HARMFUL_RATIO

    @classmethod
    def of(cls, sums: Floats, coefficients: int) -> "Dispersion | None":
        """Return the dispersion from the total of `dispersion_sums`, or None if it cannot be judged.

        Given a draw of η from the posterior, the rows of a true model are as good as new. So the test needs
        no allowance for what was fitted, however many levels that was.
        """
        count, pearson, scores, variances = sums
        if count[0] <= coefficients:
            return None
        with np.errstate(all="ignore"):
            ratios = (pearson - coefficients) / (count - coefficients)
            figures = np.median([ratios, scores / np.sqrt(variances)], axis=1)
        return cls(*figures.tolist()) if np.isfinite(figures).all() else None

    def text(self, likelihood: Likelihood, takes_sandwich: bool) -> str:
        """Return what is wrong, by how much, and the model to use."""
        remedy = "Use family='negative_binomial' (--family on the command line)"
        remedy += ", or robust=True." if takes_sandwich else "."
        if likelihood.name == "binomial":
            remedy = (
                "Give each row an effect of its own: add (1 | id) to the formula, with id numbering the rows."
            )
        return (
            f"The counts are overdispersed: they vary {self.ratio:,.1f} times as much as the "
            f"{likelihood.name} family allows, so these intervals are about {self.ratio**0.5:,.1f} times too "
            f"narrow. {remedy}"
        )


def dispersion_sums(likelihood: Likelihood, rows: Outcomes, eta: Floats) -> Floats:
    """Return sums (4, D) over some rows, for each of D draws of η (D, n)."""
    with np.errstate(all="ignore"):
        if (terms := likelihood.excess_terms(rows, eta)) is None:
            return np.zeros((4, len(eta)))
        squares = (rows.values - rows.trials * likelihood.mean(eta)) ** 2
        pearson = squares / (rows.trials * likelihood.variance(eta, ()) + 1e-300)
        repeats = np.ascontiguousarray(rows.repeats)
        return np.array(
            [np.full(len(eta), repeats.sum()), *(values @ repeats for values in (pearson, *terms))]
        )
