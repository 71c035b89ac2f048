"""Dask frames and `--scheduler`, on worker processes that these tests start on loopback."""

import io
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from grouped import stores

import conjugant as cj

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **options) as cluster,
        distributed.Client(cluster) as connection,
    ):
        yield connection


@pytest.fixture(scope="module")
def data():
    """Sorted, so that each partition has its own range of x. One level is in the last partition only."""
    frame = stores(4, 60).sort_values("x", ignore_index=True).assign(w=np.linspace(0.5, 2, 240))
    frame.loc[234:, "kind"] = "A rare one"
    return frame


def spread(data, client):
    """Twelve partitions, among them empty ones first, in the middle and last. They refuse to come home."""
    home, edges = os.getpid(), [0, 0, 1, 30, 60, 60, 90, 120, 150, 180, 210, 240, 240]

    def partition(start, stop):
        assert os.getpid() != home
        return data[start:stop]

    return dd.from_map(partition, edges[:-1], edges[1:], meta=data[:0])


@pytest.fixture
def frame(data, client, monkeypatch):
    from conjugant.tables.partitions import DaskFrame

    monkeypatch.setattr(DaskFrame, "_whole_tables", lambda *_: pytest.fail("rows came to the client"))
    return spread(data, client)


def assert_same(found, expected):
    assert found.rows == expected.rows
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + kind", {"weights": "w"}),
        ("y ~ spline(scale(x), 4) + poly(z, 2) + kind", {"frequencies": "n"}),
        ("y ~ .", {"prior": cj.priors.Shrinkage()}),
        ("y ~ rbf(x, 3) + z", {"by": "store"}),
    ],
)
def test_a_regression_equals_the_batch_fit_and_predicts_lazily(frame, data, formula, options):
    frame, data = (rows.assign(n=(2 * rows["w"]).round()) for rows in (frame, data))
    fit, expected = cj.regress(formula, frame, **options), cj.regress(formula, data, **options)
    assert fit.rows == pytest.approx(expected.rows)
    pd.testing.assert_frame_equal(fit.summary(), expected.summary(), rtol=1e-7)
    lazy = fit.predict(frame, level=0.8)
    assert isinstance(lazy, dd.DataFrame)
    pd.testing.assert_frame_equal(lazy.compute(), expected.predict(data, level=0.8), rtol=1e-6)


def test_pooling_and_updates(frame, data):
    fit = cj.regress("y ~ x", frame, by="store", pool=True, rng=1)
    expected = cj.regress("y ~ x", data, by="store", pool=True, rng=1)
    assert ((fit.summary() - expected.summary())["mean"].abs() < 0.1 * expected.summary()["sd"]).all()
    pd.testing.assert_frame_equal(fit.predict(frame).compute(), fit.predict(data))
    for start in (cj.regress("y ~ x + z", data), cj.regress_arrays(data[["x", "z"]], data["y"])):
        assert_same(start.update(frame), cj.regress("y ~ x + z", [data, data], again=True))
        pd.testing.assert_frame_equal(start.predict(frame).compute(), start.predict(data))


def test_the_multivariate_normal(frame, data):
    fit = cj.mvnormal(frame)
    assert_same(fit, cj.mvnormal(data))
    holes, lazy_holes = (each.assign(z=each["z"].where(each["y"] > 0)) for each in (data, frame))
    found, expected = (cj.mvnormal(each, rng=0).summary() for each in (lazy_holes, holes))
    assert found["missing"].equals(expected["missing"])
    assert ((found - expected)["mean"].abs() < 0.1 * expected["sd"]).all()
    predictions = fit.predict(lazy_holes).compute().set_index("column", append=True)
    pd.testing.assert_frame_equal(predictions, fit.predict(holes), check_index_type=False)
    pd.testing.assert_frame_equal(fit.mahalanobis(frame).compute(), fit.mahalanobis(data))


def test_counts_and_tests(frame, data):
    assert_same(cj.counts(frame, column="kind"), cj.counts(data, column="kind"))
    assert_same(cj.counts(frame["kind"]), cj.counts(data["kind"]))
    assert_same(*(cj.counts(each, column="kind", by="store") for each in (frame, data)))
    assert_same(
        *(cj.ab(each.assign(won=each["y"] > 1), arm="store", outcome="won") for each in (frame, data))
    )


def test_dropped_rows_are_counted_and_mistakes_located(frame, data):
    with pytest.warns(cj.ConjugantWarning, match=f"Dropped {(data['z'] <= -1).sum()} rows") as caught:
        cj.regress("y ~ z", frame.assign(z=frame["z"].where(frame["z"] > -1)))
    assert len(caught) == 1
    with pytest.raises(cj.DataError, match=r"partition 10, .*'y' is infinite.*index 239"):
        cj.regress("y ~ x", frame.assign(y=frame["y"].where(frame["w"] < 2, np.inf)))
    with pytest.raises(cj.InputError, match="must be columns"):
        cj.regress("y ~ x", frame, weights=np.ones(240))
    with pytest.raises(cj.InputError, match="level"):
        cj.regress("y ~ x", data).predict(frame, level=95)


def test_jobs_that_need_the_rows_fetch_a_partition_at_a_time(data, client):
    fit = cj.regress("y ~ x", data)
    lazy = spread(data, client)
    np.testing.assert_allclose(fit.predictive(lazy).logpdf(data["y"]), fit.predictive(data).logpdf(data["y"]))


def test_it_works_without_a_cluster(data):
    import dask

    with dask.config.set(scheduler="threads"):
        assert_same(cj.regress("y ~ x + kind", dd.from_pandas(data, 5)), cj.regress("y ~ x + kind", data))


def test_the_command_line_sends_files_to_the_workers(cli, client, data):
    for number, start in enumerate(range(0, 240, 60)):
        data[start : start + 60].to_csv(f"part{number}.csv", sep=";", decimal=",", index=False)
    remote = ("--scheduler", client.scheduler.address)
    for command in (
        ("regress", "part*.csv", "y ~ spline(x, 3) + kind"),
        ("regress", "part*.csv", "y ~ x", "--by", "store"),
        ("mvnormal", "part*.csv"),
        ("counts", "part*.csv", "--column", "kind"),
    ):
        with distributed.get_task_stream(client) as stream:
            found = pd.DataFrame(cli.json(*command, *remote)["summary"])
        assert len(stream.data) > 4
        pd.testing.assert_frame_equal(found, pd.DataFrame(cli.json(*command)["summary"]))
    assert cli("regress", "part[01].csv", "y ~ x", "-o", "fit.cj", *remote).exit_code == 0
    assert "already in this fit" in cli.error("update", "fit.cj", "part1.csv")
    assert "given twice" in cli.error("update", "fit.cj", "part2.csv", "part2.csv", *remote)
    assert (
        cli("predict", "fit.cj", "part*.csv", *remote).stdout == cli("predict", "fit.cj", "part*.csv").stdout
    )
    assert "standard input" in cli.error("regress", "-", "y ~ x", *remote, stdin=data.to_csv())


def test_workers_share_a_large_file_and_take_small_ones_together(cli, client, data, monkeypatch):
    data.to_parquet("large.parquet", row_group_size=50)
    for row in range(0, 240, 2):
        data[row : row + 2].to_csv(f"row{row:03}.csv", index=False)
    monkeypatch.setattr("conjugant.tables.partitions.TASK_BYTES", 1000)
    remote, expected = ("--scheduler", client.scheduler.address), cj.regress("y ~ x", data)
    for path in ("row*.csv", "large.parquet"):
        with distributed.get_task_stream(client) as stream:
            cli.json("regress", path, "y ~ x", "-o", "fit.cj", *remote)
        assert 4 < len(stream.data) < 100
        assert_same(cj.load("fit.cj"), expected)
    assert "already in this fit" in cli.error("update", "fit.cj", "large.parquet")
    command = ("predict", "fit.cj", "large.parquet")
    here, there = (pd.read_csv(io.StringIO(cli(*command, *more).stdout)) for more in ((), remote))
    pd.testing.assert_frame_equal(there, here)
    data.assign(x=data["x"].where(data.index != 200, np.inf)).to_parquet("bad.parquet")
    assert "row 201 of" in cli.error("regress", "bad.parquet", "y ~ x", *remote)


def test_files_on_the_workers_share_their_conventions(cli, client):
    Path("a.tsv").write_text("x\ty\n1.234\t1\n2.345\t3\n")
    Path("b.tsv").write_text("x\ty\n0,5\t2\n7,5\t1\n")
    cli.json("regress", "?.tsv", "y ~ x", "-o", "fit.cj", "--scheduler", client.scheduler.address)
    assert_same(cj.load("fit.cj"), cj.regress("y ~ x", {"x": [1234, 2345, 0.5, 7.5], "y": [1, 3, 2, 1]}))


def test_an_absent_scheduler_is_a_plain_error(cli, data, monkeypatch):
    monkeypatch.setattr("conjugant.support.cluster._CONNECT_SECONDS", 0.3)
    data.to_csv("rows.csv")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        assert "Cannot reach" in cli.error("regress", "rows.csv", "y ~ x", "--scheduler", address)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert '".[dask]"' in cli.error("regress", "rows.csv", "y ~ x", "--scheduler", address)


def test_importing_the_package_leaves_dask_and_numba_alone():
    code = "import sys, conjugant.cli; assert not {'dask', 'numba', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_worker_that_dies_in_mid_fit_changes_nothing(client, data, tmp_path):
    marker, home = tmp_path / "died", os.getpid()

    def partition(start):
        if start == 120 and not marker.exists() and os.getpid() != home:
            marker.touch()
            os._exit(1)
        return data[start : start + 10]

    frame = dd.from_map(partition, range(0, 240, 10), meta=data[:0])
    troubled = cj.regress("y ~ x + z", frame)
    assert marker.exists()
    pd.testing.assert_frame_equal(
        troubled.summary(), cj.regress("y ~ x + z", frame).summary(), check_exact=True
    )
    assert_same(troubled, cj.regress("y ~ x + z", data))
