"""Time a job and its peers side by side, after checking that they agree."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

# BLAS threads spin for a while after a call, and would slow whoever is timed next.
SETTLE_SECONDS = 0.15


@dataclass(frozen=True)
class Result:
    """One line of the table. `ours` and `theirs` are seconds, or bytes where `unit` is "bytes"."""

    job: str
    ours: float
    peer: str
    theirs: float
    target: float | None
    unit: str = "seconds"

    def cells(self) -> list[str]:
        ratio = self.theirs / self.ours
        verdict = (
            ""
            if self.target is None
            else f"{self.target:.3g}x, {'met' if ratio >= self.target else 'MISSED'}"
        )
        shown = f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"
        return [self.job, self._amount(self.ours), self.peer, self._amount(self.theirs), shown, verdict]

    def _amount(self, value: float) -> str:
        if self.unit == "bytes":
            return f"{value / 2**20:,.0f} MiB"
        scale, unit = (1, "s") if value >= 0.9995 else (1e3, "ms") if value >= 0.9995e-3 else (1e6, "µs")
        return f"{value * scale:.3g} {unit}"


def median_seconds(
    calls: Mapping[str, Callable[[], Any]], rounds: int = 5
) -> tuple[dict[str, float], dict[str, Any]]:
    """Each call's median time over interleaved rounds, after one untimed call; and what each returned."""
    answers, repeats = {}, {}
    for name, call in calls.items():
        answers[name] = call()
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            if len(times[name]) >= 2 and sum(times[name]) > 10:
                continue
            time.sleep(SETTLE_SECONDS)
            count, start = repeats.get(name, 1), time.perf_counter()
            for _ in range(count):
                call()
            times[name].append((time.perf_counter() - start) / count)
            # A call far shorter than the machine's jitter is timed in runs of about 20 ms.
            repeats[name] = max(int(0.02 / times[name][-1]), 1)
    return {name: float(np.median(each)) for name, each in times.items()}, answers


def require_agreement(job: str, peer: str, ours: Any, theirs: Any, tolerance: float) -> None:
    """Stop unless two answers agree, to `tolerance` of the largest value."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    gap = np.abs(ours - theirs).max() / np.abs(ours).max()
    if not gap <= tolerance:
        raise SystemExit(f"{job}: {peer} differs from Conjugant by {gap:.2g}, past {tolerance:g}.")


def race(
    job: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    target: float | None,
    tolerance: float,
    rounds: int = 5,
) -> Result:
    """Conjugant against the fastest of `peers`. Every call returns the same numbers, to `tolerance`."""
    seconds, answers = median_seconds({"": ours, **peers}, rounds)
    for peer in peers:
        require_agreement(job, peer, answers[""], answers[peer], tolerance)
    fastest = min(peers, key=seconds.__getitem__)
    return Result(job, seconds[""], fastest, seconds[fastest], target)


def r_lacks(package: str) -> bool:
    """Whether R or its `package` is absent, which is then reported."""
    command = ["Rscript", "-e", f"library({package})"]
    lacks = not shutil.which("Rscript") or bool(subprocess.run(command, capture_output=True).returncode)
    if lacks:
        print(f"Skipped a peer, since R's {package} cannot be loaded.", file=sys.stderr)
    return lacks


# A child's peak memory starts at its parent's size, so a small process in between does the measuring.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def whole_process(*arguments: str | os.PathLike[str]) -> tuple[float, float, str]:
    """Run `python *arguments`: its seconds, its peak resident bytes, and its output."""
    command = [sys.executable, "-S", "-c", _MEASURE, sys.executable, *arguments]
    *output, measures = subprocess.run(
        command, check=True, capture_output=True, text=True
    ).stdout.splitlines()
    seconds, peak = map(float, measures.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024), "\n".join(output)
