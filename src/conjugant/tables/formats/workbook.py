"""Excel workbooks."""

import errno
import io
import tempfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, BinaryIO

import fastexcel
import polars as pl

from conjugant.errors import DataError, counted, listing, unknown_name
from conjugant.support import limits
from conjugant.support.parallel import in_threads
from conjugant.tables.files import DataFile
from conjugant.tables.formats import margins
from conjugant.tables.formats.polars_tables import frame_chunks, reading
from conjugant.tables.formats.worksheet_xml import scan_sheet
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.table import END_ROWS, Chunk, Frames, Rows, Spellings, Table
from conjugant.tables.totals import Totals, skipped_totals
from conjugant.tables.values.numerals import EXACT_SUFFIX

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
# Spreadsheets keep 15 digits of a number.
_SHEET_INTEGERS = 10**15
# How fastexcel spells a cell that holds a number. 00123, 1.50 and long identifiers were typed as text.
_NUMBER = r"^-?(?:0|[1-9][0-9]*)(?:\.[0-9]*[1-9])?$"
_DATE_TIME = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"
# Dates that lie only in 1899 to 1909, and some in 1900 or before (or in 1904, on an old Mac), are durations.
_DURATION, _RECENT = r"^(?:1899|1900|1904)-\d\d-\d\d ", r"^(?:19[1-9]|2)"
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
    wanted = options.earlier and options.earlier.sheet if options.sheet is None else options.sheet
    if wanted is not None and str(wanted).casefold() in by_key:
        return [by_key[str(wanted).casefold()]]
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


def _rows(texts: pl.DataFrame) -> Rows:
    return [[(cell or "").strip() for cell in row] for row in texts.rows()]


class WorkbookTable(Table):
    """One worksheet, held in memory: the format allows no more than about a million rows."""

    typed = False

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        with reading(f"{file.title} as a workbook", fastexcel.FastExcelError):
            content = file.unpacked().read_bytes()
            names = fastexcel.read_excel(content).sheet_names
            for sheet in (choices := _sheets(names, options, file.title)):
                title = f"sheet {sheet!r} of {file.title}" if len(names) > 1 else file.title
                self._scan = scan_sheet(content, sheet, title)
                if len(choices) == 1 or self._scan.is_visible:
                    texts, numbers = _read(content, sheet, options.decimal)
                    if texts.height:
                        break
            else:
                raise DataError(f"{file.title} is empty: a sheet's first row should name the columns.")
        texts = texts[: options.last_line]
        head = _rows(texts.head(margins.HEAD_ROWS + (options.header_line or 0)))
        header = margins.locate_header(head, range(1, len(head) + 1), options, title)
        super().__init__(head[header], title)
        self.location = {"format": "workbook", "sheet": sheet, "header_line": header + 1}
        if len(names) > 1:
            file.part = sheet
            self.advice = f"The sheets are {listing(names)}; choose one with {option('sheet', names[-1])}."
            if options.sheet is None:
                self.notes.append(f"The data are from {title}. {self.advice}")
        body = [row for row in head[header + 1 :] if any(row)][:END_ROWS]
        subheaders = margins.count_subheaders(head[header], body, options.header_line is not None)
        margins.note_margins(self, head, header, subheaders, f"row {header + 1} of {title}")
        self._kept = self._rows_of_data(texts, numbers, header, subheaders, options)
        self._texts, self._numbers = texts[self._kept], numbers[self._kept]
        self._columns: dict[int, pl.Series] = {}
        self._durations = partial(_load, content, sheet, "duration")
        if hidden := int(self._kept.is_in([row - 1 for row in self._scan.hidden_rows]).sum()):
            self.notes.append(
                f"Rows that are hidden in {title}, as by a filter, are read too: {counted(hidden, 'row')}. "
                "To leave rows out, give --where or where=."
            )

    def _rows_of_data(
        self, texts: pl.DataFrame, numbers: pl.DataFrame, header: int, subheaders: int, options: ReadOptions
    ) -> pl.Series:
        """The positions of the rows under the header, without remarks, totals and empty rows."""
        filled = texts.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series().arg_true()
        filled = filled.filter(filled >= header)
        start, filled = filled[subheaders] + 1, filled[subheaders + 1 :]
        if len(filled) and not options.last_line:
            tail = _rows(texts[max(start, filled[-1] + 1 - END_ROWS) : filled[-1] + 1])
            notes = margins.count_notes(tail, _rows(texts[filled[:END_ROWS]]), texts.width)
            self.notes += margins.skipped_notes(tail[len(tail) - notes :], filled[-1] + 1, self.title)
            filled = filled.filter(filled <= filled[-1] - notes)
        everything = filled

        def chunks() -> Iterator[Chunk]:
            columns = map(_column, texts[everything], numbers[everything])
            return frame_chunks(dict(enumerate(columns)), len(everything), str)

        totals = Totals(chunks, options.total_row, self.title)
        first = totals.count(_rows(texts[filled[:END_ROWS]]), "first")
        last = totals.count(_rows(texts[filled[-END_ROWS:]].reverse()), "last")
        self.notes += skipped_totals(first, "first", self.title) + skipped_totals(last, "last", self.title)
        start, filled = filled[first - 1] + 1 if first else start, filled[first : len(filled) - last]
        span = pl.int_range(start, filled[-1] + 1 if len(filled) else start, eager=True)
        kept = span if options.keep_empty_rows or texts.width == 1 else filled
        self.notes += margins.emptied_notes(len(span) - len(kept), self.title)
        self.location["last_line"] = span[-1] + 1 if len(span) else start
        return kept

    def first_rows(self) -> Rows:
        # Only what was typed as text has a spelling.
        rows = zip(_rows(self._texts.head(END_ROWS)), self._numbers.head(END_ROWS).rows(), strict=True)
        return [[text if number is None else "" for text, number in zip(*row, strict=True)] for row in rows]

    def _column(self, position: int) -> pl.Series:
        if position not in self._columns:
            texts, numbers = self._texts.to_series(position), self._numbers.to_series(position)
            # A duration is a number of days, which is shown as a date in the calendar's first years.
            if texts.str.contains(_DURATION).any():
                is_duration = texts.str.contains(_DATE_TIME).fill_null(False)
                if not texts.filter(is_duration).str.contains(_RECENT).any():
                    days = (
                        self._durations().to_series(position)[self._kept].dt.total_milliseconds() / 86_400_000
                    )
                    numbers = days.zip_with(is_duration, numbers)
                    texts = numbers.cast(pl.String).str.strip_suffix(".0").zip_with(is_duration, texts)
            self._columns[position] = _column(texts, numbers)
        return self._columns[position]

    def chunks(self, positions: Sequence[int], spellings: Spellings) -> Iterator[Chunk]:
        for position in positions:
            rows = self._scan.uncalculated.get(position + self._scan.first_column, [])
            if (found := self._kept.filter(self._kept.is_in([row - 1 for row in rows]))).len():
                raise DataError(
                    f"Column {self.names[position]!r} has a formula that was never calculated, in row "
                    f"{found[0] + 1} of {self.title}. Open the workbook in a spreadsheet program, and save "
                    "it."
                )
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
