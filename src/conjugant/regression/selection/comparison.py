"""The frame that `compare` returns, which also prints its method and plots itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from conjugant.distributions import Probability
from conjugant.presentation.export import ReportContent
from conjugant.presentation.printing import Description
from conjugant.regression.public import RegressionFit
from conjugant.regression.selection.report import content_of_comparison
from conjugant.result import Result

_HEADINGS = {
    "log_bayes_factor": "log Bayes factor",
    "elpd_se": "se",
    "elpd_difference": "vs best",
    "elpd_difference_se": "its se",
}


@dataclass(frozen=True, repr=False)
class Ranking(Result):
    """The printed form of a comparison. Its one plot is "evidence"."""

    table: pd.DataFrame
    fit: RegressionFit
    notes: Sequence[str]

    def describe(self, level: float = 0.95) -> Description:
        table, priors = self.table, dict.fromkeys(self.table["prior"])
        texts: dict[str, Any] = {
            str(name): [f"{value:z.2f}" for value in table[name]]
            for name in table
            if name not in ("prior", "probability")
        }
        texts["probability"] = [
            Probability(chance, complement=table["probability"].drop(name).sum()).text()
            for name, chance in table["probability"].items()
        ]
        if table["probability"].isna().all():
            texts |= dict.fromkeys(["log_bayes_factor", "probability"])
        facts = {"Rows": self.fit.provenance.rows_text(self.fit.rows)}
        if len(priors) == 1:
            facts["Prior"], texts["prior"] = next(iter(priors)), None
        return Description(
            f"Comparison of models for {self.fit.design.response.name}",
            facts,
            table,
            level,
            {},
            self.notes,
            _HEADINGS,
            texts=texts,
        )

    def data_files(self) -> Mapping[str, str]:
        return self.fit.data_files()

    def _account(self, description: Description, data: Any) -> ReportContent:
        return content_of_comparison(self.table)

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.regression.selection.plots import plot_evidence

        return {"evidence": plot_evidence}


class Comparison(pd.DataFrame):
    """A pandas frame by model name. Anything derived from it is a plain frame."""

    _metadata: ClassVar[list[str]] = ["_fit", "notes"]
    _fit: RegressionFit
    notes: Sequence[str]

    @classmethod
    def of(
        cls, columns: Mapping[str, Any], fits: Mapping[str, RegressionFit], notes: Sequence[str]
    ) -> "Comparison":
        """Return the comparison that has these columns. `notes` say how the Bayes factors were found."""
        comparison = cls(dict(columns), index=pd.Index(list(fits), name="model"))
        comparison._fit, comparison.notes = next(iter(fits.values())), tuple(notes)
        return comparison

    @property
    def ranking(self) -> Ranking:
        """What prints and plots it."""
        return Ranking(pd.DataFrame(self), self._fit, self.notes)

    def plot(self, kind: str | None = None, ax: Any = None) -> Any:  # type: ignore[override]
        """Plot the evidence for each model, and return the Matplotlib axes."""
        return self.ranking.plot(kind, ax)

    def report(self, path: Any, **options: Any) -> None:
        """Write one self-contained HTML page."""
        self.ranking.report(path, **options)

    def __repr__(self) -> str:
        return repr(self.ranking)

    def _repr_html_(self) -> str:
        return self.ranking._repr_html_()
