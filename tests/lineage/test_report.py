import math
import os
import re
from pathlib import Path

import pytest

import fanfold as ff
from tests.lineage.browser import CHROMIUM, browser

LONG = "a_column_whose_name_is_far_too_long_for_the_screen_of_a_phone"


@pytest.fixture
def pipeline():
    rows = ["1,2,a", "<b>confidential,2,a", "3,confidential,a", "4,x,a", "5,1,b", "6,1,b"]
    Path("in.csv").write_text("\n".join(["Confidential title", "", f"<script>,qty,{LONG}", *rows]))
    typed = ff.csv("in.csv").spread(
        lambda p: p.as_int("<script>", "qty"), workers=2, executor="thread"
    )
    return typed.filter({LONG: "a"}).save("out.csv")


def words(html):
    return " ".join(re.sub(r"<[^>]*>", " ", html).split())


def test_rejections_by_step_category_and_column(pipeline):
    pipeline.go(report="run.html", log="run.jsonl", max_errors=math.inf)
    page = Path("run.html").read_text()
    assert "INVALID_FORMAT in &lt;script&gt; in.csv:5 1" in words(page)
    assert "INVALID_FORMAT in qty in.csv:6, in.csv:7 2" in words(page)
    assert f"IGNORE_ROW in {LONG} in.csv:8, in.csv:9 2" in words(page)
    assert all(part in page for part in ("Bottleneck", "Waiting, s", "↓ 6", "1 saved"))
    assert "confidential" not in (page + Path("run.jsonl").read_text()).lower()


@pytest.mark.parametrize("samples", [0, 1])
def test_after_a_failure_cells_show_only_when_asked(pipeline, samples):
    with pytest.raises(ff.RowError):
        pipeline.go(report="run.html", report_samples=samples, log="run.jsonl")
    page = Path("run.html").read_text()
    assert "in.csv: failed" in page and "line 5" in page
    assert ("&lt;b&gt;confidential" in page) == ("confidential" in page) == bool(samples)
    assert "confidential" not in Path("run.jsonl").read_text()


def test_stats_in_a_notebook(pipeline):
    html = pipeline.go(max_errors=math.inf)._repr_html_()
    assert "6 read 1 loaded 2 dropped 3 failed" in words(html)
    assert "Bottleneck" in html and "&lt;script&gt;" in html and "<script>" not in html


def test_in_a_browser(pipeline):
    if not CHROMIUM and not os.environ.get("FANFOLD_REQUIRE_SERVERS"):
        pytest.skip("chromium is not on the PATH")
    pipeline.go(report="run.html", report_samples=2, max_errors=math.inf)
    with browser() as tab:
        for width, scheme in ((360, "dark"), (1280, "light")):
            tab.show(Path("run.html"), width, scheme)
            requests = [sent["request"]["url"] for sent in tab.seen("Network.requestWillBeSent")]
            assert requests == [Path("run.html").absolute().as_uri()]
            assert not tab.seen("Log.entryAdded")  # nor did its policy have to block one
            assert tab.value("document.scripts.length") == 0
            assert "as_int(<script>, qty)" in tab.value("document.body.innerText")
            assert tab.value("document.documentElement.scrollWidth") == width
            style = "getComputedStyle(document.documentElement)"
            ink, paper = (
                max(map(int, re.findall(r"\d+", tab.value(f"{style}.{part}"))))
                for part in ("color", "backgroundColor")
            )
            assert (ink - paper if scheme == "dark" else paper - ink) > 180
            lefts = tab.value("[...document.querySelectorAll('section')].map(s => s.offsetLeft)")
            assert (lefts[0] == lefts[1]) == (width == 360)  # stacked only on a phone
