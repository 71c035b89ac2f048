"""A poll by group as a crosstab: a row for each group and each total, and a column for each answer."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

import numpy as np

from conjugant.errors import InputError, unknown_name
from conjugant.multinomial.posteriors.dirichlet import DirichletShares
from conjugant.multinomial.posteriors.poll import Poll
from conjugant.multinomial.posteriors.survey import effective_counts
from conjugant.multinomial.statistics.counts import whole_numbers
from conjugant.multinomial.views.description import count_texts
from conjugant.presentation.printing import Description
from conjugant.support.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd

Shown: TypeAlias = Literal["mean", "sd", "lower", "upper", "observed", "count"]


def _apart_from(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"({name})"
    return name


def _rows(shares: DirichletShares, show: Shown, level: float) -> Floats:
    """Return each group's cells, and then its margin of error, its count and its effective size."""
    tally, effective = shares.tally, effective_counts(shares.tally)
    sizes = effective.sum(axis=1)
    cells = {
        name: np.reshape(column, effective.shape)
        for name, column in shares.marginals().summary(level).items()
    }
    cells |= {"observed": effective / np.where(sizes > 0, sizes, np.nan)[:, None], "count": tally.table}
    margins = (cells["upper"] - cells["lower"]).max(axis=1) / 2
    return np.column_stack([cells[show], margins, tally.sizes, sizes])


def crosstab(poll: Poll, show: Shown, level: float) -> "pd.DataFrame":
    """Return the crosstab, with a total over all the groups, and one for each label of each column."""
    import pandas as pd

    if str(show) not in get_args(Shown):
        raise InputError(unknown_name("kind of cell", str(show), get_args(Shown)))
    groups, categories = poll.tally.groups, poll.tally.categories
    every = list(range(len(groups.labels)))
    levels = [groups.by_columns([column])[0].labels[0] for column in every]
    places = [{label: place for place, label in enumerate(labels)} for labels in levels]
    codes, rows = [], []
    for kept in [every, *([column] for column in every if len(every) > 1), []]:
        shares = poll.shares_by(kept)
        rows.append(_rows(shares, show, level))
        for key in shares.tally.groups.keys:
            labels = dict(zip(kept, key, strict=True))
            codes.append([places[at][labels[at]] if at in labels else len(levels[at]) for at in every])
    order = np.lexsort(np.transpose(codes)[::-1])
    names = [_apart_from(name, categories) for name in poll.columns.groups or ["group"]]
    totalled = [[*labels, _apart_from("All", labels)] for labels in levels]
    index: pd.Index = pd.MultiIndex(totalled, list(np.array(codes)[order].T), names=names)
    extras = [_apart_from(name, [*categories, *names]) for name in ("margin", "count", "effective_size")]
    index = index if len(names) > 1 else index.get_level_values(0)
    table = pd.DataFrame(np.concatenate(rows)[order], index, [*categories, *extras])
    for name in [extras[1], *(categories if show == "count" else ())]:
        table[name] = whole_numbers(table[name].to_numpy())
    return table


def describe_crosstab(poll: Poll, level: float) -> Description:
    """Return the crosstab of the shares in percentages, for reading."""
    table = crosstab(poll, "mean", level)
    *answers, margin, count, size = table.columns
    texts = [[f"{share:.1%}" for share in table[name]] for name in answers]
    texts += [[f"±{100 * points:.1f}" for points in table[margin]], count_texts(table[count].tolist())]
    headings = [*answers, "margin", "rows"]
    if poll.tally.weights is not None:
        texts.append([f"{worth:,.0f}" for worth in table[size]])
        headings.append("effective size")
    # An answer may have the name of a column that is laid out in its own way, such as `lower`.
    keys = [f"column {at}" for at in range(len(texts))]
    return Description(
        "Crosstab",
        {},
        table.iloc[:, : len(keys)].set_axis(keys, axis=1),
        level,
        notes=[f"The margin is half the width of the row's widest {100 * level:.6g}% interval, in points."],
        headings=dict(zip(keys, headings, strict=True)),
        texts=dict(zip(keys, texts, strict=True)),
    )
