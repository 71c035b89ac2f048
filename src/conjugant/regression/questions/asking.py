"""The three questions, as methods of whatever holds a regression and a posterior."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from conjugant.distributions import tail_of
from conjugant.errors import InputError, unknown_name, warn
from conjugant.presentation.printing import Description
from conjugant.regression.fit import Regression
from conjugant.regression.posteriors import Posterior
from conjugant.regression.questions.answering import estimate
from conjugant.regression.questions.question import (
    Quantity,
    Question,
    checked,
    chosen_values,
    predictor_named,
)
from conjugant.regression.questions.report import main_answers
from conjugant.regression.questions.scales import ScaleName, scale_of
from conjugant.support.randomness import Seed, generator_from
from conjugant.tables import Data

if TYPE_CHECKING:
    from conjugant.regression.questions.result import Answer

# Fewer chosen values of a number than this are plotted as lines, and not as a curve.
_CURVE_POINTS = 3


class Options(TypedDict, total=False):
    """What all three questions take. `Answering.means` explains each."""

    by: str | Sequence[str] | None
    at: Any
    scale: ScaleName
    population: bool
    weights: Any
    level: float
    rng: Seed


class Answering(ABC):
    """Gives a result `means`, `contrasts` and `slopes`."""

    @abstractmethod
    def _asked(self) -> tuple[Regression, Posterior]:
        """Return the fit whose rows and terms the questions are about, and the posterior that answers."""

    def means(self, column: str, data: "Data | None" = None, **options: Unpack[Options]) -> "Answer":
        """For each level of a column, the mean response over the rows had they all been of that level.

        The frame has `mean, sd, lower, upper` at the `level`, and prints and plots itself. `data` are the
        rows to average over, which may be left out where the fit's statistics settle the answer. Under
        `log(y)`, the fit's own rows also give the shape of the noise, which is otherwise taken to be normal.

        `by` names columns whose every subgroup of the rows is averaged by itself; a fit by group answers for
        each of its groups. `at` sets columns to chosen values, as in `{"age": [30, 60]}`; a plain list is of
        the `column` itself. `weights` say how much each row counts, in place of the fit's frequencies.

        The `scale` is the "response", or the "link" on which the model is linear. The `population` stands in
        for the rows' own levels of multilevel terms. What is not linear is simulated, with the seed `rng`.
        """
        return ask(*self._asked(), "means", column, data, options)

    def contrasts(
        self,
        column: str,
        data: "Data | None" = None,
        *,
        ratio: bool = False,
        pairs: bool = False,
        **options: Unpack[Options],
    ) -> "Answer":
        """The `means` of each level less that of the first, indexed as `b - a`; or for all `pairs`.

        With `ratio` they are divided, and indexed as `b / a`. The last column is the probability that the
        first of the two is the greater.
        """
        return ask(*self._asked(), "contrasts", column, data, options, bool(ratio), bool(pairs))

    def slopes(self, column: str, data: "Data | None" = None, **options: Unpack[Options]) -> "Answer":
        """The mean derivative of the response in a column over the rows, through every term that holds it.

        The options are those of `means`.
        """
        return ask(*self._asked(), "slopes", column, data, options)

    def main_answers(self, data: Any, level: float) -> list[Description]:
        """Return the tables that a report shows of the main terms. `data` is None, or has the fit's rows."""
        fit, posterior = self._asked()
        options: Options = {"level": level, "population": True}
        return main_answers(fit, partial(ask, fit, posterior, options=options), data)


def ask(
    fit: Regression,
    posterior: Posterior,
    quantity: Quantity,
    text: str,
    data: "Data | None",
    options: Options,
    ratio: bool = False,
    pairs: bool = False,
) -> "Answer":
    """Return the answer to one question, after a warning if it needs attention."""
    from conjugant.regression.questions.result import Answer, PrintedAnswer
    from conjugant.regression.questions.wording import described

    for name in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"In {quantity}: {unknown_name('option', name, Options.__annotations__)}")
    tail_of(level := options.get("level", 0.95))
    column, population = predictor_named(fit, text), bool(options.get("population"))
    at, held = chosen_values(fit, quantity, column, options.get("at"))
    groups = [] if population else [name for name in fit.model.by if name not in at]
    by = list(dict.fromkeys([*groups, *_columns(fit, options.get("by"))]))
    scale = scale_of(fit.model, options.get("scale", "response"))
    question = checked(
        Question(fit, posterior, quantity, column, scale, at, held, by, ratio, pairs, population)
    )
    # An unset seed is a fixed one, so that the same question has the same answer.
    generator = generator_from(0 if options.get("rng") is None else options["rng"])
    description, reasons = described(
        question, estimate(question, data, options.get("weights"), level, generator), level
    )
    if reasons:
        warn(" ".join(reasons))
    curves = [
        name
        for name, size in zip(at, question.sizes, strict=True)
        if size >= _CURVE_POINTS and question.kinds[name] != "text" and name in description.table.index.names
    ]
    return Answer.of(PrintedAnswer(description, curves[-1] if curves else None, fit.data_files()))


def _columns(fit: Regression, by: Any) -> list[str]:
    names = [] if by is None else [by] if isinstance(by, str) or not isinstance(by, Iterable) else list(by)
    if not all(isinstance(name, str) for name in names):
        raise InputError("by must be the name of a column, or a list of names.")
    return [predictor_named(fit, name, must_exist=False) for name in names]
