"""Selections and comparisons in a report."""

from typing import TYPE_CHECKING

import numpy as np

from conjugant.errors import listing
from conjugant.presentation.export import Check, ReportContent
from conjugant.presentation.printing.numbers import probability_text

if TYPE_CHECKING:
    import pandas as pd

# Odds of 3 to 1 are where evidence starts to be worth a mention.
_LIKELY = 0.75


def content_of_selection(inclusion: "pd.Series[float]", cautions: list[str]) -> ReportContent:
    """Return which terms the data favour, which they leave open, and which they count against."""
    chances = inclusion.sort_values(ascending=False, kind="stable")
    sentences = [
        f"{verdict}: {listing([f'{term} ({probability_text(chance)})' for term, chance in terms.items()])}."
        for verdict, terms in [
            ("Likely to matter, with the probability of each", chances[chances >= _LIKELY]),
            ("Left open by the data", chances[chances.between(1 - _LIKELY, _LIKELY, inclusive="neither")]),
            ("Unlikely to add anything to the others", chances[chances <= 1 - _LIKELY]),
        ]
        if len(terms)
    ]
    plots = {
        "inclusion": "How likely each term is to matter.",
        "models": "The terms of the likeliest models.",
    }
    return ReportContent(sentences, plots, [Check("Selection", False, text) for text in cautions])


def content_of_comparison(table: "pd.DataFrame") -> ReportContent:
    """Return the best model by the evidence, and by prediction, as far as each is known."""
    sentences, plots = [], {}
    if table["probability"].notna().all():
        best, chance = table["probability"].idxmax(), probability_text(table["probability"].max())
        sentences.append(f"Of these models, the data favour {best}, with probability {chance}.")
        plots["evidence"] = "How far each model falls short of the best."
    if "elpd" in table and np.isfinite(table["elpd"]).all():
        best = table["elpd"].idxmax()
        close = table.index[table["elpd_difference"].abs() < 2 * table["elpd_difference_se"]].tolist()
        sentences.append(f"When each row is left out in turn, {best} predicts it best.")
        if close:
            sentences[-1] += f" Within two standard errors of it: {listing(close)}."
    return ReportContent(sentences, plots)
