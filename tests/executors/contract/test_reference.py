"""Whatever is odd in a golden, its mask or its scale is the executor's error, however right the device is."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from opconform.cases.native.arguments import read_call
from opconform.executors import FLOAT32, INT32, Alternative, Support, Unspecified, define
from opconform.executors.contract.reference import GoldenError, Reference
from opconform.golden.targets import Target

pytestmark = pytest.mark.usefixtures("own_registry")

VALUES = [[1, 2, 3], [4, 5, 6]]


def piece_of(dtype=FLOAT32, values=VALUES, **fields):
    contract = {"golden": lambda x: x * 2, "dtypes": [Support([dtype])]} | fields
    op = define("aclnnMine(const aclTensor* x, aclTensor* out)", **contract)
    call = read_call(op, {"x": {"dtype": dtype.name, "shape": [2, 3]}}, "")
    bits = np.array(values, dtype.numpy).view(dtype.storage)
    toleranced = frozenset() if op.is_exact(dtype) else frozenset(["out"])
    ((_, piece),) = Reference(op, call, {("x", None): bits}, Target(), toleranced).pieces()
    return piece


def masked(mask):
    return {"unspecified": [Unspecified(lambda c, x: mask)]}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"golden": lambda x: None}, "NoneType for out, not a tensor"),
        ({"golden": lambda x: x.numpy()}, "ndarray for out, not a tensor"),
        ({"golden": lambda x: ()}, "0 results for 1 outputs"),
        ({"golden": lambda x: x[:1]}, r"the shape \[1, 3\]"),
        ({"golden": lambda x: x.to("meta")}, "on meta"),
        ({"golden": lambda x: x.to_sparse()}, "not a dense one"),
        ({"golden": lambda x: x + 1j}, "complex128 for out, which is float32"),
        ({"golden": lambda x: x + 0j, "precision": "exact"}, "complex64 for out"),
        ({"golden": lambda x: x.long()}, "int64 for out, which is float32"),
        ({"golden": lambda x: x + 0.4, "dtype": INT32}, "float32 for out, which is int32"),
        ({"golden": lambda x: x * math.nan, "dtype": INT32}, "float32 for out, which is int32"),
        ({"golden": lambda x: x.repeat(2, 1), "reshapes": True}, "12 elements, and it has room for 6"),
        (masked(None), "`unspecified` returned NoneType"),
        (masked(torch.ones(2, dtype=torch.bool)), r"the shape \[2\], which does not broadcast"),
        (masked(torch.ones(4, 2, 3, dtype=torch.bool)), "does not broadcast"),
        (masked(torch.ones(2, 3)), "not a mask of bool"),
        (masked(torch.ones(2, 3, dtype=torch.bool, device="meta")), "on meta"),
        ({"scale": lambda x: torch.ones(5)}, r"`scale` gave out the shape \[5\]"),
        ({"scale": lambda x: "large"}, "`scale` returned str"),
        ({"scale": lambda x: math.inf}, "NaN or infinity"),
        ({"scale": lambda x: (x - 2).sqrt(), "precision": "accumulates"}, "NaN or infinity"),
    ],
)
def test_an_odd_result_is_an_error(fields, words):
    with pytest.raises(GoldenError, match=words):
        piece_of(**fields)


def test_an_alternative_of_another_shape_excuses_nothing():
    piece = piece_of(alternatives=[Alternative(lambda x: x[:1, :1])])
    with pytest.raises(GoldenError, match="an alternative gave out the shape"):
        list(piece.alternatives())


def test_what_converts_without_loss_is_a_result():
    assert piece_of(golden=lambda x: x > 3).golden.tolist() == [0, 0, 0, 1, 1, 1]
    assert piece_of(INT32, golden=lambda x: (x / 2).floor()).golden.tolist() == [0, 1, 1, 2, 2, 3]
    assert piece_of(golden=lambda x: x.int(), precision="moves").golden.view("f4").tolist() == [1, 2, 3, 4, 5, 6]
    assert piece_of(**masked(np.array([True, False, False]))).unspecified().tolist() == [True, False, False] * 2


def test_a_scale_that_extreme_operands_overflow_allows_nothing():
    piece = piece_of(values=[[1, 2, 3], [4, 5, 1e30]], scale=lambda x: x**20, precision="accumulates")
    assert (piece.scale[0], piece.scale[-1]) == (1, 0)


def test_an_alternative_holds_only_when_it_says():
    alternative = Alternative(lambda x: x * 3, when=lambda c: c.x.rank == 2)
    assert len(list(piece_of(alternatives=[alternative]).alternatives())) == 1
    assert list(piece_of(alternatives=[replace(alternative, when=lambda c: False)]).alternatives()) == []


def test_the_case_is_an_error_though_the_device_is_right(run_cases, case_file):
    fields = {"golden": torch.exp, "dtypes": [Support([FLOAT32])], **masked(torch.ones(5, dtype=torch.bool))}
    define("aclnnExp(const aclTensor* self, aclTensor* out)", **fields)
    result = run_cases(case_file("aclnnExp", [{"id": "c", "args": {"self": {"dtype": "float32", "shape": [3]}}}]))["c"]
    assert (result.verdict, result.findings[0].kind) == ("error", "golden")


def test_a_golden_that_works_in_place_leaves_the_devices_input_alone():
    op = define("aclnnMine(const aclTensor* x, aclTensor* out)", golden=torch.Tensor.neg_, dtypes=[Support([INT32])])
    call = read_call(op, {"x": {"dtype": "int32", "shape": [2, 3]}}, "")
    values = np.array(VALUES, np.int32)
    ((_, piece),) = Reference(op, call, {("x", None): values.view(INT32.storage)}, Target(), frozenset()).pieces()
    assert (values.tolist(), piece.golden.view(np.int32)[0]) == (VALUES, -1)
