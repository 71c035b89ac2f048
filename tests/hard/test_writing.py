"""A model file is always the old one or the new one, whole, and every update counts."""

import itertools
import os
import random
import resource
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hard.kinds import table
from hard.processes import PATIENCE, Child, command, without_privileges

import conjugant as cj
from conjugant.support import atomic


def fit_of(rows):
    return cj.regress("y ~ x + g", table(rows))


def left_in(folder="."):
    return sorted(os.listdir(folder))  # noqa: PTH208


WRITERS = {
    "save": lambda: cj.counts({"a": 40, "b": 50}).save("fit.cj"),
    "update": lambda: command("update", "fit.cj", "a=10", "b=20"),
}


def dying_at(step, write):
    """Be killed at that step among the calls and returns in the files that write. Gives their number."""
    steps, files = itertools.count(), ("support/atomic.py", "support/storage.py", "cli/models.py")

    def count(frame, *_):
        if frame.f_code.co_filename.endswith(files) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(count)
    write()
    sys.setprofile(None)
    return next(steps)


def kill_writers(name):
    model, write = Path("fit.cj"), WRITERS[name]
    cj.counts({"a": 30, "b": 30}).save(model)
    old = model.read_bytes()
    write()
    new = model.read_bytes()
    assert cj.load(model).rows == 90

    model.write_bytes(old)
    steps, found, drafts = dying_at(None, write), [], 0
    for step in sorted({*random.Random(0).sample(range(steps), 30), steps - 5}):
        model.write_bytes(old)
        if not (child := os.fork()):
            dying_at(step, write)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        found.append([old, new].index(model.read_bytes()))
        drafts += Path(".fit.cj.part").exists()
    assert found == sorted(found)
    assert (found[0], found[-1], drafts > 0) == (0, 1, True)

    # What the killed ones left neither blocks the next writer nor outlasts it.
    write()
    assert left_in() == ["fit.cj"]


@pytest.mark.parametrize("name", WRITERS)
def test_a_kill_at_any_moment_leaves_the_old_file_or_the_new(name):
    Child(kill_writers, name).result()


def with_little_room(old):
    fit = fit_of(90)
    fit.save("whole.cj")
    size = Path("whole.cj").stat().st_size
    for room in [*range(0, size, 211), size - 1]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        with pytest.raises(cj.WriteError, match="File too large"):
            fit.save("fit.cj")
        assert Path("fit.cj").read_bytes() == old
    resource.setrlimit(resource.RLIMIT_FSIZE, (size // 2, resource.RLIM_INFINITY))
    return [
        command("update", "fit.cj", "rows.csv"),
        *(command("predict", "fit.cj", "rows.csv", "-o", f"out.{end}") for end in ("csv", "parquet", "xlsx")),
    ]


def test_a_write_that_fails_part_way_changes_nothing():
    table(300, seed=1).to_csv("rows.csv", index=False)
    fit_of(60).save("fit.cj")
    old = Path("fit.cj").read_bytes()
    for code, message in Child(with_little_room, old).result():
        assert (code, message.count("\n")) == (1, 1)
        assert message.startswith("Error: Cannot write")
    assert Path("fit.cj").read_bytes() == old
    assert left_in() == ["fit.cj", "rows.csv", "whole.cj"]


def repeatedly(times, *arguments):
    return [command(*arguments, "--again")[0] for _ in range(times)]


def test_updates_and_merges_at_the_same_time_all_count_by_whatever_name():
    table(10, seed=1).to_csv("rows.csv", index=False)
    fit_of(60).save("fit.cj")
    fit_of(7).save("other.cj")
    Path("elsewhere").mkdir()
    Path("elsewhere/link.cj").symlink_to("../fit.cj")
    Path("here").symlink_to(".")
    names = ["fit.cj", "elsewhere/link.cj", Path.cwd() / "here" / "fit.cj"]
    children = [Child(repeatedly, 8, "update", name, "rows.csv") for name in names]
    children.append(Child(repeatedly, 8, "merge", "fit.cj", "other.cj", "-o", "fit.cj"))
    while any(child.process.is_alive() for child in children):
        assert cj.load("fit.cj").rows >= 60  # A reader needs no lock.
        children[0].process.join(0.01)
    assert [child.result() for child in children] == [[0] * 8] * 4
    assert cj.load("fit.cj").rows == 60 + 3 * 8 * 10 + 8 * 7
    assert Path("elsewhere/link.cj").is_symlink()
    assert left_in() == ["elsewhere", "fit.cj", "here", "other.cj", "rows.csv"]


@pytest.mark.parametrize("writer", ["save", "regress"])
def test_a_new_fit_is_not_undone_by_an_update_under_way(writer, monkeypatch):
    from filelock import FileLock

    table(25).to_csv("rows.csv", index=False)
    fit_of(60).save("fit.cj")
    arrived, acquire = threading.Event(), FileLock.acquire
    with ThreadPoolExecutor(1) as pool, atomic.one_writer("fit.cj"):
        loaded = cj.load("fit.cj")
        monkeypatch.setattr(FileLock, "acquire", lambda lock: (arrived.set(), acquire(lock))[1])
        if writer == "save":
            racing = pool.submit(fit_of(25).save, "fit.cj")
        else:
            racing = pool.submit(command, "regress", "rows.csv", "y ~ x", "-o", "fit.cj")
        racing.add_done_callback(lambda _: arrived.set())
        assert arrived.wait(PATIENCE)
        assert not racing.done()
        loaded.update(table(10)).save("fit.cj")
    assert cj.load("fit.cj").rows == 25


def test_threads_may_save_to_one_path():
    fits = [fit_of(rows) for rows in range(20, 28)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda fit: fit.save("fit.cj"), fits))
    assert 20 <= cj.load("fit.cj").rows < 28
    assert left_in() == ["fit.cj"]


def saving_where_forbidden():
    without_privileges()
    for path in ("kept.cj", "closed/fit.cj"):
        with pytest.raises(cj.WriteError, match=r"read-only|denied"):
            fit_of(9).save(path)
    return cj.load("closed/fit.cj").rows, cj.load("kept.cj").rows


def test_a_read_only_model_or_folder_is_left_alone():
    Path("closed").mkdir()
    for path in ("kept.cj", "closed/fit.cj"):
        fit_of(60).save(path)
    Path("kept.cj").chmod(0o444)
    Path("closed").chmod(0o555)
    assert Child(saving_where_forbidden).result() == (60, 60)


def test_odd_paths_work_or_are_refused_plainly():
    fit = fit_of(9)
    fit.save(name := "é" * 125 + ".cj")
    assert cj.load(name).rows == 9
    Path("loop.cj").symlink_to("loop.cj")
    os.mkfifo("pipe.cj")
    for path in ("x" * 300, "~no-such-user/fit.cj", "a\0b", "", ".", "loop.cj/x", "pipe.cj", None, 3.5):
        with pytest.raises(cj.ConjugantError):
            fit.save(path)
        with pytest.raises(cj.ConjugantError):
            cj.load(path)
    assert left_in() == ["loop.cj", "pipe.cj", name]


@pytest.mark.parametrize("option", ["--output", "--table"])
def test_a_tilde_does_not_hide_that_the_output_is_the_data(option, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (data := tmp_path / "rows.csv").write_text(text := "x,y\n1,2\n2,5\n3,5\n4,9\n")
    code, message = command("regress", "~/rows.csv", "y ~ x", f"{option}=~/rows.csv")
    assert (code, data.read_text()) == (1, text)
    assert "will not be overwritten" in message
