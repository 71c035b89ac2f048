"""Rubin's rules, with Barnard and Rubin's degrees of freedom."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from conjugant.distributions import Distribution, StudentT
from conjugant.distributions.base import Values


class Pooled(NamedTuple):
    """The pooled t, and `fmi`: the fraction of the information about it that the holes took away."""

    distribution: StudentT
    fmi: Values


def pool(answers: Iterable[Distribution], mixture_df: float) -> Pooled:
    """Pool the answers from m ≥ 2 completed tables to one question, or to an array of them.

    An answer that is not a t counts as one with its mean and sd, and `mixture_df` degrees of freedom.
    """
    parts = [np.broadcast_arrays(*_as_t(each, mixture_df)) for each in answers]
    locations, scales, dfs = np.array(parts).swapaxes(0, 1)
    count, gaps, complete_df = len(parts), locations - locations[0], dfs.min(axis=0)
    between = (1 + 1 / count) * gaps.var(axis=0, ddof=1)
    total = (scales**2).mean(axis=0) + between
    with np.errstate(divide="ignore", invalid="ignore"):
        lost = np.where(between == 0, 0.0, between / total)
        observed_df = _efficiency(complete_df) * complete_df * np.maximum(1 - lost, 1e-300)
        df = np.where(lost == 0, complete_df, 1 / (lost**2 / (count - 1) + 1 / observed_df))
    fmi = 1 - (1 - lost) * _efficiency(df) / _efficiency(complete_df)
    return Pooled(StudentT(locations[0] + gaps.mean(axis=0), np.sqrt(total), df), fmi)


def _efficiency(df: Values) -> Values:
    """The information in a t, as a share of that in a normal of the same scale: (df + 1) / (df + 3)."""
    return 1 - 2 / (df + 3)


def _as_t(answer: Distribution, df: float) -> tuple[Values, Values, Values]:
    if isinstance(answer, StudentT):
        return answer.location, answer.scale, answer.df
    return answer.mean(), answer.std() / StudentT(0.0, 1.0, df).std(), df
