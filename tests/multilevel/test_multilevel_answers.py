"""Multilevel posteriors against independent ones: the dense marginal likelihood, and published tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from schools import assert_alike, pupils
from scipy import special, stats

import conjugant as cj

REFERENCE = Path(__file__).parents[3] / "shared" / "reference"


def same(*columns):
    return np.all([column.to_numpy()[:, None] == column.to_numpy() for column in columns], axis=0)


class DenseModel:
    """The model with every effect integrated out, on a lattice of the logarithms of its sds.

    The rows' covariance is the sum of `kernels` times their variances. A kernel with a scale of None is the
    noise, and `known` is any part that needs no sd.
    """

    def __init__(self, features, y, kernels, scales, known=0.0, points=36):
        axes = [
            np.linspace(-2.2, 0.6, points) if scale is None else np.linspace(-6, 3.5, points)
            for scale in scales
        ]
        units = np.array([scale or y.std() for scale in scales])
        self.sds = units * np.exp(np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes)))
        self.features, self.y = features, np.asarray(y)
        self.covariances = np.tensordot(self.sds**2, np.array(kernels, float), 1) + known
        inverses = np.linalg.inv(self.covariances)
        self.spread = np.linalg.inv(features.T @ inverses @ features)
        self.solver = self.spread @ features.T @ inverses
        self.projection = inverses - inverses @ features @ self.solver
        density = np.linalg.slogdet(self.spread)[1] - np.linalg.slogdet(self.covariances)[1]
        density = (density - self.y @ self.projection @ self.y) / 2
        for sds, scale in zip(self.sds.T, scales, strict=True):
            density += 0 if scale is None else stats.t(2, scale=scale).logpdf(sds) + np.log(sds)
        self.weights = special.softmax(density)

    def moments(self, means, variances=0.0):
        mean = self.weights @ means
        return mean, np.sqrt(self.weights @ ((means - mean) ** 2 + variances))

    def value(self, features, covariances, variance):
        """The mean and sd of a value with these features, covariances with the rows, and variance."""
        weights = features @ self.solver + np.einsum("kn,knm->km", covariances, self.projection)
        errors = variance - 2 * (weights * covariances).sum(axis=1)
        return self.moments(
            weights @ self.y, errors + np.einsum("kn,knm,km->k", weights, self.covariances, weights)
        )

    def left_out(self):
        precisions = self.projection.diagonal(axis1=1, axis2=2)
        densities = stats.norm.logpdf(self.projection @ self.y / precisions, 0, precisions**-0.5)
        return -special.logsumexp(-densities, axis=0, b=self.weights[:, None])

    def assert_sds(self, fit, names):
        for name, sds in zip(names, self.sds.T, strict=True):
            draws = np.log(fit.population_draws[name])
            mean, sd = self.moments(np.log(sds))
            assert (draws.mean(), draws.std()) == pytest.approx((mean, sd), abs=0.06 * sd), name


@pytest.mark.filterwarnings("ignore:The scores of")
@pytest.mark.parametrize(("second", "columns"), [("school:room", ["school", "room"]), ("rater", ["rater"])])
def test_nested_and_crossed_terms_match_the_dense_model(second, columns):
    data = pupils(4, 2, 3, seed=3).drop([1, 2, 9])
    fit = cj.regress(f"y ~ x + (1 | school) + (1 | {second})", data, weights="w", draws=5000, rng=0)
    scale = np.sqrt(np.cov(data["y"], aweights=data["w"], ddof=0))
    kernels = [np.diag(1 / data["w"]), same(data["school"]), same(*(data[name] for name in columns))]
    features = np.column_stack([np.ones(len(data)), data["x"]])
    dense = DenseModel(features, data["y"], kernels, [None, scale, scale], points=19)
    dense.assert_sds(fit, ["noise_sd", "sd(Intercept | school)", f"sd(Intercept | {second})"])

    variances, row = dense.sds**2, data.iloc[:1]
    schools, seconds = (np.outer(variances[:, number], kernels[number][0]) for number in (1, 2))
    new_second = row.assign(room=9, rater="new")
    for expected, answer in [
        (
            dense.value(features[0], schools + seconds, variances[:, 1:].sum(axis=1)),
            fit.predict(row, target="mean"),
        ),
        (dense.value(features[0], schools, variances.sum(axis=1)), fit.predict(new_second, weights=1)),
        (dense.value(features[0], 0 * schools, 0.0), fit.predict(row[["x"]], target="mean", population=True)),
        (dense.value(np.zeros(2), schools, variances[:, 1]), fit.deviations("school")),
    ]:
        assert tuple(answer.iloc[0, :2]) == pytest.approx(expected, abs=0.07 * expected[1])
    scores = fit.loo(data)
    assert (scores["log_density"] - dense.left_out())[scores["pareto_k"] < 0.7].abs().max() < 0.1


def test_a_meta_analysis_matches_the_dense_model():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"study": range(9), "se": rng.uniform(0.2, 1.5, 9), "y": rng.normal(1, 1.3, 9)})
    fit, scale = (
        cj.regress("y ~ (1 | study)", data, se="se", draws=5000, rng=0),
        max(data["y"].var(), (data["se"] ** 2).mean()) ** 0.5,
    )
    dense = DenseModel(np.ones((9, 1)), data["y"], [np.eye(9)], [scale], np.diag(data["se"] ** 2), 200)
    dense.assert_sds(fit, ["sd(Intercept | study)"])
    mean, sd = dense.value(np.ones(1), np.zeros((200, 9)), dense.sds[:, 0] ** 2)
    for new, noise in (({"study": [99]}, 0), ({"study": [99], "se": [2.0]}, 2)):
        assert tuple(fit.predict(new).iloc[0, :2]) == pytest.approx(
            (mean, np.hypot(sd, noise)), abs=0.04 * sd
        )
    assert fit.predict({"study": [99]}, se=2).equals(fit.predict(new))
    assert fit.loo(data)["log_density"].to_numpy() == pytest.approx(dense.left_out(), abs=0.05)
    # With no multilevel term it is the weighted mean of a fixed-effect analysis.
    fixed, weights = cj.regress("y ~ 1", data, se=data["se"], rng=0).summary().iloc[0], data["se"] ** -2
    assert tuple(fixed[:2]) == pytest.approx(
        (np.average(data["y"], weights=weights), weights.sum() ** -0.5), abs=0.01
    )


def test_a_smooth_matches_the_dense_model():
    from scipy.interpolate import CubicSpline

    rng, knots = np.random.default_rng(2), np.array([0, 0.1, 0.25, 0.3, 0.5, 0.8, 1.0])
    x = np.append(rng.uniform(size=29), 0.6)
    y = np.sin(7 * x) + rng.normal(0, 0.3, 30)
    fit = cj.regress(f"y ~ smooth(x, knots={knots.tolist()})", {"x": x, "y": y}, draws=5000, rng=0)
    # The slope between knots takes a step at each inner one.
    slopes = np.tril(np.ones((6, 5)), -1) / (knots[2:] - knots[:-2])
    heights = np.vstack([np.zeros(5), np.cumsum(slopes * np.diff(knots)[:, None], axis=0)])
    bends, line = CubicSpline(knots, heights, bc_type="natural")(x), np.column_stack([np.ones(30), x])
    bends -= line @ np.linalg.lstsq(line, bends)[0]
    kernel = bends @ bends.T * 30 / np.square(bends).sum()
    dense = DenseModel(line, y, [np.eye(30), kernel], [None, y.std()], points=50)
    dense.assert_sds(fit, ["noise_sd", "sd(smooth(x))"])
    expected = dense.value(
        line[-1], np.outer(dense.sds[:, 1] ** 2, kernel[-1]), dense.sds[:, 1] ** 2 * kernel[-1, -1]
    )
    assert tuple(fit.predict({"x": [0.6]}, target="mean").iloc[0, :2]) == pytest.approx(
        expected, abs=0.04 * expected[1]
    )


@pytest.mark.parametrize(
    "terms", ["(1 | school)", "(1 | school/room)", "(1 | school) + (1 | rater)", "(x | school) + (z | rater)"]
)
def test_levels_that_are_summed_or_not_kept_give_the_same_answers(terms, monkeypatch):
    data = pupils(24, 2, 2).drop(range(0, 96, 9))
    rows = data.iloc[::11]

    def answers():
        fit = cj.regress(f"y ~ x + {terms}", data, draws=2500, rng=0)
        draws = fit.predictive(rows, target="mean").rvs(5000, rng=0)
        joint = pd.DataFrame({"mean": draws.mean(axis=0), "sd": draws.std(axis=0), "lower": 0, "upper": 0})
        return pd.concat([fit.population(0.8), fit.predict(rows, target="mean", level=0.8), joint])

    plain = answers()
    monkeypatch.setattr("conjugant.regression.posteriors.multilevel.packing._FEWEST_CLASSED_LEVELS", 0)
    monkeypatch.setattr("conjugant.regression.posteriors.multilevel.sampler._MOST_KEPT_EFFECTS", 0)
    assert_alike(answers(), plain, 0.15)


@pytest.mark.parametrize("terms", ["(1 | school)", "(1 | school/room)"])
def test_a_spread_may_be_a_hundred_million_times_the_noise(terms):
    data = pupils(12)
    cells = data.groupby(["school", "room"] if "room" in terms else "school").ngroup()
    data["y"] += 1e8 * np.random.default_rng(0).normal(size=36)[cells]
    fit = cj.regress(f"y ~ x + {terms}", data, rng=0)
    # Such a spread pools nothing, so the slope and the noise are those of fixed effects.
    fixed = cj.regress("y ~ x + C(cell)", data.assign(cell=cells))
    assert_alike(fit.summary().loc[["x"]], fixed.summary().loc[["x"]], 0.15)
    assert fit.noise_sd.median() == pytest.approx(fixed.noise_sd.median(), rel=0.01)


PUBLISHED = {
    "penicillin": (
        "diameter ~ (1 | plate) + (1 | sample)",
        [(21.01, 22.97, 24.92), (0.488, 0.552, 0.632), (0.650, 0.874, 1.231), (1.22, 2.05, 4.19)],
    ),
    "pastes": (
        "strength ~ (1 | batch/cask)",
        [(58.54, 60.05, 61.57), (0.659, 0.833, 1.103), (0.07, 1.26, 3.26), (2.23, 2.98, 4.08)],
    ),
    "dyestuff2": ("Yield ~ (1 | Batch)", [(3.91, 5.67, 7.43), (2.95, 3.77, 5.03), (0.04, 0.80, 3.21)]),
    "eight_schools": ("y ~ (1 | school)", [(-1.43, 7.85, 17.36), (0.20, 4.28, 15.71)]),
    "sleepstudy": (
        "Reaction ~ Days + (1 + Days | Subject)",
        [
            (235.1, 251.4, 267.7),
            (7.21, 10.47, 13.73),
            (22.96, 25.67, 28.96),
            (18.9, 29.7, 47.1),
            (4.02, 6.07, 9.35),
            (-0.60, -0.10, 0.49),
        ],
    ),
}
needs_reference = pytest.mark.skipif(not REFERENCE.exists(), reason="The reference tables are not here.")


@needs_reference
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_textbook_tables_give_their_reference_posteriors(name):
    (formula, expected), se = PUBLISHED[name], "sigma" if name == "eight_schools" else None
    draws = cj.regress(formula, REFERENCE / f"{name}.csv", se=se, draws=10_000, rng=0).population_draws
    for values, points in zip(draws.values(), expected, strict=True):
        assert np.quantile(values, [0.025, 0.5, 0.975]) == pytest.approx(points, abs=0.13 * values.std())


@needs_reference
def test_insteval_is_close_to_lme4_and_the_motorcycle_to_its_reference():
    fit = cj.regress("y ~ service + (1 | s) + (1 | d) + (1 | dept)", REFERENCE / "insteval.csv", rng=0)
    table = fit.population().iloc[1:]
    assert (
        abs(table["mean"] - [-0.0926, 1.1775, 0.3256, 0.5150, 0.0831])
        < table["sd"] * [0.2, 0.2, 0.2, 0.2, 0.6]
    ).all()
    assert table.loc["service", "sd"] == pytest.approx(0.0134, rel=0.1)
    assert "d is nested in dept" in repr(fit)
    fit = cj.regress("accel ~ smooth(times)", REFERENCE / "mcycle.csv", draws=1000, rng=0)
    curve = fit.predict({"times": [10, 20, 30, 40, 50]}, target="mean")
    assert (abs(curve["mean"] - [-1.9, -111.4, 25.5, 4.0, -5.8]) < 0.15 * curve["sd"]).all()
