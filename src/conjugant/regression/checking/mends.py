"""The calls that mend a fit, as Python code in which `data`, or `X` and `y`, are its rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from conjugant.expressions import unparse
from conjugant.priors import Reference
from conjugant.regression.call import regress_call
from conjugant.regression.fit import Regression

_SPLINE_DF = 6


@dataclass(frozen=True)
class Mends:
    """Calls that each change one thing about a `fit`. Predictors go by their variables' names."""

    fit: Regression

    @property
    def takes_sandwich(self) -> bool:
        """Whether `cluster=` and `robust=True` are open to it."""
        return not self.fit.model.is_multilevel

    def with_options(self, **options: Any) -> str:
        """Return the call with other options, and with the default prior, which they need."""
        return self._call(prior=None, **options)

    def with_term(self, term: str) -> str:
        """Return the call with one more term."""
        return self._call(f"{self.fit.formula} + {term}")

    def with_product(self, first: str, second: str) -> str:
        """Return the call with the product of two predictors."""
        if not self.fit.model.is_matrix:
            return self.with_term(f"{self._spelled(first)}:{self._spelled(second)}")
        names = [variable.name for variable in self.fit.design.variables]
        product = f"np.asarray(X)[:, {[names.index(first), names.index(second)]}].prod(axis=1)"
        return self._call(data=f"np.column_stack([X, {product}]), y")

    def with_curve(self, name: str, distinct: int) -> str:
        """Return the call with a freer curve in a predictor that has so many `distinct` values."""
        if self.fit.model.is_matrix:
            return self.with_product(name, name)
        variable = next(variable for variable in self.fit.design.variables if variable.name == name)
        df, argument = max(_SPLINE_DF, 2 * variable.width), unparse(variable.argument)
        curve = (
            f"spline({argument}, {df})" if distinct > 2 * df else f"poly({argument}, {min(distinct - 1, df)})"
        )
        lone_term = rf"(?<=[~+])\s*{re.escape(self._spelled(name))}\s*(?=\+|$)"
        formula, count = re.subn(lone_term, lambda _: f" {curve} ", self.fit.formula, count=1)
        return self._call(formula.strip() if count else f"{formula} - {self._spelled(name)} + {curve}")

    def with_logarithm(self) -> str:
        """Return the call for the logarithm of the response."""
        if self.fit.model.is_matrix:
            return self._call(data="X, np.log(y)")
        return self._call(
            f"log({unparse(self.fit.design.response.node)}) ~{self.fit.formula.partition('~')[2]}"
        )

    def in_stretches(self, rows: int) -> str:
        """Return the call in which each stretch of so many `rows` is a cluster."""
        if self.fit.model.is_matrix:
            return (
                f"{self.with_options(cluster=None, robust=None)[:-1]}, cluster=np.arange(len(y)) // {rows})"
            )
        data = f"data.assign(stretch=np.arange(len(data)) // {rows})"
        if not self.takes_sandwich:
            return self._call(f"{self.fit.formula} + (1 | stretch)", data)
        return self.with_options(data=data, cluster="stretch", robust=None)

    def without(self, positions: Sequence[int], labels: Sequence[Any]) -> str:
        """Return the call without some rows, which have these places and these `labels` in the index."""
        if self.fit.model.is_matrix:
            return self._call(data=f"np.delete(X, {positions}, 0), np.delete(y, {positions})")
        is_plain = all(isinstance(label, int | str) for label in labels)
        return self._call(data=f"data.drop({labels if is_plain else f'data.index[{positions}]'})")

    def with_other_prior(self) -> str | None:
        """Return the call with the default prior, unless it has that."""
        return None if isinstance(self.fit.prior, Reference) else self.with_options()

    def term_of(self, coefficient: str) -> str:
        """Return the term that a coefficient belongs to, as a formula would write it."""
        design, layout = self.fit.design, self.fit.layout
        variables = design.terms[layout.owners[layout.positions[coefficient]]]
        return ":".join(design.variables[number].spelled for number in variables)

    def _call(self, formula: str | None = None, data: str | None = None, **options: Any) -> str:
        prior = None if isinstance(self.fit.prior, Reference) else self.fit.prior
        return regress_call(self.fit, formula, data, **{"prior": prior, **options})

    def _spelled(self, name: str) -> str:
        return next(variable.spelled for variable in self.fit.design.variables if variable.name == name)
