"""Simulated pupils in classes in schools, marked by raters who cross both, for the multilevel tests."""

import numpy as np
import pandas as pd


def pupils(schools=8, classes=3, size=5, raters=4, seed=0):
    rng, rows = np.random.default_rng(seed), schools * classes * size
    school, room = np.divmod(np.arange(rows) // size, classes)
    rater, track, (x, z, noise) = (
        rng.integers(0, raters, rows),
        rng.integers(0, 3, rows),
        rng.normal(size=(3, rows)),
    )
    y = 1 + (2 + rng.normal(0, 0.7, schools)[school]) * x + np.sin(2 * z) + track / 2 + noise / 2
    y += (
        rng.normal(0, 1.5, schools)[school]
        + rng.normal(size=rows)[school * classes + room]
        + rng.normal(size=raters)[rater]
    )
    columns = {"y": y, "x": x, "z": z, "school": school + 1, "room": room + 1, "w": rng.integers(1, 4, rows)}
    return pd.DataFrame(
        {**columns, "rater": [f"r{code}" for code in rater], "track": np.array(["a", "b", "c"])[track]}
    )


def assert_alike(first, second, sds=1e-6):
    """Two summaries, or predictions, agree to so many of their sds."""
    columns = ["mean", "sd", "lower", "upper"]
    gaps = np.abs(first[columns].to_numpy() - second[columns].to_numpy()) / second[["sd"]].to_numpy()
    assert gaps.max() <= sds, pd.DataFrame(gaps, first.index, columns)
