"""A process that does polars' work for a forked child, such as a worker of `multiprocessing.Pool`.

polars' threads do not survive a fork, and it would wait for them for ever. So a child whose parent had
loaded polars hands that work to a helper: a new interpreter, which ends when the child does.
"""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from conjugant.errors import DataError

_START = "import sys; sys.path[:] = sys.argv[1:]; from conjugant.tables.helper import serve; serve()"

# Whether this is a child in which polars cannot run.
is_needed = False
_turn = threading.Lock()
_process: Any = None


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the function's result in the helper, or its error. The first call starts the helper."""
    global _process
    request = pickle.dumps((function, arguments))
    with _turn:
        command, pipe = [sys.executable, "-c", _START, *map(str, sys.path)], subprocess.PIPE
        # In a session of its own, since Ctrl-C is for the caller.
        _process = _process or subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        try:
            _process.stdin.write(request)
            _process.stdin.flush()
            error, result = pickle.load(_process.stdout)
        except BaseException as failure:
            _process.kill()
            _process = None
            if isinstance(failure, OSError | EOFError | pickle.UnpicklingError):
                raise DataError("The process that reads files for this forked one has ended.") from failure
            raise
    if error:
        raise error
    return result


def serve() -> None:
    """Answer calls until the child ends."""
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = pickle.dumps((None, function(*arguments)))
            except Exception as error:
                reply = pickle.dumps((error, None))
            sys.stdout.buffer.write(reply)
            sys.stdout.buffer.flush()


def _after_fork() -> None:
    global is_needed, _turn, _process
    is_needed, _turn, _process = "polars" in sys.modules, threading.Lock(), None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
# This file may be imported only after the fork.
if multiprocessing.parent_process() and multiprocessing.get_start_method() == "fork":
    _after_fork()
