"""Formulas, expressions, prior files and model files give an answer or our own error, and never run code."""

import json
import pickle
import sys
from pathlib import Path

import pytest
from hard import fuzzing
from hard.processes import Child
from hypothesis import given, settings
from hypothesis import strategies as st

import conjugant as cj

# Arithmetic on absurd numbers may warn of overflow.
pytestmark = pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning", "ignore::RuntimeWarning")


@pytest.mark.parametrize("target", fuzzing.TARGETS)
@settings(max_examples=150)
@given(st.data())
def test_only_our_own_errors_come_out(target, data):
    fuzzing.TARGETS[target](lambda items: items[data.draw(st.integers(0, len(items) - 1))])


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*fuzzing.JUNK, *fuzzing.BASES, *"xg012"]) | st.characters(), max_size=12))
def test_nor_from_any_text(pieces):
    fuzzing.try_text("".join(pieces))


CODE = [
    "open('ran', 'w')",
    "I(open('ran', 'w'))",
    "{open('ran', 'w')}",
    "np.save('ran', x)",
    "__import__('os').mkdir('ran')",
    "`__import__('os').mkdir('ran')`",
    "C(x, levels=open('ran', 'w'))",
    "spline(x, df=eval(\"open('ran', 'w')\"))",
    "I([open('ran', 'w') for _ in 'a'])",
    "I((lambda: open('ran', 'w'))())",
    "I(f\"{open('ran', 'w')}\")",
    "x.tofile('ran')",
    "Q(\"open('ran', 'w')\")",
    "os.mkdir('ran')",
]


class Runs:
    def __reduce__(self):
        return open, ("ran", "w")


def offer_code():
    fit = fuzzing.fitted("factors")
    contents = fuzzing.members("factors")
    seen = []

    def watch(event, arguments):
        if event == "pickle.find_class" or (event == "compile" and "'ran'" in str(arguments[0])):
            seen.append(event)

    sys.addaudithook(watch)
    for code in CODE:
        for offer in (
            lambda text: cj.regress(f"y ~ {text}", fuzzing.DATA),
            lambda text: cj.regress(f"{text} ~ z", fuzzing.DATA),
            lambda text: cj.select(f"y ~ z + {text}", fuzzing.DATA),
            lambda text: fit.prob(f"{text} > 0"),
            lambda text: cj.priors.from_text(f"GPrior({text})"),
            cj.priors.from_text,
        ):
            with pytest.raises(cj.ConjugantError):
                offer(code)
        # A column may have any name, and under a dot it is part of the formula.
        assert len(cj.regress("y ~ .", {"y": [1, 2, 4], code: [1, 2, 3]}).names) == 2

    record = json.loads(contents["model.json"])
    for container, key in list(fuzzing.places(record)):
        if isinstance(old := container[key], str):
            container[key] = CODE[1]
            fuzzing.try_model(fuzzing.archived(contents | {"model.json": json.dumps(record)}))
            container[key] = old
    pickled = pickle.dumps(Runs())
    as_objects = contents["model.json"].replace(b'"<f8"', b'"O"')
    for content in (pickled, fuzzing.archived(dict.fromkeys(contents, pickled) | {"model.json": as_objects})):
        Path("model.cj").write_bytes(content)
        with pytest.raises(cj.ModelFileError):
            cj.load("model.cj")
    return seen


def test_nothing_runs_code_or_even_compiles_it():
    assert Child(offer_code).result() == []
    assert not list(Path().glob("ran*"))


def test_text_in_an_error_cannot_steer_the_terminal(cli):
    Path("rows.csv").write_text("y,\x1b[2Jx\n1,2\n")
    message = cli.error("regress", "rows.csv", "y ~ nonesuch")
    assert ("\\x1b[2Jx" in message, "\x1b" in message) == (True, False)
