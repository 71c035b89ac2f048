"""Seeded studies of the other families: `python -m benchmarks.likelihoods_coverage [STUDY ...] [REPEATS]`."""

import sys
import warnings
from contextlib import suppress

import numpy as np
from scipy.special import expit

import conjugant as cj


def yes_or_no(rng, eta):
    return rng.random(len(eta)) < expit(eta)


def clumped(rng, mean, shape):
    return rng.poisson(rng.gamma(shape, mean / shape))


def line(rows, intercept, slope, respond, draw_x=lambda rng, rows: rng.normal(size=rows)):
    """Return a setting with one predictor: what makes its table, its formula, and the true values."""

    def table(rng):
        x = draw_x(rng, rows)
        return {"x": x, "y": respond(rng, intercept + slope * x)}

    return table, "y ~ x", {"Intercept": intercept, "x": slope}


def years(rng):
    year = rng.integers(1990, 2021, 300)
    return {"year": year, "y": yes_or_no(rng, 0.5 - 0.01 * (year - 2005) ** 2)}


def twenty(rng):
    x = rng.normal(size=(20, 200))
    return {
        **{f"x{number}": column for number, column in enumerate(x)},
        "y": yes_or_no(rng, 0.4 * x.sum(axis=0)),
    }


def pairs(rng):
    x, g = rng.normal(size=120), np.arange(120) // 2
    return {"x": x, "g": g, "y": yes_or_no(rng, -0.5 + x + rng.normal(0, 1.5, 60)[g])}


def clinics(rng):
    g = np.repeat(np.arange(8), [1, 2, 3, 5, 8, 12, 30, 60])
    return {"t": g % 2, "g": g, "y": rng.poisson(np.exp(0.5 * (g % 2) + rng.normal(0, 0.6, 8)[g]))}


def rare_level(rng, rows):
    return 1.0 * (np.arange(rows) < 6)


def skewed(rng, rows):
    return rng.lognormal(size=rows)


def counts(rng, eta):
    return rng.poisson(np.exp(eta))


def overdispersed(shape):
    return lambda rng, eta: clumped(rng, np.exp(eta), shape)


SETTINGS = {
    "Rare events, 3 expected in 300 rows": ("binomial", *line(300, -5, 1, yes_or_no)),
    "Rare events, 20 expected in 20,000 rows": ("binomial", *line(20_000, -7.4, 1, yes_or_no)),
    "A steep slope, often separated, 40 rows": ("binomial", *line(40, 0, 6, yes_or_no)),
    "A skewed predictor, 60 rows": ("binomial", *line(60, -1, 0.7, yes_or_no, skewed)),
    "A level of 6 rows among 200": ("binomial", *line(200, -1, -1, yes_or_no, rare_level)),
    "year + year²": ("binomial", years, "y ~ year + I(year ** 2)", {"year": 40.1, "I(year ** 2)": -0.01}),
    "20 slopes, 200 rows": ("binomial", twenty, "y ~ .", {f"x{number}": 0.4 for number in range(20)}),
    "Two rows a group, 60 groups": (
        "binomial",
        pairs,
        "y ~ x + (1 | g)",
        {"Intercept": -0.5, "x": 1, "sd(Intercept | g)": 1.5},
    ),
    "Rare counts, 50 rows": ("poisson", *line(50, -2.5, 0.7, counts)),
    "A treatment of 8 unequal groups": (
        "poisson",
        clinics,
        "y ~ t + (1 | g)",
        {"t": 0.5, "sd(Intercept | g)": 0.6},
    ),
    "Shape 0.3, 60 rows": (
        "negative_binomial",
        *line(60, 1, 0.5, overdispersed(0.3))[:2],
        {"x": 0.5, "shape": 0.3},
    ),
    "Poisson counts, 40 rows": ("negative_binomial", *line(40, 1, 0.5, counts)),
    "t(2) noise, 30 rows": ("student", *line(30, 0, 1, lambda rng, eta: eta + rng.standard_t(2, len(eta)))),
    "Rounded noise, 60 rows": (
        "student",
        *line(60, 0, 1, lambda rng, eta: np.round(eta + rng.normal(0, 2, len(eta)))),
    ),
}


def intervals(repeats=400):
    """How often 95% intervals hold the true values."""
    for name, (family, table, formula, truth) in SETTINGS.items():
        rng, hits, is_slow = np.random.default_rng(0), [], "|" in formula
        for _ in range(repeats // 2 if is_slow else repeats):
            with suppress(cj.DataError):
                fit = cj.regress(
                    formula, table(rng), family=family, rng=rng, chains=8, draws=60 if is_slow else 250
                )
                ends = {name: fit.estimate(f"`{name}`").interval() for name in truth}
                hits.append([lower < truth[name] < upper for name, (lower, upper) in ends.items()])
        shares = np.mean(hits, axis=0)
        parts = [f"{label} {share:.1%}" for label, share in zip(truth, shares, strict=True)]
        shown = f"{shares.mean():.1%}" if len(parts) > 3 else ", ".join(parts)
        print(f"{family}: {name} ({len(hits)} fits): {shown}", flush=True)


def alarms(repeats=200):
    """How often a Poisson fit warns of overdispersion, and how often its slope's interval then holds."""
    for rows, intercept in ((30, 1), (300, -2), (300, 1)):
        for shape in (1e9, 5, 1):
            rng, results = np.random.default_rng(0), []
            table, formula, truth = line(rows, intercept, 0.5, overdispersed(shape))
            for _ in range(repeats):
                fit = cj.regress(formula, table(rng), family="poisson", rng=rng, draws=250)
                lower, upper = fit.estimate("x").interval()
                results.append([bool(fit.misfits()), lower < truth["x"] < upper])
            warned, covered = np.mean(results, axis=0)
            print(
                f"{rows} rows, mean {np.exp(intercept):.2g}, shape {shape:g}: "
                f"warned {warned:.1%}, covered {covered:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sizes, names = (
        [int(word) for word in sys.argv[1:] if word.isdigit()],
        [word for word in sys.argv[1:] if not word.isdigit()],
    )
    for study in (intervals, alarms):
        if not names or study.__name__ in names:
            study(*sizes)
