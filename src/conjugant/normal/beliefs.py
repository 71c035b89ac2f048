"""Every prior of this family in one form, and the choice of the default."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from conjugant.arrays import Floats, Integers
from conjugant.distributions.factors import factor_of
from conjugant.errors import DataError, PriorError, counted, listing
from conjugant.linalg import diagonal, invert_upper, solve_identified, squared_norms
from conjugant.normal.statistics import Patterns
from conjugant.priors import (
    KnownCovariance,
    KnownMean,
    NormalInverseWishart,
    Prior,
    Reference,
    SemiconjugateNormal,
    Shrinkage,
)
from conjugant.priors.by_name import vector_for
from conjugant.priors.normal import matrix_for

PRIORS = (Reference, Shrinkage, NormalInverseWishart, SemiconjugateNormal, KnownCovariance, KnownMean)
# The sampler works on cross-products, which lose as many digits as the variance inflation factor has.
_LARGEST_SAMPLED_INFLATION = 1e11


@dataclass(frozen=True, eq=False)
class Beliefs:
    """The covariance is IW(`df`, factorᵀ factor), or is that matrix itself where `df` is infinite.

    The mean is normal about `mean` (p,): with covariance mean_factorᵀ mean_factor if that is given, and
    otherwise with the rows' covariance over `weight`, which is 0 for a flat prior and infinite for a known
    mean. `learns_ridge` adds Huang and Wand's diagonal to the scale.
    """

    mean: Floats
    weight: float
    df: float
    factor: Floats
    mean_factor: Floats | None = None
    learns_ridge: bool = False

    @property
    def known_mean(self) -> bool:
        """Whether the mean is fixed."""
        return math.isinf(self.weight)

    @property
    def known_covariance(self) -> bool:
        """Whether the covariance is fixed."""
        return math.isinf(self.df)

    @property
    def conjugate(self) -> bool:
        """Whether complete rows give a closed form."""
        return not self.learns_ridge and (self.mean_factor is None or self.known_covariance)

    def select(self, columns: Integers) -> "Beliefs":
        """Without the constant columns, which only Huang and Wand's prior sets aside."""
        if len(columns) == len(self.mean):
            return self
        return beliefs_of(Shrinkage(), [""] * len(columns))

    def in_units(self, centre: Floats, unit: Floats) -> "Beliefs":
        """The same beliefs about (values - centre) / unit. A flat prior stays centred on zero."""
        flat = self.mean_factor is None and not self.weight
        return replace(
            self,
            mean=self.mean if flat else (self.mean - centre) / unit,
            factor=self.factor / unit,
            mean_factor=None if self.mean_factor is None else self.mean_factor / unit,
        )


def require_normal_prior(prior: object) -> None:
    """Refuse a prior of another family, before the data are read."""
    if type(prior) not in PRIORS:
        shown = f"Write {prior.__name__}(...)" if isinstance(prior, type) else f"{prior!r} will not do"
        choices = ", ".join(kind.__name__ for kind in PRIORS)
        raise PriorError(
            f"{shown}: a multivariate normal's prior is one of {choices}, from conjugant.priors."
        )


def beliefs_of(prior: Prior, names: Sequence[str]) -> Beliefs:
    """A prior lined up with the columns."""
    require_normal_prior(prior)
    width = len(names)
    if not isinstance(prior, NormalInverseWishart | SemiconjugateNormal | KnownCovariance | KnownMean):
        # Integrating out a flat mean takes one degree of freedom, from 0 or from Huang and Wand's p + 1.
        learns = isinstance(prior, Shrinkage)
        return Beliefs(
            np.zeros(width), 0.0, width if learns else -1.0, np.zeros((width, width)), None, learns
        )
    mean, mean_factor = vector_for("mean", prior.mean, names), None
    if isinstance(prior, SemiconjugateNormal | KnownCovariance):
        mean_factor = factor_of("mean_cov", matrix_for("mean_cov", prior.mean_cov, names))
    if isinstance(prior, KnownCovariance):
        return Beliefs(
            mean, 0.0, math.inf, factor_of("cov", matrix_for("cov", prior.cov, names)), mean_factor
        )
    weight = math.inf if isinstance(prior, KnownMean) else getattr(prior, "weight", 0.0)
    return Beliefs(mean, weight, prior.df, factor_of("scale", prior.scale_for(names)), mean_factor)


def rows_for_reference(width: int) -> int:
    """The complete rows from which the reference prior is the default. With fewer its intervals mislead."""
    return max(10 * width * (width - 1), width + 1)


def default_prior(patterns: Patterns, names: Sequence[str]) -> Prior:
    """`Reference` given enough complete rows of full rank, and otherwise `Shrinkage`."""
    enough = patterns.complete_count >= rows_for_reference(patterns.width)
    return Reference() if enough and not reference_obstacle(patterns, names) else Shrinkage()


def reference_obstacle(patterns: Patterns, names: Sequence[str]) -> str | None:
    """Why the reference prior has no usable posterior, if it has none."""
    width, moments = patterns.width, patterns.complete
    if patterns.complete_count <= width:
        return f"it would need {width + 1} complete rows, and there are {patterns.complete_count}"
    rounding, pivots = moments.rounding()[1:], np.abs(diagonal(moments.factor))
    if solve_identified(np.pad(moments.factor, ((0, 0), (0, 1))), rounding).rank < width:
        weak = pivots / rounding <= max(1, (pivots / rounding).min())
        shown = listing([name for name, each in zip(names, weak, strict=True) if each])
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
        if lacking := [
            name for name, each in zip(names, patterns.together.diagonal(), strict=True) if each == seen
        ]:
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
