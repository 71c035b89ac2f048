"""The prior of a model with multilevel terms, smooths or pooled groups."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from conjugant.priors.base import Prior, positive


@dataclass(frozen=True, eq=False, repr=False)
class Spreads(Prior):
    """The default prior of a multilevel model, with other scales for the half-t priors on its spreads.

    `scale` maps a spread's name, such as `"sd(Intercept | school)"`, to a scale in its own units. One number
    instead takes the place of the response's sd in all of them. Half of a spread's prior lies below 0.8
    scales, and nine tenths below 2.9.
    """

    scale: float | Mapping[str, float]

    def __post_init__(self) -> None:
        if isinstance(self.scale, Mapping):
            scales = {str(name): positive(f"scale for {name}", value) for name, value in self.scale.items()}
            self._set(scale=MappingProxyType(scales))
        else:
            self._set(scale=positive("scale", self.scale))
