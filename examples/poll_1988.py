"""Is A ahead of B? A poll of October 1988 (Gelman et al., Bayesian Data Analysis, section 3.4).

The second poll is made up, to show an update. Writes poll_1988.png to the current folder.
"""

import matplotlib.pyplot as plt

import conjugant as cj

first = cj.counts({"A": 727, "B": 583, "C": 137})
second = first.update({"A": 300, "B": 500, "C": 100})

figure, axes = plt.subplots(2, 2, figsize=(13, 7), sharex="col", layout="constrained")
for fit, kind, (left, right) in zip((first, second), ("shares", "update"), axes, strict=True):
    print(fit, end="\n\n")
    lower, upper = fit.estimate("A - B").interval(0.95)
    print(f"The lead of A over B is between {lower:.1%} and {upper:.1%}, with 95% probability.")
    print(f"P(A > B) = {fit.prob('A > B').text()}", end="\n\n")
    fit.plot(kind, ax=left)
    fit.plot("difference", ax=right, expression="A - B")

for panel in axes[0]:
    panel.tick_params(labelbottom=True)
figure.savefig("poll_1988.png", dpi=120)
print("Wrote poll_1988.png")
