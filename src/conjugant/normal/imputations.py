"""As the regression imports it."""

from conjugant.completion.imputations import model_of, origin_of

__all__ = ["model_of", "origin_of"]
