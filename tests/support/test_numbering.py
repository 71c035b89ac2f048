"""Numbering whole numbers, against pandas."""

import numpy as np
import pandas as pd
import pytest

from conjugant.support.numbering import numbered


@pytest.mark.parametrize("rows", [0, 1, 2, 255, 256, 65_536, 600_000])
@pytest.mark.parametrize(("low", "high"), [(0, 5), (-40, 900), (0, 2**50), (-(2**63), 2**63 - 1)])
@pytest.mark.parametrize("repeats", [1, 20])
def test_values_are_numbered_as_they_appear(rows, low, high, repeats):
    rng = np.random.default_rng(0)
    values = rng.choice(rng.integers(low, high, rows // repeats + 1), rows)
    values.flags.writeable = False
    codes, distinct = pd.factorize(values)
    for given in (values, codes):
        numbers, firsts = numbered(given)
        np.testing.assert_array_equal(numbers, codes)
        np.testing.assert_array_equal(firsts, np.unique(codes, return_index=True)[1])
    np.testing.assert_array_equal(values[firsts], distinct)
