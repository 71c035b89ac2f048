"""The multivariate normal, with missing cells."""

from conjugant.completion import Imputations
from conjugant.normal.entry import mvnormal
from conjugant.normal.fit import NormalFit

__all__ = ["Imputations", "NormalFit", "mvnormal"]
