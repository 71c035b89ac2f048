"""Complete a table from a fitted multivariate normal."""

from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.completion import (
    Bounds,
    Completion,
    Filled,
    ImputationModel,
    WholeTable,
    imputation_count,
    limits_of,
)
from conjugant.errors import InputError
from conjugant.normal.model import NormalModel
from conjugant.normal.posteriors.filling import fill
from conjugant.normal.posteriors.sampled import GibbsPosterior
from conjugant.support.arrays import Floats
from conjugant.support.randomness import Seed, generator_from
from conjugant.tables import Data

if TYPE_CHECKING:
    import pandas as pd


def completion_from(model: NormalModel, data: Data, m: int, bounds: Bounds, rng: Seed) -> Completion:
    """Return m draws of the holes that `data` has in the fit's columns."""
    m, posterior = imputation_count(m), model.posterior
    if isinstance(posterior, GibbsPosterior) and m > posterior.size:
        raise InputError(f"The fit has {posterior.size:,} draws, too few for {m:,} imputations. Raise draws.")
    ends = limits_of(bounds, model.columns)
    whole = WholeTable.of(data, model.columns, model.provenance.schema)
    table, source = model.read(whole.source), whole.source
    draws, whole = fill(posterior, table, m, ends, generator_from(rng)), whole.keeping(table.kept)
    (rows, owners), filled = table.holes, {}
    slots = np.split(
        np.argsort(owners.astype(np.int16), kind="stable"),
        np.cumsum(np.bincount(owners, minlength=len(model.columns))),
    )
    for name, values, places in zip(model.columns, table.values.T, slots, strict=False):
        filled[source.names[source.position(name)]] = Filled(
            values, rows[places], draws.take(places, axis=1), "number"
        )
    dummies = {name: column.values for name, column in filled.items() if _has_two_values(column.values)}
    left_out = {
        name: "not in the normal fit"
        for position, name in enumerate(source.names)
        if name not in filled and not (dummies and _is_coded_by(whole.column(position), [*dummies.values()]))
    }
    columns = {name: column.values for name, column in filled.items()}
    return Completion(whole, filled, m, ImputationModel.of(columns, dummies, left_out))


def _has_two_values(values: Floats) -> bool:
    return all(len(set(part[part == part].tolist())) <= 2 for part in (values[:20], values))


def _is_coded_by(column: "pd.Series[Any]", dummies: list[Floats]) -> bool:
    """Return whether two-valued columns tell all of a factor's levels apart, so that the fit has it."""
    import pandas as pd

    by_level = pd.DataFrame(np.column_stack(dummies)).groupby(
        column.astype(str).where(column.notna()).to_numpy()
    )
    least, most = by_level.min(), by_level.max()
    codes = least.loc[:, (least == most).all()]
    return 0 < len(codes) - 1 <= codes.shape[1] and not codes.duplicated().any()
