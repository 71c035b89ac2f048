"""A regression on m completed tables, with the answers pooled by Rubin's rules."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from conjugant.distributions import Distribution, Simulated, StudentT
from conjugant.errors import DataError, MergeError, UndefinedError
from conjugant.expressions import ExpressionScope, Node, linear_form
from conjugant.fit import Provenance, draw_count, whole
from conjugant.normal import Imputations
from conjugant.presentation.export import ReportContent, Trace
from conjugant.presentation.printing import Description, estimate_text
from conjugant.priors import Prior
from conjugant.regression.base import Regression
from conjugant.regression.export import accounts, traces
from conjugant.regression.fit import RegressionFit
from conjugant.regression.imputed.rubin import Pooled, pool
from conjugant.regression.imputed.statistics import (
    Gathered,
    are_imputations,
    gather_each,
    known_origin,
    shared_design,
    with_origin,
)
from conjugant.regression.new_rows import NewRows
from conjugant.regression.prediction import Predictor
from conjugant.regression.predictive import RowDraws
from conjugant.regression.statistics import Statistics, gather
from conjugant.regression.terms import Weighting
from conjugant.regression.unknowns import noise_name
from conjugant.support.randomness import Seed, generator_from
from conjugant.support.storage import Record
from conjugant.tables import Batch, Data, Source, respelling

if TYPE_CHECKING:
    import pandas as pd


def regress_imputed(
    formula: str, data: Any, source: Source, prior: Prior, weighting: Weighting, again: bool
) -> "ImputedFit":
    """What `regress` does with an `Imputations`, or with the long table that one writes."""
    if (origin := known_origin(data, source)) and not isinstance(data, Imputations):
        source.recall(origin.of_copies(source.names), {})
    design = shared_design(formula, data, source, weighting)
    parts, files = gather_each(design, data, source, weighting, again)
    fits = [RegressionFit(design, prior, statistics, own, weighting.habit()) for statistics, own in parts]
    return ImputedFit(fits, with_origin(files.merge(_most_dropped(parts)), origin, parts)).emit_warnings(
        _most_dropped(parts)
    )


def _most_dropped(parts: Sequence[Gathered]) -> Provenance:
    return max((own for _, own in parts), key=lambda own: own.dropped, default=Provenance())


class ImputedFit(Regression):
    """`fits` has one regression for each completed table. Plots: "coefficients"."""

    family = "regression on imputations"

    def __init__(self, fits: Sequence[RegressionFit], provenance: Provenance) -> None:
        if len(fits) < 2:
            raise DataError(
                f"Pooling needs two or more imputations, and the data hold {len(fits)}. One alone hides the "
                "uncertainty about the holes; to fit it anyway, pass its frame, with no column .imp."
            )
        if any(fit.names != fits[0].names for fit in fits):
            raise DataError(
                "The completed tables give different coefficients, since a level occurs only in some."
            )
        self.fits, self.prior, self.provenance = tuple(fits), fits[0].prior, provenance
        self.design, self.layout, self.habit = fits[0].design, fits[0].layout, fits[0].habit

    def _cautions(self) -> list[str]:
        uneven = len({fit.statistics.count + fit.provenance.dropped for fit in self.fits}) > 1
        cut = "The completed tables differ in their number of rows. Is one of them cut short?"
        return self.fits[0]._cautions() + [cut] * uneven

    @property
    def rows(self) -> float:
        return whole(float(np.mean([fit.rows for fit in self.fits])))

    @property
    def posterior(self) -> Pooled:
        """Each coefficient's pooled t `distribution`, and its `fmi`."""
        return self._pool(fit.posterior.distribution(fit.posterior.project()) for fit in self.fits)

    def _pool(self, answers: Iterable[Distribution]) -> Pooled:
        return pool(answers, float(np.min(self.fits[0].posterior.df)))

    @property
    def noise_sd(self) -> Distribution:
        """The distribution of the noise's standard deviation: the tables' own, mixed by quantile."""
        grid = (np.arange(500) + 0.5) / 500
        return Simulated(np.concatenate([fit.noise_sd.ppf(grid) for fit in self.fits]))

    @property
    def log_evidence(self) -> float:
        raise UndefinedError(
            "Imputed cells are not evidence, so this fit has none. Compare fits to complete rows."
        )

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """For each coefficient: `mean, sd, lower, upper, prob_positive`, the pooled `df`, and `fmi`, the
        fraction of missing information."""
        import pandas as pd

        pooled, fmi = self.posterior
        columns = {**pooled.summary(level), "prob_positive": pooled.sf(0.0), "df": pooled.df, "fmi": fmi}
        return pd.DataFrame(columns, index=pd.Index(self.names, name="coefficient"))

    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint draws, each from the fit to a table picked at random."""
        import pandas as pd

        generator, m = generator_from(rng), len(self.fits)
        counts = generator.multinomial(draw_count(n), np.full(m, 1 / m))
        draws = pd.concat(
            [fit.sample(count, generator) for fit, count in zip(self.fits, counts, strict=True)]
        )
        return draws.iloc[generator.permutation(n)].reset_index(drop=True)

    @property
    def predictor(self) -> "_Predictor":
        return _Predictor(self)

    def loo(self, *arguments: Any, **options: Any) -> NoReturn:
        """Refused, as are `check`, `forget` and `online`: each is for one regression."""
        raise UndefinedError(
            "loo, check, forget and online are for one regression, and this fit pools one for each of "
            f"{len(self.fits)} imputations. Use them on its fits[0], fits[1], ..., or add rows with update."
        )

    check = forget = online = loo

    @property
    def _statistics(self) -> Statistics:
        return self.fits[0].statistics

    def _updated(self, data: Data, weighting: Weighting, again: bool) -> Self:
        """The new rows are as many imputations, or a plain table that joins each."""
        source = self.new_rows_of(data, again)
        if are_imputations(data, source):
            parts, files = gather_each(self.design, data, source, weighting, again)
            new_rows = with_origin(files.merge(_most_dropped(parts)), known_origin(data, source), parts)
        else:
            parts = [gather(self.design, source, weighting, again)] * len(self.fits)
            new_rows = _most_dropped(parts)
        return type(self)(self._grown(parts), self.provenance.merge(new_rows, again)).emit_warnings(new_rows)

    def _merged(self, other: Self, provenance: Provenance) -> Self:
        self.design.require_same(other.design)
        known, respell = self.fits[0].statistics, respelling(self.schema, other.schema)
        parts = [
            (fit.statistics.spelled_like(known, self.design, respell), fit.provenance) for fit in other.fits
        ]
        return type(self)(self._grown(parts), provenance).emit_warnings(Provenance())

    def _grown(self, parts: Sequence[Gathered]) -> list[RegressionFit]:
        if len(parts) != len(self.fits):
            raise MergeError(
                f"This fit pools {len(self.fits)} imputations, and the other rows have {len(parts)}."
            )
        pairs = zip(self.fits, parts, strict=True)
        return [fit._with(more, fit.provenance.merge(own, True)) for fit, (more, own) in pairs]

    def describe(self, level: float = 0.95) -> Description:
        one, table, m = self.fits[0].describe(level), self.summary(level), len(self.fits)
        facts = {
            **one.facts,
            "Rows": self.provenance.rows_text(self.rows),
            "Imputations": f"{m}, pooled by Rubin's rules",
        }
        r_squared = float(np.mean([fit.r_squared for fit in self.fits]))
        findings = {"Noise sd": estimate_text(self.noise_sd, level), "R-squared": f"{r_squared:z.3f}"}
        findings |= {label: text for label, text in one.findings.items() if label == "Compared with"}
        notes = [
            *dict.fromkeys([*one.notes, *self.provenance.notes]),
            "FMI is the fraction of the information about a coefficient that is missing.",
        ]
        if (wanted := 100 * table["fmi"].max()) > 2 * m:
            notes.append(f"About {10 * round(wanted / 10)} imputations would give steadier intervals.")
        data = {
            "formula": self.formula,
            "imputations": m,
            "noise_sd": self.noise_sd.summary(level),
            "r_squared": r_squared,
        }
        headings = {**one.headings, "fmi": "FMI"}
        return replace(
            one, facts=facts, table=table, findings=findings, notes=notes, headings=headings, data=data
        )

    def _holds_rows(self) -> bool:
        return any(fit._holds_rows() for fit in self.fits)

    def to_record(self) -> Record:
        return {"fits": [{**fit.to_record(), "provenance": fit.provenance.to_record()} for fit in self.fits]}

    @classmethod
    def from_record(cls, record: Record, prior: Prior, provenance: Provenance) -> Self:
        fits = [
            RegressionFit.from_record(each, prior, Provenance.from_record(each["provenance"]))
            for each in record["fits"]
        ]
        return cls(fits, provenance)

    def _unknowns(self) -> "_Coefficients":
        return _Coefficients([fit._unknowns() for fit in self.fits], noise_name(self.names), self._pool)

    def _account(self, description: Description, data: Any) -> ReportContent:
        return accounts.account_of_imputations(self.fits[0], description)

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        return traces.trace(self.fits, data, draws, generator)

    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        return {"coefficients": _plot_coefficients}


class _Predictor(Predictor):
    """The tables' fits have the same features, so each row is encoded once."""

    fit: ImputedFit

    def encode(self, batch: Batch) -> NewRows:
        return self.fit.fits[0].predictor.encode(batch)

    def distribution(self, batches: Sequence[NewRows], noise: Any) -> Distribution:
        answers = (each.predictor.distribution(batches, noise) for each in self.fit.fits)
        return self.fit._pool(answers).distribution

    def draw_rows(self, batches: Sequence[NewRows], n: int, generator: np.random.Generator) -> RowDraws:
        """Each draw is the pooled centre, plus an error between tables and one within a random table.

        So the draws have the scale of Rubin's rules. With very few tables the pooled t has heavier tails.
        """
        posteriors, m = [fit.posterior for fit in self.fit.fits], len(self.fit.fits)
        centres = np.array([posterior.centre() for posterior in posteriors])
        between = (centres - centres.mean(axis=0)) * np.sqrt((1 + 1 / m) / (m - 1))
        coefficients = centres.mean(axis=0) + generator.standard_normal((n, m)) @ between
        tables, noise_sd = generator.integers(m, size=n), np.empty(n)
        for table, posterior in enumerate(posteriors):
            chosen = np.flatnonzero(tables == table)
            drawn, noise_sd[chosen] = posterior.draw_whole(len(chosen), generator)
            coefficients[chosen] += drawn - centres[table]
        return self.fit.fits[0].predictor.rows_under(batches, coefficients, noise_sd, generator)

    def lacks_moments(self, rows: NewRows) -> bool:
        return self.fit.fits[0].predictor.lacks_moments(rows)


class _Coefficients(ExpressionScope):
    """Linear combinations are pooled by Rubin's rules. For anything else the tables' draws are mixed."""

    noun = "coefficient"

    def __init__(self, parts: Sequence[ExpressionScope], noise: str, pooling: Callable[..., Pooled]) -> None:
        self._parts, self._noise, self._pool, self.names = parts, noise, pooling, parts[0].names
        self.find_term = parts[0].find_term

    def exact(self, node: Node) -> Distribution | None:
        if (form := linear_form(node)) is None or self._noise in form.weights:
            return None
        answers = [answer for part in self._parts if (answer := part.exact(node)) is not None]
        return self._pool(answers).distribution if len(answers) == len(self._parts) else None

    def simulate(self, node: Node, draws: int, generator: np.random.Generator) -> Simulated:
        each = draws // len(self._parts) + 1
        return Simulated(np.concatenate([part.simulate(node, each, generator).draws for part in self._parts]))


def _plot_coefficients(fit: ImputedFit, ax: Any, *, level: float = 0.95) -> Any:
    """The pooled coefficients with their intervals, without the intercept unless it is alone."""
    from conjugant.presentation.plots import draw_intervals, label

    first, pooled = fit.fits[0], fit.posterior.distribution
    shown = slice(int(first.design.intercept and len(fit.names) > 1), None)
    ax = draw_intervals(
        ax, fit.names[shown], StudentT(pooled.location[shown], pooled.scale[shown], pooled.df[shown]), level
    )
    ax.set_xlabel(f"Pooled coefficient, in units of {label(first.design.response.name)}")
    return ax
