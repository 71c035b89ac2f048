"""Conjugant works where it can write nothing, and whatever becomes of Numba's cache."""

import resource
import shutil
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

from hard.kinds import table
from hard.processes import Child, python, without_privileges

import conjugant as cj

SESSION = """
import os, sys
import conjugant as cj
from conjugant.cli import application

assert "installed" in cj.__file__
for folder in (os.path.dirname(cj.__file__), os.environ["HOME"]):
    try:
        open(folder + "/probe", "w")
    except PermissionError:
        continue
    sys.exit("the folder can be written")
online = cj.regress("y ~ x", "rows.csv").online()
online.update({"x": 1.0}, 2.0)
assert "numba" in sys.modules and online.snapshot().rows == 61
application(["regress", "rows.csv", "y ~ x", "-o", "fit.cj", "--plot", "plot.png"])
"""


def run_installed():
    without_privileges()
    home = str(Path("home").absolute())
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], home)
    return python(SESSION, PYTHONPATH="installed", NUMBA_CACHE_DIR="", MPLCONFIGDIR="", **folders)


def test_read_only_install_and_home_folders():
    shutil.copytree(Path(cj.__file__).parent, "installed/conjugant", ignore=shutil.ignore_patterns("*.nb?"))
    Path("home").mkdir()
    table().to_csv("rows.csv", index=False)
    for folder in [Path("home"), *filter(Path.is_dir, Path("installed").rglob("*"))]:
        folder.chmod(0o555)
    assert "60 used" in Child(run_installed).result()
    assert cj.load("fit.cj").rows == 60
    assert Path("plot.png").stat().st_size


def write_loop(result):
    Path("loops.py").write_text(
        f"from conjugant.compiler import compiled\n@compiled\ndef loop(x): return {result}"
    )


def loop():
    """The loop as a new process would find it."""
    sys.modules.pop("loops", None)
    invalidate_caches()
    return import_module("loops").loop


def cached(pattern):
    return sorted(Path(loop().stats.cache_path).glob(pattern))


def cut_short():
    for pattern in ("*.nbi", "*.nbc"):
        for kept in (0, 40):
            cached(pattern)[0].write_bytes(cached(pattern)[0].read_bytes()[:kept])
            assert loop()(1) == 2
    return 2


def flipped():
    content = bytearray(cached("*.nbc")[0].read_bytes())
    content[500:1500] = bytes(1000)
    cached("*.nbc")[0].write_bytes(content)
    return 2


def written_by_two_at_once():
    """Each took the first free name, so the index for one type points at the code for the other."""
    loop()(1.5)
    first, second = cached("*.nbc")
    first.write_bytes(second.read_bytes())
    return 2


def upgraded_on_a_full_disk():
    """There is room for the new index, which then points at the old code."""
    write_loop("x + 100")
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, resource.RLIM_INFINITY))
    assert loop()(1) == 101
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    return 101


def survive():
    sys.path.insert(0, str(Path.cwd()))
    sys.dont_write_bytecode = True
    for trouble in (cut_short, flipped, written_by_two_at_once, upgraded_on_a_full_disk):
        write_loop("x + 1")
        assert loop()(1) == 2
        expected = trouble()
        assert repr(loop()(1)) == repr(expected), trouble
        mended = loop()
        assert (mended(1), sum(mended.stats.cache_hits.values())) == (expected, 1), trouble


def test_a_spoiled_cache_is_made_again():
    Child(survive).result()
