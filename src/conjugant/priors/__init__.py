"""Priors: small frozen values that turn statistics into a posterior."""

from conjugant.priors.base import Prior, Reference
from conjugant.priors.counts import Dirichlet
from conjugant.priors.normal import KnownCovariance, KnownMean, NormalInverseWishart, SemiconjugateNormal
from conjugant.priors.reading import from_record, from_text, from_toml
from conjugant.priors.regression import Gaussian, NormalGamma
from conjugant.priors.shrinkage import Shrinkage

__all__ = [
    "Dirichlet",
    "Gaussian",
    "KnownCovariance",
    "KnownMean",
    "NormalGamma",
    "NormalInverseWishart",
    "Prior",
    "Reference",
    "SemiconjugateNormal",
    "Shrinkage",
    "from_record",
    "from_text",
    "from_toml",
]
