"""`missing="impute"`: complete a table in step with one formula."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from conjugant.completion import check_imputations_size, imputation_count
from conjugant.errors import InputError, counted, listing
from conjugant.expressions import names_in
from conjugant.imputation.choice import categorical_columns
from conjugant.imputation.in_step import InStepImputer, Roles
from conjugant.mcmc import Sampling
from conjugant.regression.imputing.response import DrawnRegression
from conjugant.regression.imputing.table import HoledTable
from conjugant.regression.model import Model
from conjugant.regression.statistics.imputations import with_rows
from conjugant.regression.terms import design_for
from conjugant.rows.weighting import Weighting
from conjugant.support.randomness import Seed, generator_from
from conjugant.tables import Batch, Source


class CompletedCopies(NamedTuple):
    """The `copies` of a `table`, the `model` whose knots and centres suit them, and a `note` to print."""

    table: HoledTable
    copies: list[Batch]
    model: Model
    note: str


def complete_in_step(
    model: Model, source: Source, weighting: Weighting, m: int, auxiliary: Sequence[str], rng: Seed
) -> CompletedCopies:
    """Draw m completed copies of the columns of a single regression, and of any `auxiliary` ones."""
    if imputation_count(m) < 2:
        raise InputError("Pooling needs two or more imputations, so m must be at least 2.")
    if weighting.frequencies is not None:
        raise InputError(
            "missing='impute' takes no frequencies=, since each repeat of a row needs its own draw. "
            "Repeat the rows in the table."
        )
    design, auxiliary = model.design, _auxiliary_names(model, source, auxiliary)
    table = HoledTable.read(design, auxiliary, source, weighting)
    check_imputations_size(m, table.whole.rows * len(table.columns))
    responses = names_in(design.response.node)
    if len(responses) > 1 or responses[0] in design.predictor_kinds:
        for name in responses:
            if np.isnan(table.columns[name]).any():
                raise InputError(
                    f"{name} has holes, and {design.response.name} does not say what they would be. Make the "
                    "response a column of its own, or drop those rows."
                )
        responses = [name for name in responses if name not in design.predictor_kinds]
    categorical = (
        categorical_columns(dict(table.columns), dict(table.kinds), set()) if table.columns else set()
    )
    categorical |= {variable.column for variable in design.variables if variable.factor}
    if table.kinds[names_in(design.response.node)[0]] == "number" and not model.is_yes_or_no:
        categorical -= set(responses)
    roles = Roles(responses, auxiliary, categorical, table.groupings)
    seed = (model.sampling if model.is_sampled else Sampling().with_options(None, None, rng).seeded()).seed
    imputer = InStepImputer(table.columns, roles, generator_from(seed))

    if model.family == "binomial" and (trials := table.weighting.weights) is not None:
        # The starting values know nothing of each row's trials.
        for start, name in product(imputer.starts, responses):
            holes = imputer.holes[name]
            start[name][holes] = np.minimum(start[name][holes], trials[holes])

    # Knots and centres are learned again, from all the rows.
    started = table.completed({name: imputer.starts[0][name][holes] for name, holes in imputer.holes.items()})
    design = design_for(
        design.formula, with_rows(source, started), weighting, (), model.family == "binomial", auxiliary
    )
    model = replace(model, design=design, imputing={"m": int(m), "auxiliary": auxiliary or None, "rng": seed})
    fills = imputer.draw(partial(DrawnRegression, model, table), m)
    copies = [table.completed({name: cells[copy] for name, cells in fills.items()}) for copy in range(m)]
    return CompletedCopies(table, copies, model, _note(imputer, auxiliary))


def _auxiliary_names(model: Model, source: Source, auxiliary: Sequence[str]) -> list[str]:
    """Return the columns that help only to impute. One that the model reads anyway is not among them."""
    taken = {source.position(name) for name in (*model.design.kinds, *model.weighting.columns)}
    return [name for name in auxiliary if source.position(name) not in taken]


def _note(imputer: InStepImputer, auxiliary: Sequence[str]) -> str:
    filled = {name: len(holes) for name, holes in imputer.holes.items() if len(holes)}
    if not filled:
        return "No cell is missing, so nothing was imputed."
    columns = listing([f"{name} ({count:,})" for name, count in filled.items()], 12)
    helped = f", helped by {listing(auxiliary)}" if auxiliary else ""
    return (
        f"Imputed {counted(sum(filled.values()), 'cell')} in step with the formula{helped}: {columns}. They "
        "are taken as missing at random."
    )
