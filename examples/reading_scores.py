"""Did reading scores rise after a course? 22 children are tested before and after it, and three miss a test.

The question is from chapter 7 of Hoff's "A First Course in Bayesian Statistical Methods". The scores here are
simulated, with a true rise of 6 points.
"""

import numpy as np
import pandas as pd

import conjugant as cj

children = cj.distributions.MultivariateNormal([47, 53], [[180, 150], [150, 240]])
scores = pd.DataFrame(children.rvs(22, rng=3).round(), columns=["pre", "post"])
scores.loc[[4, 11], "post"] = scores.loc[17, "pre"] = np.nan

# The test is designed to have a mean near 50, and scores between 0 and 100.
guess = [[625, 312.5], [312.5, 625]]
prior = cj.priors.SemiconjugateNormal(mean=50, mean_cov=guess, df=4, cov_mean=guess)
fit = cj.mvnormal(scores, prior=prior, rng=0)
print(fit)

rise = fit.estimate("post - pre")
lower, upper = rise.interval()
print(f"\nThe average score rose by {rise.mean():.1f} points (95% interval {lower:.1f} to {upper:.1f}).")
print("That the average rose:  ", fit.prob("post > pre").text())
print("That a new child's will:", fit.prob("post > pre", target="observation", rng=0).text())

print("\nThe missed tests:")
print(fit.predict(scores).round(1))
print("\nThe most unusual child:")
print(fit.mahalanobis(scores).nsmallest(1, "tail_probability").round(3))

fit.plot("means").figure.savefig("reading_scores.png", dpi=150)
