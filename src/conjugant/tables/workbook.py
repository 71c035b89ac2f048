"""Excel workbooks."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import fastexcel
import polars as pl

from conjugant.errors import DataError, listing, unknown_name
from conjugant.tables.files import DataFile
from conjugant.tables.header import HEAD_ROWS, check_header, end_notes, find_header, header_notes
from conjugant.tables.memory import pandas_frame
from conjugant.tables.numerals import EXACT_SUFFIX
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.polars_tables import frame_chunks, reading
from conjugant.tables.table import Chunk, Marks, Table

if TYPE_CHECKING:
    import pandas as pd

# How fastexcel spells a cell that holds a number. 00123, 1.50 and long identifiers were typed as text.
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?$"


def _find_sheet(names: Sequence[str], wanted: str | int, title: str) -> str:
    by_key = {str(number): name for number, name in enumerate(names, 1)}
    by_key |= {name.casefold(): name for name in names}
    if (name := by_key.get(str(wanted).casefold())) is None:
        raise DataError(f"In {title}: {unknown_name('sheet', str(wanted), names)}")
    return name


def _column(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column in the type that all its cells have, or else as text that keeps every digit."""
    numeric = texts.str.contains(_NUMBER) & numbers.is_not_null()
    whole = numbers == numbers.round()
    numeric &= ~whole | (numbers.abs() < 1e15)
    if numeric.all():
        return numbers.cast(pl.Int64) if whole.all() else numbers
    dates = texts.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
    if dates.null_count() == texts.null_count():
        return dates
    exact = numbers.cast(pl.String).str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}" + EXACT_SUFFIX)
    return exact.zip_with((numeric & ~whole).fill_null(False), texts)


class WorkbookTable(Table):
    """One worksheet, held in memory: the format allows no more than about a million rows."""

    typed = False

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        with reading(f"{file.title} as a workbook", fastexcel.FastExcelError):
            book = fastexcel.read_excel(file.unpacked().read_bytes())
            names = book.sheet_names
            choices = names if options.sheet is None else [_find_sheet(names, options.sheet, file.title)]
            # Every cell is read as text, so that none is lost to a guessed type, and again as a number,
            # because the text has only nine decimals.
            sheets = (
                book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in choices
            )
            sheet = next(
                (each for each in sheets if each.height and (len(choices) == 1 or each.visible == "visible")),
                None,
            )
            if sheet is None:
                raise DataError(f"{file.title} is empty: a sheet's first row should name the columns.")
            texts = sheet.to_polars()
            numbers = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float").to_polars()
        title = f"sheet {sheet.name!r} of {file.title}" if len(names) > 1 else file.title
        rows = [[cell or "" for cell in row] for row in texts.head(HEAD_ROWS).rows()]
        at = find_header(rows, title)
        check_header(rows[at], place := f"row {at + 1} of {title}")
        super().__init__(rows[at], title)
        self.notes += header_notes(rows, at, place)
        if len(names) > 1:
            file.part = sheet.name
            self.advice = f"The sheets are {listing(names)}; choose one with {option('sheet', names[-1])}."
            if options.sheet is None:
                self.notes.append(f"The data are from {title}. {self.advice}")
        filled = texts.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series().arg_true()
        span = pl.int_range(at + 1, filled[-1] + 1, eager=True)
        self._kept = span if options.keep_empty_rows or texts.width == 1 else filled.filter(filled > at)
        self._texts, self._numbers = texts[self._kept], numbers[self._kept]
        self.notes += end_notes(
            [cell or "" for cell in texts.row(filled[-1])], len(span) - len(self._kept), title
        )

    def _column(self, position: int) -> pl.Series:
        return _column(self._texts.to_series(position), self._numbers.to_series(position))

    def chunks(self, positions: Sequence[int], marks: Marks) -> Iterator[Chunk]:
        columns = {at: self._column(at) for at in positions}
        return frame_chunks(
            columns, len(self._kept), lambda row: f"row {self._kept[row] + 1} of {self.title}"
        )

    def frames(self) -> "Iterator[pd.DataFrame]":
        columns = map(self._column, range(len(self.names)))
        plain = (each.str.strip_suffix(EXACT_SUFFIX) if each.dtype == pl.String else each for each in columns)
        yield pandas_frame(self.names, plain)
