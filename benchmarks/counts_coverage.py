"""How often the defaults of polls and tests are right: `python -m benchmarks.counts_coverage [WORD ...]`.

Each study prints a table, from fixed seeds. The words choose among conversions, values and weights.
"""

import sys
from functools import cache

import numpy as np

import conjugant as cj

LARGE, SMALL = 97_000, 3_000


def percent(truths):
    return f"{100 * np.mean(truths):.1f}%"


def covers(row, truth, prefix=""):
    return row[f"{prefix}lower"] <= truth <= row[f"{prefix}upper"]


@cache
def small_arm(large_successes, small_successes):
    """The small arm's row of the summary, with its posterior median."""
    test = cj.ab(
        {
            "control": {"yes": large_successes, "no": LARGE - large_successes},
            "small": {"yes": small_successes, "no": SMALL - small_successes},
        }
    )
    return {**test.summary().loc["small"], "median": test.estimate("small").median()}


def conversions(repeats=40_000):
    print(
        "| Expected successes in the small arm | Its rate over the control's | Mean median over the truth "
        "| P(best) > 0.95 | P(best) < 0.05 | Rate covered | Lift covered |"
    )
    for expected, ratio in [(0.5, 1), (1, 1), (2, 1), (5, 1), (20, 1), (2, 4), (4, 4), (20, 4)]:
        rng, rate = np.random.default_rng(0), expected / SMALL
        successes = rng.binomial([LARGE, SMALL], [rate / ratio, rate], (repeats, 2))
        rows = [small_arm(*pair) for pair in successes.tolist()]
        chances = np.array([row["prob_best"] for row in rows])
        print(
            f"| {expected} | {ratio} | {np.mean([row['median'] for row in rows]) / rate:.3f} "
            f"| {percent(chances > 0.95)} | {percent(chances < 0.05)} "
            f"| {percent([covers(row, rate) for row in rows])} "
            f"| {percent([covers(row, ratio - 1, 'lift_') for row in rows])} |"
        )


def revenue(rng, visitors, rate=0.02, spend=1.0):
    """A few visitors buy, and spend a lognormal amount whose mean is 50 times `spend`."""
    amounts = (50 * spend * rng.lognormal(-0.5, 1, visitors)).round(2)
    return np.where(rng.random(visitors) < rate, amounts, 0.0)


# For each setting: the control's outcomes, the other arm's, and the other arm's true mean.
VALUES = {
    "Revenue, 19,000 and 1,000 alike": (lambda rng: revenue(rng, 19_000), lambda rng: revenue(rng, 1000), 1),
    "The small arm has twice the buyers": (
        lambda rng: revenue(rng, 19_000),
        lambda rng: revenue(rng, 1000, rate=0.04),
        2,
    ),
    "Its buyers spend twice as much": (
        lambda rng: revenue(rng, 19_000),
        lambda rng: revenue(rng, 1000, spend=2),
        2,
    ),
    "Poisson(3) beside Poisson(15), 12 rows": (
        lambda rng: rng.poisson(15, 12),
        lambda rng: rng.poisson(3, 12),
        3,
    ),
    "Ratings, 970 and 30 alike": (
        lambda rng: rng.choice([1, 2, 3, 4, 5], 970, p=[0.08, 0.02, 0.05, 0.15, 0.7]),
        lambda rng: rng.choice([1, 2, 3, 4, 5], 30, p=[0.08, 0.02, 0.05, 0.15, 0.7]),
        4.37,
    ),
}


def values(repeats=600):
    print("| Setting | P(best) > ½ | Named the winner | Mean over the truth | Covered |")
    for name, (draw_control, draw_other, truth) in VALUES.items():
        rng, results = np.random.default_rng(0), []
        for _ in range(repeats):
            control, other = draw_control(rng), draw_other(rng)
            rows = {"arm": np.repeat([0, 1], [len(control), len(other)]), "y": np.append(control, other)}
            results.append(cj.ab(rows, arm="arm", outcome="y").summary().iloc[1])
        chances = np.array([row["prob_best"] for row in results])
        print(
            f"| {name} | {percent(chances > 0.5)} | {percent(chances >= 0.975)} "
            f"| {np.mean([row['mean'] for row in results]) / truth:.3f} "
            f"| {percent([covers(row, truth) for row in results])} |"
        )


def unrelated(spread, shares):
    """Polls whose lognormal weights say nothing about the answers."""
    return lambda rng, size: (
        rng.choice(len(shares), size, p=shares),
        rng.lognormal(7, spread, size),
        shares,
    )


def undersampled(factor, inside, outside):
    """Polls that reach 30% of people, whose shares are `inside`, `factor` times too seldom."""

    def draw(rng, size):
        is_inside = rng.random(size) < 0.3 / (0.3 + 0.7 * factor)
        answers = np.where(
            is_inside, *(rng.choice(len(inside), size, p=shares) for shares in (inside, outside))
        )
        weights = np.where(is_inside, factor, 1) * rng.lognormal(0, 0.3, size)
        return answers, weights, 0.3 * np.array(inside) + 0.7 * np.array(outside)

    return draw


POLLS = {
    "Mild weights (log sd 0.3), a tie": unrelated(0.3, [0.5, 0.5]),
    "Log sd 0.8, a share of 10%": unrelated(0.8, [0.1, 0.5, 0.4]),
    "Extreme weights (log sd 2), a tie": unrelated(2, [0.5, 0.5]),
    "Log sd 2, a share of 20%": unrelated(2, [0.2, 0.4, 0.3, 0.1]),
    "Log sd 3, a tie": unrelated(3, [0.5, 0.5]),
    "Log sd 3, a share of 20%": unrelated(3, [0.2, 0.4, 0.3, 0.1]),
    "A group with 3 times the weight, 60% against 40%": undersampled(3, [0.6, 0.4], [0.4, 0.6]),
    "10 times the weight, 60% against 40%": undersampled(10, [0.6, 0.4], [0.4, 0.6]),
    "5 times the weight, 40% against 2%": undersampled(5, [0.4, 0.6], [0.02, 0.98]),
    "The same, with three answers": undersampled(5, [0.4, 0.3, 0.3], [0.02, 0.49, 0.49]),
    "5 times the weight, 9% against 0.4%": undersampled(5, [0.09, 0.455, 0.455], [0.004, 0.498, 0.498]),
    "5 times the weight, 2% against 30%": undersampled(5, [0.02, 0.98], [0.3, 0.7]),
}


def weights(repeats=4000, size=500):
    """All the polls of a setting are fitted at once, as groups."""
    print("| Setting | Median effective size | Each answer covered | Under Kish's size alone |")
    for name, draw in POLLS.items():
        answers, row_weights, truth = draw(np.random.default_rng(0), repeats * size)
        polls = np.repeat(np.arange(repeats), size)
        fit = cj.counts({"answer": answers, "poll": polls}, "answer", by="poll", weights=row_weights)
        by_poll = row_weights.reshape(repeats, size)
        scaled = (by_poll * (by_poll.sum(axis=1) / (by_poll**2).sum(axis=1))[:, None]).ravel()
        sums = {at: np.bincount(polls, scaled * (answers == at)) for at in range(answers.max() + 1)}
        kish = cj.counts({poll: {at: sums[at][poll] for at in sums} for poll in range(repeats)})
        coverages = []
        for poll in (fit, kish):
            lower, upper = (poll.summary()[end].unstack().to_numpy() for end in ("lower", "upper"))
            coverages.append(", ".join(map(percent, ((lower <= truth) & (truth <= upper)).T)))
        print(f"| {name} | {fit.effective_size.median():.0f} | {' | '.join(coverages)} |")


if __name__ == "__main__":
    for study in (conversions, values, weights):
        if not sys.argv[1:] or study.__name__ in sys.argv[1:]:
            study()
