"""Print the table of ratios: `python -m benchmarks [WORD ...]` runs the jobs whose names hold a word.

A job is a function named `job_...` in any module here. It yields `harness.Result`s.
"""

import logging
import os
import sys
import warnings
from importlib import import_module
from pathlib import Path


def main() -> None:
    # These pin OpenBLAS to an older, slower kernel, and must go before NumPy loads.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    print("| Job | Conjugant | Peer | Peer's | Ratio | Target |\n|---|---|---|---|---|---|")
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        for name, job in list(vars(import_module(f"benchmarks.{path.stem}")).items()):
            wanted = not sys.argv[1:] or any(word in f"{path.stem}.{name}" for word in sys.argv[1:])
            if name.startswith("job_") and wanted:
                for result in job():
                    print(f"| {' | '.join(result.cells())} |", flush=True)


if __name__ == "__main__":
    main()
