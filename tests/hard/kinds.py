"""A small fit of every kind: each fit class, each prior and each basis. And what to ask of any of them."""

import numpy as np
import pandas as pd

import conjugant as cj
from conjugant import priors


def table(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, rows))
    g, store = np.arange(rows) % 3, np.arange(rows) // 3 % 4
    y = 1 + 2 * x - z + g + store / 2 + noise
    return pd.DataFrame(
        {
            "x": x.round(3),
            "z": z.round(3),
            "y": y.round(3),
            "holed": np.where(np.arange(rows) % 7 == 1, np.nan, (x + rng.normal(size=rows)).round(3)),
            "late": np.where(np.arange(rows) % 5 == 2, np.nan, (z + rng.normal(size=rows)).round(3)),
            "w": rng.integers(1, 4, rows),
            "g": np.array(["a", "b", "c"])[g],
            "store": np.array(["north", "south", "east", "west"])[store],
            "won": np.where(noise > 0, "yes", "no"),
            "flag": z > 0,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
        }
    )


def _regression(formula="y ~ x + z", **options):
    return lambda data: cj.regress(formula, data, **options)


def _normal(columns=("x", "z", "y"), **options):
    return lambda data: cj.mvnormal(data, columns=list(columns), rng=1, **options)


def _imputed(data):
    columns = data[["x", "y", "holed"]]
    return cj.regress("y ~ x + holed", cj.mvnormal(columns, rng=1).impute(columns, m=3, rng=1))


KINDS = {
    "factors": _regression("y ~ x * g + C(w) + flag + day"),
    "transforms": _regression("y ~ center(x) + scale(z) + I(x * z) + log(w)"),
    "weighted": _regression(weights="w", frequencies="w"),
    "forgotten": lambda data: cj.regress("y ~ x + g", data).forget(0.5),
    "large-factor": lambda data: cj.regress(
        "y ~ x + C(w)", pd.concat([data] * 15).assign(w=np.arange(900) // 3), again=True
    ),
    "poly": _regression("y ~ poly(x, 3) + poly(z, 2, raw=True)"),
    "spline": _regression("y ~ spline(x, 4) + spline(z, knots=(-1, 0, 1), range=(-3, 3))"),
    "bs": _regression("y ~ bs(x, df=5) + ns(z, df=2)"),
    "rbf": _regression("y ~ rbf(x, 3)"),
    "sigmoid": _regression("y ~ sigmoid(x, 3, width=2)"),
    "fourier": _regression("y ~ fourier(x, 7, 2)"),
    "gaussian": _regression(prior=priors.Gaussian([0, 1, 0], np.eye(3) + 0.5, 1.5)),
    "normal-gamma": _regression(prior=priors.NormalGamma({"Intercept": 0, "x": 1, "z": 0}, 10, 2, 2)),
    "semiconjugate": _regression(prior=priors.Semiconjugate(0, 4, 2, 2)),
    "semiconjugate-on": _regression(prior=priors.Semiconjugate.on({"x": (1, 0.5)})),
    "shrinkage": _regression(prior=priors.Shrinkage()),
    "g-prior": _regression(prior=priors.GPrior()),
    "zellner-siow": _regression(prior=priors.ZellnerSiow()),
    "hyper-g": _regression(prior=priors.HyperG(4)),
    "arrays": lambda data: cj.regress_arrays(data[["x", "z"]].to_numpy(), data["y"].to_numpy()),
    "clustered": _regression(cluster="day", weights="w"),
    "clustered-poisson": _regression("w ~ x + g", family="poisson", cluster="store", rng=1),
    "robust": _regression("y ~ x + g", robust=True),
    "grouped": _regression("y ~ x + g", by="store"),
    "hierarchical": _regression("y ~ x", by="store", pool=True, noise="group", rng=1),
    "hierarchical-shared": _regression("y ~ x", by="store", pool=True, noise="shared", rng=1),
    "multilevel": _regression("y ~ x + (1 + x | store) + (1 | g/w)", rng=1),
    "multilevel-smooths": _regression("y ~ smooth(x) + s(z, by=flag)", rng=1),
    "multilevel-errors": _regression("y ~ x + (1 | store:g)", se="w", prior=priors.Spreads(2), rng=1),
    "offset": _regression("y ~ x + offset(z)"),
    "binomial": _regression("won ~ x + g", family="binomial", draws=250, chains=3, rng=1),
    "binomial-multilevel": _regression(
        "flag ~ x + (1 | store)", family="binomial", trials="w", draws=500, chains=3, rng=1
    ),
    "negative-binomial": _regression(
        "I(w ** 2) ~ x + offset(z / 9)", family="negative_binomial", draws=400, chains=3, rng=1
    ),
    "student": _regression(
        family="student", prior=priors.Semiconjugate.on({"x": (1, 0.5)}), draws=400, chains=3, rng=1
    ),
    "imputed": _imputed,
    "imputed-in-step": _regression("y ~ holed * g", missing="impute", m=2, auxiliary="late", rng=1),
    "normal": _normal(),
    "normal-holes": _normal(("x", "holed", "late")),
    "normal-shrinkage": _normal(prior=priors.Shrinkage()),
    "normal-inverse-wishart": _normal(prior=priors.NormalInverseWishart(0, 1, 6, cov_mean=2)),
    "normal-semiconjugate": _normal(prior=priors.SemiconjugateNormal(0, 9, 5, 1)),
    "known-covariance": _normal(prior=priors.KnownCovariance(0, 9, [1, 1, 6])),
    "known-mean": _normal(prior=priors.KnownMean([0, 0, 3], 5, 1)),
    "counts": lambda data: cj.counts(data[:40], column="g").update(data[40:]),
    "dirichlet": lambda data: cj.counts(
        data, column="won", count="w", prior=priors.Dirichlet({"yes": 2, "no": 3})
    ),
    "grouped-counts": lambda data: cj.counts(data, column="won", by="store"),
    "ab": lambda data: cj.ab(data, arm="g", outcome="won", rng=1),
    "weighted-poll": lambda data: cj.counts(data, column="won", by=["g", "flag"], weights="w"),
    "ab-totals": lambda data: cj.ab(data, arm="g", successes="flag", trials="w", rng=1),
    "some-rows": lambda data: cj.regress(
        "y ~ x + w", cj.read(data, where="g != 'c'", types={"w": "text"}, missing_text={"x": 999})
    ),
    "ab-units": lambda data: cj.ab(
        data, arm="g", outcome="w", unit="day", crossovers="first", by="flag", better="lower", split="even"
    ),
    "ab-rates": lambda data: cj.ab(data, arm="g", outcome="y", exposure="w", adjust=["holed", "store"]),
    "imputed-poll": lambda data: cj.counts(
        cj.impute(data[["x", "g"]].assign(won=data["won"].where(data["late"].notna())), m=3, rng=1), "won"
    ),
    "ab-values": lambda data: cj.ab(data, arm="won", outcome="g", value={"a": 0, "b": 1, "c": 5}, rng=1),
}


def predictions(fit, data):
    if isinstance(fit, cj.CountsFit | cj.ABFit):
        return fit.predict(10)
    if isinstance(fit, cj.NormalFit):
        return fit.predict(data.assign(x=np.nan))
    rows = data[["x", "z"]].to_numpy() if isinstance(fit, cj.ArrayFit) else data.dropna()
    return (
        fit.predict(rows)
        if isinstance(fit, cj.MultilevelFit) or getattr(fit, "solved", None)
        else fit.predict(rows, weights=1)
    )


def updated(fit, data):
    if getattr(fit, "solved", None) or getattr(getattr(fit, "statistics", None), "sandwich", None):
        return fit
    if isinstance(fit, cj.ArrayFit):
        return fit.update(data[["x", "z"]].to_numpy(), data["y"].to_numpy())
    return fit.update(data.dropna())


def numbers(frame):
    """The shared columns of a summary or a prediction."""
    return frame[["mean", "sd", "lower", "upper"]].to_numpy(float)


def every_answer():
    """Numbers from each kind of fit, each compiled loop and each use of threads."""
    data, rng = table(), np.random.default_rng(0)
    answers = {kind: numbers(make(data).summary()) for kind, make in KINDS.items()}
    matrix = rng.normal(size=(110_000, 21))
    answers["large"] = numbers(cj.regress_arrays(matrix[:, 1:], matrix[:, 0]).summary())
    for method in ("enumerate", "search"):
        options = {"draws": 200, "rng": 1} if method == "search" else {}
        answers[method] = numbers(cj.select("y ~ x + z + g + w", data, method=method, **options).summary())
    online = cj.regress_arrays(matrix[:50, 1:], matrix[:50, 0]).online(half_life=100)
    for row in matrix[50:60]:
        online.update(row[1:], row[0])
    answers["online"] = numbers(online.snapshot().summary())
    return answers


def answers(fit):
    """What a saved model must go on answering, as plain data."""
    frames = {
        "summary": fit.summary(),
        "predictions": predictions(fit, table(4, seed=1)),
        "updated": updated(fit, table(24, seed=2)).summary(),
    }
    return {
        "class": type(fit).__name__,
        "prior": type(fit.prior).__name__,
        "rows": fit.rows,
        "names": list(map(str, frames["summary"].index)),
        **{
            name: [[float(f"{each:.11g}") for each in row] for row in numbers(frame)]
            for name, frame in frames.items()
        },
    }
