"""The `conjugant` command. Each module here adds its commands to the one application."""

import gc
from importlib import import_module

from conjugant.cli.application import application

# In the order that the help lists them.
for _module in (
    "regression",
    "choosing",
    "normal",
    "counts",
    "models",
):
    import_module(f"{__name__}.{_module}")


def main() -> None:
    """Run the command line."""
    try:
        application(prog_name="conjugant")
    finally:
        # On the way out Python searches every object of pandas and SciPy for cycles, for a tenth of a second.
        gc.freeze()
