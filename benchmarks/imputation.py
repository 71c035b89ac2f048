"""Imputing mixed tables: a race with scikit-learn, and seeded studies of coverage.

`python -m benchmarks.imputation [--repeats N] [WORD ...]` runs the studies whose names hold a word.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy import special

import conjugant as cj
from benchmarks.harness import Result, median_seconds


def job_five_mixed_imputations():
    """Six numbers, two booleans and two factors, each with 15% of its cells missing."""
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    frame, full = mixed_table(100_000)
    seconds, tables = median_seconds({"": lambda: list(cj.impute(frame, 5, rng=0))}, 3)
    # The peer takes numbers only, so it gets each level's code. It is slow enough to run once.
    coded = frame.apply(lambda column: column.astype("category").cat.codes.where(column.notna()))
    coded.iloc[:, :6] = frame.iloc[:, :6] * 1.0
    start = time.perf_counter()
    imputers = (IterativeImputer(sample_posterior=True, random_state=seed) for seed in range(5))
    theirs = [imputer.fit_transform(coded)[:, :6] for imputer in imputers]
    peer_seconds = time.perf_counter() - start
    holes = frame.iloc[:, :6].isna().to_numpy()
    ours, theirs = (
        np.sqrt(np.mean((np.mean(copies, axis=0) - full[:, :6])[holes] ** 2))
        for copies in ([table.iloc[:, :6].to_numpy() for table in tables[""]], theirs)
    )
    if not ours <= 1.02 * theirs:
        raise SystemExit(
            f"The error on held-out cells is {ours:.4f}, and IterativeImputer's is {theirs:.4f}."
        )
    job = "Five imputations, 100,000 x 10 mixed"
    yield Result(job, seconds[""], "IterativeImputer, five times", peer_seconds, 10)


def mixed_table(rows):
    """A table with holes, and the correlated normals (rows, 10) that it was cut from."""
    rng = np.random.default_rng(0)
    correlation = 0.6 ** np.abs(np.subtract.outer(range(10), range(10)))
    full = rng.multivariate_normal(np.zeros(10), correlation, rows)[:, [0, 2, 4, 6, 8, 9, 1, 5, 3, 7]]
    frame = pd.DataFrame(full[:, :6]).add_prefix("x")
    frame["member"], frame["smoker"] = (
        pd.array(full[:, at] > cut, "boolean") for at, cut in ((6, 0), (7, 1))
    )
    frame["plan"] = np.array(["basic", "plus", "pro"])[np.digitize(full[:, 8], [-0.3, 0.8])]
    frame["region"] = np.array(["north", "east", "south", "west"])[np.digitize(full[:, 9], [-0.7, 0, 0.7])]
    return frame.mask(rng.random(frame.shape) < 0.15), full


def people(rng, rows, shares=(0.4, 0.35, 0.25), shape=lambda x: x):
    """A factor g, a boolean b and numbers x and z, all related. `shape` bends x, which is normal at first."""
    level, z = rng.choice(len(shares), rows, p=shares), rng.normal(size=rows)
    x = shape(0.5 * z + 0.5 * (level == 1) + 0.8 * rng.normal(size=rows))
    b = rng.random(rows) < special.expit(0.6 * z - 0.7 * (level == 2))
    return pd.DataFrame({"g": [f"g{code:02}" for code in level], "b": pd.array(b, "boolean"), "x": x, "z": z})


def with_response(rng, table, term=lambda x: x, noise=None):
    effects = 2.0 * (table.g == "g01") - 1.0 * (table.g == "g02") + 1.0 * table.b.astype(float)
    noise = rng.normal(size=len(table)) if noise is None else noise
    return table.assign(y=1 + effects + term(table.x) + 0.5 * table.z + noise)


def at_random(rng, table, columns="gbxy", cause="z"):
    """A quarter of these columns' cells go missing, more often where the complete column `cause` is large."""
    chance = 0.05 + 0.4 * table[cause].rank(pct=True)
    return table.assign(**{name: table[name].mask(rng.random(len(table)) < chance) for name in columns})


def study(rows=400, term="x", bend=lambda x: x, columns="gbxy", cause="z", **options):
    def simulate(rng):
        table = with_response(rng, people(rng, rows, **options), bend)
        return at_random(rng, table, columns, cause), f"y ~ g + b + {term} + z", term

    return simulate


def beyond(rng):
    """The response is missing wherever z is in its top quarter."""
    table = with_response(rng, people(rng, 400))
    return table.assign(y=table.y.mask(table.z > 0.67)), "y ~ g + b + x + z", "x"


def skewed_noise(rng):
    table = with_response(rng, people(rng, 400), noise=rng.exponential(size=400) - 1)
    return at_random(rng, table), "y ~ g + b + x + z", "x"


def logged_response(rng):
    table = with_response(rng, people(rng, 400))
    return at_random(rng, table.assign(y=np.exp(table.y / 2))), "I(2 * log(y)) ~ g + b + x + z", "x"


STUDIES = {
    "plain": study(),
    "large": study(5000),
    "predictors, by the response": study(columns="gbx", cause="y"),
    "beyond the observed rows": beyond,
    "skewed predictor": study(shape=np.exp),
    "skewed predictor, by the response": study(shape=np.exp, columns="x", cause="y"),
    "skewed predictor, logged": study(shape=np.exp, term="log(x)", bend=np.log),
    "skewed response, logged": logged_response,
    "skewed noise": skewed_noise,
    "tied predictor": study(shape=lambda x: np.clip(np.round(x + 3), 1, 5)),
    "zero-inflated predictor": study(shape=lambda x: np.where(x > 0.3, np.exp(x), 0.0)),
    "rare level": study(shares=(0.57, 0.4, 0.03)),
    "thirty levels": study(1500, shares=np.full(30, 1 / 30)),
    "tiny": study(40),
}


def coverage(simulate, repeats, m=10):
    """For five coefficients: the share of 95% intervals that cover, and the mean error in reported sds."""
    covered, errors = [], []
    for seed in range(repeats):
        table, formula, term = simulate(np.random.default_rng(seed))
        truth = pd.Series({"g[g01]": 2, "g[g02]": -1, "b": 1, term: 1, "z": 0.5})
        fitted = cj.regress(formula, cj.impute(table, m, rng=seed)).summary().reindex(truth.index)
        covered.append((fitted["lower"] < truth) & (truth < fitted["upper"]))
        errors.append((fitted["mean"] - truth) / fitted["sd"])
    return np.mean(covered, axis=0), np.nanmean(errors, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--repeats", type=int, default=500)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "Coverage (and bias in sds)\n\n| Study | Level | Rarer level | Boolean | Number | Complete number |"
    )
    print("|---|---|---|---|---|---|")
    for name, simulate in STUDIES.items():
        if not arguments.words or any(word in name for word in arguments.words):
            cells = (
                f"{share:.1%} ({bias:+.2f})"
                for share, bias in zip(*coverage(simulate, arguments.repeats), strict=True)
            )
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
