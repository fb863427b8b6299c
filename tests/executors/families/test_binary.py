"""The binary and comparison families, as a user states an operator with them, and their shipped members' leeway."""

import math

import pytest
from judging import of, verdict

from opconform.cases.native.arguments import read_call
from opconform.executors import FLOATS, Support, define_binary, define_comparison
from opconform.executors.contract.expectation import expect
from opconform.executors.contract.registry import find_operator
from opconform.golden.targets import Target

OWN = {"dtypes": [Support(FLOATS)]}


def test_the_prototype_follows_from_aten(own_registry):
    op = define_binary("aclnnOwn", "addcmul", OWN)
    assert (op.inputs, op.scalars) == (("self", "tensor1", "tensor2", "value"), ("value",))
    assert op.forms["tensor2-row"]((2, 3)) == {"tensor2": (3,)}
    args = {"self": of([1]), "tensor1": of([2, 3], "float16"), "tensor2": of([4]), "value": 0.5}
    assert verdict("Own", args, [[5, 7]]) == "right"
    assert verdict("Own", args, [[9, 13]]) == "wrong"


@pytest.mark.parametrize(
    ("family", "aten", "cause"),
    [
        (define_binary, "neg", "two or more tensors and scalars"),
        (define_binary, "div.Tensor_mode", "two or more tensors and scalars"),
        (define_binary, "mul.Tensr", "is no overload"),
        (define_comparison, "mul.Tensor", "is no comparison"),
    ],
)
def test_an_unsuitable_aten_operator_is_named(family, aten, cause, own_registry):
    with pytest.raises(ValueError, match=f"aclnnOwn: aten: .*{cause}"):
        family("aclnnOwn", aten, OWN)


def test_a_twin_may_call_its_argument_self():
    twin = find_operator("aclnnInplacePowTensorTensor")
    assert (twin.in_place, twin.written, twin.inputs) == (("self",), ("self",), ("self", "exponent"))


@pytest.mark.parametrize(
    ("name", "args", "product", "result", "expected"),
    [
        # float16 rounds 2049 to 2048. Only the 950 must do so.
        ("LtScalar", {"self": of([2048], "float16"), "other": 2049.0}, "A2", True, "right"),
        ("LtScalar", {"self": of([2048], "float16"), "other": 2049.0}, "A2", False, "right"),
        ("LtScalar", {"self": of([2048], "float16"), "other": 2049.0}, "950", True, "wrong"),
        ("LtScalar", {"self": of([2], "int32"), "other": 2.5}, "A2", False, "wrong"),
        ("GtScalar", {"self": of([40000], "uint16"), "other": 1}, "A2", False, "wrong"),
        ("GtScalar", {"self": of([2**63], "uint64"), "other": 1}, "A2", False, "wrong"),
        ("GtScalar", {"self": of([2**63], "uint64"), "other": 1}, "A2", True, "right"),
        ("Subs", {"self": of([2048], "float16"), "other": 2048.5, "alpha": 1}, "950", -0.5, "right"),
        ("Muls", {"self": of([3], "int32"), "other": 0.5}, "A2", 0, "wrong"),
        ("FloorDivides", {"self": of([0.5]), "other": 0.1}, "A2", 4, "right"),
        ("FloorDivides", {"self": of([0.5]), "other": 0.1}, "A2", 5, "right"),
        ("FloorDivides", {"self": of([6]), "other": 3}, "A2", 1, "wrong"),
        ("FloorDivides", {"self": of([-7], "int32"), "other": 2}, "A2", -3, "wrong"),
        ("FloorDivides", {"self": of([-(2**63)], "int64"), "other": -1}, "A2", -(2**63), "right"),
        ("PowTensorScalar", {"self": of([-math.inf]), "exponent": 0.5}, "A2", math.nan, "unspecified"),
        ("PowTensorScalar", {"self": of([-4]), "exponent": 0.5}, "A2", 2, "wrong"),
        ("PowTensorScalar", {"self": of([100], "int8"), "exponent": 2}, "A2", 127, "unspecified"),
        ("PowTensorScalar", {"self": of([11], "int8"), "exponent": 2}, "A2", 120, "wrong"),
    ],
)
def test_leeway_admits_what_a_product_may_do_and_no_more(name, args, product, result, expected):
    assert verdict(name, args, [[result]], product) == expected


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_addcdiv_may_overflow_on_the_way(dtype):
    large = {"float16": 6e4, "float64": 1e308}[dtype]
    args = {"self": of([0], dtype), "tensor1": of([large], dtype), "tensor2": of([8], dtype), "value": 4}
    assert verdict("Addcdiv", args, [[math.inf]]) == "unspecified"
    assert verdict("Addcdiv", args | {"value": 0.5}, [[math.inf]]) == "wrong"


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("FloorDivides", {"self": of([1], "int32"), "other": 0}),
        ("FloorDivides", {"self": of([1], "uint8"), "other": -3}),
        ("PowTensorScalar", {"self": of([1], "int32"), "exponent": 2**31 - 1}),
        ("PowScalarTensor", {"self": 1, "exponent": {"dtype": "int32", "shape": [8], "data": "full"}}),
        (
            "PowTensorTensor",
            {"self": of([1], "int32"), "exponent": {"dtype": "int32", "shape": [1], "data": "extremes"}},
        ),
    ],
)
def test_a_call_that_may_stop_the_device_is_never_launched(name, args):
    op = find_operator(name)
    assert expect(op, read_call(op, args, ""), Target()).outcome == "unsettled"
