"""Plots with many lines and long names."""

from itertools import pairwise

import numpy as np
import pytest

import conjugant as cj

LONG = "How satisfied were you with the $price$ of question {} of the service that you received last week"


def regression(count):
    rng = np.random.default_rng(0)
    columns = {LONG.format(each): rng.normal(size=400) for each in ["y", *range(count)]}
    return cj.regress(f"`{LONG.format('y')}` ~ .", columns).plot()


def lift(count):
    return cj.ab({LONG.format(each): {"yes": 50 + each, "no": 400} for each in range(count + 1)}).plot("lift")


@pytest.mark.parametrize(("plot", "count"), [(regression, 3), (regression, 200), (lift, 30)])
def test_every_name_is_distinct_and_inside_the_figure(plot, count):
    ax = plot(count)
    ax.figure.draw_without_rendering()
    names = ax.get_yticklabels()
    assert len({name.get_text() for name in names}) == count
    boxes = [name.get_window_extent() for name in names]
    assert not any(first.overlaps(second) for first, second in pairwise(boxes))
    for box in (*boxes, ax.xaxis.label.get_window_extent()):
        assert 0 <= box.x0 < box.x1 <= ax.figure.bbox.width
    assert ax.get_window_extent().width > 4 * ax.figure.dpi
