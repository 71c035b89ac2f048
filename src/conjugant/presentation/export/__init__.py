"""A fit for use elsewhere: as a page for a colleague, and as draws for ArviZ. Families supply the content."""

from conjugant.presentation.export.content import (
    DATA,
    MOST_LINES,
    MOST_SENTENCES,
    Check,
    ReportContent,
    call_text,
    check_page_path,
    rest_sentence,
    span_text,
)
from conjugant.presentation.export.trace import Observations, Quantity, Trace, as_arviz, check_likelihood_size

__all__ = [
    "DATA",
    "MOST_LINES",
    "MOST_SENTENCES",
    "Check",
    "Observations",
    "Quantity",
    "ReportContent",
    "Trace",
    "as_arviz",
    "call_text",
    "check_likelihood_size",
    "check_page_path",
    "rest_sentence",
    "span_text",
]
