"""Where a fit's rows came from, and how a file or its rows are known again, so that none counts twice."""

from conjugant.provenance.agreement import sign_of_copies
from conjugant.provenance.completed import mark_copies, refuse_copies
from conjugant.provenance.grown import HeldFiles
from conjugant.provenance.record import Provenance
from conjugant.provenance.stamps import Stamp, stamps_of

__all__ = ["HeldFiles", "Provenance", "Stamp", "mark_copies", "refuse_copies", "sign_of_copies", "stamps_of"]
