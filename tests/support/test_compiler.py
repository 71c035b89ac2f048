import io
import sys

import numba
import pytest

import conjugant.support.compiler  # noqa: F401
from conjugant.support import progress
from conjugant.support.parallel import in_threads


@pytest.mark.parametrize(("module", "is_shown"), [("conjugant.loops", True), ("analysis", False)])
def test_a_terminal_follows_the_compiling_of_our_loops_alone(monkeypatch, module, is_shown):
    stream = io.StringIO()
    stream.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)

    def double(value):
        return 2 * value

    double.__module__ = module
    # Chains compile their sweep off the main thread.
    assert in_threads(numba.njit(double), [1, 2]) == [2, 4]
    assert ("Compiling" in stream.getvalue()) == is_shown
    assert stream.getvalue().endswith(" \r") == is_shown
