"""Seeded studies of multilevel terms and smooths: `python -m benchmarks.multilevel_coverage [STUDY ...]`."""

import sys
import warnings
from collections import Counter

import numpy as np

import conjugant as cj
from benchmarks.regression_coverage import RESPONSES

SHORT = {"draws": 600, "chains": 1}
SHAPES = {
    "a line": lambda x: 2 * x,
    "a sine": lambda x: np.sin(2 * np.pi * x),
    "a logarithm": lambda x: np.log(x + 0.01),
    "a bump": lambda x: 2 * np.exp(-200 * (x - 0.3) ** 2),
    "two humps": lambda x: (0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10) / 3,
}


def covers(table, truth):
    return np.mean((table["lower"] < truth) & (truth < table["upper"]))


def group_level_effect(repeats=300):
    """How often 95% intervals hold the effect of a treatment that is given to whole groups, and their own."""
    for count in (4, 6, 10, 40):
        for label, sizes in (("10 rows", [10]), ("1 to 100 rows", [1, 100, 30, 2, 5, 3])):
            groups, shares = np.repeat(np.arange(count), np.resize(sizes, count)), []
            for spread in (0, 0.3, 1, 5):
                rng, hits = np.random.default_rng(0), []
                for _ in range(repeats):
                    effects = rng.normal(0, spread, count)
                    data = {
                        "g": groups,
                        "t": groups % 2,
                        "y": groups % 2 + effects[groups] + rng.normal(size=len(groups)),
                    }
                    fit = cj.regress("y ~ t + (1 | g)", data, rng=rng, **SHORT)
                    hits.append([covers(fit.summary().iloc[1], 1), covers(fit.deviations(), effects)])
                shares.append("sd {}: {:.1%} ({:.0%})".format(spread, *np.mean(hits, axis=0)))
            print(f"{count} groups of {label}. " + "; ".join(shares), flush=True)


def other_noise(repeats=200):
    """The same for the mean of a response that is skewed, tied or rare, with raters who cross the groups."""
    groups, raters = np.repeat(np.arange(30), [1, 2, 3, 5, 12, 60] * 5), np.arange(415) % 7
    for name, (draw, truth) in RESPONSES.items():
        rng, hits = np.random.default_rng(0), []
        for _ in range(repeats):
            data = {"g": groups, "r": raters, "y": draw(rng, rng.normal(size=30)[groups])}
            hits.append(covers(cj.regress("y ~ (1 | g) + (1 | r)", data, rng=rng, **SHORT).summary(), truth))
        print(f"A {name} response: {np.mean(hits):.1%}", flush=True)


def meta_analysis(repeats=400):
    """How often 95% intervals hold the overall mean, and in brackets the true value of a new study."""
    for count in (3, 5, 10, 30):
        rng, shares = np.random.default_rng(0), []
        for spread in (0, 0.2, 1):
            hits = []
            for _ in range(repeats):
                errors = rng.lognormal(-1.5, 0.7, count)
                data = {"study": np.arange(count), "se": errors, "y": rng.normal(0, np.hypot(spread, errors))}
                fit = cj.regress("y ~ (1 | study)", data, se="se", rng=rng, **SHORT)
                hits.append(
                    [covers(fit.summary(), 0), covers(fit.predict({"study": [-1]}), rng.normal(0, spread))]
                )
            shares.append("sd {}: {:.1%} ({:.1%})".format(spread, *np.mean(hits, axis=0)))
        print(f"{count} studies. " + "; ".join(shares), flush=True)


def smooths(repeats=40):
    """The share of the rows at which the 95% band holds the true curve."""
    for rows in (100, 2000):
        for spacing in ("even", "skewed"):
            rng, shares = np.random.default_rng(0), []
            for name, shape in SHAPES.items():
                hits = []
                for _ in range(repeats):
                    x = rng.uniform(size=rows) if spacing == "even" else rng.lognormal(size=rows)
                    x /= x.max()
                    fit = cj.regress(
                        "y ~ smooth(x)", {"x": x, "y": shape(x) + rng.normal(0, 0.5, rows)}, rng=rng, **SHORT
                    )
                    hits.append(covers(fit.predict({"x": x[:100]}, target="mean"), shape(x[:100])))
                shares.append(f"{name} {np.mean(hits):.1%}")
            print(f"{rows:,} rows, {spacing} x: " + "; ".join(shares), flush=True)


def checking(repeats=150):
    """What `check` finds where the model is right."""
    groups, raters = np.repeat(np.arange(20), 12), np.arange(240) % 4
    for terms in ("x + (x | g)", "smooth(x) + (1 | g) + (1 | r)"):
        rng, kinds = np.random.default_rng(0), Counter()
        for _ in range(repeats):
            x, y = rng.normal(size=240), rng.normal(size=20)[groups] + rng.normal(size=240)
            y += (
                x * rng.normal(1, 0.5, 20)[groups]
                if "(x |" in terms
                else np.sin(2 * x) + rng.normal(size=4)[raters]
            )
            data = {"g": groups, "r": raters, "x": x, "y": y}
            fit = cj.regress(f"y ~ {terms}", data, rng=rng, **SHORT)
            kinds.update({fault.kind for fault in fit.check(data).faults} or ["none"])
        print(
            f"Check of {terms}: "
            + ", ".join(f"{kind} {count / repeats:.1%}" for kind, count in kinds.most_common())
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", cj.ConjugantWarning)
    for study in (group_level_effect, other_noise, meta_analysis, smooths, checking):
        if not sys.argv[1:] or study.__name__ in sys.argv[1:]:
            study()
