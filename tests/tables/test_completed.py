"""One imputation is a table like any other, however the user repeats its rows."""

import numpy as np
import pandas as pd
import pytest

import conjugant as cj


@pytest.fixture(scope="module")
def copies():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"])
    frame.loc[:8, "x"] = np.nan
    return cj.mvnormal(frame, rng=1).impute(frame, m=3, rng=1)


@pytest.mark.parametrize(
    ("reshape", "formula", "rows"),
    [
        (lambda frame: frame.sample(frac=1, replace=True, random_state=0), "y ~ x", 60),
        (lambda frame: frame.melt(), "value ~ variable", 120),
        (lambda frame: frame.assign(visit=[[1, 2]] * len(frame)).explode("visit"), "y ~ x", 120),
    ],
)
def test_one_copy_may_be_resampled_or_reshaped_and_several_may_not(copies, reshape, formula, rows):
    assert cj.regress(formula, reshape(copies[0])).rows == rows
    with pytest.raises(cj.DataError, match="several imputations"):
        cj.regress(formula, reshape(pd.concat(copies)))
