"""`python -m conjugant`."""

from conjugant.cli import main

main()
