"""The fast ways to each row's conditional distribution, against the textbook's."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import conjugant as cj


def textbook(row, means, covariances):
    """The means and sds (draws, holes) of a row's holes."""
    gone, seen = np.isnan(row), ~np.isnan(row)
    slopes = np.linalg.solve(covariances[:, seen][..., seen], covariances[:, seen][..., gone])
    centres = means[:, gone] + np.einsum("ds,dsg->dg", (row - means)[:, seen], slopes)
    spreads = covariances[:, gone][..., gone] - covariances[:, gone][..., seen] @ slopes
    return centres, np.sqrt(spreads.diagonal(axis1=1, axis2=2))


@pytest.mark.parametrize("level", [0.5, 0.95, 0.9999])
@pytest.mark.parametrize("rows", [14, 70, 200, 3000])
def test_a_sampled_prediction_is_the_mixture_over_draws(rows, level, simulate):
    fit = cj.mvnormal(simulate(rows, 5, 0.1), draws=1000, rng=0)
    rare = simulate(12, 5, 0.4, seed=1) * 2
    new = pd.concat([rare, simulate(400, 5, seed=2).assign(b=np.nan, e=np.nan)], ignore_index=True)
    found, mixtures = fit.predict(new, level=level), [draws for draws, _ in fit.posterior.mixtures()]
    for label in found.index.unique("row")[:14]:
        # A row is answered from one of the mixtures.
        centres, sds = min(
            (textbook(new.loc[label].to_numpy(), draws.mean, draws.covariance) for draws in mixtures),
            key=lambda each: np.abs(each[0].mean(axis=0) - found.loc[label]["mean"]).max(),
        )
        for cell, centre, sd in zip(found.loc[label].to_numpy(), centres.T, sds.T, strict=True):
            assert_allclose(cell[:2], [centre.mean(), np.sqrt(centre.var() + np.mean(sd**2))], rtol=1e-9)

            def excess(point, share, centre=centre, sd=sd):
                return stats.norm.cdf(point, centre, sd).mean() - share

            ends = [optimize.brentq(excess, -300, 300, (0.5 + side * level / 2,)) for side in (-1, 1)]
            assert_allclose(cell[2:], ends, atol=0.005 * cell[1], rtol=0)


def test_rows_far_out_are_predicted_as_well_as_all_the_draws_would(simulate):
    fit = cj.mvnormal(simulate(20_000, 4, 0.1), rng=0)
    new = simulate(40, 4, 0.25, seed=1).dropna(how="all")
    new.iloc[::2] *= 300
    found, draws = fit.predict(new), fit.posterior.draws.flat()
    for label in found.index.unique("row"):
        centres, sds = textbook(new.loc[label].to_numpy(), draws.mean, draws.covariance)
        sd, cells = np.sqrt(centres.var(axis=0) + np.mean(sds**2, axis=0)), found.loc[label]
        assert (np.abs(cells["mean"] - centres.mean(axis=0)) < 0.05 * sd).all()
        assert_allclose(cells["sd"], sd, rtol=0.03)
        shares = stats.norm.cdf(cells["lower"].to_numpy(), centres, sds).mean(axis=0)
        assert_allclose(shares, 0.025, atol=0.005)


@pytest.mark.parametrize("copies", [1, 20_000])
def test_a_rounded_total_costs_no_digits(copies, simulate):
    data = simulate(200, 4)
    data["d"] = (data["a"] + data["b"]).round(7)
    fit = cj.mvnormal(data)
    new = pd.DataFrame(
        [[np.nan, np.nan, 1.0, 5.0], [np.nan, 1.0, np.nan, 5.0]] * copies, columns=data.columns
    )
    with mpmath.workdps(50):
        centred = mpmath.matrix((data - data.mean()).to_numpy().tolist())
        products = centred.T * centred
        gaps = mpmath.matrix([1.0 - data["c"].mean(), 5.0 - data["d"].mean()])
        expected = np.array((products[:2, 2:] * mpmath.lu_solve(products[2:, 2:], gaps)).tolist(), float)
    assert_allclose(fit.predict(new)["mean"][:2], expected.ravel() + data.mean()[:2], atol=1e-7)


def test_imputations_are_the_same_on_any_number_of_cores(simulate, monkeypatch):
    data, found = simulate(30_000, 4, 0.2), []
    fit = cj.mvnormal(data, draws=300, rng=0)
    for cores in (1, 3):
        monkeypatch.setattr("conjugant.support.parallel.core_count", lambda cores=cores: cores)
        found.append(fit.impute(data, 3, bounds={"a": (0, None)}, rng=0))
    assert_array_equal(*found)


def test_predictions_keep_any_index(simulate):
    data = simulate(40, 2)
    fit, new = cj.mvnormal(data), pd.DataFrame({"a": [np.nan, 1, np.nan], "b": [1, np.nan, 2]})
    for labels in (["z", "y", "z"], [(2, "x"), (1, "y"), (2, "z")], list(pd.date_range("2020", periods=3))):
        found = fit.predict(new.set_axis(pd.Index(labels)))
        assert list(found.index) == list(zip(labels, "aba", strict=True))
        assert found["mean"].tolist() == fit.predict(new)["mean"].tolist()
        assert found.sort_index().index[0][0] == min(labels)


def test_infinity_is_refused_wherever_it_lies(simulate):
    data = simulate(40_000, 2)
    fit = cj.mvnormal(data)
    data.loc[30_000, "b"] = -np.inf
    for ask in (cj.mvnormal, fit.predict, fit.mahalanobis, fit.impute):
        with pytest.raises(cj.DataError, match=r"'b' is infinite at row 30,?001"):
            ask(data)
