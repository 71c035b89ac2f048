"""A factor with hundreds of levels is kept as its levels' means, and answers as a dense fit does."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import conjugant as cj
from conjugant.errors import unwarned

FIRMS = 300


def panel(rows=1500, firms=FIRMS, seed=0):
    """Unequal firms, the last twenty with one row each."""
    rng = np.random.default_rng(seed)
    firm = np.r_[np.arange(firms), rng.integers(firms - 20, size=rows - firms)]
    table = pd.DataFrame(
        {
            "firm": [f"f{number}" for number in firm],
            "year": rng.choice(list("abcd"), rows),
            "x": rng.normal(size=rows) + firm / 100,
            "size": rng.normal(size=firms)[firm],
            "weight": rng.uniform(0.5, 2, rows),
            "times": rng.integers(1, 4, rows),
        }
    )
    table["y"] = (
        2 * table["x"] + rng.normal(size=firms)[firm] + (table["year"] == "b") + rng.normal(size=rows)
    )
    return table.sample(frac=1, random_state=seed, ignore_index=True)


TABLE = panel()


def assert_close(first, second, atol=1e-8):
    numbers = first.select_dtypes("number").columns
    assert list(first.index) == list(second.index)
    np.testing.assert_allclose(first[numbers], second[numbers], rtol=1e-8, atol=atol)


def test_it_agrees_with_least_squares_on_dummies():
    fit = cj.regress("y ~ x + firm + year", TABLE, weights="weight")
    peer = smf.wls("y ~ x + firm + year", TABLE, weights=TABLE["weight"]).fit()
    table = fit.summary().loc[[name.replace("[T.", "[") for name in peer.params.index]]
    assert fit.statistics.large is not None
    np.testing.assert_allclose(table["mean"], peer.params, atol=1e-8)
    np.testing.assert_allclose(table[["lower", "upper"]], peer.conf_int(), atol=1e-8)
    assert fit.r_squared == pytest.approx(peer.rsquared, abs=1e-10)
    bands = peer.get_prediction(TABLE, weights=TABLE["weight"]).conf_int(obs=True)
    np.testing.assert_allclose(fit.predict(TABLE)[["lower", "upper"]], bands, atol=1e-8)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ firm",
        "y ~ 0 + firm",
        "y ~ 0 + firm + x + year",
        "y ~ 0 + year + firm + x",
        "y ~ x * year + firm",
        "y ~ x + size + firm",
        "y ~ rbf(x, 4) + C(firm, reference='f7')",
        "y ~ x + C(firm, levels=['f3', 'none', 'nor this'])",
    ],
)
def test_it_answers_as_with_a_column_for_each_level(formula):
    with unwarned():
        fit = cj.regress(formula, TABLE, frequencies="times")
        dense = fit.dense()
        assert fit.statistics.large is not None
        assert dense.statistics.large is None
        assert_close(fit.summary(), dense.summary())
        np.testing.assert_allclose(fit.posterior.cov, dense.posterior.cov, atol=1e-8)
        rows = TABLE.head(40).assign(x=np.linspace(-5, 9, 40))
        rows.loc[:2, "firm"] = ["new", "none", None]
        pd.testing.assert_frame_equal(fit.predict(rows), dense.predict(rows), atol=1e-8)
        assert_close(fit.loo(TABLE), dense.loo(TABLE))
        first, second, third = fit.layout.large.names[:3]
        for expression in (f"`{first}` - `{second}`", f"`{first}` + 2 * `{third}`"):
            answers = [list(either.estimate(expression).summary().values()) for either in (fit, dense)]
            np.testing.assert_allclose(*answers, atol=1e-8)


def test_a_predictor_that_is_constant_within_levels_is_named():
    with pytest.warns(cj.ConjugantWarning, match="size, firm are confounded. Leave out size"):
        fit = cj.regress("y ~ x + size + firm", TABLE)
    without = cj.regress("y ~ x + firm", TABLE)
    assert np.isnan(fit.summary().loc["size", "mean"])
    assert_close(fit.summary().loc[["x"]], without.summary().loc[["x"]])
    assert_close(fit.predict(TABLE), without.predict(TABLE))


def test_offsets_of_a_billion_cost_no_digits():
    # Whole multiples of 2^-20 are exact at 1e9 too.
    table = TABLE.assign(x=np.round(TABLE["x"] * 2**20) / 2**20, y=np.round(TABLE["y"] * 2**20) / 2**20)
    far = table.assign(x=table["x"] + 1e9, y=table["y"] - 1e9)
    near = cj.regress("y ~ x + firm + year", table)
    for fit in (
        cj.regress("y ~ x + firm + year", far),
        cj.regress("y ~ x + firm + year", far[:100]).update(far[100:900]).update(far[900:]),
    ):
        assert_close(fit.summary()[1:], near.summary()[1:])
        np.testing.assert_allclose(fit.predict(far)["sd"], near.predict(table)["sd"], rtol=1e-8)


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@pytest.mark.parametrize("cuts", [(60, 900), (700, 760), (250, 500, 750, 1000, 1250)])
def test_it_updates_merges_and_saves(cuts, tmp_path):
    formula, table = "y ~ x + firm + year", TABLE.sort_values("year")
    whole = cj.regress(formula, table, weights="weight")
    parts = [table[start:stop] for start, stop in zip((0, *cuts), (*cuts, None), strict=True)]
    updated = merged = cj.regress(formula, parts[0], weights="weight")
    for part in parts[1:]:
        updated, merged = updated.update(part), cj.regress(formula, part, weights="weight").merge(merged)
    merged.save(tmp_path / "fit.cj")
    for fit in (updated, merged, cj.load(tmp_path / "fit.cj")):
        assert_close(fit.summary(), whole.summary())
    assert_close(whole.forget(0.5).summary(), whole.dense().forget(0.5).summary())


def test_two_large_factors():
    table = panel(3000).assign(worker=[f"w{number % 280}" for number in range(3000)])
    dummies = pd.get_dummies(table[["x", "firm", "worker"]], drop_first=True, dtype=float)
    slope = np.linalg.lstsq(dummies.assign(one=1.0), table["y"])[0][0]
    fit = cj.regress("y ~ x + firm + worker", table)
    assert fit.summary().loc["x", "mean"] == pytest.approx(slope, abs=1e-9)
    assert "worker: 280 levels" in repr(fit)
    assert list(fit.describe().table.index) == ["Intercept", "x"]
    many = {"y": np.zeros(60_000), "a": np.arange(60_000) // 2, "b": np.arange(60_000) % 4000}
    with pytest.raises(cj.LimitError, match=r"Beside the 30,000 levels of C\(a\).* limit of 1,666"):
        cj.regress("y ~ C(a) + C(b)", many)


def test_joint_draws_have_the_posterior_covariance():
    fit = cj.regress("y ~ x + firm", TABLE)
    cov, names = fit.posterior.cov, fit.names
    chosen = [0, 1, 2, 150, len(names) - 1]
    sds = np.sqrt(np.diag(cov)[chosen])
    drawn = fit.sample(4000, rng=0).iloc[:, chosen].cov()
    np.testing.assert_allclose(
        drawn / np.outer(sds, sds), cov[np.ix_(chosen, chosen)] / np.outer(sds, sds), atol=0.08
    )
    rows = pd.DataFrame({"x": [0.0, 0.0, 1.0, 0.0], "firm": ["f5", "f5", "f9", "f0"]})
    predictive = fit.predictive(rows, target="mean")
    draws = predictive.rvs(4000, rng=0)
    np.testing.assert_allclose(draws[:, 0], draws[:, 1])
    np.testing.assert_allclose(draws.std(axis=0), predictive.std(), rtol=0.05)
    exact = fit.estimate("`firm[f5]` - `firm[f9]`")
    assert fit.estimate("min(`firm[f5]`, 99) - `firm[f9]`", rng=0).std() == pytest.approx(
        exact.std(), rel=0.02
    )


def test_a_wild_row_is_left_out_by_refitting():
    table = TABLE.copy()
    row = table.index[table["firm"] == "f1"][0]
    table.loc[row, "y"] = 1e8
    scored = cj.regress("y ~ x + firm", table, frequencies=np.ones(len(table)))
    with unwarned():
        scores = scored.loo(table, frequencies=np.ones(len(table))).loc[row]
    expected = cj.regress("y ~ x + firm", table.drop(row)).predict(table.loc[[row]]).iloc[0]
    assert (scores["mean"], scores["sd"]) == pytest.approx((expected["mean"], expected["sd"]), rel=1e-6)


def test_many_levels_print_as_one_line_and_save_in_linear_room(tmp_path, cli):
    table = panel(40_000, 12_000)
    fit = cj.regress("y ~ x + firm", table)
    assert "12,000 levels" in repr(fit)
    assert len(repr(fit).splitlines()) < 20
    assert len(fit.summary()) == 12_001
    fit.save(tmp_path / "fit.cj")
    assert (tmp_path / "fit.cj").stat().st_size < 60 * 12_000
    assert len(cli.json("show", "fit.cj")["summary"]) == 12_001
    with pytest.raises(cj.LimitError, match="only in one regression under the default prior"):
        cj.regress("y ~ x + firm", table, prior=cj.priors.Shrinkage())
    with pytest.raises(cj.LimitError, match="nearly one for each"):
        cj.regress("y ~ x + firm", table.drop_duplicates("firm"))


def test_what_needs_a_column_for_each_level_still_works():
    fit, plain = cj.regress("y ~ x + firm", TABLE[:1400]), cj.regress("y ~ x", TABLE[:1400])
    assert cj.compare({"firms": fit, "plain": plain})["probability"].idxmax() == "firms"
    online = fit.online()
    for row in TABLE[1400:].to_dict("records"):
        online.update(row)
    assert_close(online.snapshot().summary(), cj.regress("y ~ x + firm", TABLE).summary())
