"""Rows in groups, and the contract of a fit whose summary is indexed by (group, coefficient)."""

import numpy as np
import pandas as pd
import pytest
from interface import FitContract


def stores(groups, rows, seed=0):
    """So many rows for each store, which take turns, and each of which has its own line."""
    rng, codes = np.random.default_rng(seed), np.tile(np.arange(groups), rows)
    x, z, noise = rng.normal(size=(3, len(codes)))
    lines = rng.normal([1, 2], [1, 0.5], (groups, 2))[codes]
    columns = {"store": [f"s{code}" for code in codes], "kind": rng.choice(list("abc"), len(codes))}
    return pd.DataFrame({**columns, "x": x, "z": z, "y": lines[:, 0] + lines[:, 1] * x + noise})


class GroupContract(FitContract):
    def table(self):
        return stores(4, 20)

    def test_estimate_prob_and_sample_agree_with_the_summary(self, fitted):
        """As for any fit, but that expressions spell (group, coefficient) as coefficient[group]."""
        row, estimate = fitted.summary().loc[("s1", "x")], fitted.estimate("x[s1]", rng=0)
        assert (estimate.mean(), estimate.std()) == pytest.approx((row["mean"], row["sd"]))
        assert fitted.prob(f"x[s1] > {row['upper']}", rng=0) == pytest.approx(0.025, abs=0.001)
        draws = fitted.sample(4000, rng=1)
        assert draws["s1", "x"].mean() == pytest.approx(row["mean"], abs=0.1 * row["sd"])
        pd.testing.assert_frame_equal(draws, fitted.sample(4000, rng=1))
