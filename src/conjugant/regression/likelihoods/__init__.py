"""Regression with a binomial, Poisson, negative binomial or Student-t likelihood.

A weighted normal model whitens the posterior, and an exact sampler draws from it. Many rows are first folded
into a quadratic. `solve` is the way in.
"""

from conjugant.regression.likelihoods.families import LIKELIHOODS, Family, Likelihood, Outcomes
from conjugant.regression.likelihoods.solved import Solved

__all__ = ["LIKELIHOODS", "Family", "Likelihood", "Outcomes", "Solved"]
