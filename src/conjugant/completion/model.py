"""What a set of imputations took into account, so that no regression asks them about anything else."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from conjugant.errors import listing
from conjugant.support.arrays import Floats

# A relation that the imputations left out is weakened by about the share of rows that were filled.
_HARMLESS_SHARE = 0.04


@dataclass(frozen=True)
class ImputationModel:
    """Of `rows` rows, `incomplete` had a hole, and `filled` counts the holes of each modelled column.

    Those in `by_level` were modelled as factors, and the rest as numbers. `left_out` gives the reason for
    each column that was passed through. Every group of the columns `by` had a model of its own.
    """

    rows: int
    incomplete: int
    filled: Mapping[str, int]
    by_level: Sequence[str]
    left_out: Mapping[str, str]
    by: Sequence[str]

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Floats],
        by_level: Collection[str],
        left_out: Mapping[str, str],
        by: Sequence[str] = (),
    ) -> Self:
        """Return the model of the `columns` (n,), with NaN for their holes."""
        missing = np.array([np.isnan(values) for values in columns.values()])
        filled = dict(zip(columns, np.count_nonzero(missing, axis=1).tolist(), strict=True))
        incomplete = int(np.count_nonzero(missing.any(axis=0)))
        return cls(missing.shape[1], incomplete, filled, sorted(by_level), left_out, by)

    def filled_share(self, names: Collection[str]) -> float:
        """Return an upper bound on the share of the rows that had a hole in one of these columns."""
        return min(sum(self.filled.get(name, 0) for name in names), self.incomplete) / max(self.rows, 1)

    def matters_to(self, names: Collection[str]) -> bool:
        """Return whether enough was filled in these columns to weaken a relation that was left out."""
        return self.filled_share(names) > _HARMLESS_SHARE

    def left_out_text(self) -> str:
        """Return a sentence that names the columns that were passed through."""
        shown = listing([f"{name} ({reason})" for name, reason in self.left_out.items()], 12)
        return f"Left out of the imputation model, and passed through as they are: {shown}."

    def to_text(self) -> str:
        """Return the model as JSON."""
        return json.dumps(vars(self))

    @classmethod
    def from_text(cls, text: object) -> Self | None:
        """Return the model that `to_text` wrote; None for any other text."""
        try:
            record = json.loads(str(text))
            filled = {str(name): int(count) for name, count in record["filled"].items()}
            left_out = {str(name): str(reason) for name, reason in record["left_out"].items()}
            by_level, by = ([*map(str, record[key])] for key in ("by_level", "by"))
            return cls(int(record["rows"]), int(record["incomplete"]), filled, by_level, left_out, by)
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
            return None
