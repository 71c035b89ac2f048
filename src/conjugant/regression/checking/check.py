"""Whether a fit's intervals can be trusted, in plain words."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from conjugant.presentation.export import ReportContent
from conjugant.presentation.printing import Description
from conjugant.regression.checking.diagnosis import Diagnosis
from conjugant.regression.checking.faults import FEWEST_ROWS
from conjugant.regression.checking.outliers import OddRows
from conjugant.regression.checking.rows import CheckedRows, Sample
from conjugant.regression.fit import Regression
from conjugant.regression.statistics import CaseSource
from conjugant.result import Result

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
RESIDUALS_CAPTION = "Each row's error, which should show no pattern."
# The plot of the residuals draws a circle round so many of the outliers.
_MOST_CIRCLED = 200


class FitCheck(Result):
    """`findings` say what is wrong, and are empty when `ok`. `untested` says what was not looked for.

    `faults` are the same findings, each with its `kind` and the call that would `mend` it. `rows` has each
    row's prediction from the others, with its `score`, the normal deviate with the same tail, and its
    `influence`, which is Cook's distance. `outliers` and `influential` are parts of it. `coverage` is the
    share of rows inside their intervals, by level. Rows that are not the fit's own are `held_out`, and are
    scored by the fit as it stands. Plots: "residuals" and "calibration"; for a count, also "counts".
    """

    def __init__(self, fit: Regression, source: CaseSource) -> None:
        rows = CheckedRows.of(fit, source)
        self.fit, self.rows, self.count, self.held_out = fit, rows.table, rows.count, rows.held_out
        self.elpd, self.elpd_se, self.is_count = rows.elpd, rows.elpd_se, rows.are_counts
        odd = OddRows.among(rows)
        self.sample, self.circled = rows.samples(rows.even_places(), odd.outlying[:_MOST_CIRCLED])
        self.outliers, self.influential = self.rows.iloc[odd.outlying], self.rows.iloc[odd.influential]
        self.coverage = _coverage(rows, self.sample)
        diagnosis = Diagnosis.of(rows, self.sample, odd, self.coverage[0.9])
        self.faults, self.untested = diagnosis.faults, diagnosis.untested
        self._influential_text = rows.named(odd.influential)
        self._row_numbers = {
            "outliers": rows.positions[odd.outlying] + 1,
            "influential": rows.positions[odd.influential] + 1,
        }

    @property
    def findings(self) -> list[str]:
        """A few sentences for each fault."""
        return [fault.text for fault in self.faults]

    @property
    def ok(self) -> bool:
        """Whether nothing was found."""
        return not self.faults

    def describe(self, level: float = 0.95) -> Description:
        """Return the content of the printed result. Its table has the coverage at several levels."""
        levels = np.array(LEVELS)
        table = pd.DataFrame(
            {"coverage": self.coverage.to_numpy(), "se": np.sqrt(levels * (1 - levels) / self.count)},
            index=[f"{share:.0%} intervals" for share in LEVELS],
        )
        findings = {"Log predictive score (elpd)": f"{self.elpd:.1f} (standard error {self.elpd_se:.1f})"}
        if len(self.influential):
            findings["Influential, each moving the fit a long way"] = self._influential_text
        if self.untested:
            findings["Not tested"] = "; ".join(self.untested)
        verdict = (
            "No fault found." if self.count >= FEWEST_ROWS else "There are too few rows to test the noise."
        )
        return Description(
            f"Check of {self.fit.formula}",
            {"Rows": self._rows_text(), "Prior": repr(self.fit.prior)},
            table,
            level,
            findings,
            self.findings or [verdict],
            headings={"coverage": "rows inside", "se": "+/- by chance"},
            data=self._plain_data(),
            texts={name: [f"{share:.1%}" for share in table[name]] for name in table.columns},
        )

    def _rows_text(self) -> str:
        how = "not the fit's own set, so scored as new" if self.held_out else "each predicted from the others"
        text = f"{self.count:,.12g}, {how}"
        if lost := int(self.rows["score"].isna().sum()):
            text += f"; {lost:,} more have no prediction"
        return text

    def _plain_data(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "findings": [fault._asdict() for fault in self.faults],
            "untested": self.untested,
            "held_out": self.held_out,
            "elpd": self.elpd,
            "elpd_se": self.elpd_se,
            "coverage": [{"level": level, "coverage": share} for level, share in self.coverage.items()],
            **self._row_numbers,
        }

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


def _coverage(rows: CheckedRows, sample: Sample) -> "pd.Series[float]":
    """Return the share of the rows inside their intervals, by level. Counts are randomised, in the sample."""
    scores, counts = (sample.scores, None) if rows.are_counts else (rows.column("score"), rows.counts)
    sizes = np.abs(scores)
    shares = [np.average(sizes < special.ndtri((1 + level) / 2), weights=counts) for level in LEVELS]
    return pd.Series(shares, pd.Index(LEVELS, name="level"), name="coverage")
