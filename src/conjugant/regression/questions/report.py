"""The answers that a report shows unasked: those about a model's main terms."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from conjugant.errors import InputError
from conjugant.presentation.printing import Description
from conjugant.regression.fit import Regression
from conjugant.regression.questions.question import Quantity, columns_in, known_levels

_MOST_FACTORS, _MOST_LEVELS, _MOST_SLOPES = 3, 12, 8
_ADJUSTED = (
    "Each mean is what the model expects of all the rows, had they all been of that level. So it allows for "
    "the other terms, and is not the level's plain average."
)


def main_answers(fit: Regression, ask: Callable[..., Any], data: Any) -> list[Description]:
    """Return the means and contrasts of the first few factors, and one table of the numbers' slopes.

    What needs the rows is left out where `data` is None, and so is whatever the model cannot answer.
    """
    import pandas as pd

    if fit.model.by and not fit.model.pooling:
        return []

    # The statistics are the quicker, but only the rows show the shape of the noise in a logarithm.
    choices = [None] if data is None else [None, data] if fit.design.response.column else [data, None]

    def answers(quantity: Quantity, columns: list[str]) -> Iterator[Description]:
        for column in columns:
            for rows in choices:
                with suppress(InputError):
                    yield ask(quantity, column, rows).printed().description
                    break

    design, factors, numbers = fit.design, [], []
    for column in columns_in(design.population.variables):
        if levels := known_levels(fit, column):
            factors += [column] if 1 < len(levels) <= _MOST_LEVELS else []
        elif design.kinds[column] == "boolean" or fit.statistics.extents.get(column, (0, 0))[:2] == (0, 1):
            factors.append(column)
        else:
            numbers.append(column)
    tables = [
        table
        for column in factors[:_MOST_FACTORS]
        for table in (*answers("means", [column]), *answers("contrasts", [column]))
    ]
    if not _are_coefficients(fit, numbers) and (slopes := list(answers("slopes", numbers[:_MOST_SLOPES]))):
        title = f"Average change in {slopes[0].data['response']} for each unit of a predictor"
        notes = list(dict.fromkeys(note for part in slopes for note in part.notes))
        tables.append(
            replace(slopes[0], title=title, table=pd.concat([part.table for part in slopes]), notes=notes)
        )
    if tables and tables[0].data["quantity"] == "means" and len(design.terms) > 1:
        tables[0] = replace(tables[0], notes=[_ADJUSTED, *tables[0].notes])
    # Each of the notes that several tables share is said once.
    said: set[str] = set()
    for place, table in enumerate(tables):
        tables[place] = replace(table, notes=[note for note in table.notes if note not in said])
        said.update(table.notes)
    return tables


def _are_coefficients(fit: Regression, numbers: list[str]) -> bool:
    """Return whether the slopes of these columns are just their coefficients, which the report has."""
    design = fit.design
    terms = ([design.variables[number] for number in term] for term in design.terms)
    users = [term for term in terms if set(numbers) & set(columns_in(term))]
    return (
        bool(design.response.column)
        and fit.model.family in ("normal", "student")
        and all(len(term) == 1 and term[0].name in numbers for term in users)
    )
