"""Excel workbooks."""

import errno
import io
import tempfile
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from conjugant.errors import DataError, counted, listing, unknown_name
from conjugant.support import limits
from conjugant.tables.cells import StoredColumn
from conjugant.tables.cells.arrays import spell
from conjugant.tables.files import DataFile
from conjugant.tables.formats.worksheet_xml import SheetScan, scan_sheet
from conjugant.tables.margins import Margins
from conjugant.tables.margins.header import HEAD_ROWS, Lines, find_header
from conjugant.tables.margins.totals import END_ROWS
from conjugant.tables.options import ReadOptions, option
from conjugant.tables.table import NO_MARKS, Chunk, Chunks, Frames, Marks, Table, places, reading
from conjugant.tables.values.numerals import number_text

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_575, 16_384, 32_767
# Spreadsheets keep 15 digits of a number.
_SHEET_INTEGERS = 10**15
_DAY_ZERO = datetime(1899, 12, 31)


def _load(file: DataFile, options: ReadOptions) -> tuple[CalamineSheet, SheetScan, list[str], str]:
    """Return a sheet, its scan, all the sheets' names, and its title.

    It is the one asked for, by name or number; or that of the fit's data; or the first visible with cells.
    """
    path = file.unpacked()
    book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
    names = book.sheet_names
    by_key = {str(number): name for number, name in enumerate(names, 1)}
    by_key |= {name.casefold(): name for name in names}
    wanted = options.earlier and options.earlier.sheet if options.sheet is None else options.sheet
    choices = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if wanted is not None and str(wanted).casefold() in by_key:
        choices = [by_key[str(wanted).casefold()]]
    elif options.sheet is not None:
        raise DataError(f"In {file.title}: {unknown_name('sheet', str(wanted), names)}")
    for name in choices or names:
        title = f"sheet {name!r} of {file.title}" if len(names) > 1 else file.title
        scan = scan_sheet(path, name, title)
        if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).start:
            return sheet, scan, names, title
    raise DataError(f"{file.title} is empty: a sheet's first row should name the columns.")


def _plain(cell: Any) -> Any:
    """Return a cell with a whole number as an integer, and with a duration or a time of day in days."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < _SHEET_INTEGERS else cell
    if type(cell) is time:
        cell = datetime.combine(datetime.min, cell) - datetime.min
    return cell / timedelta(days=1) if type(cell) is timedelta else cell


def _stored(cells: list[Any]) -> StoredColumn:
    """Return a column's cells, as an array of numbers where they are all that and some are not whole."""
    types = set(map(type, cells)) - {type(None)}
    if types == {float} and ((numbers := np.array(cells, float)) > np.floor(numbers)).any():
        return StoredColumn(numbers)
    # A duration past a day that is shown as a time of day comes as a date in the calendar's first weeks.
    if datetime in types and all(spell(cell) < "1900-03" for cell in cells if isinstance(cell, date)):
        cells = [
            datetime.fromisoformat(spell(cell)) - _DAY_ZERO if isinstance(cell, date) else cell
            for cell in cells
        ]
    return StoredColumn(np.array(cells if types == {str} else list(map(_plain, cells)), object))


def _text(cell: Any) -> str:
    return number_text(cell) if type(cell) is float else spell(_plain(cell)).strip()


def _is_filled(row: list[Any]) -> bool:
    return type(row[0]) is float or any(map(_text, row))


class WorkbookTable(Table):
    """One worksheet, held in memory: the format allows no more than about a million rows."""

    def __init__(self, file: DataFile, options: ReadOptions) -> None:
        with reading(f"{file.title} as a workbook"):
            sheet, self._scan, names, title = _load(file, options)
            top, self._left = sheet.start or (0, 0)
            # With the empty rows above the first cell, and one more, a row's position is its number.
            cells = [[None] * sheet.width] * (top + 1) + sheet.to_python(empty_as_none=True)
        self._cells = cells[: options.last_line and options.last_line + 1]
        head = self._lines(1, 1 + HEAD_ROWS + (options.header_line or top))
        header = find_header(head, options, title)
        super().__init__(head.rows[header], title)
        self.options, self.location = options, {"format": "workbook", "sheet": sheet.name}
        if len(names) > 1:
            self.part = sheet.name
            self.advice = f"The sheets are {listing(names)}; choose one with {option('sheet', names[-1])}."
            if options.sheet is None:
                self.notes.append(f"The data are from {title}. {self.advice}")
        self._filled = np.flatnonzero(list(map(_is_filled, self._cells)))
        self._margins = Margins(self, head, header, self._with_totals, "row")
        self._columns: dict[int, StoredColumn] = {}

        self._rows = rows = self._rows_from(self._margins.first_line, with_totals=False)
        span = np.arange(self._margins.first_line, rows[-1] + 1) if len(rows) else rows
        if options.keep_empty_rows or len(self.names) == 1:
            self._rows = span
        self._margins.note_empty_rows(len(span) - len(self._rows))
        self.location["last_line"] = int(span.max(initial=self._margins.start - 1))
        if hidden := np.isin(self._rows, self._scan.hidden_rows).sum():
            self.notes.append(
                f"Rows that are hidden in {title}, as by a filter, are read too: {counted(hidden, 'row')}. "
                "To leave rows out, give --where or where=."
            )
        # Only what was typed as text has a spelling.
        typed = (self._cells[row] for row in self._rows[:END_ROWS])
        self.first_rows = [[cell.strip() if type(cell) is str else "" for cell in row] for row in typed]

    def _lines(self, start: int, stop: int) -> Lines:
        rows = [list(map(_text, row)) for row in self._cells[start:stop]]
        return Lines(rows, range(start, start + len(rows) + 1))

    def _rows_from(self, start: int, with_totals: bool) -> Any:
        """Return the numbers of the table's rows that have cells."""
        end = int(self._filled[-1]) + 1
        stop = self._margins.stop(lambda: self._lines(max(start, end - END_ROWS), end), with_totals)
        return self._filled[(self._filled >= start) & (self._filled < stop)]

    def _column(self, rows: Any, position: int) -> StoredColumn:
        return _stored([self._cells[row][position] for row in rows.tolist()])

    def _with_totals(self) -> list[Chunk]:
        rows = self._rows_from(self._margins.start, with_totals=True)
        return [Chunk({at: self._column(rows, at) for at in range(len(self.names))}, len(rows), str)]

    def chunks(self, positions: Sequence[int], marks: Marks = NO_MARKS, tally: bool = False) -> Chunks:
        for position in sorted(set(positions) - self._columns.keys()):
            formulas = self._rows[np.isin(self._rows, self._scan.uncalculated.get(position + self._left, []))]
            if len(formulas):
                raise DataError(
                    f"Column {self.names[position]!r} has a formula that was never calculated, in row "
                    f"{formulas[0]} of {self.title}. Open the workbook in a spreadsheet program, and save it."
                )
            self._columns[position] = self._column(self._rows, position)
        columns = {position: self._columns[position] for position in positions}
        return Chunk(columns, len(self._rows), places("row", self._rows, self.title)).split()


read = WorkbookTable


def _sheet_value(value: object) -> object:
    if isinstance(value, str):
        limits.enforce(len(value), _CELL_CHARACTERS, "The length of a worksheet's cell", "Write CSV instead.")
    elif isinstance(value, int | float):
        return value if abs(value) < (_SHEET_INTEGERS if isinstance(value, int) else 1e308) else str(value)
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
    """Write one sheet, in which text is never a formula."""
    import xlsxwriter  # type: ignore[import-untyped]

    with tempfile.TemporaryDirectory(prefix="conjugant-") as folder:
        settings = {"constant_memory": True, "tmpdir": folder, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
        try:
            with xlsxwriter.Workbook(packed := io.BytesIO(), settings) as workbook:
                _fill(workbook.add_worksheet(), frames)
        except xlsxwriter.exceptions.FileCreateError as error:  # As when the disk is full.
            raise OSError(errno.EIO, str(error)) from error
    file.write(packed.getbuffer())
