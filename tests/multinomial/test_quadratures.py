"""Every quadrature against mpmath, to 1e-9 of its own size however small that is."""

from math import comb

import mpmath as mp
import numpy as np
import pytest
from multinomial.oracles import beta_above_beta, beta_cdf, log_beta, over_beta, quadrature
from scipy import stats

import conjugant as cj
from conjugant.distributions import Beta
from conjugant.distributions.beta_pairs import Between, Ratio
from conjugant.distributions.largest import _shares_on_lattices, _shares_on_panels, largest_beta
from conjugant.distributions.ratio_intervals import _on_lattices
from conjugant.multinomial.posteriors.draws import condensed
from conjugant.multinomial.posteriors.prediction import BetaBinomial


def close(expected, tolerance=1e-9):
    return pytest.approx(float(expected), rel=tolerance, abs=0)


def arms_of(pairs, concentration=1.0, **options):
    tally = {f"arm{at}": {"yes": yes, "no": no} for at, (yes, no) in enumerate(pairs)}
    return cj.ab(tally, prior=concentration, **options)


@pytest.mark.parametrize(
    ("a", "b"), [(1e-4, 1e-4), (1e-4, 1e9), (8, 1e9), (1000, 1e9 + 1), (728, 722), (1e9, 2e9)]
)
def test_a_share_and_its_quantiles(a, b):
    share = Beta(a, b)
    for point in share.mean() + share.std() * np.array([-20, -0.3, 0.6, 20]):
        if 0 < point < 1:
            assert share.cdf(point) == close(beta_cdf(a, b, point))
            assert share.sf(point) == close(beta_cdf(b, a, 1 - mp.mpf(point)))
    if a >= 1:
        # SciPy's own inverse is off by a factor of two at (1000, 1e9 + 1).
        assert [float(beta_cdf(a, b, end)) for end in share.interval(0.9)] == [close(0.05), close(0.95)]
        assert share.logpdf(share.mean()) == close(
            (a - 1) * mp.log(share.mean()) + (b - 1) * mp.log1p(-share.mean()) - log_beta(a, b)
        )


@pytest.mark.parametrize(("a", "b", "point"), [(2161, 28, 0.72), (8129, 39.5, 0.91), (53, 30, 1.3e-6)])
def test_a_tail_that_scipy_loses_to_underflow(a, b, point):
    expected = beta_cdf(a, b, point)
    assert 1e-300 < expected < 1e-250
    assert Beta(a, b).cdf(point) == close(expected)
    assert Beta(b, a).sf(1 - point) == close(beta_cdf(a, b, 1 - mp.mpf(1 - point)))


@pytest.mark.parametrize(
    ("tally", "concentration", "gap"),
    [
        ((727, 583, 137), 1, 0.05),
        ((727, 583, 137), 1, 0.3),
        ((0, 0, 0), 1e-4, 0.25),
        ((3, 0, 1), 1e-4, 0.9),
        ((5, 2, 1e9), 0.5, 4e-9),
        ((1e9, 3, 1e9), 1, 0.5002),
    ],
)
def test_the_difference_of_two_shares(tally, concentration, gap):
    a, b, rest = (mp.mpf(count) + concentration for count in tally)

    # Given B, the rest of the whole is shared between A and C.
    def given(share, left):
        return beta_cdf(rest, a, (left - share - gap) / left, (gap + share) / left)

    expected = over_beta(b, a + rest, given, kinks=[(1 - mp.mpf(gap)) / 2], reach=16)
    difference = cj.counts(dict(zip("ABC", tally, strict=True)), prior=concentration).estimate("A - B")
    assert difference.sf(gap) == close(expected)
    assert difference.cdf(gap) == close(1 - expected)


@pytest.mark.parametrize(
    ("tally", "concentration"), [((0, 0, 1), 1e-4), ((7, 3, 0), 0.01), ((140, 60, 13), 1), ((4, 4, 5), 1)]
)
def test_the_largest_of_three_shares(tally, concentration):
    shapes = [mp.mpf(count) + concentration for count in tally]
    found = cj.counts(dict(zip("ABC", tally, strict=True)), prior=concentration).prob_best()
    own, *others = sorted(shapes)

    def integrand(point):
        size = mp.exp(point)
        below = (mp.gammainc(other, 0, size, regularized=True) for other in others)
        return mp.exp(own * point - size - mp.loggamma(own)) * mp.fprod(below)

    marks = [-64, -16, -4, 0, 1, 2, 3, 3.5, 3.8, 4.1, 4.4, 4.7, 5, 5.5]
    assert found.min() == close(quadrature(integrand, marks))
    assert found.sum() == close(1, 1e-15)


@pytest.mark.parametrize("count", [0, 3, 2e4, 1e6, 1e9])
@pytest.mark.parametrize("lead", [0.5, 6, 25])
def test_the_larger_of_two_shares_at_every_size(count, lead):
    ahead = count + round(lead * np.sqrt(2 * count + 4))
    fit = cj.counts({"A": count, "B": ahead}, prior=1e-4)
    expected = beta_cdf(ahead + 1e-4, count + 1e-4, 0.5)
    assert fit.prob_best()["A"] == close(expected)
    assert fit.prob("A > B") == close(expected)


@pytest.mark.parametrize("first", [(1, 1e-4), (8, 1e9), (121, 881), (40, 1)])
@pytest.mark.parametrize("second", [(1e-4, 1e-4), (0.5, 870), (151, 851), (300, 700), (1e9, 3e9), (25, 1e9)])
def test_two_arms_against_finite_sums(first, second):
    (a, b), (c, d) = first, second
    ahead = beta_above_beta(first, second)
    # E[(X - Y)+] = E[X] P(X' > Y) - E[Y] P(X > Y'), where a prime adds one success.
    gain = a / (mp.mpf(a) + b) * beta_above_beta((a + 1, b), second)
    gain -= c / (mp.mpf(c) + d) * beta_above_beta(first, (mp.mpf(c) + 1, d))
    chances, losses = largest_beta(np.array([a, c], float), np.array([b, d], float))
    assert chances[0] == close(ahead)
    assert losses[1] == close(gain)
    assert Ratio(Between(Beta(a, b), 0, 1), Between(Beta(c, d), 0, 1)).sf(1) == close(ahead)


def test_three_arms():
    pairs = [(12, 88), (30, 70), (0, 40)]
    table = arms_of(pairs, 0.5).summary()
    (a, b), *others = [(yes + 0.5, no + 0.5) for yes, no in pairs]
    expected = over_beta(a, b, lambda share, rest: mp.fprod(beta_cdf(*each, share, rest) for each in others))
    assert table["prob_best"].iloc[0] == close(expected)


@pytest.mark.parametrize(
    ("pairs", "concentration", "low"),
    [
        ([(120, 880), (150, 850)], 1, 0),
        ([(120, 880), (150, 850)], 1, 0.5),
        ([(0, 30), (3, 27)], 0.5, 0),
        ([(9, 1), (10, 0)], 1, 0),
        ([(1, 9), (3, 7)], 1, 0),
        ([(12, 88), (1300, 8700)], 1, 0),
        ([(20, 1e9), (35, 1e9)], 1, 0),
        ([(400, 600), (450, 550)], 1, -0.1),
    ],
)
def test_the_ends_of_a_lift(pairs, concentration, low):
    row = arms_of(pairs, concentration, value={"yes": 1, "no": low}).summary(0.9).iloc[1]
    control, other = [(yes + concentration, no + concentration) for yes, no in pairs]
    for end, chance in ((row["lift_lower"], 0.05), (row["lift"], 0.5), (row["lift_upper"], 0.95)):
        ratio, width = 1 + mp.mpf(end), 1 - mp.mpf(low)

        def given(share, _, ratio=ratio, width=width):
            return beta_cdf(*other, (ratio * (low + width * share) - low) / width)

        kinks = [(value / ratio - low) / width for value in (low, 1)]
        assert over_beta(*control, given, kinks, reach=8) == close(chance)


def on_panels(a, b):
    """`largest_beta`, with no lattice tried first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("conjugant.distributions.largest.integrate_evenly", lambda *_: None)
        return largest_beta(a, b)


@pytest.mark.parametrize("seed", range(12))
def test_the_lattices_agree_with_the_panels(seed):
    rng = np.random.default_rng(seed)
    sizes = 10 ** rng.uniform(2.5, 7) * rng.uniform(1, 3, 4)
    a = 1.0 + rng.binomial(sizes.astype(int), rng.uniform(0.03, 0.8))
    b = 2 + sizes.astype(int) - a
    np.testing.assert_allclose(largest_beta(a, b), on_panels(a, b), rtol=1e-10)
    bottom = Between(Beta(a[0], b[0]), 0, 1)
    quick = _on_lattices(Between(Beta(a[[1, 1]], b[[1, 1]]), 0, 1), bottom, np.array([0.025, 0.975]))
    plain = Ratio(Between(Beta(a[1], b[1]), 0, 1), bottom)
    np.testing.assert_allclose(plain.cdf(quick), [0.025, 0.975], rtol=1e-9)


def test_the_lattices_agree_with_the_panels_for_many_arms_and_groups():
    rng = np.random.default_rng(0)
    a, b = 1.0 + rng.binomial(2000, 0.1, 60), 1800.0 + np.arange(60)
    np.testing.assert_allclose(largest_beta(a, b), on_panels(a, b), rtol=1e-10)
    sizes = (10 ** rng.uniform(0.5, 9, 40)).astype(int)
    shapes = np.sort(rng.multinomial(sizes, rng.dirichlet(np.ones(4), 40)) + 0.5)
    expected = [_shares_on_panels(row) for row in shapes]
    np.testing.assert_allclose(_shares_on_lattices(shapes), expected, rtol=1e-10, atol=1e-300)


def chance_below(values, masses, point):
    """P(values · shares ≤ point), by Imhof's inversion for a weighted sum of Gamma variables."""
    gaps, step = values - point, 0.02
    terms = np.multiply.outer(np.exp(np.arange(-20, 20, step)) / np.sqrt(masses @ gaps**2), gaps)
    return 0.5 - step / np.pi * np.sin(np.arctan(terms) @ masses) @ np.exp(-np.log1p(terms**2) @ masses / 2)


@pytest.mark.parametrize(
    ("zeros", "buyers", "spread"), [(5000, 150, 1), (5000, 150, 4), (100, 3, 1), (0, 0, 1), (0, 100, 0.3)]
)
def test_condensing_many_values_moves_no_probability_noticeably(zeros, buyers, spread):
    rng = np.random.default_rng(0)
    values, masses = np.sort(np.append(0, rng.lognormal(3, spread, 200))), np.full(201, 0.02)
    masses[0] += zeros
    masses[1 + rng.choice(200, buyers, replace=False)] += 1
    few = condensed(values, masses)
    assert len(few[0]) < 50
    for point in np.quantile(rng.dirichlet(masses, 1000) @ values, [0.025, 0.3, 0.7, 0.975]):
        assert chance_below(*few, point) == pytest.approx(chance_below(values, masses, point), abs=5e-5)


@pytest.mark.parametrize("concentration", [1e-4, 0.02, 1])
@pytest.mark.parametrize("tally", [(0, 0, 0), (1, 0, 5), (1e9, 0, 0), (1e9, 1e9, 1e9)])
def test_quantiles_invert_the_tails_at_the_extremes(tally, concentration):
    difference = cj.counts(dict(zip("ABC", tally, strict=True)), prior=concentration).estimate("A - B")
    for chance in (0.025, 0.7):
        end = difference.ppf(chance)
        slack = max(1e-12 * abs(end), 3e-300)
        assert difference.cdf(end - slack) - 1e-9 <= chance <= difference.cdf(end + slack) + 1e-9


@pytest.mark.parametrize(("a", "b"), [(728, 722), (0.004, 9), (1, 1), (3, 1e6)])
@pytest.mark.parametrize("trials", [0, 1, 39, 1000, 150_000])
def test_future_counts(a, b, trials):
    ours, theirs = BetaBinomial(trials, Beta(a, b)), stats.betabinom(trials, a, b)
    assert (ours.mean(), ours.var()) == pytest.approx((theirs.mean(), theirs.var()))
    cumulative = np.cumsum(theirs.pmf(np.arange(trials + 1)))
    for chance in (0.026, 0.974):
        end = int(np.searchsorted(cumulative, chance))
        assert ours.ppf(chance) == end
        # SciPy's terms are differences of large logarithms, and have only this many digits.
        assert (ours.cdf(end), ours.sf(end)) == pytest.approx(
            (cumulative[end], 1 - cumulative[end]), abs=1e-7
        )


def test_future_counts_keep_a_tiny_tail():
    expected = sum(
        comb(200, k) * mp.exp(log_beta(3 + k, 1100 - k) - log_beta(3, 900)) for k in range(61, 201)
    )
    assert BetaBinomial(200, Beta(3, 900)).sf(60) == close(expected)


@pytest.mark.parametrize("tally", [(727, 583, 137), (1e9, 0, 0), (0, 0, 1), (1e9, 2e9, 5)])
@pytest.mark.parametrize("concentration", [1e-4, 1, 50])
def test_the_evidence(tally, concentration):
    prior = mp.mpf(concentration)
    expected = sum(mp.loggamma(prior + count) - mp.loggamma(prior) for count in tally)
    expected -= mp.loggamma(3 * prior + sum(tally)) - mp.loggamma(3 * prior)
    fit = cj.counts(dict(zip("ABC", tally, strict=True)), prior=concentration)
    assert fit.log_evidence == close(expected, 1e-12)
