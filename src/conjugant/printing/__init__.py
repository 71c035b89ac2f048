"""A fit's result for reading: as text, as HTML and as JSON."""

from conjugant.printing.convergence import Convergence
from conjugant.printing.description import Description
from conjugant.printing.markup import as_html
from conjugant.printing.numbers import estimate_text, to_precision
from conjugant.printing.plain_data import as_json, table_records
from conjugant.printing.text import as_text

__all__ = [
    "Convergence",
    "Description",
    "as_html",
    "as_json",
    "as_text",
    "estimate_text",
    "table_records",
    "to_precision",
]
