"""A factor with too many levels for a column each. It is kept as its levels' means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from conjugant.regression.model import Model
from conjugant.regression.terms import Design
from conjugant.statistics.levels import LevelMoments
from conjugant.support import limits

# Past this, a column for each level is slower than the levels' means.
MOST_DENSE_LEVELS = 256
# With more levels than this for each row, a factor only names the rows.
_IDENTIFIER_SHARE = 0.9
_IF_IDENTIFIER = "If it identifies rows, leave it out of the formula."


@dataclass(frozen=True, eq=False)
class LargeFactor:
    """The factor of a design's `crossing`, with the `moments` of the other columns at each of `labels`."""

    crossing: int
    labels: Sequence[str]
    moments: LevelMoments

    def merge(self, other: "LargeFactor") -> "LargeFactor":
        """Return the factor over both sets of rows, whose other columns are the same."""
        codes = dict(zip(self.labels, range(len(self.labels)), strict=True))
        places = np.array([codes.setdefault(label, len(codes)) for label in other.labels], np.intp)
        return LargeFactor(self.crossing, list(codes), self.moments.merge(other.moments, places))

    def refuse_identifier(self, design: Design, rows: float) -> None:
        """Refuse a factor with a level for nearly every row, which leaves nothing to the other terms."""
        limits.enforce(
            len(self.labels),
            max(limits.LEVELS, int(_IDENTIFIER_SHARE * rows)),
            f"The number of levels of {design.crossing_name(self.crossing)}",
            f"That is nearly one for each of the {rows:,.12g} rows. {_IF_IDENTIFIER}",
        )

    def to_record(self) -> dict[str, Any]:
        """Return it as plain data and arrays."""
        return {"crossing": self.crossing, "labels": list(self.labels), **vars(self.moments)}

    @classmethod
    def from_record(cls, record: dict[str, Any], design: Design, width: int) -> Self:
        """Read what `to_record` wrote beside `width` other columns."""
        crossing, labels = int(record["crossing"]), list(dict.fromkeys(map(str, record["labels"])))
        if crossing not in design.lone_crossings:
            raise ValueError("its large factor does not suit its design")
        return cls(crossing, labels, LevelMoments.from_record(record, len(labels), width))


def large_crossing(model: Model, sizes: Mapping[int, int]) -> int | None:
    """Return which crossing is the large factor, given the number of cells in each. Too many are refused."""
    design = model.design
    lone = [number for number in design.lone_crossings if sizes.get(number, 0) > MOST_DENSE_LEVELS]
    large = max(reversed(lone), key=sizes.__getitem__) if lone and model.absorbs else None
    for crossing, size in sizes.items():
        what = f"The number of levels of {design.crossing_name(crossing)}"
        if crossing == large:
            limits.enforce(size, limits.LARGE_LEVELS, what, _IF_IDENTIFIER)
        elif size > limits.LEVELS:
            limits.enforce(
                size, limits.LEVELS, what, f"{_why_not_large(design, crossing, large)} {_IF_IDENTIFIER}"
            )
    if large is not None:
        others = sum(size * design.cell_width(number) for number, size in sizes.items() if number != large)
        beside = f"Beside the {sizes[large]:,} levels of {design.crossing_name(large)}"
        limits.enforce(
            design.dense_width + others,
            limits.LEVEL_CELLS // sizes[large],
            f"{beside}, the number of other features and levels",
            "Use fewer, or a multilevel term such as (1 | g) for another factor.",
        )
    return large


def _why_not_large(design: Design, crossing: int, large: int | None) -> str:
    if crossing not in design.lone_crossings:
        return "Only a factor that is in no interaction may have more."
    if large is not None:
        return f"Only one factor may have more, and {design.crossing_name(large)} is that one."
    return "It may have more only in one regression under the default prior, without select or online."
