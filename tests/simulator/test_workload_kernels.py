"""The kernels that the example workloads call: their values against torch, their refusals, and wild indices."""

import ctypes

import numpy as np
import pytest
import torch
from sim_harness import S, T, in_child, simulated, zeros

X = torch.linspace(0.25, 6, 24).reshape(4, 6)
SIGNED, INDEX = X - 3, torch.tensor([3, 0, 2])
OUT = object()
# The operator, its arguments, and what OUT or else the first argument must hold afterwards.
CALLS = [
    ("Cos", [SIGNED, OUT], SIGNED.cos()),
    ("Sin", [INDEX, OUT], INDEX.sin()),
    ("Rsqrt", [X, OUT], X.rsqrt()),
    ("Reciprocal", [SIGNED.half(), OUT], SIGNED.half().reciprocal()),
    ("Neg", [INDEX, OUT], -INDEX),
    ("Silu", [SIGNED.T, OUT], torch.nn.functional.silu(SIGNED.T)),
    ("PowTensorScalar", [SIGNED, S(3), OUT], SIGNED**3),
    ("PowScalarTensor", [S(10.0), SIGNED, OUT], 10.0**SIGNED),
    ("PowScalarTensor", [S(2), INDEX - 1, OUT], torch.tensor([4, 0, 2])),
    ("GtTensor", [INDEX, INDEX[:, None].half(), OUT], torch.gt(INDEX, INDEX[:, None])),
    ("Minimum", [SIGNED, X[0], OUT], torch.minimum(SIGNED, X[0])),
    ("InplaceAdd", [X, X[0], S(2)], X + 2 * X[0]),
    ("InplaceMul", [X.T, X[:, 0]], X.T * X[:, 0]),
    ("Mm", [X, SIGNED.T, OUT, 0], X @ SIGNED.T),
    ("BatchMatMul", [X.view(2, 2, 6), X.view(1, 6, 4), OUT, 0], X.view(2, 2, 6) @ X.view(1, 6, 4)),
    ("Embedding", [X, INDEX[None].int(), OUT], X[INDEX[None]]),
    ("IndexSelect", [X.T, -1, INDEX, OUT], X.T[:, INDEX]),
    ("InplaceIndexCopy", [X, 1, INDEX, -X[:, :3]], X.index_copy(1, INDEX, -X[:, :3])),
    ("ArgMax", [X.cos(), -2, True, OUT], X.cos().argmax(0, keepdim=True)),
    ("ArgMax", [torch.tensor([1, 7, 7]), 0, False, OUT], torch.tensor(1)),
    ("Arange", [S(2**60), S(2**60 - 5), S(-2), OUT], torch.tensor([2**60, 2**60 - 2, 2**60 - 4])),
    ("Arange", [S(0), S(1.0), S(0.3), OUT], torch.arange(0, 1, 0.3)),
]


def as_argument(value):
    if isinstance(value, torch.Tensor):
        storage = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage())
        return T(storage.numpy(), value.shape, value.stride(), value.storage_offset())
    return ctypes.c_int64(value) if isinstance(value, int) else value


def test_values_are_those_of_torch():
    calls = []
    for op, arguments, expected in CALLS:
        out = T(torch.zeros_like(expected).numpy())
        given = [out if each is OUT else as_argument(each) for each in arguments]
        calls.append((op, given, out if any(each is OUT for each in arguments) else given[0]))
    found = in_child(lambda cann: [(cann.call(op, *given), written.values) for op, given, written in calls])
    for (op, _, expected), (outcome, values) in zip(CALLS, found, strict=True):
        assert outcome.status == 0, outcome.message
        torch.testing.assert_close(torch.from_numpy(values), expected, msg=lambda text, op=op: f"{op}: {text}")


@simulated()
def test_invalid_calls_are_refused(cann):
    index = T(np.int64([0, 1]))
    for op, *arguments in [
        ("Cos", zeros(2), zeros(2, dtype="int32")),
        ("Silu", zeros(2), zeros(3)),
        ("PowTensorScalar", index, S(0.5), index),
        ("Mm", zeros(1, 2, 2), zeros(2, 2), zeros(2, 2), 0),
        ("Embedding", zeros(4, 2), zeros(2), zeros(2, 2)),
        ("IndexSelect", zeros(4, 2), 2, index, zeros(2, 2)),
        ("IndexSelect", zeros(4, 2), 0, index, zeros(3, 2)),
        ("InplaceIndexCopy", zeros(4, 2), 0, index, zeros(3, 2)),
        ("ArgMax", zeros(4, 2), 2, 0, index),
        ("Arange", S(0), S(4), S(0), zeros(4)),
    ]:
        assert cann.call(op, *map(as_argument, arguments)).plan == 161002, op


@pytest.mark.parametrize("wild", [-1, 4])
@simulated()
def test_an_index_out_of_range_stops_the_core(cann, wild):
    index, dim = T(np.int64([0, wild])), as_argument(0)
    for call in [
        ("Embedding", zeros(4, 2), index, zeros(2, 2)),
        ("IndexSelect", zeros(4, 2), dim, index, zeros(2, 2)),
        ("InplaceIndexCopy", zeros(4, 2), dim, index, zeros(2, 2)),
    ]:
        outcome = cann.call(*call)
        assert (outcome.plan, outcome.launch, outcome.sync) == (0, 0, 507035)
        assert f"index {wild} " in outcome.message
        assert cann.rt.aclrtResetDevice(0) == cann.rt.aclrtSetDevice(0) == 0


@pytest.mark.parametrize(("soc", "last_bit"), [("Ascend910B3", 2**-11), ("Ascend950PR_9599", 2**-10)])
def test_hf32_has_the_fraction_of_its_chip(soc, last_bit):
    """Huawei's suites imitate it in their goldens, and allow far less than one of its bits."""
    factors, out = np.float32([[1 + last_bit / 2], [1 + last_bit / 4], [-1 - last_bit]]), zeros(3, 1)
    arguments = (T(factors), T(np.float32([[1]])), out, ctypes.c_int8(3))
    outcome, values = in_child(lambda cann: (cann.call("Mm", *arguments), out.values), soc=soc)
    assert outcome.status == 0 and values.ravel().tolist() == [1 + last_bit, 1, -1 - last_bit]
