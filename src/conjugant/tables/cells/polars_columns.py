"""The cells of polars columns."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from conjugant.support.numbering import numbered
from conjugant.tables import helper
from conjugant.tables.batches import Labels
from conjugant.tables.cells.arrays import EXACT_INTEGERS, MANY_ROWS, array_raw
from conjugant.tables.values.labels import RawColumn, relabel, text_labels

if TYPE_CHECKING:
    import pandas as pd


def _codes(series: pl.Series) -> NDArray[Any]:
    codes = series.to_physical()
    return (codes.cast(pl.Int64).fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def _categorical_labels(series: pl.Series) -> Labels:
    """Return a categorical's labels. polars numbers the categories of all its columns together."""
    present = series.drop_nulls().unique(maintain_order=True)
    numbers = present.to_physical().to_numpy()
    codes = np.full(int(numbers.max(initial=0)) + 2, -1)
    codes[numbers] = np.arange(len(numbers))
    return relabel(codes.take(_codes(series)), present.to_list())


def _text_labels(series: pl.Series) -> Labels:
    if len(series) <= MANY_ROWS or helper.is_needed:
        return text_labels([text or "" for text in series.to_list()])
    if series.head(5000).n_unique() > 2500:
        return _identifier_labels(series)
    # Most columns show all their levels early, and looking levels up is quicker than collecting them.
    for shown in (series.head(5000), series):
        levels = shown.drop_nulls().unique(maintain_order=True)
        coding = pl.first().cast(pl.Enum(levels), strict=False)
        # Of polars' engines, only this one shares a cast among threads.
        coded = series.to_frame().lazy().select(coding).collect(engine="streaming").to_series()
        if coded.null_count() == series.null_count():
            break
    return relabel(_codes(coded), levels.to_list())


def _identifier_labels(series: pl.Series) -> Labels:
    """Number texts that are very many by their 64-bit hashes, since looking each one up takes far longer."""
    codes, firsts = numbered(series.hash().to_numpy().view(np.intp))
    return relabel(codes, series.gather(firsts).fill_null("").to_list())


def polars_raw(series: pl.Series) -> RawColumn:
    """Return the cells of a polars column, in which both null and NaN are missing."""
    if (dtype := series.dtype).is_float():
        return RawColumn("number", series.to_numpy())
    series = series.alias("")  # polars takes a name such as ^x$ for a pattern.
    match dtype:
        case pl.String():
            return RawColumn(None, _text_labels(series))
        case pl.Enum():
            return RawColumn("text", relabel(_codes(series), dtype.categories.to_list(), declared=True))
        case pl.Categorical():
            return RawColumn(None, _categorical_labels(series))
        case pl.Boolean():
            return RawColumn("boolean", series.cast(pl.UInt8).to_numpy())
        case pl.Extension():
            return polars_raw(series.ext.storage())
        case pl.Null():
            return RawColumn("number", np.full(len(series), np.nan))
    if dtype in (pl.Decimal, pl.Int128, pl.UInt128) or (dtype.is_integer() and series.has_nulls()):
        numbers = series.cast(pl.Float64).to_numpy()
        exact = not (np.abs(numbers) >= EXACT_INTEGERS).any()
        return RawColumn("number", numbers if exact else _text_labels(series.cast(pl.String)))
    return array_raw(np.fromiter(series.to_list(), object) if dtype.is_nested() else series.to_numpy())


def pandas_series(series: pl.Series) -> "pd.Series[Any]":
    """Return the same values in pandas. polars' own conversion needs pyarrow, which we do not require."""
    import pandas as pd

    series, dtype = series.alias(""), series.dtype
    values: Any
    if isinstance(dtype, pl.Enum):
        values = pd.Categorical(series.to_numpy(), categories=dtype.categories.to_list())
    elif isinstance(dtype, pl.Datetime) and dtype.time_zone:
        values = pd.DatetimeIndex(series.to_numpy(), tz="UTC").tz_convert(dtype.time_zone)
    elif dtype.is_nested() or dtype in (pl.Date, pl.Int128, pl.UInt128):
        values = pd.Series(series.to_list(), dtype=object)
    elif series.has_nulls() and (dtype.is_integer() or dtype == pl.Boolean):
        values = pd.array(series.fill_null(strategy="zero").to_numpy(writable=True))
        values[series.is_null().to_numpy()] = pd.NA
    else:
        values = series.to_numpy()
    result: pd.Series[Any] = pd.Series(values)
    return result
