"""Plots of shares and of a test's arms."""

from collections.abc import Callable, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from conjugant.distributions import Beta, Distribution, Probability, Simulated, StudentT
from conjugant.errors import InputError, counted, listing
from conjugant.expressions import Name, unparse
from conjugant.multinomial.posteriors.dirichlet import DirichletShares
from conjugant.multinomial.posteriors.experiment import Experiment
from conjugant.multinomial.posteriors.poll import Poll
from conjugant.multinomial.statistics.names import position_of_label
from conjugant.multinomial.views.description import chance_texts, measure_text
from conjugant.presentation.plots import (
    COLOURS,
    GREY,
    INK,
    draw_intervals,
    label,
    named_lines,
    new_axes,
    panels,
)
from conjugant.presentation.plots.densities import density_curve, draw_densities, hide_heights
from conjugant.presentation.printing import estimate_text
from conjugant.support.randomness import Seed

_MOST_CURVES = 2 * len(COLOURS)
_MOST_PANELS = 12


def _chosen(what: str, known: Sequence[str], names: Any, sizes: Any, most: int) -> list[int]:
    """Return the positions of `names`, or else of the `most` largest, in their own order."""
    if names is None:
        return sorted(np.argsort(-sizes, kind="stable")[:most].tolist())
    if not (
        positions := [position_of_label(what, name, known) for name in np.atleast_1d(np.array(names, object))]
    ):
        raise InputError(f"Name at least one {what} to plot.")
    return positions


def _legend(ax: Axes, rows_before: float | None = None, rows: float = 0, noun: str = "row") -> None:
    handles = ax.get_legend_handles_labels()[0]
    if rows_before is not None:
        before = f"Before: {counted(rows_before, noun)}" if rows_before else "Prior"
        handles.append(Line2D([], [], color=INK, linestyle="--", linewidth=1.1, label=before))
        handles.append(Line2D([], [], color=INK, linewidth=1.6, label=f"After: {counted(rows, noun)}"))
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1))


def _curves(shares: DirichletShares, row: int, columns: list[int]) -> list[Distribution]:
    if shares.masses.shape[1] == 1:
        return [StudentT(1.0, 0.0, np.inf)]
    betas, start = shares.betas(), row * shares.masses.shape[1]
    return [Beta(betas.a[start + column], betas.b[start + column]) for column in columns]


def _draw_shares(poll: Poll, ax: Any, level: float, names: Any, groups: Any, earlier: Poll | None) -> Any:
    tally, is_grouped = poll.tally, poll.shares.is_grouped
    columns = _chosen("category", tally.categories, names, poll.shares.masses.sum(axis=0), _MOST_CURVES)
    rows = _chosen("group", tally.groups.names, groups, tally.sizes, _MOST_PANELS)
    axes = panels(ax, len(rows), 1, 7.5, 1.2 + 2 / len(rows))[:, 0] if is_grouped else [new_axes(ax, 7.5, 4)]
    labels = [label(tally.categories[at], 30) for at in columns]
    for row, panel in zip(rows, axes, strict=True):
        before = _curves(earlier.shares, row, columns) if earlier else []
        draw_densities(panel, _curves(poll.shares, row, columns), labels, level, before)
        if is_grouped:
            panel.set_ylabel(fill(label(tally.groups.names[row], 32), 16), color=INK)
    limits = np.array([panel.get_xlim() for panel in axes])
    for panel in axes:
        panel.set_xlim(max(limits.min(), -0.005), min(limits.max(), 1.005))
    cuts = [
        f"; the {len(shown)} largest of {known:,} {noun}"
        for shown, known, given, noun in (
            (columns, len(tally.categories), names, "categories"),
            (rows, len(tally.groups), groups, "groups"),
        )
        if given is None and len(shown) < known
    ]
    axes[0].set_title(f"Shares, with {100 * level:g}% intervals shaded{''.join(cuts)}")
    axes[-1].set_xlabel("Share")
    _legend(axes[0], earlier.history.rows if earlier else None, poll.history.rows)
    return axes if is_grouped else axes[0]


def plot_shares(poll: Poll, ax: Any, *, level: float = 0.95, names: Any = None, groups: Any = None) -> Any:
    """Draw every share's posterior on one axis, with a panel for each group. `names` and `groups` choose."""
    return _draw_shares(poll, ax, level, names, groups, None)


def plot_share_update(
    poll: Poll,
    ax: Any,
    *,
    before: Poll | None = None,
    level: float = 0.95,
    names: Any = None,
    groups: Any = None,
) -> Any:
    """Draw the shares now, and dashed as they were `before`: ahead of the last update, or the prior."""
    return _draw_shares(poll, ax, level, names, groups, poll.before(before))


def plot_intervals(poll: Poll, ax: Axes | None, *, level: float = 0.95) -> Axes:
    """Draw every share with its intervals, one a line."""
    names = [f"{group} {name}".strip() for group in poll.tally.groups.names for name in poll.tally.categories]
    ax = draw_intervals(ax, names, poll.shares.marginals(), level, None)
    ax.set_xlabel("Share")
    return ax


def _shown_arms(test: Experiment, names: Any) -> list[int]:
    merits = np.where(test.compared, test.criteria.sign * test.comparison().means, -np.inf)
    # The prior of an arm with no rows is so wide that it would squeeze the others into a corner.
    return [
        at
        for at in _chosen("arm", test.arms, names, merits, _MOST_CURVES)
        if test.compared[at] or names is not None
    ]


def _draw_arms(
    test: Experiment,
    ax: Axes | None,
    level: float,
    names: Any,
    rng: Seed,
    before: Sequence[Distribution] = (),
) -> Axes:
    arms, shown, ax = test.comparison(rng), _shown_arms(test, names), new_axes(ax, 8, 4)
    chances = chance_texts(arms.decision["prob_best"], arms.decision.get("mcse_prob_best"))
    verdicts = [f"P(best) {chances[at]}" if arms.compared[at] else "no rows" for at in shown]
    labels = [f"{label(test.arms[at], 24)}: {verdict}" for at, verdict in zip(shown, verdicts, strict=True)]
    draw_densities(ax, [arms.distribution(at) for at in shown], labels, level, before)
    is_cut = names is None and len(shown) < arms.compared.sum()
    cut = f"; the best {len(shown)} of {len(test.arms):,}" if is_cut else ""
    measure = label(measure_text(test), 50) if test.columns.are_units else "an observation"
    ax.set(title=f"Arms, with {100 * level:g}% intervals shaded{cut}", xlabel=f"Expected value of {measure}")
    _legend(ax)
    return ax


def plot_arms(test: Experiment, ax: Any, *, level: float = 0.95, names: Any = None, rng: Seed = None) -> Axes:
    """Draw each arm's expected value on one axis, with its probability of being best."""
    return _draw_arms(test, ax, level, names, rng)


def plot_arm_update(
    test: Experiment,
    ax: Axes | None,
    *,
    before: Experiment | None = None,
    level: float = 0.95,
    names: Any = None,
    rng: Seed = None,
) -> Axes:
    """Draw the arms now, and dashed as they were `before`: ahead of the last update, or else in the prior."""
    earlier, shown = test.before(before), [test.arms[at] for at in _shown_arms(test, names)]
    if earlier and not set(shown) <= set(earlier.arms):
        raise InputError(
            f"The earlier test had only the arms {listing(earlier.arms)}. Choose some with names=."
        )
    seed = test.criteria.seed if rng is None else rng
    then = earlier.comparison(rng) if earlier else test.posterior.prior_comparison(seed)
    curves = [then.distribution((earlier or test).arms.index(name)) for name in shown]
    ax = _draw_arms(test, ax, level, names, rng, curves)
    _legend(
        ax, earlier.sizes.sum() if earlier else 0, test.sizes.sum(), "unit" if test.columns.unit else "row"
    )
    return ax


def _draw_lifts(table: Any, names: list[str], ax: Axes | None, title: str, level: float) -> Axes:
    if table.empty:
        raise InputError("Lift needs rows in the control, and in an arm besides.")
    ax, lines = named_lines(ax, names), np.arange(len(table))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(lines, 100 * table["lift_lower"], 100 * table["lift_upper"], color=COLOURS[0], linewidth=2)
    ax.plot(100 * table["lift"], lines, "o", color=COLOURS[0], markerfacecolor="white", label="Pooled")
    ax.set(title=f"{title}, with {100 * level:g}% intervals", xlabel="Lift, %")
    return ax


def plot_lift(test: Experiment, ax: Axes | None, *, level: float = 0.95, rng: Seed = None) -> Axes:
    """Draw each arm's lift over the control, with its interval."""
    control = test.arms[test.control]
    table = test.summary(level, rng).drop(index=control).dropna(subset="lift")
    return _draw_lifts(table, list(table.index), ax, f"Lift over {label(control)}", level)


def plot_segments(test: Experiment, ax: Axes | None, *, level: float = 0.95) -> Axes:
    """Draw each segment's pooled lift with its interval, and its raw lift unless that is far out."""
    table = test.segments(level).dropna(subset="lift")
    names = [segment if len(test.arms) == 2 else f"{segment}: {arm}" for segment, arm in table.index]
    ax = _draw_lifts(table, names, ax, f"Lift over {label(test.arms[test.control])} by segment", level)
    left, right = ax.get_xlim()
    ax.plot(100 * table["raw_lift"], np.arange(len(table)), "x", color=GREY, label="Raw")
    ax.set_xlim(*np.clip(ax.get_xlim(), 3 * left - 2 * right, 3 * right - 2 * left))
    _legend(ax)
    return ax


def _usual_difference(model: Poll | Experiment) -> str:
    """Return the difference of the first group's two largest shares, or of the best rival and control."""
    if isinstance(model, Experiment):
        ranked = np.lexsort((-model.criteria.sign * model.comparison().means, ~model.compared))
        names = [*[model.arms[at] for at in ranked if at != model.control][:1], model.arms[model.control]]
    else:
        first_group = list(model.shares.places)
        names = [first_group[at] for at in _chosen("category", (), None, model.shares.masses[0], 2)]
    if len(names) < 2:
        raise InputError(f"A difference needs two things to compare, and there is only {names[0]!r}.")
    return " - ".join(unparse(Name(name)) for name in names)


def plot_difference(
    model: Poll | Experiment,
    ax: Axes | None,
    *,
    expression: str | None = None,
    level: float = 0.95,
    rng: Seed = None,
) -> Axes:
    """Draw the posterior of an `expression` such as "A - B", with the area on each side of zero marked."""
    expression = _usual_difference(model) if expression is None else expression
    distribution, ax = model.scope().estimate(expression, rng), new_axes(ax, 7.5, 4)
    points, heights = density_curve(distribution, through=0.0)
    top = 1.3 * heights.max() if np.isfinite(heights.max()) else 1.0
    heights = np.minimum(heights, top)
    below, above = float(distribution.cdf(0.0)), float(distribution.sf(0.0))
    error = 0.0
    if isinstance(distribution, Simulated):
        error = Probability.simulated(above, distribution.effective_size).mcse
    for side, chance, rest, words, colour in (
        (points <= 0, below, above, "Below", COLOURS[1]),
        (points >= 0, above, below, "Above", COLOURS[0]),
    ):
        text = f"{words} zero: {Probability(chance, error, rest).text()}"
        ax.fill_between(points[side], heights[side], color=colour, alpha=0.45, linewidth=0, label=text)
    ax.plot(points, heights, color=INK, linewidth=1.4)
    ax.axvline(0, ymax=0.82, color=INK, linewidth=0.8)
    hide_heights(ax, top)
    ax.set(title=f"{label(expression)}: {estimate_text(distribution, level)}", xlabel=label(expression, 70))
    ax.legend(loc="upper center", ncols=2)
    return ax


POLL_PLOTS: dict[str, Callable[..., Any]] = {
    "shares": plot_shares,
    "intervals": plot_intervals,
    "difference": plot_difference,
    "update": plot_share_update,
}
TEST_PLOTS: dict[str, Callable[..., Any]] = {
    "arms": plot_arms,
    "lift": plot_lift,
    "difference": plot_difference,
    "update": plot_arm_update,
}
SEGMENT_PLOTS: dict[str, Callable[..., Any]] = {"segments": plot_segments}
