import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import conjugant as cj
from conjugant.distributions import Correlation, InverseWishart, MultivariateNormal, MultivariateT, Wishart

MEAN = np.array([1.0, -2.0, 0.5])
COV = np.array([[2.0, 0.9, -0.3], [0.9, 1.0, 0.2], [-0.3, 0.2, 3.0]])
POINTS = np.random.default_rng(0).normal(size=(5, 3))
UNITS = np.array([1e-6, 1.0, 1e6])


def test_densities_and_distances_match_scipy():
    normal, student = MultivariateNormal(MEAN, COV), MultivariateT(MEAN, COV, 4.5)
    assert_allclose(normal.logpdf(POINTS), stats.multivariate_normal(MEAN, COV).logpdf(POINTS), rtol=1e-13)
    assert_allclose(student.logpdf(POINTS), stats.multivariate_t(MEAN, COV, 4.5).logpdf(POINTS), rtol=1e-13)
    assert_allclose(MultivariateT(MEAN, COV, 1e14).logpdf(POINTS), normal.logpdf(POINTS), rtol=1e-10)
    gaps = POINTS - MEAN
    assert_allclose(normal.mahalanobis(POINTS) ** 2, (gaps @ np.linalg.inv(COV) * gaps).sum(axis=1))
    assert_allclose(student.cov(), COV * 4.5 / 2.5)


@pytest.mark.parametrize("df", [3.0, np.inf])
def test_a_joint_density_is_the_marginal_times_the_conditional(df):
    joint, point = MultivariateT(MEAN, COV, df), POINTS[0]
    rest = joint.conditional({2: point[2], 0: point[0]})
    assert rest.logpdf(point[1]) + joint.marginal([2, 0]).logpdf(point[[2, 0]]) == pytest.approx(
        joint.logpdf(point)
    )


def test_information_form_and_products():
    first, second = MultivariateNormal(MEAN, COV), MultivariateNormal([0, 1, 2], np.diag([1.0, 2, 3]))
    precision, shift = first.information()
    assert_allclose(precision, np.linalg.inv(COV))
    assert_allclose(shift, np.linalg.solve(COV, MEAN))
    back = MultivariateNormal.from_information(precision, shift)
    assert_allclose(back.mean(), MEAN)
    assert_allclose(back.cov(), COV)
    product = (first * second).logpdf(POINTS) + first.log_overlap(second)
    assert_allclose(product, first.logpdf(POINTS) + second.logpdf(POINTS))


@pytest.mark.parametrize("units", [UNITS, UNITS[::-1], UNITS[[1, 2, 0]]])
def test_columns_may_be_on_any_scale(units):
    scaled = COV * np.outer(units, units)
    for df in (5.0, np.inf):
        found = MultivariateT(MEAN * units, scaled, df).logpdf(POINTS * units)
        assert_allclose(found, MultivariateT(MEAN, COV, df).logpdf(POINTS), rtol=1e-12)
    assert InverseWishart(6, scaled).logpdf(scaled) == pytest.approx(
        InverseWishart(6, COV).logpdf(COV), 1e-12
    )
    normal = MultivariateNormal(MEAN * units, scaled)
    assert_allclose((normal * normal).cov(), scaled / 2, rtol=1e-9)
    with mpmath.workdps(60):
        values = [float(mpmath.sqrt(each)) for each in mpmath.eigsy(mpmath.matrix(scaled.tolist()))[0]]
    assert_allclose(normal.axes().lengths, sorted(values, reverse=True), rtol=1e-10)


def test_axes_rebuild_the_covariance():
    lengths, directions = MultivariateNormal(MEAN, COV).axes()
    assert_allclose(directions.T * lengths**2 @ directions, COV, atol=1e-13)


@pytest.mark.parametrize("df", [6.0, np.inf])
def test_draws_have_the_stated_covariance_and_contours(df):
    distribution = MultivariateT(MEAN, COV, df)
    draws = distribution.rvs(100_000, rng=0)
    assert_allclose(np.cov(draws.T), distribution.cov(), atol=0.08)
    assert (distribution.mahalanobis(draws) < distribution.radius(0.9)).mean() == pytest.approx(
        0.9, abs=0.004
    )


@pytest.mark.parametrize(("ours", "theirs"), [(Wishart, stats.wishart), (InverseWishart, stats.invwishart)])
def test_wisharts_match_scipy(ours, theirs):
    found, expected = ours(9.5, COV), theirs(9.5, COV)
    matrices = expected.rvs(5000, random_state=0)
    assert_allclose(found.logpdf(matrices[:4]), [expected.logpdf(each) for each in matrices[:4]])
    assert_allclose(found.mean(), expected.mean())
    assert_allclose(found.mode(), expected.mode())
    draws, block = found.rvs(5000, rng=1), found.marginal([2, 1]).rvs(5000, rng=2)
    for row, column in zip(*np.triu_indices(3), strict=True):
        assert stats.ks_2samp(draws[:, row, column], matrices[:, row, column]).pvalue > 1e-3
    assert stats.ks_2samp(block[:, 0, 1], matrices[:, 2, 1]).pvalue > 1e-3


@pytest.mark.parametrize(
    ("centre", "df"), [(0.0, 2), (0.9, 2), (-0.4, 3), (0.7, 21), (0.9998, 40), (0.3, 5000)]
)
def test_a_correlation_follows_fishers_density(centre, df):
    rho, n = mpmath.mpf(centre), mpmath.mpf(df + 1)

    def density(r):
        constant = (n - 2) * mpmath.gamma(n - 1) / mpmath.sqrt(2 * mpmath.pi) / mpmath.gamma(n - 0.5)
        powers = (1 - rho**2) ** ((n - 1) / 2) * (1 - r**2) ** ((n - 4) / 2) / (1 - rho * r) ** (n - 1.5)
        return constant * powers * mpmath.hyp2f1(0.5, 0.5, n - 0.5, (1 + rho * r) / 2)

    found = Correlation(centre, df)
    points = [-1, *found.ppf([1e-6, 0.025, 0.5, 0.975, 1 - 1e-4]), 1]
    assert float(mpmath.quad(density, points[1:3])) == pytest.approx(0.025 - 1e-6, rel=1e-7)
    assert float(mpmath.quad(density, points[2:5])) == pytest.approx(0.95, rel=1e-7)
    assert found.sf(points[4]) == pytest.approx(0.025, rel=1e-7)
    assert_allclose(found.cdf([-2, -1, 1, 2]), [0, 0, 1, 1])
    draws = found.rvs(200_000, rng=0)
    assert found.mean() == pytest.approx(draws.mean(), abs=0.01 * found.std())
    assert found.std() == pytest.approx(draws.std(), rel=0.02)


def test_a_tiny_probability_of_a_correlation_keeps_its_digits():
    # About a centre of zero, r √(df - 1) / √(1 - r²) is Student's t.
    assert Correlation(0.0, 101).sf(0.6) == pytest.approx(stats.t(100).sf(7.5), rel=1e-8, abs=0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: MultivariateNormal([0, 0], [[1, 2], [2, 1]]),
        lambda: MultivariateNormal([0, 0], [[1, 0.5], [0.1, 1]]),
        lambda: MultivariateNormal([0, 0], COV),
        lambda: MultivariateNormal(MEAN, COV).logpdf([1, 2]),
        lambda: MultivariateNormal(MEAN, COV).marginal([0, 0]),
        lambda: MultivariateNormal(MEAN, COV).conditional({5: 1.0}),
        lambda: MultivariateNormal(MEAN, COV) * MultivariateNormal(0, 1),
        lambda: MultivariateT(MEAN, COV, 0),
        lambda: Wishart(2, COV),
    ],
)
def test_bad_parameters_are_refused(make):
    with pytest.raises(cj.InputError):
        make()


def test_bad_arguments_get_our_own_errors():
    normal = cj.distributions.MultivariateNormal([0, 0, 0], np.eye(3))
    wishart = cj.distributions.Wishart(5, np.eye(3))
    for call in (
        lambda: normal.logpdf([1, 2]),
        lambda: normal.rvs(-1),
        lambda: normal.rvs(10**12),
        lambda: normal.radius(95),
        lambda: normal.conditional([1, 2]),
        lambda: normal.conditional({0: [1, 2]}),
        lambda: normal.marginal([[1, 2], [0]]),
        lambda: normal.combination(np.eye(3), [1, 2]),
        lambda: wishart.logpdf(np.eye(2)),
        lambda: wishart.rvs(2.5),
        lambda: cj.distributions.Beta("a", 1),
        lambda: cj.distributions.StudentT(0, {}, 3),
    ):
        with pytest.raises(cj.InputError):
            call()
    assert normal.rvs((2, 3)).shape == (2, 3, 3)
    assert_allclose(normal.pdf([[np.inf, 0, 0], [np.nan, 0, 0]]), [0, np.nan])


def one_dimensional():
    """One of each kind that a user can be handed."""
    poll, rows = cj.counts({"A": 7, "B": 5, "C": 3}), np.random.default_rng(0).normal(size=(30, 3))
    exact, sampled = cj.mvnormal(rows, prior=cj.priors.Reference()), cj.mvnormal(rows, rng=0)
    test = cj.ab({"a": {"yes": 9, "no": 20}, "b": {"yes": 12, "no": 20}})
    singles = [poll.estimate(each, rng=0) for each in ("A", "A - B", "A / B", "1 - 2 * A", "A * B")]
    singles += [test.estimate("b / a"), *map(exact.estimate, ("x0", "sd(x0)", "corr(x0, x1)"))]
    pairs = np.triu_indices(3, 1)
    triples = [poll.predictive(10), poll.posterior.marginals(), exact.posterior.sds()]
    return singles, [*triples, exact.posterior.correlations(*pairs), sampled.posterior.means()]


def test_one_dimensional_distributions_treat_arguments_alike():
    singles, triples = one_dimensional()
    for each in singles + triples:
        for method in (each.cdf, each.sf, each.ppf):
            for bad in ("text", [[1, 2], [3]], {}, 10**400):
                with pytest.raises(cj.InputError):
                    method(bad)
            assert np.isnan(method(np.nan)).all()
        assert np.isnan(each.ppf(2)).all()
        assert np.isnan(each.ppf(-1)).all()
        shape = np.shape(each.mean())
        assert (np.shape(each.rvs(rng=0)), each.rvs(5, 0).shape) == (shape, (5, *shape))
    for each in triples:
        for method in (each.cdf, each.sf, each.ppf):
            assert method([[0.1], [0.2]]).shape == (2, 3)
            with pytest.raises(cj.InputError, match="shape"):
                method([0.1, 0.2])
    drawn, chances = triples[-1], [0.0, 0.3, 1.0]
    assert_allclose(drawn.ppf(chances), np.quantile(drawn.draws, chances, axis=0).diagonal())


def test_many_correlations_are_summarised_as_each_would_be():
    centres = np.tanh(np.linspace(-5, 5, 101))
    together = cj.distributions.Correlation(centres, 30).summary(0.99)
    for place in (0, 37, 50, 99):
        alone = cj.distributions.Correlation(centres[place], 30)
        assert_allclose(alone.cdf([together["lower"][place], together["upper"][place]]), [0.005, 0.995])
        assert together["sd"][place] == pytest.approx(alone.std())


def test_many_draws_are_distinct_and_the_same_on_any_number_of_cores(monkeypatch):
    t, found = cj.distributions.MultivariateT([1, 2], [[4, 1], [1, 1]], 5), []
    for cores in (1, 3):
        monkeypatch.setattr("conjugant.support.parallel.core_count", lambda cores=cores: cores)
        found.append(t.rvs(150_000, rng=0)[:, 0])
    assert np.array_equal(*found)
    assert len(np.unique(found[0])) == 150_000
    assert stats.kstest(found[0], stats.t(5, 1, 2).cdf).pvalue > 1e-3
