"""Plots of a check: residuals, and how often the intervals hold their rows."""

from typing import Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy import special, stats

from conjugant.errors import InputError, unknown_name
from conjugant.presentation.plots import COLOURS, GREY, INK, label, new_axes
from conjugant.regression.checking.faults import FITTED
from conjugant.regression.checking.rows import Sample
from conjugant.regression.fit import Regression

_MOST_POINTS = 5000


class PlottedCheck(Protocol):
    """What the plots read of a check."""

    fit: Regression
    rows: pd.DataFrame
    sample: Sample
    circled: Sample


def plot_residuals(check: PlottedCheck, ax: Axes | None, *, x: str | None = None) -> Axes:
    """Residual scores against the fitted values or the predictor `x`, with their running mean and sd."""
    choices = [name for name, values in check.sample.inputs.items() if values.dtype.kind == "f"]
    if x is not None and x not in choices:
        raise InputError(unknown_name("numeric predictor", x, choices[1:]))
    along, scores = check.sample.inputs[x or FITTED], check.sample.scores
    ax, step = new_axes(ax), len(scores) // _MOST_POINTS + 1
    ax.axhspan(-1, 1, color=GREY, alpha=0.12, linewidth=0, label="Expected: mean 0, sd 1")
    many = len(scores) > 500
    ax.scatter(
        along[::step],
        scores[::step],
        s=5 if many else 14,
        alpha=0.25 if many else 0.6,
        color=INK,
        linewidths=0,
    )
    if len(scores) > 20:
        bins = np.array_split(np.argsort(along), int(np.clip(len(scores) // 30, 2, 20)))
        centres, means, sds = np.transpose(
            [(np.median(along[places]), scores[places].mean(), scores[places].std()) for places in bins]
        )
        ax.plot(centres, means, color=COLOURS[0], linewidth=2, label="Running mean")
        ax.plot(centres, means + sds, color=COLOURS[0], linewidth=1, linestyle="--", label="One sd each way")
        ax.plot(centres, means - sds, color=COLOURS[0], linewidth=1, linestyle="--")
    if len(check.circled.places):
        outliers = check.circled.inputs[x or FITTED], check.circled.scores
        ax.scatter(*outliers, s=45, facecolors="none", edgecolors=COLOURS[1], label="Outlier")
    ax.set(
        xlabel=label(x or f"Fitted {check.fit.design.response.name}"), ylabel="Residual, as a normal score"
    )
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0, columnspacing=1)
    return ax


def plot_calibration(check: PlottedCheck, ax: Axes | None) -> Axes:
    """The share of rows inside their intervals at each level, beside the range that chance allows."""
    levels, sizes = np.linspace(0, 1, 201), np.sort(np.abs(check.sample.scores))
    inside = np.searchsorted(sizes, special.ndtri((1 + levels) / 2)) / len(sizes)
    chance = np.array(stats.binom.interval(0.95, len(sizes), levels)) / len(sizes)
    ax = new_axes(ax, 5.0, 4.8)
    ax.fill_between(levels, *chance, color=GREY, alpha=0.25, linewidth=0, label="Expected (95% range)")
    ax.plot(levels, inside, color=COLOURS[0], linewidth=2, label="Observed")
    ax.text(0.97, 0.04, "Intervals too narrow", ha="right", color=GREY)
    ax.text(0.03, 0.78, "Intervals too wide", color=GREY)
    ax.set(xlabel="Level of the interval", ylabel="Rows inside it", xlim=(0, 1), ylim=(0, 1), aspect=1)
    ax.set_title(label(f"Calibration of {check.fit.design.response.name}"))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left")
    return ax
