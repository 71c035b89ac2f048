"""Probability distributions, with the method names of `scipy.stats`."""

from conjugant.distributions.base import Distribution, Probability, tail_of
from conjugant.distributions.beta import Beta
from conjugant.distributions.correlation import Correlation
from conjugant.distributions.mixture import Mixture, MixtureOfDraws
from conjugant.distributions.multivariate import MultivariateNormal, MultivariateT
from conjugant.distributions.noise import NoiseScale
from conjugant.distributions.simulated import Simulated
from conjugant.distributions.student import StudentT
from conjugant.distributions.tabulated import LogTabulated
from conjugant.distributions.wishart import InverseWishart, Wishart

__all__ = [
    "Beta",
    "Correlation",
    "Distribution",
    "InverseWishart",
    "LogTabulated",
    "Mixture",
    "MixtureOfDraws",
    "MultivariateNormal",
    "MultivariateT",
    "NoiseScale",
    "Probability",
    "Simulated",
    "StudentT",
    "Wishart",
    "tail_of",
]
