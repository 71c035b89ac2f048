"""`select`: from a formula and data to the posterior over its models."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from conjugant.errors import DataError, InputError, PriorError, warn
from conjugant.mcmc import Sampling
from conjugant.priors import Reference, ZellnerSiow
from conjugant.priors.learned import GFamily
from conjugant.regression.model import Model
from conjugant.regression.posteriors import Condition
from conjugant.regression.public import RegressionFit
from conjugant.regression.selection.candidates import CandidateTerms, named_terms
from conjugant.regression.selection.dominance import CERTAIN, dominant_terms
from conjugant.regression.selection.enumeration import MOST_ENUMERATED, enumerate_all
from conjugant.regression.selection.models import Explored
from conjugant.regression.selection.result import Selection
from conjugant.regression.selection.scores import Scores
from conjugant.regression.selection.search import search_among
from conjugant.regression.statistics import gather
from conjugant.regression.terms import design_for
from conjugant.regression.terms.formula import require_formula
from conjugant.rows.weighting import Missing, Weighting
from conjugant.support import limits
from conjugant.support.randomness import Seed
from conjugant.tables import Data, open_source

Method: TypeAlias = Literal["enumerate", "search"]


def select(
    formula: str,
    data: Data,
    *,
    prior: GFamily | None = None,
    model_prior: Literal["beta-binomial", "uniform"] = "beta-binomial",
    always: str | Sequence[str] = (),
    fix_dominant: bool = True,
    weights: Any = None,
    frequencies: Any = None,
    missing: Missing = "drop",
    method: Method | None = None,
    draws: int | None = None,
    chains: int | None = None,
    rng: Seed = None,
) -> Selection:
    """Weigh every subset of a formula's terms, from one pass over the data.

    A factor or a basis enters whole, and an interaction only with its parts. `always` names terms that stay
    in, with a flat prior. Terms that dwarf the noise join those, unless `fix_dominant` is false. `prior` is
    `ZellnerSiow()` if unset. The beta-binomial `model_prior` makes every number of terms equally likely,
    and "uniform" every model. Up to 25 terms are enumerated; more are searched by 4 `chains` of `draws`
    sweeps, which run on until they agree if `draws` is unset.
    """
    chosen = ZellnerSiow() if prior is None else prior
    if not isinstance(chosen, GFamily):
        raise PriorError(f"select takes the prior ZellnerSiow(), HyperG() or GPrior(), not {prior!r}.")
    if method not in (None, "enumerate", "search"):
        raise InputError(f"method must be 'enumerate' or 'search', not {method!r}.")
    if model_prior not in ("beta-binomial", "uniform"):
        raise InputError(f"model_prior must be 'beta-binomial' or 'uniform', not {model_prior!r}.")
    if not isinstance(fix_dominant, bool | np.bool_):
        raise InputError(f"fix_dominant must be True or False, not {fix_dominant!r}.")
    require_formula(formula)
    sampling = Sampling().with_options(draws, chains, rng)
    weighting, source = Weighting(weights, frequencies, missing), open_source(data)
    design = design_for(formula, source, weighting)
    kept = named_terms(design, always)
    model = Model(design, Reference(), weighting.habit(), dense=True)
    statistics, provenance = gather(model, source, weighting, again=False)
    whole = RegressionFit(model, statistics, provenance)
    provenance.warn_of_dropped()

    space, dominant, rivals = CandidateTerms.of(whole, kept), list[int](), dict[int, float]()
    if whole.posterior.condition == Condition.PERFECT and not chosen.fixed(whole.rows):
        raise DataError(
            f"Some of the terms fit the response exactly, so the odds under {chosen} are infinite."
        )
    while True:
        explored = _explore(Scores(chosen, statistics.count, space), model_prior, method, sampling)
        optional = dominant_terms(explored)
        terms = [space.terms[term] for term in optional]
        if not fix_dominant or not terms or space.df - np.diff(space.starts)[optional].sum() < 3:
            break
        try:
            space = CandidateTerms.of(whole, kept + dominant + terms)
        except InputError:
            # The other terms add nothing to these, so there is nothing to hide.
            terms = []
            break
        dominant += terms
        chances = zip(terms, explored.inclusion[optional], strict=True)
        rivals |= {term: chance for term, chance in chances if chance <= CERTAIN}
    selection = Selection(whole, model_prior, explored, sorted(dominant + terms), rivals)
    if cautions := selection.cautions():
        warn(" ".join(cautions))
    return selection


def _explore(scores: Scores, model_prior: str, method: Method | None, sampling: Sampling) -> Explored:
    terms, log_priors = len(scores.space.terms), scores.space.log_priors(model_prior)
    if method == "search" or (method is None and terms > MOST_ENUMERATED):
        return search_among(scores, log_priors, sampling)
    limits.enforce(terms, MOST_ENUMERATED + 3, "The number of terms to enumerate")
    return enumerate_all(scores, log_priors)
