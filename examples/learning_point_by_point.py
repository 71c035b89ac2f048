"""Watch a straight line being learned, as in Figure 3.7 of Bishop's Pattern Recognition and Machine Learning.

Writes learning_point_by_point.png.
"""

import numpy as np

import conjugant as cj

rng = np.random.default_rng(3)
x = rng.uniform(-1, 1, 20)
points = {"x": x, "t": -0.3 + 0.5 * x + rng.normal(0, 0.2, 20)}

prior = cj.priors.Gaussian.isotropic(weight_precision=2, noise_precision=25)
fit = cj.regress("t ~ x", points, prior=prior)
print(fit)

axes = fit.plot("learning", data=points, steps=(0, 1, 2, 20), truth=(-0.3, 0.5), rng=rng)
axes[0, 0].figure.savefig("learning_point_by_point.png", dpi=110)
