"""A multivariate normal's plots of correlations, chains and holes, and the list of all its kinds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from conjugant.completion import Bounds, limits_of
from conjugant.errors import InputError, counted
from conjugant.normal.model import NormalModel
from conjugant.normal.posteriors.draws import quantity_names
from conjugant.normal.posteriors.filling import fill
from conjugant.normal.views.ellipses import chosen_columns, plot_means, plot_pairs, title
from conjugant.normal.views.summaries import correlation_matrix, sampled_posterior, strongest_pairs
from conjugant.presentation.plots import COLOURS, GREY, draw_intervals, label, new_axes, panels, shortened
from conjugant.support.randomness import Seed, generator_from

_MOST_PAIRS, _MOST_PATTERNS, _MOST_TRACE_POINTS, _MOST_HISTOGRAMS = 45, 25, 600, 12


def plot_correlations(
    model: NormalModel, ax: Axes | None, *, columns: Sequence[str] | None = None, level: float = 0.95
) -> Axes:
    """Draw each pair's correlation with its intervals, highest first. Of very many, draw the strongest."""
    chosen = np.sort(chosen_columns(model, columns, len(model.columns)))
    matrix = correlation_matrix(model.posterior)[np.ix_(chosen, chosen)]
    if not (pairs := len(ranked := strongest_pairs(matrix))):
        raise InputError("A correlation needs two columns that vary, and are observed together.")
    shown = ranked[:_MOST_PAIRS]
    first, second = chosen[shown[np.argsort(-matrix[*shown.T], kind="stable")].T]
    short = [shortened(name, 23) for name in model.columns]
    names = [f"{short[one]}, {short[other]}" for one, other in zip(first, second, strict=True)]
    ax = draw_intervals(ax, names, model.posterior.correlations(first, second), level)
    ax.set_xlim(-1.02, 1.02)
    ax.set_xlabel(
        "Correlation" if pairs == len(names) else f"Correlation: the {len(names)} strongest of {pairs:,}"
    )
    return ax


def plot_trace(model: NormalModel, ax: Any, *, columns: Sequence[str] | None = None) -> Any:
    """Draw the chains of each column's mean, its sd, and its correlation with the least effective size."""
    posterior, width = sampled_posterior(model), len(model.columns)
    rhat, ess, _ = posterior.diagnostics
    names, (first, second) = quantity_names(model.columns), np.triu_indices(width, 1)
    chosen = chosen_columns(model, columns, width)
    if columns is None:
        chosen = np.sort(chosen[np.argsort(np.minimum(ess[chosen], ess[width + chosen]), kind="stable")[:6]])
    axes = panels(ax, len(chosen), 3 if width > 1 else 2, width=3.6, height=1.6)
    steps = np.arange(0, posterior.length, posterior.length // _MOST_TRACE_POINTS + 1)
    unshown = np.ones(len(first), bool)
    for row, column in zip(axes, chosen, strict=True):
        pairs = np.flatnonzero((first == column) | (second == column))
        worst = pairs[np.lexsort([ess[2 * width + pairs], ~unshown[pairs]])[:1]]
        unshown[worst] = False
        for panel, quantity in zip(row, [column, width + column, *(2 * width + worst)], strict=True):
            panel.plot(steps, posterior.quantities[quantity][:, steps].T, linewidth=0.5, alpha=0.7)
            name = label(f"mean of {names[quantity]}" if quantity < width else names[quantity], 44)
            panel.set_title(f"{name}\nR-hat {rhat[quantity]:.3f}, ESS {ess[quantity]:,.0f}", size=9)
            panel.margins(x=0)
    for panel in axes[-1]:
        panel.set_xlabel("Draw")
    title(axes, ax, model, len(chosen), f"Traces of {counted(posterior.chains, 'chain')}")
    return axes


def plot_holes(model: NormalModel, ax: Axes | None) -> Axes:
    """Draw the commonest patterns of holes, with the rows in each and the share that each column lacks."""
    patterns, width = model.statistics, len(model.columns)
    if not patterns.count:
        raise InputError("The fit has no rows, so there are no holes to show.")
    order = np.argsort(-patterns.counts, kind="stable")[:_MOST_PATTERNS]
    ax = new_axes(ax, float(np.clip(2 + 0.3 * width, 6, 20)), 2.4 + 0.24 * len(order))
    colours = ListedColormap(["#dfe8ef", COLOURS[1]])
    ax.pcolormesh(
        ~patterns.observed[order],
        cmap=colours,
        vmin=0,
        vmax=1,
        edgecolors="white",
        linewidth=1 if width < 80 else 0,
    )
    shares = 1 - patterns.together.diagonal() / patterns.count
    names = [
        f"{label(name, 24)} ({100 * share:.2g}%)" if share < 0.995 else f"{label(name, 24)} (100%)"
        for name, share in zip(model.columns, shares, strict=True)
    ]
    step = width // 100 + 1
    ax.set_xticks(
        np.arange(width)[::step] + 0.5,
        names[::step],
        rotation=45 if width < 25 else 90,
        ha="right",
        va="center",
        rotation_mode="anchor",
        size=9,
    )
    ax.set_yticks(np.arange(len(order)) + 0.5, [f"{count:,}" for count in patterns.counts[order]], size=9)
    ax.invert_yaxis()
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_ylabel("Rows")
    known = len(patterns.counts)
    which = f"the {len(order)} commonest of {known:,} patterns" if len(order) < known else "each pattern"
    ax.set_title(f"Missing cells (orange) in {which}")
    return ax


def plot_imputed(
    model: NormalModel,
    ax: Any,
    *,
    data: Any = None,
    columns: Sequence[str] | None = None,
    bounds: Bounds = None,
    rng: Seed = None,
) -> Any:
    """Draw histograms of the observed and of imputed values, for each column of `data` with holes."""
    if data is None:
        raise InputError("A fit keeps no rows, so this plot needs data=, a table with holes.")
    table = model.read(data)
    values = table.values
    missing = np.isnan(values)
    asked = chosen_columns(model, columns, len(model.columns))
    chosen = [column for column in asked if missing[:, column].any()][:_MOST_HISTOGRAMS]
    if not chosen:
        raise InputError("These columns have no missing cells, so nothing is imputed.")
    m, owners = int(np.clip(20_000 // missing.sum(), 1, 20)), table.holes[1]
    filled = fill(model.posterior, table, m, limits_of(bounds, model.columns), generator_from(rng))
    across = len(chosen) if len(chosen) < 4 else 2 if len(chosen) == 4 else 3
    axes = panels(ax, -(-len(chosen) // across), across, width=max(3.3, 5.5 / across), height=2.7)
    for panel, column in zip(axes.flat, chosen, strict=False):
        seen, drawn = values[~missing[:, column], column], filled[:, owners == column].ravel()
        edges = np.histogram_bin_edges(np.append(seen, drawn), int(np.clip(1.5 * len(values) ** 0.5, 10, 40)))
        if len(seen):
            panel.hist(seen, edges, density=True, color=GREY, alpha=0.45, label="Observed")
        panel.hist(
            drawn, edges, density=True, histtype="step", color=COLOURS[1], linewidth=1.6, label="Imputed"
        )
        panel.set_xlabel(f"{label(model.columns[column], 28)}\n{missing[:, column].sum():,} missing")
        panel.get_yaxis().set_visible(False)
        panel.spines["left"].set_visible(False)
    for panel in axes.flat[len(chosen) :]:
        panel.set_axis_off()
    axes.flat[0].legend()
    title(axes, ax, model, len(chosen), "Imputed beside observed values")
    return axes


PLOTS: Mapping[str, Callable[..., Any]] = {
    "pairs": plot_pairs,
    "means": plot_means,
    "correlations": plot_correlations,
    "trace": plot_trace,
    "holes": plot_holes,
    "imputed": plot_imputed,
}
