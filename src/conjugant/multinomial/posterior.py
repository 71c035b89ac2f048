"""The Dirichlet posterior: the prior's concentration plus the counts."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from conjugant.distributions import Beta, Distribution, StudentT
from conjugant.distributions.log_scale import stirling_remainder
from conjugant.errors import PriorError, listing
from conjugant.multinomial.names import respelled
from conjugant.multinomial.tallies import is_number
from conjugant.priors import Dirichlet, Prior, from_text
from conjugant.support.arrays import Floats, read_only

# The default prior is never worth more observations than this.
_DEFAULT_WEIGHT = 4


def as_dirichlet(prior: Any) -> Dirichlet:
    """The prior that `prior=` means: a `Dirichlet`, its concentration, or a name such as "jeffreys"."""
    if isinstance(prior, str):
        shorthand = prior.casefold() in ("uniform", "jeffreys")
        prior = from_text(f"Dirichlet.{prior}" if shorthand else prior)
    if isinstance(prior, Dirichlet):
        return prior
    if isinstance(prior, Prior):
        raise PriorError(f"Counts take a Dirichlet prior, not {type(prior).__name__}.")
    return Dirichlet(prior)


def named_by(prior: Dirichlet) -> list[str]:
    """The categories that a prior names."""
    return list(prior.concentration) if isinstance(prior.concentration, Mapping) else []


def prior_concentration(prior: Dirichlet, categories: Sequence[str]) -> Floats:
    """(k,) the prior's concentration for each category."""
    given, size = prior.concentration, len(categories)
    if given is None or is_number(given):
        return np.full(size, given or min(1.0, _DEFAULT_WEIGHT / size))
    named = dict(zip(respelled(list(given), categories), given.values(), strict=True))
    if absent := [repr(name) for name in categories if name not in named]:
        raise PriorError(
            f"The prior says nothing about {listing(absent)}. It names {listing(list(given))}. Name every "
            "category, or give one number for all."
        )
    return np.array([named[name] for name in categories])


def rest_of(values: Floats) -> Floats:
    """The sum of the others along the last axis. Equal values have equal rests, to the last bit."""
    total = values.sum(axis=-1, keepdims=True)
    # Subtracting most of the total would lose a small rest.
    most = values > 0.75 * total
    rest: Floats = np.where(most, np.where(most, 0.0, values).sum(axis=-1, keepdims=True), total - values)
    return rest


def log_normaliser(concentration: Floats) -> Floats:
    """Σ log Γ(each) - log Γ(their sum), along the last axis, with the large terms cancelled beforehand."""
    total, size = concentration.sum(axis=-1), concentration.shape[-1]
    terms = stirling_remainder(concentration) - (concentration - 0.5) * np.log1p(
        rest_of(concentration) / concentration
    )
    result: Floats = (
        terms.sum(axis=-1) - stirling_remainder(total) - (size - 1) / 2 * np.log(total / (2 * math.pi))
    )
    return result


class Posterior:
    """Dirichlet(`concentration`), which is (k,), or (groups, k) for independent groups."""

    def __init__(self, concentration: Floats) -> None:
        self.concentration = read_only(concentration)

    @property
    def mean(self) -> Floats:
        """The mean shares, shaped as `concentration`."""
        mean: Floats = self.concentration / self.concentration.sum(axis=-1, keepdims=True)
        return mean

    @property
    def cov(self) -> Floats:
        """(..., k, k) the covariance of the shares."""
        mean, diagonal = self.mean, np.arange(self.concentration.shape[-1])
        products = -mean[..., :, None] * mean[..., None, :]
        products[..., diagonal, diagonal] = mean * rest_of(mean)
        cov: Floats = products / (self.concentration.sum(axis=-1)[..., None, None] + 1)
        return cov

    def betas(self) -> Beta:
        """Each share against the rest, group after group."""
        return Beta(self.concentration.ravel(), rest_of(self.concentration).ravel())

    def marginals(self) -> Distribution:
        """The distribution of each share, group after group. A lone category's share is surely 1."""
        if self.concentration.shape[-1] == 1:
            return StudentT(self.mean.ravel(), np.zeros(self.concentration.size), np.inf)
        return self.betas()

    def __repr__(self) -> str:
        return f"Dirichlet({np.array2string(self.concentration, separator=', ', suppress_small=True)})"
