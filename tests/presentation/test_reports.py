"""The HTML report: what it says, and how a browser shows it."""

import html
import re
import shutil
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import conjugant as cj

HOSTILE = '</title><script>document.title="run"</script><img src=//localhost/x> $a_$ {{7*7}}'
FORMULA = "body_mass_g ~ flipper_length_mm + species"


@pytest.fixture
def report(tmp_path):
    def report(fit, *arguments, **options):
        fit.report(path := tmp_path / "report.html", *arguments, **options)
        return path

    return report


def words(path):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", path.read_text("utf-8"))).split())


def run_code(path, **names):
    exec(html.unescape(re.search(r'<pre id="code">(.*?)</pre>', path.read_text("utf-8"), re.S)[1]), names)
    return names["fit"]


def test_every_family_has_a_page_whose_code_makes_the_fit_again(case, report):
    fit, data = case
    path = report(fit, data, level=0.9, rng=0)
    text = words(path)
    for part in ["Findings", "90% interval", "Plots", "Checks", str(fit.prior), f"{fit.rows:,} used"]:
        assert part in text
    assert all(" ".join(line) in text for line in fit.describe(0.9).cells(None)[1:])
    assert not plt.get_fignums()
    if fit.family != "regression on imputations":
        names = dict(zip("Xy", data, strict=True)) if isinstance(data, tuple) else {"data": data}
        pd.testing.assert_frame_equal(run_code(path, **names).summary(), fit.summary())


def test_the_findings_of_a_regression_are_its_numbers_in_words(birds, report):
    fit = cj.regress("body_mass_g ~ flipper_length_mm + species + bill_length_mm * sex", birds)
    text, table = words(report(fit, prob="flipper_length_mm > 20")), fit.summary()
    mean, _, lower, upper, _ = table.loc["species[Gentoo]"]
    assert (
        f"body_mass_g is {mean:.0f} higher where species is Gentoo than where it is Adelie "
        f"(95% interval {lower:.0f} to {upper:.0f})"
    ) in text
    assert "higher for each extra unit of flipper_length_mm" in text
    # Under an interaction, a slope is not the effect of its column.
    assert "extra unit of bill_length_mm" not in text
    assert f"P(flipper_length_mm > 20) {fit.prob('flipper_length_mm > 20').text()}" in text


def test_the_command_line_writes_how_it_read_the_data(cli, penguins, tmp_path, monkeypatch):
    shutil.copy(penguins, "birds.csv")
    arguments = ["regress", "birds.csv", "body_mass_g ~ sex", "--missing-text", "NA", "--report", "a.html"]
    monkeypatch.setattr(sys, "argv", ["conjugant", *arguments])
    assert cli(*arguments).exit_code == 0
    text = words(tmp_path / "a.html")
    assert "conjugant regress birds.csv 'body_mass_g ~ sex' --missing-text NA" in text
    assert "333 used, 11 dropped" in text
    with pytest.warns(cj.ConjugantWarning, match="Dropped 11"):
        assert run_code(tmp_path / "a.html").rows == 333
    assert "must end in .html" in cli.error(*arguments[:-1], "birds.csv")


def test_comparisons_selections_and_checks_have_pages(cli, birds, tmp_path):
    birds.to_csv("birds.csv", index=False)
    assert cli("regress", "birds.csv", FORMULA, "-o", "fit.cj").exit_code == 0
    for command, finding in [
        (["compare", "birds.csv", "body_mass_g ~ year", FORMULA], f"the data favour {FORMULA}"),
        (["select", "birds.csv", "body_mass_g ~ sex + species"], "probability of each: s"),
        (["check", "fit.cj", "birds.csv"], "each predicted from the others"),
    ]:
        assert cli(*command, "--report", "page.html").exit_code == 0
        assert finding in words(tmp_path / "page.html")


def test_a_notebook_shows_selections_and_comparisons_with_text_escaped(birds):
    rows = birds.rename(columns={"sex": "<b>sex"})
    fits = {name: cj.regress(f"body_mass_g ~ `{name}`", rows) for name in ("<b>sex", "species")}
    for result in (cj.compare(fits), cj.select("body_mass_g ~ `<b>sex` + species", rows)):
        shown = result._repr_html_()
        assert ("<table>" in shown, "&lt;b&gt;sex" in shown, "<b>" in shown) == (True, True, False)


def test_a_million_rows_make_a_small_page(report):
    rng = np.random.default_rng(0)
    rows = {"x": rng.normal(size=10**6), "g": rng.integers(4, size=10**6)}
    rows["y"] = np.sin(rows["x"]) + rows["g"] + rng.normal(size=10**6)
    path = report(cj.regress("y ~ spline(x, 6) + C(g)", rows), rows)
    assert "1,000,000 used" in words(path)
    assert path.stat().st_size < 2_000_000


@pytest.fixture(scope="module")
def browser():
    if (program := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield (browser := driver.chromium.launch(executable_path=program))
        browser.close()


@pytest.mark.parametrize("width", [1200, 360])
def test_a_browser_shows_users_text_as_text_with_no_network(width, browser, birds, report):
    rows = birds.replace({"species": {"Gentoo": f"Z{HOSTILE}", "Chinstrap": "long" * 40}})
    path = report(cj.regress(FORMULA, rows), rows, title=HOSTILE)
    page, requests, complaints = (
        browser.new_page(viewport={"width": width, "height": 800}, offline=True),
        [],
        [],
    )
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())
    assert ([url for url in requests if not url.startswith("data:")], complaints) == ([path.as_uri()], [])
    assert page.title() == page.inner_text("h1") == HOSTILE
    assert f"species[Z{HOSTILE}]" in page.locator("tbody th").all_inner_texts()
    assert page.locator("script").count() == 0
    assert page.locator("img:visible").count() == page.locator("figure").count() >= 2
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    # On paper nothing scrolls, so the whole table must fit the width of A4.
    page.set_viewport_size({"width": 657, "height": 986})
    page.emulate_media(media="print")
    assert max(table.bounding_box()["width"] for table in page.locator("table").all()) <= 657
    assert page.pdf(format="A4").startswith(b"%PDF")


@pytest.mark.filterwarnings("ignore::conjugant.ConjugantWarning")
def test_the_code_on_the_page_reads_each_column_as_the_fit_did(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("x,y,z\n1,2,1\n2,9,1\n9,5,2\n4,7,3\n5,3,1\n6,1,2\n7,4,3\n-1,2,3\n")
    data = cj.read("a.csv", missing_text=[{"y": 9}, -1], types={"z": "text"})
    (fit := cj.regress("y ~ x + z", data)).report("page.html", data)
    line = re.search(r"cj\.read\(.*\)", html.unescape((tmp_path / "page.html").read_text("utf-8")))[0]
    assert cj.regress("y ~ x + z", eval(line)).summary().equals(fit.summary())
