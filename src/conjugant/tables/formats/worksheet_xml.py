"""What calamine does not tell of a worksheet, found in its XML before any cell is loaded."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree import ElementTree

from conjugant.support import limits

_BLOCK_BYTES = 2**22
# A sheet is loaded as the whole rectangle around its cells. Past the limit, it must have some in so many.
_SPARSEST = 20
_FILLED = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>(?!</)')
# Signs of a formula, a hidden row and a far-off cell. Most sheets have none, and need no closer look.
_SIGNS = [re.compile(sign) for sign in (rb"f(?<=[<:]f)[ >/]", rb"hidden=", rb'r="[A-Z](?:[A-Z]|\d{6})')]
_HIDDEN = re.compile(rb'<(?:\w+:)?row (?=[^>]*\bhidden="(?:1|true)")[^>]*?\br="(\d{1,9})"')
_FORMULA = re.compile(
    rb'\br="([A-Z]{1,3})(\d{1,9})"([^>]*)><(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</[^>]*>)(?:<(?:\w+:)?v>([^<]*))?'
)
_AWAITS_CALCULATION = re.compile(rb'fullCalcOnLoad="(?:1|true)"')


class SheetScan(NamedTuple):
    """Rows count from 1 and columns from 0. `uncalculated` has the rows of such formulas, by column."""

    hidden_rows: list[int]
    uncalculated: dict[int, list[int]]


def scan_sheet(path: Path, sheet: str, title: str) -> SheetScan:
    """Return the scan of an xlsx sheet. One that is mostly the space around a far-off cell is refused."""
    if not zipfile.is_zipfile(path) or not (package := zipfile.Path(path, "xl/workbook.xml")).exists():
        return SheetScan([], {})
    with package.root as archive:
        book = archive.read("xl/workbook.xml")
        entries = {node.get("name"): node for node in ElementTree.fromstring(book).iterfind(".//{*}sheet")}
        link = next(value for key, value in entries[sheet].items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(node.attrib["Target"] for node in links if node.get("Id") == link)
        with archive.open(posixpath.join("xl", target).lstrip("/")) as xml:
            if not any(sign.search(block) for block in _whole_rows(xml) for sign in _SIGNS):
                return SheetScan([], {})
            xml.seek(0)
            return _scan(xml, bool(_AWAITS_CALCULATION.search(book)), title)


def _whole_rows(xml: IO[bytes]) -> Iterator[bytes]:
    rest = b""
    while block := xml.read(_BLOCK_BYTES):
        block = rest + block
        cut = block.rfind(b"row>") + 4 if b"row>" in block else max(len(block) - _BLOCK_BYTES, 0)
        yield block[:cut]
        rest = block[cut:]
    yield rest


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _scan(xml: IO[bytes], awaits_calculation: bool, title: str) -> SheetScan:
    scan, cells = SheetScan([], {}), 0
    # The last row of each column that has cells.
    last_rows: dict[bytes, bytes] = {}
    zeros: dict[int, list[int]] = {}
    calculated: set[int] = set()
    for block in _whole_rows(xml):
        filled = _FILLED.findall(block)
        cells += len(filled)
        last_rows.update(filled)
        if b'hidden="' in block:
            scan.hidden_rows.extend(map(int, _HIDDEN.findall(block)))
        has_formulas = _SIGNS[0].search(block)
        for letters, row, attributes, value in _FORMULA.findall(block) if has_formulas else ():
            # Libraries that write formulas store no value, or a zero and a request to calculate.
            if value == b"0" and awaits_calculation:
                zeros.setdefault(_column_number(letters), []).append(int(row))
            elif not value and b't="str"' not in attributes:
                scan.uncalculated.setdefault(_column_number(letters), []).append(int(row))
            else:
                calculated.add(_column_number(letters))
    scan.uncalculated.update((column, rows) for column, rows in zeros.items() if column not in calculated)
    if last_rows:
        width = max(map(_column_number, last_rows)) + 1 - min(map(_column_number, last_rows))
        height = max(map(int, last_rows.values()))
        if width * height > _SPARSEST * cells:
            far = max(last_rows, key=lambda letters: (_column_number(letters) + 1) * int(last_rows[letters]))
            what = f"The count of cells in {title}, to the far-off cell {(far + last_rows[far]).decode()},"
            limits.enforce(width * height, limits.SPARSE_SHEET_CELLS, what, "Delete that cell.")
    return scan
