"""Dependence within the groups of any column of the table, whether or not it is in the formula.

A coefficient's error is a weighted sum of the rows' noise. If the rows are independent, a group's part of
that sum has a known variance. So each column is tested on the mean's weights, which shows noise that a group
shares, and on each coefficient's, which shows slopes that differ and series within a group.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from conjugant.errors import counted, listing
from conjugant.expressions import Name, unparse
from conjugant.linalg import membership
from conjugant.priors import Reference
from conjugant.regression.checking.curves import MOST_INTERACTING_LEVELS
from conjugant.regression.checking.faults import Evidence, Fault, as_chi_squared, mended, significant
from conjugant.regression.checking.group_columns import GroupColumn
from conjugant.regression.checking.mends import Mends
from conjugant.regression.checking.rows import CheckedRows
from conjugant.regression.posteriors.solve import solve
from conjugant.regression.terms import Term
from conjugant.support.arrays import Floats, Integers

_MEAN = "the mean"
# A variance this many times too small makes a 95% interval cover 91%.
_LEAST_RATIO = 1.3
# So many coefficients are tested, and fewer among millions of rows.
_MOST_TESTED, _FEWEST_TESTED, _MOST_CELLS = 12, 3, 4_000_000
_FEWEST_WITHIN_DF = 5
# A column with fewer values than this makes a better term than it does clusters.
_FEWEST_CLUSTERS = 10
_MOST_SCORE = 4
# Where `cluster=` would mend either fault, a test that allows for unequal noise may miss by this factor.
_LENIENCE = 10


class Dependence(NamedTuple):
    """The groups of a `column` multiply the variance of a `coefficient` by about this `ratio`.

    The column `is_predictor` where it has few values, or the residuals follow a line in it.
    """

    column: GroupColumn
    coefficient: str
    ratio: float
    is_predictor: bool


def reliance_of(rows: CheckedRows) -> dict[str, Floats]:
    """Return how much the mean, and the smallest terms' coefficients, rely on each row's noise (n,)."""
    layout = rows.fit.layout
    terms = sorted((term for term in layout.terms if not _is_nuisance(term)), key=lambda term: term.size)
    most = int(np.clip(_MOST_CELLS // len(rows.counts), _FEWEST_TESTED, _MOST_TESTED))
    chosen = [place for term in terms for place in range(term.columns.start, term.columns.stop)[:most]][:most]
    directions = np.zeros((layout.width, 0))
    if chosen and rows.fit.statistics.count:
        posterior = solve(Reference(), rows.fit.posterior.problem)
        root = posterior.centering.unshift_changes(posterior.solution.root)
        chosen = [place for place in chosen if posterior.identified[place]]
        directions = root @ root[chosen].T
    runs = []
    for cases in rows.source:
        features, roots = layout.features(cases.values)[0], np.sqrt(cases.precisions)
        runs.append(np.vstack([np.ones(len(features)), features.products(directions)]) * roots)
    names = [_MEAN, *(layout.border_names[place] for place in np.searchsorted(layout.border, chosen))]
    weights = runs[0] if len(runs) == 1 else np.hstack(runs)
    return {name: row / (np.abs(row).max() or 1) for name, row in zip(names, weights, strict=False)}


def _is_nuisance(term: Term) -> bool:
    return bool(term.block.factors) and term.size >= MOST_INTERACTING_LEVELS


def dependences(
    rows: CheckedRows, columns: list[GroupColumn], reliance: Mapping[str, Floats], clusters: Integers | None
) -> list[Dependence]:
    """Return the columns whose groups are not independent, the surest first, beyond any `clusters` (n,)."""
    # With few levels, what a term of the formula leaves is a curve or an interaction.
    columns = [
        column
        for column in columns
        if not column.in_formula or (column.count > MOST_INTERACTING_LEVELS and not rows.held_out)
    ]
    if not columns:
        return []
    scores = _scores(rows)
    residuals = scores * np.sqrt(1 - np.nan_to_num(rows.column("leverage")).clip(0, 1))
    weights = np.column_stack(list(reliance.values()))
    # What all the rows share is no sign of dependence, and held-out ones share the fit's error.
    common = (rows.counts * residuals) @ weights / (rows.counts @ weights**2).clip(1e-300)
    errors = weights * (residuals[:, None] - weights * common)
    parts = _Parts(errors, weights**2, (weights * scores[:, None]) ** 2, residuals)
    tests = []
    for column in columns:
        outcomes = (
            _among_rows(parts, column, rows)
            if clusters is None
            else _among_clusters(errors, column, rows, clusters)
        )
        for name, (chance, ratio, df) in zip(reliance, outcomes, strict=True):
            if df:
                # Chances too small to tell apart are ranked by how many sds the ratio is from 1.
                tests.append(Evidence(chance, ratio, (round((1 - ratio) * df**0.5, 6), column, name)))
    passed = sorted(
        significant(tests, "groups", _LEAST_RATIO), key=lambda test: (test.about[0], test.about[1].order)
    )
    surest: dict[str, Dependence] = {}
    for _, ratio, (_, column, name) in passed:
        if column.name not in surest and not column.restates(rows.column("observed")):
            is_predictor = column.count < _FEWEST_CLUSTERS or (name == _MEAN and column.has_trend(residuals))
            surest[column.name] = Dependence(column, name, ratio, is_predictor and not column.in_formula)
    return list(surest.values())


def _scores(rows: CheckedRows) -> Floats:
    """Return normal scores (n,) with no wild values. A count has the mean of those that it could be given."""
    scores = rows.column("score")
    if rows.are_counts:
        lower, upper = (np.exp(special.ndtri(tail.clip(0, 1)) ** 2 / -2) for tail in (rows.below, rows.above))
        scores = (lower - upper) / np.sqrt(2 * np.pi) / (1 - rows.below - rows.above).clip(1e-9)
    return np.asarray(np.nan_to_num(scores).clip(-_MOST_SCORE, _MOST_SCORE))


class _Parts(NamedTuple):
    """Each row's part (n, k) of k `errors`, and of their variances if noise is `even` or `uneven`."""

    errors: Floats
    even: Floats
    uneven: Floats
    residuals: Floats


def _among_rows(
    parts: _Parts, column: GroupColumn, rows: CheckedRows
) -> Iterator[tuple[float, float, float]]:
    """Yield the chance, variance ratio and df of each error, by an analysis of variance."""
    adding = membership(column.codes, column.count + 1, rows.counts)
    sizes = np.bincount(column.codes, rows.counts, column.count + 1)[:-1]
    errors, even, uneven = ((adding @ part)[:-1][sizes > 1] for part in parts[:3])
    squares, total_df = parts.residuals**2, rows.count - rows.parameters
    total = float(rows.counts @ squares)
    kurtosis = max(rows.count * float(rows.counts @ squares**2) / (total**2 or 1) - 3, 0)
    # Small groups keep some of the rows' heavy tails.
    excess = 1 + kurtosis * np.sum(1 / sizes[sizes > 1]) / max(2 * len(errors), 1)
    lenience = _LENIENCE if column.count >= _FEWEST_CLUSTERS else 1
    for error, variance, observed in zip(errors.T, even.T, uneven.T, strict=True):
        is_used = variance > 1e-9 * variance.max(initial=0)
        if (count := np.count_nonzero(is_used)) < 2 or total_df - count < _FEWEST_WITHIN_DF or not total:
            yield 1.0, 0.0, 0
            continue
        # Heavy groups show the most, but the fit leans towards them, so their weight is tempered.
        shares, squares = np.sqrt(variance[is_used]), error[is_used] ** 2 / variance[is_used]
        # The errors of all the groups sum to zero.
        chance_of = partial(
            _chance, shares=shares, lost=int(count == len(sizes)), excess=excess, total=(total, total_df)
        )
        # Noise that is larger where the weights are is a fault of another kind, so the test must nearly pass
        # with that allowed for too. Slopes that differ also make it look so.
        loudness = max(
            np.average(observed[is_used] / variance[is_used], weights=shares) * total_df / total, 1
        )
        chance = max(chance_of(squares), chance_of(squares / loudness) / lenience)
        ratio = np.average(squares, weights=shares) / loudness * total_df / total * count / (count - 1)
        yield chance, float(ratio), float(count - 1)


def _chance(squares: Floats, shares: Floats, lost: int, excess: float, total: tuple[float, float]) -> float:
    """Return the chance of so large a weighted sum of the groups' `squares`, given the `total` and its df."""
    within_df = total[1] - len(squares) + 1
    within = max(total[0] - squares.sum(), 1e-12 * total[0]) / within_df
    statistic, df = as_chi_squared(float(shares @ squares) / within, shares)
    df = max(df - lost, 1.0)
    return float(special.fdtrc(df / excess, within_df, statistic / df))


def _among_clusters(
    errors: Floats, column: GroupColumn, rows: CheckedRows, clusters: Integers
) -> Iterator[tuple[float, float, float]]:
    """Yield each error's chance, variance ratio and df, where only different clusters are independent."""
    cells, codes = np.unique(clusters * (column.count + 1) + column.codes, return_inverse=True)
    groups, in_cells = cells % (column.count + 1), membership(codes, len(cells), rows.counts) @ errors
    adding = membership(groups, column.count + 1)
    is_shared = np.bincount(groups, minlength=column.count + 1) > 1
    is_shared[-1] = False
    for error, variance in zip(
        (adding @ in_cells)[is_shared].T, (adding @ in_cells**2)[is_shared].T, strict=True
    ):
        is_used = variance > 1e-9 * variance.max(initial=1e-9)
        df, between = int(np.count_nonzero(is_used)), np.sum(error[is_used] ** 2 / variance[is_used])
        yield float(special.chdtrc(df, between)), between / max(df, 1), df


def group_faults(dependences: list[Dependence], clusters: Integers | None, mends: Mends) -> list[Fault]:
    """Return a fault for the surest column of groups, and one for the surest predictor that is left out."""
    groups = [dependence for dependence in dependences if not dependence.is_predictor]
    faults = [_dependence_fault(groups, clusters, mends)] if groups else []
    # Where rows depend on each other, any column of a few values seems to matter.
    predictors = [
        dependence.column
        for dependence in dependences
        if dependence.is_predictor and (not groups or dependence.column.count >= _FEWEST_CLUSTERS)
    ]
    if predictors:
        column, surest = predictors[0], next(item for item in dependences if item.column is predictors[0])
        term = column.as_factor if column.count < _FEWEST_CLUSTERS else unparse(Name(column.name))
        text = f"The residuals depend on {column.name}, which is not in the formula.{_others(predictors)} "
        text += "Unless it is itself a result of the response or of a treatment, add it"
        if surest.coefficient != _MEAN:
            term = f"{term} * {mends.term_of(surest.coefficient)}"
        faults.append(mended("omitted", text, mends.with_term(term), column.name))
    return faults


def _dependence_fault(groups: list[Dependence], clusters: Integers | None, mends: Mends) -> Fault:
    column, coefficient, ratio, _ = groups[0]
    text = (
        f"The rows are not independent within the {counted(column.count, 'group')} of {column.name}, so an "
        f"interval such as that of {coefficient} should be about {ratio**0.5:.1f} times as wide."
        f"{_others([dependence.column for dependence in groups])} "
    )
    if not mends.takes_sandwich:
        effects = "1" if coefficient == _MEAN else f"0 + {mends.term_of(coefficient)}"
        mend = mends.with_term(f"({effects} | {unparse(Name(column.name))})")
        return mended("groups", f"{text}Give each its own effect", mend, column.name)
    if clusters is not None and not column.holds(clusters):
        term = (
            column.as_factor if coefficient == _MEAN else f"{column.as_factor}:{mends.term_of(coefficient)}"
        )
        return mended(
            "groups",
            f"{text}They cross the clusters, so give each its own effect",
            mends.with_term(term),
            column.name,
        )
    text += f"Allow for that (--cluster {column.name} on the command line)"
    return mended("groups", text, mends.with_options(cluster=column.name, robust=None), column.name)


def _others(columns: list[GroupColumn]) -> str:
    names = [column.name for column in columns[1:]]
    return f" The same shows in {listing(names, 4)}." if names else ""
