"""What the fuzzers run, and the choices that make their inputs. Only Conjugant's own errors may come out.

Each target takes `pick`, which returns one item of a sequence. Hypothesis and atheris both supply one.
"""

import io
import json
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from hard.kinds import KINDS, predictions, table, updated

import conjugant as cj
from conjugant.expressions import FUNCTIONS, parse, unparse

DATA, NEW_ROWS = table(), table(12, seed=1)
NUMBERS = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "0.5",
    "5%",
    "1e-320",
    "1e-200",
    "1e139",
    "1e308",
    "1e999",
    "True",
    "'a'",
]
JUNK = [*"()[]{}`'\"+-*/:~|&^<>=%,.\\#$@; \n\0é²−\ud800", "**", "==", " not ", " in ", "lambda", "%in%", ""]
BASES = ["C", "I", "center", "scale", "poly", "spline", "rbf", "sigmoid", "fourier", "s", "log", "c"]
OPTIONS = ["range", "knots", "width", "raw", "df", "k", "degree", "period", "levels", "reference", "by"]
SIGNS = ["+", "-", "*", "/", "**", "<", ">", "<=", "==", " and ", " or "]
VALUES = [
    *(None, True, 0, 1, -1, 2, 7, 0.5, 10**6, 10**30, 10**400, 1e-320, 1e-200, 1e139, 1e308, np.nan, np.inf),
    *("", "x", "g", "text", "\ud800", "spline(x, 3)", "C(x)", [], [0], ["x"], [[]], [[1, 2]], {}, {"x": 1}),
]


def _several(pick, make, most=3):
    return [make() for _ in range(pick(range(most + 1)))]


def _spoiled(pick, text):
    """The text, or sometimes the text with a character or two gone wrong."""
    for _ in range(pick([0, 0, 0, 1, 2])):
        at = pick(range(len(text) + 1))
        text = text[:at] + pick(JUNK) + text[at + pick([0, 1]) :]
    return text


def _expression(pick, names, functions, depth=3):
    def inner():
        return _expression(pick, names, functions, depth - 1)

    match pick(["name", "name", "number", *["call", "signs", "signs", "bracket"] * (depth > 0)]):
        case "name":
            return pick(names)
        case "number":
            return pick(NUMBERS)
        case "call":
            return f"{pick(functions)}({', '.join([inner(), *_several(pick, inner, 1)])})"
        case "signs":
            return inner() + pick(SIGNS) + inner()
    return pick(["({})", "(-{})", "(not {})", "[{}]"]).format(inner())


def _constant(pick, depth=2):
    if not depth or pick([True, True, False]):
        return pick(NUMBERS)
    return f"[{', '.join(_several(pick, lambda: _constant(pick, depth - 1)))}]"


def formula_text(pick):
    def variable():
        if pick([True, False]):
            return pick([*DATA, ".", "0", "1"])
        arguments = [_expression(pick, list(DATA), list(FUNCTIONS), pick([0, 0, 2]))]
        arguments += _several(pick, lambda: _constant(pick), 2)
        arguments += _several(pick, lambda: f"{pick(OPTIONS)}={_constant(pick)}", 1)
        return f"{pick(BASES)}({', '.join(arguments)})"

    right = variable()
    for _ in range(pick(range(3))):
        right = pick(
            ["{} + {}", "{} - {}", "{}:{}", "{} * {}", "({}) / {}", "({})^{}", "({} | {})", "({} || {})"]
        ).format(right, variable())
    return _spoiled(pick, f"{'y' if pick([True, True, True, False]) else variable()} ~ {right}")


def try_formula(text):
    with suppress(cj.ConjugantError):
        fit = cj.regress(text, DATA)
        use(fit)
        fit.save("formula.cj")
        try:
            twin = cj.load("formula.cj")
        except cj.ConjugantError as error:
            raise AssertionError(f"the fit of {text!r} was saved, and does not load") from error
        assert twin.names == fit.names


def formula(pick):
    try_formula(formula_text(pick))


@cache
def fitted(kind):
    return KINDS[kind](DATA)


def try_question(fit, text):
    with suppress(cj.ConjugantError):
        tree = parse(text)
        assert parse(unparse(tree)) == tree
    with suppress(cj.ConjugantError):
        probability = fit.prob(text, rng=0)
        assert np.isnan(probability) or 0 <= probability <= 1
        probability.text()
    with suppress(cj.ConjugantError):
        fit.answers(None, text, 0.9, 0)


QUESTIONS = {
    "factors": ["x", "g[a]", "g[b]", "x:g[c]", "noise_sd"],
    "shrinkage": ["x", "z", "noise_sd"],
    "grouped": ["x", "x[north]", "x[east]", "noise_sd[west]"],
    "hierarchical": ["x", "x[north]", "sd(x)", "noise_sd[west]"],
    "imputed": ["x", "holed", "noise_sd"],
    "normal": ["x", "y", "sd(x)", "corr(x, z)", "cov(x, x)"],
    "normal-holes": ["x", "late", "sd(x)", "corr(x, holed)"],
    "counts": ["a", "b", "c"],
    "grouped-counts": ["yes", "yes[north]", "no[north]", "yes[east]"],
    "ab": ["a", "b", "c", "yes[a]"],
}


def question(pick):
    kind = pick(list(QUESTIONS))
    text = _expression(pick, QUESTIONS[kind], [*FUNCTIONS, "sd", "corr"], 2)
    text += pick(["", f" > {pick(NUMBERS)}", f" < {pick(QUESTIONS[kind])}"])
    try_question(fitted(kind), _spoiled(pick, text))


def try_prior(text):
    with suppress(cj.ConjugantError):
        prior = cj.priors.from_text(text)
        assert cj.priors.from_record(prior.to_record()) == prior
        repr(prior)
        for make in (
            lambda: cj.regress("y ~ x", DATA, prior=prior),
            lambda: cj.mvnormal(DATA, columns=["x", "y"], prior=prior, draws=10, rng=0),
            lambda: cj.counts({"x": 3, "y": 4}, prior=prior),
        ):
            with suppress(cj.ConjugantError):
                repr(make())


PRIORS = {
    "Gaussian": {"mean": "[0, 1]", "cov": "[[2, 1], [1, 2]]", "noise_sd": "1"},
    "Gaussian.isotropic": {"weight_precision": "1", "noise_precision": "2"},
    "NormalGamma": {"mean": "0", "cov": "{Intercept = 1, x = 2}", "shape": "1", "rate": "1"},
    "Semiconjugate": {"mean": "0", "cov": "1", "shape": "1", "rate": "1", "flat_elsewhere": "false"},
    "Semiconjugate.on": {"beliefs": "{x = [1, 2]}"},
    "GPrior": {"g": "4"},
    "HyperG": {"a": "3"},
    "NormalInverseWishart": {"mean": "0", "weight": "1", "df": "4", "scale": "[1, 2]"},
    "SemiconjugateNormal": {"mean": "{x = 0, y = 1}", "mean_cov": "1", "df": "4", "cov_mean": "1"},
    "KnownCovariance": {"mean": "0", "mean_cov": "1", "cov": "{x = {x = 2, y = 1}, y = {x = 1, y = 2}}"},
    "KnownMean": {"mean": "0", "df": "4", "cov_mode": "1"},
    "Dirichlet": {"concentration": "{x = 1, y = 2}"},
}
TOML = [
    "0",
    "-1",
    "1e-320",
    "1e-139",
    "1e-20",
    "1e20",
    "1e139",
    "1e308",
    "9" * 400,
    "nan",
    "inf",
    "true",
    "'1'",
]
TOML += ["2024-01-01", "[]", "{}", "[[]]"]


def prior(pick):
    def value(depth=2):
        shape = pick(["{}", "{}", *["[{}]", "[{}, {}]", "{{x = {}}}", "{{x = {}, y = {}}}"] * (depth > 0)])
        return pick(TOML) if shape == "{}" else shape.format(value(depth - 1), value(depth - 1))

    name = pick(list(PRIORS))
    arguments = {**PRIORS[name], pick(list(PRIORS[name])): value()}
    lines = [f"{key} = {each}" for key, each in arguments.items()]
    try_prior(_spoiled(pick, f"{name}({', '.join(lines)})"))
    text = _spoiled(pick, "\n".join([f"prior = '{name}'", *lines]))
    Path("prior.toml").write_bytes(text.encode(errors="surrogatepass"))
    try_prior("prior.toml")


@cache
def members(kind):
    fitted(kind).save("original.cj")
    with zipfile.ZipFile("original.cj") as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    # Short chains leave time for more files.
    return contents | {"model.json": contents["model.json"].replace(b'"draws": null', b'"draws": 10')}


def archived(contents, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def places(value):
    """Each (container, key) in a record. Of a long list, just the ends."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys if isinstance(value, dict) or len(keys) < 4 else [0, -1]:
        yield value, key
        yield from places(value[key])


def use(fit):
    for ask in (
        fit.summary,
        lambda: repr(fit),
        lambda: fit.sample(2, 0),
        lambda: predictions(fit, NEW_ROWS),
        lambda: updated(fit, NEW_ROWS),
        lambda: fit.merge(fit),
    ):
        with suppress(cj.ConjugantError):
            ask()


def try_model(content):
    Path("model.cj").write_bytes(content)
    try:
        fit = cj.load("model.cj")
    except (cj.ModelFileError, cj.LimitError):
        return
    use(fit)


def model(pick):
    contents = dict(members(pick(list(KINDS))))
    record = json.loads(contents.pop("model.json"))
    container, key = pick(list(places(record)))
    old = container[key]
    if contents and pick([False, False, True]):
        name = pick(list(contents))
        wide = f'"{name}", "|b1"' not in json.dumps(record)
        cells = np.frombuffer(contents[name], np.float64 if wide else np.uint8).copy()
        at = pick([slice(None), *range(len(cells))])
        # As integers, the last four are 1, 2, 2**40 and -1.
        odd = [0, 1, -1, 1e-200, 1e139, 1e308, np.nan, np.inf, *np.array([1, 2, 2**40, -1]).view(float)]
        cells[at] = pick(odd if wide else [0, 1, 7])
        contents[name] = cells.tobytes()
    else:
        match pick(["replace", "replace", "borrow", "remove", "reorder", "repeat"]):
            case "remove":
                del container[key]
            case "borrow":
                other, other_key = pick(list(places(record)))
                container[key] = json.loads(json.dumps(other[other_key]))
            case "reorder" if isinstance(old, list):
                old.reverse()
            case "repeat" if isinstance(old, list):
                old += old[-1:]
            case _:
                container[key] = pick(VALUES)
    try_model(archived({"model.json": json.dumps(record), **contents}))


TARGETS = {each.__name__: each for each in (formula, question, prior, model)}


def try_text(text):
    """Any text at all, to each parser."""
    try_formula(f"y ~ {text}")
    try_question(fitted("factors"), text)
    try_prior(text)
