"""The multivariate normal, with missing cells."""

from conjugant.normal.entry import mvnormal
from conjugant.normal.fit import NormalFit
from conjugant.normal.imputations import Imputations

__all__ = ["Imputations", "NormalFit", "mvnormal"]
