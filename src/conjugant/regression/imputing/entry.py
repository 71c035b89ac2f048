"""From completed tables, or from one with holes, to the pooled fit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from conjugant.provenance import Provenance
from conjugant.regression.imputing.pooling import pool_tables
from conjugant.regression.model import Model
from conjugant.regression.public import ImputedFit, MultilevelFit, RegressionFit
from conjugant.regression.statistics import gather
from conjugant.regression.statistics.imputations import (
    OneBatch,
    as_copies,
    copies_of,
    gather_copies,
    provenance_of_copies,
)
from conjugant.rows.columns import distinct_columns
from conjugant.rows.weighting import Weighting
from conjugant.support.randomness import Seed
from conjugant.tables import Source


def fit_imputations(
    model: Model, data: Any, source: Source, weighting: Weighting, again: bool
) -> ImputedFit | RegressionFit:
    """Pool a single regression's fits to an `Imputations`, or to the long table that one wrote."""
    if not model.is_sampled:
        model = replace(model, imputed=True)
        statistics, provenance = gather_copies(model, data, source, weighting, again)
        return ImputedFit(model, statistics, provenance).emit_warnings(provenance)
    copies = copies_of(model, data, source, weighting)
    parts = [gather(model, copy, weighting, again) for copy in copies]
    return _sampled(model, copies, weighting, provenance_of_copies(data, source, parts, again))


def auxiliary_columns(source: Source, auxiliary: Any) -> list[str]:
    """Return the columns that the option `auxiliary` names."""
    if auxiliary is None or (isinstance(auxiliary, Sequence) and not auxiliary):
        return []
    return list(distinct_columns(source, auxiliary))


def fit_in_step(
    model: Model,
    source: Source,
    weighting: Weighting,
    again: bool,
    m: int,
    auxiliary: Sequence[str],
    rng: Seed,
) -> ImputedFit | RegressionFit:
    """Impute a table m times in step with a single regression, and pool the fits."""
    # This loads the imputer and SciPy's algebra, which other fits need not wait for.
    from conjugant.regression.imputing.in_step import complete_in_step

    table, batches, model, note = complete_in_step(model, source, weighting, m, auxiliary, rng)
    copies, read = list(map(OneBatch, batches)), Provenance(notes=(note,)).read_from(source, again)
    # Every copy drops the same rows.
    _, dropped = gather(model, copies[0], weighting, again)
    provenance = read.merge(Provenance(dropped.dropped, dropped.incomplete))
    fit: ImputedFit | RegressionFit
    if model.is_sampled:
        fit = _sampled(model, copies, weighting, provenance)
    else:
        model = replace(model, imputed=True)
        parts = [gather(model, copy, weighting, again)[0] for copy in copies]
        fit = ImputedFit(model, as_copies(model, parts), provenance).emit_warnings(provenance)
    fit.completed_tables = table.imputations(batches)
    return fit


def _sampled(
    model: Model, copies: Sequence[Source], weighting: Weighting, provenance: Provenance
) -> RegressionFit:
    pooled = pool_tables(model, copies, weighting)
    kind = MultilevelFit if model.is_multilevel else RegressionFit
    return kind(model, pooled.statistics, provenance, pooled.layout, pooled.solved).emit_warnings(provenance)
