"""The chain driver and its diagnostics, on autoregressions whose law is known."""

import io
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from conjugant.errors import LimitError
from conjugant.mcmc import Sampling, Verdict, diagnose, effective_size, run_chains
from conjugant.support import parallel, progress


class Autoregression:
    """Standard normal about `centre` in the long run, with a correlation of `pull` between sweeps."""

    def __init__(self, generator, pull, centre=0.0, value=0.0):
        self.generator, self.pull, self.centre, self.value, self.clock = generator, pull, centre, value, 0

    def advance(self, count, spacing):
        noise = self.generator.standard_normal(count * spacing) * np.sqrt(1 - self.pull**2)
        path = lfilter([1], [1, -self.pull], noise, zi=[self.pull * self.value])[0]
        times = self.clock + spacing * np.arange(1, count + 1)
        self.value, self.clock = path[-1], times[-1]
        return {"x": self.centre + path[spacing - 1 :: spacing], "time": times}


def run(pull=0.0, draws=None, apart=0.0, value=0.0, sweep_seconds=1e-5, **options):
    return run_chains(
        lambda number, generator: Autoregression(generator, pull, apart * number, value),
        lambda draws: draws["x"][None],
        Sampling(draws, seed=1),
        sweep_seconds=sweep_seconds,
        **options,
    )


def test_good_chains_stop_at_the_first_look():
    result = run()
    assert (result.converged, result.draws["x"].shape, result.sweeps) == (True, (4, 250), 1400)


@pytest.mark.parametrize(("most_draws", "thinned"), [(100_000, False), (2000, True), (2004, True)])
def test_slow_chains_run_on_with_evenly_spaced_draws(most_draws, thinned):
    result = run(0.95, most_draws=most_draws)
    assert result.diagnostics.rhat[0] <= 1.01
    assert result.diagnostics.ess[0] >= 400
    assert (result.spacing > 1) == thinned
    assert (np.diff(result.draws["time"]) == result.spacing).all()
    assert result.draws["x"].std() == pytest.approx(1, abs=0.1)


def test_draws_that_remember_a_far_start_are_dropped():
    assert np.abs(run(0.98, value=300.0).draws["x"]).max() < 5


def test_chains_that_never_meet_are_reported():
    verdict = run(apart=3.0, most_seconds=0.05).convergence(["x"])
    assert verdict.facts()["Converged"].startswith("NO")
    assert ", for x" in verdict.problems()[0]
    assert "ran to its cap" in verdict.problems()[0]


def test_a_given_number_of_draws_is_kept_to():
    result = run(0.99, draws=60)
    assert (result.length, result.converged) == (60, False)
    assert "Raise draws" in result.convergence().problems()[0]


def test_draws_that_are_not_finite_end_the_run():
    result = run(value=np.nan)
    assert (result.length, result.converged) == (250, False)


def test_too_many_draws_are_refused():
    with pytest.raises(LimitError, match="size of the draws"):
        run(draws=10**9)


def test_adaptation_sees_every_stage():
    stages = []
    run(warm_up=(30, 70), adapt=lambda chains, draws: stages.append((len(chains), draws["x"].shape)))
    assert stages == [(4, (4, 30)), (4, (4, 70))]


@pytest.mark.parametrize(("most_sweeps", "lengths"), [(10_000, [250, 500, 1000]), (999, [250, 500])])
def test_another_judge_decides_how_long_the_chains_run(most_sweeps, lengths):
    seen = []

    def judge(quantities):
        seen.append(quantities.shape[-1])
        return Verdict(diagnose(quantities), converged=seen[-1] >= 1000, growth=2)

    result = run(judge=judge, most_sweeps=most_sweeps)
    assert (seen, result.converged) == (lengths, lengths[-1] == 1000)


def test_turns_shorten_as_sweeps_grow_costly():
    clocks = set()

    def sweep_seconds(chain):
        clocks.add(chain.clock)
        return 1e-5 if chain.clock < 100 else 1.0

    result = run(draws=200, sweep_seconds=sweep_seconds)
    assert clocks == {0, *range(100, 300)}
    assert_allclose(result.draws["x"], run(draws=200).draws["x"])


def test_the_cores_change_nothing(monkeypatch):
    results = []
    for cores in (1, 3):
        monkeypatch.setattr(parallel, "core_count", lambda cores=cores: cores)
        results.append(run(0.8, sweep_seconds=1e-3).draws["x"])
    assert_array_equal(*results)


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal_and_is_wiped(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    run()
    assert ("Sampling: 100%" in stream.getvalue()) == terminal
    assert stream.getvalue().endswith(" \r") == terminal


def test_diagnostics_match_arviz():
    array_stats = pytest.importorskip("arviz_stats.base").array_stats
    noise = np.random.default_rng(0).standard_t(5, size=(4, 4, 2000))
    draws = np.array(
        [lfilter([1], [1, -pull], row) for pull, row in zip([0, 0.5, 0.9, 0], noise, strict=True)]
    )
    draws[3, 0] *= 2
    result = diagnose(draws)
    assert_allclose(result.rhat, array_stats.rhat(draws), rtol=1e-4)
    assert_allclose(result.ess, array_stats.ess(draws), rtol=0.02)
    assert_allclose(result.mcse, array_stats.mcse(draws), rtol=0.06)
    assert result.rhat[3] > 1.02
    assert effective_size(draws[1]) == pytest.approx(8000 / 3, rel=0.15)


def test_one_object_may_move_all_the_chains():
    class Together:
        def advance(self, count, spacing):
            return {"x": np.random.default_rng(count).normal(size=(count, 4)) + np.arange(4)}

    result = run_chains(
        lambda number, generator: Together(),
        lambda draws: draws["x"][None],
        Sampling(500, seed=1),
        sweep_seconds=1e-5,
        abreast=True,
    )
    assert_allclose(result.draws["x"].mean(axis=1), np.arange(4), atol=0.2)
    assert (result.converged, result.sweeps) == (False, 2400)
