import numpy as np
import pandas as pd
from interface import FitContract

import conjugant as cj


class TestCounts(FitContract):
    plots = ("shares", "intervals", "difference", "update")

    def table(self):
        rng = np.random.default_rng(0)
        # The late rows bring new categories, which changes the default prior.
        answers = [*rng.choice(list("bcd"), 35), *rng.choice(list("abcdef"), 65)]
        arms = [*rng.choice(["old", "new"], 35), *rng.choice(["old", "new", "bold"], 65)]
        stars = [*rng.integers(2, 5, 35), *rng.integers(1, 6, 65)]
        return pd.DataFrame({"answer": answers, "arm": arms, "bought": rng.random(100) < 0.3, "stars": stars})

    def fit(self, data):
        return cj.counts(data, column="answer")


class TestTalliedRows(TestCounts):
    def fit(self, data):
        return cj.counts(data, column="answer", count="stars", prior=cj.priors.Dirichlet(0.5))


class TestGroupedCounts(TestCounts):
    def fit(self, data):
        return cj.counts(data, column="answer", by="arm")


class TestConversions(TestCounts):
    plots = ("arms", "lift", "difference", "update")

    def fit(self, data):
        return cj.ab(data, arm="arm", outcome="bought")


class TestRatings(TestConversions):
    def fit(self, data):
        return cj.ab(data, arm="arm", outcome="stars")


class TestWeightedAnswers(TestCounts):
    def fit(self, data):
        return cj.counts(data, column="answer", by=["arm", "bought"], weights="stars")


class TestRates(TestConversions):
    plots = ("lift", "update")

    def fit(self, data):
        return cj.ab(data, arm="arm", outcome="bought", exposure="stars")


class TestAdjustedSegments(TestConversions):
    plots = ("segments", "difference")

    def fit(self, data):
        return cj.ab(data, arm="arm", outcome="stars", adjust="answer", by="bought")
