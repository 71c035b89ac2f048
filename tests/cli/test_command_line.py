"""What holds for every command: its options, its standard output, and its arguments on Windows."""

import errno
import io
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest

import conjugant as cj
from conjugant.cli import application
from conjugant.tables import write_table

ROWS = "x,y\n1,2\n2,5\n3,5\n4,9\n5,9\n6,13\n7,12\n8,17\n"


@pytest.fixture(autouse=True)
def _rows(cli):
    Path("rows.csv").write_text(ROWS)


@pytest.mark.parametrize(
    "arguments",
    [
        ("regress", "rows.csv", "y ~ x", "--level", "0.5", "--level=0.9"),
        ("mvnormal", "rows.csv", "-o", "a.cj", "--output", "b.cj"),
        ("counts", "a=3", "b=4", "--day-first", "--month-first"),
    ],
)
def test_an_option_given_twice_is_refused(cli, arguments):
    assert "is given twice" in cli.error(*arguments)


def test_a_repeatable_option_is_used_each_time(cli):
    assert len(cli.json("regress", "rows.csv", "y ~ x", "--prob", "x > 0", "--prob", "x > 2")["prob"]) == 2


@pytest.mark.parametrize(
    ("arguments", "lines"),
    [
        (("regress", "rows.csv", "y ~ x", "--table", "-"), 2),
        (("compare", "rows.csv", "y ~ x", "y ~ 1", "--table", "-"), 2),
        (("counts", "a=3", "b=4", "c=9", "--table", "-"), 3),
        (("mvnormal", "rows.csv", "--distances", "-"), 8),
    ],
)
def test_a_table_has_standard_output_to_itself(cli, arguments, lines):
    result = cli(*arguments)
    assert len(pd.read_csv(io.StringIO(result.stdout))) == lines
    assert "Rows" in result.stderr
    assert "both go to standard output" in cli.error(*arguments, "--json")


def test_what_cannot_have_standard_output_is_refused(cli):
    assert "both go" in cli.error("mvnormal", "rows.csv", "--distances", "-", "--table", "-")
    assert "both go" in cli.error("impute", "rows.csv", "--table", "-")
    for option in ("-o", "--report", "--plot"):
        assert cli.error("regress", "rows.csv", "y ~ x", option, "-")
    assert not Path("-").exists()


def test_arguments_are_never_expanded_and_merge_takes_a_pattern(cli):
    with mock.patch("typer.core.TyperGroup.main") as main:
        application(["show", "?"])
    assert main.call_args.kwargs["windows_expand_args"] is False
    for name in ("a.cj", "b.cj"):
        cj.counts({"a": 3, "b": 4}).save(name)
    assert cli.json("merge", "?.cj")["rows"] == 14


@pytest.mark.parametrize("table", [[], ["--table", "-"]])
def test_a_pipe_closed_as_on_windows_ends_the_command_quietly(table, monkeypatch, capsys):
    class Closed(io.BytesIO):
        def write(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Closed()))
    with pytest.raises(SystemExit, match="1"):
        application(["regress", "rows.csv", "y ~ x", *table])
    assert capsys.readouterr().err == ""


def test_a_closed_pipe_ends_the_process_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "conjugant", "counts", "a=3", "b=4"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


def test_a_file_in_a_folder_of_data_is_not_overwritten(cli):
    Path("parts").mkdir()
    write_table([pd.read_csv("rows.csv")], "parts/one.parquet")
    assert "is an input" in cli.error("regress", "parts", "y ~ x", "--table", "parts/one.parquet")
