import numpy as np
import pandas as pd
from interface import FitContract

import conjugant as cj


class TestReference(FitContract):
    prior = None
    plots = ("coefficients", "curve", "prior")

    def table(self):
        rng = np.random.default_rng(0)
        x, z, group = rng.uniform(0, 10, 80), rng.normal(size=80), rng.choice(["a", "b", "c"], 80)
        return pd.DataFrame({"x": x, "z": z, "group": group, "y": np.sin(x) + z + rng.normal(size=80)})

    def fit(self, data):
        return cj.regress("y ~ spline(x, 4, range=(0, 10)) + z * group", data, prior=self.prior)


class TestGaussian(TestReference):
    prior = cj.priors.Gaussian.isotropic(0.5, 2.0)


class TestNormalGamma(TestReference):
    prior = cj.priors.NormalGamma(0.5, 4.0, 2.0, 3.0)


class TestShrinkage(TestReference):
    prior = cj.priors.Shrinkage()
    tolerance = 1e-7


class TestZellnerSiow(TestShrinkage):
    prior = cj.priors.ZellnerSiow()


class TestHyperG(TestShrinkage):
    prior = cj.priors.HyperG()


class TestGPrior(TestReference):
    prior = cj.priors.GPrior()


class TestSemiconjugate(TestShrinkage):
    prior = cj.priors.Semiconjugate(0.5, 4.0, 2.0, 3.0)


class TestSomeBeliefs(TestShrinkage):
    prior = cj.priors.Semiconjugate.on({"z": (1, 0.5)})
