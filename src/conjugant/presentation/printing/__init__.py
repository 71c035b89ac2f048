"""A fit's result for reading: as text, as HTML and as JSON."""

from conjugant.mcmc import Convergence
from conjugant.presentation.printing.description import Description
from conjugant.presentation.printing.markup import as_html
from conjugant.presentation.printing.numbers import estimate_text, to_precision
from conjugant.presentation.printing.plain_data import as_json, table_records
from conjugant.presentation.printing.text import as_text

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
