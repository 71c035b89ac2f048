"""Multiple imputation of a table of numbers, booleans and factors.

`choice.py` says which columns are modelled, `variables.py` turns them into features, and `chains.py` redraws
each column's holes in turn, by `numbers.py` or `categories.py`. `in_step.py` goes on from there with a
regression's own likelihood. These chains make a few sweeps for each copy and are not diagnosed. Each holds a
whole table, and `mcmc.run_chains` would keep all m at once, so they do not run under it.
"""

from conjugant.imputation.entry import completion_of, impute
from conjugant.imputation.from_fit import possible_completion

__all__ = ["completion_of", "impute", "possible_completion"]
