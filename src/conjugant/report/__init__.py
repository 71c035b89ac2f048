"""A fit's result for reading: as text, as HTML and as JSON."""

from conjugant.report.description import Description
from conjugant.report.markup import as_html
from conjugant.report.numbers import estimate_text, to_precision
from conjugant.report.plain_data import as_json, table_records
from conjugant.report.text import as_text, printable

__all__ = [
    "Description",
    "as_html",
    "as_json",
    "as_text",
    "estimate_text",
    "printable",
    "table_records",
    "to_precision",
]
