"""Pareto-smoothed importance sampling."""

import numpy as np
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose

from conjugant.mcmc.importance import RELIABLE_K, smooth_weights


def test_weights_and_shapes_agree_with_arviz():
    draws = np.random.default_rng(0).normal(size=(4, 2000))
    ratios = draws**2 * np.array([[0.05], [0.2], [0.35], [0.8]])
    log_weights, k = smooth_weights(ratios)
    expected_weights, expected_k = array_stats.psislw(-ratios)
    assert_allclose(k, expected_k, atol=0.02)
    assert_allclose(log_weights, expected_weights, atol=0.05)
    assert list(k > RELIABLE_K) == [False, False, False, True]


def test_equal_ratios_are_reliable_and_one_ratio_that_dwarfs_the_rest_is_not():
    ratios = np.zeros((2, 400))
    ratios[1] = 1000 * np.arange(400)
    log_weights, k = smooth_weights(ratios)
    assert_allclose(np.exp(log_weights[0]), 1 / 400)
    assert_allclose(np.exp(log_weights).sum(axis=1), 1)
    assert k[0] == 0
    assert k[1] > RELIABLE_K
