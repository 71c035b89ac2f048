"""The model families, and opening a saved fit of any of them."""

import os

from conjugant import priors
from conjugant.errors import ModelFileError
from conjugant.fit import Fit, Provenance
from conjugant.multinomial import ABFit, CountsFit, GroupedCountsFit
from conjugant.normal import NormalFit
from conjugant.regression import (
    ArrayFit,
    GroupedFit,
    HierarchicalFit,
    ImputedFit,
    MultilevelFit,
    RegressionFit,
)
from conjugant.support import storage
from conjugant.support.lineage import Lineage

FAMILIES: list[type[Fit]] = [
    RegressionFit,
    ArrayFit,
    GroupedFit,
    HierarchicalFit,
    ImputedFit,
    MultilevelFit,
    NormalFit,
    CountsFit,
    GroupedCountsFit,
    ABFit,
]


def load(path: str | os.PathLike[str]) -> Fit:
    """Return the fit that `save` wrote. A damaged, cut or newer file raises `ModelFileError`."""

    def build(record: storage.Record, lineage: Lineage) -> Fit:
        family, prior = {kind.family: kind for kind in FAMILIES}.get(record["family"]), record["prior"]
        if family is None or prior["prior"] not in priors.Prior.kinds:
            raise ModelFileError(
                f"{os.fspath(path)} holds a kind of model from a newer Conjugant. Upgrade to open it."
            )
        return family.from_record(
            record, priors.from_record(prior), Provenance.from_record(record["provenance"], lineage)
        )

    return storage.read_record(path, build)
