"""Linear algebra on triangular factors and sparse matrices. Leading axes are groups, solved all at once."""

from conjugant.linalg.least_squares import Solution, is_wide, solve_full_rank, solve_identified
from conjugant.linalg.sparse_matrices import membership, sparse, sparse_rows
from conjugant.linalg.triangular import (
    diagonal,
    invert_upper,
    level_cholesky,
    log_determinant,
    squared_norms,
    stack_factors,
    triangular_factor,
)

__all__ = [
    "Solution",
    "diagonal",
    "invert_upper",
    "is_wide",
    "level_cholesky",
    "log_determinant",
    "membership",
    "solve_full_rank",
    "solve_identified",
    "sparse",
    "sparse_rows",
    "squared_norms",
    "stack_factors",
    "triangular_factor",
]
