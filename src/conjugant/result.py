"""What fits, checks and selections share: they print, display in a notebook, and plot."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from conjugant.errors import InputError, unknown_name
from conjugant.report import Description, as_html, as_text


class Result(ABC):
    """Anything with a printed form and plots."""

    @abstractmethod
    def describe(self, level: float = 0.95) -> Description:
        """The content of the printed result."""

    @abstractmethod
    def _plots(self) -> Mapping[str, Callable[..., Any]]:
        """Each kind of plot, the default first, as a function of (fit, ax, **options)."""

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

    def plot_with(self, kind: str | None, offered: Mapping[str, Any]) -> Any:
        """`plot`, given those of the `offered` options that are set and that this kind takes."""
        taken = self.plot_options(kind)
        return self.plot(kind, **{name: offered[name] for name in taken if offered.get(name) is not None})

    def __repr__(self) -> str:
        return as_text(self.describe())

    def _repr_html_(self) -> str:
        return as_html(self.describe())
