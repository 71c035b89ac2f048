"""The samplers and the folding of rows, against closed forms, quadrature and published values."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import conjugant as cj
from conjugant.priors import Gaussian
from conjugant.regression.likelihoods import LIKELIHOODS, Outcomes, sampler, solve
from conjugant.regression.likelihoods.penalties import Penalty
from conjugant.regression.statistics import rereading

CHANCES = [0.025, 0.5, 0.975]


def assert_quantiles(estimate, expected, sd=None):
    """Each quantile is within 0.1 sd, or else holds its share of the draws to three Monte Carlo errors."""
    allowed = 0.1 * (sd or estimate.std())
    errors = 3 * np.sqrt(np.multiply(CHANCES, CHANCES[::-1]) / getattr(estimate, "effective_size", np.inf))
    assert (estimate.cdf(np.subtract(expected, allowed)) <= CHANCES + errors).all()
    assert (estimate.cdf(np.add(expected, allowed)) >= CHANCES - errors).all()


def assert_marginal(estimate, grid, log_density, axis):
    weights = np.moveaxis(np.exp(log_density - log_density.max()), axis, 0).reshape(len(grid), -1).sum(axis=1)
    assert_quantiles(estimate, np.interp(CHANCES, (np.cumsum(weights) - weights / 2) / weights.sum(), grid))


@pytest.fixture(params=["independence", "Hamiltonian"])
def method(request, monkeypatch):
    if request.param == "Hamiltonian":
        monkeypatch.setattr(sampler, "tuned_proposal", lambda *_: None)
    return request.param


@pytest.mark.parametrize(
    ("family", "parameters", "law"),
    [
        ("binomial", (), lambda eta: stats.binom(9, special.expit(eta))),
        ("poisson", (), lambda eta: stats.poisson(np.exp(eta))),
        ("negative_binomial", (0.7,), lambda eta: stats.nbinom(0.7, 0.7 / (0.7 + np.exp(eta)))),
        ("student", (1.5, 4.0), lambda eta: stats.t(4, eta, 1.5)),
    ],
)
def test_each_likelihood_is_scipys(family, parameters, law):
    likelihood, eta = LIKELIHOODS[family], np.linspace(-3, 3, 10)
    rows, peer = Outcomes(np.arange(10.0), 9.0 if family == "binomial" else 1.0), law(eta)
    density = peer.logpmf if likelihood.is_count else peer.logpdf
    assert_allclose(likelihood.log_density(rows, eta, parameters), density(rows.values))
    assert_allclose(likelihood.cdf(rows, eta, parameters), peer.cdf(rows.values))
    assert_allclose(likelihood.sf(rows, eta - 10, parameters), law(eta - 10).sf(rows.values))
    assert_allclose(rows.trials * likelihood.variance(eta, parameters), peer.var())
    assert_allclose(likelihood.linked(peer.mean() / rows.trials), eta)
    above, below = (likelihood.log_density(rows, eta + step, parameters) for step in (1e-6, -1e-6))
    assert_allclose(likelihood.score(rows, eta, parameters), (above - below) / 2e-6, atol=1e-6)


@pytest.mark.parametrize("shape", [9e3, 2e4, 1e8, 1e14])
def test_a_huge_shape_keeps_its_digits(shape):
    with mpmath.workdps(50):
        k, mean = mpmath.mpf(shape), mpmath.e**3
        expected = mpmath.log(mpmath.binomial(k + 29, 30) * (k / (k + mean)) ** k * (mean / (k + mean)) ** 30)
    density = LIKELIHOODS["negative_binomial"].log_density(
        Outcomes(np.array([30.0])), np.array([3.0]), (shape,)
    )
    assert density[0] == pytest.approx(float(expected), abs=1e-9)


def test_the_spreads_prior_is_half_t_with_uniform_correlations():
    penalty, generator = Penalty(0, np.array([0.5, 2.0, 1.0]), (3,)), np.random.default_rng(0)
    proposal = stats.t(4, np.append(np.log(penalty.scales), [0, 0, 0]), 1.1)
    theta = proposal.rvs((100_000, 6), generator)
    with np.errstate(all="ignore"):
        log_weights = penalty.precision(theta)[1] - proposal.logpdf(theta).sum(axis=1)
    weights, root = special.softmax(log_weights), penalty.root(theta.clip(-30, 30))
    sds = np.linalg.norm(root, axis=2)
    assert_allclose(weights @ (sds < penalty.scales), 2 * stats.t(2).cdf(1) - 1, atol=0.02)
    for first, second in ((0, 1), (1, 2)):
        correlations = (root[:, first] * root[:, second]).sum(axis=1) / sds[:, first] / sds[:, second]
        assert weights @ (correlations < 0.6) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("events", [0, 3])
def test_one_group_alone_gives_jeffreys_posterior(events):
    rows = {"y": np.arange(12) < events}
    chance = cj.regress("y ~ 1", rows, family="binomial", rng=0).estimate("Intercept")
    assert_quantiles(chance, special.logit(stats.beta(events + 0.5, 12.5 - events).ppf(CHANCES)))
    rate = cj.regress("y ~ 1", rows, family="poisson", rng=0).estimate("Intercept")
    assert_quantiles(rate, np.log(stats.gamma(events + 0.5, scale=1 / 12).ppf(CHANCES)))


def test_separation_under_either_prior(method):
    x = np.linspace(-1, 1.4, 14)
    y, design, mode = 1.0 * (x > 0), np.column_stack([x**0, x]), np.zeros(2)
    for _ in range(100):
        chances = special.expit(design @ mode)
        weighted = design * np.sqrt(chances * (1 - chances))[:, None]
        leverages = np.diag(weighted @ np.linalg.pinv(weighted))
        mode += (
            np.linalg.solve(weighted.T @ weighted, design.T @ (y - chances + leverages * (0.5 - chances))) / 2
        )
    heights, slopes = np.linspace(-20, 20, 150), np.linspace(-5, 110, 400)
    eta = heights[:, None, None] + slopes[:, None] * x
    default = ((y + leverages / 2) * eta - (1 + leverages) * np.logaddexp(0, eta)).sum(axis=2)
    given = (y * eta - np.logaddexp(0, eta)).sum(axis=2) - (heights[:, None] ** 2 + (slopes - 1) ** 2) / 18
    for prior, log_density in ((None, default), (Gaussian([0, 1], 9), given)):
        fit = cj.regress("y ~ x", {"x": x, "y": y}, family="binomial", prior=prior, rng=0)
        assert fit.posterior.convergence.method.startswith(method)
        assert_marginal(fit.estimate("x"), slopes, log_density, 1)


def test_a_shape_against_quadrature(method):
    y = np.array([0, 0, 1, 2, 2, 3, 5, 7, 12, 20, 0, 4])
    heights, log_shapes = np.linspace(-1, 5, 150), np.linspace(-3, 12, 300)
    shapes = np.exp(log_shapes)[:, None]
    log_density = stats.nbinom.logpmf(y, shapes, shapes / (shapes + np.exp(heights)[:, None, None])).sum(
        axis=2
    )
    log_density += (
        stats.norm.logpdf(heights)[:, None] + stats.t(2).logpdf(np.exp(-log_shapes / 2)) - log_shapes / 2
    )
    fit = cj.regress("y ~ 1", {"y": y}, family="negative_binomial", prior=Gaussian(0, 1), rng=0)
    assert_marginal(fit.estimate("Intercept"), heights, log_density, 0)
    assert_marginal(fit.estimate("log(shape)"), log_shapes, log_density, 1)


@pytest.mark.parametrize("sizes", [(3, 2, 1, 4), (18, 3, 2, 17)], ids=["few groups", "sparse groups"])
def test_a_multilevel_term_against_quadrature(sizes):
    events = np.repeat(np.arange(4), sizes)
    rows = {"k": events, "n": 0 * events + 3, "g": np.arange(len(events))}
    heights, log_sds, nodes = np.linspace(-5, 5, 80), np.linspace(-5, 4, 120), np.linspace(-5, 5, 201)
    chances = special.expit(heights[:, None, None] + np.exp(log_sds)[:, None] * nodes)
    log_density = sum(
        size * np.log(chances**count * (1 - chances) ** (3 - count) @ np.exp(-(nodes**2) / 2))
        for count, size in enumerate(sizes)
    )
    log_density += (
        stats.norm(0, 2).logpdf(heights)[:, None] + stats.t(2, 0, 2.5).logpdf(np.exp(log_sds)) + log_sds
    )
    fit = cj.regress("k ~ (1 | g)", rows, family="binomial", trials="n", prior=Gaussian(0, 4), rng=0)
    assert_marginal(fit.estimate("Intercept"), heights, log_density, 0)
    assert_marginal(fit.estimate("log(sd(Intercept | g))"), log_sds, log_density, 1)


def test_huge_counts_agree_with_the_normal_model_of_their_logarithms(monkeypatch):
    monkeypatch.setattr(sampler, "_LEAF_CELLS", 1)
    generator, (g, h) = np.random.default_rng(0), (np.arange(72) % 12, np.arange(72) // 12)
    x = generator.uniform(-1, 1, 72)
    eta = 8 + np.sin(3 * x) / 5 + generator.normal(size=12)[g] * (1 + x / 5) + generator.normal(size=6)[h] / 3
    rows = pd.DataFrame({"x": x, "g": g, "h": h, "y": generator.poisson(np.exp(eta))})
    terms, options = (
        "smooth(x, knots=(-0.5, 0, 0.5), range=(-1, 1)) + (1 + x | g) + (1 | h)",
        {"rng": 0, "prior": cj.priors.Spreads(2.5)},
    )
    normal = cj.regress(f"log(y) ~ {terms}", rows.assign(se=rows["y"] ** -0.5), se="se", **options)
    with pytest.warns(cj.ConjugantWarning, match="not converged"):
        counts = cj.regress(f"y ~ {terms}", rows, family="poisson", draws=100, **options)
    assert counts.solved.stride == 2
    expected = normal.predict(rows, target="mean")
    gaps = counts.predict(rows, scale="link")["mean"] - expected["mean"]
    assert (np.abs(gaps) < 0.3 * expected["sd"]).all()
    spreads = [name for name in normal.population().index if name.endswith("| g)")]
    ours, theirs = (fit.population().loc[spreads] for fit in (counts, normal))
    assert (np.abs(ours["mean"] - theirs["mean"]) < 0.5 * theirs["sd"]).all()


def test_a_border_that_is_factored_once_gives_the_same_posterior(monkeypatch):
    generator, g, h = np.random.default_rng(0), np.arange(240) % 24, np.arange(240) // 24
    rows = {
        "g": g,
        "h": h,
        "y": generator.poisson(np.exp(2 + generator.normal(size=24)[g] + generator.normal(size=10)[h])),
    }
    exact = cj.regress("y ~ (1 | g) + (1 | h)", rows, family="poisson", rng=0)
    monkeypatch.setattr(sampler, "tuned_proposal", lambda *_: None)
    monkeypatch.setattr(sampler, "_FROZEN_SECONDS", -1)
    frozen = cj.regress("y ~ (1 | g) + (1 | h)", rows, family="poisson", rng=0)
    for name in ("sd(Intercept | g)", "sd(Intercept | h)"):
        assert_quantiles(frozen.estimate(f"log({name})"), exact.estimate(f"log({name})").ppf(CHANCES))


@pytest.mark.parametrize("seed", [36, 46])
def test_the_warm_up_reaches_a_spread_that_is_far_from_laplaces(reference, seed, monkeypatch):
    adapt, centres = sampler.adapt, []

    def watched(tuning, chains, draws):
        adapt(tuning, chains, draws)
        centres.append(tuning.centre[0])

    monkeypatch.setattr(sampler, "adapt", watched)
    formula = "outcome ~ treatment * time + (1 | patientID)"
    with pytest.warns(cj.ConjugantWarning, match="has not converged"):
        cj.regress(formula, reference / "toenail.csv", family="binomial", rng=seed, draws=20)
    # The logarithm of the spread has a posterior sd of 0.1, and Laplace's estimate is 0.6 too low.
    assert centres[-1] == pytest.approx(np.log(4.0), abs=0.15)


def test_both_clumps_of_a_level_get_their_share():
    x, y = np.arange(34) >= 30, np.random.default_rng(1).normal(size=34)
    y[30:] += [10, 10, -10, -10]
    heights, levels = np.linspace(-1, 1, 20)[:, None, None], np.linspace(-15, 15, 120)[:, None, None]
    scales, dfs = np.exp(np.linspace(-2, 1.5, 25))[:, None], 1 + np.exp(np.linspace(-6, 4.5, 18))
    usual, clumped = (
        sum(stats.t.logpdf(value, dfs, centres, scales) for value in values)
        for centres, values in ((heights, y[:30]), (levels, y[30:]))
    )
    weights = (
        np.exp(usual).sum(axis=0) * np.exp(clumped) * stats.gamma(2, scale=10).pdf(dfs) * (dfs - 1)
    ).sum(axis=(1, 2))
    fit = cj.regress("y ~ x", {"x": x, "y": y}, family="student", rng=0)
    assert fit.prob("Intercept + x > 0") == pytest.approx(weights[60:].sum() / weights.sum(), abs=0.05)


def test_outliers_far_out_in_a_feature_do_not_capture_the_fit():
    generator = np.random.default_rng(0)
    x = generator.normal(size=50)
    y = x + generator.normal(0, 0.1, 50)
    x[:7], y[:7] = generator.normal(8, 0.1, 7), -5
    assert cj.regress("y ~ x", {"x": x, "y": y}, family="student", rng=0).estimate(
        "x"
    ).median() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(("rows", "events"), [(12, 0), (2000, 2)])
def test_a_rare_level_among_many_rows(rows, events):
    generator = np.random.default_rng(0)
    y, is_rare = generator.random(100_000) < 0.3, np.arange(100_000) % (100_000 // rows + 1) == 7
    y[is_rare] = np.arange(is_rare.sum()) < events
    fit = cj.regress("y ~ g", {"y": y, "g": np.where(is_rare, "rare", "common")}, family="binomial", rng=0)
    jeffreys = stats.beta(events + 0.5, is_rare.sum() - events + 0.5)
    assert_quantiles(fit.estimate("Intercept + g[rare]"), special.logit(jeffreys.ppf(CHANCES)))


def test_well_determined_rows_need_no_sampler(tmp_path):
    import statsmodels.api as sm

    generator = np.random.default_rng(0)
    x = generator.normal(size=(40_000, 3))
    y = generator.poisson(np.exp(x @ [0.3, 0, -0.2]))
    cj.regress_arrays(x, y, family="poisson").save(tmp_path / "fit.cj")
    fit, peer = cj.load(tmp_path / "fit.cj"), sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit()
    assert fit.posterior.convergence is None
    assert_allclose(fit.summary()[["lower", "upper"]], peer.conf_int(), atol=0.02 * peer.bse.min())
    expected = peer.get_prediction(sm.add_constant(x)[:5]).summary_frame()
    assert_allclose(fit.predict(x[:5], target="mean").iloc[:, :4], expected, rtol=2e-3)
    assert fit.loo(x, y).elpd == pytest.approx(-peer.aic / 2, abs=0.3)


@pytest.mark.parametrize("family", ["binomial", "negative_binomial", "student"])
def test_folding_agrees_with_sampling_every_row(family, monkeypatch):
    generator = np.random.default_rng(0)
    x = generator.normal(size=2100)
    responses = {
        "binomial": generator.random(2100) < special.expit(x - 4.5),
        "negative_binomial": generator.poisson(np.exp(1 + x / 2)),
        "student": x + generator.standard_t(3, 2100),
    }
    rows, held = {"x": x, "y": responses[family]}, []
    monkeypatch.setattr(
        solve,
        "sample",
        lambda mode, *rest: (
            held.append(len(mode.working.target.observed.values)) or sampler.sample(mode, *rest)
        ),
    )
    folded = cj.regress("y ~ x", rows, family=family, rng=0)
    monkeypatch.setattr(solve, "_FOLDED_ROWS", np.inf)
    whole = cj.regress("y ~ x", rows, family=family, rng=0)
    assert held[0] < 1000 < held[1]
    for name in ["x", *(f"log({name})" for name in folded.model.likelihood.parameter_names)]:
        exact = whole.estimate(name)
        assert_quantiles(exact, folded.estimate(name).ppf(CHANCES))


def test_files_and_partitions_are_read_pass_by_pass(tmp_path, monkeypatch):
    import dask.dataframe

    generator = np.random.default_rng(0)
    x, g = generator.normal(size=30_000), np.sort(generator.integers(0, 5, 30_000))
    rows = pd.DataFrame(
        {"x": x, "g": g, "y": np.where(generator.random(30_000) < special.expit(x + g / 4), "yes", "no")}
    )
    rows.loc[:7499, "x"] = np.nan
    rows.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(rereading, "_HELD_CELLS", 0)
    with pytest.warns(cj.ConjugantWarning, match="Dropped 7,500 rows"):
        expected, *others = [
            cj.regress("y ~ x + C(g)", data, family="binomial").summary()
            for data in (
                rows,
                tmp_path / "rows.csv",
                dask.dataframe.from_pandas(rows, 4),
                iter([rows[:9000], rows[9000:]]),
            )
        ]
    for summary in others:
        assert_allclose(summary.iloc[:, :4], expected.iloc[:, :4], atol=0.02 * expected["sd"].min())


@pytest.mark.parametrize(
    ("name", "formula", "options", "expected"),
    [
        (
            "birthwt",
            "low ~ lwt + smoke + ht",
            {"family": "binomial"},
            {"smoke": (0.04, 0.68, 1.34), "ht": (0.54, 1.80, 3.19)},
        ),
        (
            "wells",
            "switch ~ I(dist / 100) + arsenic",
            {"family": "binomial"},
            {"arsenic": stats.norm(0.461, 0.041).ppf(CHANCES)},
        ),
        (
            "roaches",
            "y ~ I(roach1 / 100) + treatment + senior + offset(log(exposure2))",
            {"family": "negative_binomial"},
            {
                "I(roach1 / 100)": (0.865, 1.313, 1.859),
                "treatment": (-1.282, -0.783, -0.301),
                "shape": (0.223, 0.27, 0.325),
            },
        ),
        (
            "cbpp",
            "incidence ~ C(period) + (1 | herd)",
            {"family": "binomial", "trials": "size"},
            {
                "Intercept": (-1.96, -1.41, -0.92),
                "C(period)[4]": (-2.46, -1.55, -0.77),
                "sd(Intercept | herd)": (0.39, 0.73, 1.25),
            },
        ),
        (
            "toenail",
            "I(outcome == 'moderate or severe') ~ treatment * time + (1 | patientID)",
            {"family": "binomial"},
            {
                "Intercept": (-2.51, -1.6, -0.8),
                "time": (-0.481, -0.389, -0.309),
                "sd(Intercept | patientID)": (3.34, 3.99, 4.86),
            },
        ),
        (
            "stackloss",
            "`stack.loss` ~ .",
            {"family": "student"},
            {
                "Air.Flow": (0.467, 0.771, 1.059),
                "noise_sd": (1.62, 2.96, 4.55),
                "tail_df": (2.09, 14.7, 53.5),
            },
        ),
    ],
)
def test_published_tables(reference, name, formula, options, expected):
    fit = cj.regress(formula, reference / f"{name}.csv", rng=0, **options)
    for quantity, quantiles in expected.items():
        assert_quantiles(fit.estimate(f"`{quantity}`"), quantiles)
