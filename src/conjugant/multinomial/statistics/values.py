"""What each outcome of a test is worth."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from conjugant.errors import InputError, MergeError, listing
from conjugant.multinomial.statistics.counts import is_number
from conjugant.multinomial.statistics.names import respelled
from conjugant.statistics import LARGEST_VALUE
from conjugant.support.arrays import Floats
from conjugant.tables import label_of
from conjugant.tables.options import option

# Outcomes that need no stated value: a success, then a failure.
_PAIRS = (("yes", "no"), ("true", "false"), ("1", "0"), ("y", "n"), ("success", "failure"))


def checked_values(value: Any) -> dict[str, float] | None:
    """Check the user's `value=`, by outcome."""
    if value is None:
        return None
    if not hasattr(value, "items"):
        raise InputError(f"value must give each outcome's worth, as in {{'yes': 1, 'no': 0}}, not {value!r}.")
    values = {}
    for key, given in value.items():
        name = label_of(key)
        # Through its shortest spelling, so that a float32 9.9 is worth 9.9.
        worth = float(str(given)) if isinstance(given, np.floating) else given
        if not (is_number(worth) or isinstance(worth, bool)) or worth != worth or abs(worth) > LARGEST_VALUE:
            raise InputError(f"The value of the outcome {name!r} must be a finite number; it is {given!r}.")
        if not name or name in values:
            raise InputError(f"value must name each outcome once, and no name may be blank; it has {key!r}.")
        values[name] = float(worth)
    return values


def joined_values(first: Mapping[str, float], second: Mapping[str, float]) -> dict[str, float]:
    """Return the values of both, which must agree."""
    joined = dict(first)
    for name, worth in zip(respelled(list(second), list(first)), second.values(), strict=True):
        if joined.setdefault(name, worth) != worth:
            raise MergeError(f"The outcome {name!r} has two values: {joined[name]:g} and {worth:g}.")
    return joined


def evident_values(outcomes: Sequence[str]) -> dict[str, float]:
    """Return the values that need not be stated: 1 and 0 for yes and no, and a number's own."""
    folded = [name.casefold() for name in outcomes]
    for success, failure in _PAIRS:
        if folded and set(folded) <= {success, failure}:
            values = {name: float(name.casefold() == success) for name in outcomes}
            # With no success yet, a success is still possible. It is spelled in the same case.
            for absent in {success, failure} - set(folded):
                seen = outcomes[0]
                name = absent.upper() if seen.isupper() else absent.title() if seen.istitle() else absent
                values[name] = float(absent == success)
            return values
    return {name: number for name in outcomes if math.isfinite(number := _number(name))}


def success_and_failure(values: Mapping[str, float]) -> tuple[str, str]:
    """Return what a test with these `values` calls the two outcomes that a total is made of."""
    if len(values) > 2:
        raise InputError(
            f"This test has more than two outcomes ({listing(list(values))}), so successes and trials do "
            "not say which were seen. Give a count for each outcome (ARM:OUTCOME=COUNT)."
        )
    if len(values) < 2:
        return _PAIRS[0]
    # Yes is the success even where it is a cost.
    is_pair = {name.casefold() for name in values} in map(set, _PAIRS)
    ranks = evident_values(list(values)) if is_pair else values
    failure, success = sorted(values, key=ranks.__getitem__)
    return success, failure


def outcomes_worth_nothing(outcomes: Sequence[str], values: Mapping[str, float]) -> list[str]:
    """Return the names for a value of zero, first the one that suits the `outcomes` and `values`."""
    evident = evident_values(outcomes)
    worth = {**evident, **values} if evident.keys() >= set(outcomes) else values
    zeros = [name for name, value in worth.items() if value == 0]
    return sorted(zeros, key=lambda name: name not in outcomes) or ["0"]


def with_zero(values: Mapping[str, float] | None) -> dict[str, float] | None:
    """Return stated `values`, with an outcome for blanks that mean zero unless one is worth that already."""
    return None if values is None else dict(values) if 0 in values.values() else {**values, "blank": 0.0}


def _number(name: str) -> float:
    try:
        return float(name)
    except ValueError:
        return math.nan


def values_of(outcomes: Sequence[str], values: Mapping[str, float]) -> Floats:
    """Return the value (k,) of each outcome."""
    named = dict(zip(respelled(list(values), outcomes), values.values(), strict=True))
    if absent := [name for name in outcomes if name not in named]:
        valued = f"There is one for {listing(list(map(repr, named)))}. " if named else ""
        are_numbers = len(absent) < len(named) and all(math.isfinite(_number(name)) for name in named)
        if marks := [name for name in absent if are_numbers or not any(map(str.isalnum, name))]:
            valued += f"If {marks[0]!r} marks a blank, give {option('missing-text', marks[0])}. "
        noun = "outcomes" if len(absent) > 1 else "outcome"
        raise InputError(
            f"There is no value for the {noun} {listing(list(map(repr, absent)))}. "
            f"{valued}Give every outcome one, as in "
            "value={'bought': 1, 'left': 0} (--value bought=1 --value left=0)."
        )
    return np.array([named[name] for name in outcomes])
