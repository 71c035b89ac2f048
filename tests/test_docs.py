"""The examples, and the code in the README and the manual, all run."""

import doctest
import re
import runpy
import shlex
import shutil
import warnings
from pathlib import Path

import pytest

import conjugant as cj

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|pycon|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture
def folder(cli, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cj.ConjugantWarning)
        yield tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_page(page, folder, cli):
    """`python` blocks run; `pycon` and `console` blocks must also print what the page shows, if anything."""
    names = {}
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, names, page.name, page.name, 0)
            assert doctest.DocTestRunner(optionflags=flags).run(test, clear_globs=False).failed == 0
            names |= test.globs
        else:
            for command, shown in re.findall(
                r"^\$ conjugant (.*)\n((?:(?!\$ ).*\n)*)", code.replace("\\\n", ""), re.MULTILINE
            ):
                result = cli(*shlex.split(command, comments=True))
                assert result.exit_code == 0, result.stderr
                assert not shown.strip() or doctest.OutputChecker().check_output(
                    shown, result.stdout, flags
                ), result.stdout


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda script: script.name)
def test_example(script, folder, capsys):
    runpy.run_path(str(folder / "examples" / script.name), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_package_docstring():
    assert doctest.testmod(cj) == (0, 3)
