"""Single rows that are further out than chance allows, or that move the fit a long way."""

from typing import NamedTuple

import numpy as np

from conjugant.errors import counted
from conjugant.regression.checking.faults import ALARMS, FITTED, Fault, mended
from conjugant.regression.checking.mends import Mends
from conjugant.regression.checking.rows import CheckedRows, Sample
from conjugant.support.arrays import Booleans, Floats, Integers

# A row with this Cook's distance is influential. Among few rows all have some, so 40 / n must be passed too.
_INFLUENTIAL, _INFLUENTIAL_ROWS = 0.5, 40
# A row with this many times the mean leverage lies far from the others.
_FAR_LEVERAGE = 3
# So many wild rows may be set aside. Their squared residuals are over half of all, and over this.
_MOST_WILD, _WILD_SQUARES = 3, 50
_MOST_DROPPED = 20


class OddRows(NamedTuple):
    """Places among the checked rows, the worst first.

    The `outlying` are improbable. The `influential` move the fit, and the `misleading` ones among them are
    improbable too. The `wild` outweigh all the other residuals.
    """

    outlying: Integers
    influential: Integers
    misleading: Integers
    wild: Integers

    @staticmethod
    def among(rows: CheckedRows) -> "OddRows":
        """Return the odd ones among the checked rows."""
        chances, leverage, influence = rows.chances(), rows.column("leverage"), rows.column("influence")
        outlying = _worst(np.abs(rows.column("score")), chances * rows.count < ALARMS["outliers"])
        # A far row of a true model has influence too. So the rows share the chance of a false alarm by their
        # pull, and one must also move some combination of the coefficients by a whole sd.
        parameters = max(rows.parameters, 1.0)
        shares = (leverage.clip(0, 0.5) / (1 - leverage.clip(0, 0.5))) ** 2
        is_misleading = chances * np.nansum(shares * rows.counts) < ALARMS["influence"] * shares
        is_misleading &= influence * parameters > 1
        is_misleading &= leverage > min(_FAR_LEVERAGE * parameters / rows.count, 0.5)
        is_influential = is_misleading | (influence > max(_INFLUENTIAL, _INFLUENTIAL_ROWS / rows.count))
        wild = outlying[:0]
        if not rows.fit.model.likelihood:
            squares = np.nan_to_num((rows.column("residual") / rows.column("sd")) ** 2) * rows.counts
            if squares[outlying[:_MOST_WILD]].sum() > max(squares.sum() / 2, _WILD_SQUARES):
                wild = outlying[:_MOST_WILD]
        return OddRows(outlying, _worst(influence, is_influential), _worst(influence, is_misleading), wild)


def _worst(sizes: Floats, is_chosen: Booleans) -> Integers:
    places = np.flatnonzero(is_chosen)
    return places[np.argsort(-sizes[places], kind="stable")]


def influence_faults(rows: CheckedRows, places: Integers, mends: Mends) -> list[Fault]:
    """Return the fault in some misleading rows, if there are any."""
    if not len(places):
        return []
    shift = np.sqrt(rows.column("influence")[places[0]] * max(rows.parameters, 1.0))
    text = (
        f"{_rows_are(len(places))} influential, lying far from the others and off their pattern: "
        f"{rows.named(places)}. One alone moves the fit by {shift:,.1f} sds. Look for a slip in the data, "
        "and compare the fit without"
    )
    return [mended("influence", text, _without(rows, places, mends))]


def outlier_faults(rows: CheckedRows, places: Integers, mends: Mends) -> list[Fault]:
    """Return the fault in some outlying rows, if there are any."""
    if not len(places):
        return []
    text = f"{_rows_are(len(places))} further out than chance allows: {rows.named(places)}. "
    text += "Look for a slip in the data, and compare the fit without"
    return [mended("outliers", text, _without(rows, places, mends))]


def _rows_are(count: int) -> str:
    return f"{counted(count, 'row')} {'is' if count == 1 else 'are'}"


def _without(rows: CheckedRows, places: Integers, mends: Mends) -> str:
    places = np.sort(places[:_MOST_DROPPED])
    # A label that several rows share cannot name one of them.
    labels = rows.table.index[places].tolist() if rows.table.index.is_unique else [None]
    return mends.without(rows.positions[places].tolist(), labels)


def refitted(sample: Sample, rows: CheckedRows) -> Sample:
    """Return a sample with the scores and the fitted values of least squares on it alone."""
    fit, roots = rows.fit, np.sqrt(sample.precisions)
    matrix = np.column_stack([sample.features.matrix(fit.layout.width), sample.response])
    shifted = fit.posterior.problem.centering.shift(matrix)
    features, response = shifted[:, :-1] / (np.linalg.norm(shifted[:, :-1], axis=0) + 1e-300), shifted[:, -1]
    fitted = (features * np.linalg.lstsq(features * roots[:, None], response * roots)[0]).sum(axis=1)
    residuals = (response - fitted) * roots
    if residuals.std() <= 1e-12 * np.abs(response * roots).max():
        # The other rows are fitted exactly, and what is left is rounding.
        residuals[:] = 0
    return sample._replace(
        scores=residuals / (residuals.std() or 1), inputs={**sample.inputs, FITTED: fitted}
    )
