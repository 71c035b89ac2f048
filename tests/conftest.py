import json
import signal
from pathlib import Path

import matplotlib as mpl
import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from conjugant.cli import application

ROOT = Path(__file__).parent.parent

mpl.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of published data sets, which are not ours to distribute."""
    folder = ROOT.parent / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("the published reference data are not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def penguins():
    return ROOT / "examples" / "penguins.csv"


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


class CommandLine:
    """Runs `conjugant` in this process. An exception that is not a clean exit fails the test."""

    def __call__(self, *arguments, stdin=None):
        return CliRunner().invoke(
            application, [str(each) for each in arguments], input=stdin, catch_exceptions=False
        )

    def json(self, *arguments, stdin=None):
        result = self(*arguments, "--json", stdin=stdin)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))

    def error(self, *arguments, stdin=None):
        """The message of a command that must fail plainly."""
        result = self(*arguments, stdin=stdin)
        assert result.exit_code != 0
        assert result.stdout == ""
        return result.stderr


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """The command line, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return CommandLine()


@pytest.fixture
def interruptible():
    """Ctrl-C raises, even where the tests were started in the background and so ignore it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
