"""Run seeded chains on threads, warm them up, and run on until their diagnostics are good.

Every decision rests on the draws and on an estimate of a sweep's cost, never on a clock or the number of
cores. So a seed gives the same draws wherever it runs.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from conjugant.mcmc.convergence import Convergence, Verdict, judge_mixing
from conjugant.mcmc.diagnostics import Diagnostics
from conjugant.mcmc.options import Sampling
from conjugant.support import limits
from conjugant.support.arrays import Floats
from conjugant.support.parallel import in_threads, one_blas_thread, spans
from conjugant.support.progress import ProgressLine

# Named arrays: (n, ...) from one chain, and (chains, n, ...) from all of them.
ChainDraws: TypeAlias = dict[str, NDArray[Any]]

# A thread cannot be interrupted, so chains advance in turns this long, with a look for Ctrl-C between.
_TURN_SECONDS = 0.06
# Starting threads costs more than they would save on a shorter turn.
_THREADED_SECONDS = 2e-4
_FEWEST_DRAWS = 50


class Chain(Protocol):
    """The state of one chain, with the generator that it alone draws from."""

    def advance(self, count: int, spacing: int, /) -> ChainDraws:
        """Make `count` x `spacing` sweeps, and return arrays (count, ...) of every `spacing`-th state."""


SomeChain = TypeVar("SomeChain", bound=Chain)


@dataclass(frozen=True, eq=False)
class Run:
    """`draws` (chains, length, ...), one every `spacing` sweeps, and the `diagnostics` of what was watched.

    `sweeps` counts those of all chains, warm-up included. `spare_seed` is for whatever else is drawn from
    the result, and is independent of the chains.
    """

    sampling: Sampling
    draws: ChainDraws
    length: int
    spacing: int
    sweeps: int
    diagnostics: Diagnostics
    converged: bool
    spare_seed: np.random.SeedSequence

    def convergence(self, names: Sequence[str] = (), method: str = "Gibbs sampling") -> Convergence:
        """Return the verdict to print. With the `names` of the watched quantities it says which are worst."""
        rhat, ess, _ = self.diagnostics
        worst = (names[int(rhat.argmax())], names[int(ess.argmin())]) if len(names) else None
        figures = float(rhat.max()), float(ess.min())
        return Convergence(self.sampling, self.length, self.spacing, self.converged, *figures, worst, method)


def run_chains(
    start: Callable[[int, np.random.Generator], SomeChain],
    watched: Callable[[ChainDraws], Floats],
    sampling: Sampling,
    *,
    sweep_seconds: float | Callable[[SomeChain], float],
    judge: Callable[[Floats], Verdict] = judge_mixing,
    warm_up: Sequence[int] = (100,),
    adapt: Callable[[Sequence[SomeChain], ChainDraws], None] | None = None,
    first_draws: int = 1000,
    most_draws: int = 10_000,
    most_sweeps: float = 320_000,
    most_seconds: float = 30.0,
    abreast: bool = False,
) -> Run:
    """Sample until the `judge` accepts the quantities (k, chains, n) that `watched` makes of the draws.

    `start(number, generator)` makes a chain. `sweep_seconds` estimates one sweep from the problem's size,
    or is a function of a chain where the cost follows its state. `warm_up` gives the sweeps of each stage,
    after which `adapt` sees the chains and that stage's draws. The first look is at `first_draws`, counted
    over all chains; past `most_draws` they are thinned. A chain gives up near `most_sweeps`, or near
    `most_seconds` by that estimate. Given `sampling.draws`, there is just one look. With `abreast`, the one
    thing that `start` makes moves all the chains, and gives (count, chains, ...) if there are several.
    """
    sampling = sampling.seeded()
    *seeds, spare_seed = np.random.SeedSequence(sampling.seed).spawn(sampling.chains + 1)
    longest = max(most_draws // sampling.chains, _FEWEST_DRAWS)
    length = sampling.draws or min(max(first_draws // sampling.chains, _FEWEST_DRAWS), longest)

    with one_blas_thread(), closing(ProgressLine()) as progress:
        generators = [np.random.Generator(np.random.SFC64(seed)) for seed in seeds[: 1 if abreast else None]]
        chains = [start(number, generator) for number, generator in enumerate(generators)]
        team = _Team(chains, sampling.chains, sweep_seconds, progress)
        for sweeps in warm_up:
            if adapt is None:
                for span in spans(0, sweeps, length):
                    team.extend({}, span.stop - span.start, 1, "Warming up")
            else:
                adapt(chains, team.extend({}, sweeps, 1, "Warming up"))

        most_sweeps = min(most_sweeps, most_seconds / team.sweep_seconds())
        spacing, draws = 1, team.extend({}, length, 1, "Sampling")
        while True:
            diagnostics, converged, growth, unsettled = judge(watched(draws))
            rhat, ess = diagnostics.rhat.max(), diagnostics.ess.min()
            if converged or sampling.draws or np.isnan(rhat) or 2 * length * spacing > most_sweeps:
                return Run(sampling, draws, length, spacing, team.sweeps, diagnostics, converged, spare_seed)
            if length < longest:
                growth = min(growth, most_sweeps / length)
                length = min(50 * int(np.ceil(growth * length / 50)), longest)
            else:
                draws = {name: values[:, 1 - length % 2 :: 2] for name, values in draws.items()}
                spacing *= 2
            if unsettled:
                draws = {}
            draws = team.extend(draws, length, spacing, f"Sampling on (R-hat {rhat:.3f}, ESS {ess:,.0f})")


class _Team:
    """All the chains, advanced in step. `sweeps` counts those made so far."""

    def __init__(
        self, chains: Sequence[Chain], size: int, cost: float | Callable[[Any], float], progress: ProgressLine
    ) -> None:
        self._chains, self._size, self._cost, self._progress = chains, size, cost, progress
        self.sweeps = 0

    def sweep_seconds(self) -> float:
        """Return the estimated time of the slowest chain's next sweep."""
        return max(map(self._cost, self._chains)) if callable(self._cost) else self._cost

    def extend(self, earlier: ChainDraws, length: int, spacing: int, stage: str) -> ChainDraws:
        """Return arrays (chains, length, ...) of the `earlier` draws, if any, followed by new ones."""
        draws = self._room_for(earlier, length)
        done = max((values.shape[1] for values in earlier.values()), default=0)
        for name, values in earlier.items():
            draws[name][:, :done] = values
        while done < length:
            count = min(int(_TURN_SECONDS / self.sweep_seconds() / spacing) + 1, length - done)
            parts = self._turn(count, spacing)
            draws = draws or self._room_for({name: part[None] for name, part in parts[0].items()}, length)
            for number, part in enumerate(parts):
                for name, values in part.items():
                    draws[name][number, done : done + count] = values
            done += count
            self._progress.show(f"{stage}: {done / length:.0%}")
        return draws

    def _turn(self, count: int, spacing: int) -> list[ChainDraws]:
        self.sweeps += count * spacing * self._size
        if len(self._chains) < self._size:
            draws = self._chains[0].advance(count, spacing)
            return [{name: draws[name][:, number] for name in draws} for number in range(self._size)]
        advance = methodcaller("advance", count, spacing)
        if count * spacing * self.sweep_seconds() < _THREADED_SECONDS:
            return list(map(advance, self._chains))
        return in_threads(advance, self._chains)

    def _room_for(self, like: ChainDraws, length: int) -> ChainDraws:
        lead = self._size, length
        cells = lead[0] * length * sum(values[0, 0].size for values in like.values())
        limits.enforce(cells, limits.DRAW_CELLS, "The size of the draws", "Use fewer draws or chains.")
        return {name: np.empty(lead + values.shape[2:], values.dtype) for name, values in like.items()}
