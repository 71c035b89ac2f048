"""What every fit has, whatever its model family."""

import os
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np

from conjugant.distributions import Distribution, Probability
from conjugant.errors import InputError, MergeError, UndefinedError
from conjugant.expressions import ExpressionScope
from conjugant.mcmc import Sampling
from conjugant.presentation.export import Quantity, Trace, as_arviz
from conjugant.presentation.printing import estimate_text
from conjugant.priors import Prior
from conjugant.provenance import HeldFiles
from conjugant.provenance import Provenance as Provenance
from conjugant.result import Questions, Result
from conjugant.support import limits, storage
from conjugant.support.randomness import Seed, generator_from
from conjugant.tables import Data, KnownLabels, Schema, Source, open_source

if TYPE_CHECKING:
    import pandas as pd

Summary = TypeVar("Summary")


class Inference(Result):
    """A result with a posterior, which answers questions."""

    # The subclass's name in model files and messages.
    family: ClassVar[str]
    prior: Prior
    provenance: Provenance

    @property
    @abstractmethod
    def rows(self) -> float:
        """The number of rows used, with each counted as often as its frequency."""

    @abstractmethod
    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """Return one row for each unknown: `mean, sd, lower, upper`, then the family's own columns."""

    @abstractmethod
    def _unknowns(self) -> ExpressionScope:
        """Return what expressions can name."""

    def estimate(self, expression: str, *, rng: Seed = None) -> Distribution:
        """Return the posterior distribution of an expression such as `"a - b"`. Odd names go in backticks."""
        return self._unknowns().estimate(expression, rng)

    def prob(self, statement: str, *, rng: Seed = None) -> Probability:
        """Return the posterior probability of a statement such as `"a > b"`.

        It is exact where the family has a closed form, and otherwise simulated, with its `mcse`.
        """
        return self._unknowns().prob(statement, rng)

    def data_files(self) -> Mapping[str, str]:
        return self.provenance.files

    def answers(self, prob: Questions, estimate: Questions, level: float, rng: Seed) -> dict[str, str]:
        statements, expressions = (_listed(questions) for questions in (prob, estimate))
        return {f"P({statement})": self.prob(statement, rng=rng).text() for statement in statements} | {
            expression: estimate_text(self.estimate(expression, rng=rng), level) for expression in expressions
        }


class Fit(Inference):
    """A prior and the statistics of some rows. It never changes: `update` and `merge` return a new one."""

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """The log probability of the data under the prior. Raises `UndefinedError` where it has none."""

    @abstractmethod
    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """Return `n` joint posterior draws, one a row."""

    @abstractmethod
    def update(self, data: Any, *, again: bool = False) -> Self:
        """Return the fit to the rows so far and these too.

        A file already in it is refused, and one that has grown gives only its new rows, unless `again`.
        """

    @abstractmethod
    def to_record(self) -> storage.Record:
        """Return all that `from_record` needs, but for the prior and the provenance."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: storage.Record, prior: Prior, provenance: Provenance) -> Self:
        """Return the fit in a model file."""

    @abstractmethod
    def _merged(self, other: Self, provenance: Provenance) -> Self:
        """Return the fit to both sets of statistics. The family and the prior are known to agree."""

    def _trace(self, data: Any, draws: int, generator: np.random.Generator) -> Trace:
        """Return joint draws with named axes, and the log likelihood of `data` unless that is None."""
        if data is not None:
            raise UndefinedError(f"A {self.family} has no log likelihood for each row, so leave out data.")
        sample = self.sample(draws, generator)
        return Trace({"parameters": Quantity(sample.to_numpy(), {"name": list(map(str, sample.columns))})})

    @property
    def schema(self) -> Schema:
        """How the fit's data were read, and so how its next data are."""
        return self.provenance.schema

    @property
    def _labels(self) -> KnownLabels:
        """The labels that the fit has, by the column that they came from."""
        return {}

    def source_of(self, data: Data, for_fitting: bool = True) -> Source:
        """Return data to be read as this fit's own were, with its `where` only if they are `for_fitting`."""
        return open_source(data, schema=self.schema, labels=self._labels, for_fitting=for_fitting)

    def new_rows_of(self, data: Data, again: bool) -> Source:
        """Return the source for an update. Unless `again`, a file that has grown gives only its new rows."""
        source = self.source_of(data)
        if self.provenance.files and not again:
            rows = self.rows + self.provenance.dropped
            source.resume(HeldFiles(self.provenance.files, self.provenance.stamps, rows).mark)
        return source

    def merge(self, other: Self, *, again: bool = False) -> Self:
        """Return the fit to the rows of both. The prior counts once."""
        if not isinstance(other, Fit):
            raise MergeError(
                f"merge takes another fit, not a {type(other).__name__}. To add rows, use update."
            )
        if other.family != self.family:
            raise MergeError(f"These are different kinds of fit: {self.family} and {other.family}.")
        self._require_same_prior(other)
        schema = self.schema.of_both_fits(other.schema)
        return self._merged(other, replace(self.provenance.merge(other.provenance, again), schema=schema))

    def _require_same_prior(self, other: Self) -> None:
        if other.prior != self.prior:
            raise MergeError(f"The fits have different priors: {self.prior} and {other.prior}.")

    def _holds_rows(self) -> bool:
        """Return whether some of the data's rows can be recovered from `to_record()`."""
        return False

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write a model file, for `conjugant.load`. A file already there is replaced all at once.

        The file that this fit was loaded from is refused once it holds another's update, unless `overwrite`.
        A file from which rows can be recovered is for its owner alone, and a warning says so.
        """
        shared = {
            "family": self.family,
            "prior": self.prior.to_record(),
            "provenance": self.provenance.to_record(),
        }
        storage.write_record(
            shared | self.to_record(), path, self.provenance.lineage, overwrite, self._holds_rows()
        )

    def to_arviz(
        self, data: Any = None, *, draws: int | None = None, chains: int | None = None, rng: Seed = None
    ) -> Any:
        """Posterior draws with named coordinates; given `data`, also each row's log likelihood.

        An exact fit gives 4 `chains` of 1000 independent `draws` unless told otherwise. A sampled fit gives
        its own chains. The result is an `InferenceData`, or from ArviZ 1 an xarray `DataTree`.
        """
        shape = draw_count(4 if chains is None else chains), draw_count(1000 if draws is None else draws)
        if not all(shape):
            raise InputError("draws and chains must each be at least 1.")
        trace = self._trace(data, draw_count(shape[0] * shape[1]), generator_from(rng))
        if trace.chains and (draws or chains):
            raise InputError("This fit has its sampler's own chains. Set draws and chains when fitting.")
        return as_arviz(trace, trace.chains or shape[0])


class SampledFit(Fit):
    """A fit that may need a sampler. Options that a call leaves unset, the seed too, stay as they are."""

    sampling: Sampling

    @abstractmethod
    def _with_sampling(self, sampling: Sampling) -> Self:
        """Return the same fit, whose sampler has not run."""

    def resampled(self, *, draws: int | None = None, chains: int | None = None, rng: Seed = None) -> Self:
        """Return the same fit with other sampler options, such as more draws. It needs no data."""
        return self._with_sampling(self.sampling.with_options(draws, chains, rng))

    def merge(
        self,
        other: Self,
        *,
        again: bool = False,
        draws: int | None = None,
        chains: int | None = None,
        rng: Seed = None,
    ) -> Self:
        """Return the fit to the rows of both. The prior counts once. Unset sampler options are this fit's."""
        return super(SampledFit, self.resampled(draws=draws, chains=chains, rng=rng)).merge(
            other, again=again
        )


def fold_rows(
    source: Source,
    columns: Iterable[str],
    work: Callable[[Source], tuple[Summary, Provenance]],
    merge: Callable[[Summary, Summary], Summary],
    again: bool,
) -> tuple[Summary, Provenance]:
    """Return the summary and provenance of a source's rows, from one pass over these columns.

    `work` reduces all the rows, or those of each partition, whose summaries `merge` then combines.
    """
    summary, provenance = source.fold(columns, work, partial(_merge_pairs, merge))
    return summary, provenance.read_from(source, again)


def _merge_pairs(
    merge: Callable[[Summary, Summary], Summary],
    first: tuple[Summary, Provenance],
    second: tuple[Summary, Provenance],
) -> tuple[Summary, Provenance]:
    return merge(first[0], second[0]), first[1].merge(second[1])


def _listed(questions: Any) -> list[str]:
    """Return None, one question or several as a list. What is not text is refused when it is asked."""
    return (
        [] if questions is None else list(questions) if isinstance(questions, list | tuple) else [questions]
    )


def whole(count: float) -> float:
    """Return a count as an `int` where it is whole, which it is unless frequencies are fractions."""
    return int(count) if float(count).is_integer() else float(count)


def draw_count(n: Any, width: int = 1) -> int:
    """Return a number of draws, each of `width` values, checked."""
    if isinstance(n, bool) or not isinstance(n, Integral) or int(n) < 0:
        raise InputError(f"The number of draws must be a whole number, not {n!r}.")
    limits.enforce(int(n) * width, limits.DRAW_CELLS, "The size of the draws", "Take fewer.")
    return int(n)
