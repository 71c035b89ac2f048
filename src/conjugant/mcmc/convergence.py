"""When chains are good enough, and what every sampled fit says about its own."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from scipy import special

from conjugant.errors import counted
from conjugant.mcmc.diagnostics import Diagnostics, diagnose
from conjugant.mcmc.options import Sampling
from conjugant.support.arrays import Floats

GOOD_RHAT = 1.01
GOOD_ESS = 400
# Among more quantities than this, chance alone takes the largest R-hat of good chains past 1.01.
_MANY_QUANTITIES = 1000
# Chains that differ by this R-hat may still remember their starts.
_UNSETTLED_RHAT = 1.1


class Verdict(NamedTuple):
    """What a judge makes of the draws. Chains that have not `converged` should be `growth` times as long.

    If they are `unsettled`, the draws so far count as warm-up.
    """

    diagnostics: Diagnostics
    converged: bool
    growth: float
    unsettled: bool = False


def judge_mixing(quantities: Floats) -> Verdict:
    """Return whether all the quantities (k, chains, n) have a good R-hat and a good effective size."""
    (count, chains, length), diagnostics = quantities.shape, diagnose(quantities)
    rhat, ess = diagnostics.rhat.max(), diagnostics.ess.min()
    good_rhat, df = GOOD_RHAT, 2 * chains - 1
    if count > _MANY_QUANTITIES:
        by_chance = math.sqrt(1 + 3 * (special.chdtri(df, 0.01 / count) / df - 1) / length)
        good_rhat = max(good_rhat, by_chance)
    # Both the effective size and 1 / (R-hat - 1) grow in proportion to the length.
    shortfall = max(GOOD_ESS / ess, (rhat - 1) / (GOOD_RHAT - 1))
    growth = min(max(1.2 * shortfall, 1.5), 4)
    return Verdict(diagnostics, bool(rhat <= good_rhat and ess >= GOOD_ESS), growth, rhat > _UNSETTLED_RHAT)


@dataclass(frozen=True)
class Convergence:
    """Chains of `length` draws, one every `spacing` sweeps, with their largest `rhat` and smallest `ess`.

    `worst` names the quantities that have those two, where they have names.
    """

    sampling: Sampling
    length: int
    spacing: int
    converged: bool
    rhat: float
    ess: float
    worst: tuple[str, str] | None = None
    method: str = "Gibbs sampling"

    def facts(self) -> dict[str, str]:
        """Return how the draws were made, and whether they can be trusted."""
        chains = f"{counted(self.sampling.chains, 'chain')} of {self.length:,} draws"
        spacing = f", one every {self.spacing} sweeps" if self.spacing > 1 else ""
        figures = f"largest R-hat {self.rhat:.3f}, smallest ESS {self.ess:,.0f}"
        return {
            "Method": f"{self.method}, {chains}{spacing}",
            "Converged": f"{'yes' if self.converged else 'NO'} ({figures})",
        }

    def data(self) -> dict[str, Any]:
        """Return the verdict for JSON. The seed is text, since many readers would round it."""
        return {
            "chains": self.sampling.chains,
            "draws": self.length,
            "seed": str(self.sampling.seed),
            "converged": self.converged,
            "largest_rhat": self.rhat,
            "smallest_ess": self.ess,
        }

    def problems(self) -> list[str]:
        """Return a warning, if the chains need one."""
        if self.converged:
            return []
        first, second = (f", for {name}" for name in self.worst) if self.worst else ("", "")
        fixed = self.sampling.draws is not None
        advice = "Raise draws, or leave it unset" if fixed else "It ran to its cap; set draws to run longer"
        return [
            f"The sampler has not converged, so these answers are not reliable. R-hat should be at most "
            f"{GOOD_RHAT}, and its worst is {self.rhat:.3f}{first}. The effective sample size should be at "
            f"least {GOOD_ESS}, and its worst is {self.ess:,.0f}{second}. {advice}."
        ]
