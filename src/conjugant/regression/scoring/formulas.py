"""Each row's predictive distribution given all the other rows, in closed form."""

from typing import Any

import numpy as np
from scipy import special

from conjugant.distributions import Distribution, Mixture, StudentT
from conjugant.linalg import squared_norms
from conjugant.regression.posteriors.linear import LinearPosterior
from conjugant.regression.posteriors.mixture import Columns, MixturePosterior
from conjugant.regression.posteriors.mixture.posterior import by_node
from conjugant.regression.posteriors.row_products import Projection
from conjugant.regression.statistics import Cases
from conjugant.support.arrays import EPSILON, Floats, rows_of

# A difference this small, as a share of its terms, has lost over half of its digits.
FRAGILE = 1e-9
# Past this share of a row's reweighted lattice at either end, its posterior has moved off the lattice.
_SPILL = 1e-10
# A row that accounts for all but this share of the residual leaves the others fitted exactly.
_EXACT = 1e-14


def observed_columns(cases: Cases) -> Columns:
    """Return the scores that come from the rows alone."""
    columns = {"observed": np.array(cases.response, float)}
    if cases.subtracted is not None:
        columns["offset"] = cases.subtracted
    if cases.clean.frequencies is not None:
        columns["frequency"] = cases.clean.frequencies.copy()
    return columns


def scores_of(error: Any, tails: bool) -> Columns:
    """Return rows' scores, given the distribution of each one's `error`: prediction less response."""
    scores = {"error": error.mean(), "sd": error.std(), "log_density": error.logpdf(0.0)}
    return scores | dict(zip(("below", "above"), error.tails(0.0), strict=True)) if tails else scores


def conjugate(
    posterior: LinearPosterior, block: Projection, precision: Any, may_be_alone: bool, tails: bool
) -> Columns:
    """Return the scores of a block of the fit's rows, whose locations are fitted values less responses.

    `leverage` is each row's pull on its own fitted value. `doubtful` marks rows that this calculation cannot
    settle. With `may_be_alone`, a leverage of 1 is taken for a row that is alone in its level.
    """
    leverage = precision * block.leverage
    rest = 1 - leverage
    if may_be_alone:
        rest[rest < FRAGILE] = np.nan
    error, df, variance = block.location / rest, posterior.df, posterior.scale**2
    if not posterior.known_noise:
        variance = np.maximum(df * variance - precision * block.location * error, 0) / (df - 1)
    doubtful = (rest < FRAGILE) | (variance < FRAGILE * posterior.scale**2)
    scores = scores_of(StudentT(error, np.sqrt(variance / (precision * rest)), df - 1), tails)
    return scores | {"leverage": leverage, "doubtful": doubtful}


def _at_nodes(
    posterior: MixturePosterior, nodes: Floats, combined: Floats, precision: Any
) -> tuple[tuple[Any, Any, Any], Floats]:
    """Return the error's parameters (n, K) at each log λ, and 1 less the leverage there.

    Each quantity is what least squares leaves plus what the prior adds. With as many columns as rows the
    first is zero and the second tiny, which a subtraction from the fitted values could not resolve.
    """
    spectrum, precision = posterior.spectrum, np.reshape(precision, (-1, 1))
    retained, root = spectrum.retained(nodes), np.sqrt(precision)
    left = combined[:, posterior.seen] / spectrum.singular
    left *= root
    rest = 1 - precision * squared_norms(combined[:, posterior.flat])[:, None] - squared_norms(left)[:, None]
    shrunk = spectrum.response - spectrum.singular * posterior.average
    gap = np.where(rest < FRAGILE, 0, -root * combined[:, :1] - (left @ shrunk)[:, None])
    rest = np.where(rest < FRAGILE, 0, rest)
    more_rest, more_gap = by_node(left**2, retained), by_node(left, retained * spectrum.response)
    whole_rest, df = rest + more_rest, posterior.component_df - 1
    variance = np.exp(-nodes)
    if not posterior.hyperprior.is_noise:
        # The misfit without the row, times `whole_rest`, expanded in the same two parts.
        square, more_square = spectrum.residual_square, retained @ spectrum.response**2
        least = np.where(gap**2 < (1 - _EXACT) * square * rest, square * rest - gap**2, 0)
        added = square * more_rest + more_square * whole_rest - (2 * gap + more_gap) * more_gap
        variance = (least + np.maximum(added, EPSILON * more_square * whole_rest)) / (whole_rest * df)
    location, scale = -(gap + more_gap) / (root * whole_rest), np.sqrt(variance / (precision * whole_rest))
    return (location, scale, df), whole_rest


def mixed(posterior: MixturePosterior, combined: Floats, precision: Any, tails: bool) -> Columns:
    """Return the scores that `conjugate` gives, for a mixture.

    Leaving a row out divides each node's weight by the density that the row had there.
    """

    def evaluate(rule: MixturePosterior, rows: Any) -> Columns:
        lattice = rule.lattice
        parameters, rest = _at_nodes(rule, lattice.nodes, combined[rows], rows_of(precision, rows))
        weights = special.softmax(np.log(lattice.weights) - StudentT(*parameters).logpdf(0.0), axis=1)
        # A row that alone identifies a flat coefficient has no prediction at any node.
        weights[rest.max(axis=1) < FRAGILE] = np.nan
        spilled = (weights[:, [0, -1]].max(axis=1) > _SPILL) & bool(lattice.step)
        scores = scores_of(Mixture(StudentT, weights, *parameters, lattice=bool(lattice.step)), tails)
        return scores | {"leverage": 1 - rest @ lattice.weights, "doubtful": spilled}

    return posterior.refine(
        len(combined), evaluate, lambda scores: {"error": scores["sd"], "sd": scores["sd"], "log_density": 1}
    )


def widened(posterior: MixturePosterior, combined: Floats, precision: float) -> tuple[Distribution, float]:
    """Return the error of one row (1, ...) and its log density, from a lattice laid out without that row.

    The row lies far in the error's tail, so its density is found as a ratio of the two lattices' integrals.
    """

    def parameters(nodes: Floats) -> tuple[Any, Any, Any]:
        return _at_nodes(posterior, nodes, combined, precision)[0]

    def log_weight(nodes: Floats) -> Floats:
        values = (
            posterior.hyperprior.log_weight(posterior.spectrum, nodes)
            - StudentT(*parameters(nodes)).logpdf(0.0)[0]
        )
        return np.where(np.isfinite(values), values, -np.inf)

    lattice = posterior.hyperprior.lattice(log_weight)
    error = Mixture(StudentT, lattice.weights, *parameters(lattice.nodes), lattice=True)
    return error, posterior.lattice.log_integral - lattice.log_integral
