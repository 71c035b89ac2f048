"""Multilevel terms and smooths: their priors, their sampler, and the posterior that its draws make."""

from conjugant.regression.posteriors.multilevel.formulation import formulate
from conjugant.regression.posteriors.multilevel.posterior import SampledPosterior
from conjugant.regression.posteriors.multilevel.structure import Structure

__all__ = ["SampledPosterior", "Structure", "formulate"]
