"""Polls and tests of imputed tables."""

import numpy as np
import pandas as pd
import pytest

import conjugant as cj

RNG = np.random.default_rng(0)
AGE = RNG.normal(size=900)
WHOLE = pd.DataFrame(
    {"age": AGE, "arm": RNG.choice(["control", "new"], 900), "w": RNG.lognormal(0, 0.3, 900)}
)
WHOLE = WHOLE.assign(
    y=10 + AGE + RNG.normal(size=900), vote=np.where(AGE + RNG.normal(size=900) > 0, "A", "B")
)
HOLED = WHOLE.copy()
HOLED.loc[RNG.random(900) < np.where(AGE < 0, 0.6, 0.1), ["y", "vote"]] = None
COPIES = cj.impute(HOLED, m=20, rng=0)
FITS = {
    "poll": lambda data: cj.counts(data, "vote"),
    "weighted": lambda data: cj.counts(data, "vote", by="arm", weights="w"),
    "conversions": lambda data: cj.ab(data, arm="arm", outcome="vote", value={"A": 1, "B": 0}),
    "adjusted": lambda data: cj.ab(data, arm="arm", outcome="y", adjust="age"),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_pooling_follows_rubins_rules(fit):
    singles = [fit(frame).summary() for frame in COPIES]
    means, sds = (np.array([table[name] for table in singles]) for name in ("mean", "sd"))
    total = np.sqrt((sds**2).mean(axis=0) + 1.05 * means.var(axis=0, ddof=1))
    pooled = fit(COPIES)
    table = pooled.summary()
    assert pooled.rows == 900
    assert "Imputations: 20" in repr(pooled)
    np.testing.assert_allclose(table["mean"], means.mean(axis=0), rtol=1e-3)
    np.testing.assert_allclose(table["sd"], total, rtol=0.03)
    np.testing.assert_allclose(pooled.sample(4000, rng=0).std(), total, rtol=0.06)


def test_the_saved_copies_pool_alike_and_take_complete_rows(cli):
    COPIES.save("copies.csv")
    cli("counts", "copies.csv", "--column", "vote", "-o", "poll.cj")
    pd.testing.assert_frame_equal(cj.load("poll.cj").summary(), cj.counts(COPIES, "vote").summary())
    longer = cj.Imputations(pd.concat([frame, WHOLE[:50]], ignore_index=True) for frame in COPIES)
    pd.testing.assert_frame_equal(
        cj.load("poll.cj").update(WHOLE[:50]).summary(), cj.counts(longer, "vote").summary()
    )
    with pytest.raises(cj.MergeError, match="20 and 3"):
        cj.load("poll.cj").update(COPIES[:3])
    with pytest.raises(cj.UndefinedError, match="no evidence"):
        _ = cj.load("poll.cj").log_evidence


def test_imputations_that_left_out_the_arm_are_refused():
    copies = cj.impute(HOLED, m=2, columns=["age", "y"], rng=0)
    with pytest.raises(cj.DataError, match="left out the column 'arm'"):
        cj.ab(copies, arm="arm", outcome="y")
    assert cj.ab(copies.unchecked(), arm="arm", outcome="y").rows == 900
