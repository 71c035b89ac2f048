"""How often the 95% interval of a treatment with no effect holds 0, with and without the sandwich."""

import numpy as np
from scipy import signal, special

import conjugant as cj
from conjugant.errors import unwarned


def trial(sizes, treated, noise=lambda rng, count: rng.normal(size=count)):
    """Clusters of these sizes, of which some are `treated`. A fifth of the variance is the clusters'."""
    cluster = np.repeat(np.arange(len(sizes)), sizes)

    def make(rng):
        y = noise(rng, len(sizes))[cluster] / 2 + noise(rng, len(cluster))
        return {"y": y, "x": rng.exponential(size=len(y)), "t": 1.0 * np.isin(cluster, treated), "c": cluster}

    return "y ~ t + x", make, {"cluster": "c"}


def panel(states, treated):
    """Twelve years of noise with a lag-1 correlation of 0.8, and a law that starts in the seventh."""
    state, year = np.divmod(np.arange(12 * states), 12)

    def make(rng):
        y = signal.lfilter([1], [1, -0.8], rng.normal(size=(states, 12))).ravel()
        return {"y": y, "t": 1.0 * (state < treated) * (year >= 6), "c": state, "year": year}

    return "y ~ t + C(c) + C(year)", make, {"cluster": "c"}


def loud_few(rng):
    treated = np.arange(60) < 5
    return {"y": rng.normal(size=60) * np.where(treated, 3, 1), "t": 1.0 * treated}


def skewed_dose(rng):
    dose = rng.lognormal(size=200)
    return {"y": rng.normal(size=200) * np.sqrt(dose), "t": dose}


def outcomes(family, draw):
    formula, make, options = trial([40] * 20, range(5))

    def make_outcomes(rng):
        table = make(rng)
        return {**table, "y": draw(rng, rng.normal(0, 0.5, 20)[table["c"]])}

    return formula, make_outcomes, {**options, "family": family, "rng": 0}


STUDIES = {
    "2 treated clusters of 20": trial([20] * 20, range(2)),
    "3 treated clusters of 30": trial([20] * 30, range(3)),
    "3 treated clusters of 30, skewed noise": trial(
        [20] * 30, range(3), lambda rng, count: rng.exponential(size=count)
    ),
    "20 clusters of 3 to 500 rows": trial(np.geomspace(3, 500, 20).astype(int), range(0, 20, 2)),
    "One cluster of 500 rows among 29 of 10": trial([500] + [10] * 29, range(0, 30, 2)),
    "One cluster of 100 rows among 29 of 10": trial([100] + [10] * 29, range(0, 30, 2)),
    "Difference in differences, 15 of 30 states": panel(30, 15),
    "Difference in differences, 3 of 30 states": panel(30, 3),
    "5 rows of 60 with three times the noise": ("y ~ t", loud_few, {"robust": True}),
    "Noise that grows with a skewed predictor": ("y ~ t", skewed_dose, {"robust": True}),
    "Logistic, 5 treated clusters of 20": outcomes(
        "binomial", lambda rng, eta: rng.random(800) < special.expit(eta - 1)
    ),
    "Poisson, 5 treated clusters of 20": outcomes("poisson", lambda rng, eta: rng.poisson(np.exp(eta + 1))),
}


def study(name, repeats):
    (formula, make, options), rng, covered = STUDIES[name], np.random.default_rng(16), []
    for _ in range(repeats):
        with unwarned():
            posterior = (fit := cj.regress(formula, make(rng), **options)).posterior
        chosen = np.array([fit.names.index("t")])
        summaries = [kind.summary(0.95, chosen) for kind in (posterior, posterior.independent)]
        covered.append([summary["lower"][0] < 0 < summary["upper"][0] for summary in summaries])
    sandwich, plain = np.mean(covered, axis=0)
    print(f"{name}: {sandwich:.1%}, against {plain:.1%} without ({repeats} data sets)")


if __name__ == "__main__":
    for name, (_, _, options) in STUDIES.items():
        study(name, 300 if "family" in options else 1000)
