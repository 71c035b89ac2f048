"""How often tests from events are right: `python -m benchmarks.experiments_coverage [WORD ...]`.

Each study prints a table, from fixed seeds. The words choose among units, segments, plans and imputations.
"""

import sys

import numpy as np
import pandas as pd

import conjugant as cj
from benchmarks.counts_coverage import covers, percent


def heavy_users(spread):
    """Users' visits are lognormal, and each user has a chance of clicking of their own."""

    def draw(rng, gains):
        visits = np.ceil(rng.lognormal(0, spread, len(gains)))
        clicks = rng.binomial(visits.astype(int), rng.beta(2, 8, len(gains)) * np.minimum(gains, 1.3) / 1.3)
        return {"user": np.arange(len(gains)), "y": clicks}, {"unit": "user"}

    return draw


def skewed_revenue(rng, gains):
    spent = np.where(rng.random(len(gains)) < 0.05 * gains, rng.lognormal(3, 1.2, len(gains)).round(), 0)
    return {"user": np.arange(len(gains)), "y": spent}, {"unit": "user"}


def unequal_exposure(rng, gains):
    hours = rng.lognormal(0, 1.2, len(gains))
    crashes = rng.poisson(0.2 * gains * hours * rng.gamma(2, 0.5, len(gains)))
    return {"y": crashes, "hours": hours}, {"exposure": "hours"}


def covariates(rng, gains):
    """Spending follows a habit, which the month before shows for all but a fifth of the users."""
    habits, countries = (
        rng.lognormal(0, 1, len(gains)),
        rng.choice(5, len(gains), p=[0.6, 0.2, 0.1, 0.09, 0.01]),
    )
    before, during = (rng.poisson(2 * habits * gain) * rng.gamma(4, 5, len(gains)) for gain in (1, gains))
    before[rng.random(len(gains)) < 0.2] = np.nan
    columns = {"y": during * (1 + countries / 4), "before": before, "country": pd.Categorical(countries)}
    return columns, {"adjust": ["before", "country"]}


def adjusted_rate(rng, gains):
    habits, hours = rng.gamma(2, 0.5, len(gains)), rng.lognormal(0, 0.8, len(gains))
    columns = {"y": rng.poisson(gains * habits * hours), "hours": hours, "before": rng.poisson(5 * habits)}
    return columns, {"exposure": "hours", "adjust": "before"}


SETTINGS = {
    "Heavy users (log sd 1.2)": heavy_users(1.2),
    "Very heavy users (log sd 2)": heavy_users(2),
    "Skewed revenue": skewed_revenue,
    "Unequal exposure": unequal_exposure,
    "Covariates": covariates,
    "A rate with a covariate": adjusted_rate,
}


def units(repeats=1000):
    print("| Setting | Units | A/A: the control wins | A/A: the other wins | A lift of 30% covered |")
    for name, draw in SETTINGS.items():
        for sizes in ([5000, 5000], [9700, 300]):
            rng, arms, rows = np.random.default_rng(0), np.repeat([0, 1], sizes), {0: [], 0.3: []}
            for lift, results in rows.items():
                for _ in range(repeats):
                    columns, options = draw(rng, 1 + lift * arms)
                    test = cj.ab(columns | {"arm": arms}, arm="arm", outcome="y", **options)
                    results.append(test.summary().iloc[1] if lift else test.winner())
            print(
                f"| {name} | {sizes[0]:,} and {sizes[1]:,} | {percent([won == '0' for won in rows[0]])} "
                f"| {percent([won == '1' for won in rows[0]])} "
                f"| {percent([covers(row, 0.3, 'lift_') for row in rows[0.3]])} |",
                flush=True,
            )


def segments(repeats=400, size=20_000, count=20):
    print("| Outcome | Share | Segments' lifts | Some segment wins, pooled | Unpooled | Lifts covered |")
    shares = 1 / np.arange(1, count + 1)
    truths = {
        "none": lambda rng: np.zeros(count),
        "log sd 0.2": lambda rng: np.expm1(rng.normal(0, 0.2, count)),
        "+100% in the third": lambda rng: 1.0 * (np.arange(count) == 2),
    }
    for outcome, share in (("conversion", 0.5), ("revenue", 0.5), ("revenue", 0.03)):
        for name, draw_lifts in truths.items():
            rng, pooled, unpooled, covered = np.random.default_rng(0), [], [], []
            for _ in range(repeats):
                lifts, arms = draw_lifts(rng), rng.random(size) < share
                places = rng.choice(count, size, p=shares / shares.sum())
                bought = rng.random(size) < (0.02 + 0.004 * places) * (1 + arms * lifts[places])
                y = bought * (rng.lognormal(3, 1, size).round(-1) + 1 if outcome == "revenue" else 1)
                rows = {"arm": arms, "y": y, "segment": places}
                table = cj.ab(rows, arm="arm", outcome="y", by="segment").segments()
                lifts = lifts[table.index.get_level_values("segment").astype(int)]
                pooled.append((table["prob_better"] >= 0.975).any())
                covered += list((table["lift_lower"] <= lifts) & (lifts <= table["lift_upper"]))
                cells = pd.DataFrame(rows).groupby(["arm", "segment"])["y"].agg(["mean", "sem"])
                gaps, errors = (
                    cells["mean"][True] - cells["mean"][False],
                    np.hypot(*cells["sem"].unstack().values),
                )
                unpooled.append((gaps > 1.96 * errors).any())
            print(
                f"| {outcome} | {share:.0%} | {name} | {percent(pooled)} | {percent(unpooled)} "
                f"| {percent(covered)} |",
                flush=True,
            )


def plans(repeats=1000):
    """The rest of each test is drawn from its posterior, and the whole is fitted afresh."""
    print("| Test so far | More an arm | plan | Simulated |")
    prices = {0: 0, 10: 10, 30: 30, 200: 200}
    for name, table, values, more in (
        ("120 and 135 of 1,000", [[880, 120], [865, 135]], {0: 0, 1: 1}, 3000),
        ("4 and 8 of 2,000", [[1996, 4], [1992, 8]], {0: 0, 1: 1}, 4000),
        ("97 of 9,700 and 5 of 300", [[9603, 97], [295, 5]], {0: 0, 1: 1}, 1000),
        ("50, 58 and 61 of 500", [[450, 50], [442, 58], [439, 61]], {0: 0, 1: 1}, 5000),
        ("Revenue, 3,000 an arm", [[2850, 100, 45, 5], [2835, 105, 53, 7]], prices, 10_000),
    ):

        def fit(counts, values=values):
            return cj.ab({arm: dict(zip(values, row, strict=True)) for arm, row in enumerate(counts)})

        rng, test = np.random.default_rng(0), fit(table)
        ends = (
            np.add(table, [rng.multinomial(more, rng.dirichlet(row)) for row in test.posterior.concentration])
            for _ in range(repeats)
        )
        settled = [fit(counts).winner() is not None for counts in ends]
        print(f"| {name} | {more:,} | {test.plan(more):.1%} | {percent(settled)} |", flush=True)


def imputations(repeats=150, size=600):
    """A third of the answers are missing, more often among the young."""
    covered = []
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        age, arms = rng.normal(size=size), rng.random(size) < 0.5
        is_known = rng.random(size) < np.where(age < 0, 0.45, 0.9)
        scores = 10 + age + arms + rng.normal(size=size)
        votes = np.where(age + rng.normal(size=size) > 0, "A", "B")
        rows = pd.DataFrame({"age": age, "arm": arms, "y": scores, "vote": votes})
        rows.loc[~is_known, ["y", "vote"]] = None
        copies = cj.impute(rows, m=10, rng=seed)
        tests = (cj.ab(copies, arm="arm", outcome="y", adjust=names) for names in (None, "age"))
        share = cj.counts(copies, "vote").summary().loc["A"]
        covered.append(
            [covers(share, 0.5), *(covers(test.summary().iloc[1], 0.1, "lift_") for test in tests)]
        )
    print("| A share covered | A lift | An adjusted lift |")
    print(f"| {' | '.join(map(percent, np.transpose(covered)))} |")


if __name__ == "__main__":
    for study in (units, segments, plans, imputations):
        if not sys.argv[1:] or study.__name__ in sys.argv[1:]:
            study()
