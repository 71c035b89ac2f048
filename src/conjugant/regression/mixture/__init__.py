"""Priors with one unknown scale λ, which a lattice integrates out: no sampling, and no plug-in value."""

from conjugant.regression.mixture.posterior import Columns, MixturePosterior
from conjugant.regression.mixture.solve import LEARNED_PRIORS, log_marginal, solve_mixture

__all__ = ["LEARNED_PRIORS", "Columns", "MixturePosterior", "log_marginal", "solve_mixture"]
