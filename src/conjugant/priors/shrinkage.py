"""The prior that learns its own strength, for regression and for the multivariate normal."""

from dataclasses import dataclass

from conjugant.priors.base import Prior


@dataclass(frozen=True, eq=False, repr=False)
class Shrinkage(Prior):
    """Unit-free, with a strength learned from the data: for wide, short or collinear tables.

    In a regression it pulls the standardised slopes towards zero. In a multivariate normal it is Huang and
    Wand's prior: a half-t on each standard deviation, and each correlation uniform on (-1, 1).
    """
