"""`BayesianClassifier`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.utils import estimator_checks

import conjugant as cj
from conjugant.sklearn import BayesianClassifier


@pytest.mark.filterwarnings("ignore::conjugant.errors.ConjugantWarning")
def test_scikit_learns_own_checks():
    results = estimator_checks.check_estimator(BayesianClassifier(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50
    estimator_checks.check_dataframe_column_names_consistency("estimator", BayesianClassifier())


@pytest.mark.parametrize("rows", [1500, 30_000])
def test_with_many_rows_it_agrees_with_maximum_likelihood(rows):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(rows, 2))
    y = np.where(generator.random(rows) < special.expit(x @ [1, -0.5]), "spam", "ham")
    ours, theirs = BayesianClassifier().fit(x, y), LogisticRegression(C=np.inf).fit(x, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=0.01)
    assert_allclose(ours.predict_proba(x[:50]), theirs.predict_proba(x[:50]), atol=0.003)
    lower, upper = ours.predict_interval(x[:50]).T
    assert ((lower < theirs.predict_proba(x[:50])[:, 1]) & (theirs.predict_proba(x[:50])[:, 1] < upper)).all()
    with pytest.raises(cj.DataError, match="whole numbers"):
        ours.fit(x, y, sample_weight=0.5)
