"""A case of several calls passes only if they were all checked, and keeps what each of them showed."""

import pytest

from opconform.reports.classify import Classifier
from opconform.reports.counts import basis_of, excused_findings
from opconform.reports.results import RunInfo

FILL = "aclnnInplaceFillScalar"
INFO = RunInfo(1, "aclnn", True, "Ascend910B3", "9.1.0", True, identity={"opconform": "1"})


def fill(size, dtype="float32"):
    return {"op": FILL, "args": {"selfRef": {"dtype": dtype, "shape": [size]}, "value": 7}}


def pad(width):
    return {"op": "aclnnReplicationPad1d", "args": {"self": {"dtype": "int8", "shape": [3, width]}, "padding": [1, 2]}}


def foreach():
    return {"op": "aclnnForeachExp", "args": {"x": [{"dtype": "float32", "shape": [3]}]}}


@pytest.fixture
def run(case_file, run_cases):
    def go(first, *later, overrides=(), **options):
        case = {"id": "c", **{key: first[key] for key in first if key != "op"}, "then": list(later)}
        return run_cases(case_file(first["op"], [case], overrides=list(overrides)), **options)["c"]

    return go


@pytest.mark.parametrize("calls", [(fill(999), pad(3)), (fill(3), fill(999)), (fill(3), pad(999))])
def test_a_call_that_was_too_large_leaves_the_case_unchecked(run, calls):
    result = run(*calls, max_case_bytes=1024)
    assert (result.verdict, result.op, result.findings[0].kind) == ("skip", FILL, "too_large")


def test_only_other_operators_may_be_missing_from_the_product(run):
    assert run(fill(3), foreach(), sim_soc="310P").verdict == "pass"
    result = run(foreach(), fill(3), sim_soc="310P")
    assert (result.verdict, result.op) == ("skip", "aclnnForeachExp")


def test_a_later_failure_is_blamed_on_its_own_call(run):
    result = run(fill(999), pad(10), max_case_bytes=1024, sim_fault=("tail-unwritten",))
    assert (result.verdict, result.op, result.step) == ("fail", "aclnnReplicationPad1d", 2)


def test_what_an_override_accepts_in_a_later_call_is_counted(run):
    override = {"op": "ReplicationPad1d", "ignore": "never_written", "reason": "ticket 7"}
    result = run(fill(32), pad(10), overrides=[override], sim_fault=("tail-unwritten",))
    assert (result.verdict, basis_of(result), result.overrides) == ("pass", "excused", ["ticket 7"])


def test_a_later_call_that_gets_worse_blocks(run):
    override = {"ignore": "never_written", "reason": "ticket 7"}
    old, new = (run(pad(10), pad(width), overrides=[override], sim_fault=("tail-unwritten",)) for width in (29, 11))
    assert (len(excused_findings(old)), len(excused_findings(new))) == (1, 2)
    assert "newly_failing" in Classifier(INFO, INFO).classify(old, new).gates


def test_a_later_call_that_loses_its_values_blocks(run):
    refused = {"op": FILL, "args": {"selfRef": None, "value": 7}, "expect": {"status": "per-contract"}}
    old, new = (run(refused, fill(3), foreach(), sim_soc=soc) for soc in ("A2", "310P"))
    assert (old.metrics.elements, new.metrics.elements) == (6, 3) and "was passed over" in new.warnings[-1].message
    assert Classifier(INFO, INFO).classify(old, new).gates[0] == "missing"


def test_it_is_vacuous_only_if_each_of_its_calls_is(run):
    zeros = {"op": FILL, "args": {**fill(3)["args"], "value": 0}}
    assert [basis_of(run(first, zeros)) for first in (fill(0), fill(3))] == ["vacuous", "values"]
    assert basis_of(run(zeros, fill(3))) == "values"
