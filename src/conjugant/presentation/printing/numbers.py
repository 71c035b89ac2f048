"""Numbers rounded to the digits that their uncertainty supports."""

import math

from conjugant.distributions import Distribution, Simulated


def to_precision(value: float, uncertainty: float) -> str:
    """Return `value` to the third digit of `uncertainty`, or to ten digits if that is zero or unknown."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    if not 0 < uncertainty < math.inf:
        return f"{value + 0.0:.10g}"
    place = math.floor(math.log10(uncertainty)) - 2
    size = math.floor(math.log10(max(abs(value), uncertainty)))
    if -5 <= size < 12 and place > -13:
        return f"{value:z.{max(-place, 0)}f}"
    digits = math.floor(math.log10(abs(value))) - place if value else 0
    return f"{value:.{min(max(digits, 0), 15)}e}"


def probability_text(value: float) -> str:
    """Return a probability for a table, never rounded to 0 or 1."""
    if math.isnan(value):
        return "NaN"
    return "<0.001" if value < 0.001 else ">0.999" if value > 0.999 else f"{value:.3f}"


def estimate_text(distribution: Distribution, level: float) -> str:
    """Return `12.3 (95% interval 11.1 to 13.6)`: the mean, or the median where the mean would mislead.

    Draws cannot show whether a mean exists, and for a ratio or an exponential it often does not.
    """
    lower, upper = map(float, distribution.interval(level))
    centre, prefix = float(distribution.mean()), ""
    if math.isnan(lower):
        return "not identified" if math.isnan(centre) else f"{to_precision(centre, 0)} (no interval)"
    typical = math.isfinite(centre) and (lower <= centre <= upper or lower == upper)
    if not typical or isinstance(distribution, Simulated):
        centre, prefix = float(distribution.median()), "median "
    width = min(upper - centre, centre - lower) if lower < centre < upper else upper - lower
    middle, low, high = (to_precision(value, width) for value in (centre, lower, upper))
    return middle if lower == upper else f"{prefix}{middle} ({100 * level:.6g}% interval {low} to {high})"
