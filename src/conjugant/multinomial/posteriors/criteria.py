"""How a test is judged: its control, its direction, and the split that its arms should have."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, TypeAlias, get_args

import numpy as np
from scipy import special

from conjugant.errors import InputError
from conjugant.multinomial.statistics.counts import is_number
from conjugant.multinomial.statistics.names import respelled
from conjugant.multinomial.statistics.values import checked_values
from conjugant.support.arrays import Floats
from conjugant.tables import label_of

Better: TypeAlias = Literal["higher", "lower"]
Split: TypeAlias = Literal["even"] | dict[str, float]

# What a control tends to be called, the surest first. A name may hold one as a word: old_page, No email.
_CONTROL_WORDS = (
    *("control", "controls", "ctrl", "cntrl", "ctl", "placebo", "sham", "vehicle", "saline", "holdout"),
    *("hold out", "holdback", "baseline", "untreated", "unexposed", "waitlist", "wildtype", "wild type"),
    *("comparator", "reference", "benchmark", "status quo", "usual", "champion", "incumbent", "original"),
    *("orig", "existing", "current", "production", "old", "legacy", "previous", "default", "standard"),
    *("conventional", "classic", "base", "before", "pre", "none", "without", "no", "not", "disabled", "off"),
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# One sound test in a thousand has arms this far from the intended split.
_MISMATCH_CHANCE = 1e-3


@dataclass(frozen=True)
class Criteria:
    """`values`, `control` and `split` are None unless the user stated them. `seed` serves any simulation.

    `kept` is the control before the last update or merge, which new arms must not displace.
    """

    values: dict[str, float] | None
    control: str | None
    seed: int
    kept: str | None = None
    better: Better = "higher"
    split: Split | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.better, str) or self.better not in get_args(Better):
            raise InputError(f"better must be 'higher' or 'lower', not {self.better!r}.")

    @property
    def sign(self) -> int:
        """What makes the better values the higher ones."""
        return 1 if self.better == "higher" else -1

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Return the criteria in a model file."""
        values, split = checked_values(record["values"]), checked_split(record.get("split"))
        return cls(**{**record, "values": values, "split": split, "seed": abs(int(record["seed"]))})


def usual_control(arms: Sequence[str]) -> int:
    """Return the position of the arm whose name says that it is the control, or else of the first."""
    names = [f" {' '.join(_WORD.findall(arm)).lower()} " for arm in arms]
    together = "".join(names)
    for word in _CONTROL_WORDS:
        if f" {word} " in together:
            # A word that every arm has, as in "20 years old", sets none apart. Nor does "10% off".
            holders = [at for at, name in enumerate(names) if f" {word} " in name]
            exact = [at for at in holders if names[at].strip() == word]
            if exact or (len(holders) < len(arms) and word != "off"):
                return (exact or holders)[0]
    return 0


def checked_split(split: Any) -> Split | None:
    """Return the user's `split=` as "even", or as shares by arm that sum to 1."""
    if split is None:
        return None
    if isinstance(split, str) and split == "even":
        return "even"
    is_named = hasattr(split, "items")
    shares = [share for _, share in split.items()] if is_named else split
    if isinstance(shares, list | tuple) and all(is_number(share) and 0 < share < np.inf for share in shares):
        if is_named and len(shares) > 1:
            by_arm = {label_of(arm): float(share / sum(shares)) for arm, share in split.items()}
            if len(by_arm) < len(shares):
                raise InputError(f"split must name each arm once; it is {split!r}.")
            return by_arm
        if len(shares) > 1 and len(set(shares)) == 1:
            return "even"
    raise InputError(
        "split must be 'even', or give each arm's intended share by name, above zero, as in "
        f"{{'control': 90, 'new': 10}} (--split control=90,new=10); it is {split!r}."
    )


class SplitCheck(NamedTuple):
    """The `seen` and the `intended` share of each arm, and the `chance` of so large a gap in a sound test."""

    seen: dict[str, float]
    intended: dict[str, float]
    chance: float

    @property
    def is_mismatch(self) -> bool:
        """Whether the arms were not filled as intended."""
        return self.chance < _MISMATCH_CHANCE


def check_split(split: Split, arms: Sequence[str], sizes: Floats) -> SplitCheck:
    """Compare the arms' `sizes` with the intended split. An arm that only one of them has is a mismatch."""
    intended = dict.fromkeys(arms, 1 / len(arms))
    if isinstance(split, dict):
        intended = dict.fromkeys(arms, 0.0) | dict(
            zip(respelled(list(split), arms), split.values(), strict=True)
        )
    counts, shares = np.append(sizes, np.zeros(len(intended) - len(arms))), np.array(list(intended.values()))
    seen = dict(zip(intended, (counts / (counts.sum() or 1)).tolist(), strict=True))
    if not counts.any() or len(intended) < 2:
        return SplitCheck(seen, intended, 1.0)
    if ((counts > 0) != (shares > 0)).any():
        return SplitCheck(seen, intended, 0.0)
    deviance = 2 * special.rel_entr(counts, shares * counts.sum()).sum()
    return SplitCheck(seen, intended, float(special.chdtrc(np.count_nonzero(shares) - 1, max(deviance, 0))))
