"""Input past a limit is refused plainly, within seconds and under a cap on memory."""

import gzip
import json
import re
import signal
import zipfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hard.fuzzing import archived, members
from hard.kinds import KINDS, table
from hard.processes import Child, cap, command

import conjugant as cj
from conjugant.support import limits

HUGE = 10**10


@cache
def people(rows=40_000):
    """A table with two identifiers, and two columns of many levels."""
    rng, number = np.random.default_rng(0), np.arange(rows)
    ids = np.array([f"u{each}" for each in number], object)
    return {
        "id": ids,
        "order": ids[::-1],
        "number": number,
        "town": ids[number % 300],
        "job": ids[number // 300 % 300],
        "won": ids[number % 2],
        "x": rng.normal(size=rows).round(3),
        "y": rng.normal(size=rows).round(3),
    }


def wide(columns, rows=3):
    values = np.random.default_rng(0).normal(size=(columns + 1, rows))
    return {"y": values[-1], **{f"x{index}": values[index] for index in range(columns)}}


def fit(kind):
    return KINDS[kind](table())


def too_many(kind, ask, option):
    return getattr(fit(kind), ask)(**{option: HUGE})


def holes():
    return table()[["x", "holed", "late"]]


def product(sign, count):
    return "y ~ " + sign.join(f"x{index}" for index in range(count))


def long_line(name):
    with gzip.open(name, "wb", compresslevel=1) as file:
        file.write(b'{"x": 1, "y": 2}\n{"x": "' if "json" in name else b"x,y\n1,2\n")
        file.write(b"1" * (3 * limits.LINE_BYTES))
    return name


# Each case has words of the message, and the call.
CALLS = {
    "identifier as a factor": ("levels of id", lambda: cj.regress("y ~ x + id", people())),
    "identifier under a dot": ("levels of id", lambda: cj.regress("y ~ .", people())),
    "numeric identifier": ("levels of", lambda: cj.regress("y ~ C(number)", people())),
    "identifier in an interaction": ("levels of", lambda: cj.regress("y ~ x * id", people())),
    "cells of an interaction": ("levels of", lambda: cj.regress("y ~ town:job", people())),
    "identifier in an update": ("levels", lambda: cj.regress("y ~ id", people(9)).update(people())),
    "identifier in select": ("levels of id", lambda: cj.select("y ~ x + id", people())),
    "identifier as by": ("Groups", lambda: cj.regress("y ~ town", people(), by="id")),
    "identifier as by, with a basis": ("Groups", lambda: cj.regress("y ~ spline(x, 40)", people(), by="id")),
    "identifier as by, pooled": ("Groups", lambda: cj.regress("y ~ town", people(), by="id", pool=True)),
    "identifier as arm": ("arms", lambda: cj.ab(people(), arm="id", outcome="won")),
    "identifiers as both": ("categories|arms", lambda: cj.ab(people(), arm="order", outcome="id")),
    "identifiers in counts": ("categories", lambda: cj.counts(people(), column="id", by="order")),
    "categories": ("categories", lambda: cj.counts({"id": np.arange(1_000_001)}, column="id")),
    "features of a matrix": ("features", lambda: cj.regress_arrays(np.ones((2, 10_001)), [1, 2])),
    "features of a table": ("features", lambda: cj.regress("y ~ .", wide(10_001))),
    "features of bases": ("features", lambda: cj.regress("y ~ rbf(x, 999) * rbf(z, 999)", table())),
    "statistics": ("statistics", lambda: cj.regress("y ~ town * rbf(x, 999)", people(3000))),
    "basis": ("basis", lambda: cj.regress("y ~ spline(x, 1e9)", table())),
    "harmonics": ("basis", lambda: cj.regress("y ~ fourier(x, 7, 1001)", table())),
    "knots": ("basis", lambda: cj.regress(f"y ~ spline(x, knots={tuple(range(9000))})", table())),
    "crossed terms": ("terms", lambda: cj.regress(product("*", 40), wide(40))),
    "power of a dot": ("terms", lambda: cj.regress("y ~ .^9", wide(40))),
    "power of a sum": ("terms", lambda: cj.regress("y ~ (x + z)^999999999", table())),
    "nested terms": ("term", lambda: cj.regress(product("/", 5000), wide(5000))),
    "summed terms": ("terms", lambda: cj.regress(product("+", 20_001), wide(3))),
    "crossed factors": (
        "interactions",
        lambda: cj.regress("y ~ " + ":".join(f"C(x{n})" for n in range(30)), wide(30)),
    ),
    "formula's length": ("length", lambda: cj.regress("y ~ x" + " + x" * 10**6, table())),
    "formula's nesting": ("nesting", lambda: cj.regress(f"y ~ {'(' * 9999}x{')' * 9999}", table())),
    "calls' nesting": ("nesting", lambda: cj.regress(f"y ~ {'abs(' * 9999}x{')' * 9999}", table())),
    "expression's length": ("length", lambda: fit("counts").prob("a" + " + a" * 10**6 + " > 0")),
    "expression's nesting": ("nesting", lambda: fit("normal").estimate("-" * 99_999 + "x")),
    "long product": ("nesting", lambda: fit("normal").estimate("x" + " * x" * 9999)),
    "comparisons that double": ("length", lambda: fit("counts").prob("0 < (" * 35 + "a" + ") < 1" * 35)),
    "columns": ("columns", lambda: cj.mvnormal(wide(5001))),
    "columns to sample": ("draws", lambda: cj.mvnormal(wide(1000))),
    "line": ("line", lambda: cj.regress("y ~ x", long_line("long.csv.gz"))),
    "line of JSON": ("line", lambda: cj.regress("y ~ x", long_line("long.jsonl.gz"))),
    "normal draws": ("draws", lambda: cj.mvnormal(holes(), draws=HUGE)),
    "normal chains": ("chains", lambda: cj.mvnormal(holes(), draws=10, chains=10**6)),
    "pooled draws": ("draws", lambda: cj.regress("y ~ x", table(), by="g", pool=True, draws=HUGE)),
    "pooled chains": (
        "chains",
        lambda: cj.regress("y ~ x", table(), by="g", pool=True, draws=10, chains=10**6),
    ),
    "select draws": ("draws", lambda: cj.select("y ~ .", wide(40, 99), draws=HUGE)),
    "select chains": ("chains", lambda: cj.select("y ~ .", wide(40, 99), draws=10, chains=10**6)),
    "select enumeration": ("enumerate", lambda: cj.select("y ~ .", wide(60, 99), method="enumerate")),
    "imputations": ("imputations", lambda: cj.mvnormal(table()[["x", "y"]]).impute(table(), m=HUGE)),
    "rvs": ("draws", lambda: fit("poly").noise_sd.rvs(HUGE)),
    "rvs of predictions": ("draws", lambda: fit("poly").predictive(table()).rvs((10**8, 60))),
    **{
        f"{ask} of {kind}": ("draws", partial(too_many, kind, ask, option))
        for ask, option in [("sample", "n"), ("to_arviz", "draws")]
        for kind in ("poly", "grouped", "normal", "counts", "ab")
    },
}


COMMANDS = {
    "levels of id": ["regress", "people.csv", "y ~ x + id"],
    "levels of town:job": ["regress", "people.csv", "y ~ town:job"],
    "levels of order": ["select", "people.csv", "y ~ x + order"],
    "levels of number": ["compare", "people.csv", "y ~ x", "y ~ C(number)"],
    "levels of g": ["update", "fit.cj", "renamed.csv"],
    "Groups": ["regress", "people.csv", "y ~ town", "--by", "id"],
    "arms": ["ab", "people.csv", "--arm", "id", "--outcome", "won"],
    "groups x categories": ["counts", "people.csv", "--column", "id", "--by", "order"],
    "features": ["regress", "wide.csv", "y ~ ."],
    "columns": ["mvnormal", "less_wide.csv"],
    "statistics": ["regress", "people.csv", "y ~ town * rbf(x, 999)"],
    "basis": ["regress", "rows.csv", "y ~ poly(x, 1e9)"],
    "terms": ["regress", "rows.csv", product("*", 40)],
    "formula's length": ["regress", "rows.csv", "y ~ x" + " + x" * 10**5],
    "nesting": ["show", "fit.cj", "--prob", "(" * 999 + "x" + ")" * 999 + " > 0"],
    "line": ["regress", "long.csv.gz", "y ~ x"],
    "draws": ["regress", "rows.csv", "y ~ x", "--by", "g", "--pool", "--draws", HUGE],
    "chains": ["mvnormal", "rows.csv", "--chains", 10**6],
    "imputations": ["impute", "pair.csv", "-m", HUGE, "-o", "out.csv"],
    "prior file": ["regress", "rows.csv", "y ~ x", "--prior", "large.toml"],
    "unpacked size": ["show", "claims.cj"],
    "growth": ["predict", "grows.cj", "rows.csv"],
}


def write_inputs():
    pd.DataFrame(people()).to_csv("people.csv", index=False)
    pd.DataFrame(people()).rename(columns={"id": "g"}).to_csv("renamed.csv", index=False)
    pd.DataFrame(wide(10_001)).to_csv("wide.csv", index=False)
    pd.DataFrame(wide(5001)).to_csv("less_wide.csv", index=False)
    table()[["x", "y", "g", "holed"]].to_csv("rows.csv", index=False)
    cj.regress("y ~ x + g", table()).save("fit.cj")
    table()[["x", "y"]].to_csv("pair.csv", index=False)
    long_line("long.csv.gz")
    with Path("large.toml").open("wb") as file:
        file.truncate(HUGE)  # Takes no room on the disk.
    claiming("claims.cj", b"{}", 3 * 2**30)
    Path("grows.cj").write_bytes(
        archived({"model.json": b"[" + b"[]," * 2**23 + b"[]]"}, zipfile.ZIP_DEFLATED)
    )


def claiming(name, content, size, method=zipfile.ZIP_DEFLATED):
    """A model file whose record is `content`, and is said to be of this size."""
    with zipfile.ZipFile(name, "w", method, compresslevel=1) as archive:
        archive.writestr("model.json", content)
        archive.getinfo("model.json").file_size = size
    return name


def within_seconds(case, work):
    """The seconds are of processor time, which a loaded machine does not use up."""
    signal.signal(signal.SIGPROF, lambda *_: pytest.fail(f"{case} takes too long"))
    signal.setitimer(signal.ITIMER_PROF, 20)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def refuse_calls():
    cap(seconds=200, megabytes=1000)
    for case, (words, call) in CALLS.items():
        with pytest.raises(cj.LimitError, match=words):
            within_seconds(case, call)
    # No limit is needed where the identifier leaves nothing to work out.
    for call in (
        lambda: cj.ab(people(), arm="won", outcome="id"),
        lambda: cj.regress("y ~ x", people(), by="id", pool=True),
    ):
        with pytest.raises(cj.InputError, match=r"no value for|more than one row"):
            within_seconds("identifier", call)


def refuse_commands():
    write_inputs()
    before = Path("fit.cj").read_bytes()
    cap(seconds=200, megabytes=1000)
    for words, arguments in COMMANDS.items():
        code, message = within_seconds(words, partial(command, *arguments))
        assert code == 1, words
        assert re.fullmatch(
            f"Error: .*{words.split()[-1]}.* past the limit of .*", message.splitlines()[-1]
        ), message
    assert Path("fit.cj").read_bytes() == before


def refuse_false_claims():
    zeros = bytes(2**27)
    paths = [claiming("deflated.cj", zeros, 10), claiming("bzip.cj", zeros[: 2**20], 10, zipfile.ZIP_BZIP2)]
    del zeros
    for number, shape in enumerate([[HUGE], [HUGE, 0], [0, HUGE], [10**5] * 3]):
        contents = dict(members("counts"))
        record = json.loads(contents["model.json"])
        record["statistics"][0]["categories"] = {"$array": ["empty", "<f8", shape]}
        contents |= {"model.json": json.dumps(record), "empty": b""}
        paths.append(path := Path(f"{number}.cj"))
        path.write_bytes(archived(contents))
    cap(seconds=60, megabytes=60)
    for path in paths:
        with pytest.raises(cj.ModelFileError, match="damaged"):
            cj.load(path)


def test_a_call_past_a_limit_is_refused():
    Child(refuse_calls).result()


def test_a_command_past_a_limit_is_refused():
    Child(refuse_commands).result()


def test_a_model_file_cannot_claim_its_way_past_the_limit():
    Child(refuse_false_claims).result()


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    for name, limit in vars(limits).items():
        if name.isupper():
            spellings = [f"{limit:,}", f"{limit / 2**20:g} MiB", f"{limit / 2**30:g} GiB"]
            assert any(f"| {each} |" in page for each in spellings), name
