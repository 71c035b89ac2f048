"""Exact Bayesian answers from tables, read once.

>>> import conjugant as cj
>>> fit = cj.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2.1, 3.9, 6.2, 7.8, 10.1]})
>>> round(fit.prob("x > 1.9"), 2)
0.89
"""

from conjugant import distributions, priors
from conjugant.errors import (
    ConjugantError,
    ConjugantWarning,
    DataError,
    FormulaError,
    InputError,
    LimitError,
    MergeError,
    ModelFileError,
    PriorError,
    UndefinedError,
    WriteError,
)
from conjugant.families import load
from conjugant.fit import Fit
from conjugant.multinomial import ABFit, CountsFit, GroupedCountsFit, ab, counts
from conjugant.normal import Imputations, NormalFit, mvnormal
from conjugant.regression import ArrayFit, RegressionFit, regress, regress_arrays
from conjugant.regression.choosing import Selection, compare, select
from conjugant.regression.groups import GroupedFit, HierarchicalFit
from conjugant.regression.imputed import ImputedFit
from conjugant.regression.online import Online
from conjugant.tables import read

__version__ = "0.1.0.dev0"

__all__ = [
    "ABFit",
    "ArrayFit",
    "ConjugantError",
    "ConjugantWarning",
    "CountsFit",
    "DataError",
    "Fit",
    "FormulaError",
    "GroupedCountsFit",
    "GroupedFit",
    "HierarchicalFit",
    "Imputations",
    "ImputedFit",
    "InputError",
    "LimitError",
    "MergeError",
    "ModelFileError",
    "NormalFit",
    "Online",
    "PriorError",
    "RegressionFit",
    "Selection",
    "UndefinedError",
    "WriteError",
    "ab",
    "compare",
    "counts",
    "distributions",
    "load",
    "mvnormal",
    "priors",
    "read",
    "regress",
    "regress_arrays",
    "select",
]
