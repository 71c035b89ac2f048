"""Conjugant's models as scikit-learn estimators."""

from conjugant.support.extras import needing

with needing("sklearn"):
    from conjugant.sklearn.classifier import BayesianClassifier
    from conjugant.sklearn.imputer import NormalImputer
    from conjugant.sklearn.regressor import BayesianRegressor

__all__ = ["BayesianClassifier", "BayesianRegressor", "NormalImputer"]
