"""The Dirichlet posterior: the prior's concentration plus the counts."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import Beta, Distribution, StudentT
from conjugant.distributions.largest import largest_share
from conjugant.distributions.log_scale import stirling_remainder
from conjugant.errors import PriorError, listing
from conjugant.multinomial.statistics.counts import Counts, is_number
from conjugant.multinomial.statistics.names import respelled
from conjugant.priors import Dirichlet, Prior, from_text
from conjugant.support import limits
from conjugant.support.arrays import Floats, read_only

if TYPE_CHECKING:
    import pandas as pd

# Of one group, with the prior's. Further on, SciPy's incomplete Beta function can give NaN.
_LARGEST_TOTAL = 10**16
# The default prior is never worth more observations than this.
_DEFAULT_WEIGHT = 4


def as_dirichlet(prior: Any) -> Dirichlet:
    """Return what `prior=` means: a `Dirichlet`, its concentration, or a name such as "jeffreys"."""
    if isinstance(prior, str):
        shorthand = prior.casefold() in ("uniform", "jeffreys")
        prior = from_text(f"Dirichlet.{prior}" if shorthand else prior)
    if isinstance(prior, Dirichlet):
        return prior
    if isinstance(prior, Prior):
        raise PriorError(f"Counts take a Dirichlet prior, not {type(prior).__name__}.")
    return Dirichlet(prior)


def named_by(prior: Dirichlet) -> list[str]:
    """Return the categories that a prior names."""
    return list(prior.concentration) if isinstance(prior.concentration, Mapping) else []


def prior_concentration(prior: Dirichlet, categories: Sequence[str]) -> Floats:
    """Return the prior's concentration (k,) for each category."""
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
    """Return the sum of the others along the last axis. Equal values have equal rests, to the last bit."""
    total = values.sum(axis=-1, keepdims=True)
    # Subtracting most of the total would lose a small rest.
    most = values > 0.75 * total
    rest: Floats = np.where(most, np.where(most, 0.0, values).sum(axis=-1, keepdims=True), total - values)
    return rest


def _log_normaliser(concentration: Floats) -> Floats:
    """Return Σ log Γ(α) - log Γ(Σ α) along the last axis, with the large terms cancelled beforehand."""
    total, size = concentration.sum(axis=-1), concentration.shape[-1]
    log_shares = -np.log1p(rest_of(concentration) / concentration)
    terms = (stirling_remainder(concentration) + (concentration - 0.5) * log_shares).sum(axis=-1)
    return np.asarray(terms - stirling_remainder(total) - (size - 1) / 2 * np.log(total / (2 * math.pi)))


def for_question(masses: Floats, dispersion: Floats | None, weights: Floats) -> Floats:
    """Return `masses` (..., k), scaled to give `weights · shares` its variance under `dispersion`.

    The divisor is that question's design effect.
    """
    if dispersion is None:
        return masses
    centred = weights - (masses * weights).sum(axis=-1, keepdims=True) / masses.sum(axis=-1, keepdims=True)
    parts = masses * centred**2
    plain, dispersed = (terms.sum(axis=-1, keepdims=True) for terms in (parts, parts * dispersion))
    scaled: Floats = masses * np.divide(plain, dispersed, out=np.ones(plain.shape), where=dispersed > 0)
    return scaled


def chances_of_largest(masses: Floats, dispersion: Floats | None) -> Floats:
    """Return the probability (groups, k) that each share is its group's largest.

    Under a `dispersion`, each group has the design effect of the contest between its two leaders.
    """
    if dispersion is not None and masses.shape[1] > 1:
        contest = np.zeros(masses.shape)
        np.put_along_axis(contest, np.argsort(masses)[:, -2:], np.array([-1.0, 1.0]), axis=1)
        masses = for_question(masses, dispersion, contest)
    return largest_share(masses)


class DirichletShares:
    """An independent Dirichlet(`masses`) (groups, k) for each group of a `tally`.

    `prior_masses` is (k,), or (groups, k) where each group has its own. Under survey weights or imputations,
    `dispersion` (groups, k) is each mass's variance over its mean, and each question has its own effective
    size. `levels` are what an index calls the groups and the categories.
    """

    def __init__(
        self,
        tally: Counts,
        prior_masses: Floats,
        masses: Floats,
        dispersion: Floats | None = None,
        levels: tuple[str, str] = ("group", "category"),
    ) -> None:
        limits.enforce(masses.sum(axis=1).max(), _LARGEST_TOTAL, "The total of the counts")
        self.tally, self.prior_masses, self.masses = tally, prior_masses, read_only(masses)
        self.dispersion, self.levels, self.is_grouped = dispersion, levels, bool(tally.groups.keys[0])

    @property
    def concentration(self) -> Floats:
        """The Dirichlet's parameters: (k,), or (groups, k) where there are groups."""
        return self.masses if self.is_grouped else self.masses[0]

    @property
    def mean(self) -> Floats:
        """The mean shares, shaped as `concentration`."""
        mean: Floats = self.concentration / self.concentration.sum(axis=-1, keepdims=True)
        return mean

    @property
    def cov(self) -> Floats:
        """The covariance (..., k, k) of the shares."""
        mean, diagonal = self.mean, np.arange(self.masses.shape[-1])
        products = -mean[..., :, None] * mean[..., None, :]
        products[..., diagonal, diagonal] = mean * rest_of(mean)
        if self.dispersion is not None:
            departures = np.eye(len(diagonal)) - mean[..., :, None]
            variances = mean * self.dispersion.reshape(mean.shape)
            products = (departures * variances[..., None, :]) @ departures.mT
        cov: Floats = products / (self.concentration.sum(axis=-1)[..., None, None] + 1)
        return cov

    @property
    def log_evidence(self) -> float:
        """The log probability of the tally's rows in the order they came, where they are plain rows."""
        return float((_log_normaliser(self.masses) - _log_normaliser(self.prior_masses)).sum())

    def betas(self, most: int | None = None) -> Beta:
        """Return each share against the rest, group after group; or the first `most` of them."""
        masses, rests = self.masses, rest_of(self.masses)
        if self.dispersion is not None and masses.shape[1] > 1:
            rest_dispersion = rest_of(masses * self.dispersion) / rests
            design_effects = (rests * self.dispersion + masses * rest_dispersion) / (masses + rests)
            masses, rests = masses / design_effects, rests / design_effects
        return Beta(masses.ravel()[:most], rests.ravel()[:most])

    def marginals(self, most: int | None = None) -> Distribution:
        """Return the distributions of the same shares. A lone category's is surely 1."""
        if self.masses.shape[1] == 1:
            ones = np.ones(len(self.masses))[:most]
            return StudentT(ones, np.zeros(len(ones)), np.inf)
        return self.betas(most)

    def prob_best(self, groups: int | None = None) -> Floats:
        """Return the probability (groups, k) that each share is the largest, in all or the first `groups`."""
        dispersion = None if self.dispersion is None else self.dispersion[:groups]
        return chances_of_largest(self.masses[:groups], dispersion)

    def index(self, most: int | None = None) -> "pd.Index[Any]":
        """Return the index of the shares, or of the first `most`."""
        import pandas as pd

        categories = self.tally.categories[:most]
        if not self.is_grouped:
            return pd.Index(categories, name=self.levels[1])
        # `from_product` would sort the levels, and `unstack` would then lose their order.
        codes: Any = np.divmod(np.arange(self.masses.size)[:most], self.masses.shape[1])
        return pd.MultiIndex([self.tally.groups.names[:most], categories], list(codes), names=self.levels)

    @cached_property
    def places(self) -> dict[str, tuple[int, int]]:
        """Each share's name in expressions, `A` or `A[north]`, and its (group, category)."""
        return {
            f"{category}[{group}]" if group else category: (row, column)
            for row, group in enumerate(self.tally.groups.names)
            for column, category in enumerate(self.tally.categories)
        }

    def __repr__(self) -> str:
        return f"Dirichlet({np.array2string(self.concentration, separator=', ', suppress_small=True)})"
