"""The rows of a check: each one's score, and the predictors of an even sample of them."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from conjugant.errors import DataError, listing
from conjugant.expressions import Call
from conjugant.regression.checking.faults import FITTED
from conjugant.regression.checking.outcome_faults import normal_scores
from conjugant.regression.fit import Regression
from conjugant.regression.scoring.own_rows import OtherRowsError
from conjugant.regression.scoring.scores import score_rows
from conjugant.regression.statistics import Cases, CaseSource
from conjugant.regression.terms import Features, Layout
from conjugant.regression.terms.features import end_to_end
from conjugant.support.arrays import Floats, Integers

# Most tests look at an even sample of at most this many rows, and fewer where there are many predictors.
_MOST_ROWS, _FEWEST_ROWS = 20_000, 2000
_MOST_CELLS = 1_000_000
_MOST_NAMED = 6


class Sample(NamedTuple):
    """The rows at some `places` (m,), with their normal `scores`, `features`, `response` and `precisions`.

    `inputs` (m,) are the fitted values and each predictor by name: floats, or a factor's integer codes.
    """

    places: Integers
    scores: Floats
    inputs: dict[str, Any]
    features: Features
    response: Floats
    precisions: Floats

    def take(self, chosen: Integers) -> "Sample":
        """Return some of the rows."""
        inputs = {name: values[chosen] for name, values in self.inputs.items()}
        places, scores, _, features, response, precisions = self
        return Sample(
            places[chosen],
            scores[chosen],
            inputs,
            features.take(chosen),
            response[chosen],
            precisions[chosen],
        )


@dataclass(frozen=True, eq=False)
class CheckedRows:
    """The n rows of a `source`, each predicted from the others, or if they are `held_out` by the fit itself.

    `table` has their scores. `positions` (n,) are their places in the data, and `counts` (n,) their
    frequencies, or 0 with no prediction. `below` and `above` (n,) are the chances on each side of them.
    """

    fit: Regression
    source: CaseSource
    held_out: bool
    table: pd.DataFrame
    positions: Integers
    counts: Floats
    below: Floats
    above: Floats
    elpd: float
    elpd_se: float

    @staticmethod
    def of(fit: Regression, source: CaseSource) -> "CheckedRows":
        """Score some rows, as the fit's own if they are those."""
        try:
            held_out, (scores, positions) = False, score_rows(fit, source, own=True, tails=True)
        except OtherRowsError:
            held_out, (scores, positions) = True, score_rows(fit, source, own=False, tails=True)
        below, above = scores.pop("below").to_numpy(), scores.pop("above").to_numpy()
        counts = np.where(np.isnan(below), 0, scores.counts())
        if not counts.any():
            raise DataError("None of these rows has a prediction, so there is nothing to check.")
        table, elpd = pd.DataFrame(scores), (scores.elpd, scores.elpd_se)
        rows = CheckedRows(fit, source, held_out, table, np.asarray(positions), counts, below, above, *elpd)
        return replace(rows, table=table.assign(score=rows.scores(), influence=rows.cooks_distances()))

    def column(self, name: str) -> Floats:
        """Return a column (n,) of the `table`."""
        return np.asarray(self.table[name].to_numpy())

    @property
    def count(self) -> float:
        """The number of rows with a prediction."""
        return float(self.counts.sum())

    @property
    def are_counts(self) -> bool:
        """Whether the response is a count, or yes or no."""
        return bool(self.fit.model.likelihood and self.fit.model.likelihood.is_count)

    @property
    def parameters(self) -> float:
        """The number of coefficients that these rows have in effect paid for."""
        return float(np.nansum(self.column("leverage") * self.counts))

    @property
    def takes_logarithm(self) -> bool:
        """Whether the response's logarithm is worth advising: it is positive, and no yes or no."""
        observed, response = self.column("observed"), self.fit.design.response.node
        if self.fit.model.likelihood or (isinstance(response, Call) and response.function.startswith("log")):
            return False
        least, greatest = observed.min(), observed.max()
        return bool(least > 0 and ((least < observed) & (observed < greatest)).any())

    def scores(self, places: Integers | slice = slice(None)) -> Floats:
        """Return the normal deviates with some rows' tails. Each repeat of a count is randomised afresh."""
        below, above = self.below[places], self.above[places]
        if self.are_counts:
            return normal_scores(below, above)
        return np.asarray(np.copysign(special.ndtri(np.minimum(below, above).clip(1e-300)), below - above))

    def chances(self) -> Floats:
        """Return the chance (n,) of a response as far out as each row's, on either side."""
        nearer = np.minimum(self.below, self.above)
        return np.asarray(2 * (nearer + np.exp(self.column("log_density")) if self.are_counts else nearer))

    def cooks_distances(self) -> Floats:
        """Return each row's influence (n,)."""
        leverage = self.column("leverage")
        with np.errstate(divide="ignore", invalid="ignore"):
            squares = (self.column("residual") / self.column("sd")) ** 2
            return np.asarray(squares * leverage / (1 - leverage) / max(self.parameters, 1.0))

    def named(self, places: Integers) -> str:
        """Return some rows as a message lists them."""
        shown = places[:_MOST_NAMED]
        names = [
            f"row {position + 1}" if label == position else f"row {position + 1} (index {label})"
            for position, label in zip(self.positions[shown], self.table.index[shown], strict=True)
        ]
        return listing(names + [""] * (len(places) - len(names)), _MOST_NAMED)

    def even_places(self) -> Integers:
        """Return places spread evenly through the table, in pairs so that neighbours can be compared."""
        affordable = max(_MOST_CELLS // (len(self.fit.design.variables) + 1), _FEWEST_ROWS)
        size = int(min(self.count, _MOST_ROWS, affordable))
        pairs, second = np.divmod(np.arange(size), 2)
        ranks = 2 * pairs * self.count // max(size, 1) + second
        return np.asarray(np.searchsorted(np.cumsum(self.counts), ranks + 0.5))

    def samples(self, *wanted: Integers) -> list[Sample]:
        """Return the rows at each array of places, from one pass over the source."""
        fit, places = self.fit, np.unique(np.concatenate(wanted))
        runs, start = [], 0
        for cases in self.source:
            stop = start + len(cases.response)
            runs.append(_sampled(fit.layout, cases, places[(start <= places) & (places < stop)] - start))
            start = stop
        all_features, *columns, predictors = zip(*runs, strict=True)
        response, precisions = map(np.concatenate, columns)
        features = end_to_end(all_features)
        fitted = features.dot(fit.posterior.centre())
        inputs = {FITTED: fit.model.likelihood.mean(fitted) if fit.model.likelihood else fitted}
        if fit.design.groupings:
            # The centre lacks the levels' effects. A row's prediction has them, and does not lean on the row.
            inputs[FITTED] = self.column("mean")[places] / (precisions if self.are_counts else 1)
        inputs |= {name: np.concatenate([run[name] for run in predictors]) for name in predictors[0]}
        whole = Sample(places, np.zeros(len(places)), inputs, features, response, precisions)
        return [
            whole.take(np.searchsorted(places, part))._replace(scores=self.scores(part)) for part in wanted
        ]


def _sampled(
    layout: Layout, cases: Cases, chosen: Integers
) -> tuple[Features, Floats, Floats, dict[str, Any]]:
    """Return the features, response, precisions and predictors of the `chosen` rows."""
    values = cases.values
    columns: dict[int, Any] = {number: column[chosen] for number, column in values.arguments.items()}
    for number, labels in values.labels.items():
        columns[number] = layout.codes_of(number, labels.levels)[labels.codes[chosen]]
    if values.dense and not columns:
        columns = dict(enumerate(values.dense[0][chosen].T.astype(float, order="C")))
    predictors = {layout.design.variables[number].name: column for number, column in columns.items()}
    precisions = np.broadcast_to(cases.precisions, values.rows)[chosen]
    return layout.features(values)[0].take(chosen), cases.response[chosen], precisions, predictors
