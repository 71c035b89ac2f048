"""A regression's plots: its coefficients, and its curve along one predictor."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from conjugant.errors import InputError, unknown_name
from conjugant.expressions import names_in
from conjugant.presentation.plots import COLOURS, GREY, INK, draw_intervals, label, new_axes
from conjugant.regression.fit import Regression
from conjugant.regression.prediction.new_weights import noise_shares
from conjugant.regression.terms import Features
from conjugant.regression.terms.variables import unchecked_numbers
from conjugant.regression.views.generalized import event_of, linear_name
from conjugant.regression.views.plots.data import (
    Points,
    chosen_coefficients,
    factor_columns,
    numeric_columns,
    observed,
    span_of,
    typical_rows,
)
from conjugant.support.arrays import Floats
from conjugant.support.randomness import Seed, generator_from
from conjugant.tables import Batch, as_dates

_GRID_POINTS = 300
MOST_POINTS = 5000


def plot_coefficients(
    fit: Regression, ax: Axes | None, *, level: float = 0.95, names: Sequence[str] | None = None
) -> Axes:
    """Coefficients with intervals. The intercept, whose scale would hide the rest, shows only if named."""
    chosen, known = chosen_coefficients(fit, names), fit.names
    names = [known[position] for position in chosen]
    ax = draw_intervals(ax, names, fit.posterior.marginals(Features.of_coefficients(np.array(chosen))), level)
    ax.set_xlabel(f"Coefficient, in units of {label(linear_name(fit), 60)}")
    return ax


def plot_curve(
    fit: Regression,
    ax: Axes | None,
    *,
    x: str | None = None,
    data: Any = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    span: tuple[Any, Any] | None = None,
    level: float = 0.95,
    samples: int | None = None,
    new_rows: bool = True,
    rng: Seed = None,
) -> Axes:
    """The fitted curve along the column `x`, with bands for the mean and for a new row, and sampled curves.

    There is a curve for each level of `by`, which is the first factor with few levels if unset. Other columns
    are held at their values in `at`, or else at their means and reference levels. `data` adds points, and
    `span` is the stretch of `x` to show. In a weighted fit a new row's band needs its weight. That is in
    `at`, under the column's name or else "weights"; or it is that of the average noise in `data`. Without
    `new_rows` there is no such band. A multilevel curve is the population's, and its new row is of a new
    level, unless `at` names a level.
    """
    choices, at = numeric_columns(fit), dict(at or {})
    if not choices:
        raise InputError("A curve needs a numeric predictor, and this model has none. Plot 'coefficients'.")
    x = choices[0] if x is None else x
    if x not in choices:
        raise InputError(unknown_name("numeric predictor", x, choices))
    by, groups = _groups(fit, by, at)
    grid = np.linspace(*span_of(fit, x, span), _GRID_POINTS)
    position = as_dates if fit.design.kinds[x] == "date" else np.asarray
    samples = (6 if len(groups) == 1 else 0) if samples is None else samples
    ax, generator = new_axes(ax), generator_from(rng)
    points = data if data is None or isinstance(data, Points) else observed(fit, data, MOST_POINTS)
    weight_name = "weights" if fit.model.weighting.weights is True else fit.model.weighting.weights
    weight, is_chance = None, fit.model.family == "binomial"
    if is_chance and points:
        points = points._replace(response=points.response / points.columns.get(str(weight_name), 1.0))
    new_rows = new_rows and not (fit.model.known_noise or is_chance)
    if new_rows and weight_name not in (None, *choices):
        weights = points.columns.get(weight_name, ()) if points else ()
        weight = at.pop(weight_name, 1 / np.mean(1 / np.asarray(weights)) if len(weights) else np.nan)

    handles: list[Any] = []
    for number, group in enumerate(groups):
        colour = COLOURS[number % len(COLOURS)]
        rows, held = typical_rows(fit, x, grid, at | ({by: group} if by else {}))
        noise = noise_shares("observation", rows.columns.get(weight_name, weight)) if new_rows else np.nan
        _draw_curve(fit, ax, position(grid), rows, noise, level, colour, samples, generator)
        if points is not None:
            _draw_points(
                ax, _at_one_exposure(fit, points, rows, x), x, position, by, group, colour if by else INK
            )
        handles.append(
            Line2D([], [], color=colour, linewidth=2, label=label(group) if by else "Fitted curve")
        )

    shade = GREY if by else COLOURS[0]
    handles += [Patch(color=shade, alpha=0.4, linewidth=0, label=f"{100 * level:g}% for the mean")]
    if new_rows and np.isnan(noise).all():
        handles += [Patch(visible=False, label="No band for a new row:\nit depends on the weight")]
    elif new_rows:
        new_row = "a new row" if weight is None else f"a new row of weight {float(weight):.3g}"
        handles += [Patch(color=shade, alpha=0.14, linewidth=0, label=f"{100 * level:g}% for {new_row}")]
    if samples:
        handles.append(Line2D([], [], color=shade, linewidth=0.6, label="Sampled curves"))
    ax.legend(handles=handles, title=label(by) if by else None, alignment="left")
    held.pop(by or "", None)
    ax.set_title(
        label("At " + ", ".join(f"{name} = {value}" for name, value in held.items()), 80) if held else ""
    )
    ax.set(
        xlabel=label(x),
        ylabel=label(f"Chance that {event_of(fit)}" if is_chance else fit.design.response.name, 60),
    )
    ax.margins(x=0.01)
    return ax


def _groups(fit: Regression, by: str | None, at: Mapping[str, Any]) -> tuple[str | None, Sequence[str]]:
    kinds = fit.design.kinds
    factors = {name: levels for name, levels in factor_columns(fit).items() if kinds[name] == "text"}
    if by is None:
        by = next((name for name, levels in factors.items() if 0 < len(levels) <= 6 and name not in at), None)
    elif by and by not in factors:
        raise InputError(unknown_name("factor", by, factors))
    return by, factors[by] if by else [""]


def _draw_curve(
    fit: Regression,
    ax: Axes,
    grid: Any,
    rows: Batch,
    noise: Any,
    level: float,
    colour: str,
    samples: int,
    generator: np.random.Generator,
) -> None:
    predictor = fit.predictor
    features, extra = predictor.encode(rows).with_blanks()
    levels = fit.layout.groupings
    known = {number: rows for number, rows in features.effects.items() if rows.codes[0] < len(levels[number])}
    new_row, features = features, replace(features, effects=known)
    for line, share, opacity in ((new_row, noise, 0.14), (features, 0.0, 0.3)):
        if not np.isnan(share).all():
            band = predictor.answering.marginals(line, share, extra).interval(level)
            ax.fill_between(grid, *band, color=colour, alpha=opacity, linewidth=0)
    if samples:
        if predictor.response_scale:
            curves = predictor.response_scale.draw(features, 0.0, samples, generator).means
        else:
            curves = predictor.posterior.draw_rows(features, samples, generator, extra).means
        ax.plot(grid, curves, color=colour, linewidth=0.6, alpha=0.7)
    ax.plot(grid, predictor.answering.marginals(features, 0.0, extra).median(), color=colour, linewidth=2)


def _at_one_exposure(fit: Regression, points: Points, rows: Batch, x: str) -> Points:
    """Return counts scaled to the exposure at which the curve's `rows` are held, as its title says."""
    offset, likelihood = fit.design.offset, fit.model.likelihood
    if offset is None or likelihood is None or likelihood.link != "log" or x in names_in(offset.node):
        return points
    if any(fit.design.kinds[name] == "text" for name in names_in(offset.node)):
        return points
    exposures = unchecked_numbers(offset.node, Batch(points.columns, len(points.response), str))
    with np.errstate(all="ignore"):
        return points._replace(
            response=points.response * np.exp(unchecked_numbers(offset.node, rows)[0] - exposures)
        )


def _draw_points(
    ax: Axes,
    points: Points,
    x: str,
    position: Callable[[Floats], Any],
    by: str | None,
    group: str,
    colour: str,
) -> None:
    chosen = points.columns[by] == group if by else slice(None)
    many = len(points.response) > 500
    style: dict[str, Any] = {
        "s": 4 if many else 14,
        "alpha": 0.3 if many else 0.75,
        "linewidths": 0,
        "zorder": 3,
    }
    ax.scatter(position(points.columns[x][chosen]), points.response[chosen], color=colour, **style)
