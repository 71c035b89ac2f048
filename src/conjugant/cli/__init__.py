"""The `conjugant` command."""

import gc

from conjugant.cli.application import application


def main() -> None:
    """Run the command line."""
    # Loading pandas and SciPy makes many objects and no garbage, so searching them for cycles is wasted.
    gc.set_threshold(100_000)
    try:
        application(prog_name="conjugant")
    finally:
        gc.freeze()  # Or Python would search them all on the way out.
