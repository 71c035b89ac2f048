"""What fits, checks and selections share: they print, display in a notebook, plot, and make a report."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from conjugant.distributions import tail_of
from conjugant.errors import InputError, unknown_name
from conjugant.presentation.export import ReportContent, check_page_path
from conjugant.presentation.printing import Description, as_html, as_text
from conjugant.support.randomness import Seed

Questions: TypeAlias = str | Sequence[str] | None


class Result(ABC):
    """Anything with a printed form and plots."""

    @abstractmethod
    def describe(self, level: float = 0.95) -> Description:
        """Return the content of the printed result."""

    @abstractmethod
    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        """Return each kind of plot, the default first, as a function of (fit, ax, **options)."""

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw on Matplotlib axes `ax`, or in a new figure. Returns the axes; an array of them for panels."""
        from conjugant.presentation.plots import draw

        return draw(self._plot_of(kind), self, ax, options)

    def plot_options(self, kind: str | None = None) -> list[str]:
        """Return the names of the options that a kind of plot takes."""
        return list(inspect.signature(self._plot_of(kind)).parameters)[2:]

    def plots_rows(self, kind: str | None, data: Any) -> bool:
        """Return whether a kind of plot shows single rows, when it is offered these `data`."""
        return data is not None and "data" in self.plot_options(kind)

    def _plot_of(self, kind: str | None) -> Callable[..., Any]:
        plots = self._plots()
        if kind is not None and str(kind) not in plots:
            raise InputError(unknown_name("plot", str(kind), plots))
        return plots[kind or next(iter(plots))]

    def plot_with(self, kind: str | None, offered: Mapping[str, Any]) -> Any:
        """Draw a kind of plot with those of the `offered` options that are set and that it takes."""
        taken = self.plot_options(kind)
        return self.plot(kind, **{name: offered[name] for name in taken if offered.get(name) is not None})

    def _account(self, description: Description, data: Any) -> ReportContent:
        """Return what a report says besides the printed result. `data` is None, or has the fit's rows."""
        return ReportContent(plots={kind: f"The {kind} plot." for kind in self._plots()})

    def main_answers(self, data: Any, level: float) -> Sequence[Description]:
        """Return the tables with which a report answers the usual questions about a model's terms."""
        return ()

    def data_files(self) -> Mapping[str, str]:
        """Return the name of each file behind the result, by a hash of its content."""
        return {}

    def answers(self, prob: Questions, estimate: Questions, level: float, rng: Seed) -> dict[str, str]:
        """Return, in words, the probability of each statement in `prob` and the value of each `estimate`."""
        if prob or estimate:
            raise InputError("Only a fit answers prob and estimate.")
        return {}

    def report(
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        *,
        level: float = 0.95,
        title: str | None = None,
        prob: Questions = None,
        estimate: Questions = None,
        rng: Seed = None,
        command: str | None = None,
    ) -> None:
        """Write one self-contained HTML page of findings, estimates, plots and checks.

        A fit keeps no rows, so give its `data` again for the checks and for points on the plots. `prob` and
        `estimate` are questions to answer too. `command` is a shell command to show as having made the fit.
        """
        from conjugant.presentation.export.page import write_report

        check_page_path(path)
        tail_of(level)
        write_report(self, path, data, level, title, self.answers(prob, estimate, level, rng), rng, command)

    def __repr__(self) -> str:
        return as_text(self.describe())

    def _repr_html_(self) -> str:
        return as_html(self.describe())
