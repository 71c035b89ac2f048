"""Rows with their responses, as features, for scoring a fit against them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.regression.terms import Features, Weighting, clean_batches, evaluate_batch, rows_at_once
from conjugant.regression.terms.variables import numbers
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.tables import Source

if TYPE_CHECKING:
    from conjugant.regression.fit import RegressionFit


@dataclass(frozen=True)
class Cases:
    """n rows that count, at `positions` in their source.

    `precisions` and `frequencies` (n,) are None where they are all 1. `inputs` has each predictor by name:
    floats, or a factor's integer codes. `unseen` marks levels that the fit lacks.
    """

    features: Features
    response: Floats
    precisions: Floats | None
    frequencies: Floats | None
    positions: Integers | range
    inputs: dict[str, Any]
    unseen: Booleans | None = None


@dataclass(frozen=True)
class CaseSource:
    """`batches()` goes through the rows, any number of times. `index()` is the data's own, or None."""

    batches: Callable[[], Iterator[Cases]]
    index: Callable[[], Any]


def precisions_of(weights: Floats | None, frequencies: Floats | None) -> Floats | None:
    """Undo the product that `CleanRows.weights` is, for rows that count."""
    return weights if weights is None or frequencies is None else weights / frequencies


def table_cases(fit: "RegressionFit", source: Source, weighting: Weighting) -> Iterator[Cases]:
    """The complete rows of a table."""
    design = fit.design
    for batch, clean, _ in clean_batches(
        source, design.kinds, weighting, rows_at_once(design), rereadable=True
    ):
        values = evaluate_batch(design, batch)
        features, unseen = fit.layout.features(values)
        columns = {**values.arguments, **fit.layout.codes(values)}
        inputs = {design.variables[index].name: column for index, column in columns.items()}
        response = np.asarray(numbers(design.response.node, batch))
        precisions = precisions_of(clean.weights, clean.frequencies)
        yield Cases(features, response, precisions, clean.frequencies, clean.positions, inputs, unseen)
