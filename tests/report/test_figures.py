import random
import sys
from datetime import date, timedelta

import polars as pl
import pytest

from ltvtool.report.content import Chart, HeatMap, Report, Series
from ltvtool.report.figures import as_figure
from ltvtool.result import Result


def axes_of(x, y, style="line", **units):
    return as_figure(Chart("key", "Title", [Series("Series", x, y, style)], **units)).axes[0]


def labels(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def test_ticks_are_round_and_start_at_zero():
    axes = axes_of([1, 180], [0.11, 0.37], y_unit="percent")
    assert labels(axes.yaxis) == ["0", "10%", "20%", "30%", "40%"]
    assert labels(axes.xaxis)[:2] == ["20", "40"]


def test_dates_are_marked_by_month():
    axes = axes_of([date(2024, 1, 15), date(2024, 4, 20)], [1, 2])
    assert labels(axes.xaxis) == ["Feb 2024", "Mar 2024", "Apr 2024"]


@pytest.mark.parametrize("days", [0, 1, 3, 30, 79, 80, 400, 729, 800, 9000])
def test_any_span_of_dates_has_a_few_distinct_ticks(days):
    first = date(2024, 1, 31)
    ticks = labels(axes_of([first, first + timedelta(days)], [1, 2]).xaxis)
    assert min(days + 1, 2) <= len(set(ticks)) == len(ticks) <= 7


def test_an_unknown_value_breaks_a_line():
    lines = axes_of([1, 2, 3, 4, 5], [1, None, 3, 4, float("nan")]).lines
    assert [list(line.get_xdata()) for line in lines if line.get_linestyle() == "-"] == [
        [1],
        [3, 4],
    ]


def test_at_any_scale_every_value_is_on_the_axis_and_ticks_differ():
    draw = random.Random(0)
    for _ in range(60):
        scale, count = 10 ** draw.uniform(-6, 10), draw.randint(1, 4)
        values = [draw.choice([0, 1, draw.uniform(-1, 1)]) * scale for _ in range(count)]
        axes = axes_of(values, values, draw.choice(["line", "bars"]))
        for axis in (axes.xaxis, axes.yaxis):
            low, high = axis.get_view_interval()
            assert all(-1e-6 <= (value - low) / (high - low) <= 1 + 1e-6 for value in values)
            assert 1 <= len(set(labels(axis))) == len(labels(axis)) <= 13


def test_areas_are_stacked_and_count_as_zero_where_they_have_no_point():
    cohorts = [Series("Old", [1, 2, 3], [5, 4, 3], "area"), Series("New", [2, 3], [9, 1], "area")]
    axes = as_figure(Chart("key", "Title", cohorts, forecast_from=2)).axes[0]
    corners = {tuple(corner) for corner in axes.collections[1].get_paths()[0].vertices}
    assert corners == {(1, 5), (2, 4), (3, 3), (2, 13), (3, 4)}
    assert [text.get_text() for text in axes.texts] == ["Forecast"]


def test_a_result_hands_out_every_picture_with_users_text_as_typed(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    text = r"_$\nonsense{$"
    chart = Chart("bars", text, [Series(text, [text, "b"], [1, 2], "bars")] * 2, text, text)
    heat = HeatMap("heat", text, [text], [text, "b"], [[0.5, None]], text, text)
    empty = Chart("empty", text, [])
    part = Report("Part", None, blocks=[heat, empty])
    charts = Result(Report("Title", None, blocks=[chart], parts={"part": part})).charts
    assert list(charts) == ["bars", "part.heat"]
    assert all(figure._repr_png_().startswith(b"\x89PNG") for figure in charts.values())
    assert [entry.get_text() for entry in charts["bars"].legends[0].get_texts()] == [text] * 2
    with pytest.raises(KeyError, match=r"part\.heat"):
        charts["heat"]


def test_a_results_repr_is_one_line_that_says_what_it_holds():
    table = pl.DataFrame({"a": range(100)})
    result = Result(Report("Title", date(2024, 5, 1)), table, tables={"campaigns": table})
    assert repr(result) == "<Result: Title, as of 2024-05-01; has table, tables['campaigns']>"
