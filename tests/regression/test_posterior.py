"""Each prior's posterior against a peer, a marginal density, or simulation."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.linear_model import Ridge

import conjugant as cj
from conjugant.priors import Gaussian, NormalGamma


def problem(rows, width, seed=0):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rows, width)) + rng.normal(size=width)
    return matrix, 1 + matrix @ rng.normal(size=width) + rng.normal(size=rows), rng.uniform(0.2, 3, rows)


def covariance(width):
    root = np.random.default_rng(9).normal(size=(width, 2 * width))
    return root @ root.T / width


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("rows", [9, 20_000])
def test_the_default_prior_gives_the_classical_intervals(rows, intercept):
    matrix, response, weights = problem(rows, 3)
    fit = cj.regress_arrays(matrix, response, weights=weights, intercept=intercept)
    expand = sm.add_constant if intercept else np.asarray
    classical = sm.WLS(response, expand(matrix), weights).fit()
    np.testing.assert_allclose(fit.summary(0.9)[["lower", "upper"]], classical.conf_int(0.1), rtol=1e-9)
    df = classical.df_resid
    np.testing.assert_allclose(fit.posterior.cov, classical.cov_params() * df / (df - 2), rtol=1e-8)
    assert (fit.posterior.shape, fit.posterior.rate) == pytest.approx((df / 2, classical.ssr / 2))
    new = matrix[:5] * 2
    expected = classical.get_prediction(expand(new), weights=weights[:5])
    for target in ("observation", "mean"):
        found = fit.predict(new, target=target, weights=weights[:5])[["lower", "upper"]]
        np.testing.assert_allclose(found, expected.conf_int(obs=target == "observation"), rtol=1e-9)
    if intercept:
        assert fit.r_squared == pytest.approx(classical.rsquared)


@pytest.mark.parametrize(("rows", "width"), [(40, 5), (6, 15)])
def test_the_isotropic_mean_is_ridge_regression(rows, width):
    matrix, response, _ = problem(rows, width)
    fit = cj.regress_arrays(matrix, response, prior=Gaussian.isotropic(3.0, 2.0))
    ridge = Ridge(alpha=1.5, fit_intercept=False).fit(sm.add_constant(matrix), response)
    np.testing.assert_allclose(fit.posterior.mean, ridge.coef_, rtol=1e-9)
    assert (fit.posterior.shape, fit.noise_sd.mean()) == (None, pytest.approx(2**-0.5))


@pytest.mark.parametrize(("rows", "width"), [(25, 3), (4, 9), (1, 2)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("known_noise", [True, False])
def test_evidence_and_predictions_follow_from_the_marginal_density(rows, width, intercept, known_noise):
    matrix, response, weights = problem(rows + 1, width)
    features = np.column_stack([np.ones(rows + 1), matrix]) if intercept else matrix
    mean, cov = np.linspace(-1, 1, features.shape[1]), covariance(features.shape[1])
    prior = Gaussian(mean, cov, 0.7) if known_noise else NormalGamma(mean, cov, 2.5, 1.5)

    def marginal(count):
        part, noise = features[:count], np.diag(1 / weights[:count])
        if known_noise:
            return stats.multivariate_normal(part @ mean, 0.49 * noise + part @ cov @ part.T).logpdf(
                response[:count]
            )
        return stats.multivariate_t(part @ mean, 1.5 / 2.5 * (noise + part @ cov @ part.T), 5).logpdf(
            response[:count]
        )

    fit = cj.regress_arrays(
        matrix[:-1], response[:-1], weights=weights[:-1], intercept=intercept, prior=prior
    )
    assert fit.log_evidence == pytest.approx(marginal(rows), rel=1e-10)
    predictive = fit.predictive(matrix[-1:], weights=weights[-1:])
    assert predictive.logpdf(response[-1])[0] == pytest.approx(marginal(rows + 1) - marginal(rows), rel=1e-9)


@pytest.mark.parametrize("variance", [1e-12, 1.0, 1e24])
def test_a_proper_prior_keeps_its_digits_on_unix_times(variance):
    rng = np.random.default_rng(1)
    matrix = 1.7e9 + rng.integers(100, size=(30, 2))
    response = (matrix - 1.7e9) @ [0.5, -0.2] + rng.normal(size=30)
    fit = cj.regress_arrays(matrix, response, prior=Gaussian(0.1, variance, 1.0))
    with mpmath.workdps(80):
        features = mpmath.matrix(np.column_stack([np.ones(30), matrix]).tolist())
        cov = (features.T * features + mpmath.eye(3) / variance) ** -1
        mean = cov * (features.T * mpmath.matrix(response.tolist()) + mpmath.matrix([0.1] * 3) / variance)
        expected = np.array([[float(mean[each]), float(mpmath.sqrt(cov[each, each]))] for each in range(3)])
    # A float near 1.7e9 is itself only good to 2.4e-7.
    assert (np.abs(fit.summary()[["mean", "sd"]] - expected) < 1e-6 * expected[:, 1:]).all(axis=None)


@pytest.mark.parametrize("known_noise", [True, False])
def test_simulation_based_calibration(known_noise):
    """The truth, drawn from the prior, has a uniform rank in the posterior, exact and sampled."""
    rng, mean, cov = np.random.default_rng(2), np.array([1.0, -2, 0.5]), covariance(3)
    prior = Gaussian(mean, cov, 0.7) if known_noise else NormalGamma(mean, cov, 3.0, 2.0)
    ranks = []
    for _ in range(600):
        noise = 0.7 if known_noise else rng.gamma(3.0, 1 / 2.0) ** -0.5
        truth = rng.multivariate_normal(mean, cov * (1 if known_noise else noise**2))
        matrix = rng.normal(2, 1, size=(6, 2))
        response = truth[0] + matrix @ truth[1:] + noise * rng.normal(size=6)
        fit = cj.regress_arrays(matrix[:5], response[:5], prior=prior)
        draws = fit.sample(199, rng).to_numpy()
        ranks.append(
            [
                fit.estimate("Intercept").cdf(truth[0]),
                fit.estimate("x0 - 2 * x1").cdf(truth[1] - 2 * truth[2]),
                fit.predictive(matrix[5]).cdf(response[5])[0],
                ((draws[:, 0] * draws[:, 1] < truth[0] * truth[1]).sum() + rng.uniform()) / 200,
                *([] if known_noise else [fit.noise_sd.cdf(noise)]),
            ]
        )
    assert min(stats.kstest(each, "uniform").pvalue for each in np.transpose(ranks)) > 0.005


def test_no_rows_under_a_proper_prior_is_the_prior():
    cov = covariance(3)
    for fit in (
        cj.regress_arrays(np.empty((0, 2)), [], prior=NormalGamma([1, 2, 3], cov, 3, 4)),
        cj.regress("y ~ x0 + x1", {"y": [], "x0": [], "x1": []}, prior=NormalGamma([1, 2, 3], cov, 3, 4)),
    ):
        assert (fit.rows, fit.log_evidence, fit.posterior.shape) == (0, pytest.approx(0, abs=1e-12), 3)
        np.testing.assert_allclose(fit.posterior.mean, [1, 2, 3])
        np.testing.assert_allclose(fit.posterior.cov, cov * 4 / 2)
        assert "0 used" in repr(fit)
    with pytest.raises(cj.DataError, match="no usable rows"):
        cj.regress_arrays(np.empty((0, 2)), [])


def test_the_reference_prior_has_no_evidence():
    with pytest.raises(cj.UndefinedError, match="NormalGamma"):
        _ = cj.regress_arrays(*problem(20, 2)[:2]).log_evidence


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@pytest.mark.parametrize("prior", [cj.priors.Reference(), Gaussian(0, 4, 1), NormalGamma(0, 4, 2, 2)])
def test_the_algebra_solves_a_leading_axis_of_groups_at_once(prior):
    data = [problem(20, 2, seed)[:2] for seed in range(3)]
    data[1][0][:, 1] = 7
    fits = [cj.regress_arrays(*each, prior=prior) for each in data]
    (first, second), response = np.vstack([matrix for matrix, _ in data]).T, np.hstack([y for _, y in data])
    table = {"x0": first, "x1": second, "y": response, "group": np.repeat([0, 1, 2], 20)}
    together = cj.regress("y ~ x0 + x1", table, by="group", prior=prior)
    np.testing.assert_allclose(together.posterior.mean, [fit.posterior.mean for fit in fits])
    np.testing.assert_allclose(together.posterior.cov, [fit.posterior.cov for fit in fits], atol=1e-14)
    upper = together.summary()["upper"].to_numpy().reshape(3, 3)
    np.testing.assert_allclose(upper, [fit.summary()["upper"] for fit in fits])


class TestQuestions:
    @pytest.fixture
    def fit(self, penguins):
        return cj.regress("body_mass_g ~ flipper_length_mm + species", pd.read_csv(penguins).dropna())

    def test_linear_questions_equal_the_classical_contrast(self, fit, penguins):
        classical = sm.formula.ols(
            "body_mass_g ~ flipper_length_mm + species", pd.read_csv(penguins).dropna()
        ).fit()
        test = classical.t_test([0, -1, 1, 0])
        assert fit.estimate("species[Gentoo] - species[Chinstrap]").interval() == pytest.approx(
            test.conf_int()[0]
        )
        reverse = fit.prob("species[Gentoo] < species[Chinstrap]")
        assert (reverse, reverse.mcse) == (pytest.approx(test.pvalue / 2, rel=1e-8, abs=0), 0)
        assert (
            fit.prob("species[Gentoo] > species[Adelie]")
            == fit.summary().loc["species[Gentoo]", "prob_positive"]
        )

    @pytest.mark.parametrize(
        "statement",
        [
            "200 < species[Gentoo] < 300",
            "abs(flipper_length_mm - 40) > 2",
            "not species[Gentoo] >= 7 * flipper_length_mm",
            "380 > noise_sd",
            "species[Gentoo] / flipper_length_mm > 7",
            "species[Gentoo] > 250 and flipper_length_mm > 40",
            "species[Gentoo] / noise_sd > 0.8",
        ],
    )
    def test_probabilities_equal_the_share_of_draws(self, fit, statement):
        draws = fit.sample(200_000, rng=5).rename(columns={"species[Gentoo]": "gentoo"})
        share = draws.eval(statement.replace("species[Gentoo]", "gentoo")).mean()
        answer = fit.prob(statement, rng=0)
        assert answer == pytest.approx(share, abs=0.007)
        assert bool(answer.mcse) == ("/" in statement or "and" in statement)
        assert answer == fit.prob(statement, rng=0)

    @pytest.mark.parametrize(
        ("statement", "message"),
        [
            ("species[Gentu] > 0", r"Did you mean 'species\[Gentoo\]'"),
            ("flipper_length_mm", "comparison"),
            ("flipper_length_mm == 40", "never exactly"),
            ("flipper_length_mm >", "Cannot read"),
            ("eval(Intercept) > 0", "no function"),
        ],
    )
    def test_mistakes_are_explained(self, fit, statement, message):
        with pytest.raises(cj.FormulaError, match=message):
            fit.prob(statement)


class TestExplicitPriors:
    @pytest.fixture
    def table(self):
        return pd.DataFrame({"x": np.arange(12.0), "g": list("bcd") * 4, "y": np.arange(12.0) % 5})

    def test_by_name_equals_by_position(self, table):
        names, cov = ["Intercept", "x", "g[c]", "g[d]"], covariance(4)
        expected = cj.regress("y ~ x + g", table, prior=Gaussian([1, 2, 3, 4], cov, 1)).summary()
        named = Gaussian(
            pd.Series([1, 2, 3, 4], names)[::-1], pd.DataFrame(cov, names, names).iloc[::-1, ::-1], 1
        )
        pd.testing.assert_frame_equal(cj.regress("y ~ x + g", table, prior=named).summary(), expected)

    @pytest.mark.parametrize(
        ("mean", "message"),
        [
            ([1, 2], "has 2 entries, and the model needs 4: Intercept, x"),
            ({"Intercept": 0, "x": 0, "g[c]": 0}, r"nothing about g\[d\]"),
            ({"intercept": 0, "x": 0, "g[c]": 0, "g[d]": 0}, "Did you mean 'Intercept'"),
            ({"Intercept": 0, "x": 0, "g[b]": 0, "g[c]": 0, "g[d]": 0}, "reference level"),
        ],
    )
    def test_a_prior_that_does_not_suit_is_refused(self, table, mean, message):
        with pytest.raises(cj.PriorError, match=message):
            cj.regress("y ~ x + g", table, prior=Gaussian(mean, 1, 1))

    @pytest.mark.parametrize("mean", [[0, 0, 0, 0], {"Intercept": 0, "x": 0, "g[c]": 0, "g[d]": 0}])
    @pytest.mark.parametrize("level", ["a", "e"])
    def test_a_new_level_is_refused_where_the_prior_is_silent(self, table, mean, level):
        fit = cj.regress("y ~ x + g", table, prior=Gaussian(mean, 1, 1))
        with pytest.raises(cj.PriorError, match=rf"nothing about g\[{level}\]"):
            fit.update(table.assign(g=level))

    def test_a_prior_may_name_a_level_that_comes_later(self, table):
        prior = Gaussian({"Intercept": 0, "x": 0, "g[c]": 0, "g[d]": 0, "g[e]": 5}, 1, 1)
        first, later = cj.regress("y ~ x + g", table, prior=prior), table.assign(g="e")
        assert "g[e]" in repr(first)
        batch = cj.regress("y ~ x + g", pd.concat([table, later]), prior=prior)
        pd.testing.assert_frame_equal(first.update(later).summary(), batch.summary())

    @pytest.mark.parametrize(
        "make",
        [
            lambda: Gaussian(0, -1, 1),
            lambda: Gaussian(0, 1, 0),
            lambda: Gaussian(np.nan, 1, 1),
            lambda: Gaussian("a", 1, 1),
            lambda: Gaussian(0, [[1, 2], [2, 1]], 1),
            lambda: Gaussian(0, [[1, 0.5], [0, 1]], 1),
            lambda: Gaussian(0, [[1, 0, 0], [0, 1, 0]], 1),
            lambda: Gaussian.isotropic(0, 1),
            lambda: NormalGamma(0, 1, 1, np.inf),
            lambda: cj.regress_arrays([1, 2, 3], [1, 2, 4], prior=Gaussian),
            lambda: cj.regress_arrays([1, 2, 3], [1, 2, 4], prior="flat"),
        ],
    )
    def test_a_malformed_prior_is_refused(self, make):
        with pytest.raises(cj.PriorError):
            make()

    def test_a_prior_keeps_its_own_copy(self):
        mean = np.zeros(2)
        prior = Gaussian(mean, 1, 1)
        mean += 1
        assert prior == Gaussian([0, 0], 1.0, 1.0) != Gaussian(mean, 1, 1)
