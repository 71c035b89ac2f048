"""Writing CSV and TSV."""

import io
import re
from typing import BinaryIO

from conjugant.tables.table import Frames
from conjugant.tables.values.numerals import is_number

# Plain negative numbers are most of what starts like a formula, and need no second look.
_LIVE = r"'*(?:\s*[=+@].|\s+-.|-[0-9.,]*[^0-9.,])"
_FORMULA = f"(?s)^{_LIVE}"
# Text with the apostrophe that `write` adds, and in its first group without. Python and polars both match it.
DEFUSED = f"(?s)^'({_LIVE})"


def _defused(text: str) -> str:
    """Return the text with an apostrophe before it, if a spreadsheet would run it as a formula."""
    return f"'{text}" if re.match(_FORMULA, text) and not is_number(text.strip()) else text


def _printable(content: bytes) -> bytes:
    """Return the text with control characters spelled out, so that a cell cannot command the terminal."""
    return re.sub(r"[^\n -~]", lambda match: repr(match[0])[1:-1], content.decode()).encode()


def write(frames: Frames, file: BinaryIO, suffix: str) -> None:
    """Write the rows with no cell that a spreadsheet would run."""
    import polars as pl

    separator = "\t" if suffix == ".tsv" else ","
    for number, frame in enumerate(frames):
        # By number, since polars takes a name such as ^x$ for a pattern.
        names, frame.columns = frame.columns, list(map(str, range(frame.width)))
        texts = pl.col(pl.String)
        for risky in frame.select(texts.filter(texts.str.contains(_FORMULA)).implode()):
            if defused := {text: _defused(text) for text in set(risky.item())}:
                frame = frame.with_columns(frame[risky.name].replace(defused))
        frame.columns = list(map(_defused, names))
        frame.write_csv(text := io.BytesIO(), separator=separator, include_header=not number)
        file.write(_printable(text.getvalue()) if file.isatty() else text.getbuffer())
