"""Counts of categories: polls and A/B tests."""

from conjugant.multinomial.ab_fit import ABFit
from conjugant.multinomial.entry import ab, counts
from conjugant.multinomial.fit import CountsFit, GroupedCountsFit

__all__ = ["ABFit", "CountsFit", "GroupedCountsFit", "ab", "counts"]
