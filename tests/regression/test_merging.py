"""However the rows arrive, the fit is the same."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import conjugant as cj

FORMULAS = [
    "y ~ x + z",
    "y ~ 0 + g + x",
    "y ~ x * g + h",
    "y ~ g * h + rbf(z, 3, range=(-2, 2)):h",
    "y ~ g / poly(z, 2, raw=True)",
]
PRIORS = [None, cj.priors.Gaussian(0.5, 4, 0.8), cj.priors.NormalGamma(0, 9, 2, 1)]


def make_table(seed, rows=90):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"x": 1000 + rng.normal(size=rows), "z": rng.normal(size=rows), "y": rng.normal(size=rows)}
    )
    levels = {"g": np.resize(list("abc"), rows), "h": np.resize(list("uv"), rows)}
    return table.assign(**levels, w=rng.uniform(0.1, 5, rows), n=rng.integers(1, 4, rows))


def assert_same(fit, expected, table):
    assert fit.rows == expected.rows
    pd.testing.assert_frame_equal(fit.summary(), expected.summary(), rtol=1e-7, atol=1e-9)
    pd.testing.assert_frame_equal(fit.predict(table), expected.predict(table), rtol=1e-7, atol=1e-9)
    if expected.posterior.log_evidence is not None:
        assert fit.log_evidence == pytest.approx(expected.log_evidence, rel=1e-9)


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
@given(
    st.sampled_from(FORMULAS), st.sampled_from(PRIORS), st.sets(st.integers(1, 89), max_size=7), st.randoms()
)
def test_any_order_split_and_merge_tree_gives_the_batch_fit(formula, prior, cuts, random):
    table = make_table(random.randrange(100))

    def fit(data):
        return cj.regress(formula, data, prior=prior, weights="w", frequencies="n")

    ordered = table.sort_values(random.choice(list(table.columns)), ascending=random.random() < 0.5)
    parts = [ordered.iloc[rows] for rows in np.split(np.arange(90), sorted(cuts))]
    fits, updated = [fit(part) for part in parts], fit(parts[0])
    for part in parts[1:]:
        updated = updated.update(part)
    while len(fits) > 1:
        random.shuffle(fits)
        fits.append(fits.pop().merge(fits.pop()))
    for each in (fits[0], updated, fit(iter(parts))):
        assert_same(each, fit(table), table)


@given(
    st.sampled_from([*FORMULAS, "exp(y) ~ spline(scale(x), 3) + C(n)"]),
    st.sampled_from(PRIORS),
    st.integers(0, 99),
)
def test_a_saved_and_loaded_fit_predicts_and_updates_the_same(tmp_path_factory, formula, prior, seed):
    table, new, path = make_table(seed), make_table(seed + 1), tmp_path_factory.mktemp("fit") / "fit.cj"
    fit = cj.regress(formula, table, prior=prior, weights="w")
    fit.save(path)
    pd.testing.assert_frame_equal(cj.load(path).predict(new), fit.predict(new), check_exact=True)
    assert_same(cj.load(path).update(new), fit.update(new), new)


def test_array_fits_update_merge_and_save(tmp_path):
    table = make_table(0)
    matrix, response = table[["x", "z"]].to_numpy(), table["y"].to_numpy()
    whole, first = cj.regress_arrays(matrix, response), cj.regress_arrays(matrix[:40], response[:40])
    assert whole.names == ["Intercept", "x0", "x1"]
    first.save(tmp_path / "first.cj")
    assert_same(
        cj.load(tmp_path / "first.cj")
        .update(matrix[40:-1], response[40:-1])
        .update(matrix[-1], response[-1]),
        whole,
        matrix,
    )
    assert_same(first.merge(cj.regress_arrays(matrix[40:], response[40:])), whole, matrix)
    np.testing.assert_allclose(whole.summary(), cj.regress("y ~ x + z", table).summary())


def test_every_kind_of_table_gives_the_same_fit(tmp_path):
    table = make_table(0)
    table.to_csv(tmp_path / "rows.csv")
    table.to_parquet(tmp_path / "rows.parquet")
    expected = cj.regress("y ~ x * g + C(n)", table)
    for data in (
        tmp_path / "rows.csv",
        str(tmp_path / "rows.parquet"),
        pl.from_pandas(table),
        pa.Table.from_pandas(table),
        table.to_dict("list"),
        [table[:30], pl.from_pandas(table[30:60]), table[60:].to_dict("list")],
    ):
        assert_same(cj.regress("y ~ x * g + C(n)", data), expected, table)
        np.testing.assert_allclose(expected.predict(data)["upper"], expected.predict(table)["upper"])


def test_memory_does_not_grow_with_the_rows():
    def peak(batches):
        tracemalloc.start()
        fit = cj.regress("y ~ spline(z, 4) + x * g", (make_table(seed, 5000) for seed in range(batches)))
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert fit.rows == 5000 * batches
        return size

    peak(2)
    assert peak(80) < 1.5 * peak(16)


@pytest.mark.parametrize(("formula", "by"), [("y ~ x * C(g)", None), ("y ~ x", "g"), ("y ~ C(g)", "h")])
def test_merge_takes_0_and_1_for_false_and_true(formula, by):
    rng = np.random.default_rng(0)
    words = pd.DataFrame(
        {"g": [True, False] * 10, "h": [*"aabb"] * 5, "x": rng.random(20), "y": rng.random(20)}
    )
    digits = words.assign(g=1 - words["g"], y=rng.random(20))
    for first, second in ((words, digits), (digits, words)):
        merged = cj.regress(formula, first, by=by).merge(cj.regress(formula, second, by=by))
        whole = cj.regress(formula, pd.concat([first, second.astype(first.dtypes)]), by=by)
        pd.testing.assert_frame_equal(merged.summary(), whole.summary())


@pytest.mark.parametrize(("formula", "by"), [("y ~ C(g)", None), ("y ~ 1", "g")])
def test_two_levels_that_would_become_one_are_refused_and_an_update_joins_them(formula, by):
    def rows(labels, y):
        return pd.DataFrame({"g": pd.Categorical(labels * 3), "y": y})

    digits, words = rows(["0", "1"], [1.0, 2, 3, 4, 5, 6]), rows(["True", "true"], [7.0, 9, 8, 7, 9, 8])
    fit = cj.regress(formula, digits, by=by)
    with pytest.raises(cj.MergeError, match="keeps 'True' and 'true' apart"):
        fit.merge(cj.regress(formula, words, by=by))
    assert fit.update(words).predict({"g": ["1"]})["mean"].item() == pytest.approx(60 / 9)
