"""A regression's draws for ArviZ, with the log likelihood of its rows."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from conjugant.errors import DataError, UndefinedError
from conjugant.fit import draw_count
from conjugant.presentation.export import Observations, Quantity, Trace, check_likelihood_size
from conjugant.provenance import refuse_copies, sign_of_copies
from conjugant.regression.fit import Regression
from conjugant.regression.likelihoods import Outcomes
from conjugant.regression.posteriors import RowDraws
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.statistics import table_cases
from conjugant.regression.statistics.matrices import as_table
from conjugant.regression.terms import POPULATION, Features
from conjugant.regression.terms.features import end_to_end
from conjugant.regression.views.multilevel_description import level_names, levels_of, population_draws
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import in_threads, spans

_BLOCK_CELLS = 2**17
# A grouping with more draws of its effects than this is left to `deviations`.
_MOST_EFFECT_CELLS = 2**25


class _Observed(NamedTuple):
    """n complete rows, each as often as its frequency, with their `positions` in the data."""

    features: Features
    response: Floats
    precision: Floats
    positions: Integers


def trace(fit: Regression, data: Any, draws: int, generator: np.random.Generator) -> Trace:
    """Return `coefficients` and `noise_sd`, by group if there are any. A sampled fit gives its own chains."""
    posterior, convergence = fit.posterior, fit.posterior.convergence
    count = draw_count(
        draws if convergence is None else convergence.sampling.chains * convergence.length,
        posterior.mean.size,
    )
    rows = None if data is None else _observed(fit, data, count)
    drawn = posterior.draw_coefficients(None if convergence else count, generator)
    groups = {"group": fit.grouping.names} if fit.grouping else {}
    coefficients = np.where(posterior.identified, drawn.values, np.nan)
    quantities = {"coefficients": Quantity(coefficients, {**groups, "coefficient": fit.names})}
    if not posterior.known_noise:
        quantities["noise_sd"] = Quantity(drawn.noise_sd.copy(), groups)
    sampled = posterior.of_group(POPULATION) if fit.model.pooling else posterior
    if isinstance(sampled, SampledPosterior):
        population = population_draws(sampled)
        values = np.column_stack([chains.ravel() for chains in population.values()])
        quantities["population"] = Quantity(values, {"quantity": list(population)})
        for number, effects in enumerate(sampled.structure.effects if fit.design.groupings else ()):
            if count * effects.levels * len(effects.names) <= _MOST_EFFECT_CELLS:
                levels, name = levels_of(fit, number), effects.grouping.replace("/", "÷")
                axes = {
                    f"{name}_level": np.array(level_names(levels))[levels.order].tolist(),
                    f"{name}_effect": effects.names,
                }
                quantities[f"deviations_{name}"] = Quantity(
                    sampled.level_draws(number, levels.order).transpose(2, 0, 1), axes
                )
    quantities |= {
        name: Quantity(draws.copy()) for name, draws in (fit.solved.parameters if fit.solved else {}).items()
    }
    observations = None
    if rows is not None:
        if fit.solved and fit.solved.stride > 1:
            raise UndefinedError("This fit has too many levels to keep their effects in every draw. Use loo.")
        # A row's mean is identified where the coefficients need not be.
        if isinstance(posterior, SampledPosterior):
            means = RowDraws(
                posterior.draw_values(rows.features, np.arange(count), generator), drawn.noise_sd
            )
        else:
            means = drawn.at(rows.features)
        means.means[~posterior.identifies(rows.features)] = np.nan
        if fit.solved and (likelihood := fit.model.likelihood):
            outcomes = Outcomes(rows.response[:, None], rows.precision[:, None])
            named = {"noise_sd": drawn.noise_sd, **drawn.parameters}
            parameters = tuple(named[name] for name in likelihood.parameter_names)
            densities = likelihood.log_density(outcomes, means.means, parameters).T
        else:
            densities = _log_densities(rows, means).T
        observations = Observations(
            fit.design.response.name, densities, Quantity(rows.response), rows.positions
        )
    return Trace(quantities, observations, convergence.sampling.chains if convergence else None)


def _observed(fit: Regression, data: Any, draws: int) -> _Observed:
    weighting, source = fit.model.weighting, fit.source_of(as_table(fit.design, data))
    refuse_copies(source.holds_copies() or bool(sign_of_copies(source)))
    if weighting.weights is True or weighting.frequencies is True:
        raise DataError(
            "The fit does not keep an array of weights or frequencies. Fit with them as a column."
        )
    runs, count = [], 0.0
    for cases in table_cases(fit.model, source, weighting):
        check_likelihood_size(draws, count := count + cases.clean.count)
        rows, (features, is_unseen), unseen = cases.values.rows, fit.layout.features(cases.values), "level"
        if fit.grouping and not is_unseen.any():
            groups = fit.grouping.locate(cases.labels, {})
            features = replace(features, groups=groups)
            is_unseen, unseen = groups >= len(fit.grouping.keys), "group"
        if is_unseen.any():
            raise DataError(
                f"There is a {unseen} that the fit has not seen at {cases.place(int(is_unseen.argmax()))}."
            )
        response = cases.outcomes(fit.model).values if fit.model.likelihood else cases.response
        if cases.subtracted is not None:
            features, response = replace(features, offset=cases.subtracted), response + cases.subtracted
        chosen = np.repeat(np.arange(rows), np.rint(cases.repeats).astype(np.intp))
        columns = (
            response,
            np.broadcast_to(cases.precisions, rows),
            np.asarray(cases.clean.positions, np.intp),
        )
        runs.append((features.take(chosen), *(column[chosen] for column in columns)))
    if not count:
        raise DataError("The data have no complete rows, so there is no likelihood.")
    all_features, *all_columns = zip(*runs, strict=True)
    return _Observed(end_to_end(all_features), *map(np.concatenate, all_columns))


def _log_densities(rows: _Observed, draws: RowDraws) -> Floats:
    """Return the normal log density (n, draws) of each row. The draws of the means are written over."""
    root_precision = np.sqrt(rows.precision)[:, None]
    constant = np.log(root_precision / math.sqrt(2 * math.pi))

    def work(span: slice) -> None:
        block, noise = draws.means[span], draws.noise_sd if draws.noise_sd.ndim == 1 else draws.noise_sd[span]
        if not ((noise > 0).all() and np.isfinite(block).all()):
            raise UndefinedError(
                "The fit is perfect, or does not identify these rows, so they have no likelihood."
            )
        block -= rows.response[span, None]
        block *= root_precision[span]
        block /= math.sqrt(2) * noise
        np.subtract(constant[span], np.square(block, out=block), out=block)
        block -= np.log(noise)

    in_threads(work, spans(0, len(draws.means), _BLOCK_CELLS // draws.means.shape[1] + 1))
    return draws.means
