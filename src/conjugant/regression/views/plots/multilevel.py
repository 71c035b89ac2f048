"""A multilevel fit's plots: its levels in order, a forest of studies, its smooths, and its chains."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from conjugant.errors import InputError, unknown_name
from conjugant.expressions import names_in
from conjugant.presentation.plots import COLOURS, GREY, INK, label, named_lines, panels
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.terms import POPULATION, EffectFeatures, Features
from conjugant.regression.views.multilevel_description import (
    grouping_number,
    level_names,
    levels_of,
    new_level,
    population_draws,
)
from conjugant.regression.views.plots.data import Points, names_as_typed, observed, typical_rows
from conjugant.regression.views.plots.fitted import MOST_POINTS, plot_curve
from conjugant.regression.views.plots.groups import (
    MOST_PANELS,
    MOST_SHOWN,
    draw_means,
    evenly_ranked,
    lay_out,
)
from conjugant.support.arrays import Floats, Integers
from conjugant.support.parallel import spans
from conjugant.tables import Batch
from conjugant.tables.values.labels import text_labels

# Levels are put in order by their mean over this many draws.
_RANKING_DRAWS = 100


def _sampled(fit: Regression) -> SampledPosterior:
    posterior = fit.posterior.of_group(POPULATION)
    assert isinstance(posterior, SampledPosterior)
    return posterior


def _rough_means(posterior: SampledPosterior, number: int, column: int) -> Floats:
    """Return one effect of every level (L,), well enough to choose which to show."""
    effects, draws = posterior.structure.effects[number], posterior.draws
    usable = np.arange(0, draws.count, draws.stride)
    chosen = usable[:: len(usable) // _RANKING_DRAWS + 1]
    blocks = (np.arange(span.start, span.stop) for span in spans(0, effects.levels, 2048))
    return np.concatenate(
        [
            effects.coding[column] @ draws.effects[number].of(block, chosen).mean.mean(axis=2)
            for block in blocks
        ]
    )


def plot_levels(
    fit: Regression,
    ax: Any,
    *,
    grouping: str | None = None,
    names: Sequence[str] | None = None,
    level: float = 0.95,
) -> Any:
    """Each level's departure from the population, in order, for the first `grouping` if unset.

    There is a panel for each of `names`, which are the first few effects if unset.
    """
    posterior = _sampled(fit)
    number = 0 if grouping is None else grouping_number(fit, grouping)
    effects = posterior.structure.effects[number]
    chosen = list(effects.names[:MOST_PANELS]) if names is None else np.atleast_1d(names).tolist()
    for name in chosen:
        if name not in effects.names:
            raise InputError(unknown_name("effect", name, effects.names))
    columns = [effects.names.index(name) for name in chosen]
    shown = evenly_ranked(_rough_means(posterior, number, columns[0]))
    table = {
        name: values.reshape(len(shown), -1)
        for name, values in posterior.deviations(number, shown, level).items()
    }
    order, labels = np.argsort(table["mean"][:, columns[0]]), level_names(levels_of(fit, number))
    axes = lay_out(ax, chosen, [labels[at] for at in shown[order]], effects.levels, effects.grouping)
    for panel, column in zip(axes, columns, strict=True):
        panel.axvline(0, color=INK, linewidth=0.8, zorder=0)
        draw_means(panel, table, (order, column), 0.0, COLOURS[0], "")
    axes[0].set_title(f"Departures from the population, with {100 * level:g}% intervals")
    return axes


def _at_level_means(fit: Regression, number: int, shown: Integers) -> tuple[Features, Floats]:
    """Return the features at the means of the `shown` levels of a grouping, and those of the response.

    The features have the effects of every grouping that the levels lie in.
    """
    layout, cells, sums = fit.layout, fit.statistics.cells, fit.statistics.groupings
    assert sums is not None
    levels = sums.moments[number].levels
    means = levels.origin + levels.offsets[shown]

    def columns(part: Any) -> Floats:
        return np.pad(
            (means @ part.columns_matrix(cells))[:, :-1],
            [(0, 0), (int(part.design.intercept), 0)],
            constant_values=1,
        )

    effects = {}
    for other, bars in enumerate(layout.bars):
        codes = np.arange(len(levels.weights))
        if other != number:
            pair = sums.pairs[min(number, other), max(number, other)]
            ours, theirs = (pair.first, pair.second) if number < other else (pair.second, pair.first)
            codes = np.full(len(codes), POPULATION) if len(ours) > len(codes) else theirs[np.argsort(ours)]
        effects[other] = EffectFeatures(codes[shown], np.hstack(list(map(columns, bars))))
    features = Features([columns(layout)], np.arange(layout.width), False, effects=effects)
    return features, means[:, fit.design.dense_width - 1]


def plot_forest(
    fit: Regression, ax: Axes | None, *, grouping: str | None = None, level: float = 0.95
) -> Axes:
    """Each study's own estimate beside the pooled one, for the first `grouping` if unset.

    Without predictors, the overall mean and that of a new study follow. A study of several rows shows their
    precision-weighted mean.
    """
    from scipy.special import ndtri

    posterior, sums = _sampled(fit), fit.statistics.groupings
    number = 0 if grouping is None else grouping_number(fit, grouping)
    assert sums is not None
    levels, labels = sums.moments[number].levels, level_names(levels_of(fit, number))
    shown = evenly_ranked(levels.offsets[:, fit.design.dense_width - 1])
    features, means = _at_level_means(fit, number, shown)
    reach, new = ndtri((1 + level) / 2) / np.sqrt(levels.weights[shown]), new_level(posterior)
    ax = named_lines(ax, [*(labels[at] for at in shown), *(["Overall mean", "A new study"] if new else [])])
    draw_means(
        ax,
        {"mean": means, "lower": means - reach, "upper": means + reach},
        slice(None),
        -0.18,
        COLOURS[4],
        "its own",
    )
    draw_means(ax, posterior.intervals(features, 0.0, 0.0, level), slice(None), 0.18, COLOURS[0], "pooled")
    if new:
        overall, place = posterior.summary(level), len(shown)
        mean, lower, upper = (overall[name][0] for name in ("mean", "lower", "upper"))
        ax.fill([lower, mean, upper, mean], place + np.array([0, -0.3, 0, 0.3]), color=INK, linewidth=0)
        ax.hlines(place + 1, *new.interval(level), color=INK, linewidth=2.5)
        ax.axvline(mean, color=INK, linewidth=0.6, linestyle=":", zorder=0)
    if ax.get_xlim()[0] < 0 < ax.get_xlim()[1]:
        ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    ax.set_xlabel(label(fit.design.response.name))
    ax.set_title(
        f"Means with {100 * level:g}% intervals"
        + (f", for {MOST_SHOWN} of {len(labels):,}" if len(labels) > len(shown) else "")
    )
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, handletextpad=0.3, borderaxespad=0)
    return ax


def plot_smooths(
    fit: Regression, ax: Any, *, data: Any = None, at: Mapping[str, Any] | None = None, level: float = 0.95
) -> Any:
    """The curve along each smooth, with the other columns held fixed as in "curve".

    `data` adds the rows, each moved by what the other terms and its levels' effects give it. Those do not add
    on the scale of a count or an event, so such rows are as in "curve".
    """
    layout, along = fit.layout, dict[str, str | None]()
    for term in layout.terms:
        if (axis := layout.smooth_axis(term)) is not None:
            x = names_in(fit.design.variables[term.axes[axis].number].argument)[0]
            factors = (fit.design.variables[number].column for number in term.block.factors)
            along[x] = next(
                (name for name in factors if fit.design.kinds.get(name) == "text"), None
            ) or along.get(x)
    across = min(len(along), 2)
    axes = panels(ax, math.ceil(len(along) / across), across, 6.5 if across == 1 else 5.0, 4.0).ravel()
    points = None if data is None else observed(fit, data, MOST_POINTS)
    for number, (x, by) in enumerate(along.items()):
        held = {name: value for name, value in (at or {}).items() if name != x}
        moved = points and _adjusted(fit, points, x, by, held)
        plot_curve(
            fit, axes[number], x=x, data=moved, by=by or "", at=held, level=level, samples=0, new_rows=False
        )
        if number and not by:
            axes[number].get_legend().remove()
    for spare in axes[len(along) :]:
        spare.set_axis_off()
    return axes[0] if len(along) == 1 else axes


def _adjusted(fit: Regression, points: Points, x: str, by: str | None, at: Mapping[str, Any]) -> Points:
    """Return the points as they would lie if all their other columns were as in the curve along `x`."""
    if fit.model.likelihood and fit.model.likelihood.is_count:
        return points
    posterior, predictor = _sampled(fit), fit.predictor
    columns = {
        name: text_labels(values.tolist()) if values.dtype == object else values
        for name, values in points.columns.items()
    }
    typical, _ = typical_rows(fit, x, points.columns[x], at)
    moved = {**typical.columns, **({by: columns[by]} if by else {})}
    actual, held = (
        predictor.encode(Batch(values, typical.rows, str)).features for values in (columns, moved)
    )
    chosen = posterior.usable_draws(actual)[
        :: posterior.draws.count // posterior.draws.stride // _RANKING_DRAWS + 1
    ]
    shifts = (posterior.normals(held, chosen)[0] - posterior.normals(actual, chosen)[0]).mean(axis=1)
    return Points(points.columns, points.response + shifts)


def plot_trace(fit: Regression, ax: Any, *, names: Sequence[str] | None = None) -> Any:
    """Each chain's draws of some rows of `population()`: if unset, the first eight but for smooths'."""
    draws, heights = population_draws(_sampled(fit)), set(np.array(fit.names)[fit.layout.is_smooth])
    usual = [name for name in draws if name not in heights][:8]
    chosen = names_as_typed(fit.design, list(draws), usual if names is None else names)
    axes = panels(ax, len(chosen), 1, 7.0, 1.3)[:, 0]
    for panel, name in zip(axes, chosen, strict=True):
        step = math.ceil(draws[name].shape[1] / 1000)
        panel.plot(
            np.arange(0, draws[name].shape[1], step), draws[name][:, ::step].T, linewidth=0.4, alpha=0.7
        )
        panel.set_title(label(name))
    axes[-1].set_xlabel("Draw")
    return axes
