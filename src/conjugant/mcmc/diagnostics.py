"""Convergence diagnostics for Markov chains (Vehtari and others, 2021), for many quantities at once.

ArviZ gives the same figures, but loops over quantities, and a covariance matrix has thousands.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, spans

_TASK_CELLS = 2**17


class Diagnostics(NamedTuple):
    """Each quantity's rank-normalised split R-hat, bulk effective size, and its mean's Monte Carlo error.

    One that never varies has 1, the number of draws, and 0. One that is not always finite has NaN.
    """

    rhat: Floats
    ess: Floats
    mcse: Floats


def diagnose(draws: Floats) -> Diagnostics:
    """Return the diagnostics (k,) of draws (k, chains, n). One chain is enough, as each is split in two."""
    size = draws.shape[1] * 2 * (draws.shape[2] // 2)
    scores = special.ndtri((np.arange(size) + 0.625) / (size + 0.25)).astype(np.float32)

    def normalised(values: Floats) -> tuple[Any, Floats]:
        """Return normal scores in place of the values, and the values' medians."""
        flat, ranked = values.reshape(len(values), size), np.empty((len(values), size), np.float32)
        order = flat.argsort(axis=-1)
        for target, positions in zip(ranked, order, strict=True):
            target[positions] = scores
        middle = np.take_along_axis(flat, order[:, size // 2 - 1 : size // 2 + 1], axis=-1)
        return ranked.reshape(values.shape), middle.mean(axis=-1)

    def work(span: slice) -> Floats:
        halves = _split(np.ascontiguousarray(draws[span]))
        bulk, medians = normalised(halves)
        distances = halves - medians[:, None, None]
        sds, fixed = distances.std(axis=(1, 2), ddof=1), ~distances.any(axis=(1, 2))
        rhat = np.maximum(_rhat(bulk), _rhat(normalised(np.abs(distances))[0]))
        ess = _effective_size(bulk)
        table = np.array([np.where(fixed, 1.0, rhat), np.where(fixed, size, ess), sds / np.sqrt(ess)])
        return np.where(np.isfinite(distances).all(axis=(1, 2)), table, np.nan)

    with np.errstate(invalid="ignore"):
        parts = in_threads(work, spans(0, len(draws), _TASK_CELLS // size + 1))
    return Diagnostics(*np.concatenate(parts, axis=1))


def effective_size(draws: Floats) -> float:
    """Return how many independent draws would give the mean of these (chains, n) as precisely."""
    if not 0 < (spread := draws.std()) < np.inf:
        return float(draws.size)
    return float(_effective_size(_split((draws[None] - draws.mean()) / spread))[0])


def _split(draws: Floats) -> Floats:
    half = draws.shape[-1] // 2
    return np.concatenate([draws[..., :half], draws[..., -half:]], axis=-2)


def _rhat(halves: Floats) -> Floats:
    within, between = halves.var(axis=-1, ddof=1).mean(axis=-1), halves.mean(axis=-1).var(axis=-1, ddof=1)
    return np.asarray(np.sqrt(1 - 1 / halves.shape[-1] + between / within), dtype=float)


def _effective_size(halves: Floats) -> Floats:
    """Return the effective size, by Geyer's initial monotone sequence of the pooled autocorrelations."""
    _, chains, length = halves.shape
    # Zeros keep the lags from wrapping round. Lengths of 4, 5, 6 or 8 times a power of two transform fastest.
    unit = 2 ** max((2 * length - 1).bit_length() - 3, 0)
    padded = next(factor * unit for factor in (4, 5, 6, 8) if factor * unit >= 2 * length)
    means = halves.mean(axis=-1, keepdims=True)
    centred = np.zeros((len(halves), chains, padded), halves.dtype)
    np.subtract(halves, means, out=centred[..., :length])
    spectrum = np.fft.rfft(centred, norm="ortho")
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    autocovariance = np.fft.irfft(power)[:, : length // 2 * 2].astype(float) * (padded / length)
    within = autocovariance[:, :1] * length / (length - 1)
    correlation = 1 - (within - autocovariance) / (autocovariance[:, :1] + means.var(axis=1, ddof=1))
    correlation[:, 0] = 1
    pairs = np.minimum.accumulate(correlation[:, ::2] + correlation[:, 1::2], axis=-1)
    time = 2 * np.maximum(pairs, 0).sum(axis=-1) - 1
    return np.asarray(chains * length / np.maximum(time, 1 / np.log10(chains * length)))
