"""Thompson sampling: show each visitor one of three offers, and learn which suits whom while earning."""

import numpy as np

import conjugant as cj

OFFERS = {"discount": (1.0, -0.8), "bundle": (1.2, 0.0), "premium": (0.8, 0.9)}
VISITORS = 2000

rng = np.random.default_rng(0)


def expected_spend(offer, income):
    """The truth, which the learner sees only through noisy purchases."""
    base, slope = OFFERS[offer]
    return base + slope * income


# Listing the levels lets the prior speak for an offer that has never been shown.
formula = f"spend ~ C(offer, levels={list(OFFERS)}) * income"
prior = cj.priors.NormalGamma(mean=0, cov=4, shape=2, rate=2)
learner = cj.regress(formula, {"spend": [], "offer": [], "income": []}, prior=prior).online()

regrets, blind_regrets = [], []
for income in rng.normal(size=VISITORS):
    # Act as if one posterior draw were true: an uncertain offer gets tried, and a poor one dropped.
    coefficients = learner.sample(rng)
    choices = [{"offer": offer, "income": income} for offer in OFFERS]
    choice = max(choices, key=lambda row: learner.features(row) @ coefficients)
    spend = expected_spend(**choice)
    learner.update(choice, spend + rng.normal())

    possible = [expected_spend(**row) for row in choices]
    regrets.append(max(possible) - spend)
    blind_regrets.append(max(possible) - np.mean(possible))

print("Spend lost for each visitor, against knowing the truth")
print(f"  offers at random:   {np.mean(blind_regrets):.3f}")
print(f"  first 200 visitors: {np.mean(regrets[:200]):.3f}")
print(f"  last 200 visitors:  {np.mean(regrets[-200:]):.3f}")
for income in (-1.5, 0.0, 1.5):
    means = {offer: learner.predict({"offer": offer, "income": income})[0] for offer in OFFERS}
    print(f"At an income of {income:+.1f} sds, show the {max(means, key=means.get)}.")
