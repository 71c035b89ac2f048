"""Commands on saved models of any family: `predict`, `update`, `merge` and `show`."""

import glob
from collections.abc import Iterable, Mapping
from contextlib import nullcontext, suppress
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import typer

from conjugant.cli.application import command, say, say_notes
from conjugant.cli.reading import Again, DataArgument, Reading, check_output
from conjugant.cli.saved import ModelArgument, unsuited
from conjugant.cli.showing import AsJson, Level, ModelOutput, Showing, TableOutput, emit, json_of
from conjugant.cli.tallies import Tallying, number_in
from conjugant.errors import InputError, counted
from conjugant.families import load
from conjugant.fit import Fit, SampledFit
from conjugant.multinomial import ABFit, CountsFit
from conjugant.normal import NormalFit
from conjugant.presentation.printing import as_json, table_records
from conjugant.regression.fit import Regression
from conjugant.regression.prediction import Target
from conjugant.regression.prediction.responses import Scale
from conjugant.support.atomic import one_writer, resolved
from conjugant.tables import Source, with_results, write_table


@command
def predict(
    model: ModelArgument,
    data: DataArgument,
    reading: Reading,
    output: TableOutput = "-",
    level: Level = 0.95,
    target: Annotated[
        Target, typer.Option(help="A new row, or the mean, which leaves out the noise.")
    ] = "observation",
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN|NUMBER",
            help="For a regression: the new rows' precision, if not the fit's column.",
        ),
    ] = None,
    se: Annotated[
        str | None, typer.Option(metavar="COLUMN|NUMBER", help="For a meta-analysis: the new rows' noise sd.")
    ] = None,
    trials: Annotated[
        str | None, typer.Option(metavar="COLUMN|NUMBER", help="For a binomial: the new rows' trials.")
    ] = None,
    scale: Annotated[Scale | None, typer.Option(help="The response itself, or the linear predictor.")] = None,
    population: Annotated[
        bool,
        typer.Option(
            "--population",
            help="For a typical level or group; under a link or a logarithm that is undone, their average.",
        ),
    ] = False,
    json: AsJson = False,
) -> None:
    """Predict new rows from a saved regression, or missing cells from a multivariate normal.

    The output has the data's own columns, then mean, sd, lower, upper and note. From a multivariate normal
    it has a line for each missing cell: row (from 1), column, mean, sd, lower and upper.

    For counts or a test, DATA is a number, and the output is the counts among so many new observations.
    """
    check_output(output, model, data)
    fit = load(model)
    given = {"weights": weights, "se": se, "trials": trials, "scale": scale, "population": population}
    if not isinstance(fit, Regression) and (option := next(filter(given.get, given), None)):
        raise unsuited(option, "regressions", fit)
    if isinstance(fit, CountsFit | ABFit):
        _predict_counts(fit, data, level, target, output, json)
        return
    if isinstance(fit, NormalFit):
        if target != "observation":
            raise InputError("A multivariate normal predicts the missing cells themselves, so drop --target.")
        with reading.open(data, keep_empty_rows=True) as source:
            predictions = fit.predict(source, level=level).reset_index()
        predictions["row"] += 1
        frames: Iterable[Any] = [predictions]
    else:
        assert isinstance(fit, Regression)
        with reading.open(data) as source:
            predictions = fit.predict(
                source,
                level=level,
                target=target,
                weights=_weights_in(source, weights),
                se=_weights_in(source, se),
                trials=_weights_in(source, trials),
                population=population,
                scale=scale,
            )
        frames = with_results(source, predictions)
    say_notes(source)
    rows = predictions.to_dict("records") if json and output == "-" else None
    as_data = {**json_of(fit, level), "target": target, "predictions": rows} if json else None
    _write_predictions(frames, len(predictions), output, as_data)


def _weights_in(source: Source, weights: str | None) -> str | float | None:
    """Return a column's name, or the one number that holds for every row."""
    if weights is not None and weights not in source.names:
        with suppress(ValueError):
            return float(weights)
    return weights


def _write_predictions(frames: Iterable[Any], rows: int, output: str, json: Mapping[str, Any] | None) -> None:
    """Write so many `rows` of predictions, and print any `json`, which takes standard output from them."""
    if output != "-" or json is None:
        write_table(frames, output)
    if json is not None:
        emit(as_json(json))
    if output != "-":
        say(f"Wrote {counted(rows, 'row')} to {output}")


def _predict_counts(
    fit: CountsFit | ABFit, size: str, level: float, target: Target, output: str, json: bool
) -> None:
    """Run `predict` for counts, whose DATA is the number of new observations."""
    if target != "observation":
        raise InputError("The means of counts are their shares, which the command show prints.")
    number: Any = number_in(size)
    counts = fit.predict(number, level)
    as_data = (
        {**json_of(fit, level), "n": int(number), "predictions": table_records(counts)} if json else None
    )
    _write_predictions([counts.reset_index()], len(counts), output, as_data)


@command
def update(
    model: ModelArgument,
    data: Annotated[
        list[str], typer.Argument(metavar="DATA...", help="Tables of new rows, or - for standard input.")
    ],
    showing: Showing,
    reading: Reading,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="MODEL", help="Save here, and leave MODEL as it is."),
    ] = None,
    again: Again = False,
    extrapolate: Annotated[
        bool, typer.Option("--extrapolate", help="Add rows even far past the range that a spline learned.")
    ] = False,
    *,
    tallying: Tallying,
) -> None:
    """Add rows to a saved model, in place.

    Counts may be typed too: A=300 B=500, or for a test ARM=120/1000 or ARM:OUTCOME=120.
    """
    with one_writer(output or model):
        fit = _seeded(load(model), showing)
        if extrapolate and not isinstance(fit, Regression):
            raise unsuited("extrapolate", "regressions", fit)
        options = {"extrapolate": True} if extrapolate else {}
        showing.show(tallying.update(fit, data, reading, again, **options), output or model)


@command
def merge(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Two or more model files.")],
    showing: Showing,
    output: ModelOutput = None,
    again: Again = False,
) -> None:
    """Combine saved models into the fit to all their rows."""
    models = [match for model in models for match in _matching(model)]
    if len(models) < 2:
        raise InputError("merge needs two or more model files.")
    if not again and len(set(map(resolved, models))) < len(models):
        raise InputError("The same model file is given twice. To count it twice, pass --again.")
    with one_writer(output) if output else nullcontext():
        fits = (_seeded(load(model), showing) for model in models)
        showing.show(reduce(lambda fit, other: fit.merge(other, again=again), fits), output)


def _matching(model: Path) -> list[Path]:
    """Return the files that a pattern stands for, since Windows' shells pass it on as it is."""
    matches = [] if resolved(model).exists() else sorted(glob.glob(str(model)))  # noqa: PTH207
    return list(map(Path, matches)) or [model]


def _seeded(fit: Fit, showing: Showing) -> Fit:
    """Return the fit with --seed in place of the seed that it keeps, if it may run a sampler."""
    return fit.resampled(rng=showing.seed) if isinstance(fit, SampledFit) else fit


@command
def show(model: ModelArgument, showing: Showing) -> None:
    """Print a saved model, and answer questions about it."""
    showing.show(load(model))
