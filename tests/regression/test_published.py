"""Certified and published results."""

import json

import numpy as np
import pandas as pd
import pytest

import conjugant as cj

# Correct digits that centred Householder QR reaches.
HOUSEHOLDER = {
    "Norris": 12.1,
    "Pontius": 13.2,
    "NoInt1": 14.7,
    "NoInt2": 15,
    "Filip": 7.7,
    "Longley": 14.3,
    "Wampler1": 9.2,
    "Wampler2": 13.1,
    "Wampler3": 9.8,
    "Wampler4": 8.0,
    "Wampler5": 6.0,
}


def digits(found, certified):
    certified = np.array(certified, float)
    return -np.log10(
        max(np.max(np.abs(found - certified) / np.where(certified, np.abs(certified), 1)), 1e-15)
    )


@pytest.mark.parametrize("name", HOUSEHOLDER)
@pytest.mark.parametrize("route", ["file", "arrays", "repeated", "halves"])
def test_nist(reference, name, route):
    certified = json.loads((reference / "nist" / "certified.json").read_text())[name]
    path, degree, intercept = reference / "nist" / f"{name}.csv", certified["degree"], certified["intercept"]
    table = pd.read_csv(path, dtype=str).map(float)
    formula = "y ~ ." if name == "Longley" else f"y ~ {int(intercept)} + poly(x, {degree}, raw=True)"
    if route == "arrays":
        matrix = table.drop(columns="y").to_numpy(float)
        matrix = matrix if name == "Longley" else matrix ** np.arange(1, degree + 1)
        fit = cj.regress_arrays(matrix, table["y"], intercept=intercept)
    else:
        # Enough copies of the rows to take the cross-product path; they have the same solution.
        data = {"file": path, "repeated": pd.concat([table] * 2000), "halves": [table[::2], table[1::2]]}[
            route
        ]
        fit = cj.regress(formula, data)
    wanted = min(HOUSEHOLDER[name] - 1.5, 10.5)
    assert digits(fit.posterior.mean, certified["coef"]) >= wanted
    if route != "repeated":
        assert digits([fit.estimate(f"`{each}`").scale for each in fit.names], certified["sd"]) >= wanted
        assert digits(np.sqrt(fit.posterior.rate / fit.posterior.shape), certified["residual_sd"]) >= wanted


def test_bishops_cubic_and_its_evidence(reference):
    path = reference / "prml_sinusoid.csv"
    cubic = cj.regress("t ~ poly(x, 3, raw=True)", path)
    assert cubic.posterior.mean == pytest.approx([0.31, 7.99, -25.43, 17.37], abs=0.005)
    prior = cj.priors.Gaussian.isotropic(0.005, 11.1)
    evidence = {
        degree: cj.regress(f"t ~ poly(x, {degree}, raw=True)", path, prior=prior).log_evidence
        for degree in range(1, 10)
    }
    assert max(evidence, key=evidence.get) == 4
    assert (evidence[3], evidence[4]) == pytest.approx((-13.93, -13.71), abs=0.005)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("1", -44.3327),
        ("aerobic", -42.3533),
        ("age", -37.6577),
        ("aerobic + age", -36.4173),
        ("aerobic * age", -37.5986),
    ],
)
def test_oxygen_evidence(reference, terms, expected):
    import statsmodels.formula.api as smf

    table = pd.read_csv(reference / "hoff_oxygen.csv")
    classical = smf.ols(f"uptake ~ {terms}", table).fit()
    prior = cj.priors.NormalGamma(
        0, 12 * classical.normalized_cov_params.to_numpy(), 0.5, classical.scale / 2
    )
    assert cj.regress(f"uptake ~ {terms}", table, prior=prior).log_evidence == pytest.approx(
        expected, abs=5e-5
    )


def test_posteriordb_earnings(reference):
    fit = cj.regress("log(earn) ~ height + male", reference / "pdb_earnings.csv")
    sds = np.array([0.598, 0.00924, 0.0726])
    # Three times the published Monte Carlo error.
    assert (np.abs(fit.posterior.mean - [8.158, 0.02058, 0.4239]) < 0.03 * sds).all()
    assert fit.summary()["sd"].to_numpy() == pytest.approx(sds, rel=0.03)
    assert fit.noise_sd.mean() == pytest.approx(0.882, abs=0.001)


def test_posteriordb_mesquite(reference):
    logs = " + ".join(
        f"log({name})" for name in ("diam1", "diam2", "canopy_height", "total_height", "density")
    )
    fit = cj.regress(f"log(weight) ~ {logs} + group", reference / "pdb_mesquite.csv")
    assert fit.posterior.mean == pytest.approx([5.350, 0.399, 1.149, 0.377, 0.390, 0.109, -0.585], abs=0.01)
