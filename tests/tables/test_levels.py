"""When two labels are one level: within a table, and between a fit and its next data."""

import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from conjugant.tables import open_source

STORES = "store,y\n01,1\n01,2\n01,3\n01,2\n02,11\n02,12\n02,13\n02,12\n"
ANSWERS = {"v": ["yes"] * 25 + ["Yes"] * 30 + ["No"] * 45}


@pytest.mark.parametrize("first", [0, 1])
def test_padded_identifiers_are_the_same_as_numbers_and_as_text(first, save, tmp_path):
    forms = [save(STORES), pd.read_csv(save(STORES)), save(STORES.replace("\n0", "\n"), "resaved.csv")]
    for later in forms:
        cj.regress("y ~ C(store)", forms[first]).save(tmp_path / "fit.cj", overwrite=True)
        fit = cj.load(tmp_path / "fit.cj")
        assert fit.update(later, again=True).names == fit.names
        assert fit.merge(cj.regress("y ~ C(store)", later), again=True).names == fit.names
        grouped = cj.regress("y ~ 1", forms[first], by="store")
        assert grouped.predict(later)["mean"].tolist() == pytest.approx([2] * 4 + [12] * 4)
        assert len(grouped.update(later, again=True)) == 2
        assert cj.counts(forms[first], column="store", count="").update(
            later, again=True
        ).counts.tolist() == [8, 8]
        assert fit.online().predict({"store": "02"})[0] == pytest.approx(12)


def test_zeros_in_one_column_of_text_keep_labels_apart(save):
    assert cj.counts(save("x\n0\n00\n0\n1\n"), column="x").counts.to_dict() == {"0": 2, "00": 1, "1": 1}


@pytest.mark.parametrize("other", ["new york", "New  York", "NewYork", "New York."])
def test_lookalikes_are_refused(other):
    with pytest.raises(cj.DataError, match=r"'city'.*--lookalikes 'merge'.*lookalikes='merge'"):
        cj.regress("y ~ city", {"city": ["New York", other, "Rome", "Rome"], "y": [1, 2, 3, 4]})


def test_lookalikes_merge_under_their_commonest_spelling_or_stay_apart():
    assert cj.counts(cj.read(ANSWERS, lookalikes="merge"), column="v").counts.to_dict() == {
        "No": 45,
        "Yes": 55,
    }
    assert cj.counts(cj.read(ANSWERS, lookalikes="keep"), column="v").counts.tolist() == [45, 30, 25]


def test_tallies_declared_categories_and_unused_columns_are_as_typed():
    assert len(cj.counts({"AA": 5, "Aa": 9, "aa": 4, "NA": 1}).counts) == 4
    assert len(cj.counts(pd.DataFrame({"g": pd.Categorical(["AA", "Aa", "NA"])}), column="g").counts) == 3
    assert cj.regress("y ~ 1", {**ANSWERS, "y": np.arange(100)}).rows == 100


def test_a_lookalike_of_a_fits_label_is_refused_or_merged():
    data = {"g": list("aaabbb"), "y": [1, 2, 3, 5, 6, 8]}
    later = {"g": ["A", "B"] * 3, "y": [2, 6, 1, 7, 2, 5]}
    for make in (
        lambda rows: cj.regress("y ~ g", rows),
        lambda rows: cj.regress("y ~ 1", rows, by="g"),
        lambda rows: cj.counts(rows, column="g"),
    ):
        for attempt in (lambda: make(data).update(later), lambda: make(data).merge(make(later))):  # noqa: B023
            with pytest.raises(cj.DataError, match="lookalikes"):
                attempt()
        lenient = make(cj.read(data, lookalikes="merge"))
        whole = make(
            {name: cells + [str(cell).lower() for cell in later[name]] for name, cells in data.items()}
        )
        for fit in (lenient.update(later), lenient.merge(make(later))):
            pd.testing.assert_frame_equal(fit.summary(), whole.summary())


def test_na_is_a_level_where_the_column_is_declared_text_and_the_fit_remembers(save):
    path = save("region,y\nNA,1\nNA,2\nEurope,5\nEurope,7\nEurope,6\n")
    with pytest.warns(cj.ConjugantWarning, match="Dropped 2 rows"):
        cj.regress("y ~ region", path)
    fit = cj.regress("y ~ region", cj.read(path, types={"region": "text"}))
    assert fit.predict({"region": ["NA"]})["mean"].tolist() == pytest.approx([1.5])


def test_one_column_never_stands_in_for_two():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20, 3)), columns=["t", "T", "y"])
    for formula in ("y ~ t + T", "y ~ T"):
        with pytest.raises(cj.DataError, match="no column 'T'"):
            cj.regress(formula, data).predict(data[["t"]])
    with pytest.raises(cj.DataError, match="no column 'T'"):
        cj.regress("y ~ t + T", data[["t", "y"]])


def test_partitions_agree_on_their_labels():
    dd = pytest.importorskip("dask.dataframe")
    lazy = dd.from_pandas(pd.DataFrame(ANSWERS), npartitions=4)
    with pytest.raises(cj.DataError, match="lookalikes"):
        cj.counts(lazy, column="v")
    assert cj.counts(cj.read(lazy, lookalikes="merge"), column="v").counts.to_dict() == {"No": 45, "Yes": 55}
    versions = dd.from_pandas(pd.DataFrame({"v": ["1.1", "1.10", "1.10", "1.9"]}), npartitions=4)
    assert cj.counts(versions, column="v").counts.to_dict() == {"1.1": 1, "1.10": 2, "1.9": 1}


def test_identifiers_may_look_alike(load):
    source = open_source({"user": ["aB3", "Ab3", " aB3", "NA"]})
    source.read_as_identifiers("user")
    assert load(source)["user"] == ["aB3", "Ab3", "aB3", None]
