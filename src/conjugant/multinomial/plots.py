"""Plots of shares and of a test's arms."""

from collections.abc import Callable, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from conjugant.distributions import Distribution, Probability, Simulated
from conjugant.errors import InputError, counted
from conjugant.expressions import Name, unparse
from conjugant.multinomial.ab_fit import ABFit
from conjugant.multinomial.base import DirichletFit
from conjugant.multinomial.combinations import weighted_shares
from conjugant.multinomial.description import chance_texts
from conjugant.multinomial.fit import CountsFit
from conjugant.multinomial.names import position_of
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
    """The positions of `names`, or else of the `most` largest, in their own order."""
    if names is None:
        return sorted(np.argsort(-sizes, kind="stable")[:most].tolist())
    if not (positions := [position_of(what, name, known) for name in np.atleast_1d(np.array(names, object))]):
        raise InputError(f"Name at least one {what} to plot.")
    return positions


def _legend(ax: Axes, earlier: DirichletFit | None, fit: DirichletFit) -> None:
    handles = ax.get_legend_handles_labels()[0]
    if earlier is not None:
        before = f"Before: {counted(earlier.rows, 'row')}" if earlier.rows else "Prior"
        handles.append(Line2D([], [], color=INK, linestyle="--", linewidth=1.1, label=before))
        handles.append(Line2D([], [], color=INK, linewidth=1.6, label=f"After: {counted(fit.rows, 'row')}"))
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1))


def _share(fit: DirichletFit, group: str, category: str) -> Distribution:
    row = fit.concentration[position_of("group", group, fit.tally.groups) if group else 0]
    is_chosen = np.arange(len(row)) == position_of("category", category, fit.tally.categories)
    distribution = weighted_shares(is_chosen.astype(float), row)
    assert distribution is not None
    return distribution


def _draw_shares(
    fit: CountsFit, ax: Any, level: float, names: Any, groups: Any, earlier: CountsFit | None
) -> Any:
    tally = fit.tally
    columns = _chosen("category", tally.categories, names, fit.concentration.sum(axis=0), _MOST_CURVES)
    rows = _chosen("group", tally.groups, groups, tally.table.sum(axis=1), _MOST_PANELS)
    categories, grouped = [tally.categories[at] for at in columns], fit.words.group is not None
    axes = panels(ax, len(rows), 1, 7.5, 1.2 + 2 / len(rows))[:, 0] if grouped else [new_axes(ax, 7.5, 4)]
    for row, panel in zip(rows, axes, strict=True):
        group = tally.groups[row]
        before = [_share(earlier, group, name) for name in categories] if earlier else []
        shares = [_share(fit, group, name) for name in categories]
        draw_densities(panel, shares, [label(name, 30) for name in categories], level, before)
        if grouped:
            panel.set_ylabel(fill(label(group, 32), 16), color=INK)
    limits = np.array([panel.get_xlim() for panel in axes])
    for panel in axes:
        panel.set_xlim(max(limits.min(), -0.005), min(limits.max(), 1.005))
    cuts = [
        f"; the {len(shown)} largest of {len(known):,} {noun}"
        for shown, known, given, noun in (
            (columns, tally.categories, names, "categories"),
            (rows, tally.groups, groups, "groups"),
        )
        if given is None and len(shown) < len(known)
    ]
    axes[0].set_title(f"Shares, with {100 * level:g}% intervals shaded{''.join(cuts)}")
    axes[-1].set_xlabel("Share")
    _legend(axes[0], earlier, fit)
    return axes if grouped else axes[0]


def plot_shares(
    fit: CountsFit, ax: Any, *, level: float = 0.95, names: Any = None, groups: Any = None
) -> Any:
    """Every share's posterior on one axis, with a panel for each group. `names` and `groups` choose some."""
    return _draw_shares(fit, ax, level, names, groups, None)


def _earlier(fit: Any, before: Any) -> Any:
    if before is None:
        return fit.before_last_update()
    if type(before) is not type(fit):
        raise InputError("before must be an earlier fit of the same kind.")
    # Under today's names, so that a category or an arm that came later has a curve too.
    nothing = dict.fromkeys(fit.tally.categories, 0)
    zeros = dict.fromkeys(fit.tally.groups, nothing) if fit.words.group else nothing
    return before.update(zeros, value=fit.value) if isinstance(fit, ABFit) else before.update(zeros)


def plot_share_update(
    fit: CountsFit,
    ax: Any,
    *,
    before: CountsFit | None = None,
    level: float = 0.95,
    names: Any = None,
    groups: Any = None,
) -> Any:
    """The shares now, and dashed as they were `before`: ahead of the last update, or else in the prior."""
    return _draw_shares(fit, ax, level, names, groups, _earlier(fit, before))


def plot_intervals(fit: CountsFit, ax: Axes | None, *, level: float = 0.95) -> Axes:
    """Every share with its intervals, one a line."""
    names = [f"{group} {name}".strip() for group in fit.tally.groups for name in fit.tally.categories]
    ax = draw_intervals(ax, names, fit.posterior.marginals(), level, None)
    ax.set_xlabel("Share")
    return ax


def _draw_arms(
    fit: ABFit, ax: Axes | None, level: float, names: Any, rng: Seed, earlier: ABFit | None
) -> Axes:
    arms, ax = fit.comparison(rng), new_axes(ax, 8, 4)
    shown = _chosen("arm", fit.arms, names, np.where(arms.compared, arms.means, -np.inf), _MOST_CURVES)
    # The prior of an arm with no rows is so wide that it would squeeze the others into a corner.
    shown, decision = [at for at in shown if arms.compared[at] or names is not None], arms.decision()
    chances = chance_texts(decision["prob_best"], decision.get("mcse_prob_best"))
    before = []
    if earlier is not None:
        then = earlier.comparison(rng) if earlier.rows else fit.prior_comparison(rng)
        before = [then.distribution(position_of("arm", fit.arms[at], earlier.arms)) for at in shown]
    verdicts = [f"P(best) {chances[at]}" if arms.compared[at] else "no rows" for at in shown]
    labels = [f"{label(fit.arms[at], 24)}: {verdict}" for at, verdict in zip(shown, verdicts, strict=True)]
    draw_densities(ax, [arms.distribution(at) for at in shown], labels, level, before)
    cut = (
        f"; the best {len(shown)} of {len(fit.arms):,}"
        if names is None and len(shown) < arms.compared.sum()
        else ""
    )
    ax.set(
        title=f"Arms, with {100 * level:g}% intervals shaded{cut}", xlabel="Expected value of an observation"
    )
    _legend(ax, earlier, fit)
    return ax


def plot_arms(fit: ABFit, ax: Any, *, level: float = 0.95, names: Any = None, rng: Seed = None) -> Axes:
    """Each arm's expected value on one axis, with its probability of being best."""
    return _draw_arms(fit, ax, level, names, rng, None)


def plot_arm_update(
    fit: ABFit,
    ax: Any,
    *,
    before: ABFit | None = None,
    level: float = 0.95,
    names: Any = None,
    rng: Seed = None,
) -> Axes:
    """The arms now, and dashed as they were `before`: ahead of the last update, or else in the prior."""
    return _draw_arms(fit, ax, level, names, rng, _earlier(fit, before))


def plot_lift(fit: ABFit, ax: Axes | None, *, level: float = 0.95, rng: Seed = None) -> Axes:
    """Each arm's lift over the control, with its interval."""
    table = fit.summary(level, rng=rng).drop(index=fit.control).dropna(subset="lift")
    if table.empty:
        raise InputError("Lift needs rows in the control, and in an arm besides.")
    ax, lines = named_lines(ax, list(table.index)), np.arange(len(table))
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(lines, 100 * table["lift_lower"], 100 * table["lift_upper"], color=COLOURS[0], linewidth=2)
    ax.plot(100 * table["lift"], lines, "o", color=COLOURS[0], markerfacecolor="white")
    ax.set(title=f"Lift over {label(fit.control)}, with {100 * level:g}% intervals", xlabel="Lift, %")
    return ax


def _usual_difference(fit: DirichletFit) -> str:
    """The two largest shares of the first group, in their own order; or the best rival and the control."""
    if isinstance(fit, ABFit):
        arms = fit.comparison()
        ranked = np.lexsort((-arms.means, ~arms.compared))
        others = [fit.arms[at] for at in ranked if fit.arms[at] != fit.control]
        names = [*others[:1], fit.control]
    else:
        first_group = list(fit.share_places)
        names = [first_group[at] for at in _chosen("category", (), None, fit.concentration[0], 2)]
    if len(names) < 2:
        raise InputError(f"A difference needs two things to compare, and there is only {names[0]!r}.")
    return " - ".join(unparse(Name(name)) for name in names)


def plot_difference(
    fit: DirichletFit,
    ax: Axes | None,
    *,
    expression: str | None = None,
    level: float = 0.95,
    rng: Seed = None,
) -> Axes:
    """The posterior of an `expression` such as "A - B", with the area on each side of zero marked."""
    expression = _usual_difference(fit) if expression is None else expression
    distribution, ax = fit.estimate(expression, rng=rng), new_axes(ax, 7.5, 4)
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


SHARE_PLOTS: dict[str, Callable[..., Any]] = {
    "shares": plot_shares,
    "intervals": plot_intervals,
    "difference": plot_difference,
    "update": plot_share_update,
}
ARM_PLOTS: dict[str, Callable[..., Any]] = {
    "arms": plot_arms,
    "lift": plot_lift,
    "difference": plot_difference,
    "update": plot_arm_update,
}
