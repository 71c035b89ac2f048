"""Counts of categories: polls and A/B tests."""

from conjugant.multinomial.entry import ab, counts
from conjugant.multinomial.fit.ab import ABFit
from conjugant.multinomial.fit.poll import CountsFit, GroupedCountsFit

__all__ = ["ABFit", "CountsFit", "GroupedCountsFit", "ab", "counts"]
