"""A line on the terminal that follows a long run, and is gone when it ends."""

import sys
import threading
import time

_QUIET_SECONDS = 2.0


class ProgressLine:
    """Shows nothing in a run's first seconds, or where standard error is no terminal.

    Runs in several threads would write over each other. So only the main thread's shows, unless it is work
    that goes `one_at_a_time`.
    """

    def __init__(self, one_at_a_time: bool = False) -> None:
        self._began, self._width = time.monotonic(), 0
        self._is_shown = one_at_a_time or threading.current_thread() is threading.main_thread()

    def show(self, text: str) -> None:
        """Put `text` in place of the line so far."""
        seconds = time.monotonic() - self._began
        if seconds < _QUIET_SECONDS or not self._is_shown:
            return
        if sys.stderr is not None and sys.stderr.isatty():
            line = f"{text}, {seconds:.0f} s".ljust(self._width)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            self._width = len(line)

    def close(self) -> None:
        """Wipe the line."""
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
