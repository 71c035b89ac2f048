"""Priors with one unknown scale λ, which a lattice integrates out: no sampling, and no plug-in value."""

from conjugant.regression.posteriors.mixture.posterior import Columns, MixturePosterior
from conjugant.regression.posteriors.mixture.solve import log_marginal, solve_mixture

__all__ = ["Columns", "MixturePosterior", "log_marginal", "solve_mixture"]
