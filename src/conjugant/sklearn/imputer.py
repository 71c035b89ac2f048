"""`mvnormal` as a transformer that fills holes."""

from typing import Any, Self

import numpy as np
import xxhash
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from conjugant.completion import limits_of
from conjugant.errors import unwarned
from conjugant.mcmc import Sampling
from conjugant.normal import NormalFit
from conjugant.normal.entry import gather_fit
from conjugant.normal.posteriors.filling import fill
from conjugant.normal.posteriors.prediction import expected_cells
from conjugant.normal.posteriors.sampled import GibbsPosterior
from conjugant.priors import Prior
from conjugant.support.arrays import Floats, unmasked

# Filling needs far fewer draws than intervals do. So many serve if they leave this error, in predictive sds.
_FEW_DRAWS, _GOOD_ERROR = 200, 0.02


class NormalImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Fill each NaN from the other cells of its row, under a multivariate normal fitted once.

    A hole gets its posterior predictive mean; or, with `sample_posterior`, a draw, which keeps the columns'
    spread. `prior`, `draws` and `chains` are those of `conjugant.mvnormal`, and `fit_` is its fit.
    """

    fit_: NormalFit

    def __init__(
        self,
        prior: Prior | None = None,
        *,
        sample_posterior: bool = False,
        draws: int | None = None,
        chains: int = 4,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.prior = prior
        self.sample_posterior = sample_posterior
        self.draws = draws
        self.chains = chains
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn the means and the covariance from every observed cell. `y` is ignored."""
        matrix = validate_data(
            self, unmasked(X), dtype=np.float64, ensure_all_finite="allow-nan", ensure_min_samples=2
        )
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(matrix.shape[1])])
        sampling = Sampling().with_options(self.draws, self.chains, self._seed())
        self.fit_ = gather_fit(
            dict(zip(names, matrix.T, strict=True)), list(names), self.prior, sampling, False
        )
        self._posterior = _sampled_enough(self.fit_).emit_warnings().posterior
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """Return a copy of `X` with its holes filled. Observed cells are untouched."""
        check_is_fitted(self, "fit_")
        matrix: Any = validate_data(
            self,
            unmasked(X),
            reset=False,
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
            copy=True,
        )
        if (holes := np.isnan(matrix)).any():
            posterior, table = self._posterior, self.fit_.read(matrix)
            if self.sample_posterior:
                unbounded = limits_of(None, table.names)
                (matrix[holes],) = fill(posterior, table, 1, unbounded, self._generator(matrix))
            else:
                matrix[holes] = expected_cells(posterior, table)
        return matrix  # type: ignore[no-any-return]

    def _generator(self, matrix: Floats) -> np.random.Generator:
        """Return a generator seeded by the rows too, so that batches do not share their noise."""
        cells = np.ascontiguousarray(np.where(np.isnan(matrix), np.inf, matrix), float)
        return np.random.default_rng([self._seed(), xxhash.xxh3_64_intdigest(cells.data)])

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _sampled_enough(fit: NormalFit) -> NormalFit:
    """Return the fit from a short run if that pins the holes down, or else the fit itself."""
    if not fit.is_sampled or fit.sampling.draws:
        return fit
    short = fit.resampled(draws=max(_FEW_DRAWS // fit.sampling.chains, 25))
    with unwarned():
        posterior = short.posterior
    return short if isinstance(posterior, GibbsPosterior) and posterior.filling_error <= _GOOD_ERROR else fit
