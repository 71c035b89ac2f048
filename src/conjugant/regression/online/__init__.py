"""A regression that learns one row at a time."""

from conjugant.regression.online.learner import Online

__all__ = ["Online"]
