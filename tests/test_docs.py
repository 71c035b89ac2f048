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
BLOCK = re.compile(r"^(<!-- sampled -->\n)?```(python|pycon|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
NUMBER = re.compile(r"[<>]?-?\d+(?:,\d{3})*(?:\.\d+)?")
DECIMAL = re.compile(r"-?\d+\.\d+")


class SampledChecker(doctest.OutputChecker):
    """For a block marked `<!-- sampled -->`, whose chains may take another path on another processor.

    Its words must be as shown. A decimal may be off by a tenth of its line's largest, or by 1 in its last
    place. Whole numbers, such as counts of draws, may differ.
    """

    def check_output(self, want, got, optionflags):
        want = want.replace("<BLANKLINE>", "")
        if NUMBER.sub("#", want).split() != NUMBER.sub("#", got).split():
            return False
        for shown_line, printed_line in zip(want.splitlines(), got.splitlines(), strict=True):
            shown, printed = DECIMAL.findall(shown_line), DECIMAL.findall(printed_line)
            slack = 0.1 * max((abs(float(number)) for number in shown), default=0)
            for expected, actual in zip(shown, printed, strict=True):
                last_place = 10.0 ** -len(expected.partition(".")[2])
                if abs(float(expected) - float(actual)) > max(slack, 1.5 * last_place):
                    return False
        return True


def page_name(page):
    return page.name


@pytest.fixture
def folder(cli, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cj.ConjugantWarning)
        yield tmp_path


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=page_name
)
def test_page(page, folder, cli):
    """`python` blocks run; `pycon` and `console` blocks must also print what the page shows, if anything."""
    names = {}
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    for sampled, language, code in BLOCK.findall(page.read_text("utf-8")):
        checker = SampledChecker() if sampled else doctest.OutputChecker()
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, names, page.name, page.name, 0)
            runner = doctest.DocTestRunner(checker, verbose=False, optionflags=flags)
            assert runner.run(test, clear_globs=False).failed == 0
            names |= test.globs
        else:
            for command, shown in re.findall(
                r"^\$ conjugant (.*)\n((?:(?!\$ ).*\n)*)", code.replace("\\\n", ""), re.MULTILINE
            ):
                result = cli(*shlex.split(command, comments=True))
                assert result.exit_code == 0, result.stderr
                assert not shown.strip() or checker.check_output(shown, result.stdout, flags), result.stdout


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda script: script.name)
def test_example(script, folder, capsys):
    runpy.run_path(str(folder / "examples" / script.name), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", page.read_text("utf-8")))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_runs_the_tests_as_ci_does():
    command = (ROOT / ".ci" / "run").read_text("utf-8").splitlines()[-1]
    assert f"&& {command}\n" in (ROOT / "README.md").read_text("utf-8")


def test_every_recipe_is_offered():
    guide = (ROOT / "docs" / "which-model.md").read_text("utf-8")
    recipes = [f"recipes/{page.name}" for page in (ROOT / "docs" / "recipes").glob("*.md")]
    assert [recipe for recipe in recipes if recipe not in guide] == []


def test_package_docstring():
    assert doctest.testmod(cj) == (0, 3)
