"""Priors: small frozen values that turn statistics into a posterior."""

from conjugant.priors.base import Prior, Reference
from conjugant.priors.counts import Dirichlet
from conjugant.priors.learned import GPrior, HyperG, Shrinkage, ZellnerSiow
from conjugant.priors.multilevel import Spreads
from conjugant.priors.normal import KnownCovariance, KnownMean, NormalInverseWishart, SemiconjugateNormal
from conjugant.priors.reading import from_record, from_text, from_toml
from conjugant.priors.regression import Gaussian, NormalGamma, Semiconjugate

__all__ = [
    "Dirichlet",
    "GPrior",
    "Gaussian",
    "HyperG",
    "KnownCovariance",
    "KnownMean",
    "NormalGamma",
    "NormalInverseWishart",
    "Prior",
    "Reference",
    "Semiconjugate",
    "SemiconjugateNormal",
    "Shrinkage",
    "Spreads",
    "ZellnerSiow",
    "from_record",
    "from_text",
    "from_toml",
]
