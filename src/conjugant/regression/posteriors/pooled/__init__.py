"""Groups whose coefficients are drawn from one population, so that each borrows strength from the rest."""

from conjugant.regression.posteriors.pooled.posterior import PooledPosterior

__all__ = ["PooledPosterior"]
