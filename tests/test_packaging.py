"""What an import costs, and what a missing extra says."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import conjugant as cj

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("module", ["conjugant", "conjugant.cli"])
def test_an_import_loads_no_heavy_library(module):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert module in loaded.split()
    assert not {"numba", "matplotlib", "sklearn", "dask", "arviz", "jinja2"} & set(loaded.split())


def test_a_plain_regression_loads_no_sampler_and_no_imputer():
    code = "import sys, conjugant; str(conjugant.regress('y ~ x', {'x': range(5), 'y': [2, 1, 5, 4, 7]}))"
    command = [sys.executable, "-c", f"{code}; print(*sys.modules)"]
    loaded = set(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split())
    assert "conjugant.regression" in loaded
    assert not {"numba", "scipy.linalg", "scipy.stats", "conjugant.imputation"} & loaded


@pytest.mark.parametrize(
    ("extra", "use"),
    [("sklearn", lambda: __import__("conjugant.sklearn")), ("arviz", cj.counts({"A": 1, "B": 2}).to_arviz)],
    ids=["sklearn", "arviz"],
)
def test_a_missing_extra_gives_the_command_that_installs_it(extra, use, monkeypatch):
    for name in [name for name in sys.modules if re.match(rf"(conjugant\.)?{extra}\b", name)]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ImportError, match=re.escape(f'pip install ".[{extra}]"')) as caught:
        use()
    assert isinstance(caught.value, cj.ConjugantError)
    assert extra in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
