"""Logistic regression by `regress_arrays`, as an estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import validate_data

from conjugant.errors import DataError, listing
from conjugant.priors import Prior
from conjugant.regression import regress_arrays
from conjugant.regression.statistics.matrices import dense_blocks, is_sparse
from conjugant.regression.terms import Features
from conjugant.rows.weighting import are_fractions
from conjugant.sklearn.base import LinearEstimator, row_weights
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, spans

_BLOCK_CELLS = 2**17
_MOST_DRAWS = 1000
_TALLIED_CELLS = 10_000


class BayesianClassifier(ClassifierMixin, LinearEstimator):  # type: ignore[misc]
    """Exact Bayesian logistic regression, for two classes.

    Unset, the `prior` needs no scaling of the features and no tuning, and separation does it no harm. It may
    be `Gaussian(mean, cov)`, which suits wide data. `sample_weight` repeats rows, so it must be whole
    numbers. `random_state` seeds the sampler.

    `fit_` is the Conjugant fit, whose event is `classes_[1]`. `coef_` (1, p) and `intercept_` (1,) are its
    posterior means, NaN where not identified.
    """

    def __init__(self, prior: Prior | None = None, fit_intercept: bool = True, random_state: Any = 0) -> None:
        self.prior = prior
        self.fit_intercept = fit_intercept
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit these rows."""
        self._check_intercept()
        matrix, labels = validate_data(self, X, y, accept_sparse="csr")
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if type_of_target(self.classes_) != "binary" or len(self.classes_) < 2:
            classes = self.classes_.tolist()
            held = f"one class, {classes[0]}" if len(classes) == 1 else listing(classes)
            raise DataError(f"Only binary classification is supported, and y has {held}.")
        seed, events = self.random_state, labels == self.classes_[1]
        frequencies = _frequencies(sample_weight, len(labels))
        if (len(labels) if frequencies is None else frequencies.sum()) * matrix.shape[1] <= _TALLIED_CELLS:
            matrix, events, frequencies = _tallied(matrix, events, frequencies)
        self.fit_ = regress_arrays(
            self._named(matrix),
            events,
            family="binomial",
            intercept=self.fit_intercept,
            prior=self.prior,
            frequencies=frequencies,
            rng=int(seed.randint(2**31)) if isinstance(seed, np.random.RandomState) else seed,
        )
        mean, first = self.fit_.posterior.mean, int(self.fit_intercept)
        self.coef_, self.intercept_ = mean[None, first:].copy(), mean[:1].copy() if first else np.zeros(1)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the log odds (n,) of `classes_[1]`, with the coefficients' uncertainty averaged over."""
        return np.asarray(special.logit(self.predict_proba(X)[:, 1].clip(1e-300, 1 - 2**-53)))

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the probabilities (n, 2) of the classes, averaged over the posterior.

        Where the fit does not identify a row, it uses one of the equally good sets of coefficients.
        """
        matrix = self._new_rows(X)
        chances = np.concatenate([self._chances(block) for _, block in dense_blocks(matrix)])
        return np.column_stack([1 - chances, chances])

    def _chances(self, matrix: Any) -> Floats:
        likelihood, solved = self.fit_.model.likelihood, self.fit_.solved
        first = int(self.fit_.design.intercept)
        assert likelihood is not None
        assert solved is not None
        features = Features([matrix], np.arange(matrix.shape[1]) + first, bool(first))
        draws = solved.coefficients[:: len(solved.coefficients) // _MOST_DRAWS or 1]
        draws = (draws + solved.coefficients.mean(axis=0) - draws.mean(axis=0)).T

        def work(span: slice) -> Floats:
            rows = features.take(span)
            if solved.root is None:
                return np.asarray(likelihood.mean(rows.dot(draws)).mean(axis=1))
            return likelihood.average_mean(
                rows.dot(draws[:, 0]), np.square(rows.dot(solved.root)).sum(axis=1)
            )

        return np.concatenate(
            in_threads(work, spans(0, len(matrix), _BLOCK_CELLS // max(draws.shape[1], 16)))
        )

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the likelier class (n,) of each row."""
        is_event = self.predict_proba(X)[:, 1] > 0.5
        return np.asarray(self.classes_[is_event.astype(np.intp)])

    def predict_interval(self, X: ArrayLike, level: float = 0.95) -> Floats:
        """Return the lower and upper ends (n, 2) for the probability of `classes_[1]`."""
        matrix = self._new_rows(X)
        return self.fit_.predict(matrix, level=level, target="mean")[["lower", "upper"]].to_numpy(copy=True)


def _tallied(matrix: Any, events: Any, frequencies: Floats | None) -> tuple[Floats, Floats, Floats]:
    """Return a small table's distinct rows in order, so that neither order nor repeats change the draws."""
    rows = np.column_stack([matrix.toarray() if is_sparse(matrix) else matrix, events]).astype(float)
    distinct, places = np.unique(rows, axis=0, return_inverse=True)
    counts = np.bincount(places, frequencies).astype(float)
    return distinct[counts > 0, :-1], distinct[counts > 0, -1], counts[counts > 0]


def _frequencies(sample_weight: Any, rows: int) -> Floats | None:
    if (weights := row_weights(sample_weight, rows)) is None:
        return None
    if len(weights) != rows or not (weights >= 0).all():
        raise DataError(f"sample_weight must have a number for each of the {rows:,} rows, and none negative.")
    if not weights.any():
        raise DataError("Every sample weight is zero, so there are no rows to fit.")
    if are_fractions(weights).any():
        raise DataError(
            "sample_weight must be whole numbers, which repeat rows. Fractions would count as rows that "
            "nobody observed. To favour a rare class, change the threshold on predict_proba."
        )
    return weights
