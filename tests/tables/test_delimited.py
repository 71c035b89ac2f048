"""Text files as people save them."""

import csv
import gzip
import io
import threading
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from conjugant import regress
from conjugant.errors import ConjugantWarning, DataError, LimitError
from conjugant.support import limits
from conjugant.tables import frames_of, open_source, read
from conjugant.tables.formats import decoding

CLEAN = "town,price,size\nKöln,1234.5,3\nBad Tölz,-0.25,1200\nKöln,7,15\n"
GERMAN = "town;price;size\nKöln;1234,5;3\nBad Tölz;-0,25;1200\nKöln;7;15\n"
EXPECTED = {"town": ["Köln", "Bad Tölz", "Köln"], "price": [1234.5, -0.25, 7], "size": [3, 1200, 15]}

SPELLINGS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"').replace("-0.25", '"-0,25"'),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("1200", '"1,200"'),
    "thousands points": GERMAN.replace("1234,5", "1.234,5").replace("1200", "1.200"),
    "thousands points in whole numbers only": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1234", "1\u202f234").replace("1200", "1 200"),
    "currency and brackets": CLEAN.replace("1234.5", "$1234.5").replace("-0.25", "(0.25)"),
    "minus sign": CLEAN.replace("-", "−"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CRCRLF": CLEAN.replace("\n", "\r\r\n"),
    "no final newline": CLEAN.rstrip(),
    "BOM": "\ufeff" + CLEAN,
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 big-endian": ("\ufeff" + GERMAN).encode("utf-16-be"),
    "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": GERMAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Prices\n" + CLEAN,
    "title with a comma": "Prices, 2024\n\n" + CLEAN,
    "title with a comma above semicolons": "Prices, 2024\n\n" + GERMAN,
    "title padded by a spreadsheet": "Prices,,\n,,\n" + CLEAN,
    "metadata": "Exported,2024-01-31\nBy,Ann\n\n" + CLEAN,
    "comments": "# made by hand, with care, in one, sitting\n" + CLEAN + "# end\n",
    "sep line": "sep=;\n" + GERMAN,
    "empty lines": "\n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "empty lines and trailing separators with CRLF": CLEAN.replace("3\n", "3,\n\n").replace("\n", "\r\n"),
    "empty rows": CLEAN.replace("3\n", "3\n,,\n") + ",,\n,,\n",
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "spaces around quotes": CLEAN.replace("Köln,", ' "Köln" , '),
    "a space before quotes": 'size, price, town\n3, 1234.5, "Köln"\n1200, -0.25, "Bad Tölz"\n15, 7, Köln\n',
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on rows only": CLEAN.replace("\n", ",\n").replace("size,", "size"),
    "trailing separator on the header only": CLEAN.replace("size", "size,"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308", 1).replace("Bad ", "Bad\u00a0"),
    "pandas index": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "R row names": "".join(
        f'"{number}",{line}\n' if number else '"town","price","size"\n'
        for number, line in enumerate(CLEAN.splitlines())
    ),
}


def rows(count, last="", header="x,y"):
    return f"{header}\n" + "".join(f"{number},{number % 7}\n" for number in range(count)) + last


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_as_the_clean_file(spelling, save, load):
    source = open_source(save(SPELLINGS[spelling]))
    assert load(source) == EXPECTED
    assert load(source, {"town": "text"}) == {"town": EXPECTED["town"]}
    assert sum(map(len, frames_of(source))) == sum(batch.rows for batch in source.batches({})) == 3


def test_a_clean_file_has_no_notes_and_skipped_rows_do(save, load):
    for spelling, notes in [("clean", ""), ("title", "line 2"), ("empty rows", "1 row of empty cells")]:
        source = open_source(save(SPELLINGS[spelling]))
        load(source)
        assert [notes in note for note in source.notes] == [True] * bool(notes)


def test_empty_rows_can_be_kept(save, load):
    assert load(save("x,y\n1,2\n,\n3,4\n,\n"), keep_empty_rows=True)["x"] == [1, None, 3, None]


def test_names_match_in_any_case_and_a_typo_gets_the_nearest(save, load):
    path = save(" Town , PRICE\nA,1\n")
    assert load(path, {"town": "text", "price ": "number"}) == {"town": ["A"], "price ": [1]}
    with pytest.raises(DataError, match="Did you mean 'PRICE'"):
        open_source(path).kind("prise")
    assert load(save("x,X\n1,2\n")) == {"x": [1], "X": [2]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1\n\n3\n\n", {"x": [1, None, 3]}),
        ('x\n"a,b"\n""\nc\n', {"x": ["a,b", None, "c"]}),
        (",x\n0,5\n1,6\n", {"x": [5, 6]}),
        ("a,,c\nu,v,w\nx,y,z\n", {"a": ["u", "x"], "c": ["w", "z"]}),
        ("id,2019,2020\na,1,2\n", {"id": ["a"], "2019": [1], "2020": [2]}),
        ("Exported,2024-01-31\n\nx,y\n1,2\n", {"x": [1], "y": [2]}),
        ("# of visits,y\n1,2\n", {"# of visits": [1], "y": [2]}),
        ('"size\n(cm)",y\n1,2\n', {"size\n(cm)": [1], "y": [2]}),
        (
            'pipe,n\n5" wide,1\nplain,2\n7" wide,3\n',
            {"pipe": ['5" wide', "plain", '7" wide'], "n": [1, 2, 3]},
        ),
        ("tags,n\na;b,1\nc;d,2\n", {"tags": ["a;b", "c;d"], "n": [1, 2]}),
        ("size (cm, dry);n\n1,5;1\n2,5;2\n", {"size (cm, dry)": [1.5, 2.5], "n": [1, 2]}),
        ("who;x\nSt. Ives;1,5\nA.B.;2\n", {"who": ["St. Ives", "A.B."], "x": [1.5, 2]}),
        ('x,y\n"a","b"\n"",""\n"""",""\n', {"x": ["a", '"'], "y": ["b", None]}),
        ('x,y\n"a","b"\n"",""\n"c","d"\n', {"x": ["a", "c"], "y": ["b", "d"]}),
        ("x,y\n", {"x": [], "y": []}),
        ("x,y\ninf,1e3\n-Inf,+2\n", {"x": [float("inf"), float("-inf")], "y": [1000, 2]}),
    ],
)
def test_shapes_that_could_be_mistaken(text, expected, save, load):
    assert load(save(text)) == expected


@pytest.mark.parametrize("word", ["NA", "N/A", "NaN", "null", "#N/A", ".", "", " n/a "])
@pytest.mark.parametrize("mark", [".", ","])
def test_words_for_missing_among_numbers(word, mark, save, load):
    path = save(f"x;y\n1{mark}5;1\n{word};2\n3;3\n")
    assert load(path)["x"] == [1.5, None, 3]
    assert load(path, {"x": "text"})["x"] == ["1.5", None, "3"]


def test_the_user_can_name_what_means_missing(save, load):
    path = save("sex,x,y\nNA,1,?\nmale,-999,?\n ? ,3,1\nmale,-999.0,2\n")
    assert load(path, missing_text=["NA", "?", -999]) == {
        "sex": [None, "male", None, "male"],
        "x": [1, None, 3, None],
        "y": [None, None, 1, 2],
    }
    assert load({"sex": ["NA", "N"]}, missing_text="NA") == {"sex": [None, "N"]}


def test_missing_text_on_the_command_line(cli, penguins):
    result = cli.json("regress", penguins, "body_mass_g ~ sex", "--missing-text", "NA")
    assert (result["rows"], [row["name"] for row in result["summary"]]) == (333, ["Intercept", "sex[male]"])


def test_names_match_however_their_words_are_joined(save, load):
    assert load(save("Body Mass G,a.b\n1,2\n"), {"body_mass_g": "number", "a_b": "number"})["a_b"] == [2]
    with pytest.raises(DataError, match="fits several columns"):
        load(save("a b,a.b\n1,2\n"), {"a_b": "number"})
    fit = regress("body_mass ~ .", save("Body Mass,x\n1,2\n2,3\n4,4\n3,7\n6,8\n"))
    assert fit.names == ["Intercept", "x"]


def test_penguins(load):
    source = open_source(Path(__file__).parents[2] / "examples" / "penguins.csv")
    columns = load(source, {"species": source.kind("species"), "body_mass_g": source.kind("body_mass_g")})
    assert columns["body_mass_g"][:4] == [3750, 3800, 3250, None]
    assert (columns["species"].count("Gentoo"), source.notes) == (124, [])


def test_a_fraction_after_many_integers(save, load):
    assert load(save(rows(300_000, "2.7,1\n")), {"x": "number"})["x"][-2:] == [299_999, 2.7]


@pytest.mark.parametrize("before", [0, 3, 5000])
def test_a_stray_word_is_refused_with_line_column_and_value(before, save, load, small_blocks):
    path = save(rows(before, "1,oops\n2,3\n4,5\n"))
    assert open_source(path).kind("y") == "number"
    with pytest.raises(DataError, match=f"'y' has 'oops' in line {before + 2} of .*data.csv"):
        load(path)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["true", "FALSE", "True"], "boolean"),
        (["true", "false", "unsure"] * 3, "text"),
        (["1", "2", "3+"] * 5, "text"),
        (["1", "2", "3"], "number"),
        ([f"{number}.5 kg" for number in range(30)], "number"),
        (["5 mg", "10 mg"] * 9, "text"),
        (["pending"] * 200 + [f"{number}.5" for number in range(50)], "number"),
        ([""] * 5000 + ["a"], "text"),
        (["NA"] * 5000 + ["2024-01-31"], "date"),
        (["1.2.10", "1.3.11"], "text"),
    ],
)
def test_kinds(cells, kind, save):
    assert open_source(save("x,y\n" + "".join(f"{cell},1\n" for cell in cells))).kind("x") == kind


def test_an_ambiguous_mark_is_refused_until_something_settles_it(save, load, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 8192)
    for cell, point, comma in [("1,234", 1234, 1.234), ("1.234", 1.234, 1234)]:
        text = "x;y\n" + f"{cell};1\n" * 6000
        with pytest.raises(DataError, match=r"line 2 .*--decimal.*cj\.read\(\.\.\., decimal="):
            load(save(text))
        assert set(load(save(text), decimal=".")["x"]) == {point}
        assert set(load(save(text), decimal=",")["x"]) == {comma}
        assert set(load(save(text + "0,5;1\n"))["x"]) == {comma, 0.5}


def test_quoted_thousands_between_commas_are_read_with_a_note(save, load):
    source = open_source(save('x,y\n"1,234",1\n5,2\n'))
    with pytest.warns(ConjugantWarning, match="grouping thousands"):
        assert load(source)["x"] == [1234, 5]
    assert "--decimal" in source.notes[0]


def test_a_column_that_mixes_marks_is_refused(save, load):
    with pytest.raises(DataError, match=r"'2\.5' in line 4 .*decimal comma"):
        load(save("x;y\n1,5;1\n0,5;1\n2.5;1\n"))


@pytest.mark.parametrize("wanted", [{"x": "number"}, {"y": "number"}, {}])
@pytest.mark.parametrize("before", [2, 5000])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("1\n2,3\n", "ragged"),
        ("1,2,3\n2,3\n", "ragged"),
        ("1,2,3\n4\n", "ragged"),
        ("4\n1,2,3\n", "ragged"),
        ('1,"2\n3,4\n', "unclosed quote"),
        ('1,"2\n3,"4"\n', "unclosed quote"),
    ],
)
def test_a_broken_row_is_refused_with_its_line(fault, cause, before, wanted, save, load, small_blocks):
    with pytest.raises(DataError, match=f"{cause}.* line {before + 2} of"):
        load(save(rows(before, fault)), wanted)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty: line 1"),
        ("\n \n", "empty: line 1"),
        ("x,y, x\n1,2,3\n", "line 1 .*duplicate name 'x'"),
        ('x,"y\n1,2\n3,4\n', "unclosed quote.* line 1 "),
        ("x,y\n1,2,3\n4,5,6\n", "ragged row in line 2"),
        ("x;y\n1;2\n3\n4;5\n", "ragged row in line 3"),
        ("x\n1,5\n2,5\n", "ragged row in line 2.*--separator"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81\x8d", "is not text, nor a table"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "Cannot read"),
    ],
)
def test_unusable_files(content, message, save, load):
    with pytest.raises(DataError, match=message):
        load(save(content))


def test_lines_count_titles_gaps_and_line_breaks_in_cells(save, load):
    for gap, line in [("", 5), ("\n", 6)]:
        with pytest.raises(DataError, match=f"line {line} of"):
            load(save(f'Title\nx,y\n"a\nb",1\n{gap}c,oops\nd,2\n'))


def test_late_bytes_set_the_encoding_or_are_refused_by_line(save, load, small_blocks):
    text = "x,y\n" + "a,1\n" * 9000
    assert load(save(text + "€ café,2\n", encoding="cp1252"))["x"][-1] == "€ café"
    mixed = save(text.replace("a", "é").encode() + b"caf\xe9,2\n")
    with pytest.raises(DataError, match=r"line 9002 .*--encoding"):
        load(mixed)
    with pytest.raises(DataError, match=r"line 9002 .*--encoding"):
        load(save(text + "é,2\n"), encoding="ascii")


@pytest.mark.parametrize("word", ["é", "Ñu", "März", "£5 off", "naïve’s", "µg"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_short_files_in_each_encoding(word, encoding, save, load):
    for tail in ("", "\n"):
        assert load(save(f"x,y\n{word},1{tail}", encoding=encoding))["x"] == [word]


def test_options(save, load):
    assert load(save("x:y\nЖук:1\n", encoding="cp1251"), encoding="cp1251", separator=":")["x"] == ["Жук"]
    assert load(save("x\ty\n1\t2\n"), separator="\\t") == {"x": [1], "y": [2]}
    for options in [{"separator": ";;"}, {"decimal": "x"}, {"encoding": "nope"}, {"day_first": "no"}]:
        with pytest.raises(DataError, match=next(iter(options))):
            read("a.csv", **options)


def test_an_overlong_line_is_refused(save, load, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 1000)
    assert len(load(save(rows(2000)))["x"]) == 2000
    with pytest.raises(LimitError, match="length in bytes of a line"):
        load(save(rows(2000, "1," + "9" * 2000 + "\n1,2\n")))


def test_a_read_that_is_left_part_way_leaves_no_thread(save, small_blocks):
    before = set(threading.enumerate())
    batches = open_source(save(rows(2000))).batches({"x": "number"})
    assert next(batches).rows < 2000
    del batches
    assert set(threading.enumerate()) <= before


def test_frames_keep_the_spelling(save):
    (frame,) = frames_of(open_source(save("id,x\n00123,1.50\n\n7,NA\n")))
    assert frame.to_dict("list") == {"id": ["00123", "7"], "x": ["1.50", "NA"]}


@settings(max_examples=60, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    cells=st.lists(st.text('ab,;"\n é', max_size=6).map("<{}>".format), min_size=1, max_size=20),
    block=st.integers(8, 200),
    separator=st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_reads_back(cells, block, separator, save, load, monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", block)
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("n", "cell"), *enumerate(cells)])
    assert load(save(text.getvalue())) == {"n": list(range(len(cells))), "cell": cells}
