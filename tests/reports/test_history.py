import openpyxl
import pytest

from opconform.reports.diff import Diff
from opconform.reports.frames import Run
from opconform.reports.report import Report
from opconform.reports.results import Finding
from opconform.reports.runs import RunError
from opconform.reports.trends import trends

from .builders import command, crashed, failing, passing, refused, without_verdict, write_run

KEPT = passing("kept", op="aclnnKept")


@pytest.fixture
def nights(tmp_path):
    """Each night is its results, or those and what its `run.json` says."""

    def write(*given):
        for day, night in enumerate(given, 1):
            results, info = night if isinstance(night, tuple) else (night, {})
            write_run(tmp_path / f"night{day}", results, started=f"2026-03-0{day}T01:00:00Z", **info)
        return Report(sorted(tmp_path.glob("night*")))

    return write


def test_new_old_and_known_cases_of_a_group_stand_apart_each_with_its_first_night(nights, tmp_path):
    old = [failing(f"old{n}") for n in range(7)]
    tonight = [*old, failing("new1"), failing("new2"), failing("listed", verdict="known", known="why")]
    report = nights([failing("listed")], old, (tonight, {"cann": "9.1.0"}))
    assert report.outcome() == ("bad", "9 of 10 cases failed, 2 of them new")
    command("report", *tmp_path.glob("night*"), "--out", tmp_path)
    summary = (tmp_path / "summary.md").read_text(encoding="utf-8")
    for label, rest in {
        "new": "2 | new1 | night3 (2026-03-03, CANN 9.1.0)",
        "old": "7 | old0 | night2 (2026-03-02, CANN 9.0.0)",
        "known": "1 | listed | night1 (2026-03-01, CANN 9.0.0) or earlier",
    }.items():
        assert f"| {label} | aclnnAdd | wrong values, no pattern found | float16 | {rest} |" in summary
    book = openpyxl.load_workbook(tmp_path / "results.xlsx")
    assert [row[4:6] for row in book["Failures"].values][1:] == [(2, "night3"), (7, "night2"), (1, "night1")]
    assert book["Trends"].max_row == 4


@pytest.mark.parametrize(
    ("between", "tonight", "label", "since"),
    [
        ([passing()], failing(), "new", 2),
        ([], failing(), "old", 0),
        ([without_verdict()], failing(), "old", 0),
        ([without_verdict(verdict="error")], failing(), "old", 0),
        (([passing()], {"backend": "none"}), failing(), "old", 0),
        ([failing()], crashed(), "new", 2),
        ([failing()], failing(kinds=["values", "out_of_bounds"]), "new", 2),
        ([failing()], failing(pattern="row_tail"), "new", 2),
        ([failing()], failing(pattern="row_tail", varies=True), "old", 0),
        ([failing()], without_verdict(verdict="error"), "new error", 2),
        ([without_verdict(verdict="error")], without_verdict(verdict="error"), "old error", 1),
    ],
)
def test_only_a_pass_or_another_symptom_ends_a_failure(nights, between, tonight, label, since):
    (group,) = nights([failing()], between, [tonight]).groups
    assert (group["label"], group["since"]) == (label, since)


@pytest.mark.parametrize(
    ("tonight", "reason"),
    [
        ([KEPT], "not in this run"),
        (([KEPT], {"complete": False}), "not reached, as the run is unfinished"),
        (([KEPT], {"planned": 2}), "not reached, as the run is unfinished"),
        ([KEPT, without_verdict()], "skipped: not supported"),
        ([KEPT, refused()], "values no longer compared"),
    ],
)
def test_lost_coverage_is_news(nights, tonight, reason):
    report = nights([KEPT, passing(used=0.1)], tonight)
    tone, headline = report.outcome()
    assert tone == "bad" and headline.endswith("but 1 case lost coverage")
    assert [(group["op"], group["reason"], group["age"]) for group in report.loss_groups] == [
        ("aclnnAdd", reason, "new")
    ]
    assert {trend.op: trend.moved for trend in trends(report.nights)} == {"aclnnAdd": True, "aclnnKept": False}


def test_a_loss_grows_old_only_over_a_whole_night_and_never_turns_green(nights):
    report = nights([KEPT, passing()], ([], {"complete": False}), [KEPT], [KEPT])
    assert report.outcome() == ("warn", "1 case passed, but 1 case lost coverage")
    assert [(group["age"], group["since"], group["is_whole_operator"]) for group in report.loss_groups] == [
        ("old", 2, True)
    ]


def test_a_night_with_no_result_has_lost_everything(nights, tmp_path):
    report = nights([passing()], ([], {"complete": False}))
    assert report.outcome() == ("bad", "Unfinished: No case ran, and 1 case lost coverage")
    command("report", *tmp_path.glob("night*"), "--out", tmp_path)
    assert "| new | aclnnAdd (all of it) | not reached" in (tmp_path / "summary.md").read_text(encoding="utf-8")


def test_what_was_never_tested_or_is_only_written_otherwise_is_not_lost(nights):
    unlaunched = Finding("not_launched", "accepted")
    before = [KEPT, without_verdict("skipped"), refused("b", status=0, warnings=[unlaunched])]
    report = nights(
        ([passing("golden")], {"backend": "none"}), before, [KEPT, without_verdict("b", kind="not_launched")]
    )
    assert report.outcome() == ("good", "1 case passed")


def test_trends_follow_failures_and_errors_but_not_the_gaps_of_an_unfinished_night(nights):
    old = [failing(f"old{n}", op="aclnnOld") for n in range(3)]
    report = nights(
        [*old, failing("a"), passing("d", op="aclnnDrift", used=0.1)],
        ([passing("a"), old[0]], {"complete": False}),
        ([*old, passing("a"), passing("d", op="aclnnDrift", used=0.3)], {"cann": "9.1.0"}),
    )
    assert report.history.version_changes() == {0: "9.0.0", 2: "9.1.0"}
    assert {trend.op: (trend.failing, trend.used, trend.moved) for trend in trends(report.nights)} == {
        "aclnnAdd": ([1, 0, 0], [None] * 3, True),
        "aclnnDrift": ([0, None, 0], [0.1, None, 0.3], True),
        "aclnnOld": ([3, 1, 3], [None] * 3, False),
    }


def drawn(seed):
    return f"aclnnAdd/random/seed{seed}-0/float16/3/same"


def with_seed(seed, *results, **info):
    return [KEPT, *results], {"seed": seed, "options": {"random": 1}, **info}


def test_other_random_cases_and_other_inputs_are_no_news(nights):
    report = nights(
        with_seed(1, passing(used=0.30), passing(drawn(1), used=0.9), passing(drawn(1) + "/x", dtype="int8")),
        with_seed(2, passing(used=0.31), passing(drawn(2), used=0.1)),
    )
    assert (report.outcome()[0], report.losses, report.cautions) == ("good", [], [])
    assert not any(trend.moved for trend in trends(report.nights))


def test_a_marked_loss_of_accuracy_shows_across_seeds(nights):
    report = nights(with_seed(1, passing(used=0.3)), with_seed(2, passing(used=0.8)))
    assert [trend.op for trend in trends(report.nights) if trend.moved] == ["aclnnAdd"]


@pytest.mark.parametrize(
    ("between", "tonight", "label", "since"),
    [
        (passing(drawn(2)), failing(drawn(3)), "old", 0),
        (passing(drawn(2)), crashed(drawn(3)), "new", 2),
        (passing(drawn(2)), failing(drawn(3), op="aclnnSub"), "new", 2),
        (passing(drawn(1)), failing(drawn(3)), "new", 2),
    ],
)
def test_a_random_failure_is_as_old_as_its_operators_symptom(nights, between, tonight, label, since):
    (group,) = nights(with_seed(1, failing(drawn(1))), with_seed(2, between), with_seed(3, tonight)).groups
    assert (group["label"], group["since"]) == (label, since)


@pytest.mark.parametrize(
    ("failed", "tonight", "is_open"),
    [
        (failing(drawn(1)), with_seed(2, passing(drawn(2))), True),
        (failing(drawn(1)), with_seed(2, passing(drawn(2)), cann="9.1.0"), True),
        (failing(drawn(1)), with_seed(2, passing(drawn(1))), False),
        (failing(), with_seed(2, passing()), True),
        (failing(), with_seed(2, passing(), cann="9.1.0"), False),
        (failing(), with_seed(1, passing()), False),
        (crashed(), with_seed(2, passing()), False),
    ],
)
def test_a_failure_does_not_look_mended_by_another_draw(nights, tmp_path, failed, tonight, is_open):
    tone, headline = nights(with_seed(1, failed), tonight).outcome()
    assert (tone, "1 earlier failure went untried" in headline) == ("warn" if is_open else "good", is_open)
    command("report", *tmp_path.glob("night*"), "--out", tmp_path)
    assert ('id="untried"' in (tmp_path / "index.html").read_text(encoding="utf-8")) == is_open


@pytest.mark.parametrize("scope", [{"case": drawn(1)}, {"case": "*/random/*"}, {"op": "aclnnAdd"}])
def test_a_known_failure_is_not_stale_for_want_of_a_draw(nights, scope):
    entry = {**scope, "kind": "values", "reason": "why"}
    assert nights(with_seed(2, passing(drawn(2)), known_failures=[entry])).stale == []


def test_runs_of_two_seeds_get_no_decision(nights, tmp_path):
    nights(with_seed(1, passing(drawn(1))), with_seed(2, passing(drawn(2))))
    with pytest.raises(RunError, match="different seeds"):
        Diff(*map(Run.read, sorted(tmp_path.glob("night*"))))
