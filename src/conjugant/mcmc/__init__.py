"""Markov chains: the one driver that runs every sampler, its options, and its diagnostics."""

from conjugant.mcmc.convergence import Convergence, Verdict
from conjugant.mcmc.diagnostics import Diagnostics, diagnose, effective_size
from conjugant.mcmc.driver import Chain, ChainDraws, Run, run_chains
from conjugant.mcmc.options import Sampling

__all__ = [
    "Chain",
    "ChainDraws",
    "Convergence",
    "Diagnostics",
    "Run",
    "Sampling",
    "Verdict",
    "diagnose",
    "effective_size",
    "run_chains",
]
