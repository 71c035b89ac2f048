"""What a report says of a poll, and the parts of it that a test's report shares."""

from typing import Any

import numpy as np

from conjugant.errors import counted
from conjugant.multinomial.posteriors.dirichlet import DirichletShares
from conjugant.multinomial.posteriors.experiment import Experiment
from conjugant.multinomial.posteriors.poll import Poll
from conjugant.multinomial.posteriors.survey import effective_counts
from conjugant.multinomial.statistics.counts import whole_numbers
from conjugant.multinomial.views.crosstab import describe_crosstab
from conjugant.presentation.export import (
    DATA,
    MOST_LINES,
    MOST_SENTENCES,
    Check,
    ReportContent,
    call_text,
    rest_sentence,
    span_text,
)
from conjugant.presentation.printing import Description
from conjugant.presentation.printing.numbers import probability_text
from conjugant.provenance import Provenance
from conjugant.support.arrays import Floats

_MOST_CURVES, _MOST_CROSSTAB_COLUMNS = 7, 20
_MOST_CELLS_IN_CODE = 1000
# Past this share of the posterior, another reasonable prior would give noticeably different answers.
_LIGHT_PRIOR = 0.1


def prior_check(prior_sizes: Floats, sizes: Floats, places: list[str]) -> Check:
    """Check the prior's weight where it is greatest. `places` name the groups: ` in the arm a`."""
    weakest = (sizes / prior_sizes).argmin()
    weight, fewest = float(prior_sizes[weakest]), round(float(sizes[weakest]), 2)
    worth = counted(round(weight, 2), "observation")
    text = f"The prior counts as {worth}, beside {fewest:,.12g}{places[weakest]}."
    return Check("Weight of the prior", weight <= _LIGHT_PRIOR * (weight + fewest), text)


def one_or_several(names: tuple[str, ...]) -> str | list[str] | None:
    """Return columns as a user would type them."""
    return list(names) if len(names) > 1 else next(iter(names), None)


def call_of(
    model: Poll | Experiment, provenance: Provenance, function: str, named: dict[str, Any], **options: Any
) -> str:
    """Return the call with the counts themselves or, where they will not do, with the `named` columns."""
    history, columns = model.history, model.columns
    if not (columns.are_units or columns.segments or len(columns.group) > 1 or len(history.copies) > 1):
        counts, is_from_files = history.counts, bool(provenance.files and columns.named)
        is_plain = counts.weights is None and counts.table.size <= _MOST_CELLS_IN_CODE
        if is_plain and not is_from_files and not history.holds_rows():
            rows = [
                dict(zip(counts.categories, row, strict=True)) for row in whole_numbers(counts.table).tolist()
            ]
            tally = dict(zip(counts.groups.names, rows, strict=True)) if counts.groups.labels else rows[0]
            return call_text(function, tally, **options, prior=model.prior)
    return call_text(function, DATA, **named, count=columns.count, **options, prior=model.prior)


def _poll_checks(shares: DirichletShares) -> list[Check]:
    tally = shares.tally
    places = [f" in the group {name}" if name else "" for name in tally.groups.names]
    prior = prior_check(
        np.full(len(places), shares.prior_masses.sum()), effective_counts(tally).sum(axis=1), places
    )
    assumption = "Observations are taken as independent, and as a fair sample. Counts cannot show that."
    if tally.weights is not None:
        assumption = "Answers are taken as independent, not clustered, and as a fair sample once weighted."
    return [prior, Check("Sampling", None, assumption)]


def poll_report(poll: Poll, provenance: Provenance, description: Description) -> ReportContent:
    """Return the largest shares; or, where there are groups, the leader in each and the crosstab."""
    table, level, is_grouped, tally = description.table, description.level, poll.shares.is_grouped, poll.tally
    ranked = table.sort_values("mean", ascending=False, kind="stable")
    shown = ranked.groupby(level=0).head(1).reindex(tally.groups.names, level=0) if is_grouped else ranked
    sentences = []
    for place, (name, row) in enumerate(shown.head(MOST_SENTENCES).iterrows()):
        share, interval = span_text(100 * row["mean"], 100 * row["lower"], 100 * row["upper"], level, "%")
        subject = f"In {name[0]}, {name[1]}" if isinstance(name, tuple) else name
        sentences.append(f"{subject} has a share of {share} {interval}.")
        if (is_grouped or not place) and "prob_best" in row:
            sentences[-1] += (
                f" The probability that it is the largest is {probability_text(row['prob_best'])}."
            )
    sentences += rest_sentence(len(shown), "groups" if is_grouped else "categories")
    plots = {"intervals": "Each share, with its intervals."}
    if max(tally.table.shape) <= _MOST_CURVES or len(table) > MOST_LINES:
        plots = {"shares": "How plausible each value of each share is. The intervals are shaded."}
    if not is_grouped and len(table) > 1:
        plots["difference"] = "The difference between the two largest shares."
    counts = poll.history.counts
    named = {
        "column": poll.columns.category,
        "by": one_or_several(poll.columns.group),
        "weights": poll.columns.weights or (None if tally.weights is None else "weights"),
        "categories": None if counts.table.any(axis=0).all() else list(counts.categories),
    }
    has_crosstab = is_grouped and len(tally.categories) <= _MOST_CROSSTAB_COLUMNS
    tables = [describe_crosstab(poll, level)] if has_crosstab else []
    call = call_of(poll, provenance, "cj.counts", named)
    return ReportContent(sentences, plots, _poll_checks(poll.shares), call, tables=tables)
