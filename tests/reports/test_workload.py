import pytest

from opconform.reports.results import Finding, Metrics, Result
from opconform.reports.workload import Workload


def recorded(op, verdict, launches, *findings, **fields):
    return Result(f"{op}/{verdict}-{launches}", f"{op}.json", op, verdict, list(findings), launches=launches, **fields)


RESULTS = [
    recorded("aclnnAdd", "pass", 500, metrics=Metrics(8)),
    recorded("aclnnAdd", "fail", 100, Finding("values", "wrong"), metrics=Metrics(8, 1)),
    recorded("aclnnAdd", "skip", 40, Finding("not_exercised", "over the limit")),
    recorded("aclnnFoo", "unjudged", 300, Finding("no_golden", "no contract")),
    recorded("aclnnFoo", "crash", 10, Finding("crash", "SIGSEGV")),
    recorded("aclnnBar", "skip", 20, Finding("not_exercised", "over the limit")),
    recorded("aclnnBar", "skip", 30, Finding("too_large", "its size, 9 bytes, is over the limit")),
    recorded("aclnnWrittenByHand", "pass", None, metrics=Metrics(8)),
]


def test_each_launch_counts_once_by_how_far_its_call_was_checked():
    assert Workload.of_run(RESULTS).terminal_lines() == [
        "Workload: 1,000 recorded launches of 3 operators: 60% checked against a golden (1 operator), "
        "30% launched and left to diff (1 operator), 1% replayed with no values judged (1 operator), "
        "9% not replayed (2 operators)",
        "  6% not replayed, in aclnnAdd, aclnnBar: over the limit",
        "  3% not replayed, in aclnnBar: too large",
    ]


def test_operators_come_by_their_launches():
    operators = Workload.of_run(RESULTS).document()["operators"]
    assert list(operators) == ["aclnnAdd", "aclnnFoo", "aclnnBar"]
    assert operators["aclnnAdd"]["launches"]["golden"] == 600
    assert operators["aclnnAdd"]["not_replayed"] == {"over the limit": 40}


def test_cases_that_were_not_recorded_make_no_workload():
    workload = Workload.of_run(RESULTS[-1:])
    assert (bool(workload), workload.terminal_lines(), workload.document()) == (False, [], None)


@pytest.mark.parametrize(("launches", "text"), [(0, "0%"), (1, "<0.1%"), (99_999, ">99.9%"), (100_000, "100%")])
def test_rounding_hides_neither_a_gap_nor_a_part(launches, text):
    assert Workload.of_run([recorded("aclnnAdd", "pass", 100_000)]).share(launches) == text
