"""Fill from a fitted normal, but with possible values wherever the table shows what those are."""

from dataclasses import replace

import numpy as np

from conjugant.completion import Bounds, Completion, WholeTable, limits_of
from conjugant.imputation.possible import PossibleValues
from conjugant.normal import NormalFit
from conjugant.normal.views.imputing import completion_from
from conjugant.support.randomness import Seed
from conjugant.tables import Source

# A few new rows say little about what their columns can take.
_FEWEST_OBSERVED = 10


def possible_completion(fit: NormalFit, source: Source, m: int, bounds: Bounds, rng: Seed) -> Completion:
    """Return the normal's draws, kept within each column's ends and moved to its nearest possible value."""
    ends = dict(zip(fit.columns, map(tuple, limits_of(bounds, fit.columns).T.tolist()), strict=True))
    columns = WholeTable.of(source, schema=fit.schema).read(dict.fromkeys(fit.columns, "number"))
    possible = {}
    for name, values in columns.items():
        if len(observed := values[~np.isnan(values)]) >= _FEWEST_OBSERVED and np.ptp(observed):
            possible[source.names[source.position(name)]] = allowed = PossibleValues.of(observed, *ends[name])
            # Cutting off the tails as well would starve the first and the last of a list of values.
            if not len(allowed.listed) and allowed.lower < allowed.upper:
                ends[name] = allowed.lower, allowed.upper
    completion = completion_from(fit, source, m, ends, rng)
    moved = {
        name: filled._replace(draws=possible[name].nearest(filled.draws)) if name in possible else filled
        for name, filled in completion.columns.items()
    }
    return replace(completion, columns=moved)
