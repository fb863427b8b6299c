"""What torch changes on the way, and what it cannot express. No device is needed."""

import ctypes
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from opconform.cases.model import Settled, Step
from opconform.cases.native.arguments import read_call
from opconform.common.backends import BACKENDS
from opconform.executors.contract.overrides import Override
from opconform.executors.contract.registry import find_operator
from opconform.golden.layout import LAYOUTS, layout_named
from opconform.golden.targets import Target
from opconform.runner.device.backend import Place
from opconform.runner.device.protocol import Buffer
from opconform.runner.device.torch_results import place_result
from opconform.runner.pipeline.through_torch import as_backend_sends

PAD, REPLICATION, FILL = "aclnnConstantPadNd", "aclnnReplicationPad1d", "aclnnInplaceFillScalar"
FOREACH = "aclnnForeachAddScalarList"


def tensor(*shape, dtype="float32", **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def scalar(dtype, value):
    return {"dtype": dtype, "value": value}


def send(name, args, status=None, backend="torch_npu", overrides=()):
    op = find_operator(name)
    return as_backend_sends(Step(op, read_call(op, args, ""), status), BACKENDS[backend], Target(), overrides)


@pytest.mark.parametrize(
    ("stated", "sent"),
    [
        (scalar("float16", 0.1), "float64(0.0999755859375)"),
        (scalar("uint8", 200), "int64(200)"),
        (scalar("bool", True), "bool(True)"),
        (scalar("int64", 2**53 + 1), "int64(9007199254740993)"),
    ],
)
def test_a_scalar_is_widened_and_keeps_its_value(stated, sent):
    args = {"selfRef": tensor(3, dtype="float64"), "value": stated}
    assert str(send(FILL, args).call.value) == sent
    assert send(FILL, args, backend="aclnn").call.value.dtype.name == stated["dtype"]


def test_what_torch_npu_always_sends_must_be_accepted():
    """A double is disputed as a foreach scalar, and refusing it would break every user of torch._foreach_add."""
    args = {"x": [tensor(2, 3, 4)], "scalars": [1.5]}
    step = send(FOREACH, args)
    assert (step.status, step.call.x[0].format) == (0, "ND")
    assert (
        send(FOREACH, args, overrides=[Override(reason="seen", rule="scalar dtype", outcome="allowed")]).status is None
    )


def test_a_long_list_is_valid_only_if_its_parts_are():
    def args(*members):
        return {"x": list(members), "scalars": {"count": sum(member["count"] for member in members), "value": 1}}

    assert send(FOREACH, args(tensor(3, count=60)), "per-contract").status == 0
    mixed = args(tensor(3, count=50), tensor(3, dtype="float16", count=10))
    assert send(FOREACH, mixed, "per-contract").status == "per-contract"


def test_an_invalid_input_is_sent_with_the_output_that_torch_would_make():
    args = {"self": tensor(2, 5, dtype="bool"), "padding": [1, 1], "out": tensor(2, 3)}
    assert str(send(REPLICATION, args, "refused").call.out) == "bool[2, 7]"


@pytest.mark.parametrize(
    ("op", "args", "status", "words"),
    [
        (FILL, {"selfRef": None, "value": 1}, 161001, "null pointer as selfRef"),
        (FILL, {"selfRef": tensor(2, dtype="hifloat8"), "value": 1}, "per-contract", "has no hifloat8"),
        (FILL, {"selfRef": tensor(2, 2, format="FRACTAL_NZ"), "value": 1}, None, "the format FRACTAL_NZ"),
        (FILL, {"selfRef": tensor(2, dtype="uint16"), "value": 1}, None, "value promotes"),
        (FILL, {"selfRef": tensor(2, dtype="uint64"), "value": 2**63}, None, "cannot hold"),
        (FILL, {"selfRef": tensor(2, dtype="int8"), "value": scalar("uint32", 1)}, "per-contract", "other scalar"),
        (FOREACH, {"x": tensor(3, count=51), "scalars": {"count": 51, "value": 1}}, "refused", "splits"),
        ("aclnnClampMaxTensor", {"self": tensor(0, 2), "max": tensor(3)}, "per-contract", "would then launch"),
        (REPLICATION, {"self": tensor(1, 2, 3), "padding": [1, 1], "out": {"format": "NCL"}}, 161002, "or formats"),
        (REPLICATION, {"self": tensor(2, 3), "padding": [1, 1], "out": {"shape": [2, 4]}}, 161002, "resizes"),
    ],
)
def test_what_torch_cannot_express_is_skipped(op, args, status, words):
    with pytest.raises(Settled) as settled:
        send(op, args, status)
    assert settled.value.finding.kind == "not_exercised"
    assert words in settled.value.finding.message


def test_torchs_own_kernels_are_not_asked_for_what_only_cann_does():
    promoted = {"self": tensor(2, dtype="int8"), "max": tensor(dtype="int32")}
    assert send("aclnnClampMaxTensor", promoted).status is None
    with pytest.raises(Settled):
        send("aclnnClampMaxTensor", promoted, backend="torch")
    with pytest.raises(Settled):
        send(PAD, {"self": tensor(2), "pad": [1], "value": 0}, "per-contract", backend="torch")


HOST = SimpleNamespace(
    read=lambda block, offset, host, nbytes: ctypes.memmove(host, block.data_ptr() + offset, nbytes),
    write=lambda block, offset, host, nbytes: ctypes.memmove(block.data_ptr() + offset, host, nbytes),
)


@given(
    shape=st.lists(st.integers(1, 4), max_size=3).map(tuple),
    layouts=st.lists(st.sampled_from([name for name in LAYOUTS if "expanded" not in name]), min_size=2, max_size=2),
    dtype=st.sampled_from([torch.int8, torch.float16, torch.int64, torch.complex128]),
)
def test_a_result_lands_in_the_view_and_nowhere_else(shape, layouts, dtype):
    made, wanted = (layout_named(name, shape) for name in layouts)
    result = torch.zeros(made.size, dtype=dtype).as_strided(shape, made.strides, made.offset)
    result.copy_(torch.arange(math.prod(shape)).reshape(shape))
    memory = torch.full((wanted.size + 4,), 99, dtype=dtype)
    expected = memory.clone()
    expected.as_strided(shape, wanted.strides, wanted.offset + 2).copy_(result)

    nbytes = wanted.size * dtype.itemsize
    buffer = Buffer("out", "output", nbytes, 0, 0, 0, "", 0, shape, wanted.strides, wanted.offset, wanted.storage, 2)
    place_result(HOST, result, Place(memory.untyped_storage(), 2 * dtype.itemsize), buffer)
    np.testing.assert_array_equal(memory, expected)
