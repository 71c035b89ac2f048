"""The choice of the default prior, and what the priors that are not proper need of the rows."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from conjugant.errors import DataError, PriorError, counted, listing
from conjugant.linalg import diagonal, invert_upper, solve_identified, squared_norms
from conjugant.normal.statistics import Patterns
from conjugant.priors import Prior, Reference, Shrinkage

# The sampler works on cross-products, which lose as many digits as the variance inflation factor has.
_LARGEST_SAMPLED_INFLATION = 1e11


def rows_for_reference(width: int) -> int:
    """Return the complete rows from which the reference prior is the default.

    With fewer its intervals mislead.
    """
    return max(10 * width * (width - 1), width + 1)


def default_prior(patterns: Patterns, names: Sequence[str]) -> Prior:
    """Return `Reference` given enough complete rows of full rank, and otherwise `Shrinkage`."""
    has_enough = patterns.complete_count >= rows_for_reference(patterns.width)
    if has_enough and not reference_obstacle(patterns, names):
        return Reference()
    require_proper(Shrinkage(), patterns, names)
    return Shrinkage()


def reference_obstacle(patterns: Patterns, names: Sequence[str]) -> str | None:
    """Return why the reference prior has no usable posterior, if it has none."""
    width, moments = patterns.width, patterns.complete
    if patterns.complete_count <= width:
        return f"it would need {width + 1} complete rows, and there are {patterns.complete_count}"
    rounding, pivots = moments.rounding()[1:], np.abs(diagonal(moments.factor))
    if solve_identified(np.pad(moments.factor, ((0, 0), (0, 1))), rounding).rank < width:
        weak = pivots / rounding <= max(1, (pivots / rounding).min())
        shown = listing(list(compress(names, weak)))
        return f"in the complete rows, {shown} is constant or a combination of other columns"
    inflation = squared_norms(invert_upper(moments.factor / moments.spread))
    if patterns.has_holes and inflation.max() > _LARGEST_SAMPLED_INFLATION:
        return f"{names[int((pivots / moments.spread).argmin())]} is all but a combination of other columns"
    return None


def require_proper(prior: Prior, patterns: Patterns, names: Sequence[str]) -> None:
    """Refuse rows that leave the posterior improper."""
    if not isinstance(prior, Reference | Shrinkage):
        return
    if (usable := patterns.count - patterns.blank_count) < 2:
        raise DataError(
            f"The data have {counted(usable, 'usable row')}. It takes two to see "
            "any spread, or else a proper prior such as NormalInverseWishart."
        )
    for seen, words in enumerate(("no observed value", "only one observed value")):
        if lacking := list(compress(names, patterns.together.diagonal() == seen)):
            raise DataError(
                f"There is {words} in {listing(lacking)}, so nothing can be learned of its spread. Leave it "
                "out with columns= (--columns on the command line)."
            )
    if not patterns.sds.any():
        raise DataError(f"Every column is constant: {listing(names)}.")
    if isinstance(prior, Reference) and (obstacle := reference_obstacle(patterns, names)):
        raise PriorError(
            f"The reference prior gives an improper posterior here: {obstacle}. Use Shrinkage()."
        )
