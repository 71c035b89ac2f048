"""Plots of two columns at a time: where new rows fall, and where the means lie."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from conjugant.distributions import MultivariateT, tail_of
from conjugant.errors import InputError
from conjugant.normal.model import NormalModel
from conjugant.normal.posteriors.exact import ExactNormalPosterior
from conjugant.normal.views.summaries import sampled_posterior
from conjugant.presentation.plots import COLOURS, GREY, INK, label, new_axes, panels
from conjugant.rows.columns import column_names, position_of
from conjugant.support.arrays import Floats, Integers

_MOST_POINTS = 3000


def chosen_columns(model: NormalModel, columns: Sequence[str] | None, most: int) -> Integers:
    """Return the positions of the named columns, or of the first few that vary."""
    usable = [name for name, varies in zip(model.columns, model.posterior.varying, strict=True) if varies]
    asked = usable[:most] if columns is None else column_names(columns)
    names = list(dict.fromkeys(usable[position_of(name, usable, "varying column")] for name in asked))
    if not names:
        raise InputError("columns must name at least one column.")
    return np.array([model.columns.index(name) for name in names])


def title(axes: Any, ax: Any, model: NormalModel, shown: int, text: str) -> None:
    """Head a figure of panels, if it is ours, and say so if it leaves columns out."""
    if ax is None:
        rest = f" ({shown} of {len(model.columns)} columns)" if shown < len(model.columns) else ""
        axes.flat[0].figure.suptitle(text + rest, x=0.01, ha="left", size=11)


def _thinned(values: Floats) -> Floats:
    return values[:: len(values) // _MOST_POINTS + 1]


def _dots(ax: Axes, points: Floats) -> None:
    many = len(points) > 400
    ax.plot(
        *points.T,
        ".",
        color=INK,
        markersize=2.5 if many else 5,
        alpha=0.25 if many else 0.55,
        markeredgewidth=0,
        zorder=1.5,
    )


def _ellipse(ax: Axes, pair: MultivariateT, radius: float) -> None:
    angles = np.linspace(0, 2 * np.pi, 200)
    outline = (pair.location + radius * np.column_stack([np.cos(angles), np.sin(angles)]) @ pair.factor).T
    ax.fill(*outline, color=COLOURS[0], alpha=0.13, linewidth=0)
    ax.plot(*outline, color=COLOURS[0], linewidth=1)


def _principal_axes(ax: Axes, pair: MultivariateT, level: float) -> None:
    """Draw the axes of the standardised pair, which do not depend on the columns' units."""
    sds = np.sqrt(pair.scale.diagonal())
    correlation = np.clip(pair.scale[0, 1] / sds[0] / sds[1], -1, 1)
    for sign in (1, -1):
        reach = pair.radius(level) * np.sqrt((1 + sign * correlation) / 2) * sds * [1, sign]
        ax.plot(*np.array([pair.location - reach, pair.location + reach]).T, color=COLOURS[1], linewidth=1)


def plot_pairs(
    model: NormalModel,
    ax: Any,
    *,
    data: Any = None,
    columns: Sequence[str] | None = None,
    level: float = 0.95,
) -> Any:
    """Draw the ellipses that hold half and `level` of new rows, with their axes, for each pair of columns.

    Each column's own density is on the diagonal. `data` adds its rows.
    """
    tail_of(level)
    chosen = chosen_columns(model, columns, 6)
    joint = model.posterior.predictive.marginal(np.cumsum(model.posterior.varying)[chosen] - 1)
    values = np.empty((0, len(chosen))) if data is None else model.read(data).values[:, chosen]
    reach = joint.marginal(np.arange(min(len(chosen), 2))).radius(level) * np.sqrt(joint.scale.diagonal())
    spanned = np.vstack([values, joint.location - reach, joint.location + reach])
    ends = np.column_stack([np.nanmin(spanned, axis=0) - reach / 10, np.nanmax(spanned, axis=0) + reach / 10])
    # One set of axes has room for one pair.
    single = len(chosen) == 2 and (ax is None or np.size(ax) == 1)
    side = 5.0 if single or len(chosen) == 1 else max(8 / len(chosen), 1.7)
    across = 1 if single else len(chosen)
    axes = panels(ax, across, across, width=side * 1.04, height=side)
    for (row, column), panel in np.ndenumerate(axes):
        if single:
            row = 1
        if column > row:
            panel.set_axis_off()
            continue
        if column == row:
            _density(panel, joint.marginal(row), values[:, row], ends[row])
        else:
            pair = joint.marginal([column, row])
            if model.posterior.unidentified[chosen[column], chosen[row]]:
                panel.text(0.5, 0.5, "not identified", ha="center", color=GREY, transform=panel.transAxes)
            else:
                for share in (level, min(0.5, level)):
                    _ellipse(panel, pair, pair.radius(share))
                _principal_axes(panel, pair, level)
            _dots(panel, _thinned(values[:, [column, row]]))
            panel.set_ylim(*ends[row])
            panel.set_ylabel(label(model.columns[chosen[row]], 22) if not column else "")
        panel.set_xlim(*ends[column])
        panel.locator_params(nbins=6 if single else 4)
        panel.set_xlabel(label(model.columns[chosen[column]], 22) if row == len(chosen) - 1 else "")
        panel.tick_params(labelbottom=row == len(chosen) - 1, labelleft=not column)
    text = f"Where {100 * min(0.5, level):g}% and {100 * level:g}% of new rows fall"
    title(axes, ax, model, len(chosen), text if len(chosen) > 1 else "The density of a new row")
    return axes[0, 0] if axes.size == 1 else axes


def _density(ax: Axes, one: MultivariateT, values: Floats, ends: Floats) -> None:
    if len(seen := values[~np.isnan(values)]):
        ax.hist(
            seen,
            bins=int(np.clip(2 * len(seen) ** 0.5, 12, 50)),
            range=tuple(ends),
            density=True,
            color=GREY,
            alpha=0.4,
        )
    grid = np.linspace(ends[0], ends[1], 200)
    ax.plot(grid, one.pdf(grid[:, None]), color=COLOURS[0])
    ax.set_ylim(bottom=0)
    ax.get_yaxis().set_visible(False)
    ax.spines["left"].set_visible(False)


def plot_means(
    model: NormalModel, ax: Axes | None, *, columns: Sequence[str] | None = None, level: float = 0.95
) -> Axes:
    """Draw the joint posterior of two columns' means, with the line of equal means if it is in sight."""
    tail_of(level)
    chosen, posterior = chosen_columns(model, columns, 2), model.posterior
    lower, upper = posterior.means().interval(0.5)
    if len(chosen) != 2 or not (upper > lower)[chosen].all():
        raise InputError("This plot needs two columns, whose means are not known exactly.")
    ax, shares = new_axes(ax, 5.4, 5.2), (level, min(0.5, level))
    if isinstance(posterior, ExactNormalPosterior):
        pair = posterior.joint_means().marginal(chosen)
        radii = [pair.radius(share) for share in shares]
    else:
        draws, centre = sampled_posterior(model).draws.flat().mean[:, chosen], posterior.mean[chosen]
        pair = MultivariateT.from_factor(centre, draws - centre)
        # Each ellipse holds its share of the draws, however heavy their tails.
        radii = list(np.quantile(pair.mahalanobis(draws), shares))
        _dots(ax, _thinned(draws))
    for radius in radii:
        _ellipse(ax, pair, radius)
    ax.plot(*pair.location, "o", color=COLOURS[0], markerfacecolor="white")
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    if (start := max(left, bottom)) < (stop := min(right, top)):
        ax.plot([start, stop], [start, stop], "--", color=COLOURS[1], linewidth=1.2, label="Equal means")
        ax.legend(loc="lower right")
    ax.set(xlim=(left, right), ylim=(bottom, top))
    ax.set_xlabel(f"Mean of {label(model.columns[chosen[0]])}")
    ax.set_ylabel(f"Mean of {label(model.columns[chosen[1]])}")
    ax.set_title(f"Posterior of two means, with {100 * min(0.5, level):g}% and {100 * level:g}% regions")
    return ax
