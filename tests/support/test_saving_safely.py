"""Saving loses nobody's update, and shows no row or folder to those who should not see it."""

import errno
import os
import stat
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conjugant as cj


def table(rows=60, seed=0):
    generator = np.random.default_rng(seed)
    x, noise = generator.normal(size=(2, rows))
    return pd.DataFrame({"x": x, "y": x + noise, "g": np.resize(["a", "b", "c"], rows)})


ROWS = table()
LONER = ROWS.assign(g=["alone", *ROWS["g"][1:]])
FITS = {
    "regression": lambda rows: cj.regress("y ~ x + g", rows),
    "groups": lambda rows: cj.regress("y ~ x", rows, by="g"),
    "normal": lambda rows: cj.mvnormal(rows, columns=["x", "y"], rng=0),
    "counts": lambda rows: cj.counts(rows, column="g"),
}
every_family = pytest.mark.parametrize("fit_to", FITS.values(), ids=FITS)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = os.umask(0o022)
    yield
    os.umask(usual)


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@every_family
def test_the_second_of_two_writers_is_refused(fit_to):
    fit_to(ROWS).save("fit.cj")
    Path("link.cj").symlink_to("fit.cj")
    first, second = cj.load("fit.cj").update(table(30, 1)), cj.load("link.cj").update(table(15, 2))
    first.save("fit.cj")
    with pytest.raises(cj.WriteError, match="overwrite=True"):
        second.save("fit.cj")
    second.save("other.cj")
    cj.load("fit.cj").update(table(15, 2)).save("fit.cj")
    assert cj.load("fit.cj").rows == 105
    second.save("fit.cj", overwrite=True)
    assert cj.load("fit.cj").rows == 75


def test_one_writer_may_save_again_and_again_but_not_go_back():
    cj.counts({"a": 5, "b": 5}).save("fit.cj")
    fit = loaded = cj.load("fit.cj")
    for step in range(250):
        fit = fit.update({"a": 1})
        if step in (0, 1, 249):
            fit.save("fit.cj")
            fit.save("fit.cj")
    for stale in (loaded, loaded.update({"b": 1})):
        with pytest.raises(cj.WriteError, match="has changed"):
            stale.save("fit.cj")
    cj.counts({"a": 2, "b": 2}).merge(fit).save("fit.cj")
    assert cj.load("fit.cj").rows == 264


def test_an_online_learner_knows_its_file():
    cj.regress("y ~ x", ROWS).save("fit.cj")
    learner = cj.load("fit.cj").online()
    for y in (1.0, 2.0):
        learner.update({"x": 1.0}, y)
        learner.snapshot().save("fit.cj")
    cj.load("fit.cj").update(table(10, 1)).save("fit.cj")
    with pytest.raises(cj.WriteError, match="has changed"):
        learner.snapshot().save("fit.cj")


@every_family
def test_an_ordinary_model_file_holds_no_row(fit_to):
    with warnings.catch_warnings(action="error"):
        fit_to(ROWS).save("fit.cj")
    content = Path("fit.cj").read_bytes()
    assert mode("fit.cj") == 0o644
    assert not any(x.tobytes() in content and y.tobytes() in content for x, y in ROWS[["x", "y"]].to_numpy())


@pytest.mark.parametrize(
    "make",
    [
        lambda: FITS["regression"](LONER),
        lambda: FITS["groups"](LONER),
        lambda: FITS["counts"](LONER),
        lambda: FITS["normal"](ROWS.assign(x=ROWS["x"].mask(ROWS.index == 3))),
        lambda: cj.regress("y ~ x", LONER, by="g", pool=True, draws=50, rng=0),
        lambda: cj.regress("y ~ x + g", LONER, weights=np.linspace(3, 1, 60)),
        lambda: cj.regress_arrays(np.c_[ROWS["x"], ROWS.index == 5], ROWS["y"]),
        lambda: cj.regress("y ~ x", ROWS[:2]),
    ],
)
def test_a_model_file_with_rows_is_its_owners_alone(make):
    with warnings.catch_warnings(action="ignore"):
        fit = make()
    Path("old.cj").touch(0o644)
    for path in ("new.cj", "old.cj"):
        with pytest.warns(cj.ConjugantWarning, match=f"recovered from {path}. Only its owner can"):
            fit.save(path)
        assert mode(path) == 0o600


def test_pictures_of_rows_are_private_and_no_file_names_a_folder(cli, monkeypatch):
    (folder := Path("secret study").resolve()).mkdir()
    (data := folder / "rows.csv").write_text("A title\n\n" + ROWS.to_csv(index=False))
    arguments = ["regress", data, "y ~ I(x/2)", f"--report={folder}/a.html", "--plot", "a.png"]
    arguments += ["--plot-kind", "curve", "-o", folder / "fit.cj"]
    monkeypatch.setattr(sys, "argv", ["conjugant", *map(str, arguments)])
    assert cli(*arguments).stderr.count("Only its owner") == 2
    assert (mode(folder / "a.html"), mode("a.png"), mode(folder / "fit.cj")) == (0o600, 0o600, 0o644)
    page = (folder / "a.html").read_text()
    assert "conjugant regress rows.csv &#39;y ~ I(x/2)&#39; --report=a.html" in page
    assert "secret" not in page + zipfile.ZipFile(folder / "fit.cj").read("model.json").decode()
    cj.load(folder / "fit.cj").report("plain.html")
    assert mode("plain.html") == 0o644


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("rows", [ROWS, LONER])
@pytest.mark.parametrize("may_give_away", [True, False])
def test_a_file_that_a_team_shares_stays_theirs(rows, may_give_away, monkeypatch):
    def change_group_only(descriptor, owner, group, fchown=os.fchown):
        if owner != -1:
            raise PermissionError(errno.EPERM, "Operation not permitted")
        fchown(descriptor, owner, group)

    Path("fit.cj").touch()
    os.chown("fit.cj", 54321, 54322)
    Path("fit.cj").chmod(0o660)
    if not may_give_away:
        monkeypatch.setattr(os, "fchown", change_group_only)
    FITS["regression"](rows).save("fit.cj")
    saved = Path("fit.cj").stat()
    assert (saved.st_uid, saved.st_gid, mode("fit.cj")) == (54321 if may_give_away else 0, 54322, 0o660)


def test_a_save_waits_for_a_reader_as_it_must_on_windows(monkeypatch):
    denials = [PermissionError(errno.EACCES, "Access is denied")] * 3

    def replace_when_free(source, target, replace=os.replace):
        if denials:
            raise denials.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_when_free)
    FITS["counts"](ROWS).save("fit.cj")
    assert (cj.load("fit.cj").rows, denials) == (60, [])
