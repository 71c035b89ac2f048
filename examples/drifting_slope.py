"""Track a slope that drifts. Forgetting follows it; remembering everything grows sure of a stale answer."""

import matplotlib.pyplot as plt
import numpy as np

import conjugant as cj

ROWS = 1500

rng = np.random.default_rng(1)
slopes = 1 + np.sin(np.linspace(0, 1.5 * np.pi, ROWS))
x = rng.normal(size=ROWS)
y = slopes * x + rng.normal(0, 0.5, ROWS)

prior = cj.priors.NormalGamma(mean=0, cov=10, shape=2, rate=1)
start = cj.regress_arrays(np.empty((0, 1)), [], intercept=False, prior=prior)

figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
for half_life, name in ((None, "no forgetting"), (30, "half-life of 30 rows")):
    learner, estimates = start.online(half_life), []
    for row in range(ROWS):
        learner.update([x[row]], y[row])
        # With no intercept, the mean at x = 1 is the slope.
        estimates.append(learner.predict([1.0], target="mean"))
    mean, sd = np.transpose(estimates)
    ax.plot(mean, label=name, linewidth=1)
    ax.fill_between(range(ROWS), mean - 2 * sd, mean + 2 * sd, alpha=0.25, linewidth=0)
    error, inside = np.sqrt(np.mean((mean - slopes) ** 2)), np.mean(abs(mean - slopes) < 2 * sd)
    print(f"With {name}: off by {error:.2f}, and within two sds of the truth {inside:.0%} of the time.")

ax.plot(slopes, "k--", label="true slope", linewidth=1)
ax.set(xlabel="Row", ylabel="Slope, with two sds each way", ylim=(-0.5, 2.6))
ax.legend(frameon=False)
figure.savefig("drifting_slope.png", dpi=150)
print("Wrote drifting_slope.png")
