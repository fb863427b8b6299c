"""The faults that follow fixes of row operators, sorts, gathers and scatters: each on a valid call that shows it."""

import functools
import signal
from ctypes import c_bool, c_double, c_int64

import numpy as np
import pytest
from sim_harness import BF16, Killed, S, T, in_child, zeros
from sim_witnesses import blank, data, full, given, view

from opconform.simulator.faults import history_indices, history_rows

FAULTS = {fault.name: fault for fault in history_rows.FAULTS + history_indices.FAULTS}
CRASHES = {
    "fixed-batch-norm-empty-inference": signal.SIGSEGV,
    "fixed-cumsum-full-buffer": signal.SIGABRT,
    "fixed-index-add-one-slice-tile": signal.SIGABRT,
}
#: These show at some launches only.
LAUNCHES = {"fixed-rms-norm-late-clearing": 12, "fixed-sort-merge-rounds": 8}
NO, YES, EPS, FIRST, LAST = c_bool(False), c_bool(True), c_double(1e-5), c_int64(0), c_int64(-1)
NCL, NCHW, FLOAT, INT64 = 47, 0, 0, 9


def cycle(count, length):
    return T(np.arange(count) % length)


def softmax_gradient(x):
    return "SoftmaxBackward", x, x, LAST, blank(x)


def inference(x, affine="f4"):
    parameters = [data(dtype, x.shape[1]) for dtype in (affine, affine, "f4", "f4")]
    return "BatchNorm", x, *parameters, NO, c_double(0.1), EPS, blank(x), None, None


def batch_norm_gradient(x):
    parameters = [data("f4", x.shape[1]) for _ in range(5)]
    return "BatchNormBackward", x, x, *parameters, YES, EPS, [False, False, True], None, None, zeros(x.shape[1])


def rms_norm(rows, width):
    return "RmsNorm", data("f4", rows, width), data("f4", width), EPS, zeros(rows, width), zeros(rows, 1)


def logical(op):
    return op, data("f4", 4, 3), [1], NO, zeros(4, dtype="?")


def topk(x, k, largest=YES, in_order=YES):
    shape = (k, *x.shape[1:])
    return "Topk", x, c_int64(k), FIRST, largest, in_order, blank(x, shape), zeros(*shape, dtype="i8")


def huge_axis():
    return T(np.tile(np.int8([1, 5, 9]), 3_333_334))


def index_add(x, count):
    source = T(np.arange(count, dtype="f4").repeat(x.storage[0].size).reshape(count, *x.shape[1:]))
    return "IndexAdd", x, FIRST, cycle(count, x.shape[0]), source, S(1.0), blank(x)


# fmt: off
WITNESSES = {
    "fixed-softmax-partial-sums": lambda: ("Softmax", x := zeros(11088, 136, dtype="f2"), LAST, blank(x)),
    "fixed-softmax-gradient-partial-sums": lambda: softmax_gradient(zeros(11088, 136, dtype="f2")),
    "fixed-softmax-gradient-long-row": lambda: softmax_gradient(data("f4", 1, 20_000)),
    "fixed-batch-norm-empty-inference": lambda: inference(zeros(0, 3)),
    "fixed-batch-norm-narrow-affine": lambda: inference(data("f4", 2, 3), "f2"),
    "fixed-batch-norm-inference-tile": lambda: inference(zeros(1, 2048, 7, 7, format=NCHW)),
    "fixed-batch-norm-gradient-tile": lambda: batch_norm_gradient(zeros(1, 321, 12_001, format=NCL)),
    "fixed-rms-norm-exact-tiles": lambda: rms_norm(1, 32768),
    "fixed-rms-norm-late-clearing": lambda: rms_norm(24, 64),
    "fixed-vector-norm-order": lambda: ("LinalgVectorNorm", data("f4", 2, 3), S(1.5, "f4"), [1], NO, FLOAT, zeros(2)),
    "fixed-cross-entropy-bfloat16": lambda: (
        "SoftmaxCrossEntropyWithLogits", x := data(BF16, 2, 3), data(BF16, 2, 3), blank(x, (2,)), blank(x)),
    "fixed-nll-gradient-wide-ignore": lambda: (
        "NLLLossBackward", data("f4", 2), data("f4", 2, 3), given("i8", 0, 1), data("f4", 3), c_int64(0),
        c_int64(2**32), data("f4", 1), zeros(2, 3)),
    "fixed-sum-of-bools": lambda: ("ReduceSum", data("?", 2, 3), [1], NO, INT64, zeros(2, dtype="i8")),
    "fixed-logical-float-result": lambda: logical("All"),
    "fixed-any-float32": lambda: logical("Any"),
    "fixed-all-floats": lambda: logical("All"),
    "fixed-argmax-dtype-list": lambda: ("ArgMax", data("f2", 2, 3), LAST, NO, zeros(2, dtype="i8")),
    "fixed-cumsum-full-buffer": lambda: ("Cumsum", x := zeros(72, 3800), LAST, FLOAT, blank(x)),
    "fixed-topk-whole-inner-axis": lambda: topk(data("f4", 5, 5), 5, in_order=NO),
    "fixed-topk-inner-merge": lambda: topk(data("f4", 20, 8), 6),
    "fixed-topk-short-tail": lambda: topk(data("f4", 7683), 8),
    "fixed-topk-huge-smallest": lambda: topk(huge_axis(), 2, largest=NO),
    "fixed-topk-huge-workspace": lambda: topk(huge_axis(), 2),
    "fixed-sort-merge-rounds": lambda: (
        "Sort", x := zeros(36, 4097), NO, LAST, NO, blank(x), zeros(36, 4097, dtype="i8")),
    "fixed-gather-two-byte-kernel": lambda: (
        "IndexSelect", data("f2", 3, 8), LAST, cycle(16, 8), zeros(3, 16, dtype="f2")),
    "fixed-gather-buffer-reuse": lambda: (
        "Gather", data("f4", 7, 33), FIRST, T(cycle(8000 * 33, 7).storage.reshape(8000, 33)), zeros(8000, 33)),
    "fixed-scatter-negative-index": lambda: (
        "ScatterAdd", data("f4", 48, 3), LAST, full("i8", (48, 1), -1), data("f4", 48, 1), zeros(48, 3)),
    "fixed-index-copy-inner-dtypes": lambda: (
        "InplaceIndexCopy", data("i2", 2, 3), LAST, given("i8", 1), data("i2", 2, 1)),
    "fixed-index-put-view-offset": lambda: (
        "IndexPutImpl", view("f4", (4,), (2,), 1), [given("i8", 1)], given("f4", 7), NO, NO),
    "fixed-index-put-scalar-broadcast": lambda: (
        "IndexPutImpl", view("f4", (3, 3), (6, 2)), [given("i8", [1], [2]), given("i8", 1, 2)], data("f4"), NO, NO),
    "fixed-index-add-core-offset": lambda: index_add(data("f4", 1000), 10_000),
    "fixed-index-add-one-slice-tile": lambda: index_add(zeros(1, 600_000), 5),
    "fixed-embedding-gradient-72-cores": lambda: (
        "EmbeddingDenseBackward", data("f4", 720, 4), cycle(720, 7), c_int64(7), LAST, NO, zeros(7, 4)),
}
# fmt: on


def observe(cann, name):
    """For each launch: the status, whether the workspace was overrun, and the tensors that it could have changed."""
    seen = []
    for _ in range(LAUNCHES.get(name, 1)):
        call = WITNESSES[name]()
        outcome = cann.call(*call)
        assert "bug in the simulator" not in outcome.message, outcome.message
        tensors = [each.storage for each in call if isinstance(each, T) and each.storage.size < 10**6]
        seen.append((outcome.status, outcome.workspace_overrun, tensors if FAULTS[name].pattern else []))
        if outcome.sync:
            assert cann.rt.aclrtResetDevice(0) == cann.rt.aclrtSetDevice(0) == 0
            break
    return seen


@functools.cache
def observed(names, is_faulty):
    soc, faults = FAULTS[names[0]].soc or "A2", names if is_faulty else ()
    return in_child(lambda cann: {name: observe(cann, name) for name in names}, soc, faults=faults)


def healthy(name):
    return observed(tuple(other for other in FAULTS if FAULTS[other].soc == FAULTS[name].soc), False)[name]


def faulty(name):
    """Faults of one product share a process, unless they touch the same operator."""
    alike = [other for other in FAULTS if FAULTS[other].soc == FAULTS[name].soc and other not in CRASHES]

    def turn(one):
        return sum(bool(set(FAULTS[other].ops) & set(FAULTS[one].ops)) for other in alike[: alike.index(one)])

    return observed(tuple(other for other in alike if turn(other) == turn(name)), True)[name]


def test_every_fault_has_a_witness():
    assert set(WITNESSES) == set(FAULTS)


@pytest.mark.parametrize("name", [name for name in FAULTS if name not in CRASHES])
def test_a_fault_spoils_a_valid_call(name):
    right, wrong = healthy(name), faulty(name)
    assert not any(status or overrun for status, overrun, _ in right)
    if not FAULTS[name].pattern:
        assert any(status or overrun for status, overrun, _ in wrong)
        return
    assert not any(status for status, _, _ in wrong)
    pairs = [pair for *_, tensors in wrong for pair in zip(tensors, right[0][-1], strict=True)]
    assert any(not np.allclose(a.astype("f8"), b.astype("f8"), rtol=0.05) for a, b in pairs)


@pytest.mark.parametrize(("name", "number"), CRASHES.items())
def test_a_crash_ends_the_caller_of_a_valid_call(name, number):
    assert healthy(name) == [(0, False, [])]
    with pytest.raises(Killed) as killed:
        observed((name,), True)
    assert killed.value.args == (number,)
