"""The names of the spreads, and the scales of their half-t priors: the user's, or else the rows'."""

from collections.abc import Mapping, Sequence

import numpy as np

from conjugant.errors import PriorError, unknown_name
from conjugant.linalg import squared_norms
from conjugant.priors import Prior, Spreads
from conjugant.regression.terms import Layout
from conjugant.statistics import Moments
from conjugant.support.arrays import Floats, Integers


def spread_name(kind: str, grouping: str, *columns: str) -> str:
    """Return the name of an "sd" or a "corr", such as `sd(x | g)`. Pooled groups have no grouping to name."""
    return f"{kind}({', '.join(columns)}{f' | {grouping}' if grouping else ''})"


class ChosenScales:
    """The `unit` that a prior gives in place of the response's sd, or the scales that it gives by name.

    Each name must be asked for before `refuse_unknown`.
    """

    def __init__(self, prior: Prior) -> None:
        chosen = prior.scale if isinstance(prior, Spreads) else {}
        self.unit: float | None = None if isinstance(chosen, Mapping) else chosen
        given = chosen if isinstance(chosen, Mapping) else {}
        self._given = {name.replace(" ", ""): (name, scale) for name, scale in given.items()}
        self._asked: dict[str, str] = {}

    def get(self, names: Sequence[str], default: float) -> float:
        """Return the scale that is given for any of these names, which are those of one term."""
        keys = {name.replace(" ", ""): name for name in names}
        self._asked |= keys
        return next((self._given[key][1] for key in keys if key in self._given), default)

    def for_columns(self, grouping: str, layout: Layout, owners: Integers, defaults: Floats) -> list[float]:
        """Return the scale of each working column. A name stands for the whole of the term that it is in."""
        scales = []
        for owner, default in zip(owners.tolist(), defaults.tolist(), strict=True):
            members = np.flatnonzero(layout.owners == owner if owner >= 0 else layout.constant)
            scales.append(
                self.get([spread_name("sd", grouping, layout.names[at]) for at in members], default)
            )
        return scales

    def refuse_unknown(self) -> None:
        """Refuse a name that is of no spread."""
        for key, (name, _) in self._given.items():
            if key not in self._asked:
                raise PriorError(unknown_name("spread", name, list(self._asked.values())))


def default_scales(
    moments: Moments, within: Floats, coding: Floats, rounding: Floats, unit: float | None
) -> Floats:
    """Return the scale (k,) of the spread on each working column: a slope that would explain everything.

    `moments` and the root `within` levels are of [features, response], and the working columns are the
    features times `coding`, give or take a constant. One that varies within levels is judged by that.
    """
    inside, overall = (np.sqrt(squared_norms((root[:, :-1] @ coding).T)) for root in (within, moments.factor))
    spread = float(moments.spread[-1]) if unit is None else unit * float(moments.weight) ** 0.5
    scales = spread / np.where(overall > rounding, overall, moments.weight**0.5)
    if unit is None:
        np.divide(np.linalg.norm(within[:, -1]), inside, out=scales, where=inside > rounding)
    return np.asarray(scales)


def unit_for_errors(unweighted: Moments) -> float:
    """Return what stands for the response's sd, from the moments of the response and its standard errors."""
    count, squares = float(unweighted.weight), unweighted.spread**2
    return float(np.sqrt(max(squares[0] / max(count - 1, 1), unweighted.mean[1] ** 2 + squares[1] / count)))
