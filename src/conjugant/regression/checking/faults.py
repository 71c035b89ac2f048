"""What a check finds, and how sure it must be.

A fault must be too large for chance, and large enough to matter: a million rows find fault with anything.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from conjugant.support.arrays import Floats

FITTED = "the fitted values"
FEWEST_ROWS = 12
# The chance that a true model is found to have each kind of fault. These are bounds, and about 1 true
# model in 50 has a finding.
ALARMS = {
    "curve": 0.005,
    "interaction": 0.004,
    "groups": 0.007,
    "cells": 0.005,
    "serial": 0.003,
    "spread": 0.004,
    "spread of a coefficient": 0.001,
    "shape": 0.002,
    "zeros": 0.005,
    "outliers": 0.002,
    "influence": 0.01,
    "coverage": 0.001,
}


class Fault(NamedTuple):
    """A `kind` of fault in plain words, the column to look `along`, and the call that would `mend` it."""

    kind: str
    text: str
    along: str | None = None
    mend: str | None = None


def mended(kind: str, text: str, mend: str, along: str | None = None) -> Fault:
    """Return the fault whose `text` leads up to the call that mends it."""
    return Fault(kind, f"{text}: {mend}", along, mend)


class Evidence(NamedTuple):
    """One test: the `chance` of so large a `size` under a true model, and what it was `about`."""

    chance: float
    size: float
    about: Any


def significant(tests: Sequence[Evidence], kind: str, least_size: float = 0.0) -> list[Evidence]:
    """Return the tests that pass Bonferroni's bound and are large enough, the surest first."""
    passed = [test for test in tests if test.chance * len(tests) < ALARMS[kind] and test.size >= least_size]
    return sorted(passed, key=_rank)


def _rank(test: Evidence) -> tuple[float, bool, float]:
    # The fitted values follow any predictor that shows a fault, and that one's name is the more useful.
    is_fitted = isinstance(test.about, str) and test.about == FITTED
    return test.chance * (100 if is_fitted else 1), is_fitted, -test.size


def as_chi_squared(total: float, weights: Floats, counts: Any = 1.0) -> tuple[float, float]:
    """Return the chi-squared, with its df, that stands for a `total` of squared normals with these `weights`.

    Each comes `counts` times. Three moments are matched (Pearson, 1959), which holds far into the tail.
    """
    terms = counts * weights
    first, second, third = terms.sum(), terms @ weights, (terms * weights) @ weights
    df = second**3 / third**2
    return max(float((total - first) * second / third + df), 0.0), float(df)
