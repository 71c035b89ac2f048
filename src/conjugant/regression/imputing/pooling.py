"""Pool sampled fits to completed tables, by putting their draws together."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from conjugant.errors import DataError
from conjugant.mcmc import Convergence
from conjugant.provenance import Provenance
from conjugant.regression.likelihoods import Solved
from conjugant.regression.model import Model
from conjugant.regression.posteriors import Posterior
from conjugant.regression.posteriors.generalized import solve_rows
from conjugant.regression.posteriors.kinds import posterior_of
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.statistics import Statistics, gather
from conjugant.regression.statistics.rereading import table_reader
from conjugant.regression.terms import Layout
from conjugant.rows.weighting import Weighting
from conjugant.support import limits
from conjugant.support.arrays import Floats
from conjugant.tables import Source

# The pooled fit has about so many draws, and fewer where they would hold more effects than this.
_POOLED_DRAWS, _EFFECT_CELLS = 4000, 20_000_000


class FittedTable(NamedTuple):
    """One regression on one table, without the views of a fit."""

    statistics: Statistics
    provenance: Provenance
    layout: Layout
    solved: Solved | None
    posterior: Posterior


def fit_table(model: Model, source: Source, weighting: Weighting) -> FittedTable:
    """Fit a model of any family to a completed table."""
    statistics, provenance = gather(model, source, weighting, again=True)
    if not statistics.count:
        raise DataError(f"There are no usable rows: {provenance.rows_text(0)}.")
    layout, solved = statistics.layout(model.design), None
    if model.likelihood:
        reader = table_reader(model, layout, source, weighting, statistics.count)
        solved = solve_rows(model, layout, statistics, *reader)
    return FittedTable(
        statistics, provenance, layout, solved, posterior_of(model, layout, statistics, solved)
    )


def pool_tables(model: Model, sources: Sequence[Source], weighting: Weighting) -> FittedTable:
    """Return one of m tables' fits, `solved` with an equal share of the draws from each.

    That fit says what is identified, so it is the first that lacks all that any table lacks.
    """
    generator, chains, m = np.random.default_rng(model.sampling.seed), model.sampling.chains, len(sources)
    shown, parts, identified = None, list[Solved](), []
    for source in sources:
        sampling = replace(model.sampling, seed=int(generator.integers(2**63)))
        fitted = fit_table(replace(model, sampling=sampling), source, weighting)
        if shown and (fitted.layout.names != shown.layout.names or _levels(fitted) != _levels(shown)):
            raise DataError(
                "The completed tables give different coefficients, since a level occurs only in some."
            )
        effects = sum(map(len, fitted.layout.groupings)) + 1
        count = chains * max(min(_POOLED_DRAWS, _EFFECT_CELLS // effects) // (m * chains), 5)
        limits.enforce(m * count * effects, limits.DRAW_CELLS, "The size of the draws", "Use a smaller m.")
        part = _some_draws(fitted, count, generator)
        identified.append(fitted.posterior.identified)
        if shown is None or identified[-1].sum() < shown.posterior.identified.sum():
            shown, parts = fitted, [part, *parts]
        else:
            parts.append(part)
    assert shown is not None
    if (shown.posterior.identified & ~np.array(identified)).any():
        raise DataError(
            "The completed tables identify different coefficients, since some levels occur together "
            "only in some. Join the rare levels, or leave out their interaction."
        )
    return shown._replace(solved=_recoded(_together(parts, model, generator), shown.posterior))


def _levels(fitted: FittedTable) -> list[list[list[str]]]:
    return [list(map(list, levels.labels)) for levels in fitted.layout.groupings]


def _some_draws(fitted: FittedTable, count: int, generator: np.random.Generator) -> Solved:
    """Return `count` draws of a fit, with its effects on the features, which all the tables share."""
    posterior, solved = fitted.posterior, fitted.solved or Solved(np.empty(0))
    if not isinstance(posterior, SampledPosterior):
        return replace(
            solved,
            coefficients=posterior.draw_coefficients(count, generator).values,
            smooth_sds=np.zeros((count, 0)),
            root=None,
        )
    draws, roots, effects = posterior.draws, [], []
    chosen = draws.stride * (np.arange(count) * (draws.count // draws.stride) // count)
    for number, structure in enumerate(posterior.structure.effects):
        values = draws.effects[number].of(np.arange(structure.levels), chosen).drawn(generator)
        roots.append(structure.coding @ np.moveaxis(draws.roots[number][..., chosen], -1, 0))
        effects.append(structure.coding @ np.moveaxis(values, -1, 0))
    named = {**({} if draws.noise_sd is None else {"noise_sd": draws.noise_sd}), **draws.extras}
    return replace(
        solved,
        coefficients=draws.coefficients.T[chosen],
        smooth_sds=draws.smooth_sds.T[chosen] if len(draws.smooth_sds) else np.zeros((count, 0)),
        parameters={name: values[chosen] for name, values in named.items()},
        roots=roots,
        effects=effects,
        stride=1,
        convergence=posterior.convergence,
    )


def _recoded(solved: Solved, posterior: Posterior) -> Solved:
    """Return the draws with their effects on the working columns of a `posterior`."""
    if not isinstance(posterior, SampledPosterior):
        return solved
    recodings = [np.linalg.pinv(structure.coding) for structure in posterior.structure.effects]
    return replace(
        solved,
        roots=list(map(np.matmul, recodings, solved.roots)),
        effects=list(map(np.matmul, recodings, solved.effects)),
    )


def _together(parts: list[Solved], model: Model, generator: np.random.Generator) -> Solved:
    """Return all the draws in a random order, so that any thinning takes from every table."""
    m, coefficients = len(parts), np.array([part.coefficients for part in parts])
    means = coefficients.mean(axis=1, keepdims=True)
    # A few tables show too little of the spread between tables. This gives the draws Rubin's variance.
    coefficients += (np.sqrt((m + 1) / (m - 1)) - 1) * (means - means.mean(axis=0))
    within = coefficients.var(axis=1, ddof=1).mean(axis=0)
    # The tables' means differ a little by their own Monte Carlo error.
    between = np.maximum((1 + 1 / m) * means[:, 0].var(axis=0, ddof=1) - within / coefficients.shape[1], 0)
    order = generator.permutation(m * coefficients.shape[1])

    def joined(arrays: Iterable[Floats]) -> Floats:
        return np.asarray(np.concatenate(list(arrays))[order])

    verdicts = [part.convergence for part in parts if part.convergence]
    convergence = Convergence(
        model.sampling,
        len(order) // model.sampling.chains,
        1,
        all(verdict.converged for verdict in verdicts),
        max((verdict.rhat for verdict in verdicts), default=1.0),
        min((verdict.ess for verdict in verdicts), default=float(len(order))),
        method=f"{verdicts[0].method if verdicts else 'a normal posterior'} for each table",
    )
    return replace(
        parts[0],
        coefficients=joined(coefficients),
        smooth_sds=joined(part.smooth_sds for part in parts),
        parameters={name: joined(part.parameters[name] for part in parts) for name in parts[0].parameters},
        roots=list(map(joined, zip(*(part.roots for part in parts), strict=True))),
        effects=list(map(joined, zip(*(part.effects for part in parts), strict=True))),
        convergence=convergence,
        imputations=m,
        fmi=between / np.maximum(between + within, 1e-300),
    )
