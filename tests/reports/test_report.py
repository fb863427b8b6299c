import csv
import re

import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from openpyxl.utils.escape import unescape

from opconform.common.text import printable
from opconform.reports import sheets
from opconform.reports.frames import load_run
from opconform.reports.render import markdown_text
from opconform.reports.report import Report
from opconform.reports.report_files import write_report
from opconform.reports.report_terminal import screenful, whole_table
from opconform.reports.results import Finding, Metrics, StandardResult
from opconform.reports.runs import RunError

from .builders import (
    HOSTILE,
    command,
    crashed,
    failing,
    hostile_run,
    passing,
    refused,
    without_verdict,
    write_run,
    wrongly_refused,
)

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def excused(id="a", **fields):
    return passing(id, warnings=[Finding("values", "wrong", excused_by="lax")], overrides=["lax"], **fields)


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    results = [
        passing("边界", metrics=Metrics(8, 0, 0.5, 0.25, 1.0, 0.01, 0.02, 0.1, -0.125, 0.4)),
        passing("b", metrics=Metrics(8, 0, 0.25, 0.75, 3.0, 0.03, 0.01), overrides=["slow chip"]),
        passing("c", dtype="int8", warnings=[Finding("vacuous", "all zeros")], standard=StandardResult("mixed", False)),
        failing("d", dtype="int8", standard=StandardResult("mixed", True)),
        failing("e", dtype="int8", kinds=["values", "out_of_bounds"]),
        failing("f", dtype="int8", verdict="known", known="old bug"),
        wrongly_refused("g", dtype="int8"),
        crashed("h", dtype=None),
        without_verdict("i", dtype="bfloat16"),
    ]
    info = {
        "overrides": [{"op": "aclnnAdd", "rtol": 0.1, "reason": "slow chip"}],
        "known_failures": [{"case": "b", "kind": "values", "reason": "long gone"}],
    }
    run = write_run(tmp_path_factory.mktemp("mixed") / "run", results, simulated=True, **info)
    assert command("report", run) == 0
    return run


def test_the_terminal_table_has_the_largest_errors_by_operator_and_dtype(mixed):
    lines = [" ".join(line.split()) for line in whole_table(Report([mixed]))]
    assert lines[:3] == [
        "operator dtype pass fail crash skip known max abs max rel max ULP MERE MARE allowance "
        "mismatches pass: values pass: vacuous",
        "aclnnAdd float16 2 0 0 0 0 0.5 0.75 3 0.03 0.02 40% 0 2 0",
        "aclnnAdd bfloat16 0 0 0 1 0 - - - - - - 0 0 0",
    ]
    assert "(wrong values: 1, memory faults: 1, crashes and timeouts: 1, contract mismatches: 1)" in " ".join(lines)


def test_the_table_is_also_csv_and_markdown(mixed):
    row = read_csv(mixed / "report" / "precision.csv")[0]
    assert [row[key] for key in ("op", "dtype", "pass", "max_rel", "mare")] == [
        "aclnnAdd",
        "float16",
        "2",
        "0.75",
        "0.02",
    ]
    for name in ("precision.md", "summary.md"):
        text = (mixed / "report" / name).read_text(encoding="utf-8")
        assert "| aclnnAdd | float16 | 2 | 0 | 0 | 0 | 0 | 0.5 | 0.75 | 3 | 0.03 | 0.02 | 40% |" in text
        assert "Simulated" in text


def test_the_summary_leaves_nothing_unsaid(mixed):
    text = (mixed / "report" / "summary.md").read_text(encoding="utf-8")
    for words in ("# 4 of 8 cases failed", "1 vacuous", "Override on 1 case: slow chip", "long gone", "1 pass, 1 fail"):
        assert words in text


def test_spreadsheets_hold_numbers_as_numbers(mixed):
    assert (mixed / "report" / "results.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")
    row = read_csv(mixed / "report" / "results.csv")[-1]
    assert (row["id"], row["bias"], row["status"]) == ("边界", "-0.125", "0")
    book = openpyxl.load_workbook(mixed / "report" / "results.xlsx")
    assert book.sheetnames == ["Run", "Summary", "Details"]
    titles, *rows = book["Details"].values
    last = dict(zip(titles, rows[-1], strict=True))
    assert (last["id"], last["max_abs"], last["elements"], last["message"]) == ("边界", 0.5, 8, None)
    assert rows[1][titles.index("standard_passed")] is False
    for sheet in book:
        assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("B2", sheet.dimensions)


def test_rows_past_the_limit_of_a_sheet_go_on_to_another(mixed, tmp_path, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_ROWS", 5)
    command("report", mixed, "--out", tmp_path)
    book = openpyxl.load_workbook(tmp_path / "results.xlsx", read_only=True)
    assert [len(list(book[name].values)) - 1 for name in ("Details", "Details 2")] == [5, 4]


def test_hostile_text_stays_text(tmp_path, capsys):
    old, new = hostile_run(tmp_path / "old", "pass"), hostile_run(tmp_path / "new")
    command("report", old, new, "--out", tmp_path / "report")
    command("diff", old, new, "--out", tmp_path / "diff")
    assert not re.search(r"[\x00-\x09\x0b-\x1f]", capsys.readouterr().out)

    book = openpyxl.load_workbook(tmp_path / "report" / "results.xlsx")
    assert {cell.data_type for sheet in book for row in sheet.rows for cell in row} <= {"s", "n", "b"}
    assert {unescape(cell.value) for cell in book["Details"]["A"]} >= set(HOSTILE)
    for name in ("results.csv", "precision.csv"):
        cells = {cell for row in read_csv(tmp_path / "report" / name) for cell in row.values()}
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
        assert "'+1+1" in cells
    ours = {"h1", "h2", "p", "blockquote", "strong", "table", "thead", "tbody", "tr", "th", "td", "ul", "li"}
    for path in tmp_path.glob("*/*.md"):
        page = MARKDOWN.render(path.read_text(encoding="utf-8"))
        assert set(re.findall(r"<([^/][^ >]*)", page)) <= ours
        assert page.count("<h1>") == 1
        assert "<strong>bold" not in page


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("\\`*_[]()<>&;|~#!-+=.:1a 中\n", min_size=1, max_size=12))
@example("1. a")
@example("-")
@example("1.")
def test_any_text_reads_the_same_in_markdown(text):
    for frame, depth in (("- {}", 3), ("| a |\n|-|\n| {} |", 11)):
        tokens = MARKDOWN.parse(frame.format(markdown_text(text)))
        if shown := printable(text).strip():
            assert [(token.type, token.content) for token in tokens[depth].children] == [("text", shown)]


@pytest.mark.parametrize(
    ("results", "info", "tone", "headline"),
    [
        ([passing()], {}, "good", "1 case passed"),
        ([passing()], {"complete": False}, "warn", "Unfinished: 1 case passed"),
        ([passing()], {"planned": 2}, "warn", "Unfinished: 1 case passed"),
        ([], {"complete": False}, "warn", "Unfinished: No case ran"),
        ([without_verdict()], {}, "warn", "No case ran"),
        ([without_verdict(verdict="error")], {}, "bad", "1 of 1 case could not be judged"),
        ([passing()], {"backend": "none"}, "warn", "1 case had a golden computed"),
        ([passing()], {"load_errors": ["x"]}, "bad", "1 case passed, but 1 case file did not load whole"),
        ([refused()], {}, "warn", "1 case passed, none of them on its values"),
        ([passing(), excused("b")], {}, "good", "2 cases passed, 1 of them only by an override"),
        ([excused()], {}, "warn", "1 case passed, 1 of them only by an override"),
    ],
)
def test_only_a_whole_clean_run_looks_good(tmp_path, results, info, tone, headline):
    run = write_run(tmp_path / "run", results, **info)
    command("report", run, write_run(tmp_path / "again", results, **info), "--out", tmp_path)
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert f'<header class="{tone}">' in page
    assert f"<h1>{headline}</h1>" in page


def test_a_large_run_keeps_its_summaries_short(tmp_path):
    def night(name, operators, make, **info):
        results = [
            make(f"{op}/{dtype}", op=f"aclnnOp{op}", dtype=dtype, used=1.5, overrides=[f"reason {op}"])
            for op in operators
            for dtype in ("int8", "int16", "int32")
        ]
        return write_run(tmp_path / name, results, notes=["a long note " * 50] * 30, **info)

    report = Report([night("old", range(100), passing), night("new", range(50), failing)])
    write_report(report, tmp_path)
    assert (tmp_path / "summary.md").stat().st_size < 16_000
    assert len(read_csv(tmp_path / "precision.csv")) == 150
    lines = screenful(report)
    assert len(lines) < 24 and max(map(len, lines)) <= 120
    assert {"Failures (the first 5 of 50):", "Lost coverage (the first 2 of 50):"} <= set(lines)
    assert sum(line.startswith("aclnnOp") for line in whole_table(report)) == 150


def test_the_terminal_gets_a_screenful_and_the_table_only_on_request(mixed, tmp_path, capsys):
    command("report", mixed, "--out", tmp_path)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:2] == [
        "CANN 9.0.0 on Ascend910B3, through aclnn, SIMULATED: 9 cases of 1 operator",
        "4 of 8 cases failed",
    ]
    assert {"failed aclnnAdd 1 case crash", "aclnnAdd float16 40% of its allowance 边界"} <= set(lines)
    assert lines[-1] == f"Report: {tmp_path / 'index.html'}"
    assert "MERE" not in " ".join(lines)
    command("report", mixed, "--out", tmp_path, "--table")
    assert "MERE" in capsys.readouterr().out


def test_every_file_says_what_the_passes_rest_on(tmp_path, capsys):
    results = [passing("a"), refused("b"), refused("c"), excused("d"), passing("e", metrics=Metrics())]
    run = write_run(tmp_path / "run", results)
    command("report", run, "--out", tmp_path)
    split = "1 with values compared, 2 refused as allowed, 1 with no element, 1 accepted only by an override"
    assert split in capsys.readouterr().out
    for name in ("summary.md", "precision.md", "index.html"):
        assert split in (tmp_path / name).read_text(encoding="utf-8")
    assert "which excused a finding in 1: lax" in (tmp_path / "summary.md").read_text(encoding="utf-8")
    (row,) = read_csv(tmp_path / "precision.csv")
    assert [row[key] for key in ("pass", "pass_values", "pass_refusal", "pass_excused")] == ["5", "1", "2", "1"]
    assert dict(openpyxl.load_workbook(tmp_path / "results.xlsx")["Run"].values)["pass: refused as allowed"] == 2
    frame = load_run(run)
    assert frame["basis"].tolist() == ["values", "refusal", "refusal", "excused", "empty"]
    assert frame["excused"].dropna().tolist() == ["values"]
    assert frame["rerun"][0] == "opconform run cases.json --case=a"


def test_a_shipped_known_failure_has_its_source_and_is_never_stale(tmp_path):
    entries = [
        {"op": op, "kind": "values", "reason": f"defect of {op}", "source": "add.cpp, line 7", "shipped": True}
        for op in ("aclnnAdd", "aclnnSub")
    ]
    results = [failing("a", verdict="known", known="defect of aclnnAdd"), passing("b"), passing("c", op="aclnnSub")]
    command("report", write_run(tmp_path / "run", results, known_failures=entries), "--out", tmp_path)
    for name in ("summary.md", "index.html"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert "add.cpp, line 7" in text
        assert "stale" not in text.lower()


def test_a_workbook_that_cannot_be_written_is_explained(mixed, tmp_path):
    (tmp_path / "results.xlsx").mkdir()
    with pytest.raises(RunError, match=r"Cannot write to .*results\.xlsx"):
        command("report", mixed, "--out", tmp_path)


def test_an_output_folder_that_cannot_be_made_is_explained(mixed):
    with pytest.raises(RunError, match=r"Cannot write to .*run\.json"):
        command("report", mixed, "--out", mixed / "run.json")
