"""As the regression imports it."""

from conjugant.completion.sidecar import SUFFIX, beside

__all__ = ["SUFFIX", "beside"]
