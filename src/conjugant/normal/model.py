"""The values behind a fitted multivariate normal, which are all that its views read."""

from collections.abc import Sequence
from functools import cached_property

from conjugant.errors import warn
from conjugant.fit import Provenance
from conjugant.mcmc import Sampling
from conjugant.normal.posteriors.base import NormalPosterior
from conjugant.normal.posteriors.default_prior import default_prior, require_proper
from conjugant.normal.posteriors.exact import solve
from conjugant.normal.posteriors.sampled import GibbsPosterior
from conjugant.normal.reading import ModelledRows, read_table
from conjugant.normal.statistics import Patterns
from conjugant.priors import Prior
from conjugant.priors.normal import beliefs_of
from conjugant.tables import Data


class NormalModel:
    """The `statistics` of some `columns`, a `prior`, and the `posterior` that follows from them."""

    def __init__(
        self,
        names: Sequence[str],
        prior: Prior | None,
        statistics: Patterns,
        provenance: Provenance,
        sampling: Sampling,
    ) -> None:
        self.columns, self.statistics, self.provenance = tuple(names), statistics, provenance
        # The default is chosen afresh as rows arrive, so that an updated fit equals the batch fit.
        self.given_prior = prior
        self.prior = default_prior(statistics, names) if prior is None else prior
        self._beliefs = beliefs_of(self.prior, names)
        if prior is not None:
            require_proper(prior, statistics, names)
        self.is_sampled = statistics.has_holes or not self._beliefs.conjugate
        self.sampling = sampling.seeded() if self.is_sampled else sampling

    @cached_property
    def posterior(self) -> NormalPosterior:
        """In closed form, or as draws by chain. A loaded fit runs its sampler again when first asked."""
        if not self.is_sampled:
            return solve(self._beliefs, self.statistics.complete)
        posterior = GibbsPosterior(self._beliefs, self.statistics, self.sampling)
        for problem in posterior.convergence(self.columns).problems():
            warn(problem)
        return posterior

    @property
    def names(self) -> list[str]:
        """The modelled columns, in the order of `posterior.mean`."""
        return list(self.columns)

    @property
    def rows(self) -> float:
        """The number of rows, with those that have no observed cell."""
        return self.statistics.count

    def read(self, data: Data) -> ModelledRows:
        """Return the modelled columns of all rows of `data`, for questions about each."""
        return read_table(data, self.columns, self.provenance.schema)
