"""Expressions in a multilevel fit, which may name its spreads and its levels' effects."""

import re
from dataclasses import replace

import numpy as np

from conjugant.expressions import Node
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.scope import CoefficientScope
from conjugant.regression.terms.layout import INTERCEPT
from conjugant.regression.views.multilevel_description import level_names, levels_of
from conjugant.support.arrays import Floats


class LevelScope(CoefficientScope):
    """A level's effects are named as a factor's coefficients are: `g[a]` for the intercept, and `x:g[a]`."""

    def __init__(self, fit: Regression, posterior: SampledPosterior) -> None:
        super().__init__(fit.layout, posterior)
        self._fit, self._sampled = fit, posterior

    def parse(self, text: str) -> Node:
        if not isinstance(text, str):
            return super().parse(text)
        posterior = self._sampled
        # Levels are too many to list, so only those in the text are named.
        if effects := self._effects_in(text):
            draws = replace(posterior.draws, extras={**posterior.draws.extras, **effects})
            posterior = SampledPosterior(
                posterior.problem, posterior.structure, (draws, posterior.convergence)
            )
        super().__init__(self._fit.layout, posterior)
        for name in posterior.structure.spread_names:
            for spelling in (name, re.sub(r"^corr\((.+), (.+) \|", r"corr(\2, \1 |", name)):
                pattern = r"\s*".join(map(re.escape, re.findall(r"\w+|\S", spelling)))
                text = re.sub(pattern, name.replace("\\", r"\\"), text) if spelling[:2] in text else text
        return super().parse(text)

    def _effects_in(self, text: str) -> dict[str, Floats]:
        """Return the draws (S,) of all the effects of every level that the text mentions."""
        posterior, named = self._sampled, dict[str, Floats]()
        for number, effects in enumerate(posterior.structure.effects):
            labels = level_names(levels_of(self._fit, number)) if f"{effects.grouping}[" in text else []
            for code, label in enumerate(labels):
                if (level := f"{effects.grouping}[{label}]") in text:
                    names = (level if name == INTERCEPT else f"{name}:{level}" for name in effects.names)
                    named |= dict(zip(names, posterior.level_draws(number, np.array([code]))[0], strict=True))
        return {name: draws for name, draws in named.items() if name not in self._fit.layout.positions}
