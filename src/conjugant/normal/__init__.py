"""The multivariate normal, with missing cells."""

from conjugant.normal.fit import NormalFit, mvnormal
from conjugant.normal.imputations import Imputations

__all__ = ["Imputations", "NormalFit", "mvnormal"]
