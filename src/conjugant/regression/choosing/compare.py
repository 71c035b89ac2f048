"""Bayes factors, model probabilities and leave-one-out scores for fits to the same rows."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from conjugant.arrays import Floats
from conjugant.design.variables import without_standardising
from conjugant.errors import InputError, UndefinedError, counted, listing, warn
from conjugant.fit import Fit
from conjugant.priors import Reference, Semiconjugate, ZellnerSiow
from conjugant.regression.array_fit import ArrayFit
from conjugant.regression.fit import RegressionFit
from conjugant.regression.mixture import log_marginal
from conjugant.regression.mixture.solve import stated_coefficients
from conjugant.tables import open_source

if TYPE_CHECKING:
    from conjugant.regression.choosing.comparison import Comparison

# Statistics of the same rows agree to this share of a column's spread, however the rows were batched.
_SAME = 1e-9


def compare(fits: Mapping[Any, Fit] | Sequence[Fit], data: Any = None, y: Any = None) -> "Comparison":
    """A frame by name: `log_bayes_factor` against the best, and `probability` from equal prior odds.

    With the fits' `data` (or `X, y`, or a mapping of `X` by name and `y`) it also has the leave-one-out
    `elpd`, its `elpd_se`, and `elpd_difference` from the best with its own standard error. Fits under the
    reference prior are compared by Zellner and Siow's, and terms that all the fits share keep a flat prior.
    """
    from conjugant.regression.choosing.comparison import Comparison

    named = _named(fits)
    _require_same_rows(named)
    try:
        evidence, priors, notes = _evidence(list(named.values()))
    except UndefinedError as error:
        if data is None:
            raise UndefinedError(f"{error} Or pass data, to compare them by leave-one-out.") from None
        warn(f"{error} Their Bayes factors are NaN.")
        evidence, priors, notes = (
            np.full(len(named), np.nan),
            [fit.prior for fit in named.values()],
            [str(error)],
        )
    columns: dict[str, Any] = {
        "log_bayes_factor": evidence - evidence.max(),
        "probability": special.softmax(evidence),
    }
    if data is not None:
        columns |= _left_out_scores(named, data, y, notes)
    return Comparison.of({**columns, "prior": [repr(each) for each in priors]}, named, notes)


def _named(fits: Any) -> dict[str, RegressionFit]:
    listed = (
        list(fits.values()) if isinstance(fits, Mapping) else list(fits) if isinstance(fits, Sequence) else []
    )
    if len(listed) < 2 or not all(isinstance(fit, RegressionFit) for fit in listed):
        raise InputError(
            "compare takes two or more plain regressions by name, as in {'line': fit, 'curve': other}."
        )
    named = dict(fits) if isinstance(fits, Mapping) else {fit.formula: fit for fit in listed}
    if len(named) < len(listed):
        raise InputError("Some of the fits have the same formula, so give them names: {'first': fit, ...}.")
    return named


def _signatures(fit: RegressionFit) -> Floats:
    """Each column's mean, spread, and product with the response (p + 1, 3), in units that compare."""
    moments = fit.problem.moments
    products = moments.factor.T @ moments.factor[:, -1] / (moments.spread[-1] or 1)
    return np.column_stack([moments.mean * np.sqrt(moments.weight), moments.spread, products])


def _alike(first: Floats, second: Floats) -> Any:
    allowed = _SAME * first[..., 1:2] + 1e-14 * np.abs(first[..., :1])
    return (np.abs(first - second) <= allowed).all(axis=-1)


def _require_same_rows(fits: Mapping[str, RegressionFit]) -> None:
    (name, first), *others = fits.items()
    for other_name, other in others:
        pair, response = f"{name!r} and {other_name!r}", first.design.response
        if response.node != other.design.response.node and not any(
            isinstance(each, ArrayFit) for each in (first, other)
        ):
            raise InputError(
                f"{pair} have different responses, {response.name} and {other.design.response.name}, so "
                "their densities cannot be compared."
            )
        if not np.isclose(first.statistics.count, other.statistics.count, rtol=1e-12, atol=0):
            lost = dict.fromkeys(first.provenance.incomplete + other.provenance.incomplete)
            cause = (
                f" Rows with missing {listing(list(lost))} were dropped: drop them before fitting any."
                * bool(lost)
            )
            raise InputError(
                f"{pair} were fitted to different rows, {first.rows:,} and {other.rows:,} of them.{cause}"
            )
        weights = [
            (float(each.problem.moments.weight), each.statistics.log_precision) for each in (first, other)
        ]
        if not np.allclose(weights[0], weights[1], rtol=_SAME, atol=_SAME * first.statistics.count):
            raise InputError(f"{pair} weight their rows differently, so they cannot be compared.")
        columns = [
            dict(zip([*each.names[each.design.intercept :], None], _signatures(each), strict=True))
            for each in (first, other)
        ]
        by_name = not isinstance(first, ArrayFit) and not isinstance(other, ArrayFit)
        plain = [each for each in first.design.kinds if by_name and each in columns[0] and each in columns[1]]
        if not all(_alike(columns[0][each], columns[1][each]) for each in [None, *plain]):
            raise InputError(
                f"{pair} were fitted to different rows: there are as many, but their values differ."
            )


def _evidence(fits: list[RegressionFit]) -> tuple[Floats, list[Any], list[str]]:
    """Each fit's log evidence up to one constant, the priors that it is under, and notes on the method."""
    proper = [fit.posterior.log_evidence is not None for fit in fits]
    if all(proper):
        return np.array([fit.log_evidence for fit in fits]), [fit.prior for fit in fits], []
    if any(proper):
        raise UndefinedError(
            "Some of these priors are proper and some are partly flat, so their odds are undefined. Fit "
            "all under one kind."
        )
    directions = [_directions(fit, fits[0]) for fit in fits]
    shared = [key for key in directions[0] if all(key in each for each in directions)]
    constant = "constant" in shared
    if not constant and any("constant" in each for each in directions):
        raise UndefinedError(
            "A flat intercept in only some fits leaves their odds undefined. Give all an intercept, or "
            "proper priors."
        )
    priors: list[Any] = [ZellnerSiow() if isinstance(fit.prior, Reference) else fit.prior for fit in fits]
    flats = [
        np.column_stack([np.zeros((len(fit.names), 0)), *(each[key] for key in shared)])
        for fit, each in zip(fits, directions, strict=True)
    ]

    if any(isinstance(prior, Semiconjugate) for prior in priors):
        flats = _flat_by_belief(fits)
    elif (
        all(flat.shape[1] == len(flat) for flat in flats) or flats[0].shape[1] > fits[0].statistics.count - 3
    ):
        # The fits differ in their priors alone, or flat shared terms would leave no rows to judge by.
        flats = [flat[:, : int(constant)] for flat in flats]
    notes = []
    if any(isinstance(fit.prior, Reference) for fit in fits):
        notes.append(
            "The reference prior has no evidence, so Bayes factors for it use the Zellner-Siow prior."
        )
    if flats[0].shape[1] > constant:
        notes.append(f"The fits share {counted(flats[0].shape[1], 'coefficient')}, whose prior stays flat.")
    evidence = [
        log_marginal(prior, fit.problem, flat) for prior, fit, flat in zip(priors, fits, flats, strict=True)
    ]
    return np.array(evidence), priors, notes


def _directions(fit: RegressionFit, first: RegressionFit) -> dict[Hashable, Floats]:
    """Directions (p, k) among a fit's coefficients, under keys that mean the same span in every fit."""
    design, layout, constant = fit.design, fit.layout, fit.problem.frame.constant
    found: dict[Hashable, Floats] = {"constant": constant[:, None]} if constant.any() else {}
    axes = np.eye(len(layout.names))
    if isinstance(fit, ArrayFit) or isinstance(first, ArrayFit):
        # Names such as x0 mean nothing across matrices, so columns are known by their statistics.
        known = _signatures(first)[:-1]
        for column, signature in enumerate(_signatures(fit)[:-1], design.intercept):
            if signature[1] and len(matches := np.flatnonzero(_alike(known, signature))):
                found[int(matches[0])] = axes[:, [column]]
        return found
    for term, indexes in enumerate(design.terms):
        own, variables = axes[:, layout.terms == term], [design.variables[index] for index in indexes]
        key: Any = frozenset(each.node for each in variables)
        if len(variables) > 1 or variables[0].factor or not constant.any():
            # Beside a constant, a factor spans the same with or without its reference level.
            found[key, own.shape[1] - int(constant @ own.sum(axis=1) > 0)] = own[
                :, int(constant @ own.sum(axis=1) > 0) :
            ]
            continue
        # x is part of poly(x, 3) and of spline(x, 5), and a dominant slope must be flat in all of them.
        basis, argument = variables[0].basis, without_standardising(variables[0].argument)
        powers = [np.ones(1)] if basis is None else basis.powers()
        found |= {(argument, degree): own @ each[:, None] for degree, each in enumerate(powers)}
        if len(powers) < own.shape[1]:
            found[key] = own[:, : own.shape[1] - len(powers)]
    return found


def _flat_by_belief(fits: list[RegressionFit]) -> list[Floats]:
    """`Semiconjugate.on` fixes what is flat: every coefficient that it does not name."""
    unnamed = {
        frozenset(fit.names) - {fit.names[index] for index in stated_coefficients(fit.prior, fit.names)}
        for fit in fits
        if isinstance(fit.prior, Semiconjugate)
    }
    flat = unnamed.pop()
    noises = {bool(getattr(fit.prior, "rate", 0)) for fit in fits}
    if unnamed or len(noises) > 1 or not all(flat <= set(fit.names) for fit in fits):
        raise UndefinedError(
            "These fits leave different things flat, so their odds are undefined. State a belief about "
            "each coefficient that they do not share."
        )
    return [np.eye(len(fit.names))[:, [name in flat for name in fit.names]] for fit in fits]


def _left_out_scores(
    fits: Mapping[str, RegressionFit], data: Any, y: Any, notes: list[str]
) -> dict[str, Any]:
    source = open_source(data) if y is None and not isinstance(data, tuple | np.ndarray) else data
    each_its_own = y is not None and isinstance(data, Mapping)
    scores = [fit.loo(data[name] if each_its_own else source, y) for name, fit in fits.items()]
    densities = np.array([each["log_density"] for each in scores])
    if (lost := np.isnan(densities).any(axis=0)).any():
        notes.append(
            f"elpd leaves out {counted(lost.sum(), 'row')} that some fit cannot predict from the others."
        )
        densities[:, lost] = np.nan
    elpd, error = np.transpose([scores[0].total(each) for each in densities])
    gap, gap_error = np.transpose([scores[0].total(each - densities[elpd.argmax()]) for each in densities])
    return {"elpd": elpd, "elpd_se": error, "elpd_difference": gap, "elpd_difference_se": gap_error}
