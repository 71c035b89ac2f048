"""Each unit's sums over its events. They are kept whole, since a unit may return on another day."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from conjugant.errors import DataError
from conjugant.multinomial.statistics.counts import LARGEST_COUNT
from conjugant.multinomial.statistics.names import GroupKeys, positions_among
from conjugant.multinomial.statistics.sums import LARGEST_AMOUNT, Covariate, PowerSums, check_covariates
from conjugant.support.arrays import Booleans, Floats, Integers
from conjugant.support.numbering import numbered

# Two values of a covariate are one if they differ by less than this part, as a float32 copy does.
_SAME_COVARIATE = 1e-6


def scrambled(identifiers: Integers) -> Integers:
    """Return a 64-bit hash of each whole number, so that no model file has the numbers themselves."""
    bits = start = identifiers.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    # Those steps of SplitMix64 can be undone. Adding the start cannot, but by trying each number.
    keys: Integers = ((bits ^ (bits >> np.uint64(31))) + start).view(np.intp)
    return keys


@dataclass(frozen=True, eq=False)
class UnitRows:
    """n rows, each an event or the sum of a unit's, which stand for so many `events` in all.

    `keys` (n,) tell units apart, and `places` (n,) index the `groups`, whose first label is the arm.
    `amounts` are the outcomes (n,) and any exposures. `covariates` (n,) are NaN where blank, and index a
    column's `levels` if it has them. `crossed` lists the keys that were seen in two arms, and `moved` in two
    segments.
    """

    groups: GroupKeys
    places: Integers
    keys: Integers
    amounts: tuple[Floats, ...]
    covariates: Mapping[str, Floats]
    levels: Mapping[str, tuple[str, ...]]
    events: int
    crossed: Integers = field(default_factory=lambda: np.zeros(0, np.intp))
    moved: Integers = field(default_factory=lambda: np.zeros(0, np.intp))

    def merge(self, *others: "UnitRows") -> "UnitRows":
        """Return the units of all. One that is in several is one unit, with the sum of its events."""
        parts = self, *others
        groups, levels = GroupKeys(), dict[str, tuple[str, ...]]()
        for part in parts:
            groups = groups.merge(part.groups)
            for name, labels in part.levels.items():
                levels[name] = tuple(dict.fromkeys(levels.get(name, ()) + labels))
        check_covariates(len(groups), sum(map(len, levels.values())))
        places = [positions_among(part.groups.keys, groups.keys).take(part.places) for part in parts]
        return UnitRows(
            groups,
            np.concatenate(places),
            np.concatenate([part.keys for part in parts]),
            tuple(map(np.concatenate, zip(*(part.amounts for part in parts), strict=True))),
            {
                name: np.concatenate([part._coded(name, levels) for part in parts])
                for name in parts[0].covariates
            },
            levels,
            sum(part.events for part in parts),
            np.concatenate([part.crossed for part in parts]),
            np.concatenate([part.moved for part in parts]),
        ).summed()

    def _coded(self, name: str, levels: Mapping[str, Sequence[str]]) -> Floats:
        """Return a covariate, as places among these `levels` if it has them."""
        values = self.covariates[name]
        if name not in levels:
            return values
        if name not in self.levels and not np.isnan(values).all():
            raise DataError(f"The covariate {name!r} has numbers in some of the data, and text in the rest.")
        places = np.append(positions_among(self.levels.get(name, ()), levels[name]), np.nan)
        return places[np.nan_to_num(values, nan=-1).astype(np.intp)]

    def summed(self) -> "UnitRows":
        """Return one row for each unit, in the arm and the segment of its first row."""
        codes, firsts = numbered(self.keys)
        keys, places = self.keys[firsts], self.places[firsts]
        strays = np.flatnonzero(
            places.astype(np.min_scalar_type(len(self.groups))).take(codes) != self.places
        )
        arms = self.groups.by_columns([0])[1]
        is_crossing = arms[self.places[strays]] != arms[places[codes[strays]]]
        return replace(
            self,
            places=places,
            keys=keys,
            amounts=tuple(np.bincount(codes, amount, len(keys)).astype(float) for amount in self.amounts),
            covariates={name: self._one_value(name, codes, len(keys)) for name in self.covariates},
            crossed=np.union1d(self.crossed, self.keys[strays[is_crossing]]),
            moved=np.union1d(self.moved, self.keys[strays[~is_crossing]]),
        )

    def _one_value(self, name: str, codes: Integers, units: int) -> Floats:
        """Return each unit's value of a covariate, from whichever of its rows have one."""
        values, greatest = self.covariates[name], np.full(units, np.nan)
        np.fmax.at(greatest, codes, values)
        if (differs := greatest.take(codes) - values > _SAME_COVARIATE * np.abs(values)).any():
            raise DataError(
                f"The covariate {name!r} differs between the rows of a unit, for "
                f"{len(set(codes[differs])):,} of them or more. adjust= (--adjust) takes what was known "
                "before the test, which is one value a unit."
            )
        return greatest

    def rekeyed(self, change: Callable[[Integers], Integers]) -> "UnitRows":
        """Return the same rows, with a `change` applied to their keys."""
        return replace(self, keys=change(self.keys), crossed=change(self.crossed), moved=change(self.moved))

    def power_sums(self, drop_crossed: bool = False) -> PowerSums:
        """Reduce rows that are units. A blank covariate is zero, with an indicator beside it."""
        kept: Booleans | slice = slice(None)
        if drop_crossed and len(self.crossed):
            kept = ~np.isin(self.keys, self.crossed)
        check_covariates(len(self.groups), sum(len(self.levels.get(name, " ")) for name in self.covariates))
        covariates: dict[Covariate, Any] = {}
        for name, values in self.covariates.items():
            values, is_blank = values[kept], np.isnan(values[kept])
            if name in self.levels:
                covariates |= {
                    Covariate(name, level): values == at for at, level in enumerate(self.levels[name])
                }
                continue
            covariates[Covariate(name)] = np.where(is_blank, 0.0, values)
            if is_blank.any():
                covariates[Covariate(name, "blank")] = is_blank
        return PowerSums.of(
            self.groups, self.places[kept], [amount[kept] for amount in self.amounts], covariates
        )

    def to_record(self) -> dict[str, Any]:
        """Return the units as plain data and arrays."""
        return {**vars(self), "groups": self.groups.to_record()}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """Invert `to_record`."""
        groups = GroupKeys.from_record(record["groups"])
        places, keys, crossed, moved = (
            np.asarray(record[name], np.intp) for name in ("places", "keys", "crossed", "moved")
        )
        amounts = tuple(np.asarray(amount, float) for amount in record["amounts"])
        covariates = {name: np.asarray(values, float) for name, values in record["covariates"].items()}
        levels = {name: tuple(map(str, labels)) for name, labels in record["levels"].items()}
        if not (
            len(amounts) in (1, 2)
            and len(keys) <= record["events"] <= LARGEST_COUNT
            and all(column.shape == (len(keys),) for column in (places, keys, *amounts, *covariates.values()))
            and crossed.ndim == moved.ndim == 1
            and ((places >= 0) & (places < len(groups))).all()
            and all((np.abs(amount) <= LARGEST_AMOUNT**1.2).all() for amount in amounts)
            and not any((np.abs(values) > LARGEST_AMOUNT).any() for values in covariates.values())
            and not any(
                ((covariates[name] < 0) | (covariates[name] >= len(labels))).any()
                for name, labels in levels.items()
            )
        ):
            raise ValueError("its units are inconsistent")
        return cls(groups, places, keys, amounts, covariates, levels, int(record["events"]), crossed, moved)
