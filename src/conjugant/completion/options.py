"""The options that every way of imputing takes: how many copies, and bounds on the filled cells."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from conjugant.errors import InputError
from conjugant.rows.columns import position_of
from conjugant.support import limits
from conjugant.support.arrays import Floats

Bounds: TypeAlias = Mapping[str, tuple[float | None, float | None]] | tuple[float | None, float | None] | None


def imputation_count(m: object) -> int:
    """Return `m`, if it is a number of imputations."""
    if isinstance(m, bool) or not isinstance(m, int | np.integer) or m < 1:
        raise InputError(f"m, the number of imputations, must be a whole number from 1; it was {m!r}.")
    return int(m)


def limits_of(bounds: Any, names: Sequence[str]) -> Floats:
    """Return the lower and upper bounds (2, p), from pairs by name or one pair for all.

    None is an open end.
    """
    ends = np.tile([[-np.inf], [np.inf]], len(names))
    by_name = (
        bounds if isinstance(bounds, Mapping) else {} if bounds is None else dict.fromkeys(names, bounds)
    )
    for name, pair in by_name.items():
        position = position_of(name, names, "modelled column")
        try:
            lower, upper = pair
            lower = float(-np.inf if lower is None else lower)
            upper = float(np.inf if upper is None else upper)
        except (TypeError, ValueError):
            lower = upper = np.nan
        if not lower < upper:
            raise InputError(
                f"The bounds of {name} must be (lower, upper), such as (0, None); they were {pair!r}."
            )
        ends[:, position] = lower, upper
    return ends


def check_imputations_size(m: int, cells: int) -> None:
    """Refuse m copies of so many `cells` if they would not fit in memory."""
    limits.enforce(m * cells, limits.DRAW_CELLS, "The size of the imputations", "Use a smaller m.")
