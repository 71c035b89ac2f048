"""Regressions in a report, and in ArviZ."""
