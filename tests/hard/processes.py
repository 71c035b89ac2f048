"""Run a test's function in a process of its own, where it may be capped, killed or interrupted."""

import ctypes
import faulthandler
import multiprocessing
import os
import resource
import subprocess
import sys
import traceback
import warnings
from importlib import import_module
from pathlib import Path

import conjugant as cj

# Seconds after which a wait counts as a hang. Nothing that works comes near it.
PATIENCE = 300

# Each child is forked from one server that has imported these, and has done nothing else.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        *("conjugant.cli.models", "conjugant.regression.selection"),
        *("filelock", "numba", "pandas", "pytest", "scipy.linalg", "typer.testing"),
    ]
)


class Child:
    """`function(*arguments)`, from the top level of a file in this folder, started in the current folder."""

    def __init__(self, function, *arguments):
        self._results, sender = _context.Pipe(duplex=False)
        module = f"hard.{function.__module__.rpartition('.')[2]}"
        self.process = _context.Process(target=_run, args=(module, function.__name__, arguments, sender))
        self.process.start()
        sender.close()

    def result(self):
        try:
            assert self._results.poll(PATIENCE), "the child hangs"
            failure, result = self._results.recv()
        except EOFError:
            self.process.join()
            raise AssertionError(f"the child died, with exit code {self.process.exitcode}") from None
        finally:
            self.kill()
        assert not failure, failure
        return result

    def kill(self):
        self.process.kill()
        self.process.join()


def _run(module, name, arguments, sender):
    faulthandler.enable()
    warnings.simplefilter("ignore", cj.ConjugantWarning)
    try:
        sender.send((None, getattr(import_module(module), name)(*arguments)))
    except BaseException:
        sender.send((traceback.format_exc(), None))


def cap(seconds, megabytes):
    """Allow this process so much more memory and processor time, which a loaded machine does not use up."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (held + megabytes * 2**20,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))


def command(*arguments):
    """The exit code and standard error of a command, run in this process."""
    from typer.testing import CliRunner

    from conjugant.cli import application

    result = CliRunner().invoke(application, list(map(str, arguments)), catch_exceptions=False)
    return result.exit_code, result.stderr


def python(code, **environment):
    """The output of a new interpreter."""
    paths = [str(Path(cj.__file__).parent.parent), str(Path(__file__).parent.parent)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **environment}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def without_privileges():
    """Make permissions bind this process and those that it starts, even where it is root's."""
    libc = ctypes.CDLL(None, use_errno=True)
    if os.geteuid() == 0:
        # PR_CAPBSET_DROP of CAP_DAC_OVERRIDE, for after an exec. Then capset, version 3, to nothing.
        libc.prctl(24, 1, 0, 0, 0)
        assert libc.capset((ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()) == 0
