"""Plots of a check of counts or events: what was observed, beside what the model expects."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from conjugant.presentation.plots import COLOURS, GREY, INK, label, new_axes
from conjugant.regression.checking.faults import FITTED
from conjugant.regression.checking.plots import PlottedCheck
from conjugant.support.arrays import Floats

_MOST_BINS, _ROWS_PER_BIN = 12, 20
_EXACT_COUNTS, _WIDE_BINS = 10, 8
_REPLICATES = 100


def plot_calibration(check: PlottedCheck, ax: Axes | None) -> Axes:
    """The observed share of events, or mean count, against the predicted, in bins of the fitted values."""
    rows, fitted = check.rows.iloc[check.sample.places], check.sample.inputs[FITTED]
    shares = np.linspace(0, 1, int(np.clip(len(rows) // _ROWS_PER_BIN, 2, _MOST_BINS)) + 1)[1:-1]
    bins = np.unique(np.searchsorted(np.quantile(fitted, shares), fitted), return_inverse=True)[1]
    trials = np.bincount(bins, check.sample.precisions)
    predicted, observed = (np.bincount(bins, rows[name]) / trials for name in ("mean", "observed"))
    margins = 1.96 * np.sqrt(np.bincount(bins, rows["sd"] ** 2)) / trials
    ax, is_share = new_axes(ax, 5.0, 4.8), check.fit.model.family == "binomial"
    ends = (predicted - margins).clip(0), (predicted + margins).clip(max=1 if is_share else np.inf)
    ax.axline((predicted[0], predicted[0]), slope=1, color=GREY, linewidth=1)
    ax.vlines(predicted, *ends, color=GREY, alpha=0.35, linewidth=6, label="Expected (95% range)")
    ax.scatter(predicted, observed, color=COLOURS[0], zorder=3, label="Observed")
    what = "share of events" if is_share else "mean count"
    ax.set(xlabel=f"Predicted {what}", ylabel=f"Observed {what}")
    ax.set_title(label(f"Calibration of {check.fit.design.response.name}"))
    for axis in (ax.xaxis, ax.yaxis) if is_share else ():
        axis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left")
    return ax


def plot_counts(check: PlottedCheck, ax: Axes | None) -> Axes:
    """The share of the rows with each count, beside its range in tables that are drawn from the model."""
    observed = check.rows["observed"].to_numpy()[check.sample.places]
    scale = check.fit.predictor.response_scale
    assert scale is not None
    replicates = scale.draw(
        check.sample.features, 1 / check.sample.precisions, _REPLICATES, np.random.default_rng(0)
    ).means.T
    top = max(np.quantile(observed, 0.98), np.quantile(replicates, 0.98), 2)
    least = min(observed.min(), replicates.min())
    first = least if least >= _EXACT_COUNTS else _EXACT_COUNTS
    wide: Any = (
        np.geomspace(first, top, _WIDE_BINS * (2 if least >= _EXACT_COUNTS else 1)) if top > first else []
    )
    starts = np.unique(np.round([*np.arange(least, min(top + 1, first)), *wide, least]))

    def shares(counts: Floats) -> Floats:
        return np.bincount(np.searchsorted(starts, counts, "right") - 1, minlength=len(starts)) / len(counts)

    lower, middle, upper = np.quantile(list(map(shares, replicates)), [0.025, 0.5, 0.975], axis=0)
    ax, places = new_axes(ax), np.arange(len(starts))
    ax.bar(places, shares(observed), color=COLOURS[0], alpha=0.55, label="Observed")
    errors = middle - lower, upper - middle
    ax.errorbar(places, middle, errors, fmt="o", color=INK, markersize=4, label="Expected (95% range)")
    names = [
        f"{start:.0f}" + ("" if end - start == 1 else f"–{end - 1:.0f}") for start, end in pairwise(starts)
    ]
    ax.set_xticks(places, [*names, f"{starts[-1]:.0f}+"], rotation=90 if len(wide) else 0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(xlabel=label(check.fit.design.response.name), ylabel="Share of the rows")
    ax.legend()
    return ax
