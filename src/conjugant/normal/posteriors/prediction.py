"""The distribution of each missing cell, given the rest of its row."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import StudentT, tail_of
from conjugant.distributions.mixture_quantiles import summary_of_normals
from conjugant.errors import counted, warn
from conjugant.linalg import squared_norms
from conjugant.normal.posteriors.base import NormalPosterior
from conjugant.normal.posteriors.conditionals import ConditionalBlock, Conditionals
from conjugant.normal.reading import ModelledRows
from conjugant.support.arrays import Floats, Integers

if TYPE_CHECKING:
    import pandas as pd

# A hole takes more draws where its mean's Monte Carlo error, judged from a few pairs, is this many sds.
_LARGEST_ERROR, _PROBED_PAIRS = 0.02, 8


def predict(posterior: NormalPosterior, table: ModelledRows, level: float) -> "pd.DataFrame":
    """Return `mean, sd, lower, upper` for each hole."""
    import pandas as pd

    tail, (rows, columns) = tail_of(level), table.holes

    def answer(given: Conditionals, df: float, block: ConditionalBlock) -> list[Floats]:
        variances = squared_norms(block.root)
        if len(block.mean) > 1:
            return summary_of_normals(np.moveaxis(block.mean, 0, -1), np.moveaxis(variances, 0, -1), tail)
        seen = given.values.shape[1] - block.columns.shape[1]
        if math.isfinite(df):
            variances = variances * ((df + given.squared_distances(block)) / (df + seen))[..., None]
        return list(StudentT(block.mean[0], np.sqrt(variances[0]), df + seen).summary(level).values())

    answers = np.tile(posterior.mean[columns], (4, 1))
    answers[1] = 0.0  # These stand for the holes of constant columns.
    _answer_holes(posterior, table, answer, answers)
    if undefined := int(np.isnan(answers[1]).sum()):
        warn(
            f"With so few rows, the mean or sd is NaN for {counted(undefined, 'cell')}. The intervals stand."
        )
    # From codes, since labels for every hole would take longer than the answers.
    factorized: Any = table.index.to_flat_index().factorize()
    parts: Any = [factorized[1].to_flat_index(), table.names], [factorized[0][rows], columns]
    index = pd.MultiIndex(levels=parts[0], codes=parts[1], names=["row", "column"], verify_integrity=False)
    return pd.DataFrame(answers.T, index=index, columns=["mean", "sd", "lower", "upper"], copy=False)


def expected_cells(posterior: NormalPosterior, table: ModelledRows) -> Floats:
    """Return the centre of each hole's distribution, along the rows."""
    cells = posterior.mean[table.holes[1]]
    _answer_holes(posterior, table, lambda given, df, block: [block.mean.mean(axis=0)], cells[None])
    return cells


def _answer_holes(
    posterior: NormalPosterior,
    table: ModelledRows,
    answer: Callable[[Conditionals, float, ConditionalBlock], list[Floats]],
    answers: Floats,
) -> None:
    """Put k answers in `answers` (k, holes) for the holes of varying columns.

    Draws differ most about rows that lie far out, so those are answered again from more of them.
    """
    values, places = posterior.varying_part(table.values), np.flatnonzero(posterior.varying[table.holes[1]])

    def work(given: Conditionals, df: float, block: ConditionalBlock) -> Integers:
        for target, cells in zip(answers, answer(given, df, block), strict=True):
            target[places[block.slots]] = cells
        if (count := len(block.mean)) == 1:
            return block.rows[:0]
        gaps = block.mean[:_PROBED_PAIRS] - block.mean[-_PROBED_PAIRS:]
        errors = np.einsum("drm,drm->rm", gaps, gaps) / (2 * len(gaps) * count)
        return np.extract((errors > _LARGEST_ERROR**2 * squared_norms(block.root[0])).any(axis=1), block.rows)

    for draws, df in posterior.mixtures():
        given = Conditionals(values, draws)
        rough = np.concatenate([places[:0], *given.map(partial(work, given, df))])
        if not len(rough):
            return
        places = places[np.isin(np.nonzero(np.isnan(values))[0], rough)]
        values = values[np.sort(rough)]
