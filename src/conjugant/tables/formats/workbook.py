"""Excel workbooks."""

import errno
import io
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, BinaryIO

import fastexcel
import polars as pl

from conjugant import limits
from conjugant.errors import DataError, listing, unknown_name
from conjugant.parallel import in_threads
from conjugant.tables.files import DataFile
from conjugant.tables.formats.header import HEAD_ROWS, check_header, emptied_notes, find_header, note_header
from conjugant.tables.formats.polars_tables import frame_chunks, reading
from conjugant.tables.formats.totals import is_total, skipped_total
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.table import Chunk, Frames, Marks, Table
from conjugant.tables.values.numerals import EXACT_SUFFIX

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
# Spreadsheets keep 15 digits of a number.
_SHEET_INTEGERS = 10**15
# How fastexcel spells a cell that holds a number. 00123, 1.50 and long identifiers were typed as text.
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?$"
_AMBIGUOUS = r"^(-?[1-9]\d{0,2}\.\d{3})$"


def _load(content: bytes, sheet: str, dtype: fastexcel.DType) -> pl.DataFrame:
    return (
        fastexcel.read_excel(content)
        .load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)
        .to_polars()
    )


def _read(content: bytes, sheet: str, decimal: str | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Every cell as text, so that none is lost to a guessed type; and as a number, for all its digits."""
    dtypes: list[fastexcel.DType] = ["string", "float"]
    texts, numbers = in_threads(lambda dtype: _load(content, sheet, dtype), dtypes)
    if decimal == "," or any(column.str.contains(r"^-?[\d.]+,\d+$").any() for column in texts):
        # Among decimal commas it matters whether 1.234 is a number or text. Only a number can be a time.
        times = _load(content, sheet, "datetime")
        numbers = pl.DataFrame(
            [
                number.set((text.str.contains(_AMBIGUOUS) & time.is_null()).fill_null(False), None)
                for text, number, time in zip(texts, numbers, times, strict=True)
            ]
        )
    return texts, numbers


def _sheets(names: list[str], options: ReadOptions, title: str) -> list[str]:
    """The sheet that is asked for, by name or number; or that the fit's data came from; or else all."""
    by_key = {str(number): name for number, name in enumerate(names, 1)}
    by_key |= {name.casefold(): name for name in names}
    wanted = options.habits.sheet if options.sheet is None else str(options.sheet)
    if wanted is not None and wanted.casefold() in by_key:
        return [by_key[wanted.casefold()]]
    if options.sheet is not None:
        raise DataError(f"In {title}: {unknown_name('sheet', str(wanted), names)}")
    return names


def _column(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column in the type that all its cells have, or else as text that keeps every digit."""
    numeric = texts.str.contains(_NUMBER) & numbers.is_not_null()
    whole = numbers == numbers.round()
    numeric &= ~whole | (numbers.abs() < 1e15)
    if (numeric | texts.is_null()).all():
        return numbers.cast(pl.Int64) if whole.all() else numbers
    dates = texts.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", strict=False)
    if dates.null_count() == texts.null_count():
        return dates
    exact = numbers.cast(pl.String).str.replace(_AMBIGUOUS, "${1}" + EXACT_SUFFIX)
    return exact.zip_with((numeric & ~whole).fill_null(False), texts)


class WorkbookTable(Table):
    """One worksheet, held in memory: the format allows no more than about a million rows."""

    typed = False

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        with reading(f"{file.title} as a workbook", fastexcel.FastExcelError):
            content = file.unpacked().read_bytes()
            book = fastexcel.read_excel(content)
            names = book.sheet_names
            for sheet in (choices := _sheets(names, options, file.title)):
                if len(choices) == 1 or book.load_sheet(sheet, n_rows=0).visible == "visible":
                    texts, numbers = _read(content, sheet, options.decimal)
                    if texts.height:
                        break
            else:
                raise DataError(f"{file.title} is empty: a sheet's first row should name the columns.")
        title = f"sheet {sheet!r} of {file.title}" if len(names) > 1 else file.title
        rows = [[cell or "" for cell in row] for row in texts.head(HEAD_ROWS).rows()]
        at = find_header(rows, title)
        check_header(rows[at], place := f"row {at + 1} of {title}")
        super().__init__(rows[at], title)
        note_header(self, rows, at, place)
        if len(names) > 1:
            file.part = sheet
            self.advice = f"The sheets are {listing(names)}; choose one with {option('sheet', names[-1])}."
            if options.sheet is None:
                self.notes.append(f"The data are from {title}. {self.advice}")
        filled = texts.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series().arg_true()
        last_row = [cell or "" for cell in texts.row(filled[-1])]
        if filled[-1] > at and is_total(last_row, [texts[at + 1 :]], options.total_row, title):
            filled = filled[:-1]
            self.notes.append(skipped_total(title))
        span = pl.int_range(at + 1, filled[-1] + 1, eager=True)
        self._kept = span if options.keep_empty_rows or texts.width == 1 else filled.filter(filled > at)
        self._texts, self._numbers = texts[self._kept], numbers[self._kept]
        self._columns: dict[int, pl.Series] = {}
        self.notes += emptied_notes(len(span) - len(self._kept), title)

    def first_rows(self) -> Sequence[Sequence[str]]:
        # Only what was typed as text has a spelling.
        rows = zip(self._texts.head(HEAD_ROWS).rows(), self._numbers.head(HEAD_ROWS).rows(), strict=True)
        return [
            [text if text and number is None else "" for text, number in zip(*row, strict=True)]
            for row in rows
        ]

    def _column(self, position: int) -> pl.Series:
        if position not in self._columns:
            self._columns[position] = _column(
                self._texts.to_series(position), self._numbers.to_series(position)
            )
        return self._columns[position]

    def chunks(self, positions: Sequence[int], marks: Marks) -> Iterator[Chunk]:
        columns = {at: self._column(at) for at in positions}
        return frame_chunks(
            columns, len(self._kept), lambda row: f"row {self._kept[row] + 1} of {self.title}"
        )

    def pieces(self) -> Iterator[Sequence[pl.Series]]:
        columns = map(self._column, range(len(self.names)))
        yield [each.str.strip_suffix(EXACT_SUFFIX) if each.dtype == pl.String else each for each in columns]


read = WorkbookTable


def _sheet_value(value: object) -> object:
    if isinstance(value, str):
        limits.enforce(len(value), _CELL_CHARACTERS, "The length of a worksheet's cell", "Write CSV instead.")
    elif isinstance(value, int | float) and not abs(value) < (
        _SHEET_INTEGERS if isinstance(value, int) else 1e308
    ):
        return str(value)
    elif isinstance(value, datetime) and value.tzinfo:
        return value.isoformat()
    return value


def _fill(sheet: Any, frames: Frames) -> None:
    # Left to itself, xlsxwriter makes formulas and links of text that looks like them.
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
    row = 0
    for frame in frames:
        limits.enforce(frame.width, _SHEET_COLUMNS, "The number of columns", "Write CSV instead.")
        limits.enforce(max(row - 1, 0) + len(frame), _SHEET_ROWS, "The number of rows", "Write CSV instead.")
        for values in chain([] if row else [frame.columns], frame.iter_rows()):
            sheet.write_row(row, 0, map(_sheet_value, values))
            row += 1


def write(frames: Frames, file: BinaryIO, suffix: str) -> None:
    """One sheet, in which text is never a formula."""
    import xlsxwriter  # type: ignore[import-untyped]

    with tempfile.TemporaryDirectory(prefix="conjugant-") as folder:
        settings = {"constant_memory": True, "tmpdir": folder, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
        try:
            with xlsxwriter.Workbook(packed := io.BytesIO(), settings) as workbook:
                _fill(workbook.add_worksheet(), frames)
        except xlsxwriter.exceptions.FileCreateError as error:  # As when the disk is full.
            raise OSError(errno.EIO, str(error)) from error
    file.write(packed.getbuffer())
