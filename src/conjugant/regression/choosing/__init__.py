"""Which terms matter: comparing a few fits, and averaging over every subset of a formula's terms."""

from conjugant.regression.choosing.compare import compare
from conjugant.regression.choosing.entry import select
from conjugant.regression.choosing.selection import Selection

__all__ = ["Selection", "compare", "select"]
