"""Price elasticity by store, on simulated sales. Stores with few weeks of data borrow from the rest."""

import numpy as np
import pandas as pd

import conjugant as cj

STORES = 24

rng = np.random.default_rng(2)
names = np.array([f"store {number:02}" for number in range(1, STORES + 1)])
elasticities, sizes = rng.normal(-1.6, 0.35, STORES), rng.normal(5, 0.4, STORES)
store = np.repeat(np.arange(STORES), rng.choice([6, 10, 26, 104], STORES))
price = rng.lognormal(0, 0.15, len(store))
units = np.exp(sizes[store] + elasticities[store] * np.log(price) + rng.normal(0, 0.2, len(store)))
sales = pd.DataFrame({"store": names[store], "price": price, "units": units})

fit = cj.regress("log(units) ~ log(price)", sales, by="store", pool=True, rng=0)
print(fit.population()[["mean", "sd", "lower", "upper"]].round(2), end="\n\n")

for name, each in (("Each store alone", fit.unpooled), ("Pooled", fit)):
    estimates = each.summary().xs("log(price)", level="coefficient")["mean"]
    print(f"{name}: elasticities are off by {np.sqrt(np.mean((estimates - elasticities) ** 2)):.2f}.")

smallest = fit.group_rows.idxmin()
chance = fit[smallest].prob("log(price) < -1")
print(f"From {fit.group_rows[smallest]} weeks, P(a price cut raises revenue in {smallest}) = {chance:.2f}.")

new = fit.predict({"store": ["opening soon"], "price": [0.9]}).iloc[0]
print(
    f"A new store at a price of 0.90 sells {np.exp(new['lower']):.0f} to {np.exp(new['upper']):.0f} a week."
)

fit.plot("groups")[0].figure.savefig("price_elasticity.png", dpi=150)
print("Wrote price_elasticity.png")
