"""A regression's findings in plain sentences, its plots and its checks."""

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.errors import InputError, UndefinedError, listing
from conjugant.expressions import names_in
from conjugant.presentation.export import (
    MOST_LINES,
    MOST_SENTENCES,
    Check,
    ReportContent,
    rest_sentence,
    span_text,
)
from conjugant.presentation.printing import Description
from conjugant.presentation.printing.numbers import probability_text
from conjugant.regression.call import regress_call
from conjugant.regression.fit import Regression
from conjugant.regression.statistics.matrices import as_table
from conjugant.regression.terms import Layout
from conjugant.regression.views.generalized import ratio_sentence
from conjugant.regression.views.plots.data import numeric_columns, span_of

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.checking.check import FitCheck

_FAULTS = {
    "curve": "Missed curve",
    "interaction": "Missed interaction",
    "groups": "Dependent rows",
    "omitted": "Omitted column",
    "influence": "Influential rows",
    "serial": "Correlated rows",
    "spread": "Uneven noise",
    "shape": "Shape of the noise",
    "cells": "Nested levels",
    "outliers": "Outliers",
    "dispersion": "Overdispersion",
    "zeros": "Too many zeros",
    "coverage": "Width of the intervals",
}


def coefficient_sentences(
    layout: Layout, table: "pd.DataFrame", level: float, ratios: Regression | None = None
) -> list[str]:
    """Return a sentence for each of the surest coefficients in a summary.

    A curve's own mean little, one by one. Those of a fit whose coefficients are logarithms are worded as its
    `ratios`.
    """
    design = layout.design
    curves = map(design.is_curve, range(len(design.terms)))
    # The intercept's term is -1. It is a finding only where it stands alone.
    owners = layout.owners[[layout.positions[name] for name in table.index]]
    wanted = ~np.array([*curves, bool(design.terms)])[owners]
    table = table.assign(term=owners)[wanted & np.isfinite(table["upper"] - table["lower"])]
    sentences = [
        _sentence(layout, str(name), row, level, ratios)
        for name, row in _surest(table, MOST_SENTENCES).iterrows()
    ] + rest_sentence(len(table), "coefficients, whose signs are less certain")
    if curved := [variable.name for variable in design.variables if variable.basis]:
        sentences.append(f"{design.response.name} follows a curve in {listing(curved)}.")
    return sentences


def _surest(table: "pd.DataFrame", most: int) -> "pd.DataFrame":
    """Return the rows whose intervals are furthest from zero for their width, in the table's order."""
    sureness = (table["upper"] + table["lower"]).abs() / (table["upper"] - table["lower"])
    return table[table.index.isin(sureness.fillna(0).nlargest(most).index)]


def _sentence(
    layout: Layout, name: str, row: "pd.Series[Any]", level: float, ratios: Regression | None
) -> str:
    response, lower, upper = layout.design.response.name, row["lower"], row["upper"]
    centre = row["mean"] if np.isfinite(row["mean"]) else (lower + upper) / 2
    if row["term"] < 0 and ratios:
        return ratio_sentence(ratios, name, row, None, level)
    if row["term"] < 0:
        return f"The mean of {response} is {' '.join(span_text(centre, lower, upper, level))}."
    contrast = _contrast(layout, name, int(row["term"]))
    if ratios:
        sentence = ratio_sentence(ratios, name, row, contrast, level)
        way, chance = "above 1", row["prob_positive"]
    elif contrast is None:
        sentence = f"The coefficient of {name} is {' '.join(span_text(centre, lower, upper, level))}."
        way, chance = "positive", row["prob_positive"]
    else:
        way, chance = ("higher", row["prob_positive"]) if centre >= 0 else ("lower", 1 - row["prob_positive"])
        size, interval = span_text(abs(centre), *((lower, upper) if centre >= 0 else (-upper, -lower)), level)
        sentence = f"{response} is {size} {way} {contrast} {interval}."
    doubt = f" The direction is uncertain: it is {way} with probability {probability_text(chance)}."
    return sentence + doubt if lower < 0 < upper else sentence


def _contrast(layout: Layout, name: str, term: int) -> str | None:
    """Return what a coefficient compares.

    None for a column in several terms, which cannot change in one alone.
    """
    design = layout.design
    index, *others = design.terms[term]
    variable = design.variables[index]
    rest = (
        design.variables[at]
        for number, numbers in enumerate(design.terms)
        if number != term
        for at in numbers
    )
    if others or any(set(names_in(variable.node)) & set(names_in(other.node)) for other in rest):
        return None
    if variable.factor:
        baseline, level = layout.levels[index][0], name[len(variable.name) + 1 : -1]
        compared = f"{variable.name}[{baseline}]" in layout.reference_levels()
        return f"where {variable.name} is {level} than where it is {baseline}" if compared else None
    kind = design.kinds.get(variable.name)
    if kind == "boolean":
        return f"where {variable.name} is true than where it is false"
    return f"for each extra {'day' if kind == 'date' else 'unit'} of {variable.name}"


def _fit_sentences(fit: Regression, description: Description) -> list[str]:
    ratios = fit if fit.model.likelihood and fit.model.likelihood.ratio else None
    sentences = [
        *fit.misfits(),
        *coefficient_sentences(fit.layout, description.table, description.level, ratios),
    ]
    if fit.design.terms and (explained := description.data.get("r_squared", np.nan)) >= 0:
        share = f"{explained:.0%}" if explained < 0.995 else "over 99%"
        sentences.append(f"The model accounts for {share} of the variation in {fit.design.response.name}.")
    if fit.design.terms and sentences:
        held = "Each effect holds the other terms equal. " if len(fit.design.terms) > 1 else ""
        sentences.append(f"{held}These are associations, which need not be causes.")
    return sentences


def report_content(fit: Regression, description: Description, data: Any) -> ReportContent:
    """Return the findings, plots and checks of one regression. `data` is None, or has its rows."""
    plots: dict[Any, str] = {"coefficients": "Each coefficient, with its intervals."}
    if len(slopes := description.table.iloc[int(fit.design.intercept) :]) > MOST_LINES:
        names = list(_surest(slopes, MOST_LINES).index)
        caption = f"The {MOST_LINES} of {len(slopes):,} coefficients whose signs are most certain."
        plots = {partial(fit.plot, "coefficients", level=description.level, names=names): caption}
    if not fit.model.imputed and (columns := numeric_columns(fit)):
        with suppress(InputError):  # A constant column has no curve.
            span_of(fit, columns[0], None)
            caption = f"{fit.design.response.name} along {columns[0]}"
            if len(fit.design.predictor_kinds) > 1:
                caption += ", with the other columns held fixed"
            plots["curve"] = caption + (". Points are rows as observed." if data is not None else ".")
    checks = [
        Check("Noise and outliers", None, "Not checked, as that needs the rows, with any weights as columns.")
    ]
    if fit.imputation_count:
        most = fit.summary()["fmi"].max()
        text = f"Up to {most:.0%} of the information about a coefficient is missing, "
        text += "which its interval allows for."
        checks = [Check("Missing information", None, text)] if most >= 0 else []
    elif data is not None and True not in (fit.model.weighting.weights, fit.model.weighting.frequencies):
        from conjugant.regression.checking.check import RESIDUALS_CAPTION, FitCheck

        try:
            check = FitCheck(fit, fit.cases(as_table(fit.design, data), with_table=True))
        except UndefinedError as error:
            checks = [Check("Noise and outliers", None, f"Not checked. {error}")]
        else:
            checks = _checks(check)
            numbers = [name for name, values in check.sample.inputs.items() if values.dtype.kind == "f"]
            along = next((fault.along for fault in check.faults if fault.along in numbers), None)
            plots[partial(check.plot, "residuals", x=along)] = RESIDUALS_CAPTION
            plots |= {partial(check.plot, kind): caption for kind, caption in check.count_captions.items()}
    checks += [Check("Missing estimates", False, reason) for reason in fit.nan_reasons()]
    if data is None:
        checks += [Check(_FAULTS["dispersion"], False, text) for text in fit.misfits()]
    content = ReportContent(
        _fit_sentences(fit, description),
        plots,
        checks,
        regress_call(fit, **fit.sampling.options() if fit.model.likelihood else {}),
    )
    convergence = None if fit.model.is_multilevel else fit.posterior.convergence
    return content.with_chains(convergence) if convergence else content


def _checks(check: "FitCheck") -> list[Check]:
    from conjugant.regression.checking.faults import FEWEST_ROWS

    rows = "are new to the fit" if check.held_out else "are each predicted from the others"
    coverage = f"When the rows {rows}, {check.coverage[0.9]:.1%} of them lie inside their 90% intervals."
    faults = [Check(_FAULTS.get(fault.kind, "Fit"), False, fault.text) for fault in check.faults]
    if check.ok and check.count >= FEWEST_ROWS:
        text = "No missed curve, dependent, uneven or skewed noise, or odd row was found."
        faults = [Check("Noise and outliers", True, text)]
    elif check.ok:
        faults = [Check("Noise and outliers", None, "There are too few rows to test the noise.")]
    rest = [Check(label, None, f"{text}.") for label, text in check.describe().findings.items()]
    return [*faults, Check("Coverage", None, coverage), *rest]
