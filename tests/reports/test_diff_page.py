"""The approver's work in the upgrade page, on the screen and on paper."""

import pytest

from opconform.reports.diff import SHOWN_CLASSES
from opconform.reports.results import Metrics

from .builders import command, failing, passing, refused, without_verdict, write_run
from .reading import FOLLOW_COUNTS, printed_sheets

LONG_NAME = "aclnnGroupedMatmulSwigluQuantWeightNzAllReduceAddRmsNormBackwardV2"
MANY = [f"aclnn{stem}V{number}" for stem in ("Add", "Sqrt", "Softmax", "ConstantPadNd") for number in range(50)]
DEFECT = {"case": "defect", "kind": "values", "reason": "Tiling stops at 50", "source": "tiling.h", "shipped": True}
# In CSS pixels, without the margins.
PRINTED_WIDTHS = {"A4": 718, "Letter": 740}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    healthy = [passing(f"{op}/{number}", op=op) for op in MANY for number in range(2)]
    hidden = [without_verdict(f"hidden/{number}", op="aclnnRmsNorm") for number in range(3)]
    defect = failing("defect", op=LONG_NAME, verdict="known", known="Tiling stops at 50 (shipped with opconform)")
    common = [*hidden, defect, refused("refusal", op="aclnnCat")]
    broken = [failing(case.id, op=case.op, pattern="row_tail") for case in healthy[:120]]
    broken[0].metrics = Metrics(9999, 1200, allowance_used=0.0)
    broken[1].metrics = Metrics(99, 2, allowance_used=3.0)
    old = write_run(root / "monday", [*common, *healthy, without_verdict("gone")], host="node-1")
    for name, cases in (("approved", healthy), ("blocked", broken + healthy[120:])):
        new = write_run(root / f"sunday-{name}", common + cases, cann="9.1.0", known_failures=[DEFECT])
        command("diff", old, new, "--out", root / name)
    return root


def ids(page):
    return page.locator("tr.case td.id").all_text_contents()


def on_paper(page, paper):
    page.set_viewport_size({"width": PRINTED_WIDTHS[paper], "height": 1000})
    page.emulate_media(media="print")
    page.evaluate("() => window.dispatchEvent(new Event('beforeprint'))")


def test_it_claims_only_what_ran(open_page, pages):
    page = open_page(pages / "approved")
    assert page.inner_text("h1") == "Approved on 402 cases"
    assert [page.inner_text(f".tile.{name} b") for name in ("identical", "not_tested")] == ["401", "4"]
    assert "400 with values compared, 1 refused as allowed, 1 failing" in page.inner_text("#basis")
    untested = page.inner_text("#untested")
    for words in ("the 202 operators that ran in both", "Absent from the new run", "both runs for aclnnCat"):
        assert words in untested
    page.click("#untested tr:has-text('Skipped in both runs: not supported') td.number a")
    page.wait_for_selector("#shown:text('of 3')")
    assert ids(page) == ["hidden/0", "hidden/1", "hidden/2"]


def test_a_shipped_known_failure_shows_its_source(open_page, pages):
    known = open_page(pages / "approved").inner_text("#known")
    assert all(words in known for words in ("shipped", "Tiling stops at 50", "Source: tiling.h"))


def test_healthy_operators_are_folded_by_family_and_a_blocked_one_leads_to_its_cases(open_page, pages):
    page = open_page(pages / "blocked")
    shown = page.locator("#operators tbody tr:not(.family) th:visible").all_inner_texts()
    assert set(shown) == {*MANY[:60], LONG_NAME, "aclnnRmsNorm", "aclnnCat", "aclnnAdd"}
    assert page.locator("#operators .family").first.inner_text() == "Binary"
    assert "Padding: 50 operators, 100 identical" in page.locator("#operators summary").all_inner_texts()
    page.click("#operators tr:has(th:text-is('aclnnSqrtV3')) a.bad")
    page.wait_for_selector("#shown:text('of 2')")
    assert ids(page) == ["aclnnSqrtV3/0", "aclnnSqrtV3/1"]


def test_an_example_opens_exactly_its_case(open_page, pages):
    page = open_page(pages / "blocked")
    page.locator("#blocking").get_by_text("aclnnAddV1/0", exact=True).click()
    assert "3 of 8 elements differ" in page.inner_text(".detail")
    assert ids(page) == ["aclnnAddV1/0"]


OVERFLOWING = """() => [...document.querySelectorAll("main th, main td")]
    .filter(cell => cell.checkVisibility())
    .filter(cell => cell.getBoundingClientRect().right > innerWidth + 1 || cell.scrollWidth > cell.clientWidth + 1)
    .map(cell => cell.textContent)"""


@pytest.mark.parametrize(("name", "paper"), [("approved", "A4"), ("blocked", "Letter"), ("blocked", "A4")])
def test_paper_loses_no_column_and_no_operator(open_page, pages, name, paper):
    page = open_page(pages / name)
    on_paper(page, paper)
    assert page.evaluate(OVERFLOWING) == []
    headings = page.locator("#operators thead").first.locator("th").all_inner_texts()
    assert headings == ["Operator", "blocking", *(name.replace("_", " ") for name in SHOWN_CLASSES)]
    assert set(page.inner_text("#operators").split()) >= {*MANY, LONG_NAME}
    assert page.locator("#blocking tbody th:visible").count() == {"approved": 0, "blocked": 60}[name]
    assert page.locator("#changes td").first.bounding_box()["width"] > PRINTED_WIDTHS[paper] / 3


def test_the_signature_stays_with_the_decision_and_both_runs(open_page, pages):
    page = open_page(pages / "blocked")
    on_paper(page, "A4")
    block = page.locator(".signature")
    for words in ("Blocked by 120 cases", "monday: CANN 9.0.0", "on node-1", "sunday-blocked: CANN 9.1.0", "Signature"):
        assert words in block.inner_text()
    assert block.evaluate("block => getComputedStyle(block).breakInside") == "avoid"
    assert block.bounding_box()["height"] < 500


@pytest.mark.parametrize("paper", PRINTED_WIDTHS)
def test_200_healthy_operators_take_few_sheets_and_each_names_the_decision(open_page, pages, paper):
    sheets = printed_sheets(open_page(pages / "approved"), paper)
    assert len(sheets) <= 4
    assert all("sunday-approved: Approved on 402 cases" in sheet for sheet in sheets)
    assert "Signature" in sheets[-1] and "monday: CANN 9.0.0" in sheets[-1]


def test_wrong_elements_are_not_shown_as_no_error(open_page, pages):
    page = open_page(pages / "blocked")
    for heading in ("Mismatches", "New allowance"):
        page.click(f"#cases th:has-text('{heading}')")
        assert ids(page)[:2] == ["aclnnAddV0/0", "aclnnAddV0/1"]
    assert page.locator("tr.case >> nth=0").locator("td").all_text_contents()[-3:] == ["1,200", "", ""]


def test_every_count_leads_to_exactly_that_many_cases(open_page, pages):
    counted = "a.tile, :is(.groups, .gaps, .counts) td.number a"
    links = open_page(pages / "blocked").evaluate(FOLLOW_COUNTS, counted)
    assert len(links) > 100
    assert [link for link in links if link[1] != link[2]] == []


def test_a_case_that_the_new_run_lacks_has_a_command_too(open_page, pages):
    assert open_page(pages / "blocked", "#cases?id=gone").inner_text(".command pre").endswith("--case=gone")


def test_a_slowdown_stands_with_its_times_under_what_blocks(open_page, tmp_path):
    runs = [write_run(tmp_path / str(time), [passing(times={"kernel": time})]) for time in (0.1, 0.3)]
    for gates, section in (("slower", "#blocking"), ("default", "#changes")):
        command("diff", *runs, "--fail-on", gates, "--out", tmp_path / gates)
        page = open_page(tmp_path / gates)
        assert page.inner_text(section).count("300.000 ms") == page.inner_text("main").count("300.000 ms") == 1
        assert ("None." in page.inner_text("#changes")) == (gates == "slower")
