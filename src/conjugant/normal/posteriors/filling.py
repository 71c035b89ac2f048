"""Draw the missing cells, within bounds where there are any."""

from typing import Any

import numpy as np
from scipy import special

from conjugant.completion import check_imputations_size
from conjugant.linalg import invert_upper, squared_norms
from conjugant.normal.posteriors.base import NormalPosterior
from conjugant.normal.posteriors.conditionals import ConditionalBlock, Conditionals
from conjugant.normal.posteriors.gibbs.problem import GibbsProblem
from conjugant.normal.posteriors.gibbs.sampler import short_run
from conjugant.normal.reading import ModelledRows
from conjugant.normal.statistics import Patterns
from conjugant.priors import Shrinkage
from conjugant.priors.normal import beliefs_of
from conjugant.support.arrays import Floats, Integers

_REJECTION_ROUNDS = 60
_GIBBS_SWEEPS = 20


def fill(
    posterior: NormalPosterior, table: ModelledRows, m: int, ends: Floats, generator: np.random.Generator
) -> Floats:
    """Return m draws (m, holes) of the holes, along the rows, each under its own parameters."""
    columns, varying = table.holes[1], np.flatnonzero(posterior.varying)
    check_imputations_size(m, max(len(columns), len(varying) ** 2))
    given = Conditionals(posterior.varying_part(table.values), posterior.draw(m, generator, varying))
    places, bounded = np.flatnonzero(posterior.varying[columns]), np.isfinite(ends).any()
    # The noise is drawn here, so that it does not matter which thread takes a block. It becomes the cells.
    filled = generator.standard_normal((m, len(columns)))
    constants = np.flatnonzero(~posterior.varying[columns])
    filled[:, constants] = posterior.mean[columns[constants]]

    def work(block: ConditionalBlock) -> tuple[Any, ...]:
        """Fill a block. For the rows that fall out of bounds, give their draws, slots, means and roots."""
        slots = places[block.slots]
        cells = _fill_block(block, slots, filled)
        if not bounded:
            return ()
        lower, upper = ends[:, columns[slots]]
        draw, row = np.nonzero(((cells < lower) | (cells > upper)).any(axis=-1))
        return draw, slots[row], block.mean[draw, row], block.root[draw, row % block.root.shape[1]]

    outside = [part for part in given.map(work) if part]
    for width in sorted({part[1].shape[1] for part in outside}):
        alike = (part for part in outside if part[1].shape[1] == width)
        draw, slots, mean, root = (np.concatenate(parts) for parts in zip(*alike, strict=True))
        lower, upper = ends[:, columns[slots]] - mean
        filled[draw[:, None], slots] = mean + _truncated(root, lower, upper, generator)
    return np.clip(filled, *ends[:, columns], out=filled) if bounded else filled


def rough_fills(columns: Floats, m: int, generator: np.random.Generator) -> Floats:
    """Return m draws (m, holes) of the holes in `columns` (p, n), along the rows, from a short Gibbs run."""
    check_imputations_size(m, len(columns) ** 2)
    problem = GibbsProblem.of(beliefs_of(Shrinkage(), [""] * len(columns)), Patterns.of(list(columns)))
    given = Conditionals(np.ascontiguousarray(columns.T), short_run(problem, m, generator))
    filled = generator.standard_normal((m, np.count_nonzero(np.isnan(columns))))
    given.map(lambda block: _fill_block(block, block.slots, filled))
    return filled


def _fill_block(block: ConditionalBlock, slots: Integers, filled: Floats) -> Floats:
    """Turn the standard normals at `slots` of `filled` into draws of the block's cells, and return those."""
    cells: Floats = block.mean + np.einsum("...ij,...j->...i", block.root, filled.take(slots, axis=1))
    filled[:, slots] = cells
    return cells


def _truncated(root: Floats, lower: Floats, upper: Floats, generator: np.random.Generator) -> Floats:
    """Return draws (r, k) of `root` (r, k, k) times standard normals, given that they lie in bounds."""
    noise = np.empty(lower.shape)
    pending = np.arange(len(noise))
    for _ in range(_REJECTION_ROUNDS):
        tried = np.einsum("rij,rj->ri", root, generator.standard_normal(lower.shape))
        noise[pending] = tried
        if not len(outside := np.flatnonzero(((tried < lower) | (tried > upper)).any(axis=1))):
            return noise
        root, lower, upper = (array.take(outside, axis=0) for array in (root, lower, upper))
        pending = pending[outside]
    noise[pending] = _walk(root, noise[pending], lower, upper, generator)
    return noise


def _walk(
    root: Floats, start: Floats, lower: Floats, upper: Floats, generator: np.random.Generator
) -> Floats:
    """Return draws (r, k) by Gibbs sampling, for rows whose bounds are too far out for rejection.

    Steps along the cells get out of corners, and steps along the whitened axes follow strong correlations.
    """
    whitener, width = invert_upper(root), root.shape[-1]
    point: Floats = np.clip(start, lower, upper)
    along_cells = np.eye(width) / np.sqrt(squared_norms(whitener.mT))[..., None]
    # One cell needs one exact step.
    lines = along_cells if width == 1 else np.concatenate([root.mT, along_cells], axis=1)
    for _ in range(1 if width == 1 else _GIBBS_SWEEPS):
        for line in lines.swapaxes(0, 1):
            position = np.einsum("rij,rj->ri", whitener, point) * np.einsum("rij,rj->ri", whitener, line)
            here = position.sum(axis=1)
            with np.errstate(all="ignore"):
                reach = np.where(
                    line == 0, [[[-np.inf]], [[np.inf]]], (np.array([lower, upper]) - point) / line
                )
                back, forth = here + reach.min(axis=0).max(axis=1), here + reach.max(axis=0).min(axis=1)
                step = _normal_between(back, forth, generator) - here
            point = np.clip(point + np.where(np.isfinite(step), step, 0.0)[:, None] * line, lower, upper)
    return point


def _normal_between(lower: Floats, upper: Floats, generator: np.random.Generator) -> Floats:
    """Draw truncated standard normals, by inverting the lower tail's logarithm, which keeps its digits."""
    side, share = np.where(lower > 0, -1.0, 1.0), generator.random(len(lower))
    first, second = special.log_ndtr(side * [lower, upper])
    return np.asarray(
        side * special.ndtri_exp(np.logaddexp(first + np.log1p(-share), second + np.log(share)))
    )
