"""Conjugant's models as scikit-learn estimators."""

from conjugant.support.extras import needing

with needing("sklearn"):
    from conjugant.sklearn.imputer import NormalImputer
    from conjugant.sklearn.regressor import BayesianRegressor

__all__ = ["BayesianRegressor", "NormalImputer"]
