"""Averaging over the subsets of a formula's terms."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from conjugant import limits
from conjugant.design import Missing, Weighting, design_for
from conjugant.distributions import Distribution, tail_of
from conjugant.errors import DataError, InputError, PriorError, counted, listing, warn
from conjugant.fit import draw_count
from conjugant.priors import GPrior, Reference, ZellnerSiow
from conjugant.randomness import Seed, generator_from
from conjugant.regression.choosing import exploring
from conjugant.regression.choosing.averaging import AveragedMoments, AveragedPosterior
from conjugant.regression.choosing.scores import LEAST_SHARE, Scores
from conjugant.regression.choosing.space import Space
from conjugant.regression.fit import RegressionFit
from conjugant.regression.mixture.solve import GFamily
from conjugant.regression.prediction import Target
from conjugant.regression.sharing.choices import account_of_selection
from conjugant.regression.statistics import gather
from conjugant.report import Description
from conjugant.report.numbers import probability_text
from conjugant.result import Result
from conjugant.sharing import Account
from conjugant.tables import Data, open_source

if TYPE_CHECKING:
    import pandas as pd

# Coefficients x models held for intervals; past it, representatives stand for the less probable models.
_MODEL_CELLS = 2**24
_SUMMARY_MODELS = 4096
_PREDICTION_MODELS = 256
# A term is dominant when leaving it out of the best model multiplies the residual sum of squares by this.
_DOMINANCE = 20


def select(
    formula: str,
    data: Data,
    *,
    prior: GFamily | None = None,
    model_prior: Literal["beta-binomial", "uniform"] = "beta-binomial",
    always: str | Sequence[str] = (),
    weights: Any = None,
    frequencies: Any = None,
    missing: Missing = "drop",
    method: Literal["enumerate", "search"] | None = None,
    draws: int | None = None,
    chains: int = 4,
    rng: Seed = None,
) -> "Selection":
    """Weigh every subset of a formula's terms, from one pass over the data.

    A factor or a basis enters whole, and an interaction only with its parts. `always` names terms that stay
    in, with a flat prior. `prior` is `ZellnerSiow()` if unset. The beta-binomial `model_prior` makes every
    number of terms equally likely, and "uniform" every model. Up to 25 terms are enumerated; more are
    searched by `chains` of `draws` sweeps, which run on until they agree if `draws` is unset.
    """
    prior = ZellnerSiow() if prior is None else prior
    if not isinstance(prior, GFamily):
        raise PriorError(f"select takes the prior ZellnerSiow(), HyperG() or GPrior(), not {prior!r}.")
    if method not in (None, "enumerate", "search"):
        raise InputError(f"method must be 'enumerate' or 'search', not {method!r}.")
    if draw_count(chains) < 1 or (draws is not None and draw_count(draws) < 10):
        raise InputError("A search needs at least 1 chain and 10 draws.")
    weighting, source = Weighting(weights, frequencies, missing), open_source(data)
    design = design_for(formula, source, weighting)
    statistics, provenance = gather(design, source, weighting, again=False)
    whole = RegressionFit(design, Reference(), statistics, provenance, weighting.habit())
    provenance.warn_of_dropped()

    space = Space.of(whole, always)
    if whole.posterior.scale == 0 and not isinstance(prior, GPrior):
        raise DataError(
            f"Some of the terms fit the response exactly, so the odds under {prior} are infinite."
        )
    scores = Scores(prior, statistics.count, space.df, space.most_columns, space.least_share)
    log_priors = space.log_priors(model_prior)
    if method == "search" or (method is None and len(space.terms) > exploring.MOST_ENUMERATED):
        explored = exploring.search_among(space, scores.table, log_priors, draws, chains, generator_from(rng))
    else:
        limits.enforce(len(space.terms), exploring.MOST_ENUMERATED + 3, "The number of terms to enumerate")
        explored = exploring.enumerate_all(space, scores.table, log_priors)
    selection = Selection(whole, model_prior, space, scores, explored)
    if cautions := selection.cautions():
        warn(" ".join(cautions))
    return selection


class Selection(Result):
    """The posterior over models, and answers averaged over it. Plots: "inclusion" and "models"."""

    def __init__(
        self,
        whole: RegressionFit,
        model_prior: str,
        space: Space,
        scores: Scores,
        explored: exploring.Explored,
    ) -> None:
        self._whole, self._space, self._scores, self._explored = whole, space, scores, explored
        self.formula, self.rows, self.provenance = whole.formula, whole.rows, whole.provenance
        self.prior, self.model_prior, self.converged = scores.prior, model_prior, explored.converged
        self.terms = [whole.design.term_name(term) for term in range(len(whole.design.terms))]
        self.always = [self.terms[term] for term in space.always]

    def _by_term(self, optional: Any) -> Any:
        """Values (..., T) for the optional terms, in the formula's order, with 1 for those always kept."""
        values = np.zeros((*optional.shape[:-1], len(self.terms)))
        values[..., self._space.always] = 1
        values[..., self._space.terms] = optional
        return values

    @property
    def inclusion(self) -> "pd.Series[float]":
        """Each term's posterior probability of being in the model."""
        import pandas as pd

        return pd.Series(
            self._by_term(self._explored.inclusion), pd.Index(self.terms, name="term"), name="inclusion"
        )

    @property
    def diagnostics(self) -> "pd.DataFrame | None":
        """For a search, each optional term's `inclusion`, `rhat`, `ess` and `mcse`. None if enumerated."""
        if self._explored.diagnostics is None:
            return None
        return (
            self.inclusion.iloc[self._space.terms].to_frame().assign(**self._explored.diagnostics._asdict())
        )

    def models(self, top: int = 10) -> "pd.DataFrame":
        """The most probable models: `probability`, `log_bayes_factor` against the first, `r_squared`, the
        number of terms as `size`, the `terms`, and a `formula` that `regress` takes."""
        import pandas as pd

        from conjugant.regression.choosing.compiled import log_bayes_factors, measure

        numbers, space, design = self._explored.best(draw_count(top)), self._space, self._whole.design
        models = self._explored.models(numbers)
        sizes, shares = measure(
            space.correlations, space.starts, space.most_columns, self._scores.table.least, models
        )
        evidence = log_bayes_factors(self._scores.table, sizes, shares)
        chosen = [np.flatnonzero(each).tolist() for each in self._by_term(models)]
        columns = {
            "probability": self._explored.probabilities[numbers],
            "log_bayes_factor": evidence - evidence[:1],
            "r_squared": 1 - shares * space.total / self._whole.problem.moments.spread[-1] ** 2,
            "size": [len(each) for each in chosen],
            "terms": [tuple(self.terms[term] for term in each) for each in chosen],
            "formula": [design.formula_of(each) for each in chosen],
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(1, len(numbers) + 1, name="rank"))

    @cached_property
    def _moments(self) -> AveragedMoments:
        return AveragedMoments(self._space, self._scores, self._explored, self._whole.problem.frame)

    def _mixture(self, most: int, centre: Any = None) -> AveragedPosterior:
        typical = float(self._explored.inclusion @ np.diff(self._space.starts)) + 2
        most = int(min(most, max(_MODEL_CELLS / (typical * len(self._whole.names)), 64)))
        return AveragedPosterior(
            self._space, self._scores, self._explored, self._whole.problem.frame, most, centre
        )

    @cached_property
    def _summary_mixture(self) -> AveragedPosterior:
        return self._mixture(_SUMMARY_MODELS)

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """Each coefficient averaged over the models, as 0 where it is left out: `mean, sd, lower, upper`, and
        `prob_included`."""
        import pandas as pd

        tail, owner, mixture = tail_of(level), self._whole.layout.terms, self._summary_mixture
        included = np.append(self.inclusion.to_numpy(), 1.0)[owner]
        slabs = mixture.slabs(
            np.vstack([self._by_term(mixture.models).T, np.ones(len(mixture.models))])[owner]
        )
        # The quantile is in the slab's lower part, at the spike on zero, or in its upper part.
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.minimum(tail / included, 1 - 1e-12)
            low, high = slabs.ppf(share), slabs.ppf(1 - share)
            under, over = included * slabs.cdf(0.0), included * slabs.sf(0.0)
            rest = np.clip((tail - (1 - included)) / included, 1e-12, 1)
            lower = np.where(under > tail, low, np.where(over < 1 - tail, 0.0, slabs.ppf(rest)))
            upper = np.where(over > tail, high, np.where(under < 1 - tail, 0.0, slabs.ppf(1 - rest)))
        values = np.array([self._moments.mean, np.sqrt(self._moments.variance), lower, upper])
        columns = dict(
            zip(("mean", "sd", "lower", "upper"), np.where(np.isnan(low), np.nan, values), strict=True)
        )
        return pd.DataFrame(
            {**columns, "prob_included": included}, index=pd.Index(self._whole.names, name="coefficient")
        )

    @cached_property
    def _predictor(self) -> RegressionFit:
        predictor = copy.copy(self._whole)
        predictor.posterior = self._mixture(_PREDICTION_MODELS, self._moments.centre)
        return predictor

    def predict(
        self, data: Data, *, level: float = 0.95, target: Target = "observation", weights: Any = None
    ) -> "pd.DataFrame":
        """Predictions averaged over the models, as a fit gives them: `mean, sd, lower, upper, note`."""
        return self._predictor.predict(data, level=level, target=target, weights=weights)

    def predictive(self, data: Data, *, target: Target = "observation", weights: Any = None) -> Distribution:
        """The distributions behind `predict`."""
        return self._predictor.predictive(data, target=target, weights=weights)

    def cautions(self) -> list[str]:
        """What the user should do before relying on the result."""
        from conjugant.regression.choosing.compiled import measure

        space, explored, cautions = self._space, self._explored, []
        best = explored.models(np.array([explored.probabilities.argmax()]))
        present = np.flatnonzero(best[0])
        trials = np.vstack([best, best * (np.arange(len(space.terms)) != present[:, None])]).astype(np.uint8)
        _, (share, *without) = measure(
            space.correlations, space.starts, space.most_columns, LEAST_SHARE, trials
        )
        dominant = [
            self.terms[space.terms[term]]
            for term, each in zip(present, without, strict=True)
            if each > _DOMINANCE * share
        ]
        if dominant and (explored.inclusion < 0.99).any():
            cautions.append(
                f"The response is dominated by {listing(dominant)}, which can hide real effects beside it. "
                f"Pass always={dominant!r} (--always on the command line)."
            )
        if not self.converged and explored.diagnostics is not None:
            cautions.append(
                f"The search has not converged after {explored.draws:,} sweeps a chain: an inclusion "
                "probability has "
                f"a Monte Carlo error of {explored.diagnostics.mcse.max():.2g}, or the chains disagree. "
                "Raise draws."
            )
        return cautions

    def describe(self, level: float = 0.95) -> Description:
        explored, table, best = self._explored, self.summary(level), self.models(5)
        if explored.diagnostics is None:
            how = f"all {counted(2 ** len(explored.inclusion), 'subset')} of the terms"
        else:
            error = explored.diagnostics.mcse.max()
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
            for rank, row in best.iterrows()
        }
        notes = self.cautions()
        if lost := table.index[table["mean"].isna()].tolist():
            notes.append(f"Not identified in some of the models, and so NaN: {listing(lost)}.")
        if idle := [
            name
            for term, name in enumerate(self.terms)
            if term not in {*self._space.terms, *self._space.always}
        ]:
            notes.append(f"In no model, as adding nothing in these rows: {listing(idle)}.")
        data = {
            "formula": self.formula,
            "inclusion": self.inclusion.to_dict(),
            "models": self.models().to_dict("records"),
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

    def data_files(self) -> Mapping[str, str]:
        return self.provenance.files

    def _account(self, description: Description, data: Any) -> Account:
        return account_of_selection(self)

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        from conjugant.regression.choosing.plots import plot_inclusion, plot_models

        return {"inclusion": plot_inclusion, "models": plot_models}
