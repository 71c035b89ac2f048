"""A regression's findings in plain sentences, its plots and its checks."""

from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant.design import Layout
from conjugant.errors import InputError, listing
from conjugant.expressions import names_in
from conjugant.regression.plot_data import numeric_columns, span_of
from conjugant.report import Description
from conjugant.report.numbers import probability_text
from conjugant.sharing import DATA, MOST_SENTENCES, Account, Check, call_text, rest_sentence, span_text

if TYPE_CHECKING:
    import pandas as pd

    from conjugant.regression.fit import RegressionFit

_COEFFICIENTS = {"coefficients": "Each coefficient, with its intervals."}


def coefficient_sentences(layout: Layout, table: "pd.DataFrame", level: float) -> list[str]:
    """A sentence for each of the surest coefficients in a summary. A curve's own mean little, one by one."""
    design = layout.design
    curves = [any(design.variables[index].basis for index in term) for term in design.terms]
    # The intercept's term is -1. It is a finding only where it stands alone.
    wanted = ~np.array([*curves, bool(design.terms)])[layout.terms]
    table = table.assign(term=layout.terms)[wanted & np.isfinite(table["upper"] - table["lower"])]
    sureness = (table["upper"] + table["lower"]).abs() / (table["upper"] - table["lower"])
    sentences = [
        _sentence(layout, str(name), row, level)
        for name, row in table[table.index.isin(sureness.nlargest(MOST_SENTENCES).index)].iterrows()
    ] + rest_sentence(len(table), "coefficients, whose signs are less certain")
    if curved := [variable.name for variable in design.variables if variable.basis]:
        sentences.append(f"{design.response.name} follows a curve in {listing(curved)}.")
    return sentences


def _sentence(layout: Layout, name: str, row: "pd.Series[Any]", level: float) -> str:
    design, response = layout.design, layout.design.response.name
    centre = row["mean"] if np.isfinite(row["mean"]) else (row["lower"] + row["upper"]) / 2
    size, interval = span_text(centre, row["lower"], row["upper"], level)
    if row["term"] < 0:
        return f"The mean of {response} is {size} {interval}."
    index, *others = design.terms[int(row["term"])]
    variable, change = design.variables[index], f"{'+' * bool(centre > 0)}{size} {interval}"
    uses = Counter(
        each for term in design.terms for at in term for each in names_in(design.variables[at].node)
    )
    # A column that is in several terms cannot change in one of them alone.
    alone = not others and all(uses[column] == 1 for column in names_in(variable.node))
    baseline = f"{variable.name}[{layout.levels[index][0]}]" if variable.factor else None
    held = ", with the other terms held equal" * (len(design.terms) > 1)
    if alone and baseline is None:
        kind = design.kinds.get(variable.name)
        step = f"One more {'day' if kind == 'date' else 'unit'} of {variable.name}"
        step = f"{variable.name} being true" if kind == "boolean" else step
        sentence = f"{step} goes with a change in {response} of {change}{held}."
    elif alone and baseline in layout.reference_levels():
        sentence = f"{name} differs from {baseline} in {response} by {change}{held}."
    else:
        sentence = f"The coefficient of {name} is {size} {interval}."
    if row["lower"] < 0 < row["upper"]:
        chance = probability_text(row["prob_positive"])
        sentence += f" Its sign is uncertain: it is positive with probability {chance}."
    return sentence


def regress_call(fit: Any, **options: Any) -> str:
    """The call that makes a fit with a `formula` and a `habit`. Weights given as arrays are not kept."""
    named = {
        name: each for name, each in vars(fit.habit).items() if isinstance(each, str) and name != "missing"
    }
    arrays = "".join(f", {name}={name}" for name, each in vars(fit.habit).items() if each is True)
    if fit.family == "array regression":
        call = call_text("", intercept=fit.design.intercept, prior=fit.prior)
        return f"cj.regress_arrays(X, y, {call[1:-1]}{arrays})"
    return f"{call_text('cj.regress', fit.formula, DATA, prior=fit.prior, **named, **options)[:-1]}{arrays})"


def _fit_sentences(fit: "RegressionFit", description: Description) -> list[str]:
    sentences = coefficient_sentences(fit.layout, description.table, description.level)
    if fit.design.terms and (explained := description.data["r_squared"]) >= 0:
        share = f"{explained:.0%}" if explained < 0.995 else "over 99%"
        sentences.append(f"The model accounts for {share} of the variation in {fit.design.response.name}.")
    return sentences


def account(fit: "RegressionFit", description: Description, data: Any) -> Account:
    """Of one regression."""
    plots = dict(_COEFFICIENTS)
    if columns := numeric_columns(fit):
        with suppress(InputError):  # A constant column has no curve.
            span_of(fit, columns[0], None)
            caption = f"{fit.design.response.name} along {columns[0]}"
            caption += ", with the other columns held fixed" * (len(fit.design.predictor_kinds) > 1)
            plots["curve"] = caption + (". Points are rows as observed." if data is not None else ".")
    return Account(_fit_sentences(fit, description), plots, _checks(fit, data), regress_call(fit))


def account_of_imputations(first: "RegressionFit", description: Description) -> Account:
    """Of a regression pooled over completed tables, the `first` of whose fits is given."""
    most = description.table["fmi"].max()
    text = (
        f"Up to {most:.0%} of the information about a coefficient is missing, which its interval allows for."
    )
    checks = [Check("Missing information", None, text)] if most >= 0 else []
    return Account(_fit_sentences(first, description), _COEFFICIENTS, checks, regress_call(first))


def _checks(fit: "RegressionFit", data: Any) -> list[Check]:
    return []
