"""What is kept of a posterior that has no sufficient statistic: its draws, or the normal that it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from conjugant.mcmc import Convergence, Sampling
from conjugant.regression.likelihoods.dispersion import Dispersion
from conjugant.statistics import LARGEST_VALUE
from conjugant.support.arrays import Floats


@dataclass(frozen=True, eq=False)
class Solved:
    """S draws, chain by chain.

    They are of the `coefficients` (S, p), the `smooth_sds` (S, smooths) and the likelihood's `parameters`
    (S,). Each grouping has one of `roots` (S, k, k), and `effects` (S / stride, k, L).

    A normal posterior has no `convergence`, its mean as its one draw, and a `root` (p, r) of its covariance.
    Under Student's t, `skew` is the residuals' mean where they are plainly skewed, and otherwise 0.
    """

    coefficients: Floats
    smooth_sds: Floats = field(default_factory=lambda: np.zeros((1, 0)))
    parameters: Mapping[str, Floats] = field(default_factory=dict)
    roots: Sequence[Floats] = ()
    effects: Sequence[Any] = ()
    stride: int = 1
    convergence: Convergence | None = None
    root: Floats | None = None
    dispersion: Dispersion | None = None
    skew: float = 0.0
    # Draws pooled from so many completed tables have each coefficient's fraction of missing information.
    imputations: int = 0
    fmi: Floats | None = None

    @property
    def typical_parameters(self) -> tuple[Floats, ...]:
        """The median (1,) of each of the likelihood's parameters."""
        return tuple(np.median(draws, keepdims=True) for draws in self.parameters.values())

    def to_record(self) -> dict[str, Any]:
        """Return the fields as plain data and arrays."""
        chains = self.convergence and {**vars(self.convergence), "sampling": vars(self.convergence.sampling)}
        return {**vars(self), "convergence": chains}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], width: int, names: Sequence[str]) -> Self:
        """Read a record of `width` coefficients and these parameters. Raises `ValueError` if it is not."""
        count, convergence, root = 1, None, None
        if chains := record["convergence"]:
            worst = chains["worst"] and (str(chains["worst"][0]), str(chains["worst"][1]))
            convergence = Convergence(
                Sampling(**chains["sampling"]),
                **{name: kind(chains[name]) for name, kind in _CONVERGENCE_FIELDS.items()},
                worst=worst,
                method=str(chains["method"]),
            )
            count = convergence.sampling.chains * convergence.length
        else:
            root = _finite(record["root"], width, -1)
        if (stride := int(record["stride"])) < 1 or count < 1:
            raise ValueError("it has no draws")
        roots = [_finite(part, count, part.shape[-1], part.shape[-1]) for part in record["roots"]]
        parameters = {name: _finite(record["parameters"][name], count) for name in names}
        if any(draws.min() < 1 / LARGEST_VALUE for draws in parameters.values()):
            raise ValueError("its parameters are not positive")
        return cls(
            _finite(record["coefficients"], count, width),
            _finite(record["smooth_sds"], count, record["smooth_sds"].shape[-1]),
            parameters,
            roots,
            [
                _finite(part, -(-count // stride), len(covariance_root[0]), -1)
                for part, covariance_root in zip(record["effects"], roots, strict=True)
            ],
            stride,
            convergence,
            root,
            record["dispersion"] and Dispersion(*map(float, record["dispersion"])),
            float(record["skew"]),
            int(record.get("imputations", 0)),
            _finite(record["fmi"], width) if record.get("imputations") else None,
        )


_CONVERGENCE_FIELDS: dict[str, Any] = {
    "length": int,
    "spacing": int,
    "converged": bool,
    "rhat": float,
    "ess": float,
}


def _finite(values: Any, *shape: int) -> Floats:
    array = np.asarray(values, float).reshape(shape)
    if not (np.abs(array) <= LARGEST_VALUE).all():
        raise ValueError("its draws are not numbers")
    return array
