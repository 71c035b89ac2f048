"""How often the 95% interval of a mean of y holds the truth under log(y), with the rows and without."""

import numpy as np

import conjugant as cj
from conjugant.errors import unwarned

# Each noise, with the mean of its exponential.
NOISES = {
    "normal, sd 1": (lambda rng, rows: rng.normal(size=rows), np.exp(0.5)),
    "skewed to the left": (lambda rng, rows: -rng.gamma(4, 0.4, rows), 1.4**-4),
    "an exponential y": (lambda rng, rows: np.log(rng.exponential(size=rows)), 1.0),
    "skewed to the right": (lambda rng, rows: rng.gamma(3, 0.35, rows), 0.65**-3),
}


def study(name, rows, repeats):
    (noise, factor), rng, results = NOISES[name], np.random.default_rng(16), []
    table = {"g": np.resize(["a", "b"], rows), "x": rng.normal(size=rows)}
    truth = factor * np.exp(0.4 * table["x"]).mean() * np.array([1, np.expm1(0.5)])
    for _ in range(repeats):
        y = np.exp(0.5 * (table["g"] == "b") + 0.4 * table["x"] + noise(rng, rows))
        fit = cj.regress("log(y) ~ g + x", {**table, "y": y})
        for data in ({**table, "y": y}, table):
            with unwarned():
                answers = [ask("g", data).iloc[0, :4] for ask in (fit.means, fit.contrasts)]
            mean, _, lower, upper = np.transpose(answers)
            results.append([*((lower < truth) & (truth < upper)), mean[0] / truth[0] - 1])
    smeared, normal = np.reshape(results, (repeats, 2, 3)).mean(axis=0)
    texts = [f"means {a:.1%}, differences {b:.1%}, bias {c:+.1%}" for a, b, c in (smeared, normal)]
    print(f"{name}, {rows:,} rows: {texts[0]}; as if normal: {texts[1]} ({repeats} data sets)", flush=True)


if __name__ == "__main__":
    for name in NOISES:
        for rows in (60, 2000):
            study(name, rows, 400)
