"""Seeded studies of the regression's defaults: `python -m benchmarks.regression_coverage` prints them."""

import warnings
from itertools import product

import numpy as np

import conjugant as cj

# How to draw n values, given each one's standard normal group effect, and their mean.
RESPONSES = {
    "normal": (lambda rng, effect: effect + rng.normal(size=len(effect)), 0),
    "lognormal": (lambda rng, effect: rng.lognormal(effect / 2), np.exp(0.625)),
    "spend": (lambda rng, effect: (rng.random(len(effect)) < 0.1) * rng.gamma(4, 10, len(effect)), 4),
    "rare": (lambda rng, effect: 1.0 * (rng.random(len(effect)) < 0.05), 0.05),
    "rating": (lambda rng, effect: 1.0 * rng.choice([1, 3, 4, 5], len(effect), p=[0.1, 0.1, 0.2, 0.6]), 4.2),
}
SIZES = {"60 x 10": [10] * 60, "8 x 30": [30] * 8, "30 of 1 to 100": [1, 2, 3, 5, 12, 100] * 5}


def pooling(repeats=200):
    """How often the population's 95% interval covers, and how often a noise for each group is refused."""
    for label, sizes in SIZES.items():
        groups = np.repeat(np.arange(len(sizes)), sizes)
        for name, (draw, truth) in RESPONSES.items():
            rng, covered, refused = np.random.default_rng(0), 0, 0
            for _ in range(repeats):
                data = {"g": groups, "y": draw(rng, rng.normal(size=len(sizes))[groups])}
                options = {"by": "g", "pool": True, "rng": rng, "draws": 300, "chains": 1}
                lower, upper = cj.regress("y ~ 1", data, **options).estimate("Intercept").interval()
                covered += lower < truth < upper
                try:
                    cj.regress("y ~ 1", data, noise="group", **options)
                except cj.DataError:
                    refused += 1
            print(f"Pooled, {label}, {name}: covers {covered / repeats:.0%}; refused {refused / repeats:.0%}")


def forgetting(repeats=200):
    """The noise sd that a learner finds where it is 1, and how often its 90% interval covers."""
    priors = [
        None,
        cj.priors.NormalGamma(0, 1, 1, 1),
        cj.priors.NormalGamma(0, 1e4, 1e-3, 1e-3),
        cj.priors.Shrinkage(),
    ]
    for prior, (half_life, width) in product(priors, [(10, 10), (10, 14), (10, 30), (5, 10), (5, 14)]):
        rng, answers = np.random.default_rng(0), []
        for _ in range(repeats):
            matrix = rng.normal(size=(300, width))
            response = matrix.sum(axis=1) + rng.normal(size=300)
            learner = cj.regress_arrays(matrix[:40], response[:40], prior=prior).online(half_life)
            for row, value in zip(matrix[40:], response[40:], strict=True):
                learner.update(row, value)
            noise = learner.snapshot().noise_sd
            answers.append([noise.median(), *noise.interval(0.9)])
        median, lower, upper = np.transpose(answers)
        covered = np.mean((lower < 1) & (upper > 1))
        setting = f"{learner.snapshot().prior}, half-life {half_life}, {width} predictors"
        print(f"{setting}: sd {np.median(median):.2f}; covers {covered:.0%}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", cj.ConjugantWarning)
    pooling()
    forgetting()
