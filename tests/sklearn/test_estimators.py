"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks

import conjugant as cj
from conjugant.priors import NormalGamma, Shrinkage
from conjugant.sklearn import BayesianRegressor, NormalImputer

COLUMNS = ["age", "dose", "weight"]


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 1)) + 0.4 * rng.normal(size=(120, 3)), columns=COLUMNS)
    return frame, 2 + frame @ [1.0, -2.0, 0.5] + 0.3 * rng.normal(size=120)


@pytest.fixture
def holed(rows):
    return rows[0].mask(np.random.default_rng(1).random((120, 3)) < 0.1)


# Some of the checks fit more columns than rows, which is rightly warned of.
@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@pytest.mark.parametrize(
    "estimator",
    [BayesianRegressor(), BayesianRegressor(NormalGamma(0, 100, 2, 1)), NormalImputer()],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    results = estimator_checks.check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    estimator_checks.check_dataframe_column_names_consistency("estimator", estimator)


@pytest.mark.parametrize("intercept", [True, False])
def test_the_default_is_least_squares_and_weights_repeat_rows(rows, intercept):
    counts = np.arange(120) % 3
    ours = BayesianRegressor(fit_intercept=intercept).fit(*rows, sample_weight=counts)
    theirs = LinearRegression(fit_intercept=intercept).fit(*rows, sample_weight=counts)
    np.testing.assert_allclose([*ours.coef_, ours.intercept_], [*theirs.coef_, theirs.intercept_], rtol=1e-10)
    assert ours.fit_.rows == counts.sum()


def test_predictions_are_the_fits_and_keep_the_names(rows):
    model = pickle.loads(pickle.dumps(BayesianRegressor(NormalGamma(0, 10, 2, 1)).fit(*rows)))
    expected = cj.regress_arrays(*rows, prior=model.prior).predict(rows[0], level=0.8)
    found = [*model.predict(rows[0], return_std=True), *model.predict_interval(rows[0], 0.8).T]
    np.testing.assert_allclose(np.transpose(found), expected[["mean", "sd", "lower", "upper"]], rtol=1e-10)
    assert model.fit_.names == ["Intercept", *COLUMNS]


def test_partial_fit_equals_fit_and_a_refused_batch_changes_nothing(rows):
    features, response = (each.to_numpy() for each in rows)
    model = BayesianRegressor().partial_fit(features[:50], response[:50])
    with pytest.raises(ValueError, match="X contains NaN"):
        model.partial_fit(features * [1, np.nan, 1], response)
    model.partial_fit(features[50:], response[50:])
    np.testing.assert_allclose(model.coef_, BayesianRegressor().fit(features, response).coef_, rtol=1e-10)


def test_one_hot_columns_predict_although_they_are_collinear(rows):
    frame = rows[0].assign(ward=list("abc") * 40)
    encoder = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    with pytest.warns(cj.ConjugantWarning, match="Not identified"):
        ours = make_pipeline(encoder, BayesianRegressor()).fit(frame, rows[1])
    theirs = cj.regress("y ~ .", frame.assign(y=rows[1]))
    np.testing.assert_allclose(ours.predict(frame), theirs.predict(frame)["mean"], rtol=1e-9)


def test_a_search_over_priors_in_a_pipeline_with_holes(rows, holed):
    pipeline = make_pipeline(NormalImputer(random_state=0), BayesianRegressor()).set_output(
        transform="pandas"
    )
    priors = [NormalGamma(0, 1e-6, 2, 1), Shrinkage()]
    search = GridSearchCV(pipeline, {"bayesianregressor__prior": priors}, cv=2).fit(holed, rows[1])
    assert search.best_params_ == {"bayesianregressor__prior": Shrinkage()}
    assert search.best_estimator_[-1].fit_.names == ["Intercept", *COLUMNS]


def test_new_rows_get_the_conditional_mean_without_refitting(rows, holed):
    imputer = pickle.loads(pickle.dumps(NormalImputer().fit(rows[0]))).set_output(transform="pandas")
    new = rows[0].iloc[5:9].assign(dose=np.nan)
    expected = (
        LinearRegression().fit(rows[0][["age", "weight"]], rows[0]["dose"]).predict(new[["age", "weight"]])
    )
    pd.testing.assert_frame_equal(imputer.transform(new), new.assign(dose=expected), rtol=1e-9)
    pd.testing.assert_frame_equal(imputer.transform(holed).where(holed.notna()), holed, check_exact=True)


def test_draws_keep_the_spread_and_follow_the_seed(rows):
    blank = pd.DataFrame(np.nan, range(2000), COLUMNS)
    imputer = NormalImputer(sample_posterior=True, random_state=3).fit(rows[0])
    np.testing.assert_allclose(imputer.transform(blank).std(axis=0), rows[0].std(), rtol=0.25)
    np.testing.assert_array_equal(imputer.transform(blank), imputer.transform(blank))


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@pytest.mark.parametrize("sparse", [True, False])
@pytest.mark.parametrize("intercept", [True, False])
def test_one_hot_rows_of_unseen_levels_are_predicted_as_by_least_squares(rows, sparse, intercept):
    labels = np.random.default_rng(0).integers(0, [4, 60], (120, 2))
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=sparse).fit(labels[:100])
    seen, new = encoder.transform(labels[:90]), encoder.transform(labels[90:])
    ours = BayesianRegressor(fit_intercept=intercept).fit(seen, rows[1][:90])
    dense_seen, dense_new = (each.toarray() if sparse else each for each in (seen, new))
    theirs = LinearRegression(fit_intercept=intercept).fit(dense_seen, rows[1][:90])
    mean, sd = ours.predict(new, return_std=True)
    np.testing.assert_allclose(mean, theirs.predict(dense_new), atol=1e-8)
    np.testing.assert_array_equal(np.isnan(sd), ~np.isin(labels[90:, 1], labels[:90, 1]))


def test_a_sparse_matrix_is_read_in_blocks(rows, monkeypatch):
    from scipy.sparse import csc_array

    monkeypatch.setattr("conjugant.regression.statistics.matrices._SPARSE_CELLS", 60)
    matrix, weights = rows[0].to_numpy(copy=True), np.arange(120) // 30
    matrix[100, 1] = np.nan
    with pytest.warns(cj.ConjugantWarning):
        sparse, dense = (
            cj.regress_arrays(each, rows[1], frequencies=weights).predict(each)
            for each in (csc_array(matrix), matrix)
        )
    pd.testing.assert_frame_equal(sparse, dense)


@pytest.mark.parametrize("prior", [None, Shrinkage()], ids=repr)
@pytest.mark.parametrize("weight", [1 / 120, 1000.5])
def test_only_the_ratios_of_fractional_weights_count(rows, prior, weight):
    plain = BayesianRegressor(prior).fit(*rows)
    weighted = BayesianRegressor(prior).fit(*rows, sample_weight=np.full(120, weight))
    np.testing.assert_allclose(*(each.predict(rows[0], return_std=True) for each in (plain, weighted)), 1e-6)


def test_fractional_weights_give_weighted_least_squares_in_batches_too(rows):
    weights = np.random.default_rng(0).dirichlet(np.ones(120))
    whole, batched = BayesianRegressor().fit(*rows, sample_weight=weights), BayesianRegressor()
    for part in (slice(50), slice(50, None)):
        batched.partial_fit(rows[0][part], rows[1][part], sample_weight=weights[part])
    np.testing.assert_allclose(whole.coef_, LinearRegression().fit(*rows, sample_weight=weights).coef_)
    np.testing.assert_allclose(batched.predict_interval(rows[0]), whole.predict_interval(rows[0]))


def test_draws_keep_the_spread_when_rows_come_one_at_a_time():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 2)) @ [[1, 0.3], [0, 1.3]]
    imputer = NormalImputer(sample_posterior=True, random_state=0).fit(X[:400])
    holed = np.where([False, True], np.nan, X[400:])
    singly = np.vstack([imputer.transform(row[None]) for row in holed])
    assert singly[:, 1].std() == pytest.approx(imputer.transform(holed)[:, 1].std(), rel=0.15)


def test_masked_cells_are_holes_to_the_imputer():
    X = np.random.default_rng(0).normal(size=(50, 2))
    X[::5, 1] = 9999
    assert NormalImputer(random_state=0).fit_transform(np.ma.masked_equal(X, 9999)).max() < 5


def test_a_short_run_fills_as_the_converged_fit_predicts():
    rng = np.random.default_rng(0)
    X = np.where(
        rng.random((1500, 3)) < 0.15, np.nan, rng.normal(size=(1500, 3)) + rng.normal(size=(1500, 1))
    )
    imputer = NormalImputer(random_state=0).fit(X)
    filled, predicted = imputer.transform(X)[np.isnan(X)], imputer.fit_.predict(X)
    assert imputer.fit_.posterior.converged
    assert 0 < np.sqrt(np.mean(((filled - predicted["mean"]) / predicted["sd"]) ** 2)) < 0.02
