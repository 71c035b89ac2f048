"""The table of an answer, and the words around it."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from conjugant.errors import listing
from conjugant.expressions import Call, names_in, walk
from conjugant.expressions.tree import COMPARISONS
from conjugant.presentation.printing import Description
from conjugant.regression.posteriors.sandwich import SandwichPosterior
from conjugant.regression.questions.answering import Estimates
from conjugant.regression.questions.question import Question
from conjugant.regression.questions.rows import own_kind
from conjugant.regression.questions.smearing import can_smear
from conjugant.regression.statistics import Groups
from conjugant.support.arrays import Booleans
from conjugant.tables import Labels


def _values(question: Question, name: str) -> "pd.Index[Any]":
    """Return a column's value in each setting, of the type that it has in the data."""
    labels = question.labels(name)
    distinct = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    index = Groups({name: own_kind(question, name)}, [(label,) for label in distinct], {}).index
    return index[[distinct[label] for label in labels]]


def _lines(question: Question) -> "list[pd.Index[Any]]":
    """Return the levels of the index within one subgroup."""
    levels = [_values(question, name) for name in question.at if name not in question.held]
    if question.quantity != "contrasts":
        return levels
    labels, (later, earlier) = question.labels(question.column), question.compared
    sign = "/" if question.ratio else "-"
    names = [f"{labels[one]} {sign} {labels[other]}" for one, other in zip(later, earlier, strict=True)]
    return [*(level[later] for level in levels[:-1]), pd.Index(names, name="contrast")]


def described(question: Question, estimates: Estimates, level: float) -> tuple[Description, list[str]]:
    """Return the printed form of an answer, and those of its notes that call for a warning."""
    subgroups, width = estimates.subgroups, estimates.unknown.shape[1]
    levels, order = [], np.zeros(1, np.intp)
    if question.by:
        groups = Groups(
            subgroups.kinds, list(itertools.compress(subgroups.keys, estimates.occupied)), subgroups.orders
        )
        order = groups.order
        levels = [
            groups.index.get_level_values(place)[order].repeat(width) for place in range(len(question.by))
        ]
    levels += [line[np.tile(np.arange(width), len(order))] for line in _lines(question)]
    levels = levels or [pd.Index([question.column], name="slope")]
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]
    columns = {name: column[order].ravel() for name, column in estimates.columns.items()}
    chance = columns.pop("prob_positive")
    if question.quantity != "means":
        columns["prob_above_one" if question.ratio else "prob_positive"] = chance
    reasons = _nan_reasons(
        question, index, estimates.unknown[order].ravel(), estimates.unsigned[order].ravel()
    )
    bare = []
    if isinstance(posterior := question.posterior, SandwichPosterior):
        # The posterior has warned of these itself.
        is_bare = np.isnan(columns["lower"]) & ~np.isnan(columns["mean"])
        advice = "" if question.others_cancel else " A contrast on the model's own scale may have one."
        bare = [f"Some answers have no interval. {posterior.why_unknown}{advice}"] if is_bare.any() else []
    if question.fit.imputation_count and subgroups.dropped and question.needed - set(question.by):
        reasons.append(
            "These answers leave out the rows with holes, which may differ from the rest. To average over "
            "all the rows, pass the completed tables, such as the fit's imputations."
        )
    if (bias := estimates.smearing.bias) != 1:
        reasons.append(
            f"The noise in {question.fit.design.response.name} is not normal in these rows, which makes "
            f"the answers about {abs(bias - 1):.0%} too {'large' if bias > 1 else 'small'}. To allow for "
            "that, pass all the fit's own rows, and choose among them with by=, at= or weights=."
        )
    data = {"formula": question.fit.formula, "quantity": question.quantity, "column": question.column}
    data["response"] = question.scale.name
    description = Description(
        _title(question),
        _facts(question, estimates),
        pd.DataFrame(columns, index),
        level,
        notes=[*reasons, *bare, *_noise_notes(question, estimates), *_notes(question)],
        headings={"prob_positive": "P(>0)", "prob_above_one": "P(>1)"},
        data=data,
    )
    return description, reasons


def _title(question: Question) -> str:
    response, column = question.scale.name, question.column
    if question.quantity == "slopes":
        unit = "day" if question.kinds[column] == "date" else "unit"
        return f"Change in {response} for each {unit} of {column}"
    if question.quantity == "means":
        return f"Mean {response} by {column}"
    return f"{'Ratios of' if question.ratio else 'Differences in'} mean {response} by {column}"


def _facts(question: Question, estimates: Estimates) -> dict[str, str]:
    facts = {"Model": question.fit.formula}
    if question.needed - set(question.by) or estimates.subgroups.rows is not None:
        facts["Averaged over"] = estimates.subgroups.text
    if question.by:
        facts["Within each"] = listing(question.by)
    chosen = [name for name in question.at if name not in question.held]
    if chosen := chosen if question.quantity == "slopes" else chosen[:-1]:
        facts["At chosen values of"] = listing(chosen)
    if held := [f"{name} = {question.labels(name)[0]}" for name in question.at if name in question.held]:
        facts["Holding"] = listing(held)
    if question.population and (question.fit.design.groupings or question.fit.grouping):
        facts["Groups"] = "averaged over their population"
    elif question.groupings:
        facts["Groups"] = "these rows' own, and not the population that they come from"
    if estimates.draws:
        facts["Draws"] = f"{estimates.draws:,}"
    return facts


def _noise_notes(question: Question, estimates: Estimates) -> list[str]:
    """Return what the mean of a retransformed response assumes."""
    fit, scale, modelled = question.fit, question.scale, question.fit.design.response.name
    if not scale.noise or question.others_cancel:
        return []
    if fit.model.known_noise:
        noise = f"They are of its true value, without the errors in {modelled}."
    elif estimates.smearing.are_used:
        noise = (
            f"They take the noise in {modelled} to have one spread, and the shape of these rows' residuals."
        )
    elif scale.exponent is None:
        noise = f"They take the noise in {modelled} to have one spread."
    else:
        noise = f"They take the noise in {modelled} to be normal, with one spread."
        noise += " To allow for skew, pass the fit's own rows." if can_smear(question) else ""
    if question.population and scale.exponent and (fit.design.groupings or fit.grouping):
        noise += " They take the groups' effects to be normal."
    return [f"These are of the mean of {scale.name}, not its median. {noise}"]


def _notes(question: Question) -> list[str]:
    fit, notes = question.fit, []
    for name, values in question.at.items():
        extent = fit.statistics.extents.get(name)
        if (
            extent
            and not isinstance(values, Labels)
            and (values.min() < extent.least or values.max() > extent.greatest)
        ):
            notes.append(
                f"Some chosen values of {name} lie outside the fitted rows, so they are extrapolated."
            )
    calls = (
        node
        for variable in fit.design.variables
        for node in walk(variable.argument)
        if isinstance(node, Call)
    )
    steps = (call for call in calls if call.function in COMPARISONS and question.column in names_in(call))
    if question.quantity == "slopes" and any(steps):
        notes.append(f"A slope leaves out any jump in {question.column}. For that, use contrasts with at=.")
    return [
        *notes,
        *fit.misfits(),
        *(fit.posterior.convergence.problems() if fit.posterior.convergence else ()),
    ]


def _nan_reasons(
    question: Question, index: "pd.Index[Any]", unknown: Booleans, unsigned: Booleans
) -> list[str]:
    def named(lines: Booleans) -> str:
        return listing(
            [" ".join(map(str, line)) if isinstance(line, tuple) else line for line in index[lines]]
        )

    reasons = []
    if unknown.any():
        cause = "The model's terms are confounded in the rows that it was fitted to."
        if cells := _empty_cells(question):
            cause = f"The fit has no rows in {listing(cells, 4)}. Keep to other cells with by= or at=."
        reasons.append(f"Not identified, and so NaN: {named(unknown)}. {cause}")
    if unsigned.any():
        reasons.append(
            f"NaN, since the mean that it divides by may be zero: {named(unsigned)}. Ask for differences."
        )
    return reasons


def _empty_cells(question: Question) -> list[str]:
    """Return the first few combinations of levels that an interaction has no rows for."""
    fit, texts = question.fit, []
    for number, crossing in enumerate(fit.design.crossings):
        if fit.statistics.large and fit.statistics.large.crossing == number:
            continue
        present = {labels for owner, labels in fit.statistics.cells if owner == number}
        names = [
            fit.design.variables[factor].column or fit.design.variables[factor].name
            for factor in crossing.factors
        ]
        cells = itertools.product(*(fit.layout.levels[factor] for factor in crossing.factors))
        for cell in itertools.islice((cell for cell in cells if cell not in present), 100):
            texts.append(":".join(f"{name}[{label}]" for name, label in zip(names, cell, strict=True)))
    return texts
