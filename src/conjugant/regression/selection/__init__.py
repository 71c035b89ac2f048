"""Which terms matter: comparing a few fits, and averaging over every subset of a formula's terms."""

from conjugant.regression.selection.compare import compare
from conjugant.regression.selection.entry import select
from conjugant.regression.selection.result import Selection

__all__ = ["Selection", "compare", "select"]
