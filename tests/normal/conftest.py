import numpy as np
import pandas as pd
import pytest


def _simulate(rows, columns, missing=0.0, seed=0, correlation=0.6):
    rng = np.random.default_rng(seed)
    sds = 1.0 + np.arange(columns) % 3
    covariance = correlation ** np.abs(np.subtract.outer(range(columns), range(columns))) * np.outer(sds, sds)
    values = rng.multivariate_normal(np.arange(columns, dtype=float), covariance, rows)
    values[rng.random(values.shape) < missing] = np.nan
    names = list("abcdefghij"[:columns]) if columns <= 10 else [f"x{index}" for index in range(columns)]
    return pd.DataFrame(values, columns=names)


@pytest.fixture(scope="session")
def simulate():
    """Columns a, b, ... with means 0, 1, ..., sds 1, 2, 3, 1, ..., and a share of cells missing."""
    return _simulate
