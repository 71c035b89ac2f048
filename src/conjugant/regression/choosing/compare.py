"""Bayes factors, model probabilities and leave-one-out scores for fits to the same rows."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from conjugant.arrays import Floats
from conjugant.errors import InputError, UndefinedError, counted, listing, warn
from conjugant.fit import Fit
from conjugant.priors import Reference, ZellnerSiow
from conjugant.regression.array_fit import ArrayFit
from conjugant.regression.choosing.shared import SAME, alike, shared_directions, signatures
from conjugant.regression.fit import RegressionFit
from conjugant.regression.mixture import log_marginal
from conjugant.tables import open_source

if TYPE_CHECKING:
    from conjugant.regression.choosing.comparison import Comparison

# A change this large in a log Bayes factor can reverse a conclusion.
_DISTORTION = 2.0
# A fit is out of the running with this many times the best one's sum of squares, and this log Bayes factor.
_WORSE, _DECISIVE = 3.0, 7.0


def compare(
    fits: Mapping[Any, Fit] | Sequence[Fit],
    data: Any = None,
    y: Any = None,
    *,
    weights: Any = None,
    frequencies: Any = None,
) -> "Comparison":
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
        evidence = np.full(len(named), np.nan)
        priors = [fit.prior for fit in named.values()]
        notes = [str(error)]
    evidence = _undistorted(named, evidence, notes)
    columns: dict[str, Any] = {
        "log_bayes_factor": evidence - evidence.max(),
        "probability": special.softmax(evidence),
    }
    if data is not None:
        columns |= _left_out_scores(named, data, y, notes, weights=weights, frequencies=frequencies)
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
        if not np.allclose(weights[0], weights[1], rtol=SAME, atol=SAME * first.statistics.count):
            raise InputError(f"{pair} weight their rows differently, so they cannot be compared.")
        columns = [
            dict(zip([*each.names[each.design.intercept :], None], signatures(each), strict=True))
            for each in (first, other)
        ]
        by_name = not isinstance(first, ArrayFit) and not isinstance(other, ArrayFit)
        plain = [each for each in first.design.kinds if by_name and each in columns[0] and each in columns[1]]
        if not all(alike(columns[0][each], columns[1][each]) for each in [None, *plain]):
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
    priors: list[Any] = [ZellnerSiow() if isinstance(fit.prior, Reference) else fit.prior for fit in fits]
    flats, constant = shared_directions(fits), bool(fits[0].problem.frame.constant.any())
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


def _undistorted(fits: dict[str, RegressionFit], evidence: Floats, notes: list[str]) -> Floats:
    """The evidence, once fits that lack a dominant term have no say in the odds of those that have it.

    Only shared terms are flat, and any other that dwarfs the noise inflates g and so hides real effects.
    """
    residuals = np.array([fit.posterior.solution.residual for fit in fits.values()]) ** 2
    best = evidence.argmax()
    hopeless = (residuals > _WORSE * residuals[best]) & (evidence < evidence[best] - _DECISIVE)
    rest = {name: fit for (name, fit), out in zip(fits.items(), hopeless, strict=True) if not out}
    if not 1 < len(rest) < len(fits):
        return evidence
    own_notes: list[str] = []
    alone = _undistorted(rest, _evidence(list(rest.values()))[0], own_notes)
    changes = alone - evidence[~hopeless]
    if np.ptp(changes) < _DISTORTION:
        return evidence
    notes.append(
        f"A dominant term is missing from {listing([str(name) for name in fits if name not in rest])}. The "
        "odds among the other fits are those that they have alone, so that it hides no effect beside it."
    )
    notes += own_notes
    evidence = evidence.copy()
    evidence[~hopeless] = alone - changes[evidence[~hopeless].argmax()]
    return evidence


def _left_out_scores(
    fits: Mapping[str, RegressionFit], data: Any, y: Any, notes: list[str], **options: Any
) -> dict[str, Any]:
    source = open_source(data) if y is None and not isinstance(data, tuple | np.ndarray) else data
    each_its_own = y is not None and isinstance(data, Mapping)
    if each_its_own and (absent := [name for name in fits if name not in data]):
        raise InputError(f"There is no X for {listing(absent)}.")
    scores = [fit.loo(data[name] if each_its_own else source, y, **options) for name, fit in fits.items()]
    densities = np.array([each["log_density"] for each in scores])
    if (lost := np.isnan(densities).any(axis=0)).any():
        notes.append(
            f"elpd leaves out {counted(lost.sum(), 'row')} that some fit cannot predict from the others."
        )
        densities[:, lost] = np.nan
    elpd, error = np.transpose([scores[0].total(each) for each in densities])
    gap, gap_error = np.transpose([scores[0].total(each - densities[elpd.argmax()]) for each in densities])
    return {"elpd": elpd, "elpd_se": error, "elpd_difference": gap, "elpd_difference_se": gap_error}
