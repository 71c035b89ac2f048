"""What a regression is asked to be, apart from its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias, get_args

import numpy as np

from conjugant.errors import InputError, MergeError, PriorError, listing, unknown_name
from conjugant.mcmc import Sampling
from conjugant.priors import Prior, Reference
from conjugant.regression.likelihoods import LIKELIHOODS, Family, Likelihood
from conjugant.regression.terms import Design
from conjugant.rows.weighting import Weighting
from conjugant.tables import Kind

Noise: TypeAlias = Literal["group", "shared"]

_DEFAULT_SAMPLING = Sampling()
_OTHER_NAMES = {
    "gaussian": "normal",
    "bernoulli": "binomial",
    "logistic": "binomial",
    "logit": "binomial",
    "negbin": "negative_binomial",
    "negbinomial": "negative_binomial",
    "negativebinomial": "negative_binomial",
    "quasipoisson": "negative_binomial",
    "nb": "negative_binomial",
    "t": "student",
    "robust": "student",
}


@dataclass(frozen=True)
class Model:
    """A design and a prior, with the options of `regress` that hold for later rows too.

    `by` are the columns that name a row's group. `pooling` is set where those groups come from one
    population, and says whose noise they have. The rows of an `imputed` model come as several completed
    tables, and those of one that `is_matrix` as arrays. A `dense` model gives every level a column.
    In the binomial `family`, the rows' weights are their trials.

    `cluster` is the column whose rows may depend on each other, or True for an array of labels. With that, or
    if it is `robust`, the intervals come from the sandwich.
    """

    design: Design
    prior: Prior
    weighting: Weighting
    by: Mapping[str, Kind] = field(default_factory=dict)
    pooling: Noise | None = None
    sampling: Sampling = _DEFAULT_SAMPLING
    imputed: bool = False
    is_matrix: bool = False
    dense: bool = False
    cluster: str | Literal[True] | None = None
    robust: bool = False
    family: Family = "normal"
    # Where its rows were imputed in step with it: the options `m`, `auxiliary` and `rng` that do that again.
    imputing: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.pooling not in (None, "group", "shared"):
            raise InputError(f"noise must be 'group' or 'shared', not {self.pooling!r}.")
        if not isinstance(self.robust, bool | np.bool_):
            raise InputError(f"robust must be True or False, not {self.robust!r}. It gives HC2.")
        if self.sandwich_option and (refusal := self.sandwich_refusal()):
            raise refusal
        if self.is_multilevel and (self.by or self.imputed or self.dense):
            what = "by=" if self.by else "imputations" if self.imputed else "select"
            instead = (
                " Write the groups into the formula: x * g, (1 + x | g) or smooth(x, by=g)."
                if self.by
                else ""
            )
            raise InputError(
                f"A model with multilevel terms, smooths or se= cannot be used with {what}.{instead}"
            )
        if self.likelihood and (self.by or self.imputed or self.known_noise):
            what = "by=" if self.by else "se=" if self.known_noise else "imputations"
            instead = " Write the groups into the formula: x * g, or (1 + x | g)." if self.by else ""
            raise InputError(f"family={self.family!r} cannot be used with {what}.{instead}")

    @property
    def likelihood(self) -> Likelihood | None:
        """The likelihood of its family, or None for the normal, whose rows reduce to statistics."""
        return likelihood_named(self.family)

    @property
    def is_yes_or_no(self) -> bool:
        """Whether each row is one trial."""
        return self.family == "binomial" and self.weighting.weights is None

    @property
    def weights_option(self) -> str:
        """The option that its rows' weights are given by: "se", "trials" or "weights"."""
        return "se" if self.known_noise else "trials" if self.family == "binomial" else "weights"

    def sandwich_refusal(self) -> InputError | None:
        """Return why it cannot have `cluster=` or `robust=True`, or None if it can."""
        option = self.sandwich_option
        if self.by:
            return InputError(f"{option} is for one regression. In place of by=, write x * g in the formula.")
        if self.is_multilevel:
            return InputError(
                f"{option} cannot be used with multilevel terms, smooths or se=, which model the noise "
                "themselves. Leave it out, or write plain factors, spline() and weights= in their place."
            )
        if not isinstance(self.prior, Reference):
            return PriorError(f"{option} takes only the default prior, so leave out {self.prior}.")
        return None

    @property
    def sandwich_option(self) -> str | None:
        """The option that asks for the sandwich, as a message names it. `cluster` implies the other."""
        return "cluster=" if self.cluster is not None else "robust=True" if self.robust else None

    @property
    def label_columns(self) -> Mapping[str, Kind]:
        """The columns that name a row's group, or its cluster."""
        return {self.cluster: "number"} if isinstance(self.cluster, str) else self.by

    @property
    def is_single(self) -> bool:
        """Whether it is one regression, and not one for each group or for each imputation."""
        return not (self.by or self.imputed)

    @property
    def is_sampled(self) -> bool:
        """Whether its posterior needs a sampler."""
        return self.pooling is not None or self.is_multilevel or self.family != "normal"

    @property
    def is_multilevel(self) -> bool:
        """Whether it goes to the multilevel sampler for its formula, or for its rows' standard errors."""
        return self.design.is_multilevel or self.known_noise

    @property
    def known_noise(self) -> bool:
        """Whether each row comes with its standard error."""
        return self.weighting.are_errors

    @property
    def absorbs(self) -> bool:
        """Whether a large factor is kept as its levels' means, which takes a flat prior on the levels."""
        return self.is_single and isinstance(self.prior, Reference) and not (self.dense or self.is_sampled)

    def given_weights(self, weights: Any, se: Any, trials: Any = None) -> Any:
        """Return whichever of these its rows come with, and refuse the others."""
        weights = weights_or_trials(self.family, weights, trials)
        if (weights if self.known_noise else se) is not None:
            had, other = ("se", "weights") if self.known_noise else ("no se", "se")
            raise InputError(f"This fit's rows came with {had}=, so these cannot have {other}=.")
        return se if self.known_noise else weights

    def require_population(self) -> None:
        """Refuse to answer for the population of groups that have none."""
        if self.by and not self.pooling:
            raise InputError("Groups that are fitted separately have no population. Fit them with pool=True.")

    def kinds_with_groups(self, kinds: Mapping[str, Kind]) -> dict[str, Kind]:
        """Return how to read these columns and those of the groups, which a formula may use as numbers."""
        return {**dict.fromkeys(self.label_columns, "text"), **kinds}

    def require_same(self, other: "Model") -> None:
        """Refuse to merge the statistics of another model."""
        if list(self.by) != list(other.by):
            raise MergeError(
                f"The fits are grouped by different columns: {listing(list(self.by))} and "
                f"{listing(list(other.by))}."
            )
        if self.pooling != other.pooling:
            raise MergeError(
                "One fit has noise='shared', and the other noise='group'. Fit both with the same one "
                "(--noise on the command line)."
            )
        if self.known_noise != other.known_noise:
            raise MergeError("One fit's rows have standard errors (se=), and the other's do not.")
        self.design.require_same(other.design)

    def to_record(self) -> dict[str, Any]:
        """Return it as plain data, without the prior and what the kind of fit implies."""
        record: dict[str, Any] = {"design": self.design.to_record(), "weighting": vars(self.weighting)}
        if self.likelihood:
            record["likelihood"] = self.family
        if self.imputing:
            record["imputing"] = dict(self.imputing)
        if self.by:
            record["by"] = dict(self.by)
        if self.sandwich_option:
            record |= {"cluster": self.cluster, "robust": self.robust}
        if self.is_sampled:
            return {**record, "noise": self.pooling, "sampling": vars(self.sampling)}
        return record

    @classmethod
    def from_record(cls, record: Mapping[str, Any], prior: Prior) -> Self:
        """Read what `to_record` wrote."""
        by = dict(record.get("by", {}))
        if not set(by.values()) <= set(get_args(Kind)):
            raise ValueError("its groups are not named")
        design, weighting = Design.from_record(record["design"]), Weighting(**record["weighting"]).habit()
        sampling, family = Sampling(**record.get("sampling", {})), record.get("likelihood", "normal")
        sandwich = {name: record[name] for name in ("cluster", "robust") if name in record}
        imputing = {
            name: record["imputing"][name] for name in ("m", "auxiliary", "rng") if "imputing" in record
        }
        options = {"family": family, "imputing": imputing, **sandwich}
        return cls(design, prior, weighting, by, record.get("noise"), sampling, **options)


def weights_or_trials(family: str, weights: Any, trials: Any) -> Any:
    """Return whichever of the two a family's rows may have, and refuse the other."""
    if trials is not None and family != "binomial":
        raise InputError(
            "trials= is for family='binomial'. For a count's exposure, add offset(log(exposure))."
        )
    if weights is not None and family != "normal":
        instead = {
            "binomial": "In place of a proportion, give the number of events, and its trials with trials=.",
            "student": "It finds each row's weight by itself.",
        }.get(family, "For an exposure, add offset(log(exposure)) to the formula.")
        raise InputError(f"family={family!r} takes no weights=. {instead} To repeat rows, use frequencies=.")
    return trials if family == "binomial" else weights


def likelihood_named(family: object) -> Likelihood | None:
    """Return the likelihood of a `family=`. The normal has none: its rows reduce to statistics."""
    names = ["normal", *LIKELIHOODS]
    if isinstance(family, str) and family in names:
        return LIKELIHOODS.get(family)
    if not isinstance(family, str):
        raise InputError(f"family must be one of {', '.join(map(repr, names))}, not {family!r:.60}.")
    if meant := _OTHER_NAMES.get(family.casefold()):
        raise InputError(f"There is no family {family!r}. Did you mean {meant!r}?")
    raise InputError(unknown_name("family", family, names))
