"""Conjugant works where it can write nothing, and caches compiled code where it can."""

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
        f"from conjugant.support.compiler import compiled\n@compiled\ndef loop(x): return {result}"
    )


def loop():
    """The loop as a new process would find it."""
    sys.modules.pop("loops", None)
    invalidate_caches()
    return import_module("loops").loop


def compile_then_edit():
    sys.path.insert(0, str(Path.cwd()))
    sys.dont_write_bytecode = True
    for addend in (1, 100):
        write_loop(f"x + {addend}")
        assert loop()(1) == 1 + addend
        again = loop()
        assert (again(1), sum(again.stats.cache_hits.values())) == (1 + addend, 1)


def test_compiled_code_is_cached_until_its_source_changes():
    Child(compile_then_edit).result()
