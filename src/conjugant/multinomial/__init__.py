"""Counts of categories: polls and A/B tests."""

from conjugant.multinomial.ab_fit import ABFit, ab
from conjugant.multinomial.fit import CountsFit, GroupedCountsFit, counts

__all__ = ["ABFit", "CountsFit", "GroupedCountsFit", "ab", "counts"]
