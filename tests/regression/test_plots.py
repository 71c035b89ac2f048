import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import conjugant as cj


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 20)
    return pd.DataFrame(
        {"x": x, "z": rng.normal(size=20), "g": list("ab") * 10, "y": -0.3 + 0.5 * x + rng.normal(0, 0.2, 20)}
    )


def test_coefficient_lines_are_the_intervals(table):
    fit, settings = cj.regress("y ~ x + z + g", table), dict(mpl.rcParams)
    given = plt.subplots()[1]
    ax = fit.plot("coefficients", ax=given, level=0.9)
    assert ax is given
    assert [label.get_text() for label in ax.get_yticklabels()] == ["x", "z", "g[b]"]
    drawn = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(drawn, fit.summary(0.9)[["lower", "upper"]][1:])
    assert dict(mpl.rcParams) == settings


def test_the_curve_and_its_bands_are_the_predictions(table):
    fit = cj.regress("y ~ rbf(x, 3) + z + g", table)
    ax = fit.plot("curve", data=table, at={"g": "b"}, span=(-2, 2), samples=4, rng=0)
    grid, curve = ax.lines[-1].get_data()
    new = pd.DataFrame({"x": grid, "z": table["z"].mean(), "g": "b"})
    np.testing.assert_allclose(curve, fit.predict(new)["mean"])
    for band, target in zip(ax.collections, ("observation", "mean"), strict=False):
        heights, expected = band.get_paths()[0].vertices[:, 1], fit.predict(new, target=target)
        assert (heights.min(), heights.max()) == pytest.approx(
            (expected["lower"].min(), expected["upper"].max())
        )
    assert (len(ax.lines), len(ax.collections[-1].get_offsets())) == (5, 20)
    assert len(fit.plot("curve").lines) == 2


def test_an_array_fit_has_a_curve(table):
    matrix, response = table[["x", "z"]].to_numpy(), table["y"].to_numpy()
    ax = cj.regress_arrays(matrix, response).plot("curve", x="x1", data=(matrix, response))
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), table[["z", "y"]])


@pytest.mark.parametrize(
    ("prior", "rows"),
    [
        (cj.priors.Gaussian.isotropic(2, 25), 4),
        (None, 3),
        (cj.priors.Semiconjugate(0, 0.5, 3, 0.1), 4),
        (cj.priors.ZellnerSiow(), 3),
    ],
)
def test_learning_ends_at_the_posterior(table, prior, rows):
    fit = cj.regress("y ~ x", table, prior=prior)
    axes = fit.plot("learning", data=table, rng=0)
    assert axes.shape == (rows, 3)
    image = axes[-1, 1].images[0]
    left, right, bottom, top = image.get_extent()
    density = np.asarray(image.get_array())
    grids = np.meshgrid(np.linspace(left, right, len(density)), np.linspace(bottom, top, len(density)))
    points = np.reshape(grids, (2, -1))
    np.testing.assert_allclose(
        np.average(points, axis=1, weights=density.ravel()), fit.posterior.mean, atol=0.005
    )
    np.testing.assert_allclose(np.cov(points, aweights=density.ravel()), fit.posterior.cov, atol=5e-4)


@pytest.mark.parametrize(
    ("formula", "kind", "options", "message"),
    [
        ("y ~ g", "curve", {}, "numeric predictor"),
        ("y ~ x", "curve", {"x": "z"}, "no numeric predictor 'z'"),
        ("y ~ x", "curve", {"colour": "red"}, "takes x, data"),
        ("y ~ x", "learning", {}, "data"),
        ("y ~ x + z", "learning", {"data": None}, "two coefficients"),
    ],
)
def test_mistakes_are_explained(table, formula, kind, options, message):
    with pytest.raises(cj.InputError, match=message):
        cj.regress(formula, table).plot(kind, **options)


def test_names_may_be_typed_in_any_way(table):
    ax = cj.regress("y ~ x * z + I(x ** 2)", table).plot("coefficients", names=["I(x^2)", "z:x"])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["I(x ** 2)", "x:z"]
    (panel,) = cj.regress("y ~ x * z", table, by="g").plot(names="z:x")
    assert panel.get_xlabel() == "x:z"
