"""Reports and the export to ArviZ. They have no peers, so each stands beside work that it cannot avoid."""

import io
import tempfile
from pathlib import Path

import numpy as np

import conjugant as cj
from benchmarks.harness import Result, median_seconds

FORMULA = "y ~ x + z"


def _rows(count):
    x, z, noise = np.random.default_rng(0).normal(size=(3, count))
    return {"x": x, "z": z, "y": x - z + noise}


def _beside(job, ours, name, floor):
    seconds, _ = median_seconds({"": ours, name: floor}, rounds=3)
    return Result(job, seconds[""], name, seconds[name], None)


def job_report():
    from matplotlib.figure import Figure

    rows = _rows(100_000)
    fit = cj.regress(FORMULA, rows)
    with tempfile.TemporaryDirectory() as folder:
        fit.report(path := Path(folder, "report.html"), rows)
        images = path.read_text("utf-8").count("<img")

        def empty_figures():
            for _ in range(images):
                figure = Figure((7, 4.4), layout="constrained")
                figure.subplots()
                figure.savefig(io.BytesIO(), format="png", dpi=150)

        floor = f"Matplotlib, {images} empty figures"
        yield _beside("Report, 100,000 rows", lambda: fit.report(path, rows), floor, empty_figures)


def job_arviz():
    rows = _rows(10_000)
    fit = cj.regress(FORMULA, rows)
    floor = "filling the log likelihood"
    yield _beside("to_arviz, 10,000 rows", lambda: fit.to_arviz(rows), floor, lambda: np.ones((4000, 10_000)))
