"""The options that every sampler takes."""

import secrets
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from conjugant.errors import InputError
from conjugant.support import limits
from conjugant.support.randomness import Seed, generator_from

_LEAST_DRAWS = 10


@dataclass(frozen=True)
class Sampling:
    """How to sample: `draws` a chain, or None to run on until converged. `seed` fixes the result."""

    draws: int | None = None
    chains: int = 4
    seed: int | None = None

    def __post_init__(self) -> None:
        for name, least in (("draws", _LEAST_DRAWS), ("chains", 1), ("seed", 0)):
            if (value := getattr(self, name)) is None and name != "chains":
                continue
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
                raise InputError(f"{name} must be a whole number, at least {least}; it was {value!r}.")
            object.__setattr__(self, name, int(value))
        limits.enforce(self.chains, limits.CHAINS, "The number of chains")

    def with_options(self, draws: int | None, chains: int | None, rng: Seed) -> "Sampling":
        """Return these options with any that are given. A generator gives up one number, to be the seed."""
        seed = rng if rng is None or isinstance(rng, Integral) else int(generator_from(rng).integers(2**63))
        given = zip((draws, chains, seed), (self.draws, self.chains, self.seed), strict=True)
        values: list[Any] = [old if new is None else new for new, old in given]
        return Sampling(*values)

    def seeded(self) -> "Sampling":
        """Return these options with a seed, which stands for the draws in a model file."""
        return replace(self, seed=secrets.randbits(63)) if self.seed is None else self

    def options(self) -> dict[str, int | None]:
        """Return the arguments of a call that would sample in this way."""
        return {"draws": self.draws, "chains": self.chains, "rng": self.seed}
