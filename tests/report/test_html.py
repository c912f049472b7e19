import html
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from html.parser import HTMLParser

import matplotlib
import pytest

from ltvtool.notes import Note
from ltvtool.report.content import Chart, Column, Figure, HeatMap, Report, Series, Table
from ltvtool.report.html import as_html
from ltvtool.result import Result
from ltvtool.wording import printable

HOSTILE = "\"'></title></style><img src=x onerror=alert(1)><script>x()</script>" + "W" * 60


def everything(text):
    """A report with every kind of block, and the text in every place that takes any."""
    days = [date(2024, month, 1) for month in (1, 4, 7)]
    curve = Series(text, days, [1.0, None, 3.0], lower=[0.5, None, 2.0], upper=[2.0, None, 9000.0])
    columns = [Column(str(n), text[:20], "money") for n in range(12)]
    blocks = [
        Figure("figure", text, text, "text", text),
        Table("table", text, [Column("a", text, "text"), *columns], [{"a": text, "1": 5.0}], text),
        Chart(
            "line", text, [curve, Series(text, days, [1, 1, 1], "guide")], text, text, caption=text
        ),
        Chart("drivers", text, [Series(text, [text, "b"], [0.3, -0.1], "bars")], y_unit="percent"),
        Chart("bars", "Bars", [Series("Tenths", [1, 2], [10, 5], "bars")]),
        Chart("stack", text, [Series(text, days, [1, 2, 3], "area")] * 2, forecast_from=days[1]),
        Chart("names", text, [Series(text, [text[:9], "b"], [1, 2], "points")]),
        HeatMap("heat", text, [text[:12], "b"], [*map(str, range(30))], [[0.5] * 30, [None] * 30]),
    ]
    notes = [Note(text), Note(text, problem=True)]
    part = Report(text, None, [text], blocks, notes)
    return Report(text, date(2024, 5, 1), [text], blocks, notes, parts={"part": part})


def elements(page):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda name, attributes: found.append((name, dict(attributes)))
    parser.feed(page)
    return found


def test_users_text_adds_no_element_or_attribute():
    def shape(text):
        return [(name, sorted(given)) for name, given in elements(as_html(everything(text)))]

    assert shape(HOSTILE) == shape("a harmless text")
    assert HOSTILE in html.unescape(as_html(everything(HOSTILE)))


def test_the_page_needs_no_other_file_and_its_links_lead_somewhere():
    page = as_html(everything("text"))
    attributes = [given for _, given in elements(page)]
    links = {given["href"] for given in attributes if "href" in given}
    links |= set(re.findall(r"url\((.*?)\)", page))
    ids = [f"#{given['id']}" for given in attributes if "id" in given]
    assert "#part" in links <= set(ids)
    assert len(ids) == len(set(ids))
    assert not re.search(r"<script|src=|@import|https?:", page)


@pytest.mark.parametrize("text", ["$5 to $10", r"$\nonsense{$", "東京 _a", "\x00\ud800"])
def test_a_label_is_drawn_as_it_was_typed(text):
    chart = Chart("key", "Title", [Series("Series", [text, "other"], [1, 2], "bars")])
    labels = re.findall("<text[^>]*>(.*?)</text>", as_html(Report("Title", None, blocks=[chart])))
    assert labels.count(printable(text)) == 2


def test_a_point_tells_its_value_under_the_pointer():
    series = Series("Spend", [1, 2], [0.5, 0.25], "points", [0.1, None], [0.9, None])
    page = as_html(Report("Title", None, blocks=[Chart("key", "T", [series], y_unit="percent")]))
    assert re.findall("<title>(Spend.*?)</title></use>", page)[:2] == [
        "Spend, 1: 50.0% (10.0% to 90.0%)",
        "Spend, 2: 25.0%",
    ]


def test_the_page_is_the_same_from_any_thread_and_under_any_matplotlib_settings():
    report = replace(everything("text"), parts={})
    with matplotlib.rc_context({"text.usetex": True, "axes.grid": True, "svg.fonttype": "path"}):
        with ThreadPoolExecutor(2) as pool:
            pages = set(pool.map(as_html, [report] * 2))
        assert matplotlib.rcParams["svg.fonttype"] == "path"
    assert pages == {as_html(report)}


def test_a_notebook_gets_the_page_in_a_frame_that_keeps_its_styles_in():
    result = Result(everything(HOSTILE))
    ((name, frame),) = elements(result._repr_html_())
    assert (name, frame["sandbox"]) == ("iframe", "allow-same-origin")
    assert frame["srcdoc"] == as_html(result.report, with_links=False)


def test_charts_with_nothing_to_draw_are_left_out():
    blocks = [
        Chart("chart", "Nothing", [Series("Series", [1, 2], [None, float("nan")])]),
        HeatMap("heat", "Nothing", ["row"], ["column"], [[None]]),
        Table("table", "Nothing", [Column("a", "A")], []),
    ]
    assert "Nothing" not in as_html(Report("Title", None, blocks=blocks))


def test_the_stressed_figure_is_never_the_end_of_a_range():
    answers = [
        "On 2024-01-02, day 30 was -2.5% off, or 1.25.",
        "Worth 1,125 (80% range 921.50 on).",
        "Worth 1,125 (80% interval 921.50 on).",
    ]
    assert re.findall("<strong>(.*?)<", as_html(Report("Title", None, answers))) == [
        "-2.5%",
        "1,125",
    ]


MEASURE = """
onload = () => document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")]
  .map(({contentDocument: page}) => {
    page.querySelectorAll("details").forEach(table => table.open = true);
    const box = element => element.getBoundingClientRect();
    const spills = label => box(label).left < box(label.closest("figure")).left
      || box(label).right > box(label.closest("figure")).right;
    const labels = [...page.querySelectorAll("svg text")].filter(label => box(label).width);
    return {
      sideways_scroll: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      spilled: labels.filter(spills).map(label => label.textContent),
      least_label_height: Math.min(...labels.map(label => box(label).height)),
      bars: [...page.querySelectorAll("[aria-label=Bars] .reading")]
        .map(bar => box(bar).height).filter(Boolean),
      images: page.images.length,
    };
  }));
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_it_fits_a_phone_and_a_desktop(tmp_path):
    page = html.escape(as_html(everything(HOSTILE)))
    frames = [f'<iframe width={width} srcdoc="{page}"></iframe>' for width in (360, 1280)]
    (tmp_path / "frames.html").write_text(f"<script>{MEASURE}</script>{''.join(frames)}")
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    browser = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", *offline]
    dump = [*browser, "--dump-dom", (tmp_path / "frames.html").as_uri()]
    output = subprocess.run(dump, capture_output=True, text=True, timeout=120, check=True).stdout
    phone, desktop = json.loads(html.unescape(re.search("<body>(.*)</body>", output)[1]))
    for seen in (phone, desktop):
        assert (seen["sideways_scroll"], seen["spilled"], seen["images"]) == (0, [], 0)
        assert seen["least_label_height"] >= 11
        ten, five = seen["bars"]
        assert ten == pytest.approx(2 * five, abs=1)
        assert ten > 100
