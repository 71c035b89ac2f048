"""What every fit has, whatever its model family."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

from conjugant import storage
from conjugant.arrays import Seed
from conjugant.distributions import Distribution, Probability
from conjugant.errors import InputError, MergeError, counted, listing, unknown_name, warn
from conjugant.expressions import Unknowns
from conjugant.priors import Prior
from conjugant.report import Description, as_html, as_text
from conjugant.tables import Source
from conjugant.tables.completed import refuse_copies

if TYPE_CHECKING:
    import pandas as pd

_AGAIN = "To count it again, pass again=True (--again on the command line)."
_MOST_NOTES = 20


@dataclass(frozen=True)
class Provenance:
    """Where a fit's rows came from, and what was left out.

    `dropped` counts rows with missing cells, which lay in the `incomplete` columns. `files` maps each
    file's content hash to its name. `notes` are what the reader had to say.
    """

    dropped: float = 0.0
    incomplete: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def read_from(self, source: Source, again: bool = False) -> "Provenance":
        """With the files and notes of a source that has been read to its end, and whose rows each count."""
        refuse_copies(source.holds_copies())
        return self.of_files(source, again)

    def of_files(self, source: Source, again: bool = False) -> "Provenance":
        """As `read_from`, for a caller that keeps imputations of the same rows apart."""
        if not again and (repeated := source.repeated()):
            raise MergeError(f"The same data is given twice: {listing(repeated)}. {_AGAIN}")
        return self.merge(Provenance(files=source.fingerprints(), notes=tuple(source.notes)), again)

    def merge(self, other: "Provenance", again: bool = False) -> "Provenance":
        """Of both sets of rows. A file that is in both is refused, unless `again`."""
        if not again and (both := [name for digest, name in other.files.items() if digest in self.files]):
            raise MergeError(f"The data in {listing(both)} is already in this fit. {_AGAIN}")
        return Provenance(
            self.dropped + other.dropped,
            tuple(dict.fromkeys(self.incomplete + other.incomplete)),
            {**other.files, **self.files},
            tuple(dict.fromkeys(self.notes + other.notes))[:_MOST_NOTES],
        )

    def rows_text(self, used: float) -> str:
        """The rows used and dropped, for the printed result."""
        dropped = f", {self.dropped:,.12g} dropped (missing {listing(self.incomplete)})"
        return f"{used:,.12g} used{dropped if self.dropped else ''}"

    def warn_of_dropped(self) -> None:
        """The one warning about rows with missing cells."""
        if self.dropped:
            warn(f"Dropped {counted(self.dropped, 'row')} with missing values in {listing(self.incomplete)}.")

    def to_record(self) -> storage.Record:
        """As plain data."""
        return {**vars(self), "files": dict(self.files)}

    @classmethod
    def from_record(cls, record: storage.Record) -> Self:
        """The inverse of `to_record`."""
        files = {digest: str(name) for digest, name in record["files"].items()}
        incomplete, notes = (tuple(map(str, record[key])) for key in ("incomplete", "notes"))
        return cls(float(record["dropped"]), incomplete, files, notes)


class Fit(ABC):
    """A prior and the statistics of some rows. It never changes: `update` and `merge` return a new one."""

    # The subclass's name in model files and messages.
    family: ClassVar[str]
    prior: Prior
    provenance: Provenance

    @property
    @abstractmethod
    def rows(self) -> float:
        """The number of rows used, with each counted as often as its frequency."""

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """The log probability of the data under the prior. Raises `UndefinedError` where it has none."""

    @abstractmethod
    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """One row for each unknown: `mean, sd, lower, upper`, then the family's own columns."""

    @abstractmethod
    def sample(self, n: int = 1000, rng: Seed = None) -> "pd.DataFrame":
        """`n` joint posterior draws, one a row."""

    @abstractmethod
    def update(self, data: Any, *, again: bool = False) -> Self:
        """The fit to the rows so far and these too. A file already in it is refused, unless `again`."""

    @abstractmethod
    def describe(self, level: float = 0.95) -> Description:
        """The content of the printed result."""

    @abstractmethod
    def to_record(self) -> storage.Record:
        """All that `from_record` needs, but for the prior and the provenance."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: storage.Record, prior: Prior, provenance: Provenance) -> Self:
        """The fit in a model file."""

    @abstractmethod
    def _merged(self, other: Self, provenance: Provenance) -> Self:
        """The fit to both sets of statistics. The family and the prior are known to agree."""

    @abstractmethod
    def _unknowns(self) -> Unknowns:
        """What expressions can name."""

    @abstractmethod
    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        """Each kind of plot, the default first, as a function of (fit, ax, **options)."""

    def estimate(self, expression: str, *, rng: Seed = None) -> Distribution:
        """The posterior distribution of an expression such as `"a - b"`. Odd names go in backticks."""
        return self._unknowns().estimate(expression, rng)

    def prob(self, statement: str, *, rng: Seed = None) -> Probability:
        """The posterior probability of a statement such as `"a > b"`: exact, or simulated with its `mcse`."""
        return self._unknowns().prob(statement, rng)

    def merge(self, other: Self, *, again: bool = False) -> Self:
        """The fit to the rows of both. The prior counts once."""
        if not isinstance(other, Fit):
            raise MergeError(
                f"merge takes another fit, not a {type(other).__name__}. To add rows, use update."
            )
        if other.family != self.family:
            raise MergeError(f"These are different kinds of fit: {self.family} and {other.family}.")
        self._require_same_prior(other)
        return self._merged(other, self.provenance.merge(other.provenance, again))

    def _require_same_prior(self, other: Self) -> None:
        if other.prior != self.prior:
            raise MergeError(f"The fits have different priors: {self.prior} and {other.prior}.")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, for `conjugant.load`. A file already there is replaced all at once."""
        shared = {
            "family": self.family,
            "prior": self.prior.to_record(),
            "provenance": self.provenance.to_record(),
        }
        storage.write_record(shared | self.to_record(), path)

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw on Matplotlib axes `ax`, or in a new figure. Returns the axes; an array of them for panels."""
        from conjugant.plots import draw

        return draw(self._plot_of(kind), self, ax, options)

    def plot_options(self, kind: str | None = None) -> list[str]:
        """The names of the options that a kind of plot takes."""
        return list(inspect.signature(self._plot_of(kind)).parameters)[2:]

    def _plot_of(self, kind: str | None) -> Callable[..., Any]:
        plots = self._plots()
        if kind is not None and kind not in plots:
            raise InputError(unknown_name("plot", str(kind), plots))
        return plots[kind or next(iter(plots))]

    def __repr__(self) -> str:
        return as_text(self.describe())

    def _repr_html_(self) -> str:
        return as_html(self.describe())


def whole(count: float) -> float:
    """A count as an `int` where it is whole, which it is unless frequencies are fractions."""
    return int(count) if float(count).is_integer() else float(count)


def draw_count(n: Any) -> int:
    """A number of draws, checked."""
    if isinstance(n, bool) or not isinstance(n, Integral) or int(n) < 0:
        raise InputError(f"The number of draws must be a whole number, not {n!r}.")
    return int(n)
