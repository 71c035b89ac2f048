"""What all priors share: frozen values that compare, print, save and load by their fields."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from conjugant.errors import PriorError, listing
from conjugant.support.arrays import read_only, unmasked

# The squares of these are finite, and not zero.
_SMALLEST, _LARGEST = 1e-140, 1e140


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """A prior. Subclasses are dataclasses like this one, and are found by their class name."""

    kinds: ClassVar[dict[str, type["Prior"]]] = {}

    def __init_subclass__(cls) -> None:
        if not cls.__name__.startswith("_") and not inspect.isabstract(cls):
            Prior.kinds[cls.__name__] = cls

    def to_record(self) -> dict[str, Any]:
        """Return the prior as text, numbers, arrays and dicts, in the layout of a prior file."""
        in_order = sorted(fields(self), key=lambda field: bool(field.kw_only))
        values = {field.name: _plain(getattr(self, field.name)) for field in in_order if field.init}
        return {
            "prior": type(self).__name__,
            **{key: value for key, value in values.items() if value is not None},
        }

    def _set(self, **values: Any) -> None:
        """Store checked values, from `__post_init__`."""
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and _same(self.to_record(), other.to_record())

    def __hash__(self) -> int:
        return hash(type(self))

    def __reduce__(self) -> tuple[Any, ...]:
        _, *values = self.to_record().items()
        return _rebuild, (type(self), dict(values))

    def __repr__(self) -> str:
        (_, kind), *values = self.to_record().items()
        return f"{kind}({', '.join(f'{name}={_brief(value)}' for name, value in values)})"


@dataclass(frozen=True, eq=False, repr=False)
class Reference(Prior):
    """No information beyond the data, and no dependence on units.

    In a regression it is p(w, σ²) ∝ 1/σ², whose intervals equal the classical ones.
    """


def positive(name: str, value: Any) -> float:
    """Return `value` as a positive finite number."""
    if isinstance(value, bool) or not isinstance(value, Real) or value <= 0:
        raise PriorError(f"The prior's {name} must be a positive number; it was {value!r:.80}.")
    if value < _SMALLEST or not value < _LARGEST:
        raise PriorError(f"The prior's {name} must lie between {_SMALLEST:g} and {_LARGEST:g}.")
    return float(value)


def numbers(name: str, value: Any, dimensions: int) -> Any:
    """Return a frozen copy of finite numbers up to `dimensions` deep: a float, an array or a mapping.

    A pandas Series or DataFrame counts as a mapping, unless it only has the default row numbers.
    """
    if hasattr(value, "to_dict") and type(getattr(value, "index", None)).__name__ != "RangeIndex":
        value = value.to_dict()
    if isinstance(value, Mapping) and dimensions:
        items = {
            str(key): numbers(f"{name} for {key}", entry, dimensions - 1) for key, entry in value.items()
        }
        return MappingProxyType(items)
    try:
        array = np.array(unmasked(value), dtype=float)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    if array.ndim > dimensions or not np.isfinite(array).all():
        shapes = ["a finite number", "a list of them", "a matrix"][: dimensions + 1]
        by_name = ", or a mapping by name" if dimensions else ""
        raise PriorError(f"The prior's {name} must be {', '.join(shapes)}{by_name}.")
    # A covariance is in squared units.
    if (abs(array) >= (most := _LARGEST**2 if dimensions == 2 else _LARGEST)).any():
        raise PriorError(f"The prior's {name} must be below {most:g} in size.")
    return read_only(array) if array.ndim else float(array)


def _rebuild(kind: type[Prior], values: dict[str, Any]) -> Prior:
    return kind(**values)


def _plain(value: Any) -> Any:
    return {key: _plain(entry) for key, entry in value.items()} if isinstance(value, Mapping) else value


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(
            _same(entry, second[key]) for key, entry in first.items()
        )
    return np.array_equal(first, second) if np.ndarray in (type(first), type(second)) else first == second


def _brief(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + listing([f"{key!r}: {_brief(entry)}" for key, entry in value.items()], 4) + "}"
    if isinstance(value, np.ndarray):
        if value.ndim == 2 and len(value) > 2:
            return f"<{len(value)} x {value.shape[1]} matrix>"
        return f"[{listing([_brief(entry) for entry in value], 6)}]"
    return f"{value:.6g}" if isinstance(value, float) else repr(value)
