import pytest

from opconform.reports.results import Finding, Result, RunInfo
from opconform.runner.plugin.repeats import Likeness, folded_errors, group_failures
from opconform.runner.plugin.running import fill_report
from opconform.runner.plugin.tally import Tally
from opconform.runner.terminal import failure_text


def result(name, op, verdict, kind, message, pattern=None, **more):
    return Result(name, "file", op, verdict, [Finding(kind, message, pattern)], **more)


def groups(results, room):
    return group_failures({one.id: Likeness.of(one) for one in results}, room)


def test_failures_that_differ_are_folded_only_when_there_is_no_room():
    wrong = [result(str(n), "aclnnAdd", "fail", "values", f"{n} elements are wrong", "row_tail") for n in range(3)]
    assert (groups(wrong, 3), groups(wrong, 2)) == ([["0"], ["1"], ["2"]], [["0", "1", "2"]])


def test_an_error_is_the_same_in_any_operator_but_a_failure_is_not():
    for verdict, kind, count in (("error", "harness", 1), ("crash", "crash", 2)):
        assert len(groups([result(op, op, verdict, kind, "it died") for op in ("aclnnAdd", "aclnnSub")], 9)) == count


def test_one_operator_does_not_push_another_off_the_screen():
    noisy = [result(f"{name}{n}", "aclnnAdd", "fail", "values", name, name) for name in "abc" for n in range(5)]
    assert groups([*noisy, result("lone", "aclnnSub", "fail", "values", "m")], 2)[1] == ["lone"]


def test_skips_that_differ_only_in_operator_and_dtype_share_a_line():
    tally = Tally()
    for op, dtype in (("aclnnAdd", "bool"), ("aclnnSub", "uint16")):
        tally.add(result(op, op, "skip", "not_supported", f"{op} does not take {dtype} on A2"))
    tally.add(result("big", "aclnnAdd", "skip", "too_large", "it is too large"))
    lines = ["2  aclnnAdd does not take bool on A2 (and the like, in 2 operators)", "1  it is too large"]
    assert [line.strip() for line in tally.skips()] == lines and not tally.ran


def test_a_call_that_was_accepted_and_not_launched_counts_as_having_run():
    tally = Tally()
    tally.add(result("a", "aclnnAdd", "skip", "not_launched", "it was accepted", status=0))
    assert tally.ran


def test_a_failure_names_the_cases_that_must_come_before_it():
    assert "after: pad/a, pad/b, which" in failure_text(
        result("c", "aclnnAdd", "fail", "values", "m", after=["pad/a", "pad/b"])
    )


def test_an_unjudged_case_has_run_and_is_neither_a_pass_nor_a_failure():
    unjudged = result("a", "aclnnMine", "unjudged", "no_golden", "it has no golden", times={"total": 0.1})
    tally, report = Tally(), pytest.TestReport("a", ("file", 0, "a"), {}, "passed", None, "call")
    tally.add(unjudged)
    fill_report(report, unjudged)
    assert tally.ran and not tally.failed and not tally.bases
    assert tally.unjudged().startswith("Unjudged: 1 case of aclnnMine ran with no golden")
    assert (report.outcome, report.longrepr[2]) == ("skipped", "unjudged: it has no golden")


def test_a_failure_is_counted_once_as_in_the_report():
    tally = Tally()
    tally.add(Result("a", "file", "aclnnAdd", "fail", [Finding("values", "m"), Finding("out_of_bounds", "m")]))
    assert str(tally) == "1 fail (memory faults: 1)"


def test_failures_without_a_pattern_are_not_one_symptom():
    messages = ["out is wrong from its start", "out is right only if read as dense"] * 2
    wrong = [result(str(n), "aclnnAdd", "fail", "values", f"{text}: {n}", "other") for n, text in enumerate(messages)]
    assert groups(wrong, 2) == [["0", "2"], ["1", "3"]]


def test_a_cause_that_many_files_share_is_given_once_and_names_them_all():
    errors = [*(f"{name}.json: line 2: cut short" for name in "abcd"), "e.json: empty", "f.json: empty"]
    folded = "a.json: line 2: cut short\n    3 more files say the same: b.json, c.json, d.json"
    assert folded_errors(errors) == [folded, *errors[-2:]]


def test_the_simulator_is_said_to_lack_only_what_no_library_has():
    tally = Tally()
    tally.add(result("a", "aclnnAbs", "skip", "not_supported", "no library of this install has aclnnAbs"))
    tally.add(result("b", "aclnnAdd", "skip", "not_supported", "aclnnAdd does not take bool", card=0))
    assert "The simulator lacks aclnnAbs. " in tally.why_nothing_ran(RunInfo(1, "aclnn", True, None, None, True))
