"""The regression's part in an imputation: its likelihood, under a fresh draw from its own posterior."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from conjugant.errors import DataError
from conjugant.expressions import Name, names_in
from conjugant.mcmc import Sampling
from conjugant.regression.imputing.pooling import fit_table
from conjugant.regression.imputing.table import HoledTable
from conjugant.regression.likelihoods import Outcomes
from conjugant.regression.model import Model
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.statistics.imputations import OneBatch
from conjugant.regression.terms import Features, evaluate_batch
from conjugant.regression.terms.variables import numbers, unchecked_numbers
from conjugant.support.arrays import Floats, Integers, rows_of
from conjugant.support.parallel import spans
from conjugant.tables import Batch

_BLOCK_CELLS = 2**20
# A sampled model's draw is the last of so many, which follow its warm-up.
_FEW_DRAWS = 10
_GRID_POINTS = 20_001


class DrawnRegression:
    """A `ResponseModel` for the usable rows of a `table`."""

    def __init__(self, model: Model, table: HoledTable) -> None:
        self._model, self._table, weights = model, table, table.weighting.weights
        self._weights = 1.0 if weights is None else weights**-2.0 if model.known_noise else weights
        self._effects: list[Floats] = []

    def redraw(self, columns: Mapping[str, Floats], generator: np.random.Generator) -> float:
        """Draw the parameters afresh, and return the rows' log likelihood under them."""
        sampling, batch = Sampling(_FEW_DRAWS, 1, int(generator.integers(2**63))), self._table.batch(columns)
        fitted = fit_table(replace(self._model, sampling=sampling), OneBatch(batch), self._table.weighting)
        self._layout, posterior, likelihood = fitted.layout, fitted.posterior, self._model.likelihood
        if isinstance(posterior, SampledPosterior):
            draws = posterior.draws
            last = (draws.count - 1) // draws.stride * draws.stride
            self._coefficients = draws.coefficients[:, last]
            named = {
                **draws.extras,
                "noise_sd": np.ones(draws.count) if draws.noise_sd is None else draws.noise_sd,
            }
            values = {name: values[last] for name, values in named.items()}
            self._effects = [
                posterior.level_draws(number, np.arange(effects.levels))[..., last]
                for number, effects in enumerate(posterior.structure.effects)
            ]
        else:
            drawn = posterior.draw_coefficients(1, generator)
            self._coefficients, values = drawn.values[0], {"noise_sd": drawn.noise_sd[0]}
        if not np.isfinite(self._coefficients).all() or not np.isfinite(values["noise_sd"]):
            raise DataError(
                "There are too few rows to impute in step with a formula of so many coefficients."
            )
        self._parameters = tuple(
            values[name] for name in (likelihood.parameter_names if likelihood else values)
        )
        # A perfect fit has no noise, and then the nearest candidate is taken.
        self._noise_sd = max(float(values["noise_sd"]), 1e-100)
        eta, rows = self._predict(batch)[0], np.arange(batch.rows)
        height = self._log_kernel(numbers(self._model.design.response.node, batch), rows, eta).sum()
        return float(height if likelihood else height - batch.rows * np.log(self._noise_sd))

    def log_likelihoods(
        self,
        columns: Mapping[str, Floats],
        name: str,
        rows: Integers,
        candidates: Floats,
        grouping: int | None,
    ) -> Floats:
        """Return the log likelihoods (k, h) of some rows, were a column to hold these `candidates` (k, h).

        With a `grouping`, the rows are whole groups of it, and only the groups' sums have a meaning.
        """
        present = self._batch_of(columns, rows)
        try:
            eta = self._predict_candidates(columns, name, rows, candidates)
        except DataError:
            # A term such as log(x - 5) may be undefined beyond the values that the column has.
            np.clip(candidates, columns[name].min(), columns[name].max(), out=candidates)
            eta = self._predict_candidates(columns, name, rows, candidates)
        response, design = numbers(self._model.design.response.node, present), self._model.design
        if (
            grouping is None
            or grouping >= len(self._effects)
            or not design.groupings[grouping].bars[0].intercept
        ):
            return self._log_kernel(response, rows, eta)

        # A group's own intercept would pin its value where it is, so the intercept makes room for each
        # candidate, and the candidate answers for that under the population of intercepts.
        now, features = self._predict(present)
        codes, effects = features.effects[grouping].codes, self._effects[grouping]
        sizes = np.bincount(codes)[codes]
        shifts = np.array([np.bincount(codes, change)[codes] for change in eta - now]) / sizes
        precision = np.linalg.pinv(effects.T @ effects / len(effects), hermitian=True)[0]
        prior = shifts * (effects[codes] @ precision - shifts * precision[0] / 2)
        return np.asarray(self._log_kernel(response, rows, eta - shifts) + prior / sizes)

    def responses(
        self, columns: Mapping[str, Floats], rows: Integers, count: int, generator: np.random.Generator
    ) -> Floats:
        """Return draws (count, h) of the response's column in some rows."""
        eta, weights = self._predict(self._batch_of(columns, rows))[0], rows_of(self._weights, rows)
        eta = np.repeat(eta[None], count, axis=0)
        if likelihood := self._model.likelihood:
            drawn = likelihood.draw(weights, eta, self._parameters, generator)
        else:
            drawn = eta + self._noise_sd / np.sqrt(weights) * generator.standard_normal(eta.shape)
        return self._as_cells(np.asarray(drawn, float))

    def _as_cells(self, responses: Floats) -> Floats:
        """Return the values of the response's column that give most nearly these `responses`."""
        node = self._model.design.response.node
        if isinstance(node, Name):
            return responses
        (name,) = names_in(node)
        cells = np.unique(self._table.columns[name])
        cells = cells[~np.isnan(cells)]
        if self._table.kinds[name] == "number" and self._model.likelihood is None:
            # Even in the size of a value as well as in the value, so that a logarithm can be undone too.
            sizes = np.abs(cells[cells != 0])
            logarithmic = np.geomspace(sizes.min() / 100, sizes.max() * 100, _GRID_POINTS)
            even = np.linspace(cells[0] - np.ptp(cells), cells[-1] + np.ptp(cells), _GRID_POINTS)
            grid = np.concatenate([cells, logarithmic, -logarithmic, even])
            cells = grid[grid > 0] if cells[0] > 0 else grid
        batch = self._table.batch({name: cells}, np.zeros(len(cells), np.intp))
        values = unchecked_numbers(node, batch)
        values, places = np.unique(np.where(np.isfinite(values), values, np.inf), return_index=True)
        return np.asarray(cells[places[np.searchsorted((values[1:] + values[:-1]) / 2, responses)]])

    def _batch_of(self, columns: Mapping[str, Floats], rows: Integers) -> Batch:
        used = {name: columns[name].take(rows) for name in self._model.design.kinds if name in columns}
        return self._table.batch(used, rows)

    def _predict_candidates(
        self, columns: Mapping[str, Floats], name: str, rows: Integers, candidates: Floats
    ) -> Floats:
        if len(candidates) > 2 and self._is_straight_in(name):
            start, unit = candidates[0], np.ptp(columns[name])
            first, second = self._predict_candidates(columns, name, rows, np.array([start, start + unit]))
            return np.asarray(first + (second - first) / unit * (candidates - start))
        count, eta = len(candidates), np.empty(candidates.shape)
        for span in spans(0, len(rows), _BLOCK_CELLS // (count * self._model.design.dense_width) + 1):
            block = rows[span]
            tiled = {other: np.tile(values.take(block), count) for other, values in columns.items()}
            batch = self._table.batch({**tiled, name: candidates[:, span].ravel()}, np.tile(block, count))
            eta[:, span] = self._predict(batch)[0].reshape(count, -1)
        return eta

    def _is_straight_in(self, name: str) -> bool:
        """Return whether a column enters only as it stands, so that each row's predictor is a line in it."""
        variables = self._model.design.row_variables
        using = [variable for variable in variables if name in names_in(variable.argument)]
        return all(isinstance(variable.node, Name) and not variable.factor for variable in using)

    def _predict(self, batch: Batch) -> tuple[Floats, Features]:
        """Return some rows' linear predictor (n,), and their features."""
        features = self._layout.features(evaluate_batch(self._model.design, batch))[0]
        eta = features.dot(self._coefficients)
        for number, (codes, values) in features.effects.items():
            eta += np.einsum("nk,nk->n", values, self._effects[number][codes])
        return eta, features

    def _log_kernel(self, response: Floats, rows: Integers, eta: Floats) -> Floats:
        weights = rows_of(self._weights, rows)
        if likelihood := self._model.likelihood:
            with np.errstate(over="ignore"):
                return likelihood.log_kernel(Outcomes(response, weights), eta, self._parameters)
        return np.asarray(weights * ((response - eta) / self._noise_sd) ** 2 / -2)
