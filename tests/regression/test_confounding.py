"""The advice on terms that the rows cannot tell apart."""

import re

import numpy as np
import pandas as pd
import pytest

import conjugant as cj

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(120, 4)), columns=["a", "b", "z", "y"]).assign(
    total=lambda rows: rows.a + rows.b,
    time=lambda rows: 1.7e9 + 60 * rows.a,
    one=7.0,
    none=0.0,
    town=[f"t{row % 6}" for row in range(120)],
    region=[f"r{row % 2}" for row in range(120)],
    size=lambda rows: (rows.index % 6) ** 2.0,
    arm=["p" if row % 6 == 0 or row < 60 else "q" for row in range(120)],
)


def advice(formula):
    with pytest.warns(cj.ConjugantWarning, match="Not identified") as warnings:
        fit = cj.regress(formula, ROWS)
    return fit, str(warnings[0].message)


@pytest.mark.parametrize(
    ("terms", "confounded", "redundant"),
    [
        ("a + b + z + total", "a, b, total", "total"),
        ("a + z + time", "Intercept, a, time", "time"),
        ("one + z + none", "Intercept, one, none", "one, none"),
        ("region + town + z", "region, town", "region"),
        ("size + z + town + total + a + b", "size, town, total, a, b", "size, b"),
    ],
)
def test_leaving_out_what_is_advised_identifies_the_rest_and_moves_nothing(terms, confounded, redundant):
    fit, text = advice(f"y ~ {terms}")
    assert f"the terms {confounded} are confounded. Leave out {redundant}, which" in text
    assert "Shrinkage" not in text
    smaller = cj.regress(f"y ~ {terms} - {redundant.replace(',', ' -')}", ROWS)
    assert smaller.r_squared == pytest.approx(fit.r_squared)
    assert smaller.estimate("z").interval() == pytest.approx(fit.estimate("z").interval())


def test_an_empty_cell_names_the_interaction():
    _, text = advice("y ~ town * arm")
    assert re.search("only part of (.+?),", text)[1] == "town:arm"
    assert "Leave out" not in text


def test_groups_are_not_sent_to_pooling_for_terms_that_all_the_rows_confound():
    with pytest.warns(cj.ConjugantWarning, match="Leave out total") as warnings:
        cj.regress("y ~ a + b + total", ROWS, by="region")
    assert "pool" not in str(warnings[0].message)
    with pytest.raises(cj.DataError, match="Leave out total"):
        cj.regress("y ~ a + b + total", ROWS, by="region", pool=True)


def test_a_curve_through_too_few_values_is_told_to_be_simpler():
    assert "give that fewer degrees of freedom" in advice("y ~ spline(size, 7)")[1]
    assert np.isfinite(cj.regress("y ~ spline(size, 5)", ROWS).summary()["sd"]).all()
