"""The scale of an answer: how the mean response follows from the linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from conjugant.errors import InputError
from conjugant.regression.likelihoods import Likelihood
from conjugant.regression.model import Model
from conjugant.regression.prediction.retransformation import Line, Retransformation
from conjugant.support.arrays import Floats

ScaleName: TypeAlias = Literal["response", "link"]

# Central differences over this step of a logarithm, or of log odds, keep eight digits of both derivatives.
_STEP = 1e-4
_ADVICE = "For the model's own scale, pass scale='link' (--scale link on the command line)."


@dataclass(frozen=True)
class AnswerScale:
    """`mean(eta, variance)` is the mean of the quantity `name`, where the linear predictor is normal.

    That is a `line` on a linear scale. With a `rate` it is a multiple of exp(rate x eta), so that other
    terms cancel in a ratio. With `noise` the variance includes the noise's, which under a logarithm enters
    as exp(`exponent` x noise). `unit` is the change in eta over which the mean bends.
    """

    name: str
    mean: Callable[[Floats, Any], Floats]
    line: Line | None = None
    rate: float | None = None
    noise: bool = False
    unit: float = 1.0
    exponent: float | None = None

    def derivatives(self, eta: Floats, variance: Any, order: int) -> list[Floats]:
        """Return the first derivative of `mean` in eta, and for an `order` of 2 the second too."""
        step = _STEP * self.unit
        above, below = self.mean(eta + step, variance), self.mean(eta - step, variance)
        slope = (above - below) / (2 * step)
        return [slope] if order == 1 else [slope, (above + below - 2 * self.mean(eta, variance)) / step**2]


def scale_of(model: Model, scale: ScaleName) -> AnswerScale:
    """Return the response's scale, or the one on which the model is linear."""
    if scale not in ("response", "link"):
        raise InputError(f"scale must be 'response' or 'link', not {scale!r:.60}.")
    modelled, likelihood = model.design.response, model.likelihood
    if likelihood and likelihood.link != "identity":
        return _linked(model, likelihood, scale)
    if scale == "link":
        return AnswerScale(modelled.name, lambda eta, _: eta, Line())
    undone = Retransformation.of(model, _ADVICE)
    if undone.curve is None:
        return AnswerScale(undone.name, undone.mean, undone.last)
    exponent = undone.first.slope if undone.curve == "exp" else None
    rate, unit = None if undone.last.height else exponent, 1 / abs(undone.first.slope)
    return AnswerScale(undone.name, undone.mean, rate=rate, noise=True, unit=unit, exponent=exponent)


def _linked(model: Model, likelihood: Likelihood, scale: ScaleName) -> AnswerScale:
    design, is_log = model.design, likelihood.link == "log"
    name = f"{design.response.name} = {design.labels[1]}" if design.labels else design.response.name
    if scale == "link":
        return AnswerScale(f"log {'mean' if is_log else 'odds'} of {name}", lambda eta, _: eta, Line())

    def mean(eta: Floats, variance: Any) -> Floats:
        return likelihood.average_mean(eta, variance) if np.ndim(variance) else likelihood.mean(eta)

    return AnswerScale(name if is_log else f"probability of {name}", mean, rate=1.0 if is_log else None)
