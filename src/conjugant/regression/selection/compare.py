"""Bayes factors, model probabilities and leave-one-out scores for fits to the same rows."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from conjugant.errors import InputError, LimitError, UndefinedError, counted, listing, warn
from conjugant.fit import Fit
from conjugant.priors import Reference, ZellnerSiow
from conjugant.provenance import Provenance
from conjugant.regression.posteriors.mixture import log_marginal
from conjugant.regression.public import RegressionFit
from conjugant.regression.selection.shared import SAME, alike, shared_directions, signatures
from conjugant.support.arrays import Floats
from conjugant.tables import open_source
from conjugant.tables.conditions import complete_rows_option

if TYPE_CHECKING:
    from conjugant.regression.selection.comparison import Comparison

# Log Bayes factors this small are rounding, as between two spellings of one model.
_TIE = 1e-6
_NO_EVIDENCE = "A fit with multilevel terms, smooths, se= or family= has no evidence, and so no Bayes factor."


def compare(
    fits: Mapping[Any, Fit] | Sequence[Fit],
    data: Any = None,
    y: Any = None,
    *,
    weights: Any = None,
    se: Any = None,
    trials: Any = None,
    frequencies: Any = None,
) -> "Comparison":
    """Return a frame by name: `log_bayes_factor` against the best, and `probability` from equal prior odds.

    With the fits' `data` (or `X, y`, or a mapping of `X` by name and `y`) it also has the leave-one-out
    `elpd`, its `elpd_se`, and `elpd_difference` from the best with its own standard error. Fits under the
    reference prior are compared by Zellner and Siow's, each against the best, with what those two
    share keeping a flat prior.
    """
    from conjugant.regression.selection.comparison import Comparison

    named = _named(fits)
    _require_same_rows(named)
    try:
        evidence, priors, notes = _evidence(list(named.values()))
    except UndefinedError as error:
        if data is None:
            raise UndefinedError(f"{error} Or pass data, to compare them by leave-one-out.") from None
        if str(error) != _NO_EVIDENCE:
            warn(f"{error} Their Bayes factors are NaN.")
        evidence = np.full(len(named), np.nan)
        priors = [fit.prior for fit in named.values()]
        notes = [str(error)]
    columns: dict[str, Any] = {
        "log_bayes_factor": evidence - evidence.max(),
        "probability": special.softmax(evidence),
    }
    if data is not None:
        columns |= _left_out_scores(
            named, data, y, notes, weights=weights, se=se, trials=trials, frequencies=frequencies
        )
    return Comparison.of({**columns, "prior": [repr(prior) for prior in priors]}, named, notes)


def _named(fits: Any) -> dict[str, RegressionFit]:
    listed = list(fits.values()) if isinstance(fits, Mapping) else fits if isinstance(fits, Sequence) else []
    if len(listed) < 2 or not all(isinstance(fit, RegressionFit) for fit in listed):
        raise InputError(
            "compare takes two or more plain regressions by name, as in {'line': fit, 'curve': other}."
        )
    for fit in listed:
        fit.require_single("compare")
    is_mixed = len({fit.model.family for fit in listed}) > 1
    by_formula = {f"{fit.formula} ({fit.model.family})" if is_mixed else fit.formula: fit for fit in listed}
    named = dict(fits) if isinstance(fits, Mapping) else by_formula
    if len(named) < len(listed):
        raise InputError("Some of the fits have the same formula, so give them names: {'first': fit, ...}.")
    return named


def _require_same_rows(fits: Mapping[str, RegressionFit]) -> None:
    (name, first), *others = fits.items()
    for other_name, other in others:
        pair, response = f"{name!r} and {other_name!r}", first.design.response
        if response.node != other.design.response.node and not any(
            fit.model.is_matrix for fit in (first, other)
        ):
            raise InputError(
                f"{pair} have different responses, {response.name} and {other.design.response.name}, so "
                "their densities cannot be compared."
            )
        if len({bool(fit.model.likelihood and fit.model.likelihood.is_count) for fit in (first, other)}) > 1:
            raise InputError(
                f"Of {pair}, one gives probabilities to counts and the other a density to any number, so "
                "their scores cannot be compared. Use check on each."
            )
        if not np.isclose(first.statistics.count, other.statistics.count, rtol=1e-12, atol=0):
            lost = tuple(dict.fromkeys(name for fit in fits.values() for name in fit.provenance.incomplete))
            causes = Provenance(incomplete=lost).causes("missing")
            cause = f" Rows with {causes} were dropped: drop them before fitting any"
            holed = [name for name in lost if any(name in fit.schema for fit in fits.values())]
            is_mendable = holed and not first.model.is_matrix
            cause += f", with {complete_rows_option(holed)}." if is_mendable else "."
            raise InputError(
                f"{pair} were fitted to different rows, {first.rows:,} and {other.rows:,} of them."
                + (cause if lost else "")
            )
        weights = [
            (float(fit.posterior.problem.moments.weight), fit.statistics.counts.log_precision)
            for fit in (first, other)
        ]
        if not np.allclose(weights[0], weights[1], rtol=SAME, atol=SAME * first.statistics.count):
            raise InputError(f"{pair} weight their rows differently, so they cannot be compared.")
        if not _values_agree(first, other):
            raise InputError(
                f"{pair} were fitted to different rows: there are as many, but their values differ."
            )


def _values_agree(first: RegressionFit, other: RegressionFit) -> bool:
    """Return whether the response, and the plain columns that both fits use, have the same statistics."""

    def by_name(fit: RegressionFit) -> dict[str | None, Floats]:
        names = [*fit.layout.border_names[int(fit.design.intercept) :], None]
        return dict(zip(names, signatures(fit), strict=True))

    ours, theirs = by_name(first), by_name(other)
    has_names = not first.model.is_matrix and not other.model.is_matrix
    plain = [name for name in first.design.kinds if has_names and name in ours and name in theirs]
    if len({None if fit.solved else fit.design.offset for fit in (first, other)}) == 1:
        return all(alike(ours[name], theirs[name]) for name in [*plain, None])
    # A normal fit's statistics are of the response less its offset, so only means and spreads can agree.
    return all(alike(ours[name][:2], theirs[name][:2]) for name in plain)


def _evidence(fits: list[RegressionFit]) -> tuple[Floats, list[Any], list[str]]:
    """Return the fits' log evidences up to one constant, the priors behind them, and notes on the method."""
    if any(fit.model.is_sampled for fit in fits):
        raise UndefinedError(_NO_EVIDENCE)
    if any(fit.model.sandwich_option for fit in fits):
        raise UndefinedError(
            "Bayes factors take the rows to be independent and equally noisy, so a fit with cluster= or "
            "robust=True has none. Use prob or estimate on the larger fit."
        )
    proper = [fit.posterior.log_evidence is not None for fit in fits]
    if all(proper):
        return np.array([fit.log_evidence for fit in fits]), [fit.prior for fit in fits], []
    if any(proper):
        raise UndefinedError(
            "Some of these priors are proper and some are partly flat, so their odds are undefined. Fit "
            "all under one kind."
        )
    if len({fit.design.offset for fit in fits}) > 1:
        raise UndefinedError("Under a prior that is partly flat, fits with different offsets have no odds.")
    try:
        fits = [fit.dense() for fit in fits]
    except LimitError:
        raise UndefinedError("A fit with a factor of so many levels has no Bayes factor.") from None
    priors: list[Any] = [ZellnerSiow() if isinstance(fit.prior, Reference) else fit.prior for fit in fits]
    notes = []
    if any(isinstance(fit.prior, Reference) for fit in fits):
        notes.append(
            "The reference prior has no evidence, so Bayes factors for it use the Zellner-Siow prior."
        )
    if len(fits) > 2:
        notes.append("Each fit is set against the best. The terms that those two share keep a flat prior.")
    else:
        notes.append("The terms that both fits share keep a flat prior.")
    return _against_the_best(fits, priors), priors, notes


def _against_the_best(fits: list[RegressionFit], priors: list[Any]) -> Floats:
    """Return each fit's log Bayes factor against the one that no other beats.

    A dominant term hides the effects beside it unless it is flat. So what is flat is settled pair by pair,
    and a fit that lacks that term has no say in the odds of those that have it.
    """
    marginals: dict[tuple[int, bytes], float] = {}

    def marginal(at: int, flat: Floats) -> float:
        if (key := (at, flat.tobytes())) not in marginals:
            marginals[key] = log_marginal(priors[at], fits[at].posterior.problem, flat)
        return marginals[key]

    @cache
    def odds(first: int, second: int) -> float:
        if first >= second:
            return 0.0 if first == second else -odds(second, first)
        flats = shared_directions([fits[first], fits[second]])
        return marginal(first, flats[0]) - marginal(second, flats[1])

    # Schwarz's criterion usually names the winner, which then needs just one pair for each other fit.
    count, columns = fits[0].statistics.count, []
    residuals = np.array([fit.posterior.residual_norm for fit in fits]) + 1e-300
    guesses = 2 * count * np.log(residuals) + np.log(count) * np.array([len(fit.names) for fit in fits])
    for best in np.argsort(guesses, kind="stable").tolist():
        columns.append(np.array([odds(other, best) for other in range(len(fits))]))
        if columns[-1].max() <= _TIE:
            break
    # Close rivals can beat one another in a ring. Then the best is the one whose worst loss is least.
    return min(columns, key=np.max)


def _left_out_scores(
    fits: Mapping[str, RegressionFit], data: Any, y: Any, notes: list[str], **options: Any
) -> dict[str, Any]:
    source = data
    if y is None and not isinstance(data, tuple | np.ndarray):
        columns = [
            name for fit in fits.values() for name in (*fit.design.kinds, *fit.model.weighting.columns)
        ]
        source = open_source(data).in_fixed_order(
            [*columns, *(name for name in options.values() if isinstance(name, str))]
        )
    each_its_own = y is not None and isinstance(data, Mapping)
    if each_its_own and (absent := [name for name in fits if name not in data]):
        raise InputError(f"There is no X for {listing(absent)}.")
    scores = [fit.loo(data[name] if each_its_own else source, y, **options) for name, fit in fits.items()]
    densities = np.array([rows["log_density"] for rows in scores])
    if (lost := np.isnan(densities).any(axis=0)).any():
        notes.append(
            f"elpd leaves out {counted(lost.sum(), 'row')} that some fit cannot predict from the others."
        )
        densities[:, lost] = np.nan
    elpd, error = np.transpose([scores[0].total(values) for values in densities])
    gap, gap_error = np.transpose(
        [scores[0].total(values - densities[elpd.argmax()]) for values in densities]
    )
    return {"elpd": elpd, "elpd_se": error, "elpd_difference": gap, "elpd_difference_se": gap_error}
