"""Make sure that some rows are those that a fit was made from. It keeps none, so sums are compared."""

from typing import NoReturn

import numpy as np

from conjugant.errors import DataError, counted
from conjugant.regression.model import Model
from conjugant.regression.posteriors import Posterior
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.problem import Problem
from conjugant.regression.statistics import CaseSource
from conjugant.regression.statistics.gathering import gather_cases


class OtherRowsError(DataError):
    """The rows given are not the ones that the fit was made from."""


def require_same_sums(posterior: Posterior, model: Model, source: CaseSource) -> None:
    """Reduce the rows again, and compare their cross-products and their levels with the fit's."""
    (statistics, _), problem = gather_cases(model, source), posterior.problem
    _require_count(problem, statistics.count)
    layout = statistics.layout(model.design)
    is_same = layout.names == problem.layout.names and all(
        len(ours) == len(theirs) and ours.codes_of(theirs.labels).max() < len(ours)
        for ours, theirs in zip(problem.layout.groupings, layout.groupings, strict=True)
    )
    if is_same:
        ours, theirs = problem.moments, Problem.of(layout, statistics).moments
        allowed = 1e-7 * ours.spread + ours.rounding()[1:]
        gaps = np.abs(ours.factor.T @ ours.factor - theirs.factor.T @ theirs.factor)
        bounds = np.outer(allowed, ours.spread) + np.outer(ours.spread + allowed, allowed)
        shifts = np.abs(ours.mean - theirs.mean) * ours.weight**0.5
        is_same = bool((gaps <= bounds).all() and (shifts <= allowed).all())
    if not is_same:
        _refuse_other_rows("there are as many, but their values, levels or weights differ")


def require_same_residuals(posterior: LinearPosterior, sums: list[tuple[float, float]]) -> None:
    """Compare the count and the residuals' sum of squares with those that the statistics imply."""
    (count, squares), problem = np.reshape(sums, (-1, 2)).sum(axis=0), posterior.problem
    rounding = np.abs(posterior.solution.coefficients[problem.layout.border]) @ problem.rounding
    allowed = 1e-6 * posterior.residual_norm + rounding + problem.moments.rounding()[-1]
    _require_count(problem, count)
    if not abs(np.sqrt(squares) - posterior.residual_norm) <= allowed:
        _refuse_other_rows("there are as many, but their values or weights differ")


def _require_count(problem: Problem, count: float) -> None:
    if count != problem.count and not np.isclose(count, problem.count, rtol=1e-12):
        _refuse_other_rows(f"it used {counted(float(problem.count), 'row')}, and these are {count:,.12g}")


def _refuse_other_rows(difference: str) -> NoReturn:
    raise OtherRowsError(f"Leave-one-out needs exactly the rows that the fit was made from: {difference}.")
