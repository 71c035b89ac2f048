"""Averaging over the subsets of a formula's terms."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.distributions import Distribution
from conjugant.errors import InputError, counted, listing
from conjugant.fit import Inference
from conjugant.presentation.export import ReportContent
from conjugant.presentation.printing import Description
from conjugant.presentation.printing.numbers import probability_text
from conjugant.regression.posteriors import COLUMNS
from conjugant.regression.prediction import Predictor, Target
from conjugant.regression.prediction.responses import Scale
from conjugant.regression.public import RegressionFit
from conjugant.regression.questions import Answering
from conjugant.regression.selection.averaging import (
    AveragedMoments,
    AveragedPosterior,
    AveragedScope,
    SpikeAndSlab,
)
from conjugant.regression.selection.models import Explored, measure
from conjugant.regression.selection.report import content_of_selection
from conjugant.regression.selection.search import Searched
from conjugant.support.arrays import Floats
from conjugant.tables import Data

if TYPE_CHECKING:
    import pandas as pd

# Coefficients x models held for intervals; past it, representatives stand for the less probable models.
_MODEL_CELLS = 2**24
_SUMMARY_MODELS = 4096
_PREDICTION_MODELS = 256


class Selection(Answering, Inference):
    """The posterior over models, and answers averaged over it. Plots: "inclusion" and "models".

    In `prob` and `estimate` a coefficient is 0 in the models without it, so `x > 0` and `x >= 0` differ.
    `dominant` are the terms that dwarf the noise. Those in `always` no longer hide anything. `rivals` are
    dominant terms that can stand in for one another, each with its probability from before all were kept.
    """

    family = "selection"

    def __init__(
        self,
        whole: RegressionFit,
        model_prior: str,
        explored: Explored,
        dominant: list[int],
        rivals: Mapping[int, float],
    ) -> None:
        self._whole, self._space, self._explored = whole, explored.space, explored
        self._search = explored if isinstance(explored, Searched) else None
        self.formula, self.provenance = whole.formula, whole.provenance
        self.prior, self.model_prior = explored.scores.prior, model_prior
        self.converged = self._search is None or self._search.converged
        self.terms = [whole.design.term_name(term) for term in range(len(whole.design.terms))]
        self.always = [self.terms[term] for term in explored.space.always]
        self.dominant, self._rivals = [self.terms[term] for term in dominant], rivals

    @property
    def rows(self) -> float:
        return self._whole.rows

    def _by_term(self, optional: Any) -> Any:
        """Spread the `optional` terms' values (..., T) over all the terms. Those always kept get 1."""
        values = np.zeros((*optional.shape[:-1], len(self.terms)))
        values[..., self._space.always] = 1
        values[..., self._space.terms] = optional
        return values

    @property
    def inclusion(self) -> "pd.Series[float]":
        """Each term's posterior probability of being in the model."""
        import pandas as pd

        chances = self._by_term(self._explored.inclusion)
        chances[list(self._rivals)] = list(self._rivals.values())
        return pd.Series(chances, pd.Index(self.terms, name="term"), name="inclusion")

    @property
    def diagnostics(self) -> "pd.DataFrame | None":
        """For a search, each optional term's `inclusion`, `rhat`, `ess` and `mcse`. None if enumerated."""
        if self._search is None:
            return None
        return self.inclusion.iloc[self._space.terms].to_frame().assign(**self._search.diagnostics._asdict())

    def models(self, top: int = 10) -> "pd.DataFrame":
        """Return the `top` most probable models, the best first.

        The columns are `probability`, `log_bayes_factor` against the first, `r_squared`, the number of terms
        as `size`, the `terms`, and a `formula` that `regress` takes.
        """
        import pandas as pd

        if isinstance(top, bool) or not isinstance(top, Integral) or top < 0:
            raise InputError(f"top must be a whole number of models, not {top!r}.")
        numbers, space, design = self._explored.best(int(top)), self._space, self._whole.design
        models = self._explored.models(numbers)
        sizes, shares = measure(space, models)
        evidence = self._explored.scores.log_bayes_factors(sizes, shares)
        chosen = [np.flatnonzero(model).tolist() for model in self._by_term(models)]
        columns = {
            "probability": self._explored.probabilities[numbers],
            "log_bayes_factor": evidence - evidence[:1],
            "r_squared": 1 - shares * space.total / self._whole.posterior.problem.moments.spread[-1] ** 2,
            "size": [len(terms) for terms in chosen],
            "terms": [tuple(self.terms[term] for term in terms) for terms in chosen],
            "formula": [design.formula_of(terms) for terms in chosen],
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(1, len(numbers) + 1, name="rank"))

    @cached_property
    def _moments(self) -> AveragedMoments:
        return AveragedMoments(self._explored, self._whole.posterior.problem.centering)

    def _mixture(self, most: int, centre: Any = None) -> AveragedPosterior:
        typical = float(self._explored.inclusion @ np.diff(self._space.starts)) + 2
        most = int(min(most, max(_MODEL_CELLS / (typical * len(self._whole.names)), 64)))
        return AveragedPosterior(self._explored, self._whole.posterior.problem, most, centre)

    @cached_property
    def _summary_mixture(self) -> AveragedPosterior:
        return self._mixture(_SUMMARY_MODELS)

    @property
    def _included(self) -> Floats:
        """Each coefficient's probability of being in the models that are averaged."""
        return np.append(self._by_term(self._explored.inclusion), 1.0).take(self._whole.layout.owners)

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """Return each coefficient averaged over the models, as 0 where it is left out.

        The columns are `mean, sd, lower, upper` and `prob_included`.
        """
        import pandas as pd

        mixture = self._summary_mixture.coefficients()
        ends = SpikeAndSlab(self._included, getattr(mixture, "slab", mixture), 0.0).interval(level)
        values = np.array([self._moments.mean, np.sqrt(self._moments.variance), *ends])
        values[:, np.isnan(mixture.mean())] = np.nan
        columns = dict(zip(COLUMNS, values, strict=True))
        index = pd.Index(self._whole.names, name="coefficient")
        included = np.append(self.inclusion, 1.0).take(self._whole.layout.owners)
        return pd.DataFrame({**columns, "prob_included": included}, index=index)

    def _unknowns(self) -> AveragedScope:
        return AveragedScope(self._whole.layout, self._summary_mixture, self._included)

    def _asked(self) -> tuple[RegressionFit, AveragedPosterior]:
        return self._whole, self._mixture(_SUMMARY_MODELS, self._moments.centre)

    @cached_property
    def _predictor(self) -> Predictor:
        return replace(
            self._whole.predictor, posterior=self._mixture(_PREDICTION_MODELS, self._moments.centre)
        )

    def predict(
        self,
        data: Data,
        *,
        level: float = 0.95,
        target: Target = "observation",
        weights: Any = None,
        scale: Scale | None = None,
    ) -> "pd.DataFrame":
        """Return predictions averaged over the models: `mean, sd, lower, upper, note`."""
        return self._predictor.on_scale(scale).predict(data, level, target, weights)

    def predictive(self, data: Data, *, target: Target = "observation", weights: Any = None) -> Distribution:
        """Return the distributions behind `predict`."""
        return self._predictor.predictive(data, target, weights)

    def cautions(self) -> list[str]:
        """Return what the user should do before relying on the result."""
        cautions = []
        if hiding := [term for term in self.dominant if term not in self.always]:
            cautions.append(
                f"The response is dominated by {listing(hiding)}, which can hide real effects beside it. "
                f"Pass always={hiding!r} (--always on the command line)."
            )
        likeliest_first = sorted(self._rivals, key=lambda term: -self._rivals[term])
        if rivals := [self.terms[term] for term in likeliest_first]:
            cautions.append(
                f"The response is dominated by terms that can stand in for one another, and the rows leave "
                f"{listing(rivals)} in doubt. Their inclusion says how likely each is, but all are kept for "
                f"the other answers. Pass always={rivals[:1]!r} (--always on the command line) to choose."
            )
        if self._search and not self.converged:
            cautions.append(
                f"The search has not converged after {self._search.draws:,} sweeps a chain: an inclusion "
                f"probability has a Monte Carlo error of {self._search.diagnostics.mcse.max():.2g}, or the "
                "chains disagree. Raise draws."
            )
        return cautions

    def describe(self, level: float = 0.95) -> Description:
        explored, table, best = self._explored, self.summary(level), self.models()
        if self._search is None:
            how = f"all {counted(2 ** len(explored.inclusion), 'subset')} of the terms"
        else:
            error = self._search.diagnostics.mcse.max()
            how = f"{len(explored.probabilities):,} visited by a search; inclusion to +/- {error:.1g}"
        facts = {
            "Rows": self.provenance.rows_text(self.rows),
            "Prior": f"{self.prior}, and {self.model_prior} over models",
            "Models": how,
        }
        if self.always:
            facts["Always in"] = listing(self.always)
        findings = {
            f"Model {rank}, probability {probability_text(row['probability'])}": listing(row["terms"], 12)
            or "the intercept alone"
            for rank, row in best.head().iterrows()
        }
        notes = self.cautions()
        if kept := [term for term in self.dominant if term in self.always]:
            notes.append(
                f"The response is dominated by {listing(kept)}. So that no other effect is hidden, every "
                f"model has that with a flat prior, as with always={kept!r}. To weigh all terms alike, "
                "pass fix_dominant=False (--no-fix-dominant on the command line)."
            )
        if lost := table.index[table["mean"].isna()].tolist():
            notes.append(f"Not identified in some of the models, and so NaN: {listing(lost)}.")
        used = {*self._space.terms, *self._space.always}
        if idle := [name for term, name in enumerate(self.terms) if term not in used]:
            notes.append(f"In no model, as adding nothing in these rows: {listing(idle)}.")
        data = {
            "formula": self.formula,
            "inclusion": self.inclusion.to_dict(),
            "models": best.to_dict("records"),
            "converged": self.converged,
        }
        if len(table) > 60:
            table = table.sort_values("prob_included", ascending=False, kind="stable")
        return Description(
            f"Model averaging: {self.formula}",
            facts,
            table,
            level,
            findings,
            [*notes, *self.provenance.notes],
            {"prob_included": "P(in)"},
            data,
        )

    def _account(self, description: Description, data: Any) -> ReportContent:
        return content_of_selection(self.inclusion.drop(self.always), self.cautions())

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.regression.selection.plots import plot_inclusion, plot_models

        return {"inclusion": plot_inclusion, "models": plot_models}
