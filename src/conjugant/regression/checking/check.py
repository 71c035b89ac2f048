"""Whether a fit's intervals can be trusted, in plain words."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from conjugant.errors import DataError, counted, listing
from conjugant.expressions import Call
from conjugant.presentation.export import ReportContent
from conjugant.presentation.printing import Description
from conjugant.regression.checking.cells import cell_faults
from conjugant.regression.checking.faults import FEWEST_ROWS, FITTED, Fault, Residuals, noise_faults
from conjugant.regression.checking.loo import score_rows
from conjugant.regression.checking.order import sorted_by_response
from conjugant.regression.checking.outcome_faults import normal_scores, outcome_faults
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors.leaving_out import OtherRowsError
from conjugant.regression.statistics import Cases, CaseSource
from conjugant.regression.terms import Layout
from conjugant.regression.terms.features import end_to_end
from conjugant.result import Result
from conjugant.support.arrays import Floats, Integers

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
RESIDUALS_CAPTION = "Each row's error, which should show no pattern."
_OUTLIER_ALARM = 0.01
_COVERAGE_ALARM = 0.005
_LEAST_MISCOVERAGE = 0.03
_INFLUENTIAL = 0.5
# Past this mean leverage, fitted values lean so far towards their own rows that they cannot be tested.
_MOST_LEVERAGE = 0.25
# The tests look at an even sample of at most this many rows, and fewer where there are many predictors.
_MOST_ROWS = 20_000
_MOST_CELLS = 1_000_000
_MOST_REFIT_CELLS = 5_000_000
_NOISE_TESTS = "curves, and correlated, uneven or skewed noise"


class Check(Result):
    """`findings` say what is wrong, and are empty when `ok`. `untested` says what was not looked for.

    `rows` has each row's prediction from the others, with its `score`, the normal deviate with the same
    tail, and its `influence`, which is Cook's distance. `outliers` and `influential` are parts of it.
    `coverage` is the share of rows inside their intervals, by level. Rows that are not the fit's own are
    `held_out`, and are scored by the fit as it stands. Plots: "residuals" and "calibration".
    """

    def __init__(self, fit: Regression, source: CaseSource) -> None:
        self.fit = fit
        try:
            scores, positions, self.held_out = *score_rows(fit, source, own=True, tails=True), False
        except OtherRowsError:
            scores, positions, self.held_out = *score_rows(fit, source, own=False, tails=True), True
        self.elpd, self.elpd_se, self._positions = scores.elpd, scores.elpd_se, np.asarray(positions)
        below, above = scores.pop("below").to_numpy(), scores.pop("above").to_numpy()
        tail = np.minimum(below, above)
        self._counts = np.where(np.isnan(tail), 0, scores.counts())
        self.count = float(self._counts.sum())
        if not self.count:
            raise DataError("None of these rows has a prediction, so there is nothing to check.")
        standard, leverage = (scores["residual"] / scores["sd"]).to_numpy(), scores["leverage"].to_numpy()
        parameters = max(float(np.nansum(leverage * self._counts)), 1.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            influence = standard**2 * leverage / (1 - leverage) / parameters
        score = np.copysign(special.ndtri(np.maximum(tail, 1e-300)), below - above)
        self.is_count = bool(fit.model.likelihood and fit.model.likelihood.is_count)
        if self.is_count:
            score, tail = normal_scores(below, above), tail + np.exp(scores["log_density"].to_numpy())
        self.rows = pd.DataFrame(scores).assign(score=score, influence=influence)
        self.sample = self._even_sample()

        inside = [self._counts[tail > (1 - level) / 2].sum() / self.count for level in LEVELS]
        self._sample_scores = score[self.sample]
        if self.is_count:
            # Each repeat of a row is randomised afresh.
            self._sample_scores = normal_scores(below[self.sample], above[self.sample])
            inside = [
                np.mean(np.abs(self._sample_scores) < special.ndtri((1 + level) / 2)) for level in LEVELS
            ]
        self.coverage = pd.Series(inside, pd.Index(LEVELS, name="level"), name="coverage")
        self._outlying = _worst(np.abs(score), 2 * tail * self.count < _OUTLIER_ALARM)
        # Among few rows, each has some influence.
        self._influential = _worst(influence, influence > max(_INFLUENTIAL, 40 / self.count))
        self.outliers, self.influential = self.rows.iloc[self._outlying], self.rows.iloc[self._influential]

        self.inputs = self._inputs(source)
        if self.is_count:
            runs = [
                (
                    fit.layout.features(cases.values)[0].take(chosen),
                    np.broadcast_to(cases.precisions, cases.values.rows)[chosen],
                )
                for cases, chosen in _sampled(source, self.sample)
            ]
            self.features, self.trials = (
                end_to_end([run[0] for run in runs]),
                np.concatenate([run[1] for run in runs]),
            )
        self.untested = ["clusters whose rows are not next to each other"]
        self.faults = self._faults(source, standard, parameters / self.count * (not self.held_out))

    @property
    def findings(self) -> list[str]:
        """One sentence or two for each fault."""
        return [fault.text for fault in self.faults]

    @property
    def ok(self) -> bool:
        """Whether nothing was found."""
        return not self.faults

    def _even_sample(self) -> Integers:
        """Rows spread evenly through the table, in pairs so that neighbours can be compared."""
        most = min(_MOST_ROWS, max(_MOST_CELLS // (len(self.fit.design.variables) + 1), 2000))
        size = int(min(self.count, most))
        pairs, second = np.divmod(np.arange(size), 2)
        places: Floats = 2 * pairs * self.count // max(size, 1) + second + 0.5
        return np.searchsorted(np.cumsum(self._counts), places)

    def _inputs(self, source: CaseSource) -> dict[str, Any]:
        columns: dict[str, list[Any]] = {}
        centre = self.fit.posterior.centre()
        for cases, chosen in _sampled(source, self.sample):
            fitted = self.fit.layout.features(cases.values)[0].dot(centre)
            for name, values in {FITTED: fitted, **_predictors(self.fit.layout, cases)}.items():
                columns.setdefault(name, []).append(values[chosen])
        inputs = {name: np.concatenate(parts) for name, parts in columns.items()}
        if likelihood := self.fit.model.likelihood:
            inputs[FITTED] = likelihood.mean(inputs[FITTED])
        return inputs

    def _residuals(self, source: CaseSource, wild: Integers, leverage: float) -> Residuals:
        """What the tests of the noise look at. Adds what they cannot look for to `untested`."""
        tame = ~np.isin(self.sample, wild)
        sample, inputs = self.sample[tame], {name: values[tame] for name, values in self.inputs.items()}
        scores = self._sample_scores[tame]
        if len(wild) and not self.held_out:
            scores, inputs[FITTED] = self._refitted(source, sample)
        observed, predictors = self.rows["observed"].to_numpy(), dict(list(inputs.items())[1:])
        neighbours, reason = np.diff(sample) == 1, None
        if (self._counts % 1).any() or self._counts.max() > 1:
            reason = "they are tallies"
        elif neighbours.sum() < FEWEST_ROWS - 1:
            reason = "too few of them have predictions"
        elif sorted_by_response(observed[sample], predictors):
            reason = "they are sorted by the response"
        if reason:
            self.untested.insert(0, f"correlation between neighbouring rows, since {reason}")
        if leaning := leverage > _MOST_LEVERAGE:
            self.untested.insert(
                0, "patterns along the fitted values, since there are few rows a coefficient"
            )
        least, greatest, response = observed.min(), observed.max(), self.fit.design.response.node
        loggable = least > 0 and ((least < observed) & (observed < greatest)).any()
        return Residuals(
            scores,
            predictors if leaning else inputs,
            None if reason else neighbours,
            leverage,
            bool(loggable) and not (isinstance(response, Call) and response.function.startswith("log")),
        )

    def _refitted(self, source: CaseSource, sample: Integers) -> tuple[Floats, Floats]:
        """The standardised residuals and fitted values (n,) of least squares on the `sample` rows alone."""
        parts, width = [], self.fit.layout.width
        for cases, chosen in _sampled(source, sample):
            roots = np.sqrt(np.broadcast_to(cases.precisions, cases.values.rows)[chosen])
            features, _ = self.fit.layout.features(cases.values.take(chosen))
            parts.append(np.column_stack([features.matrix(width), cases.response[chosen], roots]))
        rows = np.vstack(parts)
        shifted, roots = self.fit.posterior.problem.centering.shift(rows[:, :-1]), rows[:, -1]
        scaled, response = (
            shifted[:, :-1] / (np.linalg.norm(shifted[:, :-1], axis=0) + 1e-300),
            shifted[:, -1],
        )
        fitted = (scaled * np.linalg.lstsq(scaled * roots[:, None], response * roots)[0]).sum(axis=1)
        residuals = (response - fitted) * roots
        # Where the other rows are fitted exactly, what is left is rounding.
        residuals *= residuals.std() > 1e-12 * np.abs(response * roots).max()
        return residuals / (residuals.std() or 1), fitted

    def _faults(self, source: CaseSource, standard: Floats, leverage: float) -> list[Fault]:
        faults, spacing, squares = list[Fault](), 1, np.nan_to_num(standard**2) * self._counts
        # A few wild rows bend every other residual, so the tests of the noise go without them.
        wild = self._outlying[:3]
        if self.fit.solved or squares[wild].sum() <= max(squares.sum() / 2, 50):
            wild = wild[:0]
        if (~np.isin(self.sample, wild)).sum() < FEWEST_ROWS:
            self.untested.insert(0, f"{_NOISE_TESTS}, since there are too few rows")
        elif len(wild) and (
            self.fit.model.is_multilevel or len(self.sample) * self.fit.layout.width > _MOST_REFIT_CELLS
        ):
            self.untested.insert(0, f"{_NOISE_TESTS}, since a wild row bends every residual")
        elif np.ptp((residuals := self._residuals(source, wild, leverage)).scores):
            faults, spacing = noise_faults(residuals)
        if self.fit.solved:
            faults = [
                fault
                for fault in faults
                if fault.kind != "shape" and (fault.kind != "spread" or not self.is_count)
            ]
            faults[:0] = outcome_faults(self.fit, self.rows, self._counts)
        if cells := cell_faults(self.fit.layout, source, self.rows["score"].to_numpy(), self._counts):
            # Rows of one cell tend to be neighbours, so that would be the same fault twice.
            faults = [*cells, *(fault for fault in faults if fault.kind != "serial")]
        if spacing > 1:
            self.untested.insert(0, "uneven or skewed noise, except among a few rows that lie far apart")
        if len(self._outlying):
            rows = f"{counted(len(self._outlying), 'row')} {'is' if len(self._outlying) == 1 else 'are'}"
            text = f"{rows} further out than chance allows: {self._places(self._outlying)}."
            # Wild rows come first, unless they are just the far end of a skewed or heavy tail.
            first = len(wild) and not any(fault.kind == "shape" for fault in faults)
            faults.insert(0 if first else len(faults), Fault("outliers", text))
        covered, count = self.coverage[0.9], max(round(self.count / spacing), 1)
        surprise = stats.binomtest(round(covered * count), count, 0.9).pvalue
        if surprise < _COVERAGE_ALARM and abs(covered - 0.9) > _LEAST_MISCOVERAGE:
            how = "narrow" if covered < 0.9 else "wide"
            faults.append(
                Fault(
                    "coverage", f"The intervals are too {how}: the 90% ones hold {covered:.0%} of the rows."
                )
            )
        return faults

    def _places(self, rows: Integers) -> str:
        positions, labels = self._positions[rows[:6]], self.rows.index[rows[:6]]
        places = [
            f"row {position + 1}" + ("" if label == position else f" (index {label})")
            for position, label in zip(positions, labels, strict=True)
        ]
        return listing(places + [""] * (len(rows) - len(places)), 6)

    def describe(self, level: float = 0.95) -> Description:
        """The content of the printed result. Its table has the coverage at several levels."""
        table = pd.DataFrame(
            {
                "coverage": self.coverage.to_numpy(),
                "se": [np.sqrt(each * (1 - each) / self.count) for each in LEVELS],
            },
            index=[f"{each:.0%} intervals" for each in LEVELS],
        )
        how = "not the fit's own set, so scored as new" if self.held_out else "each predicted from the others"
        lost = int(np.isnan(self.rows["score"]).sum())
        facts = {
            "Rows": f"{self.count:,.12g}, {how}" + f"; {lost:,} more have no prediction" * bool(lost),
            "Prior": repr(self.fit.prior),
        }
        findings = {"Log predictive score (elpd)": f"{self.elpd:.1f} (standard error {self.elpd_se:.1f})"}
        if len(self._influential):
            findings["Influential, each moving the fit a long way"] = self._places(self._influential)
        findings["Not tested"] = "; ".join(self.untested)
        verdict = (
            "No fault found." if self.count >= FEWEST_ROWS else "There are too few rows to test the noise."
        )
        data = {
            "ok": self.ok,
            "findings": [fault._asdict() for fault in self.faults],
            "untested": self.untested,
            "held_out": self.held_out,
            "elpd": self.elpd,
            "elpd_se": self.elpd_se,
            "coverage": [{"level": each, "coverage": share} for each, share in self.coverage.items()],
            "outliers": self._positions[self._outlying] + 1,
            "influential": self._positions[self._influential] + 1,
        }
        texts = {name: [f"{each:.1%}" for each in table[name]] for name in table.columns}
        headings = {"coverage": "rows inside", "se": "+/- by chance"}
        return Description(
            f"Check of {self.fit.formula}",
            facts,
            table,
            level,
            findings,
            self.findings or [verdict],
            headings,
            data,
            texts,
        )

    @property
    def count_captions(self) -> dict[str, str]:
        """The kinds of plot that are for counts and events, each with what it shows."""
        captions = {"calibration": "What was observed, against what was predicted."} if self.is_count else {}
        if self.is_count and not self.fit.model.is_yes_or_no:
            captions["counts"] = "How often each count occurs, beside what the model expects."
        return captions

    def _account(self, description: Description, data: Any) -> ReportContent:
        calibration = "How many rows lie inside their intervals, at each level."
        return ReportContent(
            description.notes,
            {"residuals": RESIDUALS_CAPTION, "calibration": calibration, **self.count_captions},
        )

    def plots_rows(self, kind: str | None, data: Any) -> bool:
        return (kind or next(iter(self._plots()))) == "residuals"

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.regression.checking.plots import plot_calibration, plot_residuals

        plots = {"residuals": plot_residuals, "calibration": plot_calibration}
        if not self.is_count:
            return plots
        from conjugant.regression.checking import outcome_plots

        kinds = {"calibration": outcome_plots.plot_calibration, "counts": outcome_plots.plot_counts}
        return {**{kind: kinds[kind] for kind in self.count_captions}, "residuals": plot_residuals}


def _sampled(source: CaseSource, sample: Integers) -> Iterator[tuple[Cases, Integers]]:
    """Each batch, with the positions in it of the rows in `sample`."""
    start = 0
    for cases in source:
        stop = start + len(cases.response)
        yield cases, sample[(start <= sample) & (sample < stop)] - start
        start = stop


def _predictors(layout: Layout, cases: Cases) -> dict[str, Any]:
    """Return each predictor (n,) by name: floats, or a factor's integer codes."""
    values = cases.values
    columns: dict[int, Any] = dict(values.arguments)
    columns |= {
        number: layout.codes_of(number, labels.levels)[labels.codes]
        for number, labels in values.labels.items()
    }
    if values.dense and not columns:
        columns = {number: 1.0 * column for number, column in enumerate(values.dense[0].T)}
    return {layout.design.variables[number].name: column for number, column in columns.items()}


def _worst(sizes: Floats, chosen: Any) -> Integers:
    rows = np.flatnonzero(chosen)
    return rows[np.argsort(-sizes[rows], kind="stable")]
