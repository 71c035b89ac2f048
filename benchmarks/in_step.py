"""`regress(..., missing="impute")`: a race with R's mice, and seeded studies of coverage.

`python -m benchmarks.in_step [--repeats N] [WORD ...]` runs the studies whose names hold a word.
"""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import conjugant as cj
from benchmarks.harness import Result, median_seconds, r_lacks
from benchmarks.imputation import mixed_table

MICE = """
table <- read.csv(commandArgs(TRUE)[1], na.strings = "", stringsAsFactors = TRUE)
library(mice, warn.conflicts = FALSE)
seconds <- system.time(pooled <- summary(pool(with(
    mice(table, m = 20, seed = 0, printFlag = FALSE),
    lm(x5 ~ x0 + x1 + x2 + x3 + x4 + member + smoker + plan + region)))))[["elapsed"]]
cat(seconds, pooled$estimate)
"""


def job_in_step():
    """Six numbers, two booleans and two factors, each with 15% of its cells missing. mice runs once."""
    if r_lacks("mice"):
        return
    frame, formula = mixed_table(10_000)[0], "x5 ~ x0 + x1 + x2 + x3 + x4 + member + smoker + plan + region"
    calls = {"": lambda: cj.regress(formula, frame, missing="impute", m=20, rng=0).summary()}
    seconds, summaries = median_seconds(calls, 2)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "table.csv"), index=False)
        output = subprocess.run(["Rscript", "-e", MICE, path], check=True, capture_output=True, text=True)
    peer_seconds, *estimates = map(float, output.stdout.split())
    if not (gap := (np.abs(summaries[""]["mean"] - estimates) / summaries[""]["sd"]).max()) < 1:
        raise SystemExit(f"A pooled coefficient is {gap:.2g} sds from that of mice.")
    job = 'missing="impute", 10,000 x 10 mixed, 20 imputations'
    yield Result(job, seconds[""], "mice, with its fits and pooling", peer_seconds, 10)


def a_third_missing(rng, values, cause):
    """A third of the cells go missing, far more often where `cause` is large."""
    ranks = pd.Series(cause + 1e-9 * rng.random(len(cause))).rank(pct=True)
    return pd.Series(values).mask(rng.random(len(values)) < special.expit(3 * ranks - 2.3))


def study(terms, truth, shape=lambda x, rng: x, family="normal", rows=500, noise=1.0):
    """y follows 0.5 z plus `terms` of x, which is normal until `shape` bends it, and goes missing by y."""

    def simulate(rng):
        z = rng.normal(size=rows)
        x = shape(0.5 * z + np.sqrt(0.75) * rng.normal(size=rows), rng) * 1.0
        columns = {"x": x, "x:z": x * z, "I(x^2)": x**2, "log(x)": np.log(np.abs(x) + 1e-300)}
        eta = 0.5 * z + sum(size * columns[term] for term, size in zip(terms, truth, strict=True))
        y = {
            "normal": lambda: eta + noise * rng.normal(size=rows),
            "binomial": lambda: 1.0 * (rng.random(rows) < special.expit(eta)),
            "poisson": lambda: 1.0 * rng.poisson(np.exp(eta)),
        }[family]()
        table = pd.DataFrame({"y": y, "x": a_third_missing(rng, x, y), "z": z})
        return table, f"y ~ z + {' + '.join(terms)}", [0.5, *truth], {"family": family}

    return simulate


def surrogate(rng):
    """The response goes missing by a column that follows from it, and is left out of the formula."""
    x, z = rng.normal(size=(2, 500))
    y = x + 0.5 * z + rng.normal(size=500)
    proxy = y + rng.normal(size=500)
    table = pd.DataFrame({"y": a_third_missing(rng, y, proxy), "x": x, "z": z, "proxy": proxy})
    return table, "y ~ z + x", [0.5, 1], {"auxiliary": ["proxy"]}


def schools(rng):
    """A property of 40 schools is missing for a third of them, and one of pupils for a third of those."""
    school, size = np.repeat(np.arange(40), 10), rng.normal(size=40)
    x = rng.normal(size=40)[school] + rng.normal(size=400)
    y = 0.5 * size[school] + x + rng.normal(size=40)[school] + rng.normal(size=400)
    known = a_third_missing(rng, size, np.bincount(school, y)).to_numpy()
    table = pd.DataFrame({"y": y, "size": known[school], "x": a_third_missing(rng, x, y), "school": school})
    return table, "y ~ size + x + (1 | school)", [0.5, 1], {}


STUDIES = {
    "interaction": study(["x", "x:z"], [1, 1]),
    "square": study(["x", "I(x^2)"], [1, 1]),
    "binary": study(["x"], [1], lambda x, rng: x > 0.5),
    "logistic": study(["x"], [1], family="binomial"),
    "poisson": study(["x"], [0.5], family="poisson"),
    "skewed": study(["x"], [1], lambda x, rng: np.exp(x)),
    "logged": study(["log(x)"], [1], lambda x, rng: np.exp(x)),
    "zero-inflated": study(["x"], [1], lambda x, rng: np.where(x > 0.3, np.exp(x), 0)),
    "tied": study(["x"], [1], lambda x, rng: np.clip(np.round(x + 3), 1, 5)),
    "sharp": study(["x", "x:z"], [1, 1], noise=0.1),
    "tiny": study(["x", "x:z"], [1, 1], rows=50),
    "auxiliary": surrogate,
    "multilevel": schools,
}


def coverage(simulate, repeats, m=10):
    """For each slope: the share of 95% intervals that cover, and the mean error in reported sds."""
    covered, errors = [], []
    for seed in range(repeats):
        table, formula, truth, options = simulate(np.random.default_rng(seed))
        slopes = cj.regress(formula, table, missing="impute", m=m, rng=seed, **options).summary()[1:]
        covered.append((slopes["lower"] < truth) & (truth < slopes["upper"]))
        errors.append((slopes["mean"] - truth) / slopes["sd"])
    return slopes.index, np.mean(covered, axis=0), np.mean(errors, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--repeats", type=int, default=200)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Study | Coverage (and bias in sds) |\n|---|---|")
    for name, simulate in STUDIES.items():
        if not arguments.words or any(word in name for word in arguments.words):
            slopes = zip(*coverage(simulate, arguments.repeats), strict=True)
            cells = (f"{term} {share:.1%} ({bias:+.2f})" for term, share, bias in slopes)
            print(f"| {name} | {', '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
