"""Many groups: fitted separately, and pooled."""

import sys
import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
import polars as pl

import conjugant as cj
from benchmarks.harness import Result, median_seconds, race, require_agreement

WANTED_SAMPLE = 400


def table(groups, rows, width):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat(np.arange(groups), rows))
    columns = {f"x{each}": rng.standard_normal(len(codes)) for each in range(width)}
    response = rng.normal(1, 1, groups)[codes] + rng.standard_normal(len(codes))
    for values in columns.values():
        response += rng.normal(2, 0.5, groups)[codes] * values
    return {**columns, "y": response, "g": codes}, list(columns)


def absent(*peers):
    missing = [peer for peer in peers if find_spec(peer) is None]
    if missing:
        print(f"Skipped a job, since {' and '.join(missing)} cannot be imported.", file=sys.stderr)
    return missing


def job_separate():
    if absent("polars_ds"):
        return
    import polars_ds

    for groups, rows in ((20_000, 100), (5, 400_000), (100_000, 10)):
        columns, names = table(groups, rows, 5)
        frame = pl.DataFrame(columns)

        def ours(frame=frame, names=names):
            summary = cj.regress(f"y ~ {' + '.join(names)}", frame, by="g").summary()
            return np.roll(summary["mean"].to_numpy().reshape(-1, 6), -1, axis=1)

        def theirs(frame=frame, names=names):
            fits = frame.group_by("g").agg(polars_ds.lin_reg(*names, target="y", add_bias=True))
            return fits.sort("g")["coeffs"].list.to_array(6).to_numpy()

        job = f"{groups:,} groups x {rows:,} rows x 5, with the summary"
        yield race(job, ours, {"polars-ds": theirs}, 2, 1e-8, rounds=3)


def job_predict():
    """A join of each row to its group's coefficients gives the mean, and no interval."""
    columns, names = table(10_000, 100, 4)
    frame = pl.DataFrame(columns)
    fit = cj.regress(f"y ~ {' + '.join(names)}", frame, by="g")
    lines = pl.DataFrame(fit.posterior.mean, schema=["one", *names]).with_columns(g=np.arange(len(fit)))
    mean = pl.col("one") + sum(pl.col(name) * pl.col(f"{name}_right") for name in names)
    peers = {
        "a polars join, mean alone": lambda: frame.join(lines, "g", maintain_order="left").select(mean)["one"]
    }
    yield race(
        "Predict 1,000,000 rows of 10,000 groups", lambda: fit.predict(frame)["mean"], peers, None, 1e-9
    )


def job_pooled():
    """Each side's time to an effective sample of 400 for the population's means, sds and noise.

    Conjugant's is its whole default fit, which must reach that. The peer's leaves out compiling its model,
    and takes only the share of its sampling that 400 needed, after its warm-up.
    """
    if absent("pymc", "nutpie"):
        return
    import arviz
    import nutpie
    import pymc

    frame = pd.DataFrame(table(1000, 50, 1)[0])

    def ours():
        return cj.regress("y ~ x0", frame, by="g", pool=True, noise="shared", rng=0).population()

    seconds, answers = median_seconds({"": ours}, rounds=3)
    population, codes = answers[""], frame["g"].to_numpy()
    if population["ess"].min() < WANTED_SAMPLE:
        raise SystemExit("The pooled fit fell short of its effective sample.")
    with pymc.Model() as model:
        mean = pymc.Normal("mean", 0, 10, shape=2)
        root, _, _ = pymc.LKJCholeskyCov("spread", n=2, eta=1, sd_dist=pymc.HalfNormal.dist(3, shape=2))
        # Centred, which mixes far better than the other form when each group has 50 rows.
        lines = pymc.MvNormal("lines", mean, chol=root, shape=(1000, 2))
        centre = lines[codes, 0] + lines[codes, 1] * frame["x0"].to_numpy()
        pymc.Normal("y", centre, pymc.HalfNormal("noise", 3), observed=frame["y"].to_numpy())
    compiled, start = nutpie.compile_pymc_model(model), time.perf_counter()
    trace = nutpie.sample(compiled, draws=200, chains=2, seed=0, progress_bar=False)
    elapsed, names = time.perf_counter() - start, ["mean", "noise", "spread_stds"]
    found = np.hstack([trace.posterior[name].mean(("chain", "draw")) for name in names])
    require_agreement("Pooled", "nutpie", population["mean"][:5], found, 0.01)
    sample = min(float(arviz.ess(trace, var_names=[name])[name].min()) for name in names)
    warming, drawing = (
        float(each["n_steps"].sum()) for each in (trace.warmup_sample_stats, trace.sample_stats)
    )
    theirs = elapsed * (warming + drawing * WANTED_SAMPLE / sample) / (warming + drawing)
    yield Result(
        "Pooled, 1,000 groups x 50 rows, to an effective sample of 400",
        seconds[""],
        "PyMC with nutpie",
        theirs,
        20,
    )
