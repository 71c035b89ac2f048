import numpy as np
import pytest

from conjugant.support.codes import occurring, row_of_each


@pytest.mark.parametrize("rows", [0, 3, 5000, 5001])
@pytest.mark.parametrize("period", [1, 3, 7])
def test_a_code_that_a_sample_would_miss_is_found(rows, period):
    codes = np.arange(rows) % period
    codes[1:2] = 8
    found = row_of_each(codes, 9)
    assert set(np.flatnonzero(occurring(codes, 9))) == set(codes) == set(np.flatnonzero(found >= 0))
    assert all(codes[found[code]] == code for code in set(codes))
