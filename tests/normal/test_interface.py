import numpy as np
import pandas as pd
import pytest
from interface import FitContract

import conjugant as cj


class TestReference(FitContract):
    prior = cj.priors.Reference()
    plots = ("pairs", "means", "correlations", "holes")
    missing = 0.0

    def table(self):
        rng = np.random.default_rng(0)
        values = rng.multivariate_normal([1, 20, 300], [[1, 1, 0], [1, 4, 3], [0, 3, 9]], 90)
        return pd.DataFrame(
            np.where(rng.random(values.shape) < self.missing, np.nan, values), columns=["a", "b c", "d"]
        )

    def fit(self, data):
        return cj.mvnormal(data, prior=self.prior, rng=0)


class TestDefault(TestReference):
    """Each half is too short for the reference prior, and the whole is long enough."""

    prior = None


class TestNormalInverseWishart(TestReference):
    prior = cj.priors.NormalInverseWishart([0, 20, 300], 2, 5, cov_mean=[1, 4, 9])


class TestKnownCovariance(TestReference):
    prior = cj.priors.KnownCovariance([0, 20, 300], 4.0, [1, 4, 9])


class TestKnownMean(TestReference):
    prior = cj.priors.KnownMean([1, 20, 300], 5, cov_mode=2.0)
    plots = ("pairs", "correlations", "holes")

    def test_summary_has_the_shared_columns_and_follows_the_level(self, fitted):
        assert fitted.summary().iloc[:, :4].to_numpy().tolist() == [
            [mean, 0, mean, mean] for mean in (1, 20, 300)
        ]

    def test_estimate_prob_and_sample_agree_with_the_summary(self, fitted):
        expected = fitted.summary().loc["d", "column_sd"]
        assert fitted.estimate("sd(d)").mean() == pytest.approx(expected)
        assert fitted.sample(4000, rng=0)["sd(d)"].mean() == pytest.approx(expected, rel=0.01)
        assert fitted.prob("d > a") == 1

    def assert_same(self, first, second):
        assert first.rows == second.rows
        pd.testing.assert_frame_equal(first.covariance(), second.covariance(), rtol=1e-8)


class TestKnownMeanWithHoles(TestKnownMean):
    missing = 0.15


class TestSemiconjugate(TestReference):
    """An update keeps the seed and reaches the same statistics, so even a sampled fit agrees to rounding."""

    prior = cj.priors.SemiconjugateNormal([0, 20, 300], 25.0, 5, 2.0)
    plots = (*TestReference.plots, "trace")


class TestShrinkageWithHoles(TestSemiconjugate):
    prior, missing = cj.priors.Shrinkage(), 0.15


class TestDefaultWithHoles(TestSemiconjugate):
    prior, missing, plots = None, 0.08, ()


class TestKnownCovarianceWithHoles(TestKnownCovariance):
    missing, plots = 0.15, ("means", "trace")


class TestImputed(FitContract):
    """Tables of imputations are given in their long form, with the copies of each row side by side."""

    plots = ("coefficients",)

    def table(self):
        rng = np.random.default_rng(0)
        x = rng.normal(size=70)
        data = pd.DataFrame({"x": np.where(rng.random(70) < 0.1, np.nan, x), "y": x + rng.normal(size=70)})
        return cj.mvnormal(data, rng=0).impute(data, 5, rng=0).to_frame().sort_values([".id", ".imp"])

    def fit(self, data):
        return cj.regress("y ~ .", data)
