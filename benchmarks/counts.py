"""Polls and A/B tests."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import conjugant as cj
from benchmarks.harness import Result, race, whole_process

ANSWERS = ["Bush", "Dukakis", "other", "undecided", "none"]


def job_conversions():
    from bayesian_testing.experiments import BinaryDataTest

    rng = np.random.default_rng(0)
    for arms, visitors in ((5, 1_000), (3, 10), (300, 2_000)):
        wins = {f"arm {at}": int(count) for at, count in enumerate(rng.binomial(visitors, 0.12, arms))}

        def fit(wins=wins, visitors=visitors):
            tally = {name: {"yes": count, "no": visitors - count} for name, count in wins.items()}
            return cj.ab(tally, value={"yes": 1, "no": 0})

        def ours(fit=fit):
            return fit().summary()["prob_best"]

        # The peer is handed the priors that we work out.
        priors = fit().prior_concentration.tolist()

        def theirs(wins=wins, visitors=visitors, priors=priors):
            test = BinaryDataTest()
            for (name, count), (a, b) in zip(wins.items(), priors, strict=True):
                test.add_variant_data_agg(name, totals=visitors, positives=count, a_prior=a, b_prior=b)
            return [row["prob_being_best"] for row in test.evaluate(seed=0)]

        job = f"{arms} arms of {visitors:,}, tallies to summary"
        yield race(job, ours, {"bayesian-testing": theirs}, 3 if arms == 5 else 2, 0.06)


def job_many_values():
    """The peer takes 20,000 draws unless told otherwise. Where we simulate, we take 100,000."""
    from bayesian_testing.experiments import DiscreteDataTest

    rng = np.random.default_rng(0)
    for noun, values, each, draws in (
        ("ratings", [1, 2, 3, 4, 5], 600, 20_000),
        ("ratings", [1, 2, 3, 4, 5], 10, 20_000),
        ("ratings", [1, 2, 3, 4, 5], 10, 100_000),
        ("prices", np.unique(rng.lognormal(3, 1, 500)).tolist(), 1, 20_000),
    ):
        arms = {name: rng.poisson(each, len(values)).tolist() for name in "ABC"}

        def fit(arms=arms, values=values):
            return cj.ab({name: dict(zip(values, row, strict=True)) for name, row in arms.items()})

        def ours(fit=fit):
            return fit().summary()["prob_best"]

        # The peer takes no concentration of zero.
        priors = np.maximum(fit().prior_concentration, 1e-9).tolist()

        def theirs(arms=arms, values=values, draws=draws, priors=priors):
            test = DiscreteDataTest(values)
            for (name, row), prior in zip(arms.items(), priors, strict=True):
                test.add_variant_data_agg(name, row, prior=prior)
            return [row["prob_being_best"] for row in test.evaluate(draws, seed=0)]

        peer = f"bayesian-testing, {draws:,} draws"
        yield race(
            f"3 arms of {each * len(values):,}, {len(values):,} {noun}",
            ours,
            {peer: theirs},
            2,
            0.03,
            rounds=3,
        )


def job_largest_of_many():
    rng = np.random.default_rng(0)
    for job, counts, draws in (
        ("prob_best, 1,000 categories", 10**6 + 7 * np.arange(1000)[None], 100_000),
        ("prob_best, 1,000 groups of 4", rng.poisson(40, (1000, 4)), 10_000),
    ):
        tally = {at: dict(enumerate(row)) for at, row in enumerate(counts.tolist())}

        def simulated(counts=counts, draws=draws):
            size = counts.shape[1]
            winners = (
                np.concatenate(
                    [rng.dirichlet(row + 4 / size, 5000).argmax(axis=1) for _ in range(draws // 5000)]
                )
                for row in counts
            )
            return np.concatenate([np.bincount(each, minlength=size) for each in winners]) / draws

        peers = {f"{draws:,} NumPy draws": simulated}
        yield race(job, lambda tally=tally: cj.counts(tally).prob_best(), peers, 2, 0.15, 2)


def job_predict():
    from scipy import stats

    counts = np.array([727, 583, 137])
    poll = cj.counts(dict(zip("ABC", counts, strict=True)))
    peer = {
        "scipy.stats": lambda: stats.betabinom.interval(0.95, 1000, counts + 1, counts.sum() + 2 - counts)
    }
    yield race("predict the next 1,000", lambda: poll.predict(1000)[["lower", "upper"]].T, peer, 2, 0)


def _survey(rows):
    rng = np.random.default_rng(0)
    answers = pl.Series(ANSWERS).gather(rng.integers(0, len(ANSWERS), rows))
    return pl.DataFrame({"id": np.arange(rows), "answer": answers, "age": rng.integers(18, 90, rows)})


def _tally(query):
    return query.group_by("answer").len().collect().sort("answer")["len"]


def job_event_log():
    """The peer only sums each user's events."""
    rng, events, users = np.random.default_rng(0), 10_000_000, 1_000_000
    visitors = rng.integers(0, users, events)
    arms = pl.Series(["control", "new"]).gather(rng.integers(0, 2, users)[visitors])
    revenue = np.where(rng.random(events) < 0.05, rng.lognormal(3, 1, events).round(2), 0)
    scattered = rng.integers(0, 2**50, users)
    for kind, names in (
        ("consecutive", pl.Series(np.arange(users))),
        ("scattered", pl.Series(scattered)),
        ("text", pl.Series([f"{number:016x}" for number in scattered.tolist()])),
    ):
        log = pl.DataFrame({"user": names.gather(visitors), "arm": arms, "revenue": revenue})

        def ours(log=log):
            table = cj.ab(log, arm="arm", outcome="revenue", unit="user").summary()
            return table["mean"] @ table["count"]

        def theirs(log=log):
            return log.group_by("user").agg(pl.col("revenue").sum())["revenue"].sum()

        job = f"10,000,000 events of 1,000,000 units, {kind} identifiers"
        yield race(job, ours, {"polars": theirs}, 0.5, 1e-6, rounds=3)


def job_count_a_column():
    survey = _survey(10_000_000)
    frame = survey.to_pandas()
    objects = frame.astype({"answer": object})
    with tempfile.TemporaryDirectory() as folder:
        survey.write_csv(csv := Path(folder, "survey.csv"))
        survey.write_parquet(parquet := Path(folder, "survey.parquet"))
        for form, data, peer in (
            ("CSV", csv, {"polars": lambda: _tally(pl.scan_csv(csv))}),
            ("Parquet", parquet, {"polars": lambda: _tally(pl.scan_parquet(parquet))}),
            ("polars", survey, {"polars": lambda: _tally(survey.lazy())}),
            ("pandas", frame, {"pandas": lambda: frame["answer"].value_counts().sort_index()}),
            ("pandas objects", objects, {"pandas": lambda: objects["answer"].value_counts().sort_index()}),
        ):
            job = f"Count 10,000,000 rows, {form}"
            yield race(job, lambda data=data: cj.counts(data, column="answer").counts, peer, 1 / 1.3, 0)

        ours = "import sys, conjugant as cj; cj.counts(sys.argv[1], column='answer')"
        theirs = "import sys, polars as pl; pl.scan_csv(sys.argv[1]).group_by('answer').len().collect()"
        own, peer = (min(whole_process("-c", script, csv) for _ in range(3)) for script in (ours, theirs))
        yield Result("The CSV, whole process", own[0], "polars", peer[0], None)
        yield Result("The CSV, peak memory", own[1], "polars", peer[1], None, "bytes")
