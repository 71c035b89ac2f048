"""Multiple imputation of a table of numbers, booleans and factors.

`choice.py` says which columns are modelled, `variables.py` turns them into features, and `chains.py` redraws
each column's holes in turn, by `numbers.py` or `categories.py`.
"""

from conjugant.imputation.entry import completion_of, impute
from conjugant.imputation.from_fit import possible_completion

__all__ = ["completion_of", "impute", "possible_completion"]
