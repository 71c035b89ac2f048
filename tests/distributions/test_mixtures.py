"""The quantiles of mixtures, against root finding on SciPy's distributions."""

import numpy as np
import pytest
from scipy import optimize, stats

from conjugant.distributions import Mixture, MixtureOfDraws, StudentT


def root_of(weights, locations, scales, df, chance):
    sign = 1 if chance < 0.5 else -1

    def excess(point):
        tail = weights @ stats.t.cdf(sign * (point - locations) / scales, df)
        return tail / min(chance, 1 - chance) - 1

    ends = stats.t.ppf(chance, df, locations, scales)
    return optimize.brentq(excess, ends.min() - 1, ends.max() + 1, xtol=1e-13)


@pytest.mark.parametrize("df", [1.5, 12.0, np.inf])
@pytest.mark.parametrize("level", [0.1, 0.95, 1 - 1e-6])
def test_an_interval_is_right_however_unlike_the_components_are(df, level):
    rng, scatter = np.random.default_rng(0), np.geomspace(1e-4, 3, 14)[:, None]
    weights = rng.dirichlet(np.full(9, 0.3))
    locations, scales = (
        50 + scatter * rng.normal(size=(14, 9)),
        np.exp(scatter * rng.normal(size=(14, 9)) / 2),
    )
    ends = Mixture(StudentT, weights, locations, scales, df).interval(level)
    for end, chance in zip(ends, ((1 - level) / 2, (1 + level) / 2), strict=True):
        expected = [root_of(weights, *row, df, chance) for row in zip(locations, scales, strict=True)]
        np.testing.assert_allclose(end - 50, np.array(expected) - 50, rtol=2e-8, atol=2e-8)


def test_draws_give_their_interval_to_a_hundredth_of_its_sd():
    rng, scatter = np.random.default_rng(1), np.geomspace(0.01, 5, 12)[:, None]
    locations, scales = scatter * rng.exponential(size=(12, 300)), np.exp(rng.normal(0, 0.05, (12, 300)))
    summary = MixtureOfDraws(locations, scales**2).summary(0.95)
    for name, chance in (("lower", 0.025), ("upper", 0.975)):
        rows = zip(locations, scales, strict=True)
        expected = [root_of(np.full(300, 1 / 300), *row, np.inf, chance) for row in rows]
        assert (np.abs(summary[name] - expected) < 0.01 * summary["sd"]).all()


def test_point_masses_and_missing_rows_pass_through():
    locations, scales = np.array([[2.0, 2.0], [np.nan, 0.0]]), np.array([[0.0, 0.0], [1.0, 1.0]])
    np.testing.assert_array_equal(MixtureOfDraws(locations, scales**2).interval(), [[2, np.nan]] * 2)
    mixture = Mixture(StudentT, np.full(2, 0.5), locations, scales, 5.0)
    np.testing.assert_array_equal(mixture.interval(), [[2, np.nan]] * 2)
    assert MixtureOfDraws(np.array([0.0, 9.0]), np.ones(2)).interval()[0] == pytest.approx(-1.645, abs=0.01)
