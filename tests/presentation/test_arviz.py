"""Draws and log likelihoods for ArviZ."""

import numpy as np
import pytest
from scipy import stats

import conjugant as cj


def elpd(az, trace):
    result = az.loo(trace)
    return result.elpd_loo if az.__version__.startswith("0.") else result.elpd


def draws_of(trace, group, name):
    values = trace[group][name].to_numpy()
    return values.reshape(-1, *values.shape[2:])


def test_summary_and_loo_work_for_every_family(case, az):
    fit, data = case
    trace, expected = fit.to_arviz(data, rng=0), fit.summary()
    found = az.summary(trace, round_to="none").iloc[: len(expected)].astype(float)
    for label, name in zip(found.index, expected.index, strict=True):
        assert all(str(part) in label for part in np.atleast_1d(name))
    assert (np.abs(found["mean"].to_numpy() - expected["mean"]) < 0.1 * expected["sd"]).all()
    np.testing.assert_allclose(found["sd"], expected["sd"], rtol=0.1)
    (likelihood,) = trace["log_likelihood"].data_vars.values()
    assert likelihood.sizes["row"] == len(data[1] if isinstance(data, tuple) else data)
    # Leaving a row out can only make it less likely, and by about the number of unknowns in all.
    within = np.log(np.exp(likelihood).mean(["chain", "draw"])).sum().item()
    assert 0 < within - elpd(az, trace) < 2 * len(az.summary(trace))


def test_a_regression_has_weights_frequencies_and_the_transformed_response(birds, az):
    rows = birds.assign(w=1 + np.arange(len(birds)) % 4, f=np.arange(len(birds)) % 3)
    fit = cj.regress("log(body_mass_g) ~ bill_length_mm", rows, weights="w", frequencies="f")
    trace, rows = fit.to_arviz(rows, draws=5, chains=2, rng=0), rows.loc[rows.index.repeat(rows["f"])]
    means = draws_of(trace, "posterior", "coefficients") @ [np.ones(len(rows)), rows["bill_length_mm"]]
    sds = draws_of(trace, "posterior", "noise_sd")[:, None] / np.sqrt(rows["w"].to_numpy())
    expected = stats.norm.logpdf(np.log(rows["body_mass_g"]), means, sds)
    np.testing.assert_allclose(draws_of(trace, "log_likelihood", "log(body_mass_g)"), expected, atol=1e-9)


def test_collinear_columns_leave_the_likelihood_whole(birds, az):
    rows = birds.assign(twin=birds["bill_length_mm"])
    with pytest.warns(cj.ConjugantWarning, match="Not identified"):
        twins = cj.regress("body_mass_g ~ bill_length_mm + twin", rows)
    single = cj.regress("body_mass_g ~ bill_length_mm", rows)
    found, expected = (elpd(az, fit.to_arviz(rows, rng=0)) for fit in (twins, single))
    assert found == pytest.approx(expected, abs=0.3)


def test_a_row_with_holes_has_the_density_of_its_observed_cells(birds, az):
    rows = birds[["bill_length_mm", "body_mass_g"]]
    new = rows.head(3).astype(float).mask(np.array([[False, False], [True, False], [True, True]]))
    trace = cj.mvnormal(rows).to_arviz(new, draws=1, chains=1, rng=0)
    (mean,), (sd,), ((correlation,),) = (
        draws_of(trace, "posterior", name) for name in ("means", "sds", "correlations")
    )
    covariance = np.outer(sd, sd) * [[1, correlation], [correlation, 1]]
    expected = [
        stats.multivariate_normal.logpdf(new.iloc[0], mean, covariance),
        stats.norm.logpdf(new.iloc[1, 1], mean[1], sd[1]),
    ]
    np.testing.assert_allclose(draws_of(trace, "log_likelihood", "cells"), [expected], rtol=1e-9)


def test_a_tally_has_the_exact_leave_one_out_score(az):
    tally = {"A": 70, "B": 50, "C": 12}
    exact = sum(count * np.log(count / (132 + 2)) for count in tally.values())
    assert elpd(az, cj.counts(tally, prior=1).to_arviz(tally, rng=0)) == pytest.approx(exact, abs=0.2)


def test_what_cannot_be_done_is_refused(birds, az):
    fit = cj.regress("body_mass_g ~ species", birds)
    holed = birds[["bill_length_mm", "body_mass_g"]].mask(np.eye(len(birds), 2, dtype=bool))
    for words, call in {
        "has not seen at row 1": lambda: fit.to_arviz(birds.assign(species="Emperor")),
        "no complete rows": lambda: fit.to_arviz(birds.head(0)),
        "draws x rows": lambda: fit.to_arviz(birds, draws=10**6),
        "at least 1": lambda: fit.to_arviz(chains=0),
        "own chains": lambda: cj.mvnormal(holed, rng=0).to_arviz(draws=10),
        "has not seen D": lambda: cj.counts({"A": 1, "B": 2}).to_arviz({"D": 1}),
    }.items():
        with pytest.raises(cj.ConjugantError, match=words):
            call()


def test_an_offset_is_in_the_means_and_not_taken_from_the_observed_data(birds, az):
    fit = cj.regress("body_mass_g ~ offset(100 * bill_length_mm)", birds)
    trace = fit.to_arviz(birds, draws=5, chains=2, rng=0)
    np.testing.assert_allclose(trace["observed_data"]["body_mass_g"], birds["body_mass_g"])
    means = draws_of(trace, "posterior", "coefficients") + 100 * birds["bill_length_mm"].to_numpy()
    expected = stats.norm.logpdf(
        birds["body_mass_g"], means, draws_of(trace, "posterior", "noise_sd")[:, None]
    )
    np.testing.assert_allclose(draws_of(trace, "log_likelihood", "body_mass_g"), expected)
