"""A new term or a new prior is written in one place, and then does all that a fit does."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from conjugant.priors import Prior
from conjugant.priors.learned import LearnedScale
from conjugant.regression.posteriors.solve import solve
from conjugant.regression.terms.bases import BASES, Basis

X = np.linspace(0, 4, 40)
DATA = {"x": X, "y": np.abs(X - 2) + np.random.default_rng(0).normal(0, 0.3, 40)}


def assert_grows_and_predicts(formula, matrix, coefficients, **options):
    """Updating and merging give the fit to all the rows, which predicts with these `coefficients`."""
    first, second = (pd.DataFrame(DATA)[start::2] for start in (0, 1))
    fit = cj.regress(formula, first, **options)
    for grown in (fit.update(second), fit.merge(cj.regress(formula, second, **options))):
        np.testing.assert_allclose(grown.predict(DATA)["mean"], matrix @ coefficients, rtol=1e-6)


def test_a_new_term(monkeypatch, tmp_path):
    @dataclass
    class Hinge(Basis):
        range: tuple[float, float] | None = None
        size = 2

        def features(self, values):
            return np.column_stack([values, np.maximum(values - sum(self.range) / 2, 0)])

        def slopes(self, values):
            return np.column_stack([np.ones(len(values)), values > sum(self.range) / 2])

    monkeypatch.setitem(BASES, "hinge", Hinge)
    cj.regress("y ~ hinge(x)", DATA).save(tmp_path / "model.cj")
    fit, matrix = cj.load(tmp_path / "model.cj"), np.column_stack([np.ones(40), X, np.maximum(X - 2, 0)])
    np.testing.assert_allclose(fit.summary()["mean"], np.linalg.lstsq(matrix, DATA["y"])[0])
    assert list(fit.predict({"x": [1, 5]})["note"]) == ["", "extrapolated"]
    np.testing.assert_allclose(fit.slopes("x", DATA, at=[1])["mean"], fit.summary()["mean"].iloc[1])
    assert_grows_and_predicts("y ~ hinge(x, range=(0, 4))", matrix, np.linalg.lstsq(matrix, DATA["y"])[0])


def test_a_new_prior_with_a_learned_scale(monkeypatch, tmp_path):
    monkeypatch.setattr(Prior, "kinds", dict(Prior.kinds))

    @dataclass(frozen=True, eq=False, repr=False)
    class LogNormalScale(LearnedScale):
        sd: float

        def log_density(self, nodes, rows, slopes):
            return -((nodes / self.sd) ** 2) / 2 - np.log(self.sd * np.sqrt(2 * np.pi))

    cj.regress("y ~ x", DATA, prior=LogNormalScale(1e-3)).save(tmp_path / "model.cj")
    fit = cj.load(tmp_path / "model.cj")
    assert fit.prior == LogNormalScale(1e-3)
    # With λ all but fixed at 1, it is ridge regression on the standardised column.
    ridge = np.polyfit(X, DATA["y"], 1)[0] * 40 / 41
    assert fit.summary().loc["x", "mean"] == pytest.approx(ridge, rel=1e-6)
    assert_grows_and_predicts(
        "y ~ x", np.vander(X - 2, 2), [ridge, DATA["y"].mean()], prior=LogNormalScale(1e-3)
    )


def test_a_new_prior_of_another_form(monkeypatch):
    monkeypatch.setattr(Prior, "kinds", dict(Prior.kinds))

    @dataclass(frozen=True, eq=False, repr=False)
    class Penalty(Prior):
        strength: float

    @solve.register
    def _(prior: Penalty, problem):
        return solve(cj.priors.NormalGamma(0, 1 / prior.strength, 1, 1), problem)

    matrix = np.vander(X, 2)
    ridge = np.linalg.solve(matrix.T @ matrix + 30 * np.eye(2), matrix.T @ DATA["y"])
    assert_grows_and_predicts("y ~ x", matrix, ridge, prior=Penalty(30))
