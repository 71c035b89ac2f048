"""Polls and A/B tests."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import conjugant as cj
from benchmarks.harness import Result, race, whole_process

ANSWERS = ["Bush", "Dukakis", "other", "undecided", "none"]


def job_five_arms():
    from bayesian_testing.experiments import BinaryDataTest

    for visitors, conversions in (
        (1_000, [120, 135, 128, 150, 110]),
        (100_000, [3_000, 3_050, 3_120, 2_980, 3_090]),
    ):
        arms = dict(zip("ABCDE", conversions, strict=True))

        def ours(arms=arms, visitors=visitors):
            tally = {name: {"yes": count, "no": visitors - count} for name, count in arms.items()}
            return cj.ab(tally, value={"yes": 1, "no": 0}).summary()["prob_best"]

        def theirs(arms=arms, visitors=visitors):
            test = BinaryDataTest()
            for name, count in arms.items():
                test.add_variant_data_agg(name, totals=visitors, positives=count, a_prior=1, b_prior=1)
            return [row["prob_being_best"] for row in test.evaluate(seed=0)]

        job = f"Five arms of {visitors:,}, from tallies to the summary"
        yield race(job, ours, {"bayesian-testing": theirs}, 3, 0.03, rounds=9)


def job_largest_of_many():
    rng = np.random.default_rng(0)
    for shape, counts in (("like", rng.poisson(50, 1000)), ("all different", 10**6 + 7 * np.arange(1000))):
        tally = {f"category {at}": int(count) for at, count in enumerate(counts)}

        def draws(counts=counts):
            winners = [rng.dirichlet(counts + 0.004, 2000).argmax(axis=1) for _ in range(50)]
            return np.bincount(np.concatenate(winners), minlength=1000) / 100_000

        job = f"prob_best of 1,000 categories, counts {shape}"
        yield race(
            job, lambda tally=tally: cj.counts(tally).prob_best(), {"100,000 NumPy draws": draws}, 1, 0.15, 2
        )


def _survey(rows):
    rng = np.random.default_rng(0)
    answers = pl.Series(ANSWERS).gather(rng.integers(0, len(ANSWERS), rows))
    return pl.DataFrame({"id": np.arange(rows), "answer": answers, "age": rng.integers(18, 90, rows)})


def job_count_a_file():
    survey = _survey(10_000_000)
    wide = survey.with_columns(
        weight=pl.col("id") / 7, score=pl.col("age") * 1.5, before="answer", town=pl.col("id") % 977
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "survey")
        for shape, write, scan in (
            ("CSV of 1 column", survey.select("answer").write_csv, pl.scan_csv),
            ("CSV of 3 columns", survey.write_csv, pl.scan_csv),
            ("CSV of 7 columns", wide.write_csv, pl.scan_csv),
            ("Parquet", survey.write_parquet, pl.scan_parquet),
        ):
            write(path)
            yield race(
                f"Count a column of 10,000,000 rows, {shape}",
                lambda: cj.counts(path, column="answer").counts,
                {
                    "polars": lambda scan=scan: (
                        scan(path).group_by("answer").len().collect().sort("answer")["len"]
                    )
                },
                1 / 1.3,
                0,
            )


def job_count_in_a_new_process():
    ours = "import sys, conjugant as cj; cj.counts(sys.argv[1], column='answer')"
    theirs = "import sys, polars as pl; pl.scan_csv(sys.argv[1]).group_by('answer').len().collect()"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "survey.csv")
        for rows in (10_000_000, 30_000_000):
            _survey(rows).write_csv(path)
            own, peer = (
                min(whole_process("-c", script, path) for _ in range(3)) for script in (ours, theirs)
            )
            yield Result(f"Count {rows:,} rows of CSV, with start-up", own[0], "polars", peer[0], None)
            yield Result(f"Count {rows:,} rows of CSV, peak memory", own[1], "polars", peer[1], None, "bytes")
