"""Each file format against reading it once, and files as people save them against a clean one."""

import gzip
import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import conjugant as cj
from benchmarks.harness import Result, median_seconds, race, require_agreement, whole_process
from benchmarks.regression import table


def sample_rows(count):
    rng = np.random.default_rng(0)
    numbers = {name: rng.normal(size=count).round(6) for name in ("a", "b", "c", "d", "y")}
    return pl.DataFrame(numbers).with_columns(g=pl.format("level{}", pl.Series(rng.integers(20, size=count))))


def job_formats():
    """The peer only reads, so its answer is the number of rows."""
    rows = sample_rows(1_000_000)
    with tempfile.TemporaryDirectory() as name:
        folder, text = Path(name), rows.write_csv().encode()
        (folder / "a.csv").write_bytes(text)
        (folder / "a.csv.gz").write_bytes(gzip.compress(text, 1))
        rows.write_parquet(folder / "a.parquet")
        rows.write_ndjson(folder / "a.jsonl")
        rows[:20_000].write_excel(folder / "a.xlsx")
        for number in range(200):
            rows.slice(200 * number, 200).write_csv(folder / f"small{number}.csv")
        for job, file, read in [
            ("CSV, 1,000,000 x 6", "a.csv", pl.read_csv),
            ("gzipped CSV, 1,000,000 x 6", "a.csv.gz", pl.read_csv),
            ("Parquet, 1,000,000 x 6", "a.parquet", pl.read_parquet),
            ("JSON Lines, 1,000,000 x 6", "a.jsonl", pl.read_ndjson),
            ("xlsx, 20,000 x 6", "a.xlsx", pl.read_excel),
            ("one CSV file of 200 rows", "small0.csv", pl.read_csv),
            ("200 CSV files of 200 rows", "small*.csv", pl.read_csv),
        ]:
            peers = {"polars, reading alone": lambda path=folder / file, read=read: len(read(path))}
            yield race(
                f"Fit from {job}",
                lambda path=folder / file: cj.regress("y ~ .", path).rows,
                peers,
                0.3 if "*" in file else None,
                0,
                3,
            )
        (folder / "gaps.csv").write_bytes(text.replace(b"level7\n", b"level7,\n\n"))
        yield race(
            "Fit from a CSV with empty lines and spare commas",
            lambda: cj.regress("y ~ .", folder / "gaps.csv").posterior.mean,
            {"the clean file": lambda: cj.regress("y ~ .", folder / "a.csv").posterior.mean},
            None,
            1e-10,
            3,
        )


def job_many_tables():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.normal(size=50_000) for name in "xy"})
    rows = rows.assign(
        g=[f"level{row // 50}" for row in rows.index], v=[f"answer{row}" for row in rows.index]
    )
    tables = [rows[start : start + 50] for start in range(0, len(rows), 50)]
    for name, fit in [
        ("a regression", lambda data: cj.regress("y ~ x + g", data).posterior.mean),
        ("counts", lambda data: cj.counts(data, "v").counts.to_numpy()),
    ]:
        yield race(
            f"1,000 tables that each bring new labels, {name}",
            partial(fit, tables),
            {"the one table": partial(fit, rows)},
            0.2,
            1e-9,
        )


def job_predictions():
    with tempfile.TemporaryDirectory() as name:
        data, model, output = (Path(name, file) for file in ("a.csv", "fit.cj", "out.csv"))
        sample_rows(1_000_000).write_csv(data)
        cj.regress("y ~ .", data).save(model)
        copy = f"import polars as pl; pl.read_csv({str(data)!r}).write_csv({str(output)!r})"
        calls = {
            "copy": lambda: whole_process("-c", copy),
            "ours": lambda: whole_process("-m", "conjugant", "predict", model, data, "-o", output),
        }
        seconds, _ = median_seconds(calls, 2)
        expected = cj.load(model).predict(data)["mean"]
        require_agreement("predict", "the call in Python", pl.read_csv(output)["mean"], expected, 1e-12)
        job = "Predict 1,000,000 rows, CSV to CSV, whole process"
        yield Result(job, seconds["ours"], "polars, copying the file", seconds["copy"], None)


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
