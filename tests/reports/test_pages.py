"""Both pages in headless Chromium, with the network off."""

import pytest

from .builders import HOSTILE, command, failing, hostile_run, passing, without_verdict, write_run


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    steady = [passing(f"sub/{n:03}", op="aclnnSub", dtype="float32", used=n / 200) for n in range(120)]
    steady.append(without_verdict("skipped", dtype="bfloat16"))
    old = write_run(root / "old", [*steady, passing("tail", used=0.1), passing("drift", used=0.1)])
    changed = [failing("tail", pattern="shifted by one", used=10.0), passing("drift", outputs="x", used=0.5)]
    new = write_run(root / "new", steady + changed, cann="9.1.0")
    command("report", old, new, "--out", root / "report")
    command("diff", old, new, "--out", root / "diff")
    return root


def ids(page):
    return page.locator("tr.case td.id").all_text_contents()


def test_the_table_filters_searches_sorts_and_pages(open_page, pages):
    page = open_page(pages / "report")
    assert (page.inner_text("#shown"), ids(page)[0]) == ("1 to 50 of 123", "tail")
    page.select_option("select[name=dtype]", label="float32")
    page.click("#next")
    page.click("#next")
    assert (page.inner_text("#shown"), ids(page)[0]) == ("101 to 120 of 120", "sub/100")
    assert page.is_disabled("#next")
    page.fill("#search", "SUB/11 pass")
    assert ids(page) == [f"sub/11{n}" for n in range(10)]
    page.fill("#search", "no such case")
    assert page.inner_text("#shown") == "No case matches"
    page.click("#clear")
    page.click("#cases th:has-text('Allowance')")
    assert ids(page)[:2] == ["tail", "sub/119"]


def test_a_red_cell_leads_to_the_details_and_the_rerun_command(open_page, pages):
    page = open_page(pages / "report")
    page.click(".grid a.bad")
    assert ids(page) == ["tail"]
    assert page.locator(".detail pre").all_text_contents() == [
        "3 of 8 elements differ\nout[5] is 0",
        "opconform run --case tail",
    ]
    frame, first = page.locator(".detail svg").bounding_box(), page.locator(".detail rect").first.bounding_box()
    assert page.locator(".detail rect").count() == 3
    assert first["x"] - frame["x"] == pytest.approx(frame["width"] * 3 / 4, abs=2)
    page.click("tr.case >> nth=0")
    assert page.locator(".detail").count() == 0


def test_plots_draw_failures_past_the_limit(open_page, pages):
    page = open_page(pages / "report")

    def boxes(selector):
        return page.eval_on_selector_all(selector, "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())")

    (limit,), (over,) = boxes("#histograms .limit"), boxes("#histograms rect.bad")
    within = boxes("#histograms rect.float32")
    assert max(box["right"] for box in within) <= limit["right"] < over["left"]
    assert min(box["height"] for box in [over, *within]) > 5
    assert (
        boxes("#worst circle.float32")[0]["x"] < boxes("#worst .limit")[0]["x"] < boxes("#worst circle.float16")[0]["x"]
    )
    assert boxes(".trend .line")[0]["height"] > 10
    assert boxes("#failures path.map")[0]["width"] > 10
    assert "CANN 9.1.0" in page.text_content("#runs")


def test_the_diff_page_leads_from_the_decision_to_the_cases(open_page, pages):
    page = open_page(pages / "diff")
    assert page.inner_text("h1") == "Blocked by 1 case in 1 operator"
    assert "pass → fail (shifted by one)" in page.inner_text("#blocking")
    assert "used 10% of its allowance, and now uses 50%" in page.inner_text("#changes")
    assert "no bfloat16 here" in page.inner_text("#untested")
    page.click(".tile.less_accurate")
    assert ids(page) == ["drift"]
    page.select_option("select[name=class]", label="newly_failing")
    assert "opconform run --case tail" in page.inner_text(".detail")


FOLLOW_EVERY_LINK = """() => [...document.querySelectorAll("a[href^='#cases?']")].map(link => {
    link.dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true}));
    return document.getElementById("shown").textContent;
})"""


@pytest.mark.parametrize("name", ["report", "diff"])
def test_hostile_text_stays_text(open_page, tmp_path, name):
    command(name, hostile_run(tmp_path / "old", "pass"), hostile_run(tmp_path / "new"), "--out", tmp_path)
    page = open_page(tmp_path)
    assert set(ids(page)) >= set(HOSTILE)
    page.eval_on_selector_all("tr.case", "rows => rows.forEach(row => row.click())")
    assert set(page.locator(".detail pre").all_text_contents()) >= set(HOSTILE)
    assert (page.locator("script").count(), page.locator("img, r, [onmouseover]").count()) == (2, 0)
    shown = page.evaluate(FOLLOW_EVERY_LINK)
    assert len(shown) > len(HOSTILE)
    assert "No case matches" not in shown
    assert page.evaluate("() => window.hacked") is None
