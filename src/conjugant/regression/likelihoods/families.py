"""The likelihoods of a response, given its linear predictor η. Every method broadcasts."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from scipy import special

from conjugant.support.arrays import Booleans, Floats, rows_of

Family: TypeAlias = Literal["normal", "binomial", "poisson", "negative_binomial", "student"]
# The values of a likelihood's `parameter_names`, each of which broadcasts with η.
Parameters: TypeAlias = tuple[Any, ...]

# Past this shape, a difference of log gamma functions has fewer digits than Stirling's series.
_STIRLING_SHAPE = 1e4
# NumPy's Poisson sampler takes no larger mean.
_LARGEST_MEAN = 1e18
# An even lattice that integrates over a standard normal.
NODES = np.linspace(-4.7, 4.7, 48)
NODE_WEIGHTS = special.softmax(-(NODES**2) / 2)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The `values` (n,) of a response. `trials` and `frequencies` are (n,), or one number for all rows.

    `pseudo` holds the default prior's pseudo-counts where they cannot be added to the values, and `anchor`
    the shape at which they were frozen.
    """

    values: Floats
    trials: Any = 1.0
    frequencies: Any = 1.0
    pseudo: Any = 0.0
    anchor: float = 1.0

    def take(self, rows: Any) -> "Outcomes":
        """Return the outcomes of some rows."""
        fields = self.values, self.trials, self.frequencies, self.pseudo
        values, trials, frequencies, pseudo = (rows_of(field, rows) for field in fields)
        return Outcomes(values, trials, frequencies, pseudo, self.anchor)

    @cached_property
    def repeats(self) -> Floats:
        """The frequencies (n,), written out."""
        return np.broadcast_to(self.frequencies, self.values.shape)

    @cached_property
    def tally(self) -> tuple[Floats, Floats]:
        """The distinct values, and the total frequency of each."""
        distinct, codes = np.unique(self.values, return_inverse=True)
        return distinct, np.bincount(codes, self.repeats).astype(float)


def softplus(eta: Floats) -> Floats:
    """Return log(1 + exp(η)), several times sooner than `np.logaddexp`."""
    result = np.minimum(eta, 40.0)
    np.log1p(np.exp(result, out=result), out=result)
    return np.maximum(result, eta, out=result)


def logistic(eta: Floats) -> Floats:
    """Return 1 / (1 + exp(-η)), several times sooner than SciPy's `expit`."""
    return np.asarray(1 / (1 + np.exp(np.minimum(-eta, 700.0))))


def times(factor: Any, values: Floats) -> Floats:
    """Multiply a temporary array in place, unless the factor is the number 1."""
    if np.ndim(factor) or factor != 1:
        values *= factor
    return values


class Likelihood(ABC):
    """A family of distributions for the response, with its link.

    Samplers move its parameters as `extras` (..., e), which range over all numbers. `log_kernel`, `score`,
    `weight` and `information` count a row as often as its frequency.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    link: ClassVar[str] = "log"
    # What exp(coefficient) is called.
    ratio: ClassVar[str | None] = "rate ratio"
    parameter_names: ClassVar[tuple[str, ...]] = ()
    # Whether the response is a count, whose density is log-concave in η.
    is_count: ClassVar[bool] = True

    def mean(self, eta: Floats) -> Floats:
        """Return the inverse of the link: the response's mean, for one trial."""
        return np.exp(eta)

    def linked(self, mean: Floats) -> Floats:
        """Return the η that gives this `mean`. One out of range is at an infinite η."""
        return np.asarray(np.log(mean.clip(0)))

    def mean_slope(self, eta: Floats) -> Floats:
        """Return the derivative of `mean`."""
        return np.exp(eta)

    def average_mean(self, eta: Floats, variance: Any) -> Floats:
        """Return the average of `mean` over a normal about η, as over the levels of a multilevel term."""
        return np.asarray(np.exp(eta + variance / 2))

    @abstractmethod
    def variance(self, eta: Floats, parameters: Parameters) -> Floats:
        """Return the response's variance, for one trial."""

    @abstractmethod
    def log_kernel(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        """Return the part of each row's log density that depends on η."""

    @abstractmethod
    def log_constant(self, rows: Outcomes, parameters: Parameters) -> Any:
        """Return the rest of the log density, for one repeat of each row."""

    @abstractmethod
    def score(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        """Return the derivative of `log_kernel`. The working response is η + score / weight."""

    @abstractmethod
    def cdf(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        """Return the chance of a response no larger than each value."""

    @abstractmethod
    def sf(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        """Return the chance of a larger response, with its digits kept far in the tail."""

    @abstractmethod
    def draw(self, trials: Any, eta: Floats, parameters: Parameters, generator: np.random.Generator) -> Any:
        """Return a response for each η, which must not be NaN."""

    def information(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        """Return the expected curvature of `log_kernel`."""
        return times(rows.frequencies * rows.trials, self.mean_slope(eta))

    def weight(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        """Return the working weights: the curvature of `log_kernel`, or a positive stand-in for it."""
        return self.information(rows, eta, parameters)

    def log_density(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        """Return the log density of one repeat of each row."""
        single = Outcomes(rows.values, rows.trials)
        return np.asarray(self.log_kernel(single, eta, parameters) + self.log_constant(single, parameters))

    def total_constant(self, rows: Outcomes, parameters: Parameters) -> Any:
        """Return the sum over the rows of as much of `log_constant` as depends on the parameters."""
        return 0.0

    def impossible(self, rows: Outcomes) -> Iterator[tuple[Booleans, str]]:
        """Yield which values the family cannot have, with the reason."""
        yield rows.values < 0, "a count cannot be negative"
        yield rows.values != np.rint(rows.values), "a count must be a whole number"

    def first_predictor(self, rows: Outcomes) -> Floats:
        """Return an η (n,) near each value, from which to look for the mode."""
        return np.log(rows.values + 0.5)

    def with_prior(self, rows: Outcomes, leverages: Floats, parameters: Parameters) -> Outcomes:
        """Return the outcomes with the default prior's pseudo-observations, for these leverages (n,)."""
        return rows

    def first_extras(self, rows: Outcomes) -> Floats:
        """Return the `extras` (e,) from which to look for the mode."""
        return np.zeros(len(self.parameter_names))

    def parameters(self, extras: Floats) -> Parameters:
        """Return the parameters (..., 1) that `extras` (..., e) stand for."""
        return ()

    def log_prior(self, extras: Floats) -> Any:
        """Return the log prior density (...) of the `extras`, up to a constant."""
        return 0.0

    def regular(self, extras: Floats) -> Floats:
        """Return coordinates (..., e) in which the log likelihood of many rows is nearly quadratic."""
        return extras

    def excess_terms(self, rows: Outcomes, eta: Floats) -> tuple[Floats, Floats] | None:
        """Return each row's score for more variance than the family allows, and that score's variance.

        That is None where the variance is free (Dean, 1992).
        """
        return None

    def unit(self, parameters: Parameters) -> float:
        """Return the change in η over which one row's curvature can change by as much as itself."""
        return 1.0


class Binomial(Likelihood):
    """So many events in `trials`, with the log odds η."""

    name, title, link, ratio = "binomial", "logistic", "logit", "odds ratio"

    def mean(self, eta: Floats) -> Floats:
        return logistic(eta)

    def linked(self, mean: Floats) -> Floats:
        return np.asarray(special.logit(mean.clip(0, 1)))

    def mean_slope(self, eta: Floats) -> Floats:
        odds = np.exp(-np.abs(eta))
        return np.asarray(odds / (1 + odds) ** 2)

    def average_mean(self, eta: Floats, variance: Any) -> Floats:
        sd = np.sqrt(variance)
        return np.asarray(
            sum(weight * logistic(eta + node * sd) for node, weight in zip(NODES, NODE_WEIGHTS, strict=True))
        )

    def variance(self, eta: Floats, parameters: Parameters) -> Floats:
        return self.mean_slope(eta)

    def log_kernel(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        return times(rows.frequencies, rows.values * eta - times(rows.trials, softplus(eta)))

    def log_constant(self, rows: Outcomes, parameters: Parameters) -> Any:
        return -np.log1p(rows.trials) - special.betaln(rows.values + 1, rows.trials - rows.values + 1)

    def score(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        return times(rows.frequencies, rows.values - times(rows.trials, logistic(eta)))

    def cdf(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        below = special.betainc(rows.trials - rows.values, rows.values + 1, logistic(-eta))
        return np.where(rows.values >= rows.trials, 1.0, np.where(rows.values < 0, 0.0, below))

    def sf(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        return self.cdf(Outcomes(rows.trials - rows.values - 1, rows.trials), -eta, parameters)

    def draw(self, trials: Any, eta: Floats, parameters: Parameters, generator: np.random.Generator) -> Any:
        return generator.binomial(np.asarray(trials, np.int64), logistic(eta))

    def impossible(self, rows: Outcomes) -> Iterator[tuple[Booleans, str]]:
        yield from super().impossible(rows)
        yield rows.values > rows.trials, "there cannot be more events than trials"

    def first_predictor(self, rows: Outcomes) -> Floats:
        return np.asarray(np.log((rows.values + 0.5) / (rows.trials - rows.values + 0.5)))

    def excess_terms(self, rows: Outcomes, eta: Floats) -> tuple[Floats, Floats] | None:
        if np.all(rows.trials == 1):
            return None
        chance, variance = logistic(eta), self.mean_slope(eta)
        residuals = rows.values - rows.trials * chance
        scores = residuals * (residuals + 2 * chance - 1) - rows.trials * variance
        return scores, 2 * rows.trials * (rows.trials - 1) * variance**2

    def with_prior(self, rows: Outcomes, leverages: Floats, parameters: Parameters) -> Outcomes:
        repeats = rows.frequencies
        return Outcomes(repeats * rows.values + leverages / 2, repeats * rows.trials + leverages)


class Poisson(Likelihood):
    """A count with the mean exp(η), times `trials`."""

    name, title = "poisson", "Poisson"

    def variance(self, eta: Floats, parameters: Parameters) -> Floats:
        return np.exp(eta)

    def log_kernel(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        return times(rows.frequencies, rows.values * eta - times(rows.trials, np.exp(eta)))

    def log_constant(self, rows: Outcomes, parameters: Parameters) -> Any:
        return -special.gammaln(rows.values + 1)

    def score(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        return times(rows.frequencies, rows.values - times(rows.trials, np.exp(eta)))

    def cdf(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        return np.where(rows.values < 0, 0.0, special.gammaincc(rows.values + 1, np.exp(eta)))

    def sf(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        return np.where(rows.values < 0, 1.0, special.gammainc(rows.values + 1, np.exp(eta)))

    def draw(self, trials: Any, eta: Floats, parameters: Parameters, generator: np.random.Generator) -> Any:
        return generator.poisson(np.minimum(np.exp(eta), _LARGEST_MEAN))

    def excess_terms(self, rows: Outcomes, eta: Floats) -> tuple[Floats, Floats] | None:
        mean = np.exp(eta)
        return (rows.values - mean) ** 2 - rows.values, 2 * mean * mean

    def with_prior(self, rows: Outcomes, leverages: Floats, parameters: Parameters) -> Outcomes:
        return Outcomes(rows.frequencies * rows.values + leverages / 2, rows.frequencies)


class NegativeBinomial(Likelihood):
    """A count with the mean μ = exp(η) and the variance μ + μ²/shape. Its extra is log(shape).

    The pseudo-observations are the factor (μ / (μ + anchor)) ** pseudo, which tells nothing of the shape.
    """

    name, title, parameter_names = "negative_binomial", "negative binomial", ("shape",)

    def variance(self, eta: Floats, parameters: Parameters) -> Floats:
        mean = np.exp(eta)
        return np.asarray(mean + mean * mean / parameters[0])

    def log_kernel(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        (shape,), mean = parameters, np.exp(np.minimum(eta, 600.0))
        kernel = times(rows.frequencies, rows.values * eta - (rows.values + shape) * np.log1p(mean / shape))
        if np.ndim(rows.pseudo):
            kernel += rows.pseudo * (eta - np.log(mean + rows.anchor))
        return np.where(eta < 600, kernel, -np.inf)

    def log_constant(self, rows: Outcomes, parameters: Parameters) -> Any:
        return _log_rising(rows.values, parameters[0]) - special.gammaln(rows.values + 1)

    def total_constant(self, rows: Outcomes, parameters: Parameters) -> Any:
        distinct, frequencies = rows.tally
        return _log_rising(distinct, parameters[0]) @ frequencies

    def score(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        mean = np.exp(eta)
        score = times(rows.frequencies, (rows.values - mean) / (1 + mean / parameters[0]))
        return np.asarray(score + rows.pseudo / (1 + mean / rows.anchor))

    def information(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        return times(rows.frequencies, 1 / (np.exp(-eta) + 1 / parameters[0]))

    def weight(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        (shape,) = parameters
        return np.asarray(
            self.information(rows, eta, parameters) * (rows.values + shape) / (np.exp(eta) + shape)
        )

    def cdf(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        return 1 - self.sf(rows, eta, parameters)

    def sf(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        (shape,) = parameters
        above = special.betainc(rows.values + 1, shape, logistic(eta - np.log(shape)))
        return np.where(rows.values < 0, 1.0, above)

    def draw(self, trials: Any, eta: Floats, parameters: Parameters, generator: np.random.Generator) -> Any:
        (shape,) = parameters
        return generator.poisson(np.minimum(generator.gamma(shape, np.exp(eta) / shape), _LARGEST_MEAN))

    def with_prior(self, rows: Outcomes, leverages: Floats, parameters: Parameters) -> Outcomes:
        return replace(rows, pseudo=leverages / 2, anchor=parameters[0].item())

    def parameters(self, extras: Floats) -> Parameters:
        return (np.exp(extras),)

    def log_prior(self, extras: Floats) -> Any:
        # 1/√shape is half-t with 2 degrees of freedom.
        return -extras[..., 0] / 2 - 1.5 * np.log(2 + np.exp(-extras[..., 0]))

    def regular(self, extras: Floats) -> Floats:
        return np.exp(-extras)


def _log_rising(counts: Floats, shape: Any) -> Floats:
    """Return log(Γ(count + shape) / (Γ(shape) shape^count)), which tends to 0 as the shape grows."""
    total = counts + shape
    direct: Floats = special.gammaln(total) - special.gammaln(shape) - counts * np.log(shape)
    if np.all(shape < _STIRLING_SHAPE):
        return direct
    series = (total - 0.5) * np.log1p(counts / shape) - counts - counts / total / shape / 12
    return np.where(shape < _STIRLING_SHAPE, direct, series)


class Student(Likelihood):
    """η plus noise from Student's t. Its extras are log(noise_sd) and log(tail_df - 1).

    `noise_sd` is the t's scale, which is the sd of the normal that it nears as `tail_df` grows.
    """

    name, title, link, ratio = "student", "Student-t", "identity", None
    parameter_names, is_count = ("noise_sd", "tail_df"), False

    def mean(self, eta: Floats) -> Floats:
        return eta

    def linked(self, mean: Floats) -> Floats:
        return mean

    def mean_slope(self, eta: Floats) -> Floats:
        return np.ones_like(eta)

    def average_mean(self, eta: Floats, variance: Any) -> Floats:
        return eta

    def variance(self, eta: Floats, parameters: Parameters) -> Floats:
        scale, df = parameters
        return np.where(df > 2, scale * scale * df / np.abs(df - 2), np.inf) + 0 * eta

    def log_kernel(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        scale, df = parameters
        return times(rows.frequencies, np.log1p(((rows.values - eta) / scale) ** 2 / df) * (-(df + 1) / 2))

    def log_constant(self, rows: Outcomes, parameters: Parameters) -> Any:
        scale, df = parameters
        return -np.log(scale) - np.log(df) / 2 - special.betaln(df / 2, 0.5)

    def total_constant(self, rows: Outcomes, parameters: Parameters) -> Any:
        return self.log_constant(rows, parameters)[..., 0] * rows.repeats.sum()

    def score(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        (scale, df), residuals = parameters, rows.values - eta
        return times(rows.frequencies, (df + 1) * residuals / (df * scale * scale + residuals * residuals))

    def information(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        scale, df = parameters
        return times(rows.frequencies, (df + 1) / (df + 3) / scale**2 * np.ones_like(eta))

    def weight(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        # The EM algorithm's weights, which are never negative, scaled so that their mean is the information.
        scale, df = parameters
        shares = (df + 1) / (df + ((rows.values - eta) / scale) ** 2)
        return np.asarray(self.information(rows, eta, parameters) * shares)

    def cdf(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        scale, df = parameters
        return np.asarray(special.stdtr(df, (rows.values - eta) / scale))

    def sf(self, rows: Outcomes, eta: Floats, parameters: Parameters) -> Floats:
        return self.cdf(Outcomes(-rows.values), -eta, parameters)

    def draw(self, trials: Any, eta: Floats, parameters: Parameters, generator: np.random.Generator) -> Any:
        scale, df = parameters
        return eta + scale * generator.standard_t(df, eta.shape)

    def impossible(self, rows: Outcomes) -> Iterator[tuple[Booleans, str]]:
        yield from ()

    def first_predictor(self, rows: Outcomes) -> Floats:
        return rows.values

    def first_extras(self, rows: Outcomes) -> Floats:
        return np.log([rows.values.std() or 1.0, 10.0])

    def parameters(self, extras: Floats) -> Parameters:
        return np.exp(extras[..., :1]), 1 + np.exp(extras[..., 1:])

    def log_prior(self, extras: Floats) -> Any:
        # The scale's logarithm is flat, and the degrees of freedom are Gamma(2, rate 0.1) above 1.
        df = 1 + np.exp(extras[..., 1])
        return np.log(df) - df / 10 + extras[..., 1]

    def regular(self, extras: Floats) -> Floats:
        return np.stack([extras[..., 0], logistic(-extras[..., 1])], axis=-1)

    def unit(self, parameters: Parameters) -> float:
        return float(parameters[0].item())


LIKELIHOODS = {family.name: family for family in (Binomial(), Poisson(), NegativeBinomial(), Student())}
