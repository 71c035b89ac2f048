"""A line on the terminal that follows a long run, and is gone when it ends."""

import sys
import threading
import time

_QUIET_SECONDS = 2.0


class ProgressLine:
    """Shows nothing in a run's first seconds, off the main thread, or where standard error is no terminal."""

    def __init__(self) -> None:
        self._began, self._width = time.monotonic(), 0

    def show(self, text: str) -> None:
        """Put `text` in place of the line so far."""
        seconds = time.monotonic() - self._began
        if seconds < _QUIET_SECONDS or threading.current_thread() is not threading.main_thread():
            return
        if sys.stderr is not None and sys.stderr.isatty():
            line = f"{text}, {seconds:.0f} s".ljust(self._width)
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            self._width = len(line)

    def close(self) -> None:
        """Wipe the line."""
        if self._width:
            print(f"\r{' ' * self._width}\r", end="", file=sys.stderr, flush=True)
