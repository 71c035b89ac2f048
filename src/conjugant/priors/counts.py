"""The prior for the shares of categories."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

from conjugant.errors import PriorError
from conjugant.priors.base import Prior, positive
from conjugant.tables import label_of

_LEAST, _GREATEST = 1e-30, 1e15


@dataclass(frozen=True, eq=False, repr=False)
class Dirichlet(Prior):
    """Shares ~ Dirichlet. A category's `concentration` acts as that many observations of it.

    It is one number for every category, or a mapping by name. If unset, a poll of k categories takes
    min(1, 4/k): uniform up to four, and never worth more than four observations in all. A test then centres
    each arm's prior on the arms' pooled outcomes.
    """

    concentration: Any = None

    def __post_init__(self) -> None:
        given = self.concentration
        if hasattr(given, "to_dict"):
            given = given.to_dict()
        if isinstance(given, Mapping):
            named = {
                label_of(key): _checked(f"concentration for {key}", number) for key, number in given.items()
            }
            if not named or "" in named or len(named) < len(given):
                raise PriorError("The prior must name each category once, and no name may be blank.")
            self._set(concentration=MappingProxyType(named))
        elif hasattr(given, "__len__") and not isinstance(given, str):
            raise PriorError(
                "The prior's concentration must be one number, or a mapping by name such as {'A': 2, 'B': 1}."
            )
        elif given is not None:
            self._set(concentration=_checked("concentration", given))

    @classmethod
    def uniform(cls) -> Self:
        """Return a concentration of 1: all sets of shares are equally likely."""
        return cls(1.0)

    @classmethod
    def jeffreys(cls) -> Self:
        """Return a concentration of ½."""
        return cls(0.5)


def _checked(name: str, value: Any) -> float:
    if not _LEAST <= positive(name, value) <= _GREATEST:
        raise PriorError(
            f"The prior's {name} must lie between {_LEAST:g} and {_GREATEST:g}; it was {value!r}."
        )
    return float(value)
