"""The work of a CI owner and of a kernel developer in the report, in a browser."""

import pytest

from opconform.reports.results import Finding, Metrics, StandardResult

from .builders import command, crashed, failing, passing, refused, without_verdict, write_run
from .reading import FOLLOW_COUNTS, printed_sheets

STEMS = ("Add", "Gelu", "Matmul", "RmsNorm", "FusedInferAttentionScoreWithAVeryLongName")
DTYPES = ["float16", "bfloat16", "float32", *(f"int{bits}" for bits in range(19))]
SIZED = {"a": "[3, 11]", "b": "[3, 110]", "c": "[13, 11]", "d": "[11, 3]", "e": "[2, 3, 11]"}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("nightly")
    steady = [passing(f"{stem}{n}/x", op=f"aclnn{stem}V{n}", used=0.01) for stem in STEMS for n in range(40)]
    steady += [refused(f"wide/{dtype}", op="aclnnAddV0", dtype=dtype) for dtype in DTYPES]
    steady += [passing(f"sized/{name}", op="aclnnAddV1", shapes=f"x=float16{shape}") for name, shape in SIZED.items()]
    steady += [
        passing("attribute", shapes="x=float16[4], padding=[3, 11]", dtype="bfloat16"),
        passing("brain", dtype="bfloat16", shapes="x=bfloat16[4]", used=0.24846),
        passing("case"),
        passing("case 1 & #2?", warnings=[Finding("vacuous", "zeros")], standard=StandardResult("mixed", False)),
        passing("lax", op="aclnnLax", warnings=[Finding("values", "wrong", excused_by="lax")], overrides=["lax"]),
        without_verdict("unsupported"),
        without_verdict("large", kind="too_large"),
        without_verdict("broken", op="aclnnBroken", verdict="error", kind="golden"),
        failing("listed", verdict="known", known="accepted", pattern="other"),
        *(failing(f"old{n}", pattern="other", message="out[3, 11] is wrong") for n in range(7)),
    ]
    gone = [passing(f"gone{n}", op="aclnnGone", used=0.3) for n in range(3)]
    tonight = [
        failing("few", pattern="other", metrics=Metrics(99, 2, max_abs=5.0, allowance_used=3.0)),
        failing("nan", pattern="other", metrics=Metrics(9999, 1200, allowance_used=0.0)),
        crashed("crash", op="aclnn" + STEMS[-1], standard=StandardResult("mixed", True)),
        without_verdict("gone0", op="aclnnGone"),
    ]
    runs = [
        write_run(root / "monday", [result for result in steady + gone if result.verdict != "fail"]),
        write_run(root / "tuesday", steady + gone),
        write_run(root / "wednesday", steady + tonight, cann="9.1.0"),
    ]
    command("report", *runs, "--out", root)
    return root


def ids(page):
    return page.locator("tr.case td.id").all_text_contents()


def test_a_vanished_operator_is_news(open_page, report):
    page = open_page(report)
    assert page.inner_text("h1").endswith("3 of them new, and 3 cases lost coverage")
    assert "the whole operator" in page.inner_text("#lost")
    assert "0 → not tested" in page.inner_text("#moved tr:has-text('aclnnGone')")
    assert "aclnnGone" not in page.text_content("#steady")
    page.click(".grid a.lost")
    assert sorted(ids(page)) == ["gone0", "gone1", "gone2"]


def test_each_part_of_a_group_has_its_first_night_and_its_own_link(open_page, report):
    page = open_page(report)
    rows = page.locator("#failures tr:has-text('wrong values, no pattern found')")
    assert [" ".join(text.split()) for text in rows.locator(".since").all_inner_texts()] == [
        "wednesday CANN 9.1.0",
        "tuesday CANN 9.0.0",
        "monday or earlier CANN 9.0.0",
    ]
    for position, expected in enumerate((["nan", "few"], [f"old{n}" for n in range(7)], ["listed"])):
        rows.nth(position).locator("td.number a").click()
        assert ids(page) == expected
    assert "other" not in page.locator("select[name=symptom] option").all_text_contents()


def test_every_count_leads_to_exactly_that_many_cases(open_page, report):
    counted = ["a.tile", "#passes a", ".grid tr:not(.healthy) td a", ".grid tr:nth-child(3) td a"]
    counted += [f"#{section} td.number a" for section in ("failures", "lost", "standard", "exceptions")]
    links = open_page(report).evaluate(FOLLOW_COUNTS, ", ".join(counted))
    assert len(links) > 30
    assert [link for link in links if link[1] != link[2]] == []


def test_the_address_keeps_the_view_through_reloads_links_and_back(open_page, report):
    page = open_page(report)
    page.select_option("select[name=dtype]", "float16")
    page.locator("#search").press_sequentially("/x")
    page.click("#cases th:has-text('Case')")
    page.click("#next")
    view = ids(page)
    page.click("nav a[href='#grid']")
    page.reload()
    shared = open_page(report, page.evaluate("location.hash").replace("#grid", "#cases"))
    assert ids(page) == ids(shared) == view
    assert shared.inner_text("#shown") == "51 to 100 of 200"
    assert 40 < shared.locator("#cases").bounding_box()["y"] < 80
    for _ in range(4):
        page.go_back()
    assert (page.input_value("select[name=dtype]"), page.input_value("#search")) == ("float16", "")
    page.select_option("select[name=dtype]", "bfloat16")
    page.goto("about:blank")
    page.go_back()
    assert (page.input_value("select[name=dtype]"), len(ids(page))) == ("bfloat16", 3)


def test_a_filter_that_this_run_cannot_meet_is_shown_and_can_be_taken_off(open_page, report):
    page = open_page(report, "#cases?op=aclnnYesterday&page=x&sort=nothing")
    assert (page.inner_text("#shown"), page.inner_text(".chip")) == ("No case matches", "Operator: aclnnYesterday")
    page.click(".chip")
    assert len(ids(page)) == 50


def test_search_finds_what_was_typed_and_no_more(open_page, report):
    page = open_page(report)
    for query, expected in {
        "[3, 11]": ["sized/a"],
        "[3,11]": ["sized/a"],
        "aclnnAddV1 [11, 3]": ["sized/d"],
        "padding=[3, 11]": ["attribute"],
        "[7, 7]": [],
        "wide float16": ["wide/float16"],
        "wide int1": ["wide/int1"],
        "aclnnGeluV1": ["Gelu1/x"],
        "case": ["case"],
        "1 & #2": ["case 1 & #2?"],
        "Brok": ["broken"],
        '( \\\\ [ "': [],
    }.items():
        page.fill("#search", query)
        assert ids(page) == expected, query


def test_figures_are_rounded_once_and_mismatches_are_not_shown_as_no_error(open_page, report):
    page = open_page(report, "#cases?id=brain")
    assert page.inner_text("tr.case td.share") == "24.8%"
    page.click("#clear")
    for heading in ("Mismatches", "Max abs", "Allowance"):
        page.click(f"#cases th:has-text('{heading}')")
        assert ids(page)[:2] == ["nan", "few"]
    assert page.locator("tr.case >> nth=0").locator("td").all_text_contents()[-5:] == ["1,200", "", "", "", ""]


def test_largest_errors_lead_to_their_cases(open_page, report):
    page = open_page(report)
    worst = page.locator(".largest tbody tr").first
    for text, case in {"nan": "nan", "1,200": "nan", "300%": "few"}.items():
        worst.get_by_text(text, exact=True).click()
        assert ids(page) == [case]


def test_a_passing_case_has_a_link_and_a_command_to_copy(open_page, report):
    page = open_page(report, "#cases?warnings=vacuous")
    page.click("text=Link to this case")
    page.reload()
    assert ids(page) == ["case 1 & #2?"]
    page.click("button.copy")
    assert page.inner_text("button.copy") == "Copied"
    page.focus("#search")
    page.keyboard.press("Control+V")
    assert page.input_value("#search") == "opconform run cases.json '--case=case 1 & #2?'"


@pytest.mark.parametrize("width", [1320, 800])
def test_headings_stay_in_view_and_next_goes_to_the_top(open_page, report, width):
    page = open_page(report)
    page.set_viewport_size({"width": width, "height": 700})
    page.locator("tr.case").last.evaluate("row => row.scrollIntoView({block: 'end'})")
    assert 40 <= page.locator("#cases thead").bounding_box()["y"] < 200
    page.click("#next")
    assert 80 < page.locator("tr.case").first.bounding_box()["y"] < 400
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_healthy_operators_are_folded_on_screen_and_on_paper(open_page, report):
    page = open_page(report)
    shown = page.locator(".grid tbody tr:not(.family):visible th")
    troubled = {"aclnnAdd", "aclnnBroken", "aclnnGone", "aclnnLax", "aclnn" + STEMS[-1]}
    assert set(shown.all_inner_texts()) == troubled
    page.click(".grid summary:has-text('matrix product')")
    assert shown.count() == len(troubled) + 40
    page.set_viewport_size({"width": 718, "height": 1000})  # A4, less its margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert shown.count() == len(troubled) + 40
    assert page.evaluate("document.documentElement.scrollWidth") <= 718


def test_an_operator_that_never_ran_is_not_claimed(open_page, tmp_path):
    command("report", write_run(tmp_path / "run", [passing(), without_verdict("b", op="aclnnRmsNorm")]))
    page = open_page(tmp_path / "run" / "report")
    assert page.inner_text("header.warn h1") == "1 case passed, but 1 operator went untested"
    assert all(words in page.inner_text("header") for words in ("1 tested of 2", "No case was tested for aclnnRmsNorm"))


def test_many_failures_are_all_printed_on_few_sheets_that_name_the_run(open_page, tmp_path):
    ops = [f"aclnnAddV{number}" for number in range(100)]
    failures = [failing(f"{op}/derived/cross/float16/6x7", op=op, pattern="row_tail") for op in ops]
    command("report", write_run(tmp_path / 'the "night"', failures), "--out", tmp_path)
    sheets = printed_sheets(open_page(tmp_path), "A4")
    assert " ".join(sheets).count("row tail") == len(ops) and len(sheets) <= 7
    for number, sheet in enumerate(sheets, 1):
        assert 'the "night": CANN 9.0.0' in sheet and f"Page {number} of {len(sheets)}" in sheet


def test_an_unfinished_night_is_news_and_its_missed_cases_rerun_on_any_install(open_page, tmp_path):
    cases = [passing(f"aclnnAdd/{name}", used=0.1) for name in "ab"]
    for case in cases:
        case.file = "/opt/venv/lib/python3.11/site-packages/opconform/cases/aclnnAdd.json"
    runs = [write_run(tmp_path / "monday", cases), write_run(tmp_path / "tuesday", cases[:1], complete=False)]
    command("report", *runs, "--out", tmp_path)
    page = open_page(tmp_path)
    assert page.inner_text("header.bad h1") == "Unfinished: 1 case passed, but 1 case lost coverage"
    assert "1 lost" in page.inner_text("#moved")
    page.click("#lost td.number a")
    assert page.inner_text(".command pre") == "opconform run --op=aclnnAdd --case=aclnnAdd/b"
