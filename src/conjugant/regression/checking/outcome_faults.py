"""Faults that only counts can have: more variance, or more zeros, than their family allows."""

import numpy as np
import pandas as pd
from scipy import special

from conjugant.regression.checking.faults import ALARMS, Fault
from conjugant.regression.fit import Regression
from conjugant.support.arrays import Floats

# Zeros must be in excess by this share of the rows to matter.
_LEAST_ZEROS = 0.01


def outcome_faults(fit: Regression, rows: pd.DataFrame, counts: Floats) -> list[Fault]:
    """Return the faults in some scored `rows`, each of which counts for so many."""
    faults = [Fault("dispersion", text) for text in fit.misfits()]
    if "zero" not in rows:
        return faults
    chances = np.nan_to_num(rows["zero"].to_numpy())
    zeros, expected = counts @ (rows["observed"].to_numpy() == 0), counts @ chances
    margin = 1 - special.ndtri(ALARMS["zeros"]) * (counts @ (chances * (1 - chances))) ** 0.5
    if zeros - expected > max(margin, _LEAST_ZEROS * counts.sum()):
        advice = f"To see which rows have any, fit I({fit.design.response.name} > 0) with family='binomial'."
        if fit.model.family == "poisson":
            advice = f"family='negative_binomial' may allow for them. {advice}"
        text = f"There are too many zeros: {zeros:,.0f}, where the model expects {expected:,.0f}. {advice}"
        faults.append(Fault("zeros", text))
    return faults


def normal_scores(below: Floats, above: Floats) -> Floats:
    """Return normal deviates with these tails, which are standard normal under a true model.

    What the tails leave is a count's own probability, and is shared out at random (Dunn and Smyth, 1996). The
    seed is fixed, so that a check says the same each time.
    """
    own, shares = (1 - below - above).clip(0), np.random.default_rng(0).random(len(below))
    lower, upper = below + shares * own, above + (1 - shares) * own
    return np.asarray(np.copysign(special.ndtri(np.minimum(lower, upper).clip(1e-16)), lower - upper))
