"""The Gibbs sampler, for holes and for priors without a closed form."""

from conjugant.normal.gibbs.posterior import SampledPosterior

__all__ = ["SampledPosterior"]
