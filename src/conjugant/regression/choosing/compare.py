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
        evidence, priors, notes = (
            np.full(len(named), np.nan),
            [fit.prior for fit in named.values()],
            [str(error)],
        )
    if caution := _distortion(named, evidence):
        warn(caution)
        notes.append(caution)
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


def _distortion(fits: Mapping[str, RegressionFit], evidence: Floats) -> str | None:
    """A dominant term that only some fits have is not flat, and can hide the difference between the best."""
    if len(fits) < 3 or np.isnan(evidence).any():
        return None
    second, best = np.argsort(evidence)[-2:]
    names = [list(fits)[best], list(fits)[second]]
    together, alone = (
        evidence[best] - evidence[second],
        -np.diff(_evidence([fits[name] for name in names])[0])[0],
    )
    if abs(together - alone) < max(_DISTORTION, abs(alone) / 2):
        return None
    return (
        "A dominant term that some fits lack distorts the odds of the rest: the log Bayes factor of "
        f"{names[0]!r} over {names[1]!r} is {together:.1f} here, and {alone:.1f} between those two alone. "
        "Leave out the fits that lack it."
    )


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
