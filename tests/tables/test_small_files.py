"""Python parses small text files and polars large ones. They must agree, in refusals too."""

import random
import warnings

from conjugant.errors import DataError
from conjugant.tables.formats import delimited

ODD_CELLS = [
    *("", "NA", "nan", "+nan", "inf", " 1", "1 ", "1e3", "1.", ".5", "+1", "-", ".", "1,5", "1.234", "1_0"),
    *('"1,234"', '"1"', '""', '"a""b"', '"a\nb"', '5"', ' "q"', "é", "0x10", "00123", "$5", "(3)", "a\rb"),
]


def test_both_parsers_read_random_files_alike(save, load, monkeypatch):
    def outcome(path, wanted, small_bytes):
        monkeypatch.setattr(delimited, "SMALL_BYTES", small_bytes)
        try:
            with warnings.catch_warnings(action="ignore"):
                return load(path, wanted)
        except DataError as error:
            return str(error)

    rng, read = random.Random(0), 0
    for _ in range(300):
        separator, names = rng.choice(",;\t"), "xyz"[: rng.randint(1, 3)]
        cells = ODD_CELLS + ["1", "25", "2.5" if separator == "," else "2,5"] * 50
        rows = [names, *(rng.choices(cells, k=len(names)) for _ in range(5))]
        path = save(rng.choice(["\n", "\r\n"]).join(map(separator.join, rows)))
        wanted = {name: rng.choice(["number", "text"]) for name in names[: rng.randint(1, 3)]}
        small, large = (outcome(path, wanted, size) for size in (2**15, -1))
        assert small == large, path.read_bytes()
        read += isinstance(small, dict)
    assert 100 < read < 300
