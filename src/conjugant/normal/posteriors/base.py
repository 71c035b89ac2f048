"""What every posterior of a mean and a covariance offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Literal, TypeAlias

import numpy as np

from conjugant.distributions import Distribution, MultivariateT
from conjugant.normal.posteriors.draws import NormalDraws
from conjugant.support.arrays import Booleans, Floats, Integers

Target: TypeAlias = Literal["mean", "observation"]


class NormalPosterior(ABC):
    """The posterior of p columns' means and covariance.

    `mean` (p,) is the centre of the means' distribution. Columns not marked `varying` are constants.
    `unidentified` (p, p) marks the pairs whose covariance neither the rows nor the prior tell.
    """

    mean: Floats
    varying: Booleans
    unidentified: Booleans
    log_evidence: float | None = None

    @property
    @abstractmethod
    def cov(self) -> Floats:
        """The posterior covariance (p, p) of the means."""

    @abstractmethod
    def covariance(self) -> Floats:
        """Return the posterior mean (p, p) of the rows' covariance."""

    @property
    @abstractmethod
    def typical_factor(self) -> Floats:
        """The triangular factor of `covariance()` for the varying columns, or a stand-in if infinite."""

    @property
    @abstractmethod
    def predictive(self) -> MultivariateT:
        """The distribution of a new row's varying columns."""

    def mixtures(self) -> Iterator[tuple[NormalDraws, float]]:
        """Yield a new row's varying columns as an equal mixture of t's, and their degrees of freedom.

        A later mixture has more components, for the rows on which those of the last differ too much.
        """
        yield NormalDraws(self.predictive.location[None], self.predictive.factor[None]), self.predictive.df

    @property
    def has_correlation(self) -> Booleans:
        """Which pairs of columns (p, p) have a correlation that is defined and identified."""
        return self.varying & self.varying[:, None] & ~self.unidentified

    def varying_part(self, values: Floats) -> Floats:
        """Return the varying columns of `values` (n, p), which are not copied if that is all of them."""
        return values if self.varying.all() else values[:, self.varying]

    @abstractmethod
    def means(self) -> Distribution:
        """Return the distribution of each column's mean."""

    @abstractmethod
    def sds(self) -> Distribution:
        """Return the distribution of each column's sd."""

    @abstractmethod
    def correlations(self, first: Integers, second: Integers) -> Distribution:
        """Return the distribution of the correlation of each pair of columns, with `first` < `second`."""

    @abstractmethod
    def draw(self, n: int, generator: np.random.Generator, columns: Integers) -> NormalDraws:
        """Return `n` joint draws for some columns."""
