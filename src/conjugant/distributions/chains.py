"""The diagnostics, as the regression's samplers import them."""

from conjugant.mcmc import Diagnostics, diagnose, effective_size

__all__ = ["Diagnostics", "diagnose", "effective_size"]
