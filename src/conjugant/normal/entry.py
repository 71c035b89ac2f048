"""`mvnormal`, which chooses the columns and fits them."""

from collections.abc import Sequence
from typing import Any

from conjugant.errors import DataError, listing
from conjugant.fit import Provenance
from conjugant.mcmc import Sampling
from conjugant.normal.fit import NormalFit
from conjugant.normal.statistics import gather
from conjugant.priors import Prior
from conjugant.priors.normal import beliefs_of, require_normal_prior
from conjugant.provenance import refuse_copies
from conjugant.rows.columns import as_source, distinct_columns, is_named_as_identifier
from conjugant.support import limits
from conjugant.support.randomness import Seed
from conjugant.tables import Data, Source


def mvnormal(
    data: Data,
    *,
    columns: Sequence[str] | None = None,
    prior: Prior | None = None,
    draws: int | None = None,
    chains: int = 4,
    rng: Seed = None,
    again: bool = False,
) -> NormalFit:
    """Fit a multivariate normal to `columns`, which may have holes; by default, to all measurements.

    `prior` is `Reference()` given enough complete rows, and otherwise `Shrinkage()`. Where there is no closed
    form, `chains` Gibbs chains give `draws` each; with `draws` unset they run on until they have converged.
    `again` allows the same file twice among the data.
    """
    sampling = Sampling().with_options(draws, chains, rng)
    return gather_fit(data, columns, prior, sampling, again).emit_warnings()


def gather_fit(data: Data, columns: Any, prior: Prior | None, sampling: Sampling, again: bool) -> NormalFit:
    """Return the fit that `mvnormal` gives, before its posterior has been found."""
    if prior is not None:
        require_normal_prior(prior)
    source = as_source(data)
    names, notes = _choose_columns(source, columns)
    if prior is not None:
        beliefs_of(prior, names)
    patterns, provenance = gather(source, names, again)
    return NormalFit(names, prior, patterns, Provenance(notes=notes).merge(provenance), sampling)


def _choose_columns(source: Source, columns: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the columns to model, and notes on those left out. By default: numbers, but for identifiers."""
    refuse_copies(source.holds_copies())
    notes: tuple[str, ...] = ()
    if columns is None:
        numeric = [name for name in source.default_names if source.kind(name) == "number"]
        names = [name for name in numeric if not is_named_as_identifier(name)]
        if not names:
            raise DataError(f"There is no column of measurements among {listing(source.names)}.")
        if others := [name for name in source.default_names if name not in names]:
            notes = (f"Left out, as identifiers or not numbers: {listing(others)}.",)
    else:
        names = distinct_columns(source, columns)
        for name in names:
            if source.kind(name) == "date":
                raise DataError(f"The column {name!r} holds dates, and a multivariate normal takes numbers.")
    limits.enforce(len(names), limits.NORMAL_COLUMNS, "The number of columns", "Choose some with columns=.")
    return tuple(names), notes
