import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjugant as cj
from conjugant.priors import (
    KnownCovariance,
    KnownMean,
    NormalInverseWishart,
    Reference,
    SemiconjugateNormal,
    Shrinkage,
)

MEAN = np.array([0.5, 0.0, 3.0])
SCALE = np.array([[2.0, 0.9, -0.3], [0.9, 1.0, 0.2], [-0.3, 0.2, 3.0]])
OTHER = np.diag([1.0, 4.0, 0.5]) + 0.2
CONJUGATE = [
    NormalInverseWishart(MEAN, 2.5, 6, SCALE),
    KnownMean(MEAN, 6, SCALE),
    KnownCovariance(MEAN, OTHER, SCALE),
]
normal, invwishart = stats.multivariate_normal, stats.invwishart


@pytest.fixture
def data(simulate):
    return simulate(15, 3)


def test_bayes_theorem_holds_at_any_point(data):
    """Prior x likelihood / posterior is the evidence, which checks the two together."""
    both, known_mean, known_cov = (cj.mvnormal(data, prior=prior) for prior in CONJUGATE)
    for mean, cov in [(MEAN + 0.3, OTHER), (np.arange(3.0), 2 * SCALE)]:
        found = both.posterior
        prior = invwishart(6, SCALE).logpdf(cov) + normal(MEAN, cov / 2.5).logpdf(mean)
        posterior = invwishart(found.df, found.scale).logpdf(cov) + normal(
            found.mean, cov / found.weight
        ).logpdf(mean)
        assert prior + normal(mean, cov).logpdf(data).sum() - posterior == pytest.approx(
            both.log_evidence, 1e-11
        )

        found = known_mean.posterior
        ratio = invwishart(6, SCALE).logpdf(cov) - invwishart(found.df, found.scale).logpdf(cov)
        assert ratio + normal(MEAN, cov).logpdf(data).sum() == pytest.approx(known_mean.log_evidence, 1e-11)

        found = known_cov.posterior
        ratio = normal(MEAN, OTHER).logpdf(mean) - normal(found.mean, found.cov).logpdf(mean)
        assert ratio + normal(mean, SCALE).logpdf(data).sum() == pytest.approx(known_cov.log_evidence, 1e-11)


@pytest.mark.parametrize("prior", CONJUGATE)
def test_the_evidence_is_the_product_of_predictions_from_no_rows_on(prior, data):
    fit, total = cj.mvnormal(data.iloc[:0], prior=prior), 0.0
    assert (fit.rows, fit.log_evidence) == (0, pytest.approx(0, abs=1e-12))
    assert_allclose(fit.summary()["mean"], MEAN)
    for row in range(len(data)):
        total += fit.posterior.predictive.logpdf(data.iloc[row])
        fit = fit.update(data.iloc[[row]])
    assert total == pytest.approx(cj.mvnormal(data, prior=prior).log_evidence, 1e-11)


def test_the_reference_posterior(data):
    fit, count = cj.mvnormal(data, prior=Reference()), len(data)
    assert_allclose(fit.covariance(), data.cov() * (count - 1) / (count - 5))
    change = data["b"] - data["a"]
    expected = stats.t(count - 3, change.mean(), change.std() * np.sqrt((count - 1) / (count - 3) / count))
    assert_allclose(fit.estimate("b - a").interval(0.9), expected.interval(0.9))
    assert fit.prob("b > a") == pytest.approx(expected.sf(0))
    assert "overstates" in repr(fit)


def test_exact_and_simulated_answers_match_scipys_draws(data):
    fit, rng = cj.mvnormal(data, prior=CONJUGATE[0]), np.random.default_rng(0)
    cov = invwishart(fit.posterior.df, fit.posterior.scale).rvs(40_000, random_state=rng)
    noise = (np.linalg.cholesky(cov) @ rng.normal(size=(40_000, 3, 2))).T
    mean = fit.posterior.mean[:, None] + noise[0] / np.sqrt(fit.posterior.weight)
    row = mean + noise[1]
    change = cov[:, 0, 0] + cov[:, 1, 1] - 2 * cov[:, 0, 1]
    expected = {
        "a - 2 * c + 1": mean[0] - 2 * mean[2] + 1,
        "a * b": mean[0] * mean[1],
        "sd(c)": np.sqrt(cov[:, 2, 2]),
        "sd(b - a)": np.sqrt(change),
        "var(b)": cov[:, 1, 1],
        "cov(a, c)": cov[:, 0, 2],
        "corr(c, b)": cov[:, 1, 2] / np.sqrt(cov[:, 1, 1] * cov[:, 2, 2]),
        "corr(a, b - a)": (cov[:, 0, 1] - cov[:, 0, 0]) / np.sqrt(cov[:, 0, 0] * change),
        "(b - a) / sd(a)": (mean[1] - mean[0]) / np.sqrt(cov[:, 0, 0]),
        "new(b - a)": row[1] - row[0],
        "new(a) * new(b) - a": row[0] * row[1] - mean[0],
    }
    for text, draws in expected.items():
        assert_allclose(
            fit.estimate(text, rng=1).cdf(np.quantile(draws, [0.1, 0.5, 0.9])), [0.1, 0.5, 0.9], atol=0.01
        )
    assert fit.correlation().loc["b", "c"] == pytest.approx(expected["corr(c, b)"].mean(), abs=0.004)
    assert fit.correlations().loc[("b", "c"), "upper"] == pytest.approx(
        fit.estimate("corr(b, c)").interval()[1]
    )
    assert fit.prob("b > a", target="observation") == fit.prob("new(b) > new(a)")
    assert fit.prob("corr(a, b) > 0.5").mcse == 0
    both = fit.prob("b > a and c > b", target="observation", rng=0)
    assert both == pytest.approx(((row[1] > row[0]) & (row[2] > row[1])).mean(), abs=0.01)
    assert fit.estimate("corr(a, -2 * a)").mean() == -1
    lengths = np.sqrt(np.linalg.eigvalsh(cov))[:, ::-1]
    assert_allclose(
        fit.axes(rng=0)[["lower", "upper"]].T, np.quantile(lengths, [0.025, 0.975], axis=0), rtol=0.04
    )


def test_axes_follow_the_covariance_or_the_correlation(simulate):
    data = simulate(5000, 3)
    fit = cj.mvnormal(data)
    for standardize, matrix in ((False, data.cov()), (True, data.corr())):
        values, vectors = np.linalg.eigh(matrix)
        axes = fit.axes(standardize=standardize, rng=0)
        assert_allclose(axes["share"], values[::-1] / values.sum(), atol=0.002)
        assert_allclose(np.abs(axes[["a", "b", "c"]]), np.abs(vectors.T[::-1]), atol=1e-9)
        assert (axes["angle"] < 6).all()


def test_a_guess_is_the_priors_mean_or_its_mode(data):
    by_mean = cj.mvnormal(data.iloc[:0], prior=KnownMean(MEAN, 7, cov_mean=SCALE)).posterior
    by_mode = cj.mvnormal(data.iloc[:0], prior=NormalInverseWishart(0, 1, 7, cov_mode=SCALE)).posterior
    assert_allclose(invwishart(by_mean.df, by_mean.scale).mean(), SCALE)
    assert_allclose(invwishart(by_mode.df, by_mode.scale).mode(), SCALE)


def test_a_prior_by_name_suits_any_column_order(data):
    labelled = pd.DataFrame(SCALE, index=data.columns, columns=data.columns)
    prior = NormalInverseWishart(dict(zip("abc", MEAN, strict=True)), 2.5, 6, labelled)
    merged = cj.mvnormal(data.iloc[:5, ::-1], prior=prior).merge(cj.mvnormal(data.iloc[5:], prior=prior))
    assert merged.log_evidence == pytest.approx(cj.mvnormal(data, prior=CONJUGATE[0]).log_evidence)
    with pytest.raises(cj.MergeError, match="different orders"):
        cj.mvnormal(data.iloc[:, ::-1], prior=CONJUGATE[0]).merge(cj.mvnormal(data, prior=CONJUGATE[0]))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: KnownMean(0, 5), "exactly one"),
        (lambda: KnownMean(0, 5, 1.0, cov_mean=1.0), "exactly one"),
        (lambda: KnownMean(0, 2, 1.0), "must exceed 2"),
        (lambda: KnownMean(0, 4, cov_mean=1.0), "must exceed 4"),
        (lambda: KnownMean({"a": 0, "b": 1}, 5, 1.0), "nothing about c"),
        (lambda: KnownCovariance([0, 0], 1.0, 1.0), "2 entries"),
        (lambda: KnownCovariance(0, 1.0, np.ones((3, 3))), "positive definite"),
        (lambda: NormalInverseWishart(0, 0, 5, 1.0), "weight"),
        (lambda: cj.priors.NormalGamma(0, 1, 1, 1), "will not do"),
        (lambda: Shrinkage, r"Write Shrinkage\("),
    ],
)
def test_an_unsuitable_prior_is_refused(make, words, data):
    with pytest.raises(cj.PriorError, match=words):
        cj.mvnormal(data, prior=make())


@pytest.mark.parametrize("prior", [Reference(), Shrinkage(), SemiconjugateNormal(0, 9.0, 5, 1.0)])
def test_the_evidence_is_refused_where_it_has_no_exact_value(prior, data):
    with pytest.raises(cj.UndefinedError, match="NormalInverseWishart"):
        _ = cj.mvnormal(data, prior=prior, rng=0).log_evidence


@pytest.mark.parametrize("text", ["corr(a)", "sd(a * b)", "sd(3)", "cov(a, nonesuch)", "skew(a)"])
def test_a_malformed_expression_is_refused(text, data):
    with pytest.raises(cj.FormulaError):
        cj.mvnormal(data, prior=Reference()).estimate(text)
