"""Make sure that an explicit prior's entries mean the coefficients that the user meant."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conjugant.errors import PriorError, listing, unknown_name
from conjugant.priors import Prior, Spreads
from conjugant.regression.terms import Layout


def _entries(prior: Prior) -> list[Any]:
    if isinstance(prior, Spreads):  # Its names are those of spreads, and its own posterior checks them.
        return []
    return [value for value in vars(prior).values() if isinstance(value, Mapping | np.ndarray)]


def awaited_names(prior: Prior, layout: Layout) -> list[str]:
    """Return what the prior names that is not a coefficient."""
    named = dict.fromkeys(name for entry in _entries(prior) if isinstance(entry, Mapping) for name in entry)
    coefficients = set(layout.names) if named else set()
    return [name for name in named if name not in coefficients]


def check_named_coefficients(prior: Prior, layout: Layout) -> None:
    """Refuse a name that the model lacks, unless it could be a level that later rows will bring."""
    factors = {layout.design.variables[index].name: levels for index, levels in layout.levels.items()}
    for name in awaited_names(prior, layout):
        for factor, levels in factors.items():
            if levels and f"{factor}[{levels[0]}]" in name:
                raise PriorError(
                    f"The prior names {name}, but {levels[0]} is the reference level of {factor}, and has no "
                    f"coefficient. Choose another with C({factor}, reference=...)."
                )
        if not any(f"{factor}[" in name for factor in factors):
            raise PriorError(f"In the prior: {unknown_name('coefficient', name, layout.names)}")


def check_new_coefficients(prior: Prior, before: Layout, after: Layout) -> None:
    """Refuse new levels that the prior says nothing about, or that change what its entries mean."""
    if before is after or not (entries := _entries(prior)):
        return
    for index, levels in after.levels.items():
        factor, known = after.design.variables[index].name, before.levels[index]
        new = [level for level in levels if level not in known]
        by_position = any(isinstance(entry, np.ndarray) for entry in entries)
        rebased = (
            any(index in block.reduced for block in after.design.blocks) and known and known[0] != levels[0]
        )
        # A prior that is flat but for some names only minds a new reference if it names this factor.
        if getattr(prior, "flat_elsewhere", None) and not any(f"{factor}[" in name for name in entries[0]):
            continue
        if (by_position and levels != known) or rebased:
            names = listing([f"{factor}[{level}]" for level in new or levels])
            raise PriorError(
                f"The prior says nothing about {names}. List every level in the first "
                f"fit, as in C({factor}, levels=[...]), and give each a prior."
            )
