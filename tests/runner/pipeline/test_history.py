"""Failures that need earlier cases in their process, and what finding that out costs."""

import shlex

import pytest

from opconform.cases.loader import load_cases
from opconform.reports.results import Finding, Result
from opconform.runner.device.protocol import NodeError
from opconform.runner.node.device_process import DeviceProcess
from opconform.runner.options import Settings
from opconform.runner.pipeline import history
from opconform.runner.pipeline.worker import open_worker

PAD, EDGES = "aclnnConstantPadNd", "aclnnReplicationPad1d"


def pad(name, amounts, dtype="float32", **more):
    return {"id": name, "args": {"self": {"dtype": dtype, "shape": [8]}, "pad": amounts, "value": 1}, **more}


def edges(name, length):
    return {"id": name, "args": {"self": {"dtype": "float32", "shape": [1, length]}, "padding": [1, 1]}}


def crop_then_pad(number):
    """With pad-atomic-left-on, the second fails after the first."""
    return [pad(f"crop{number}", [-1, 0]), pad(f"pad{number}", [1, 1])]


def last_line(result):
    return result.findings[0].message.splitlines()[-1]


@pytest.fixture
def run(tmp_path, case_file, monkeypatch):
    """Gives the results by name. `run.starts` counts device processes."""
    start = DeviceProcess.__init__

    def counted(*arguments):
        call.starts += 1
        start(*arguments)

    def call(op, cases, fault, **options):
        settings = Settings(tmp_path, simulate=True, no_cache=True, sim_fault=(fault,), **options)
        with open_worker(settings, checks_history=True) as worker:
            loaded = load_cases(case_file(op, cases), settings.selection())
            return {case.name: worker.run(case, case.name, "cases.json") for case in loaded}

    call.starts = 0
    monkeypatch.setattr(DeviceProcess, "__init__", counted)
    return call


def test_the_case_that_a_failure_needs_is_named_and_retries_run_it_too(run):
    cases = [pad("first", [1, 1]), pad("crop", [-1, 0]), *(pad(f"other{n}", [n, 1], "int32") for n in range(3))]
    failed = run(PAD, [*cases, pad("last", [1, 1])], "pad-atomic-left-on", retries=1)["last"]
    assert (failed.verdict, failed.after, failed.retry) == ("fail", ["crop"], "always")
    assert last_line(failed) == "It did not fail alone. In a fresh process it fails after 1 earlier case: crop."


def test_many_failures_of_their_own_cost_few_processes(run, monkeypatch):
    monkeypatch.setattr(history, "_FIRST_FAILURES", 2)
    results = run(EDGES, [edges(f"c{n}", 8 * n + 1) for n in range(1, 60)], "tail-unwritten").values()
    assert {result.verdict for result in results} == {"fail"}
    assert not any(result.after or "alone" in result.findings[0].message for result in results)
    assert run.starts == 3


def test_a_cause_that_keeps_proving_right_is_no_longer_searched_for(run, monkeypatch):
    monkeypatch.setattr(history, "_ENOUGH_PROOFS", 2)
    results = run(PAD, [case for number in range(20) for case in crop_then_pad(number)], "pad-atomic-left-on")
    assert [results[f"pad{number}"].after for number in range(20)] == [["crop0"]] * 20
    assert last_line(results["pad19"]).startswith("It was not tried alone. Failures like it")
    assert run.starts <= 12


def test_without_time_a_failure_says_that_it_was_not_tried(run, monkeypatch):
    monkeypatch.setattr(history.HistoryCheck, "_has_time", lambda self: False)
    failed = run(PAD, crop_then_pad(0), "pad-atomic-left-on")["pad0"]
    assert (failed.verdict, failed.after, run.starts) == ("fail", [], 1)
    assert last_line(failed).startswith("It was not tried alone. If the rerun passes")


class Scripted:
    """A second process that answers by a rule."""

    start_seconds, is_running, has_run_suspects = 0.0, True, False

    def __init__(self, rule):
        self.rule = rule

    def shows(self, failure, job, after, deadline, fresh):
        return self.rule([earlier.job.id for earlier in after])


def explained(check, case_file):
    cases = load_cases(case_file(PAD, [pad(name, [1, 1]) for name in "abcz"]), Settings().selection())
    *earlier, job = (history.Job(case, case.name, "", Settings()) for case in cases)
    failure = Result("z", "", PAD, "fail", [Finding("values", "wrong")], card=0)
    check.explain(job, failure, [history.Earlier(one, None) for one in earlier])
    return failure


def test_a_failure_that_comes_and_goes_is_not_laid_at_another_cases_door(case_file):
    answers = iter([False, True])
    failure = explained(history.HistoryCheck(Scripted(lambda after: next(answers, False))), case_file)
    assert failure.after == [] and last_line(failure).startswith("It did not fail alone, and no earlier cases")


def test_a_late_failure_is_traced_among_many_that_look_the_same(case_file):
    second = Scripted(lambda after: True)
    check = history.HistoryCheck(second)
    assert not any(explained(check, case_file).after for _ in range(20))
    second.rule = lambda after: "a" in after
    assert explained(check, case_file).after == ["a"]


def test_without_time_a_failure_gets_the_cause_of_those_like_it(case_file, monkeypatch):
    check = history.HistoryCheck(Scripted(lambda after: "b" in after))
    explained(check, case_file)
    monkeypatch.setattr(check, "_has_time", lambda: False)
    failure = explained(check, case_file)
    assert failure.after == ["b"] and last_line(failure).startswith("It was not tried alone")


def test_a_second_process_that_cannot_start_does_not_end_the_run(case_file):
    def refuse(after):
        raise NodeError("the card is taken")

    assert last_line(explained(history.HistoryCheck(Scripted(refuse)), case_file)).startswith("It was not tried alone")


def test_the_rerun_command_shows_a_failure_whose_cause_lies_in_another_file_and_tier(opconform, case_file):
    case_file(PAD, [pad("crop", [-1, 0], tier="nightly")], "suite/a/pads.json")
    case_file(EDGES, [edges("between", 6)], "suite/b/edges.json")
    case_file(PAD, [pad("plain", [1, 1])], "suite/c/pads.json")
    first = opconform("run", "suite", "--tier=nightly", "--sim-fault=pad-atomic-left-on")
    failed = first.results["c/pads/plain"]
    assert (first.code, failed["after"]) == (1, ["a/pads/crop"]), first.output
    assert "It did not fail alone" in first.output
    again = opconform(*shlex.split(failed["rerun"])[1:])
    assert {name: result["verdict"] for name, result in again.results.items()} == {
        "a/pads/crop": "pass",
        "c/pads/plain": "fail",
    }
