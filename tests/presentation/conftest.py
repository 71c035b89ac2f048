import warnings

import numpy as np
import pandas as pd
import pytest

import conjugant as cj

MEASURES = ["bill_length_mm", "flipper_length_mm", "body_mass_g"]
FORMULA = "body_mass_g ~ flipper_length_mm + species"


def _holed(frame):
    return frame[MEASURES].mask(np.random.default_rng(0).random((len(frame), 3)) < 0.1).dropna(how="all")


def _imputed(frame):
    completed = cj.mvnormal(_holed(frame), rng=0).impute(_holed(frame), m=3, rng=0)
    return cj.regress("body_mass_g ~ flipper_length_mm", completed), frame


def _arrays(frame):
    data = frame[MEASURES[:2]].to_numpy(), frame["body_mass_g"].to_numpy()
    return cj.regress_arrays(*data), data


CASES = {
    "regression": lambda frame: (cj.regress(FORMULA, frame), frame),
    "arrays": _arrays,
    "imputations": _imputed,
    "groups": lambda frame: (cj.regress("body_mass_g ~ sex", frame, by="species"), frame),
    "pooled": lambda frame: (cj.regress("body_mass_g ~ sex", frame, by="species", pool=True, rng=0), frame),
    "normal": lambda frame: (cj.mvnormal(frame, columns=MEASURES), frame),
    "sampled normal": lambda frame: (cj.mvnormal(_holed(frame), rng=0), _holed(frame)),
    "counts": lambda frame: (cj.counts(frame, "species"), frame),
    "grouped counts": lambda frame: (cj.counts(frame, "sex", by="island"), frame),
    "ab": lambda frame: (cj.ab(frame, arm="island", outcome="sex", value={"male": 1, "female": 0}), frame),
}


@pytest.fixture(scope="session")
def birds(penguins):
    return pd.read_csv(penguins).dropna().iloc[::2].reset_index(drop=True)


@pytest.fixture(scope="session", params=CASES)
def case(request, birds):
    """A fit of each kind, and its data."""
    return CASES[request.param](birds)


@pytest.fixture(scope="session")
def az():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.23 announces version 1 on import.
        return pytest.importorskip("arviz")
