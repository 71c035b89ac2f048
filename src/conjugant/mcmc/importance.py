"""Pareto-smoothed importance sampling (Vehtari and others, 2024), for many sets of weights at once."""

import math
from typing import NamedTuple

import numpy as np

from conjugant.support.arrays import Floats

# Past this Pareto k, an estimate from the weights cannot be trusted.
RELIABLE_K = 0.7
_SHORTEST_TAIL = 5


class Smoothed(NamedTuple):
    """`log_weights` (n, S), whose exponentials sum to 1, and the shape `k` (n,) of each set's tail."""

    log_weights: Floats
    k: Floats


def smooth_weights(log_ratios: Floats) -> Smoothed:
    """Replace the largest of each set of ratios (n, S) by the quantiles of a generalised Pareto law.

    To leave a row out, the log ratios are minus its log density in each draw. Where the largest ratios are
    all equal, there is no tail to smooth, and k is 0.
    """
    log_weights = log_ratios - log_ratios.max(axis=1, keepdims=True)
    count = log_weights.shape[1]
    length = math.ceil(min(count / 5, 3 * math.sqrt(count)))
    k = np.full(len(log_weights), np.inf)
    if length >= _SHORTEST_TAIL:
        places = np.argpartition(log_weights, -length - 1, axis=1)[:, -length - 1 :]
        order = np.take_along_axis(log_weights, places, axis=1).argsort(axis=1)
        places = np.take_along_axis(places, order, axis=1)
        largest = np.take_along_axis(log_weights, places, axis=1)
        cutoff = np.exp(largest[:, :1])
        with np.errstate(all="ignore"):
            k, scale = _fit_pareto(np.exp(largest[:, 1:]) - cutoff)
            powers = -k[:, None] * np.log1p(-(np.arange(length) + 0.5) / length)
            tail = np.log(cutoff + (scale / k)[:, None] * np.expm1(powers)).clip(max=0)
        np.put_along_axis(log_weights, places[:, 1:], np.where(np.isnan(tail), largest[:, 1:], tail), axis=1)
        k = np.where(largest[:, 0] > -1e-9, 0.0, np.where(np.isnan(k) | (cutoff[:, 0] == 0), np.inf, k))
    log_weights -= np.log(np.exp(log_weights).sum(axis=1, keepdims=True))
    return Smoothed(log_weights, k)


def _fit_pareto(excesses: Floats) -> tuple[Floats, Floats]:
    """Return the shapes and scales (n,) of rising `excesses` (n, M), as Zhang and Stephens (2009) do."""
    length = excesses.shape[1]
    nodes = 30 + math.isqrt(length)
    # A chain that stays put repeats a draw, which may tie a quarter of the tail with its cutoff.
    least = np.where(excesses > 0, excesses, np.inf).min(axis=1)
    quartile = np.maximum(excesses[:, int(length / 4 + 0.5) - 1], least)
    rates = (1 - np.sqrt(nodes / (np.arange(nodes)[:, None] + 0.5))) / (3 * quartile) + 1 / excesses[:, -1]
    shapes = np.array([np.log1p(-rate[:, None] * excesses).mean(axis=1) for rate in rates])
    profile = length * (np.log(-rates / shapes) - shapes - 1)
    weights = np.exp(profile - profile.max(axis=0))
    rate = (rates * weights).sum(axis=0) / weights.sum(axis=0)
    shape = np.log1p(-rate[:, None] * excesses).mean(axis=1)
    # The prior is worth ten draws from a tail of shape ½.
    return (length * shape + 5) / (length + 10), -shape / rate
