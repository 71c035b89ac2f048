import mpmath
import numpy as np
import pytest
from scipy import stats

from conjugant.distributions import NoiseScale, Probability, Simulated, StudentT


@pytest.mark.parametrize("df", [2.5, 7, 1e4, np.inf])
def test_student_t_equals_scipy(df):
    ours, theirs = StudentT(3, 2, df), stats.norm(3, 2) if np.isinf(df) else stats.t(df, 3, 2)
    points, chances = np.array([-40, -1, 3, 8, 50.0]), np.array([0, 1e-12, 0.3, 0.5, 0.999, 1])
    for method, argument in [
        ("cdf", points),
        ("sf", points),
        ("logpdf", points),
        ("pdf", points),
        ("ppf", chances),
    ]:
        np.testing.assert_allclose(
            getattr(ours, method)(argument), getattr(theirs, method)(argument), rtol=1e-9
        )
    np.testing.assert_allclose(
        [ours.mean(), ours.std(), *ours.interval(0.9)], [3, theirs.std(), *theirs.interval(0.9)]
    )
    assert stats.kstest(ours.rvs(50_000, rng=0), theirs.cdf).pvalue > 0.01


def test_infinite_moments_are_inf_and_undefined_ones_nan():
    few = StudentT(3, 2, [1, 1.5, 2])
    np.testing.assert_array_equal(few.mean(), [np.nan, 3, 3])
    np.testing.assert_array_equal(few.std(), [np.nan, np.inf, np.inf])
    noise = NoiseScale([0.5, 1, 1.5], 1)
    assert np.isinf(noise.mean()).tolist() == [True, False, False]
    np.testing.assert_array_equal(noise.std()[:2], [np.nan, np.inf])


def test_a_point_mass():
    point = StudentT(3, 0, 1)
    assert (point.mean(), point.std(), point.interval(), point.cdf(3), point.sf(2.9)) == (3, 0, (3, 3), 1, 1)


def test_an_array_of_distributions_draws_for_each():
    several = StudentT([0, 100, 200], 1, 5)
    assert [several.rvs(size, rng=0).shape for size in (None, 3, (7, 3))] == [(3,), (3, 3), (7, 3)]


@pytest.mark.parametrize("shape", [1.5, 12, 9000, 11_000, 5e8])
def test_noise_scale_moments_equal_mpmath(shape):
    with mpmath.workdps(40):
        mean = mpmath.sqrt(3) * mpmath.gamma(mpmath.mpf(shape) - 0.5) / mpmath.gamma(shape)
        sd = mpmath.sqrt(3 / (mpmath.mpf(shape) - 1) - mean**2)
    noise = NoiseScale(shape, 3)
    assert (noise.mean(), noise.std()) == pytest.approx((float(mean), float(sd)), rel=1e-6)


def test_noise_scale_is_the_root_of_an_inverse_gamma():
    noise, variance, points = NoiseScale(4, 3), stats.invgamma(4, scale=3), np.array([0.3, 1, 9])
    np.testing.assert_allclose(noise.cdf(points), variance.cdf(points**2))
    np.testing.assert_allclose(noise.sf(points), variance.sf(points**2))
    np.testing.assert_allclose(noise.pdf(points), 2 * points * variance.pdf(points**2))
    np.testing.assert_allclose(np.square(noise.interval(0.8)), variance.interval(0.8))
    assert stats.kstest(noise.rvs(5000, rng=0) ** 2, variance.cdf).pvalue > 0.01


def test_draws_stand_for_their_distribution():
    simulated = Simulated(np.random.default_rng(0).normal(size=40_000))
    assert simulated.interval() == pytest.approx((-1.96, 1.96), abs=0.04)
    assert simulated.sf(1) == pytest.approx(0.1587, abs=0.006)
    assert simulated.mcse == pytest.approx(0.005, rel=0.02)


def test_a_probability_never_prints_as_zero_or_one():
    assert str(Probability(1.0, mcse=1e-5)) == "above 1 - 3e-05 (simulated)"
    assert Probability(1e-9).text() == "1.00e-09"
    assert Probability(1.0, complement=3e-20).text() == "1 - 3.00e-20"
    assert Probability(0.0, mcse=1e-5).text() == "below 3e-05 (simulated)"


@pytest.mark.parametrize("df", [30, 31.5, 200, 1e5, 1e12])
def test_many_student_tails_at_once_keep_their_digits(df):
    scores = np.r_[np.linspace(-12, 12, 3001), -np.inf, np.inf, np.nan, 1e200]
    student = StudentT(0, 1, df)
    np.testing.assert_allclose(student.cdf(scores), stats.t.cdf(scores, df), rtol=1e-12)
    np.testing.assert_allclose(student.tails(scores)[1], stats.t.sf(scores, df), rtol=1e-12)


def test_the_tails_of_many_groups_keep_their_places():
    rng = np.random.default_rng(0)
    location, df = rng.normal(size=(20_000, 4)), rng.integers(1, 50, size=(20_000, 1))
    np.testing.assert_allclose(StudentT(location, 2.0, df).sf(0.0), stats.t(df, location, 2.0).sf(0.0), 1e-12)


def test_a_point_mass_has_its_location_for_every_quantile():
    np.testing.assert_array_equal(StudentT(2, 0, np.inf).ppf([0, 0.3, 1, 2]), [2, 2, 2, np.nan])
