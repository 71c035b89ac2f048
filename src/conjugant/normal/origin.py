"""As the regression imports it."""

from conjugant.completion.origin import Origin

__all__ = ["Origin"]
