"""The one source of randomness: a caller's `rng`. NumPy's global state is never read or changed."""

from typing import TypeAlias

import numpy as np

from conjugant.errors import InputError

Seed: TypeAlias = int | np.random.Generator | None


def generator_from(rng: Seed | np.random.SeedSequence) -> np.random.Generator:
    """Return a generator as it is, a new one from a seed, or an unpredictable one from None."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(
            f"rng must be a whole number that is not negative, or a NumPy Generator, not {rng!r}."
        ) from None
