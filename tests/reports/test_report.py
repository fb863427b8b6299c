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
from opconform.reports.render import markdown_text
from opconform.reports.report import Report
from opconform.reports.results import Finding, Metrics, StandardResult
from opconform.reports.runs import RunError

from .builders import (
    HOSTILE,
    command,
    crashed,
    failing,
    hostile_run,
    passing,
    without_verdict,
    write_run,
    wrongly_refused,
)

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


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
    lines = [" ".join(line.split()) for line in Report([mixed]).terminal_lines()]
    assert lines[:3] == [
        "operator dtype pass fail crash skip known max abs max rel max ULP MERE MARE allowance",
        "aclnnAdd float16 2 0 0 0 0 0.5 0.75 3 0.03 0.02 40%",
        "aclnnAdd bfloat16 0 0 0 1 0 - - - - - -",
    ]
    assert "wrong values: 1, memory faults: 1, crashes and timeouts: 1, contract mismatches: 1" in lines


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
        ([passing()], {"load_errors": ["x"]}, "bad", "1 case passed, but 1 case file could not be loaded"),
    ],
)
def test_only_a_whole_clean_run_looks_good(tmp_path, results, info, tone, headline):
    run = write_run(tmp_path / "run", results, **info)
    command("report", run, write_run(tmp_path / "again", results, **info), "--out", tmp_path)
    page = (tmp_path / "index.html").read_text(encoding="utf-8")
    assert f'<header class="{tone}">' in page
    assert f"<h1>{headline}</h1>" in page


def test_history_puts_new_failures_first_and_marks_releases(tmp_path):
    old = [failing(f"old{n}", op="aclnnOld") for n in range(3)]
    nights = {
        "night-9": ("9.0.0", [*old, failing("a"), passing("d", op="aclnnDrift", used=0.1)]),
        "night-10": ("9.0.0", [passing("a")]),
        "night-11": ("9.1.0", [*old, failing("a"), passing("d", op="aclnnDrift", used=0.3)]),
    }
    for day, (name, (cann, results)) in enumerate(nights.items(), 1):
        write_run(tmp_path / name, results, cann=cann, started=f"2026-03-0{day}T01:00:00Z")
    report = Report(sorted(tmp_path.iterdir()))
    assert report.outcome() == ("bad", "4 of 5 cases failed, 1 of them new")
    assert [(group["op"], group["new"]) for group in report.groups] == [("aclnnAdd", 1), ("aclnnOld", 0)]
    assert report.history.version_changes() == {0: "9.0.0", 2: "9.1.0"}
    assert [(row["op"], row["failing"], row["used"], row["moved"]) for row in report.history.series()] == [
        ("aclnnAdd", [1, 0, 1], [None] * 3, True),
        ("aclnnDrift", [0, None, 0], [0.1, None, 0.3], True),
        ("aclnnOld", [3, None, 3], [None] * 3, False),
    ]
    command("report", *sorted(tmp_path.iterdir()))
    assert openpyxl.load_workbook(tmp_path / "night-11" / "report" / "results.xlsx")["Trends"].max_row == 8


def test_a_large_run_keeps_its_summaries_short(tmp_path):
    dtypes = [f"int{n}" for n in range(20)]
    results = [
        (failing if dtype == "int7" else passing)(f"{op}/{dtype}", op=f"aclnnOp{op}", dtype=dtype)
        for op in range(54)
        for dtype in dtypes
    ]
    report = Report([write_run(tmp_path / "run", results)])
    report.write(tmp_path)
    assert (tmp_path / "summary.md").stat().st_size < 8_000
    assert len(read_csv(tmp_path / "precision.csv")) == 1080
    lines = [line.split()[1:5] for line in report.terminal_lines() if line.startswith("aclnnOp5 ")]
    assert lines == [["int7", "0", "1", "0"], ["(19", "more)", "19", "0"]]


def test_an_output_folder_that_cannot_be_made_is_explained(mixed):
    with pytest.raises(RunError, match=r"Cannot write to .*run\.json"):
        command("report", mixed, "--out", mixed / "run.json")
