"""How often `check` finds fault with a true model, and how often it names a planted one."""

from collections import Counter

import numpy as np
import pandas as pd
from scipy import signal

import conjugant as cj
from conjugant.errors import unwarned


def make_table(rng, rows):
    """Predictors that are skewed, tied and rare, in 30 unequal firms, beside columns that mean nothing."""
    firm = (rng.random(rows) ** 2 * 30).astype(int)
    return pd.DataFrame(
        {
            "x": rng.uniform(0, 10, rows),
            "z": rng.normal(size=rows),
            "income": rng.lognormal(0, 1, rows),
            "dose": rng.integers(0, 10, rows),
            "rare": rng.permutation(np.arange(rows) < max(rows // 20, 3)),
            "g": rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1]),
            "firm": firm,
            "size": rng.normal(size=30)[firm],
            "pair": rng.permutation(rows) // 2,
            "year": rng.integers(12, size=rows),
            "noise": rng.normal(size=rows),
        }
    )


TRUE_MODELS = [
    "x + z + g",
    "income + dose + rare",
    "size + x",
    "x * g + spline(z, 4)",
    "x + C(firm) + C(year)",
    "1",
]
# Each fault has its formula, its kind, and what it adds to a response of x + z.
FAULTS = {
    "firms share noise": ("x + z + size", "groups", lambda d, rng: rng.normal(0, 0.5, 30)[d.firm] + d.noise),
    "slopes differ by firm": (
        "x + z + C(firm)",
        "groups",
        lambda d, rng: rng.normal(0, 0.5, 30)[d.firm] * d.z + d.noise,
    ),
    "series within firms": (
        "x + z + late + C(firm)",
        "groups",
        lambda d, rng: rng.normal(0, 0.5, (30, 12)).cumsum(axis=1)[d.firm, d.year] + d.noise / 2,
    ),
    "a series": ("x + z + time", "serial", lambda d, rng: signal.lfilter([1], [1, -0.45], d.noise)),
    "a loud rare group": ("x + z + rare", "spread", lambda d, rng: d.noise * np.where(d.rare, 2.5, 1)),
    "noise grows with income": ("x + z + income", "spread", lambda d, rng: d.noise * (1 + d.income / 2)),
    "a bend": ("x + z", "curve", lambda d, rng: 0.05 * (d.x - 5) ** 2 + d.noise),
    "a logarithm": ("x + z + income", "curve", lambda d, rng: 0.7 * np.log(d.income) + d.noise),
    "a product": ("x + z", "interaction", lambda d, rng: 0.12 * d.x * d.z + d.noise),
    "slopes differ by level": ("x + z + g", "interaction", lambda d, rng: 0.8 * d.z * (d.g == "b") + d.noise),
    "a far row off the line": ("x + z + far", "influence", lambda d, rng: d.noise + 10 * (d.index == 7)),
}


def kinds_found(terms, table):
    with unwarned():
        return {fault.kind for fault in cj.regress(f"y ~ {terms}", table).check(table).faults}


def false_alarms(rows, repeats):
    for terms in TRUE_MODELS if rows > 100 else TRUE_MODELS[:3]:
        rng, kinds = np.random.default_rng(rows), Counter()
        for _ in range(repeats):
            table = make_table(rng, rows)
            table["y"] = table.pop("noise") + (table["x"] if terms.startswith("x") else 0)
            found = kinds_found(terms, table)
            kinds.update([*found, "any"] if found else [])
        print(
            f"True model {terms}, {rows} rows: {kinds.pop('any', 0) / repeats:.1%} with a finding",
            dict(kinds),
        )


def coverage(fit, table, kind):
    """Whether the 95% intervals hold the rows' true means where the curve is wrong, or else each slope."""
    if kind in ("curve", "interaction"):
        means, truth = fit.predict(table, target="mean"), table["y"] - table["noise"]
        return [np.mean((means["lower"] < truth) & (truth < means["upper"]))]
    slopes = fit.summary().iloc[1:4]
    truth = slopes.index.isin(["x", "z"])
    return (
        (slopes["lower"] < truth) & (truth < slopes["upper"]) | slopes.index.str.startswith("C(")
    ).tolist()


def planted(rows, repeats):
    for name, (terms, kind, added) in FAULTS.items():
        rng, kinds, covered = np.random.default_rng(1), Counter(), []
        for _ in range(repeats):
            table = make_table(rng, rows)
            table["late"] = (table["year"] >= 6) & (table["firm"] % 2 == 0)
            table["far"] = rng.normal(size=rows) + 20 * (table.index == 7)
            table["time"] = np.arange(rows)
            table["y"] = table["x"] + table["z"] + added(table, rng)
            found = kinds_found(terms, table.drop(columns="noise"))
            kinds.update([*found, "any"] if found else [])
            covered.append(coverage(cj.regress(f"y ~ {terms}", table), table, kind))
        shares = (
            f"{kinds.pop('any', 0) / repeats:.0%} with a finding, {kinds.pop(kind, 0) / repeats:.0%} named"
        )
        print(f"Planted {name}: covers {np.mean(covered, axis=0).min():.0%}, {shares}; besides", dict(kinds))


if __name__ == "__main__":
    planted(400, 100)
    for size, repeats in [(40, 300), (400, 200), (4000, 100)]:
        false_alarms(size, repeats)
