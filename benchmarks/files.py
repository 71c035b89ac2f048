"""Files as people save them, against the same rows in a clean file."""

import json
import tempfile
from pathlib import Path

import polars as pl

import conjugant as cj
from benchmarks.harness import Result, race, require_agreement, whole_process
from benchmarks.regression import table


def job_european():
    frame, numbers = table(1_000_000, 10, 5)
    formula = f"y ~ {numbers} + g"
    rows = pl.from_pandas(frame).with_columns(pl.col("g").cast(pl.String).str.replace("level", "Größe"))

    def european(header):
        options = {"separator": ";", "decimal_comma": True, "line_terminator": "\r\n", "float_precision": 7}
        return rows.write_csv(include_header=header, **options).encode("cp1252")

    with tempfile.TemporaryDirectory() as folder:
        clean, saved = Path(folder, "clean.csv"), Path(folder, "saved.csv")
        rows.write_csv(clean, float_precision=7)
        saved.write_bytes(european(header=True))
        job = "Semicolons, decimal commas and Windows-1252"
        yield race(
            f"{job}, {saved.stat().st_size / 1e6:.0f} MB",
            lambda: cj.regress(formula, saved).posterior.mean,
            {"the clean file": lambda: cj.regress(formula, clean).posterior.mean},
            0.5,
            1e-12,
        )
        with saved.open("ab") as file:
            file.writelines([european(header=False)] * 9)
        _, peak, output = whole_process("-m", "conjugant", "regress", saved, formula, "--json")
        require_agreement(job, "the count of rows", json.loads(output)["rows"], 10 * len(rows), 0)
        size = f"The same, {saved.stat().st_size / 1e9:.1f} GB, peak memory"
        yield Result(size, peak, "the limit", 500 * 2**20, 1, "bytes")
