"""`select`: from a formula and data to the posterior over its models."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from conjugant import limits
from conjugant.design import Missing, Weighting, design_for
from conjugant.distributions.sampling import Sampling
from conjugant.errors import DataError, InputError, PriorError, warn
from conjugant.priors import Reference, ZellnerSiow
from conjugant.priors.learned import GFamily
from conjugant.randomness import Seed
from conjugant.regression.choosing.enumeration import MOST_ENUMERATED, enumerate_all
from conjugant.regression.choosing.models import Explored, measure
from conjugant.regression.choosing.scores import LEAST_SHARE, Scores
from conjugant.regression.choosing.search import search_among
from conjugant.regression.choosing.selection import Selection
from conjugant.regression.choosing.space import Space, named_terms
from conjugant.regression.fit import RegressionFit
from conjugant.regression.statistics import gather
from conjugant.tables import Data, open_source

Method: TypeAlias = Literal["enumerate", "search"]

# A term is dominant when leaving it out of the best model multiplies the residual sum of squares by this.
_DOMINANCE = 20
_CERTAIN = 0.99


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
    method: Method | None = None,
    draws: int | None = None,
    chains: int | None = None,
    rng: Seed = None,
) -> Selection:
    """Weigh every subset of a formula's terms, from one pass over the data.

    A factor or a basis enters whole, and an interaction only with its parts. `always` names terms that stay
    in, with a flat prior. With `prior` unset it is `ZellnerSiow()`, and a term that dwarfs the others joins
    those. The beta-binomial `model_prior` makes every number of terms equally likely, and "uniform" every
    model. Up to 25 terms are enumerated; more are searched by 4 `chains` of `draws` sweeps, which run on
    until they agree if `draws` is unset.
    """
    chosen = ZellnerSiow() if prior is None else prior
    if not isinstance(chosen, GFamily):
        raise PriorError(f"select takes the prior ZellnerSiow(), HyperG() or GPrior(), not {prior!r}.")
    if method not in (None, "enumerate", "search"):
        raise InputError(f"method must be 'enumerate' or 'search', not {method!r}.")
    if model_prior not in ("beta-binomial", "uniform"):
        raise InputError(f"model_prior must be 'beta-binomial' or 'uniform', not {model_prior!r}.")
    sampling = Sampling().with_options(draws, chains, rng)
    weighting, source = Weighting(weights, frequencies, missing), open_source(data)
    design = design_for(formula, source, weighting)
    kept = named_terms(design, always)
    statistics, provenance = gather(design, source, weighting, again=False)
    whole = RegressionFit(design, Reference(), statistics, provenance, weighting.habit())
    provenance.warn_of_dropped()

    space, dominant = Space.of(whole, kept), list[int]()
    if whole.posterior.scale == 0 and not chosen.fixed(whole.rows):
        raise DataError(
            f"Some of the terms fit the response exactly, so the odds under {chosen} are infinite."
        )
    while True:
        explored = _explore(Scores(chosen, statistics.count, space), model_prior, method, sampling)
        found = _dominant(explored)
        # One that has a rival, such as a near copy, cannot be put in every model.
        certain = [space.terms[term] for term in found if explored.inclusion[term] > _CERTAIN]
        if prior is not None or not certain or space.df - np.diff(space.starts)[found].sum() < 3:
            break
        try:
            space = Space.of(whole, kept + dominant + certain)
        except InputError:
            # The other terms add nothing to these, so there is nothing to hide.
            found = []
            break
        dominant += certain
    names = [design.term_name(term) for term in dominant + [space.terms[each] for each in found]]
    selection = Selection(whole, model_prior, explored, names)
    if cautions := selection.cautions():
        warn(" ".join(cautions))
    return selection


def _explore(scores: Scores, model_prior: str, method: Method | None, sampling: Sampling) -> Explored:
    terms, log_priors = len(scores.space.terms), scores.space.log_priors(model_prior)
    if method == "search" or (method is None and terms > MOST_ENUMERATED):
        return search_among(scores, log_priors, sampling)
    limits.enforce(terms, MOST_ENUMERATED + 3, "The number of terms to enumerate")
    return enumerate_all(scores, log_priors)


def _dominant(explored: Explored) -> list[int]:
    """The optional terms that inflate g enough to hide real effects, if there is anything left to hide."""
    if (explored.inclusion > _CERTAIN).all():
        return []
    best = explored.models(np.array([explored.probabilities.argmax()]))
    present = np.flatnonzero(best[0])
    trials = np.vstack([best, best * (np.arange(best.size) != present[:, None])])
    shares = np.maximum(measure(explored.space, trials)[1], LEAST_SHARE)
    return list(present[shares[1:] > _DOMINANCE * shares[0]])
