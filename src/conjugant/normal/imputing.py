"""Complete a table from a fitted multivariate normal."""

from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import InputError
from conjugant.normal.completion import Completion, Filled
from conjugant.normal.filling import Bounds, fill, imputation_count, limits_of
from conjugant.normal.gibbs import SampledPosterior
from conjugant.normal.imputation_model import ImputationModel
from conjugant.normal.reading import WholeTable
from conjugant.support.arrays import Floats
from conjugant.support.randomness import Seed, generator_from
from conjugant.tables import Data

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.normal.fit import NormalFit


def completion_from(fit: "NormalFit", data: Data, m: int, bounds: Bounds, rng: Seed) -> Completion:
    """m draws of the holes that `data` has in the fit's columns."""
    m, posterior = imputation_count(m), fit.posterior
    if isinstance(posterior, SampledPosterior) and m > posterior.size:
        raise InputError(f"The fit has {posterior.size:,} draws, too few for {m:,} imputations. Raise draws.")
    ends, whole = limits_of(bounds, fit.columns), WholeTable.of(data, fit.columns, fit.schema)
    table, source = fit.read(whole.source), whole.source
    draws, whole = fill(posterior, table, m, ends, generator_from(rng)), whole.keeping(table.kept)
    (rows, owners), filled = table.holes, {}
    slots = np.split(
        np.argsort(owners.astype(np.int16), kind="stable"),
        np.cumsum(np.bincount(owners, minlength=len(fit.columns))),
    )
    for name, values, own in zip(fit.columns, table.values.T, slots, strict=False):
        filled[source.names[source.position(name)]] = Filled(
            values, rows[own], draws.take(own, axis=1), "number"
        )
    dummies = {name: column.values for name, column in filled.items() if _has_two_values(column.values)}
    left_out = {
        name: "not in the normal fit"
        for position, name in enumerate(source.names)
        if name not in filled and not (dummies and _is_coded_by(whole.column(position), [*dummies.values()]))
    }
    model = ImputationModel.of({name: column.values for name, column in filled.items()}, dummies, left_out)
    return Completion(whole, filled, m, model)


def _has_two_values(values: Floats) -> bool:
    return all(len(set(part[part == part].tolist())) <= 2 for part in (values[:20], values))


def _is_coded_by(column: "pd.Series[Any]", dummies: list[Floats]) -> bool:
    """Whether two-valued columns tell all of a factor's levels apart, so that the fit has it after all."""
    import pandas as pd

    by_level = pd.DataFrame(np.column_stack(dummies)).groupby(
        column.astype(str).where(column.notna()).to_numpy()
    )
    least, most = by_level.min(), by_level.max()
    codes = least.loc[:, (least == most).all()]
    return 0 < len(codes) - 1 <= codes.shape[1] and not codes.duplicated().any()
