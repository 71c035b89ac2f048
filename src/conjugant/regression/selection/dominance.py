"""Terms whose effects dwarf the noise. They inflate a g-prior's g, and so hide real effects beside them."""

import numpy as np

from conjugant.regression.selection.candidates import CandidateTerms
from conjugant.regression.selection.models import Explored, measure
from conjugant.regression.selection.scores import LEAST_SHARE
from conjugant.support.arrays import Booleans, Floats

# A term is dominant when each of its columns explains this many times what the model leaves as noise.
# About there, keeping it in stops changing the other terms' odds, so the switch makes no jump.
_DOMINANCE = 4
# Keeping several rivals in costs precision, so that waits until they hide much more.
_RIVALS_DOMINANCE = 12
CERTAIN = 0.99
_MODELS = 256


def dominant_terms(explored: Explored) -> list[int]:
    """Return the optional terms that dominate as a set, if there is anything left for them to hide.

    Where the data cannot tell which of some rivals it is that dominates, as with near copies, all count.
    """
    space, doubtful = explored.space, explored.inclusion <= CERTAIN
    if not doubtful.any() or space.least_share * (1 + _DOMINANCE) > 1:
        return []
    best = explored.models(np.array([explored.probabilities.argmax()]))[0] > 0
    dominant = _dominant_in(space, best, _DOMINANCE)
    if (dominant & doubtful).any():
        dominant = (dominant & ~doubtful) | _with_rivals(explored, best)
    if dominant.any() and len(others := np.flatnonzero(~doubtful & ~dominant)):
        # A certain term that alone does half of the set's work belongs to it, whichever was dropped first.
        explained = 1 - _shares(space, np.vstack([dominant, np.arange(len(best)) == others[:, None]]))
        dominant[others] = 2 * explained[1:] > explained[0]
    return list(np.flatnonzero(dominant))


def _with_rivals(explored: Explored, best: Booleans) -> Booleans:
    """Return the terms (T,) that dominate the `best` model, and those that replace them in likely others."""
    space = explored.space
    if not (dominant := _dominant_in(space, best, _RIVALS_DOMINANCE)).any():
        return dominant
    models, weights = explored.representatives(_MODELS)
    present = models > 0
    shares = _shares(space, present)
    while True:
        # A model that fits far better than its part of the set does is leaning on a rival.
        leaning = weights * (_shares(space, present & dominant) > (1 + _DOMINANCE) * shares)
        rivals = _dominant_in(space, present[leaning.argmax()], _DOMINANCE) & ~dominant
        if leaning.sum() <= 1 - CERTAIN or not rivals.any():
            break
        dominant |= rivals
    # Among few rows, the best model can fit that closely by chance.
    return dominant if weights @ present[:, dominant].any(axis=1) > CERTAIN else np.zeros_like(best)


def _shares(space: CandidateTerms, models: Booleans) -> Floats:
    return np.maximum(measure(space, models.astype(np.uint8))[1], LEAST_SHARE)


def _dominant_in(space: CandidateTerms, model: Booleans, dominance: float) -> Booleans:
    """Return what is left of a `model` (T,) once its weakest terms have been dropped, one at a time.

    Correlated strong terms cover for each other, so none looks strong when it alone is left out.
    """
    (noise,) = (share,) = _shares(space, model[None])
    widths, left = np.diff(space.starts), model.copy()
    while len(present := np.flatnonzero(left)):
        if 1 - share < dominance * noise:
            return np.zeros_like(left)
        shares = _shares(space, left & (np.arange(len(left)) != present[:, None]))
        losses = (shares - share) / widths[present]
        if losses.min() > dominance * noise:
            break
        left[present[losses.argmin()]], share = False, shares[losses.argmin()]
    return left
