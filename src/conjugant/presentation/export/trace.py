"""Posterior draws with named axes, and their form in ArviZ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers
from conjugant.support.extras import needing


class Quantity(NamedTuple):
    """`values` (draws, ...), and the labels along each further axis."""

    values: Floats
    axes: Mapping[str, Sequence[Any]] = {}


class Observations(NamedTuple):
    """The `log_likelihood` (draws, n) of n rows, their `values` by `name`, and their places in the data."""

    name: str
    log_likelihood: Floats
    values: Quantity
    positions: Integers | None = None


@dataclass(frozen=True)
class Trace:
    """Joint draws. `chains` is set where they are a sampler's own, with its chains end to end."""

    posterior: Mapping[str, Quantity]
    observations: Observations | None = None
    chains: int | None = None


def check_likelihood_size(draws: int, rows: float) -> None:
    """Refuse a log likelihood that would not fit in memory, before it is made."""
    limits.enforce(draws * rows, limits.DRAW_CELLS, "The number of draws x rows", "Pass fewer draws or rows.")


def as_arviz(trace: Trace, chains: int) -> Any:
    """Return an `InferenceData` for ArviZ 0.x, and an xarray `DataTree` from ArviZ 1."""
    with needing("arviz"):
        import arviz
        import xarray

    def labelled(values: Any, axes: Mapping[str, Any]) -> Any:
        return xarray.DataArray(values, {name: np.asarray(ticks) for name, ticks in axes.items()}, list(axes))

    def by_chain(values: Floats, axes: Mapping[str, Any]) -> Any:
        shaped = values.reshape(chains, len(values) // chains, *values.shape[1:])
        return labelled(shaped, {"chain": range(chains), "draw": range(shaped.shape[1]), **axes})

    groups = {"posterior": {name: by_chain(*quantity) for name, quantity in trace.posterior.items()}}
    if trace.observations is not None:
        name, log_likelihood, (values, axes), positions = trace.observations
        rows = {"row": range(len(values)) if positions is None else positions}
        # xarray keeps / for paths, and a variable cannot share the name of an axis.
        name = f"{name}_" if name in ("chain", "draw", "row") else name.replace("/", "÷")
        groups["log_likelihood"] = {name: by_chain(log_likelihood, rows)}
        groups["observed_data"] = {name: labelled(values, {**rows, **axes})}
    made_by = {"inference_library": "conjugant"}
    datasets = {group: xarray.Dataset(arrays, attrs=made_by) for group, arrays in groups.items()}
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)
