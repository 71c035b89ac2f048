"""A fit with multilevel terms or smooths in a report."""

from dataclasses import replace
from functools import partial
from typing import Any

from conjugant.presentation.export import MOST_SENTENCES, ReportContent, span_text
from conjugant.presentation.printing import Description
from conjugant.regression.call import regress_call
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors.multilevel import SampledPosterior
from conjugant.regression.posteriors.multilevel.scales import spread_name
from conjugant.regression.terms.layout import INTERCEPT
from conjugant.regression.views import report
from conjugant.regression.views.generalized import linear_name

_MOST_LEVEL_PLOTS = 3


def spread_sentences(fit: Regression, posterior: SampledPosterior, description: Description) -> list[str]:
    """Return a sentence on how far the levels differ in each of their effects."""
    sentences, response = [], linear_name(fit)
    for effects in posterior.structure.effects:
        for name in effects.names:
            row: Any = description.tables[0].table.loc[spread_name("sd", effects.grouping, name)]
            size = " ".join(span_text(row["mean"], row["lower"], row["upper"], description.level))
            what = (
                f"The coefficient of {name}"
                if name != INTERCEPT
                else response.replace("the log", "The log", 1)
            )
            if name == INTERCEPT and len(effects.names) > 1:
                what = f"The intercept of {response}"
            sentences.append(f"{what} differs from one {effects.grouping} to another, with an sd of {size}.")
    return sentences[:MOST_SENTENCES]


def report_content(
    fit: Regression, posterior: SampledPosterior, description: Description, data: Any
) -> ReportContent:
    """Return the findings, plots and checks. `data` is None, or has the fit's rows."""
    content, layout, level = report.report_content(fit, description, data), fit.layout, description.level
    plots: dict[Any, str] = {}
    if has_forest := fit.model.known_noise and bool(layout.groupings):
        plots["forest"] = "Each study's own estimate, beside the one that borrows from the others."
    if layout.is_smooth.any():
        plots["smooths"] = "Each smooth, with the other columns held fixed."
    for grouping in () if has_forest else fit.design.groupings[:_MOST_LEVEL_PLOTS]:
        caption = f"How each level of {grouping.name} departs from the population."
        plots[partial(fit.plot, "levels", level=level, grouping=grouping.name)] = caption
    dropped = {"curve"} if layout.is_smooth.any() else set()
    if len(description.table) <= int(fit.design.intercept):
        dropped.add("coefficients")
    plots |= {kind: caption for kind, caption in content.plots.items() if kind not in dropped}
    closing = len(content.sentences) - bool(fit.design.terms)
    sentences = [
        *content.sentences[:closing],
        *spread_sentences(fit, posterior, description),
        *content.sentences[closing:],
    ]
    call = regress_call(fit, **fit.sampling.options())
    return replace(content, sentences=sentences, plots=plots, call=call).with_chains(posterior.convergence)
