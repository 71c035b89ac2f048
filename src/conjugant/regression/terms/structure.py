"""Which columns each term adds to the model, and which columns the statistics keep for it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import combinations

from conjugant.support import limits


@dataclass(frozen=True)
class CoefficientBlock:
    """A block of coefficients: the product of some variables, given by number in written order.

    `numeric` and `factors` split them, sorted. Factors in `reduced` leave out their reference level.
    """

    term: int
    variables: tuple[int, ...]
    numeric: tuple[int, ...]
    factors: tuple[int, ...]
    reduced: frozenset[int]


@dataclass(frozen=True)
class Crossing:
    """Factors whose every combination of levels has its own statistics: a count, and each of `slopes`."""

    factors: tuple[int, ...]
    slopes: tuple[tuple[int, ...], ...]


def blocks_of(
    terms: Sequence[tuple[int, ...]], factors: Collection[int], intercept: bool
) -> list[CoefficientBlock]:
    """Return blocks that span each term once, as R, patsy and formulaic code them.

    A factor with all its levels spans its reduced form and its absence. So a term spans one reduced block
    for each subset of its factors, and adds those that no earlier term did.
    """
    spanned: set[tuple[tuple[int, ...], frozenset[int]]] = {((), frozenset())} if intercept else set()
    blocks = []
    for index, term in enumerate(terms):
        numeric = tuple(sorted(number for number in term if number not in factors))
        crossed = [number for number in term if number in factors]
        limits.enforce(
            len(spanned) + 2 ** min(len(crossed), 64), 2 * limits.TERMS, "The number of interactions"
        )
        subsets = (
            frozenset(subset) for size in range(len(crossed) + 1) for subset in combinations(crossed, size)
        )
        new = [subset for subset in subsets if (numeric, subset) not in spanned]
        spanned.update((numeric, subset) for subset in new)
        for reduced, full in _joined(new):
            used = reduced | full
            variables = tuple(number for number in term if number in numeric or number in used)
            blocks.append(CoefficientBlock(index, variables, numeric, tuple(sorted(used)), reduced))
    return blocks


def _joined(subsets: list[frozenset[int]]) -> list[tuple[frozenset[int], frozenset[int]]]:
    """Join blocks that differ by one reduced factor into one with all its levels: (reduced, full) pairs."""
    blocks: dict[tuple[frozenset[int], frozenset[int]], None] = {}
    for reduced in subsets:
        full: frozenset[int] = frozenset()
        while partners := [
            factor for factor in sorted(reduced, reverse=True) if (reduced - {factor}, full) in blocks
        ]:
            del blocks[reduced - {partners[0]}, full]
            reduced, full = reduced - {partners[0]}, full | {partners[0]}
        blocks[reduced, full] = None
    return sorted(blocks, key=lambda block: len(block[0]) + len(block[1]))


def crossings_of(blocks: Sequence[CoefficientBlock]) -> list[Crossing]:
    """Return the fewest crossings from which every block's columns can be summed."""
    slopes: dict[tuple[int, ...], list[tuple[int, ...]]] = {}
    for block in sorted(blocks, key=lambda block: (-len(block.factors), not block.numeric)):
        known = [Crossing(factors, tuple(numeric)) for factors, numeric in slopes.items()]
        if block.factors and crossing_for(block, known) is None:
            slopes.setdefault(block.factors, []).extend([block.numeric] if block.numeric else [])
    return [Crossing(factors, tuple(numeric)) for factors, numeric in slopes.items()]


def crossing_for(block: CoefficientBlock, crossings: Sequence[Crossing]) -> int | None:
    """Return the number of the first crossing whose cells add up to the block's columns."""
    for index, crossing in enumerate(crossings):
        if set(block.factors) <= set(crossing.factors) and (
            not block.numeric or block.numeric in crossing.slopes
        ):
            return index
    return None
