"""Polls and tests as draws for ArviZ."""

import numpy as np

from conjugant.errors import DataError, listing
from conjugant.multinomial.posteriors.dirichlet import DirichletShares
from conjugant.multinomial.posteriors.draws import log_share_draws
from conjugant.multinomial.statistics.counts import Counts, whole_numbers
from conjugant.presentation.export import Observations, Quantity, Trace, check_likelihood_size


def trace_of_shares(
    shares: DirichletShares, observed: Counts | None, draws: int, generator: np.random.Generator
) -> Trace:
    """Return draws of the shares, and the log probability of each row `observed`, by group and category."""
    tally, (group, category) = shares.tally, shares.levels
    check_likelihood_size(draws, tally.table.size)
    logs = log_share_draws(shares.masses, draws, generator, shares.dispersion)
    quantity = Quantity(np.exp(logs), {group: tally.groups.names, category: tally.categories})
    if not shares.is_grouped:
        quantity = Quantity(quantity.values[:, 0], {category: tally.categories})
    if observed is None:
        return Trace({"shares": quantity})
    if new := [
        *set(observed.groups.names) - set(tally.groups.names),
        *set(observed.categories) - set(tally.categories),
    ]:
        raise DataError(f"The fit has not seen {listing(sorted(new))}, so it gives them no likelihood.")
    counts = whole_numbers(observed.laid_out(tally.groups, tally.categories).table.ravel())
    if counts.dtype.kind == "f":
        raise DataError("A likelihood for each observation needs counts that are whole numbers.")
    check_likelihood_size(draws, counts.sum())
    cells = np.repeat(np.arange(len(counts)), counts)
    answers = Quantity(np.array(tally.categories)[cells % len(tally.categories)])
    return Trace({"shares": quantity}, Observations(category, logs.reshape(draws, -1)[:, cells], answers))
