"""The mixture priors against quadrature of the plain n x n density, a Gibbs sampler, and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from sklearn.linear_model import BayesianRidge

import conjugant as cj
from conjugant.priors import Gaussian, GPrior, HyperG, Semiconjugate, Shrinkage, ZellnerSiow


def problem(rows, width, seed=0, signal=1.0):
    rng = np.random.default_rng(seed)
    matrix = (rng.normal(size=(rows, width)) + rng.normal(size=(rows, 1))) * rng.lognormal(size=width) + 5
    slopes = signal * rng.normal(size=width) / matrix.std(axis=0) / np.sqrt(width)
    return matrix, 2 + matrix @ slopes + rng.normal(size=rows)


def by_quadrature(prior, matrix, response, new):
    """The predictive CDF, mean and noise CDF, from Gaussian-process formulas integrated over λ by SciPy."""
    rows, width = matrix.shape
    centred = np.vstack([matrix, new]) - matrix.mean(axis=0)
    if isinstance(prior, Shrinkage):
        kernel = (centred / matrix.std(axis=0)) @ (centred / matrix.std(axis=0)).T
        density = lambda scale: stats.halfcauchy(scale=width**-0.5).pdf(scale**0.5) / (2 * scale**0.5)  # noqa: E731
    else:
        kernel = centred @ np.linalg.solve(centred[:-1].T @ centred[:-1], centred.T)
        density = (
            stats.invgamma(0.5, scale=rows / 2).pdf
            if prior == ZellnerSiow()
            else stats.lomax(prior.a / 2 - 1).pdf
        )
    # Differences from the first row remove the flat intercept.
    contrast = np.hstack([-np.ones((rows, 1)), np.eye(rows)])
    values = response[1:] - response[0]

    def terms(log_scale):
        cov = contrast @ (np.eye(rows + 1) + np.exp(log_scale) * kernel) @ contrast.T
        known, cross = cov[:-1, :-1], cov[-1, :-1]
        square = values @ np.linalg.solve(known, values)
        centre = response[0] + cross @ np.linalg.solve(known, values)
        spread = np.sqrt(square / (rows - 1) * (cov[-1, -1] - cross @ np.linalg.solve(known, cross)))
        log_weight = -np.linalg.slogdet(known)[1] / 2 - (rows - 1) / 2 * np.log(square / values.var() / rows)
        answers = [
            1,
            stats.t.cdf(response.mean(), rows - 1, centre, spread),
            centre,
            stats.chi2.sf(square, rows - 1),
        ]
        return np.exp(log_weight + log_scale) * density(np.exp(log_scale)) * np.array(answers)

    total = integrate.trapezoid([terms(each) for each in np.arange(-40, 22, 0.25)], axis=0)
    return total[1:] / total[0]


@pytest.mark.parametrize(
    ("prior", "rows", "width", "tolerance"),
    # With more columns than rows the weight has a long tail, which the plain formulas cannot follow past e²².
    [
        (Shrinkage(), 15, 3, 1e-7),
        (Shrinkage(), 12, 30, 1e-4),
        (ZellnerSiow(), 15, 3, 1e-7),
        (HyperG(3.5), 15, 3, 1e-7),
    ],
)
def test_the_mixture_equals_quadrature(prior, rows, width, tolerance):
    matrix, response = problem(rows + 1, width)
    fit = cj.regress_arrays(matrix[:-1], response[:-1], prior=prior)
    predictive = fit.predictive(matrix[-1:])
    found = [predictive.cdf(response[:-1].mean())[0], predictive.mean()[0], fit.noise_sd.cdf(1.0)]
    np.testing.assert_allclose(
        found, by_quadrature(prior, matrix[:-1], response[:-1], matrix[-1]), rtol=tolerance
    )


def test_a_fixed_g_shrinks_least_squares():
    matrix, response = problem(30, 3)
    plain, shrunk = cj.regress_arrays(matrix, response), cj.regress_arrays(matrix, response, prior=GPrior())
    np.testing.assert_allclose(shrunk.posterior.mean[1:], plain.posterior.mean[1:] * 30 / 31)
    assert shrunk.predict(matrix.mean(axis=0))["mean"].item() == pytest.approx(response.mean())


PRIORS = [
    Shrinkage(),
    ZellnerSiow(),
    HyperG(),
    GPrior(9),
    Semiconjugate(0, 4, 2, 2),
    Semiconjugate.on({"x1": (1, 0.1)}),
]


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_moments_quantiles_and_draws_agree(prior):
    matrix, response = problem(14, 3)
    fit = cj.regress_arrays(matrix, response, prior=prior)
    summary, draws = fit.summary(), fit.sample(200_000, rng=0)
    sds = summary["sd"].to_numpy()
    assert np.abs((draws[fit.names].mean() - summary["mean"]) / sds).max() < 0.01
    assert np.abs((draws[fit.names].cov() - fit.posterior.cov) / np.outer(sds, sds)).max(axis=None) < 0.025
    np.testing.assert_allclose(fit.posterior.mean, summary["mean"])
    for each in (fit.estimate("x0 - x1"), fit.noise_sd):
        chances = np.array([1e-6, 0.025, 0.5, 0.975])
        np.testing.assert_allclose(each.cdf(each.ppf(chances)), chances, rtol=1e-5)
        assert stats.kstest(each.rvs(5000, rng=1), each.cdf).pvalue > 0.001
        assert integrate.quad(each.pdf, *each.interval(0.9))[0] == pytest.approx(0.9)
    assert stats.kstest(draws["noise_sd"][:20_000], fit.noise_sd.cdf).pvalue > 0.001
    assert (draws["noise_sd"].mean(), draws["noise_sd"].std()) == pytest.approx(
        (fit.noise_sd.mean(), fit.noise_sd.std()), rel=0.02
    )


def gibbs(features, response, mean, precision, shape, rate):
    """400 chains side by side, each alternating the two conditionals."""
    rng, noise, kept = np.random.default_rng(0), np.ones(400), []
    for _ in range(350):
        posterior = precision + noise[:, None, None] * (features.T @ features)
        centre = np.linalg.solve(
            posterior, (precision @ mean + noise[:, None] * (features.T @ response))[..., None]
        )
        draws = (centre + np.linalg.solve(np.linalg.cholesky(posterior).mT, rng.normal(size=centre.shape)))[
            ..., 0
        ]
        noise = rng.gamma(
            shape + len(response) / 2, 1 / (rate + ((response - draws @ features.T) ** 2).sum(axis=1) / 2)
        )
        kept.append(np.column_stack([draws, noise**-0.5]))
    return np.concatenate(kept[50:])


@pytest.mark.parametrize("partial", [False, True])
def test_semiconjugate_agrees_with_a_long_gibbs_run(partial):
    matrix, response = problem(14, 2)
    mean, cov = np.array([1.0, 0.5, -0.5]), np.array([[9, 0.3, 0], [0.3, 0.25, 0.1], [0, 0.1, 0.25]])
    prior = Semiconjugate.on({"x1": (-0.5, 0.2)}) if partial else Semiconjugate(mean, cov, 2, 3)
    settings = (np.diag([0, 0, 25.0]), 0, 0) if partial else (np.linalg.inv(cov), 2, 3)
    draws = gibbs(np.column_stack([np.ones(14), matrix]), response, mean, *settings)
    fit = cj.regress_arrays(matrix, response, prior=prior)
    for name, column in zip([*fit.names, "noise_sd"], draws.T, strict=True):
        each, expected = fit.estimate(name), [column.mean(), column.std(), *np.quantile(column, [0.05, 0.95])]
        np.testing.assert_allclose(
            [each.mean(), each.std(), *each.interval(0.9)], expected, atol=0.04 * column.std()
        )


@pytest.mark.parametrize("centre", [0, 9.5])
def test_semiconjugate_evidence_even_when_prior_and_data_conflict(centre):
    """At 9.5 the noise is either small, or large enough to excuse the prior's mean: two peaks."""
    response = np.random.default_rng(0).normal(size=20)
    fit = cj.regress("y ~ 1", {"y": response}, prior=Semiconjugate(centre, 1, 1, 1))
    nodes = np.arange(-12, 6, 0.02)
    logs = [
        stats.multivariate_normal(np.full(20, centre), np.exp(-each) * np.eye(20) + 1).logpdf(response)
        for each in nodes
    ]
    weights = np.exp(logs + nodes) * stats.gamma(1).pdf(np.exp(nodes))
    assert fit.log_evidence == pytest.approx(np.log(0.02 * weights.sum()), rel=1e-9)
    assert fit.noise_sd.mean() == pytest.approx(np.average(np.exp(-nodes / 2), weights=weights), rel=1e-8)
    assert ((weights[1:-1] > weights[:-2]) & (weights[1:-1] > weights[2:])).sum() == (2 if centre else 1)


def test_semiconjugate_with_no_rows_is_the_prior_and_with_sure_noise_is_gaussian():
    empty = cj.regress_arrays(np.empty((0, 1)), [], prior=Semiconjugate([1, 2], [4, 9], 3, 2))
    np.testing.assert_allclose(empty.summary()[["mean", "sd"]], [[1, 2], [2, 3]])
    assert empty.noise_sd.cdf(1) == pytest.approx(stats.gamma(3, scale=0.5).sf(1))
    matrix, response = problem(8, 12)
    matrix *= np.logspace(-4, 4, 12)
    sure, known = (
        cj.regress_arrays(matrix, response, prior=each)
        for each in (Semiconjugate(0.1, 2, 1e9, 4e9), Gaussian(0.1, 2, 2))
    )
    np.testing.assert_allclose(sure.summary(), known.summary(), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("prior", PRIORS[:4], ids=repr)
@pytest.mark.parametrize("formula", ["y ~ x * g + poly(z, 2, raw=True) + rbf(x, 3)", "y ~ 0 + g + x"])
def test_units_and_offsets_change_nothing(prior, formula):
    matrix, response = problem(40, 2)
    table = pd.DataFrame({"x": matrix[:, 0], "z": matrix[:, 1], "g": list("ab") * 20, "y": response})
    other = table.assign(x=1e-6 * table["x"], z=1e6 * table["z"], y=1e3 * table["y"] + 1e7)
    first, second = (
        cj.regress(formula, each, prior=prior).predict(each).iloc[:, :4] for each in (table, other)
    )
    np.testing.assert_allclose((second - [1e7, 0, 1e7, 1e7]) / 1e3, first, rtol=1e-7)


@pytest.mark.parametrize(("rows", "width", "trials"), [(10, 4, 250), (50, 100, 40)])
def test_shrinkage_covers_and_scores_as_well_as_bayesian_ridge(rows, width, trials):
    rng, hits, gains = np.random.default_rng(1), [], []
    for _ in range(trials):
        matrix = rng.normal(size=(rows + 50, width))
        response = matrix @ rng.normal(0, width**-0.5, width) + rng.normal(size=rows + 50)
        matrix = (matrix - matrix[:rows].mean(axis=0)) / matrix[:rows].std(axis=0)
        predictive = cj.regress_arrays(matrix[:rows], response[:rows], prior=Shrinkage()).predictive(
            matrix[rows:]
        )
        hits.append(np.abs(predictive.cdf(response[rows:]) - 0.5) < 0.45)
        peer = BayesianRidge().fit(matrix[:rows], response[:rows]).predict(matrix[rows:], return_std=True)
        gains.append(predictive.logpdf(response[rows:]) - stats.norm.logpdf(response[rows:], *peer))
    assert 0.87 <= np.mean(hits) <= 0.93
    assert np.mean(gains) >= -0.005


def test_shrinkage_leaves_the_noise_of_norris_alone(reference):
    fit = cj.regress("y ~ x", reference / "nist" / "Norris.csv", prior=Shrinkage())
    assert fit.noise_sd.median() == pytest.approx(0.8848, rel=0.05)


@pytest.mark.parametrize("prior", PRIORS[:3], ids=repr)
def test_a_near_perfect_fit_keeps_its_noise(prior):
    x, noise = np.random.default_rng(2).normal(size=(2, 100_000))
    assert cj.regress_arrays(x, 1e7 * x + noise, prior=prior).noise_sd.mean() == pytest.approx(
        noise.std(), rel=1e-4
    )


def test_shrinkage_identifies_duplicates_and_names_constants():
    matrix, response = problem(30, 2)
    with pytest.warns(cj.ConjugantWarning, match="Not identified, and so NaN: x3"):
        fit = cj.regress_arrays(
            np.column_stack([matrix, matrix[:, 0], np.zeros(30)]), response, prior=Shrinkage()
        )
    summary = fit.summary()
    np.testing.assert_allclose(summary.loc["x0"], summary.loc["x2"])
    assert summary["sd"].isna().tolist() == [False] * 4 + [True]


def test_predictions_note_their_gaps_and_are_made_in_parts(monkeypatch):
    from conjugant.regression.posteriors import linear as posterior

    matrix, response = problem(30, 2)
    fit = cj.regress_arrays(matrix, response, prior=Shrinkage())
    expected = fit.predict(matrix, weights=np.arange(1, 31))
    monkeypatch.setattr(posterior, "_PROJECTION_CELLS", 7 * fit.posterior.components[0])
    pd.testing.assert_frame_equal(fit.predict(matrix, weights=np.arange(1, 31)), expected)
    with pytest.warns(cj.ConjugantWarning):
        assert fit.predict({"x0": [1, None], "x1": [1, 1]})["upper"].isna().tolist() == [False, True]


def test_improper_posteriors_are_refused_by_name():
    matrix, response = problem(10, 20)
    for data, message in [
        ((matrix[:2], response[:2]), "at least 3"),
        ((matrix, np.full(10, 0.1)), "constant"),
        ((matrix[:, :2], matrix[:, 0] - matrix[:, 1]), "no noise"),
        ((matrix[[0, *range(10)]], response[[0, *range(10)]]), "repeated rows"),
    ]:
        with pytest.raises(cj.DataError, match=message):
            cj.regress_arrays(*data, prior=Shrinkage())
    with pytest.raises(cj.UndefinedError, match="compare"):
        _ = cj.regress_arrays(matrix, response, prior=Shrinkage()).log_evidence
    for make in (
        lambda: HyperG(2),
        lambda: GPrior(-1),
        lambda: Semiconjugate.on({"x": 1}),
        lambda: Semiconjugate(0, 1, 0, 0),
    ):
        with pytest.raises(cj.PriorError):
            make()


def test_a_belief_about_one_coefficient_leaves_room_for_new_levels():
    matrix, response = problem(30, 1)
    table, prior = (
        pd.DataFrame({"x": matrix[:, 0], "y": response, "g": np.repeat(list("cba"), 10)}),
        Semiconjugate.on({"x": (0, 1)}),
    )
    updated = cj.regress("y ~ x + g", table[:20], prior=prior).update(table[20:])
    pd.testing.assert_frame_equal(
        updated.summary(), cj.regress("y ~ x + g", table, prior=prior).summary(), rtol=1e-6
    )
    with pytest.raises(cj.PriorError, match="Did you mean 'x'"):
        cj.regress("y ~ x", table, prior=Semiconjugate.on({"X": (0, 1)}))


def test_a_far_tail_under_shrinkage_is_that_of_a_direct_integral():
    rng = np.random.default_rng(5)
    x = rng.normal(size=80)
    y = -x + 0.3 * rng.normal(size=80)
    fit = cj.regress_arrays(x, y, prior=Shrinkage())
    x, y = (x - x.mean()) / x.std(), y - y.mean()
    tau = np.exp(np.linspace(-40, 15, 20_001))
    precision = x @ x + tau**-2
    slope = x @ y / precision
    misfit = y @ y - slope**2 * precision
    weights = stats.halfcauchy.pdf(tau) / np.sqrt(precision) * (misfit / misfit.min()) ** -39.5
    expected = weights @ stats.t.cdf(slope / np.sqrt(misfit / 79 / precision), 79) / weights.sum()
    assert expected < 1e-30
    assert fit.prob("x0 > 0") == pytest.approx(expected, rel=1e-6, abs=0)
    assert fit.summary().loc["x0", "prob_positive"] == pytest.approx(expected, rel=1e-6, abs=0)


def test_a_very_sharp_noise_prior_is_known_noise():
    matrix, response = problem(30, 2)
    sharp = cj.regress_arrays(
        matrix, response, prior=Semiconjugate(0, {"Intercept": 9, "x0": 9, "x1": 9}, 1e14, 4e14)
    )
    known = cj.regress_arrays(matrix, response, prior=cj.priors.Gaussian(0, 9, 2))
    pd.testing.assert_frame_equal(sharp.summary(), known.summary(), rtol=1e-6)
    assert sharp.log_evidence == pytest.approx(known.log_evidence, abs=1e-6)
    assert "Semiconjugate" in repr(sharp)


@pytest.mark.parametrize("prior", [None, Shrinkage(), Semiconjugate.on({"x0": (0, 1)})])
def test_distributions_refuse_what_is_not_their_values(prior):
    matrix, response = problem(30, 2)
    fit = cj.regress_arrays(matrix, response, prior=prior)
    three = fit.predictive(matrix[:3])
    for method in ("cdf", "sf", "ppf", "logpdf"):
        for distribution, value in [
            (three, [0.1, 0.2]),
            (three, "x"),
            (fit.noise_sd, {}),
            (fit.noise_sd, [[1, 2], [3]]),
        ]:
            with pytest.raises(cj.InputError):
                getattr(distribution, method)(value)
    for size in (-1, 1.5, True, (10**8, 3)):
        with pytest.raises(cj.InputError):
            three.rvs(size)
