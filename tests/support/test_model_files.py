import json
import os
import zipfile

import numpy as np
import pytest

import conjugant as cj
from conjugant.support import limits


@pytest.fixture
def fit():
    return cj.regress("y ~ x + g", {"x": np.arange(12.0), "y": np.arange(12.0) % 5, "g": list("abc") * 4})


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.cj")
    return tmp_path / "fit.cj"


def edit(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    record = json.loads(members["model.json"])
    change(record)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**members, "model.json": json.dumps(record)}.items():
            archive.writestr(name, content)


def test_a_cut_file_is_refused(path):
    content = path.read_bytes()
    for length in range(0, len(content), 97):
        path.write_bytes(content[:length])
        with pytest.raises(cj.ModelFileError, match="damaged"):
            cj.load(path)


def test_a_changed_byte_is_refused_or_harmless(fit, path):
    content, refused = path.read_bytes(), 0
    for position in range(0, len(content), 13):
        path.write_bytes(content[:position] + bytes([content[position] ^ 0x41]) + content[position + 1 :])
        try:
            assert cj.load(path).summary().equals(fit.summary())
        except cj.ConjugantError:
            refused += 1
    assert refused > len(content) / 13 / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record.update(version=99), "newer"),
        (lambda record: record.update(family="other"), "newer"),
        (lambda record: record.pop("statistics"), "damaged"),
        (lambda record: record["statistics"]["cells"].pop(), "damaged"),
        (lambda record: record["design"].update(variables=[["x", "open('made', 'w')"]]), "damaged"),
        (lambda record: record["statistics"]["moments"]["factor"]["$array"].__setitem__(1, "O"), "damaged"),
    ],
)
def test_an_inconsistent_or_newer_record_is_refused(path, change, message):
    edit(path, change)
    with pytest.raises(cj.ModelFileError, match=message):
        cj.load(path)


def test_the_unpacked_size_is_limited(path, monkeypatch):
    monkeypatch.setattr(limits, "MODEL_FILE_BYTES", 100)
    with pytest.raises(cj.LimitError):
        cj.load(path)


def test_a_failed_save_leaves_the_old_file(fit, path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(cj.WriteError, match="No space"):
        fit.merge(fit).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_again_keeps_the_permissions_and_the_bytes(fit, path):
    before = path.read_bytes()
    path.chmod(0o600)
    cj.load(path).save(path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (before, 0o600)


def test_absent_places_are_named(fit, tmp_path):
    with pytest.raises(cj.ModelFileError, match=r"nowhere\.cj"):
        cj.load(tmp_path / "nowhere.cj")
    with pytest.raises(cj.WriteError, match="nowhere"):
        fit.save(tmp_path / "nowhere" / "fit.cj")
