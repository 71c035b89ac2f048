"""The samplers' options, as the regression imports them."""

from conjugant.mcmc import Sampling, has_converged
from conjugant.mcmc.driver import MOST_SWEEPS

__all__ = ["MOST_SWEEPS", "Sampling", "has_converged"]
