"""Probability distributions, with the method names of `scipy.stats`."""

from conjugant.distributions.base import Distribution, Probability, tail_of
from conjugant.distributions.beta import Beta
from conjugant.distributions.beta_binomial import BetaBinomial
from conjugant.distributions.noise import NoiseScale
from conjugant.distributions.simulated import Simulated
from conjugant.distributions.student import StudentT

__all__ = [
    "Beta",
    "BetaBinomial",
    "Distribution",
    "NoiseScale",
    "Probability",
    "Simulated",
    "StudentT",
    "tail_of",
]
