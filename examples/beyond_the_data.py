"""Figure 3.8 of Bishop's Pattern Recognition and Machine Learning, continued past the ends of the data.

Far from its Gaussian bases the textbook's band shrinks to the noise alone, so the model is surest where
it knows least. An `rbf` term gives the same band inside its range, and a wider one beyond it.

Writes beyond_the_data.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import conjugant as cj


def bumps(values):
    """The nine bases by hand, which `regress_arrays` treats as the textbook does."""
    return np.exp(-(((values[:, None] - np.linspace(0, 1, 9)) / 0.125) ** 2) / 2)


rng = np.random.default_rng(5)
x = rng.uniform(0, 1, 25)
t = np.sin(2 * np.pi * x) + rng.normal(0, 0.2, 25)
grid = np.linspace(-0.6, 1.6, 441)
prior = cj.priors.Gaussian.isotropic(weight_precision=2, noise_precision=25)

figure, axes = plt.subplots(4, 2, figsize=(9, 9), sharex=True, sharey=True, layout="constrained")
for row, count in zip(axes, (1, 2, 4, 25), strict=True):
    textbook = cj.regress_arrays(bumps(x[:count]), t[:count], intercept=False, prior=prior)
    ours = cj.regress("t ~ 0 + rbf(x, 9, range=(0, 1))", {"x": x[:count], "t": t[:count]}, prior=prior)
    bands = {
        "Textbook": textbook.predict(bumps(grid), level=0.9),
        "Conjugant": ours.predict({"x": grid}, level=0.9),
    }
    for ax, (name, band) in zip(row, bands.items(), strict=True):
        ax.axvspan(0, 1, color="0.94", label="Range of the bases")
        ax.fill_between(
            grid, band["lower"], band["upper"], color="#0072B2", alpha=0.25, lw=0, label="90% band"
        )
        ax.plot(grid, band["mean"], color="#0072B2", label="Predictive mean")
        ax.plot(grid, np.sin(2 * np.pi * grid), color="#D55E00", linestyle="--", lw=1, label="sin 2πx")
        ax.plot(x[:count], t[:count], "o", color="black", markerfacecolor="white", markersize=4)
        ax.set(xlabel="x", ylabel="t", xlim=(grid[0], grid[-1]))
        ax.set_title(f"{name}, {count} point{'s' * (count > 1)}", loc="left", size=11)
        ax.label_outer()
    far = ", ".join(f"{name} {band['sd'].iloc[-1]:.2f}" for name, band in bands.items())
    print(f"Predictive sd at x = {grid[-1]} after {count} of the points: {far}")

figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
figure.savefig("beyond_the_data.png", dpi=110)
