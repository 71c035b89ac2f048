"""Priors with one scale λ, which is learned from the data. To add one, write its class here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from conjugant.errors import PriorError
from conjugant.priors.base import Prior, positive
from conjugant.support.arrays import Floats


class LearnedScale(Prior, ABC):
    """A flat intercept, and standardised slopes that are each N(0, λ · noise variance)."""

    @abstractmethod
    def log_density(self, nodes: Floats, rows: float, slopes: int) -> Floats:
        """Return the log prior density of log λ, at the values `nodes`."""

    def fixed(self, rows: float) -> float | None:
        """Return λ if the prior fixes it, and None if it is learned."""
        return None


class GFamily(LearnedScale):
    """The slopes' covariance is instead λ, called g, times the one that least squares would give them."""


@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage(LearnedScale):
    """Unit-free, with a strength learned from the data: for wide, short or collinear tables.

    In a regression it pulls the standardised slopes towards zero. In a multivariate normal it is Huang and
    Wand's prior: a half-t on each standard deviation, and each correlation uniform on (-1, 1).
    """

    def log_density(self, nodes: Floats, rows: float, slopes: int) -> Floats:
        """Return the log density of log λ, where √λ is half-Cauchy with scale 1/√slopes."""
        half = (nodes + np.log(slopes)) / 2
        return np.asarray(-np.log(np.pi) - np.logaddexp(half, -half))


@dataclass(frozen=True, eq=False, repr=False)
class GPrior(GFamily):
    """Zellner's prior: a flat intercept, and centred slopes with `g` times their sampling covariance.

    `g` is the number of rows if unset. Near R² = 1 a fixed g inflates the noise; `ZellnerSiow` does not.
    """

    g: float | None = None

    def __post_init__(self) -> None:
        self._set(g=None if self.g is None else positive("g", self.g))

    def log_density(self, nodes: Floats, rows: float, slopes: int) -> Floats:
        return np.zeros_like(nodes)

    def fixed(self, rows: float) -> float:
        return self.g or rows


@dataclass(frozen=True, eq=False, repr=False)
class ZellnerSiow(GFamily):
    """A g-prior with g ~ InverseGamma(1/2, rows/2), which makes the slopes multivariate Cauchy."""

    def log_density(self, nodes: Floats, rows: float, slopes: int) -> Floats:
        return np.asarray((np.log(rows / (2 * np.pi)) - nodes - rows * np.exp(-nodes)) / 2)


@dataclass(frozen=True, eq=False, repr=False)
class HyperG(GFamily):
    """A g-prior with p(g) ∝ (1 + g)^(-a/2), for `a` above 2."""

    a: float = 3.0

    def __post_init__(self) -> None:
        self._set(a=positive("a", self.a))
        if self.a <= 2:
            raise PriorError(f"HyperG is improper unless a is above 2; it was {self.a:g}.")

    def log_density(self, nodes: Floats, rows: float, slopes: int) -> Floats:
        return np.asarray(np.log(self.a / 2 - 1) + nodes - self.a / 2 * np.logaddexp(0, nodes))
