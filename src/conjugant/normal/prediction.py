"""Answers about each row: what its missing cells were, and how odd it is."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from conjugant.arrays import Floats
from conjugant.distributions import StudentT, tail_of
from conjugant.errors import counted, warn
from conjugant.linalg import invert_upper, squared_norms
from conjugant.normal.conditionals import Block, conditionals, slots_of
from conjugant.normal.draws import Draws
from conjugant.normal.posterior import Posterior
from conjugant.normal.reading import Table
from conjugant.normal.sampled import SampledPosterior

if TYPE_CHECKING:
    import pandas as pd

# A predictive mixture takes draws, within limits, to put its mean within about this many of its sds.
_ACCURACY = 0.005
_FEWEST_DRAWS, _MOST_DRAWS = 48, 1000


def predict(posterior: Posterior, table: Table, level: float, support: int) -> "pd.DataFrame":
    """`mean, sd, lower, upper` for each hole. `support` is the fewest rows behind any pair of columns."""
    import pandas as pd

    tail, missing = tail_of(level), np.isnan(table.values)
    rows, columns = np.nonzero(missing)
    answers = posterior.mean[columns] * np.array([[1.0], [0.0], [1.0], [1.0]])
    varying, slots = np.flatnonzero(posterior.varying), slots_of(missing)
    if isinstance(posterior, SampledPosterior):
        # Draws differ by about √(p / n) predictive sds, so a large fit needs few of them.
        count = int(np.clip(len(varying) / max(support, 1) / _ACCURACY**2, _FEWEST_DRAWS, _MOST_DRAWS))
        draws, df = posterior.spaced(count), math.nan
    else:
        predictive = posterior.predictive
        draws, df = Draws(predictive.location[None], predictive.factor[None]), predictive.df

    def work(block: Block) -> None:
        sds = np.sqrt(squared_norms(block.root))
        if math.isnan(df):
            found = _mixture(block.mean, sds, tail)
        else:
            seen = len(varying) - block.columns.shape[1]
            widening = np.sqrt((1 + squared_norms(block.whitened[0]) / df) / (1 + seen / df))
            found = list(
                StudentT(block.mean[0], sds[0] * widening[:, None], df + seen).summary(level).values()
            )
        answers[:, slots[block.rows[:, None], varying[block.columns]]] = found

    conditionals(table.values[:, varying], draws, work)
    if undefined := int(np.isnan(answers).any(axis=0).sum()):
        warn(
            f"With so few rows, the mean or sd is NaN for {counted(undefined, 'cell')}. The intervals stand."
        )
    labels = table.index.to_flat_index()[rows]
    index = pd.MultiIndex.from_arrays(
        [labels, np.array(table.names, object)[columns]], names=["row", "column"]
    )
    return pd.DataFrame(answers.T, index=index, columns=["mean", "sd", "lower", "upper"])


def _mixture(means: Floats, sds: Floats, tail: float) -> list[Floats]:
    """The mean, sd and two quantiles of equal mixtures of normals along the first axis."""
    mean = means.mean(axis=0)
    gaps = means - mean
    sd = np.sqrt((gaps**2 + sds**2).mean(axis=0))
    return [
        mean,
        sd,
        mean + _lower_quantile(gaps, sds, sd, tail),
        mean - _lower_quantile(-gaps, sds, sd, tail),
    ]


def _lower_quantile(gaps: Floats, sds: Floats, sd: Floats, tail: float) -> Floats:
    """Newton's method on the mixture's normal score, kept inside a shrinking bracket."""
    wanted = special.ndtri(tail)
    own = gaps + wanted * sds
    low, high = own.min(axis=0), own.max(axis=0)
    point: Floats = np.clip(wanted * sd, low, high)
    for _ in range(60):
        scores = (point - gaps) / sds
        reached = special.ndtri(special.ndtr(scores).mean(axis=0))
        low, high = np.where(reached < wanted, point, low), np.where(reached < wanted, high, point)
        with np.errstate(all="ignore"):
            step = (wanted - reached) / (np.exp((reached**2 - scores**2) / 2) / sds).mean(axis=0)
        point = np.where((low <= point + step) & (point + step <= high), point + step, (low + high) / 2)
        # The error after a step is about the square of the error before it.
        if np.abs(wanted - reached).max() < 3e-3:
            break
    return point


def mahalanobis(posterior: Posterior, table: Table) -> "pd.DataFrame":
    """`distance, tail_probability, observed` for each row, from its observed cells."""
    import pandas as pd

    values, present = table.values[:, posterior.varying], ~np.isnan(table.values)
    predictive, seen = posterior.predictive, present[:, posterior.varying].sum(axis=1)
    distances = _squared_distances(values, predictive.location, posterior.typical_factor)
    squares, counts = _squared_distances(values, predictive.location, predictive.factor), np.maximum(seen, 1)
    df = np.full(len(values), predictive.df)
    if isinstance(posterior, SampledPosterior):
        # A row is judged by the certainty about its own columns, which holes may make very unequal.
        df = counts / np.maximum(present[:, posterior.varying] @ (1 / posterior.column_dfs), 1e-12)
        squares *= (1 - 2 / predictive.df) / (1 - 2 / df)
    normal = math.isinf(predictive.df)
    tails = special.chdtrc(counts, squares) if normal else special.fdtrc(counts, df, squares / counts)
    constants = ~posterior.varying
    departs = ~np.isclose(table.values[:, constants], posterior.mean[constants], rtol=1e-14, atol=0)
    impossible = (departs & present[:, constants]).any(axis=1)
    answers = {
        "distance": np.where(impossible, np.inf, np.sqrt(distances)),
        "tail_probability": np.where(impossible, 0.0, tails),
        "observed": present.sum(axis=1),
    }
    return pd.DataFrame(answers, index=table.index)


def _squared_distances(values: Floats, mean: Floats, factor: Floats) -> Floats:
    squares = squared_norms((values - mean) @ invert_upper(factor))

    def work(block: Block) -> None:
        squares[block.rows] = squared_norms(block.whitened[0])

    conditionals(values, Draws(mean[None], factor[None]), work)
    return squares
