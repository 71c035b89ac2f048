import numpy as np
import pytest

import conjugant as cj

POLL = {"A": 727, "B": 583, "C": 137}


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def centre(line):
    points, heights = line.get_data()
    assert np.trapezoid(heights, points) == pytest.approx(1, abs=0.005)
    return np.trapezoid(points * heights, points)


def test_the_area_past_zero_is_the_probability():
    ax = cj.counts(POLL).update({"A": 300, "B": 500, "C": 100}).plot("difference")
    points, heights = ax.collections[1].get_paths()[0].vertices.T
    assert points.min() == 0
    assert abs(np.trapezoid(heights, points)) == pytest.approx(0.1114, abs=0.001)
    assert legend_of(ax) == ["Below zero: 0.8886", "Above zero: 0.1114"]


def test_an_update_shows_the_fit_before_it(tmp_path):
    first = cj.counts({"A": 60, "B": 40})
    first.update({"A": 20, "B": 60, "C": 20}).save(tmp_path / "fit.cj")
    second = cj.load(tmp_path / "fit.cj")
    for options in ({}, {"before": first}):
        ax = second.plot("update", names=["A", "B"], **options)
        expected = [81 / 203, 101 / 203, 61 / 103, 41 / 103]
        assert [centre(line) for line in ax.lines] == pytest.approx(expected, abs=0.002)
        assert legend_of(ax) == ["A", "B", "Before: 100 rows", "After: 200 rows"]


def test_many_categories_are_cut_to_the_largest():
    ax = cj.counts({f"c{at}": at for at in range(300)}).plot()
    assert legend_of(ax) == [f"c{at}" for at in range(286, 300)]
    assert "14 largest of 300" in ax.get_title("left")


@pytest.mark.parametrize("kind", [None, "difference", "update"])
def test_degenerate_posteriors_can_be_drawn(kind):
    for fit in (
        cj.counts({"A": 0, "B": 0, "C": 1e9}, prior=1e-4),
        cj.ab({"a": {"yes": 0, "no": 0}, "b": {"yes": 0, "no": 1e9}}, prior=1e-4),
    ):
        ax = fit.plot(kind)
        assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
