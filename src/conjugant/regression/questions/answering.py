"""From a question to the columns of its answer: exactly where it is linear, and otherwise from draws."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from conjugant.distributions import Distribution
from conjugant.distributions.simulated import SimulatedArray
from conjugant.errors import InputError, UndefinedError, listing
from conjugant.regression.posteriors import COLUMNS
from conjugant.regression.posteriors.protocol import rows_by_group
from conjugant.regression.posteriors.sandwich import SandwichPosterior
from conjugant.regression.prediction.retransformation import Line
from conjugant.regression.questions.averaging import RowTotals, total_runs
from conjugant.regression.questions.draws import JointDraws
from conjugant.regression.questions.question import Question, enforce_size
from conjugant.regression.questions.rows import (
    Subgroups,
    features_of,
    has_weighted_noise,
    known_subgroups,
    made_up_run,
    opened,
    read_runs,
)
from conjugant.regression.questions.scales import AnswerScale
from conjugant.regression.questions.settled import UnsettledError, settled_totals
from conjugant.regression.questions.smearing import Smearing, can_smear, smeared
from conjugant.regression.statistics.keys import Key
from conjugant.regression.terms import POPULATION, Features
from conjugant.support.arrays import Booleans, Floats, Integers

# A ratio means nothing where the mean that it divides by has the other sign in more of the draws than this.
_DOUBTFUL_SIGN = 0.005
# The probability within one sd of a normal's mean.
ONE_SD = math.erf(math.sqrt(0.5))


class Estimates(NamedTuple):
    """The `columns` (S, lines) of an answer, for the `subgroups` that are `occupied` (S,).

    `unknown` lines are not identified, and `unsigned` ones are ratios to a mean that may be zero. `draws` is
    the number behind them, and 0 where they are exact. `smearing` is what the rows said of the noise in a
    logarithm.
    """

    columns: dict[str, Floats]
    subgroups: Subgroups
    occupied: Booleans
    unknown: Booleans
    unsigned: Booleans
    draws: int
    smearing: Smearing


def estimate(
    question: Question, data: Any, weights: Any, level: float, generator: np.random.Generator
) -> Estimates:
    """Return the answer over the rows of `data`, or with None over those of the fit."""
    is_exponentiated = _is_exponentiated(question)
    if is_exponentiated:
        logarithm = AnswerScale("", lambda eta, _: eta, Line(question.scale.rate or 1.0))
        question = replace(question, scale=logarithm, ratio=False)
    is_drawn = question.scale.line is None or question.groupings or question.compares_groups
    draws = JointDraws.of(question, generator) if is_drawn or question.ratio else None
    smearing = Smearing()
    if data is None:
        if weights is not None or (keys := known_subgroups(question)) is None:
            raise UndefinedError(_why_data(question))
        subgroups = Subgroups.of(question)
        if (totals := _without_data(question, keys, subgroups, draws)) is None:
            raise UndefinedError(_why_data(question))
    else:
        source = opened(question, data)
        subgroups = Subgroups.of(question, source)
        if draws and can_smear(question):
            draws, smearing = smeared(question, source, draws, generator)
        totals = total_runs(question, read_runs(question, source, weights, subgroups), subgroups, draws)
    occupied = totals.counts > 0
    features, values = (
        sums[occupied] / totals.counts[occupied, None, None] for sums in (totals.features, totals.draws)
    )
    groups = totals.groups[occupied] if question.groups else np.full(features.shape[:2], POPULATION)
    if line := question.scale.line:
        height = 0.0 if question.quantity == "slopes" else line.height
        features, values = features * line.slope, values * line.slope + height
        features[..., -1] += height
    if draws is None:
        columns, count = _linear_columns(question, features, groups, level, generator, is_exponentiated)
        unknown = np.isnan(columns["mean"]) & np.isnan(columns["lower"])
        return Estimates(columns, subgroups, occupied, unknown, np.zeros_like(unknown), count, smearing)
    unknown = _unidentified(question, features, groups)
    columns, unsigned = _drawn_columns(question, values, features, level, generator)
    columns = {name: np.where(unknown | unsigned, np.nan, column) for name, column in columns.items()}
    return Estimates(columns, subgroups, occupied, unknown, unsigned & ~unknown, draws.count, smearing)


def _is_exponentiated(question: Question) -> bool:
    """Return whether a ratio is the same for all a subgroup's rows, and so a contrast's exponential."""
    if not (question.ratio and question.others_cancel and question.needed <= set(question.by)):
        return False
    # The spread of a population's slopes is part of its ratio.
    return not question.groupings and not (question.population and question.fit.model.pooling)


def _without_data(
    question: Question, keys: list[Key], subgroups: Subgroups, draws: JointDraws | None
) -> RowTotals | None:
    """Return the sums over the fit's own rows, or None where its statistics do not settle them."""
    if has_weighted_noise(question) and not question.others_cancel:
        return None
    enforce_size(question, len(keys))
    run = made_up_run(question, keys, subgroups)
    if question.needed <= set(question.by):
        return total_runs(question, [run], subgroups, draws)
    model = question.fit.model
    # Weighted statistics hold weighted means, and those of a column that is set are not its subgroups'.
    is_plain = model.weighting.weights is None and set(question.at).isdisjoint(question.by)
    if question.scale.line is None or question.groupings or not is_plain:
        return None
    try:
        features, counts = settled_totals(question, keys, run)
    except UnsettledError:
        return None
    totals = RowTotals.zeros(question, len(keys), draws.count if draws else 0)
    totals.counts[run.subgroups], totals.features[run.subgroups] = counts, features
    if (groups := features_of(question, run.batch, 0)[0].groups) is not None:
        totals.groups[run.subgroups] = groups[:, None]
    if draws:
        rows = totals.features.reshape(-1, features.shape[-1])
        combinations = Features.of_matrix(rows[:, :-1], totals.groups.ravel(), rows[:, -1])
        totals.draws[:] = draws.values(combinations).reshape(totals.draws.shape)
    return totals


def _why_data(question: Question) -> str:
    unknown = [name for name in question.by if name not in question.kinds]
    names = unknown or sorted(question.needed - set(question.by)) or list(question.by)
    what = f"the rows' values of {listing(names)}" if names else "the rows' weights"
    other = (
        " Or ask about the population, with population=True."
        if question.groupings and question.scale.line
        else ""
    )
    return (
        f"These {question.quantity} depend on {what}, which the fit does not keep. Pass the data to average "
        f"over.{other}"
    )


def _linear_columns(
    question: Question,
    features: Floats,
    groups: Integers,
    level: float,
    generator: np.random.Generator,
    is_exponentiated: bool,
) -> tuple[dict[str, Floats], int]:
    """Return the columns (S, lines) for weights (S, K, p + 1) on the coefficients, and the draws used."""
    if question.quantity == "contrasts":
        later, earlier = question.compared
        features, groups = features[:, later] - features[:, earlier], groups[:, later]
    rows, count = features.reshape(groups.size, -1), 0
    columns = {name: np.full(groups.size, np.nan) for name in (*COLUMNS, "prob_positive")}
    for group, places in rows_by_group(groups.ravel()):
        try:
            posterior = question.posterior.of_group(group)
        except InputError:  # A group that its prior refuses has no answer.
            continue
        weights, constants = rows[places, :-1], rows[places, -1]
        answers: Distribution | None = posterior.combination(weights, constants)
        if answers is None:
            values = posterior.draw_combinations(weights, None, generator).values + constants
            answers, count = SimulatedArray(values), len(values)
        summary = answers.summary(level)
        if is_exponentiated:
            with np.errstate(over="ignore", invalid="ignore"):
                below, above = np.exp(answers.interval(ONE_SD))
                summary = {name: np.exp(column) for name, column in summary.items()} | {
                    "sd": (above - below) / 2
                }
        for name, column in {**summary, "prob_positive": answers.sf(0.0)}.items():
            columns[name][places] = column
    return {name: column.reshape(groups.shape) for name, column in columns.items()}, count


def _unidentified(question: Question, features: Floats, groups: Integers) -> Booleans:
    """Return which lines (S, lines) the data do not determine."""

    def is_unknown(weights: Floats, owners: Integers) -> Booleans:
        matrix = np.nan_to_num(weights.reshape(owners.size, -1)[:, :-1])
        rows = Features.of_matrix(matrix, owners.ravel() if question.groups else None)
        is_known = question.posterior.identifies(rows).reshape(owners.shape)
        return np.asarray(~is_known | np.isnan(weights[..., 0]))

    if question.quantity != "contrasts":
        return is_unknown(features, groups)
    later, earlier = question.compared
    if question.others_cancel:
        return is_unknown(features[:, later] - features[:, earlier], groups[:, later])
    unknown = is_unknown(features, groups)
    return np.asarray(unknown[:, later] | unknown[:, earlier])


def _drawn_columns(
    question: Question, values: Floats, gradients: Floats, level: float, generator: np.random.Generator
) -> tuple[dict[str, Floats], Booleans]:
    """Return the columns (S, lines) from draws (S, K, D), and which ratios divide by what may be zero.

    A ratio has no posterior mean, and nor has a mean under a logarithm. Their centres and sds come from
    quantiles. A contrast's centre is always that of its two means, so that the tables agree.
    """
    has_tails, is_sandwich = question.scale.noise, isinstance(question.posterior, SandwichPosterior)
    centres = (np.median if has_tails else np.mean)(values, axis=-1)
    unsigned = np.zeros(centres.shape, bool)
    is_chance = question.fit.model.family == "binomial" and question.scale.line is None
    is_bounded = is_chance or question.scale.rate is not None
    with np.errstate(all="ignore"):
        if question.quantity == "contrasts":
            (later, earlier), compare = question.compared, np.divide if question.ratio else np.subtract
            if question.ratio:
                gradients = gradients / centres[..., None]
            relative, gradients = gradients, gradients[:, later] - gradients[:, earlier]
            doubt = np.minimum((values >= 0).mean(axis=-1), (values <= 0).mean(axis=-1))
            if question.ratio and is_sandwich and not is_bounded:
                doubt = (_errors(question, relative, values.shape[-1], generator) < -1).mean(axis=-1)
            unsigned = (doubt[:, earlier] > _DOUBTFUL_SIGN) & question.ratio
            values, centres = (compare(part[:, later], part[:, earlier]) for part in (values, centres))
        bounded = None
        if is_sandwich:
            errors = _errors(question, gradients, values.shape[-1], generator)
            if is_bounded and question.quantity == "means":
                bounded = _within_range(values, centres[..., None], errors, is_chance)
            values = values * np.exp(errors) if question.ratio else values + errors
        answers = SimulatedArray(values.reshape(centres.size, -1).T)
        ends = answers if bounded is None else SimulatedArray(bounded.reshape(centres.size, -1).T)
        lower, upper = ends.interval(level)
        sd = (
            np.diff(answers.interval(ONE_SD), axis=0)[0] / 2 if has_tails or question.ratio else answers.std()
        )
    columns = {"mean": centres, "sd": sd, "lower": lower, "upper": upper}
    columns["prob_positive"] = answers.sf(float(question.ratio))
    return {name: column.reshape(centres.shape) for name, column in columns.items()}, unsigned


def _within_range(values: Floats, centres: Floats, errors: Floats, is_chance: bool) -> Floats:
    """Return draws of means with their errors added on the link's scale, which keeps them in range."""
    if is_chance:
        moved = special.expit(special.logit(values) + errors / (centres * (1 - centres)))
    else:
        moved = values * np.exp(errors / centres)
    # A mean that has rounded to an end of its range has no tangent there.
    return np.where(np.isnan(moved), values + errors, moved)


def _errors(question: Question, gradients: Floats, count: int, generator: np.random.Generator) -> Floats:
    """Return the errors (..., D) of answers with these gradients (..., p + 1), each from its own t.

    They are its evenly spread quantiles, in a random order.
    """
    answers = question.posterior.combination(
        np.nan_to_num(gradients.reshape(-1, gradients.shape[-1])[:, :-1])
    )
    assert answers is not None
    errors = answers.ppf((generator.permutation(count)[:, None] + 0.5) / count) - answers.median()
    return np.asarray(errors.T.reshape(*gradients.shape[:-1], count))
