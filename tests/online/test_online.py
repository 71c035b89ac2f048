"""One row at a time, against the batch fit."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from interface import FitContract

import conjugant as cj
from conjugant.priors import Gaussian, NormalGamma, Reference, Semiconjugate, Shrinkage

PRIORS = [Reference(), Gaussian(0.3, 4.0, 0.7), NormalGamma(-0.2, 3.0, 2.0, 1.5)]


def table(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.uniform(1, 9, rows), "z": rng.normal(size=rows)})
    frame["g"], frame["k"] = rng.choice(list("bca"), rows), rng.integers(3, size=rows)
    frame["flag"], frame["w"] = rng.random(rows) < 0.5, rng.uniform(0.5, 2, rows)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=rows), "D")
    return frame.assign(y=9 + frame["x"] - frame["z"] + (frame["g"] == "c") + rng.normal(size=rows))


def assert_same(found, expected):
    assert found.rows == expected.rows
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), rtol=1e-7, atol=1e-9)


def batch_answer(fit, rows, **options):
    return pytest.approx(tuple(fit.predict(rows, **options).iloc[0, :2]), rel=1e-7)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("half_life", [None, 25])
@pytest.mark.parametrize("intercept", [True, False])
def test_array_rows_predict_as_the_batch_fit_does(prior, half_life, intercept):
    rng = np.random.default_rng(1)
    matrix = rng.normal(2, 1, (90, 17))
    response = matrix.sum(axis=1) + rng.normal(size=90)
    options = {"prior": prior, "intercept": intercept}
    batch = cj.regress_arrays(matrix[:40], response[:40], **options)
    online = batch.online(half_life)
    for row in range(40, 90):
        if row % 7 == 0:
            assert online.predict(matrix[row]) == batch_answer(batch, matrix[row])
            assert online.predict(matrix[row], target="mean") == batch_answer(
                batch, matrix[row], target="mean"
            )
        if row < 89:
            online.update(matrix[row], response[row])
            batch = batch.forget(0.5 ** (1 / (half_life or np.inf))).update(matrix[[row]], response[[row]])
    assert online.rows == online.snapshot().rows == 89
    np.testing.assert_allclose(online.snapshot().posterior.cov, batch.posterior.cov, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z",
        "y ~ 1",
        "log(y) ~ log(x) * g + scale(z, mean=0.1, sd=2)",
        "y ~ 0 + g + g:z + C(k) + flag + day",
        "y ~ spline(x, 3, range=(1, 9)):z + rbf(z, 3, range=(-1, 1)) + C(x > 4)",
    ],
)
def test_dict_rows_predict_as_the_batch_fit_does(formula):
    data = table()
    online = cj.regress(formula, data[:50], weights="w").online()
    for number, row in enumerate(data.to_dict("records")[50:], 50):
        if number % 9 == 0:
            assert online.predict(row) == batch_answer(cj.regress(formula, data[:number], weights="w"), [row])
        online.update(row, *([row.pop("y")] if number % 2 else []))
    batch = cj.regress(formula, data, weights="w")
    assert online.features(row) @ batch.posterior.mean == pytest.approx(online.predict(row)[0])
    assert_same(online.snapshot(), batch)


@pytest.mark.parametrize("prior", PRIORS[1:], ids=repr)
def test_a_proper_prior_needs_no_rows_and_learns_levels_as_they_come(prior):
    data = table().sort_values("g", ascending=False)
    online = cj.regress("y ~ x + g", data[:0], prior=prior).online()
    for row in data.to_dict("records"):
        online.update(row)
    batch = cj.regress("y ~ x + g", data, prior=prior)
    assert online.predict(row) == batch_answer(batch, [row])
    assert_same(online.snapshot(), batch)
    assert online.snapshot().log_evidence == pytest.approx(batch.log_evidence)


def test_what_is_not_identified_is_nan_until_a_row_identifies_it():
    data = table().assign(twin=lambda frame: frame["x"] * 2, late=np.arange(120) // 100 * 1.0)
    formula, rows = "y ~ x + twin + late", data.to_dict("records")
    with pytest.warns(cj.ConjugantWarning):
        online, before, after = (cj.regress(formula, data[:count]) for count in (20, 100, 120))
    online = online.online()
    for row in rows[20:100]:
        online.update(row)
    assert online.predict(rows[0]) == batch_answer(before, rows[:1])
    with pytest.warns(cj.ConjugantWarning, match="not identified"):
        assert np.isnan(online.predict(rows[100])).all()
    for row in rows[100:]:
        online.update(row)
    assert online.predict(rows[100]) == batch_answer(after, rows[100:101])
    assert np.isnan(online.sample(0)).tolist() == [False, True, True, False]


def test_200000_updates_with_a_large_offset_stay_with_the_batch_fit():
    rng = np.random.default_rng(2)
    matrix = rng.normal(size=(200_000, 3)) + np.array([0, 1e6, 0])
    response = matrix @ [1, 2, 3] + rng.normal(size=200_000)
    prior = NormalGamma(0, 1e14, 1, 1)
    online = cj.regress_arrays(matrix[:0], response[:0], prior=prior).online()
    for x, y in zip(matrix, response, strict=True):
        online.update(x, y)
    batch = cj.regress_arrays(matrix, response, prior=prior)
    mean, sd = batch.predict(matrix[0], target="mean").iloc[0, :2]
    assert online.predict(matrix[0], target="mean") == pytest.approx((mean, sd), abs=1e-4 * sd, rel=0)
    gaps = (online.snapshot().posterior.mean - batch.posterior.mean) / batch.summary()["sd"]
    assert gaps.abs().max() < 1e-4


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@pytest.mark.parametrize("prior", [Gaussian(0.3, 4.0, 0.7), Reference()], ids=repr)
def test_a_feature_that_stays_zero_returns_to_the_prior(prior):
    rng = np.random.default_rng(3)
    matrix = rng.normal(3, 1, (15_050, 2))
    matrix[50:, 1] = 0
    response = matrix @ [1, 5] + rng.normal(size=len(matrix))
    online = cj.regress_arrays(matrix[:50], response[:50], prior=prior).online(half_life=5)
    for x, y in zip(matrix[50:], response[50:], strict=True):
        online.update(x, y)
        assert online.predict(x)[1] < 50
    forgotten = online.snapshot().summary().loc["x1"]
    expected = (np.nan, np.nan) if prior == Reference() else (0.3, 2.0)
    assert (forgotten["mean"], forgotten["sd"]) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_samples_have_the_posterior_mean_and_covariance(prior):
    data, rng = table(30), np.random.default_rng(4)
    online = cj.regress("y ~ x + z", data[:15], prior=prior).online(20)
    for row in data[15:].to_dict("records"):
        online.update(row)
    draws = np.array([online.sample(rng) for _ in range(8000)])
    posterior = online.snapshot().posterior
    whitened = np.linalg.solve(np.linalg.cholesky(posterior.cov), (draws - posterior.mean).T)
    np.testing.assert_allclose(whitened.mean(axis=1), 0, atol=0.04)
    np.testing.assert_allclose(np.cov(whitened), np.eye(3), atol=0.07)
    np.testing.assert_array_equal(online.sample(1), online.sample(1))


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ({"x": np.nan, "g": "a", "y": 1.0}, {}, "'x' is missing"),
        ({"x": 1.0, "g": None, "y": 1.0}, {}, "'g' is missing"),
        ({"x": np.inf, "g": "a", "y": 1.0}, {}, "'x' is infinite"),
        ({"x": 1.0, "g": "a", "y": -np.inf}, {}, "'y' is infinite"),
        ({"x": 0.0, "g": "a", "y": 1.0}, {}, "log.x. is infinite"),
        ({"x": "many", "g": "a", "y": 1.0}, {}, "not a number"),
        ({"xx": 1.0, "g": "a", "y": 1.0}, {}, "Did you mean"),
        ({"x": [1, 2], "g": "a", "y": 1.0}, {}, "one row"),
        (np.ones(2), {"y": 1.0}, "one row"),
        ({"x": 1.0, "g": "a"}, {}, "needs the response"),
        ({"x": 1.0, "g": "a"}, {"y": [1, 2]}, "one value"),
        ({"x": 1.0, "g": "a", "y": 1.0}, {"weight": -1}, "negative"),
        ({"x": 1.0, "g": "a", "y": 1.0}, {"weight": 10**400}, "finite"),
        ({"x": 1.0, "g": "a"}, {"y": [[1], [1, 2]]}, "one value"),
        ({"x": 1.0, "g": "new", "y": 1.0}, {}, "says nothing about g.new."),
    ],
)
def test_a_refused_row_changes_nothing(row, options, message):
    data, good = table(), {"x": 2.0, "g": "b", "y": 7.0}
    fit = cj.regress("y ~ log(x) + g", data, prior=NormalGamma(0, [1, 2, 3, 4], 1, 1), missing="error")
    online, twin = fit.online(10), fit.online(10)
    online.update(good)
    with pytest.raises(cj.InputError, match=message):
        online.update(row, **options)
    online.update(good)
    twin.update(good)
    twin.update(good)
    assert online.predict(good) == twin.predict(good)
    pd.testing.assert_frame_equal(online.snapshot().summary(), twin.snapshot().summary(), check_exact=True)


@pytest.mark.parametrize("prior", [Reference(), Shrinkage()], ids=repr)
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ log(x) * g + z"])
def test_rows_with_holes_are_dropped_and_counted_as_in_a_batch(prior, formula):
    data = table(60)
    for row, name in enumerate(["x", "y", "w", "g", "x"], 55):
        data.loc[row, name] = None
    online = cj.regress(formula, data[:30], prior=prior, weights="w").online()
    with pytest.warns(cj.ConjugantWarning, match="Dropped 1 row") as caught:
        list(map(online.update, data[30:].to_dict("records")))
    assert len(caught) == 1
    with pytest.warns(cj.ConjugantWarning):
        batch = cj.regress(formula, data, prior=prior, weights="w")
    assert_same(online.snapshot(), batch)
    assert online.snapshot().provenance.dropped == batch.provenance.dropped


def test_a_mixture_prior_refuses_a_bad_row_at_once():
    online = cj.regress("y ~ log(x)", table(), prior=Shrinkage()).online()
    for row, weight in [
        ({"x": 0.0, "y": 1.0}, None),
        ({"x": 1.0, "y": np.inf}, None),
        ({"x": 1.0, "y": 1.0}, -1),
    ]:
        with pytest.raises(cj.DataError):
            online.update(row, weight=weight)
    assert online.snapshot().rows == 120


def test_any_kind_of_array_row_is_taken_and_a_wrong_one_refused():
    data = table()
    online = cj.regress_arrays(data[["x", "z"]], data["y"]).online()
    expected = online.predict(np.array([3.0, 1.0]))
    named = pd.Series({"z": 1, "x": 3})
    for row in (
        [3, 1],
        np.float32([3, 1]),
        np.array([[3, 1]]),
        np.array([1.0, 3.0])[::-1],
        named,
        dict(named),
    ):
        assert online.predict(row) == expected
    for row in (3.0, np.ones(3), np.ones((2, 1)), ["3", "1"], [1j, 2], [np.inf, 1], None):
        with pytest.raises(cj.DataError):
            online.update(row, 1.0)
    online.update([3, 1], 100, weight=0)
    assert online.predict([3, 1]) == expected
    with pytest.raises(cj.InputError, match="target"):
        online.predict([3, 1], target="median")


def test_snapshots_and_copies_go_their_own_way():
    data = table()
    rows = data.to_dict("records")
    online = cj.regress("y ~ x + g", data[:30]).online(40)
    online.update(rows[30])
    snapshot, before = online.snapshot(), online.predict(rows[0])
    copies = [copy.deepcopy(online), pickle.loads(pickle.dumps(online))]
    online.update(rows[31])
    assert batch_answer(snapshot, rows[:1]) == before
    for twin in copies:
        assert twin.predict(rows[0]) == before
        twin.update(rows[31])
        assert twin.predict(rows[0]) == online.predict(rows[0])


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_forget_is_a_weight_that_rows_ignores(prior, tmp_path):
    data = table()
    fit = cj.regress("y ~ x + g", data[:70], prior=prior, weights="w").forget(0.3)
    fit.save(tmp_path / "fit.cj")
    unsaved, fit = fit.update(data[70:]), cj.load(tmp_path / "fit.cj").update(data[70:])
    pd.testing.assert_frame_equal(fit.summary(), unsaved.summary())
    batch = cj.regress("y ~ x + g", data, prior=prior, weights=data["w"] * ([0.3] * 70 + [1] * 50))
    np.testing.assert_allclose(fit.posterior.mean, batch.posterior.mean)
    assert fit.rows == 120
    assert "count as 71" in repr(fit)


@pytest.mark.parametrize("prior", [Shrinkage(), Semiconjugate.on({"x": (1, 0.2)})], ids=repr)
def test_a_mixture_prior_learns_and_forgets_too(prior):
    data = table(40)
    batch = cj.regress("y ~ x + g", data[:30], prior=prior)
    online = batch.online(half_life=20)
    for row in data[30:].to_dict("records"):
        online.update(row)
        batch = batch.forget(0.5 ** (1 / 20)).update([row])
    assert online.predict(row) == batch_answer(batch, [row])
    np.testing.assert_array_equal(online.sample(0), online.snapshot().sample(1, rng=0).iloc[0, :-1])
    assert online.snapshot().forget(0.9).rows == 40


@pytest.mark.parametrize(
    ("prior", "half_life", "width"),
    [
        (None, 10, 10),
        (None, 10, 14),
        (None, 5, 14),
        (Shrinkage(), 10, 14),
        (cj.priors.NormalGamma(0, 1, 1, 1), 10, 14),
        (cj.priors.NormalGamma(0, 1e4, 1e-3, 1e-3), 5, 8),
        (cj.priors.Semiconjugate(0, 4, 1, 1), 10, 14),
    ],
    ids=repr,
)
def test_a_short_half_life_finds_the_noise(prior, half_life, width):
    rng, found = np.random.default_rng(0), []
    for _ in range(40):
        matrix = rng.normal(size=(150, width))
        response = matrix.sum(axis=1) + rng.normal(size=150)
        online = cj.regress_arrays(matrix[:30], response[:30], prior=prior).online(half_life)
        for x, y in zip(matrix[30:], response[30:], strict=True):
            online.update(x, y)
        noise = online.snapshot().noise_sd
        found.append([noise.median(), *noise.interval(0.9), online.predict(x)[1]])
    median, lower, upper, sd = np.transpose(found)
    assert np.median(median) == pytest.approx(1, abs=0.1)
    assert np.mean((lower < 1) & (upper > 1)) >= 0.8
    assert np.isfinite(sd).all()


@pytest.mark.parametrize("factor", [0.5, 0.01])
def test_forgetting_all_rows_alike_widens_the_coefficients_and_keeps_the_noise(factor):
    fit = cj.regress("y ~ x + z + g", table(20))
    older = fit.forget(factor)
    assert older.noise_sd.interval() == pytest.approx(fit.noise_sd.interval())
    np.testing.assert_allclose(older.summary()["sd"], fit.summary()["sd"] / factor**0.5)


def test_forgetting_everything_leaves_the_prior():
    data, prior = table(), PRIORS[1]
    fit = cj.regress("y ~ x", data, prior=prior).forget(0)
    np.testing.assert_allclose(fit.summary()[["mean", "sd"]], [[0.3, 2.0]] * 2)
    pd.testing.assert_frame_equal(
        fit.update(data).summary(), cj.regress("y ~ x", data, prior=prior).summary()
    )


@pytest.mark.parametrize("value", [-1, np.nan, "3", True])
def test_a_bad_discount_is_refused(value):
    fit = cj.regress("y ~ x", table())
    for method in (fit.forget, fit.online):
        with pytest.raises(cj.InputError, match="it was"):
            method(value)


class TestSnapshot(FitContract):
    def table(self):
        return table()

    def fit(self, data):
        if not isinstance(data, pd.DataFrame):
            return cj.regress("y ~ x + g", data).online().snapshot()
        online = cj.regress("y ~ x + g", data[:15]).online()
        for row in data[15:].to_dict("records"):
            online.update(row)
        return online.snapshot()


def test_a_learner_keeps_to_the_rows_that_its_fit_would():
    data = table()
    online = cj.regress("y ~ x", cj.read(data[:60], where="z > 0")).online()
    for row in data[60:].to_dict("records"):
        online.update(row)
    pd.testing.assert_frame_equal(
        online.snapshot().summary(), cj.regress("y ~ x", data[data["z"] > 0]).summary()
    )
    with pytest.raises(cj.InputError, match="'z'"):
        online.update({"x": 1.0, "y": 2.0})
