"""A file format from outside needs a reader and one entry, and then works everywhere."""

import ast

import numpy as np
import pandas as pd
import pytest

import conjugant as cj
from conjugant.tables import formats
from conjugant.tables.formats.memory import dict_table


def read(file, options):
    """The toy format: a first line that names it, and then a dict of columns as Python writes it."""
    return dict_table(ast.literal_eval(file.unpacked().read_text().removeprefix("TOY\n")), file.title)


def test_a_toy_format_fits_updates_merges_and_predicts(save, monkeypatch):
    monkeypatch.setattr(formats, "FORMATS", [formats.Format(__name__, b"TOY\n"), *formats.FORMATS])
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=40), "g": list("ab") * 20, "y": rng.normal(size=40)})
    first, second = (save(f"TOY\n{rows[at : at + 20].to_dict('list')}", f"{at}.toy") for at in (0, 20))
    fit, expected = cj.regress("y ~ x + g", first), cj.regress("y ~ x + g", rows)
    for both in (fit.update(second), fit.merge(cj.regress("y ~ x + g", second))):
        pd.testing.assert_frame_equal(both.summary(), expected.summary())
        pd.testing.assert_frame_equal(both.predict(first), expected.predict(rows[:20]))
    assert cj.counts(cj.read(first, where="x > 0"), column="g").rows == (rows["x"][:20] > 0).sum()
    with pytest.raises(cj.MergeError, match="already in this fit"):
        fit.update(first)
