"""Regressions by group in a report, and in ArviZ."""

from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import DataError, counted
from conjugant.fit import draw_count
from conjugant.presentation.export import MOST_SENTENCES, Check, Quantity, ReportContent, Trace
from conjugant.presentation.printing import Description, to_precision
from conjugant.regression.export.accounts import coefficient_sentences, regress_call
from conjugant.regression.export.traces import Rows, complete_rows, observations
from conjugant.regression.groups.keys import kinds_with
from conjugant.support.arrays import Floats, Integers

if TYPE_CHECKING:
    from conjugant.regression.groups.base import FitByGroup
    from conjugant.regression.groups.fit import GroupedFit
    from conjugant.regression.groups.hierarchical_fit import HierarchicalFit

_NOISE_UNCHECKED = Check(
    "Noise", None, "It is taken as normal, and even within a group. This is not checked."
)


def _range_sentences(fit: "FitByGroup", description: Description) -> list[str]:
    """How each coefficient differs between the groups."""
    shape, sentences = (len(fit), len(fit.names)), []
    lowers, uppers = (description.table[end].to_numpy().reshape(shape).T for end in ("lower", "upper"))
    means = description.table["mean"].to_numpy().reshape(shape).T
    for position in range(fit.design.intercept and shape[1] > 1, min(shape[1], MOST_SENTENCES)):
        mean, lower, upper = means[position], lowers[position], uppers[position]
        if (known := np.isfinite(mean + lower + upper)).any():
            least, most = (
                f"{to_precision(mean[at], 5 * (upper[at] - lower[at]))} in {fit.labels.names[at]}"
                for at in np.flatnonzero(known)[np.argsort(mean[known])[[0, -1]]]
            )
            sentences.append(
                f"The coefficient of {fit.names[position]} ranges from {least} to {most}. Its "
                f"{100 * description.level:.6g}% interval is above zero in {(lower > 0).sum():,} of "
                f"{counted(len(fit), 'group')}, and below zero in {(upper < 0).sum():,}."
            )
    return sentences


def _by(fit: "FitByGroup") -> str | list[str]:
    return fit.by[0] if len(fit.by) == 1 else fit.by


def account_of_separate(fit: "GroupedFit", description: Description) -> ReportContent:
    """Of a regression for each group."""
    plots = {"groups": "Each group's coefficients, from its own rows alone."} if len(fit) else {}
    call = regress_call(fit, by=_by(fit))
    return ReportContent(_range_sentences(fit, description), plots, [_NOISE_UNCHECKED], call)


def account_of_pooled(fit: "HierarchicalFit", description: Description) -> ReportContent:
    """Of groups that are drawn from one population."""
    level = description.level
    typical = coefficient_sentences(fit.layout, fit.population(level).head(len(fit.names)), level)
    sentences = [*(f"In the typical group: {each}" for each in typical), *_range_sentences(fit, description)]
    plots = {"groups": "Each group's pooled estimate, beside the one from its own rows alone."}
    call = regress_call(fit, by=_by(fit), pool=True, noise=fit.noise, **fit.sampling.options())
    return ReportContent(sentences, plots, [_NOISE_UNCHECKED], call).with_chains(fit.convergence)


def _located_rows(fit: "FitByGroup", data: Any, draws: int) -> tuple[list[Rows], Floats, Integers]:
    """The complete rows, if there are data, with all their features (n, p) and their groups (n,)."""
    rows = [] if data is None else list(complete_rows(fit, data, draws, kinds_with(fit.labels.by, {})))
    groups = [fit.labels.locate(each.batch)[each.chosen] for each in rows]
    for each, located in zip(rows, groups, strict=True):
        if (located < 0).any():
            place = each.batch.place(int(each.chosen[located.argmin()]))
            raise DataError(f"There is a group that the fit has not seen at {place}.")
    features = np.vstack([np.empty((0, len(fit.names))), *(each.features for each in rows)])
    return rows, features, np.concatenate([np.empty(0, np.intp), *groups])


def _by_group(fit: "FitByGroup", coefficients: Floats, noise: Floats) -> dict[str, Quantity]:
    groups = {"group": fit.labels.names}
    return {
        "coefficients": Quantity(coefficients, {**groups, "coefficient": fit.names}),
        "noise_sd": Quantity(noise, groups),
    }


def trace_of_separate(fit: "GroupedFit", data: Any, draws: int, generator: np.random.Generator) -> Trace:
    """`coefficients` and `noise_sd` by group."""
    width = len(fit.names)
    draw_count(draws, len(fit) * (width + 1))
    rows, features, groups = _located_rows(fit, data, draws)
    coefficients, noise = np.full((draws, len(fit), width), np.nan), np.full((draws, len(fit)), np.nan)
    means, known_noise = np.full((draws, len(groups)), np.nan), False
    for position, member in fit.solved():
        own, known_noise = np.flatnonzero(groups == position), member.posterior.known_noise
        values, noise[:, position] = member.posterior.draw(
            np.vstack([np.eye(width), features[own]]), draws, generator
        )
        coefficients[:, position], means[:, own] = values[:, :width], values[:, width:]
    quantities = _by_group(fit, coefficients, noise)
    if known_noise:
        del quantities["noise_sd"]
    return Trace(quantities, observations(fit, rows, means, noise[:, groups]) if rows else None)


def trace_of_pooled(fit: "HierarchicalFit", data: Any) -> Trace:
    """Those, and the `population`, from the sampler's own chains."""
    chains, draws = len(fit.posterior.noise_df), fit.posterior.noise_df.size
    values = np.moveaxis(fit.posterior.groups.reshape(len(fit), -1, draws), -1, 0).copy()
    population = np.column_stack([each.ravel() for each in fit.population_draws.values()])
    quantities = _by_group(fit, values[..., :-1], values[..., -1])
    quantities["population"] = Quantity(population, {"quantity": list(fit.population_draws)})
    rows, features, groups = _located_rows(fit, data, draws)
    means = np.zeros((draws, len(groups)))
    for position, feature in enumerate(features.T):
        means += values[:, groups, position] * feature
    return Trace(quantities, observations(fit, rows, means, values[:, groups, -1]) if rows else None, chains)
