"""Plots of which terms and which models the data favour."""

from collections.abc import Collection
from typing import Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from conjugant.presentation.plots import COLOURS, GREY, INK, label, new_axes
from conjugant.presentation.printing.numbers import probability_text


class WeighedTerms(Protocol):
    """What the plots read of a selection."""

    terms: list[str]
    always: list[str]

    @property
    def inclusion(self) -> "pd.Series[float]": ...

    def models(self, top: int) -> pd.DataFrame: ...


class RankedModels(Protocol):
    """What the plot reads of a comparison."""

    table: pd.DataFrame


def _name_rows(ax: Axes, names: Collection[str]) -> None:
    """Label the heights 0, 1, 2 and so on, from the top down."""
    ax.set_yticks(range(len(names)), [label(name) for name in names])
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)


def plot_inclusion(selection: WeighedTerms, ax: Axes | None, *, top: int = 40) -> Axes:
    """Plot the `top` terms by their probability of being in the model."""
    shown = selection.inclusion.sort_values(ascending=False, kind="stable").head(top)
    texts = [
        "always" if name in selection.always and chance == 1 else probability_text(chance)
        for name, chance in shown.items()
    ]
    ax = new_axes(ax, height=1.3 + (0.32 if len(shown) <= 25 else 0.2) * len(shown))
    bars = ax.barh(np.arange(len(shown)), shown.to_numpy(), height=0.7, color=COLOURS[0])
    ax.bar_label(bars, texts, padding=4, size=9, color=INK)
    _name_rows(ax, shown.index)
    ax.set_xlim(0, 1)
    ax.tick_params(axis="y", length=0)
    ax.axvline(0.5, color=GREY, linewidth=0.8, zorder=0)
    ax.set_xlabel("Probability of being in the model")
    if len(shown) < len(selection.terms):
        ax.set_title(f"The {len(shown)} likeliest of {len(selection.terms):,} terms")
    return ax


def plot_models(selection: WeighedTerms, ax: Axes | None, *, top: int = 12) -> Axes:
    """Plot which terms each of the `top` models has, with the models' probabilities."""
    models = selection.models(top)
    used = {term for terms in models["terms"] for term in terms}
    terms = [
        term for term in selection.inclusion.sort_values(ascending=False, kind="stable").index if term in used
    ]
    ax = new_axes(ax, max(7.0, 2.5 + 0.45 * len(models)), 1.8 + 0.3 * len(terms))
    for position, chosen in enumerate(models["terms"]):
        rows = [terms.index(term) for term in chosen]
        ax.plot([position] * len(rows), rows, "s", color=COLOURS[0], markersize=10)
    ax.set_xticks(range(len(models)), [probability_text(chance) for chance in models["probability"]], size=8)
    _name_rows(ax, terms)
    ax.set(xlim=(-0.6, len(models) - 0.4), xlabel="Probability of the model")
    ax.set_title(
        f"The best {len(models)} models: probability {probability_text(models['probability'].sum())} in all"
    )
    ax.grid()
    return ax


def plot_evidence(ranking: RankedModels, ax: Axes | None) -> Axes:
    """Plot each compared model's log Bayes factor against the best, with its probability.

    Fits that have none show their leave-one-out scores.
    """
    table = ranking.table.sort_values("log_bayes_factor", ascending=False, kind="stable")
    if table["probability"].isna().any():
        return _plot_scores(ranking.table.sort_values("elpd", ascending=False, kind="stable"), ax)
    evidence, rows = table["log_bayes_factor"].to_numpy(), np.arange(len(table))
    ax = new_axes(ax, height=1.4 + 0.4 * len(table))
    ax.hlines(rows, evidence, 0, color=COLOURS[0], linewidth=1.2)
    ax.plot(evidence, rows, "o", color=COLOURS[0], clip_on=False)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    _name_rows(ax, table.index)
    ax.set(xlabel="Log Bayes factor against the best", title="Evidence, and each model's probability")
    side = ax.secondary_yaxis("right")
    side.set_yticks(rows, [probability_text(chance) for chance in table["probability"]])
    side.spines["right"].set_visible(False)
    for axes in (ax, side):
        axes.tick_params(axis="y", length=0)
    return ax


def _plot_scores(table: pd.DataFrame, ax: Axes | None) -> Axes:
    ax, rows = new_axes(ax, height=1.4 + 0.4 * len(table)), np.arange(len(table))
    ax.errorbar(
        table["elpd_difference"], rows, xerr=2 * table["elpd_difference_se"], fmt="o", color=COLOURS[0]
    )
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    _name_rows(ax, table.index)
    ax.set(xlabel="elpd against the best, with two standard errors", title="Leave-one-out scores")
    return ax
