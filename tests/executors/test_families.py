"""The pads, fills, clamps and list operators: contracts against the simulator's own checks, and against its faults."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opconform.cases.discovery import SHIPPED
from opconform.cases.loader import load_cases
from opconform.cases.native.arguments import read_call
from opconform.cases.selection import Selection
from opconform.executors.contract.expectation import expect
from opconform.executors.contract.registry import entries, find_operator
from opconform.golden.targets import PRODUCTS, RELEASES, Target
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker
from opconform.simulator.faults.families import FAULTS

FAMILIES = ("pad", "fill", "clamp", "foreach")
NAMES = [name for name, entry in entries().items() if entry.shipped and entry.source.stem.startswith(FAMILIES)]
# For each fault, a part of the names of the ci cases that must catch it.
CATCHERS = {
    "reflection-repeats-last": "image",
    "circular-corner": "image",
    "replication-backward-half-sum": "long-sums",
    "reflection-backward-border-tail": "known-answer",
    "zero-by-multiplication": "over-nonfinite",
    "one-as-float16": "derived/dtype/",
    "masked-fill-mask-tail": "uniform-mask",
    "clamp-finite-missing-bound": "infinity-passes",
    "clamp-min-int64-through-double": "int64-stays-exact",
    "foreach-unary-past-limit": "list-limit",
    "foreach-alpha-through-bfloat16": "derived/dtype/",
}


@cache
def cases_of(name, tier="smoke"):
    return load_cases(SHIPPED / f"{name}.json", Selection(tier))


def verdicts(worker, cases):
    results = [worker.run(case, f"{case.op}/{case.name}", case.op) for case in cases]
    return {result.id: (result.verdict, [finding.message for finding in result.findings]) for result in results}


@pytest.mark.parametrize(("soc", "cann", "step"), [("A2", "9.1", 7), ("950", "9.0", 17), ("310P", "8.5", 19)])
def test_contracts_agree_with_the_simulator(tmp_path, soc, cann, step):
    with open_worker(Settings(tmp_path, simulate=True, no_cache=True, sim_soc=soc, sim_cann=cann)) as worker:
        for name in NAMES:
            cases = cases_of(name)
            found = verdicts(worker, [c for n, c in enumerate(cases) if n % step == 0 or "known-answer" in c.name])
            assert {key: value for key, value in found.items() if value[0] not in ("pass", "skip")} == {}
            assert soc != "A2" or any("known-answer" in key and value[0] == "pass" for key, value in found.items())


def test_each_fault_is_caught(tmp_path):
    assert set(CATCHERS) == {fault.name for fault in FAULTS}
    # No two of them share an operator, so one worker can have them all.
    assert len({op for fault in FAULTS for op in fault.ops}) == sum(len(fault.ops) for fault in FAULTS)
    with open_worker(Settings(tmp_path, simulate=True, no_cache=True, sim_fault=tuple(CATCHERS))) as worker:
        for fault in FAULTS:
            for name in fault.ops:
                cases = [case for case in cases_of(name, "ci") if CATCHERS[fault.name] in case.name]
                assert "fail" in {verdict for verdict, _ in verdicts(worker, cases).values()}, fault.name


@pytest.mark.parametrize("name", NAMES)
def test_a_later_release_takes_every_dtype_of_an_earlier_one(name):
    op = find_operator(name)
    for product in PRODUCTS:
        sure = [{dtype for dtype, disputed in op.supported(product, r).items() if not disputed} for r in RELEASES]
        assert sure[0] <= sure[1] <= sure[2]


def tensor(*shape, dtype="float32"):
    return {"dtype": dtype, "shape": list(shape)}


def gradient(padding, dtype):
    grown = tensor(2, 9 + sum(padding[2:]), 9 + sum(padding[:2]), dtype=dtype)
    return {"gradOutput": grown, "self": tensor(2, 9, 9, dtype=dtype), "padding": padding}


@pytest.mark.parametrize(
    ("name", "args", "outcome"),
    [
        ("ReflectionPad1d", {"self": tensor(2, 5), "padding": [4, 4]}, "values"),
        ("ReflectionPad1d", {"self": tensor(2, 5), "padding": [5, 0]}, "refused"),
        ("ReplicationPad2d", {"self": tensor(2, 3, 5), "padding": [5, 0, 0, 0]}, "disputed"),
        ("CircularPad2d", {"self": tensor(2, 3, 5), "padding": [5, 0, 0, 0]}, "disputed"),
        ("CircularPad2d", {"self": tensor(2, 3, 5), "padding": [6, 0, 0, 0]}, "unsettled"),
        ("CircularPad2d", {"self": tensor(1, 1, 24_541), "padding": [1, 1, 0, 0]}, "values"),
        ("CircularPad2d", {"self": tensor(1, 1, 24_542), "padding": [1, 1, 0, 0]}, "unsettled"),
        ("ReplicationPad2dBackward", gradient([7, 7, 7, 7], "bfloat16"), "values"),
        ("ReplicationPad2dBackward", gradient([8, 0, 0, 0], "bfloat16"), "disputed"),
        ("ReplicationPad2dBackward", gradient([8, 0, 0, 1], "bfloat16"), "refused"),
        ("ClampMin", {"self": tensor(3, dtype="int32"), "clipValueMin": 0.5}, "disputed"),
        ("ClampMin", {"self": tensor(3), "clipValueMin": 0, "out": {"dtype": "int32"}}, "refused"),
        ("ForeachSqrt", {"x": [tensor(3)] * 51}, "disputed"),
        ("ForeachAddScalarV2", {"x": [tensor(3)], "scalar": {"dtype": "int64", "value": 1}}, "refused"),
    ],
)
def test_the_edges_of_the_rules(name, args, outcome):
    op = find_operator(name)
    assert expect(op, read_call(op, args, ""), Target()).outcome == outcome


@given(st.sampled_from(["Replication", "Reflection"]), st.integers(1, 9), st.data())
def test_a_backward_golden_is_the_adjoint_of_its_padding(kind, width, data):
    padding = data.draw(st.lists(st.integers(0, width - 1), min_size=2, max_size=2))
    forward, backward = (find_operator(f"aclnn{kind}Pad1d{ending}").golden for ending in ("", "Backward"))
    matrix = forward(torch.eye(width, dtype=torch.float64), padding)
    grad = torch.arange(matrix.shape[1], dtype=torch.float64)[None] ** 2
    np.testing.assert_array_equal(backward(grad, matrix.new_zeros(1, width), padding), grad @ matrix.T)
