"""Exact Bayesian answers from tables, read once.

>>> import conjugant as cj
>>> fit = cj.regress("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2.1, 3.9, 6.2, 7.8, 10.1]})
>>> round(fit.prob("x > 1.9"), 2)
0.89
"""

# A thread that outlives the main one could not load this any more.
import concurrent.futures.thread  # noqa: F401

import lazy_loader

__version__ = "0.1.0.dev0"

# The public names are in __init__.pyi. Each is imported at its first use, so a job loads only its family.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
