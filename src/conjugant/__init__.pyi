from . import distributions, priors
from .completion import Imputations
from .errors import (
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
from .families import load
from .fit import Fit
from .imputation import impute
from .multinomial import ABFit, CountsFit, GroupedCountsFit, ab, counts
from .normal import NormalFit, mvnormal
from .regression import (
    ArrayFit,
    GroupedFit,
    HierarchicalFit,
    ImputedFit,
    MultilevelFit,
    RegressionFit,
    regress,
    regress_arrays,
)
from .regression.online import Online
from .regression.selection import Selection, compare, select
from .tables import read

__version__: str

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
    "MultilevelFit",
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
    "impute",
    "load",
    "mvnormal",
    "priors",
    "read",
    "regress",
    "regress_arrays",
    "select",
]
