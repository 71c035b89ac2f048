"""Draw the missing cells, within bounds where there are any."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from conjugant.errors import InputError
from conjugant.linalg import invert_upper, squared_norms
from conjugant.normal.conditionals import Block, Conditionals
from conjugant.normal.gibbs.problem import Problem
from conjugant.normal.gibbs.sampler import short_run
from conjugant.normal.posterior import Posterior
from conjugant.normal.reading import Table, position_of
from conjugant.normal.statistics import Patterns
from conjugant.priors import Shrinkage
from conjugant.priors.normal import beliefs_of
from conjugant.support import limits
from conjugant.support.arrays import Floats, Integers

Bounds: TypeAlias = Mapping[str, tuple[float | None, float | None]] | tuple[float | None, float | None] | None

_REJECTION_ROUNDS = 60
_GIBBS_SWEEPS = 20


def imputation_count(m: object) -> int:
    """`m`, if it is a number of imputations."""
    if isinstance(m, bool) or not isinstance(m, int | np.integer) or m < 1:
        raise InputError(f"m, the number of imputations, must be a whole number from 1; it was {m!r}.")
    return int(m)


def limits_of(bounds: Any, names: Sequence[str]) -> Floats:
    """The lower and upper bounds (2, p), from pairs by name or one pair for all. None is an open end."""
    ends = np.tile([[-np.inf], [np.inf]], len(names))
    by_name = (
        bounds if isinstance(bounds, Mapping) else {} if bounds is None else dict.fromkeys(names, bounds)
    )
    for name, pair in by_name.items():
        position = position_of(name, names, "modelled column")
        try:
            lower, upper = pair
            lower = float(-np.inf if lower is None else lower)
            upper = float(np.inf if upper is None else upper)
        except (TypeError, ValueError):
            lower = upper = np.nan
        if not lower < upper:
            raise InputError(
                f"The bounds of {name} must be (lower, upper), such as (0, None); they were {pair!r}."
            )
        ends[:, position] = lower, upper
    return ends


def fill(posterior: Posterior, table: Table, m: int, ends: Floats, generator: np.random.Generator) -> Floats:
    """m draws (m, holes) of the holes, along the rows, each under its own parameters."""
    columns, varying = table.holes[1], np.flatnonzero(posterior.varying)
    size = m * max(len(columns), len(varying) ** 2)
    limits.enforce(size, limits.DRAW_CELLS, "The size of the imputations", "Use a smaller m.")
    given = Conditionals(posterior.varying_part(table.values), posterior.draw(m, generator, varying))
    places, bounded = np.flatnonzero(posterior.varying[columns]), np.isfinite(ends).any()
    # The noise is drawn here, so that it does not matter which thread takes a block. It becomes the cells.
    filled = generator.standard_normal((m, len(columns)))
    constants = np.flatnonzero(~posterior.varying[columns])
    filled[:, constants] = posterior.mean[columns[constants]]

    def work(block: Block) -> tuple[Any, ...]:
        """Fill a block. For the rows that fall out of bounds, give their draws, slots, means and roots."""
        slots = places[block.slots]
        cells = _fill_block(block, slots, filled)
        if not bounded:
            return ()
        lower, upper = ends[:, columns[slots]]
        draw, row = np.nonzero(((cells < lower) | (cells > upper)).any(axis=-1))
        return draw, slots[row], block.mean[draw, row], block.root[draw, row % block.root.shape[1]]

    outside = [each for each in given.map(work) if each]
    for width in sorted({each[1].shape[1] for each in outside}):
        alike = (each for each in outside if each[1].shape[1] == width)
        draw, slots, mean, root = (np.concatenate(parts) for parts in zip(*alike, strict=True))
        lower, upper = ends[:, columns[slots]] - mean
        filled[draw[:, None], slots] = mean + _truncated(root, lower, upper, generator)
    return np.clip(filled, *ends[:, columns], out=filled) if bounded else filled


def rough_fills(columns: Floats, m: int, generator: np.random.Generator) -> Floats:
    """m draws (m, holes) of the holes in `columns` (p, n), along the rows, from a short Gibbs run."""
    limits.enforce(
        m * len(columns) ** 2, limits.DRAW_CELLS, "The size of the imputations", "Use a smaller m."
    )
    problem = Problem.of(beliefs_of(Shrinkage(), [""] * len(columns)), Patterns.of(list(columns)))
    given = Conditionals(np.ascontiguousarray(columns.T), short_run(problem, m, generator))
    filled = generator.standard_normal((m, np.count_nonzero(np.isnan(columns))))
    given.map(lambda block: _fill_block(block, block.slots, filled))
    return filled


def _fill_block(block: Block, slots: Integers, filled: Floats) -> Floats:
    """Turn the standard normals at `slots` of `filled` into draws of the block's cells, and return those."""
    cells: Floats = block.mean + np.einsum("...ij,...j->...i", block.root, filled.take(slots, axis=1))
    filled[:, slots] = cells
    return cells


def _truncated(root: Floats, lower: Floats, upper: Floats, generator: np.random.Generator) -> Floats:
    """Draws (r, k) of `root` (r, k, k) times standard normals, given that they lie within the bounds."""
    noise = np.empty(lower.shape)
    pending = np.arange(len(noise))
    for _ in range(_REJECTION_ROUNDS):
        tried = np.einsum("rij,rj->ri", root, generator.standard_normal(lower.shape))
        noise[pending] = tried
        if not len(outside := np.flatnonzero(((tried < lower) | (tried > upper)).any(axis=1))):
            return noise
        root, lower, upper = (each.take(outside, axis=0) for each in (root, lower, upper))
        pending = pending[outside]
    noise[pending] = _walk(root, noise[pending], lower, upper, generator)
    return noise


def _walk(
    root: Floats, start: Floats, lower: Floats, upper: Floats, generator: np.random.Generator
) -> Floats:
    """Gibbs sampling, for rows whose bounds are too far in the tail for rejection.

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
    """Truncated standard normals, by inversion on the log scale in the lower tail, where the digits are."""
    side, share = np.where(lower > 0, -1.0, 1.0), generator.random(len(lower))
    first, second = special.log_ndtr(side * [lower, upper])
    return np.asarray(
        side * special.ndtri_exp(np.logaddexp(first + np.log1p(-share), second + np.log(share)))
    )
