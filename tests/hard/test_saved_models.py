"""Model files saved by earlier versions open, and answer as they did. `add_saved_models.py` adds them."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hard.kinds import KINDS, answers

import conjugant as cj
from conjugant.families import FAMILIES
from conjugant.regression.terms.bases import BASES
from conjugant.support.storage import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved"
# Another version may draw other numbers from the same seed.
SAMPLED = (
    "hierarchical",
    "multilevel",
    "normal-holes",
    "normal-shrinkage",
    "normal-semiconjugate",
    "ab-values",
    "ab-units",
)


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.cj")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_saved_model_answers_as_it_did(path):
    expected, found = json.loads(path.with_suffix(".json").read_text()), answers(cj.load(path))
    for name in ("summary", "predictions", "updated"):
        then, now = np.array(expected.pop(name)), np.array(found.pop(name))
        width = then[:, 3:] - then[:, 2:3]
        if path.stem.startswith(SAMPLED):
            # In widths of the interval. Draws tell little of the sd, where tails are heavy.
            assert (abs(now - then)[:, [0, 2, 3]] <= width * [0.05, 0.2, 0.2]).all(), name
        else:
            assert np.isclose(now, then, rtol=1e-9, atol=1e-6 * np.nan_to_num(width), equal_nan=True).all(), (
                name
            )
    assert found == expected


def test_every_class_prior_and_basis_has_a_saved_model():
    paths = [FOLDER / f"format-{FORMAT_VERSION}" / f"{kind}.cj" for kind in KINDS]
    fits = list(map(cj.load, paths))
    assert {type(fit) for fit in fits} == set(FAMILIES)
    assert {type(fit.prior) for fit in fits} == set(cj.priors.Prior.kinds.values())
    records = "".join(zipfile.Path(path, "model.json").read_text() for path in paths)
    assert all(f"{basis}(" in records for basis in BASES)
