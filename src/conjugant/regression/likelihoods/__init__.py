"""Regression with a binomial, Poisson, negative binomial or Student-t likelihood.

A weighted normal model whitens the posterior, and an exact sampler draws from it. Many rows are first folded
into a quadratic. `solve` is the way in.
"""

from conjugant.regression.likelihoods.families import Family, Likelihood, Outcomes, likelihood_named
from conjugant.regression.likelihoods.solved import Solved

__all__ = ["Family", "Likelihood", "Outcomes", "Solved", "likelihood_named"]
