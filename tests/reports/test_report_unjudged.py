"""Cases without a golden, and recorded workloads, in the report."""

import openpyxl
import pytest

from opconform.reports.frames import load_run
from opconform.reports.report import Report
from opconform.reports.results import Finding

from .builders import command, crashed, failing, passing, without_verdict, write_run


def unjudged(id="a", **fields):
    return passing(
        id, verdict="unjudged", findings=[Finding("no_golden", "it has no contract")], metrics=None, **fields
    )


@pytest.mark.parametrize(
    ("nights", "tone", "headline"),
    [
        ([[unjudged()]], "warn", "1 case ran unjudged, for want of a golden"),
        ([[unjudged(), passing("b")]], "warn", "1 case passed, and 1 ran unjudged"),
        ([[unjudged()], [unjudged()]], "warn", "1 case ran unjudged, for want of a golden"),
        ([[unjudged(), passing("b")], [passing("b")]], "bad", "1 case passed, but 1 case lost coverage"),
        ([[passing()], [unjudged()]], "bad", "and 1 case lost coverage"),
        ([[failing(checks=["values"])], [unjudged()]], "bad", "and 1 case lost coverage"),
        ([[crashed()], [unjudged()], [crashed()]], "bad", "1 of 1 case failed, 1 of them new"),
        ([[failing()], [unjudged()], [failing()]], "bad", "1 of 1 case failed"),
    ],
)
def test_unjudged_is_neither_a_pass_nor_a_failure(tmp_path, nights, tone, headline):
    report = Report([write_run(tmp_path / str(day), results) for day, results in enumerate(nights)])
    assert report.outcome()[0] == tone
    assert report.outcome()[1].endswith(headline)


@pytest.fixture
def recorded(tmp_path):
    results = [
        passing("add", launches=600),
        unjudged("foo", op="aclnnFoo", launches=200),
        unjudged("odd", launches=100, warnings=[Finding("contract", "it takes no rank 9")]),
        without_verdict("all", op="aclnnAllReduce", launches=100, findings=[Finding("not_exercised", "a collective")]),
    ]
    runs = [write_run(tmp_path / name, results) for name in ("before", "after")]
    return runs, tmp_path


def test_every_file_says_how_much_of_the_workload_it_speaks_for(recorded, capsys):
    runs, out = recorded
    command("report", *runs, "--out", out)
    texts = [(out / name).read_text(encoding="utf-8") for name in ("summary.md", "index.html")]
    for text in (capsys.readouterr().out, *texts):
        for words in ("60% checked against a golden", "30% launched and left to diff", "a collective"):
            assert words in text
    assert all("it takes no rank 9" in text for text in texts)
    rows = list(openpyxl.load_workbook(out / "results.xlsx")["Workload"].values)
    assert ("aclnnFoo", "launched and left to diff", 1, 200, 0.2) in rows
    assert load_run(runs[0]).groupby("verdict")["launches"].sum().to_dict() == {
        "pass": 600,
        "skip": 100,
        "unjudged": 300,
    }


def test_the_page_shows_unjudged_cases_apart(recorded, open_page):
    runs, out = recorded
    command("report", *runs, "--out", out)
    page = open_page(out)
    assert page.locator(".grid a.pass, .trend rect.good, #failures").count() == 0
    for link, expected in {
        ".tile.unjudged": ["foo", "odd"],
        ".tile.good": ["add"],
        "#contracts ~ div a": ["odd"],
    }.items():
        page.click(link)
        assert page.locator("tr.case td.id").all_text_contents() == expected
    rows = [" ".join(text.split()) for text in page.locator("#workload tbody tr").all_inner_texts()]
    assert "aclnnAdd 2 700 60% 10%" in rows and "a collective aclnnAllReduce 10%" in rows
