"""As the regression imports it."""

from conjugant.completion.model import ImputationModel

__all__ = ["ImputationModel"]
