"""What the contracts expect of calls at the edges of their rules, and what an override changes of that."""

import pytest

from opconform.cases.native.arguments import read_call
from opconform.executors import FLOAT32, Support, define
from opconform.executors.contract.expectation import expect
from opconform.executors.contract.overrides import Override
from opconform.executors.contract.registry import find_operator, operators
from opconform.golden.targets import PRODUCTS, RELEASES, Target, identify

REPLICATION, PAD, FILL = "ReplicationPad1d", "ConstantPadNd", "InplaceFillScalar"
FOREACH, CLAMP, INPLACE = "ForeachAddScalarList", "ClampMaxTensor", "InplaceClampMaxTensor"
INVALID = 161002


def t(*shape, dtype="float32", **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def bfloat16_gradient(*padding):
    grown = t(2, 9 + sum(padding[2:]), 9 + sum(padding[:2]), dtype="bfloat16")
    return "ReplicationPad2dBackward", grown, t(2, 9, 9, dtype="bfloat16"), list(padding)


def expected(op, *args, target=None, overrides=()):
    """The status of a refusal, or the outcome where there is none to name."""
    operator = find_operator(op)
    call = read_call(operator, dict(zip(operator.parameters, args, strict=False)), "")
    found = expect(operator, call, target or Target(), [Override("why", **fields) for fields in overrides])
    return next(iter(found.statuses)) if found.statuses and len(found.statuses) == 1 else found.outcome


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        ((REPLICATION, t(2, 3, 10), [2, 3]), "values"),
        ((REPLICATION, t(2, 3, 4), [4, 4]), "disputed"),
        ((REPLICATION, t(2, 3, 10), [-5, -5]), "disputed"),
        ((REPLICATION, t(3, 10), [-5, -5]), INVALID),
        ((REPLICATION, t(10), [1, 1]), INVALID),
        ((REPLICATION, t(0, 3, 10), [1, 1]), "values"),
        ((REPLICATION, t(3, 0, 10), [1, 1]), INVALID),
        ((REPLICATION, t(2, 3, 10), [1, 1, 1, 1]), INVALID),
        ((REPLICATION, t(2, 3, 10), [1, 1], t(2, 3, 13)), INVALID),
        ((REPLICATION, t(2, 3, 10, format="NCL"), [1, 1], {"format": "ND"}), INVALID),
        ((REPLICATION, t(2, 3, 10, format="NCL"), [1, 1]), "disputed"),
        ((REPLICATION, t(2, 3), None), 161001),
        ((PAD, t(), [], 1), "values"),
        ((PAD, t(2, 3), [-3, 0], 1), "values"),
        ((PAD, t(2, 3), [-3, 2], 1), "values"),
        ((PAD, t(2, 3), [-4, 2], 1), INVALID),
        ((PAD, t(2, 3), [-3, 0, 1, 1], 1), INVALID),
        ((PAD, t(2, 0), [1, 1], 1), "values"),
        ((PAD, t(0, 3), [1, 1], 1), "disputed"),
        ((PAD, t(0, 3), [1, 1, 0, 0], 1), INVALID),
        ((FILL, t(*[1] * 8), 1), "values"),
        ((FILL, t(0, *[1] * 8), 1), INVALID),
        ((FILL, t(2, dtype="int8"), 300), "disputed"),
        ((FILL, t(2, dtype="uint16"), {"dtype": "uint16", "value": 1}), "values"),
        ((FILL, t(2, dtype="uint16"), {"dtype": "int64", "value": 1}), INVALID),
        ((CLAMP, t(3), t(2, 3)), "values"),
        ((INPLACE, t(3), t(2, 3)), INVALID),
        ((CLAMP, t(2, 3), t(4)), INVALID),
        ((CLAMP, t(0, 3), t(4)), "unsettled"),
        ((CLAMP, t(2, dtype="bool"), t(2)), INVALID),
        ((CLAMP, t(2), t(2, dtype="bool")), "values"),
        ((CLAMP, t(2, dtype="int64"), t(2, dtype="int64"), {"dtype": "int8"}), "values"),
        ((CLAMP, t(2), t(2), {"dtype": "int32"}), INVALID),
        ((INPLACE, t(2, dtype="int32"), t(2)), INVALID),
        ((INPLACE, t(2, dtype="float16"), t(2)), "values"),
        ((FOREACH, [t(4)], [1], [t(3)]), 561002),
        ((FOREACH, [t(4)], [1], [t(5)]), "values"),
        ((FOREACH, [t(4)], [1, 2]), "refused"),
        ((FOREACH, [t(4)], [1], [t(4), t(4)]), "unsettled"),
        ((FOREACH, [t(4)], [1], {"layout": "gaps"}), "outside"),
        ((FOREACH, [t(4)], [{"dtype": "float64", "value": 1}]), "disputed"),
        (("ReflectionPad1d", t(2, 5), [4, 4]), "values"),
        (("ReflectionPad1d", t(2, 5), [5, 0]), INVALID),
        (("ReplicationPad2d", t(2, 3, 5), [5, 0, 0, 0]), "disputed"),
        (("CircularPad2d", t(2, 3, 5), [5, 0, 0, 0]), "disputed"),
        (("CircularPad2d", t(2, 3, 5), [6, 0, 0, 0]), "unsettled"),
        (("CircularPad2d", t(1, 1, 24_541), [1, 1, 0, 0]), "values"),
        (("CircularPad2d", t(1, 1, 24_542), [1, 1, 0, 0]), "unsettled"),
        (bfloat16_gradient(7, 7, 7, 7), "values"),
        (bfloat16_gradient(8, 0, 0, 0), "disputed"),
        (bfloat16_gradient(8, 0, 0, 1), INVALID),
        (("ClampMin", t(3, dtype="int32"), 0.5), "disputed"),
        (("ClampMin", t(3), 0, {"dtype": "int32"}), "refused"),
        (("ForeachSqrt", [t(3)] * 51), "disputed"),
        (("ForeachAddScalarV2", [t(3)], {"dtype": "int64", "value": 1}), INVALID),
    ],
)
def test_on_a2(call, outcome):
    assert expected(*call) == outcome


FP8_PAD = (PAD, t(2, dtype="float8_e5m2"), [1, 0], {"dtype": "float32", "value": 1})
LONG_LIST = (FOREACH, t(1, count=51), {"count": 51, "value": 1})
BFLOAT16_CLAMP = (CLAMP, t(2, dtype="bfloat16"), t(2))


@pytest.mark.parametrize(
    ("soc", "cann", "call", "outcome"),
    [
        ("Ascend950PR_9599", "8.5.0", (REPLICATION, t(1, 2, dtype="bool"), [1, 0]), INVALID),
        ("Ascend950PR_9599", "9.0.0", (REPLICATION, t(1, 2, dtype="bool"), [1, 0]), "values"),
        ("Ascend950PR_9599", "9.0.0", FP8_PAD, INVALID),
        ("Ascend950PR_9599", "9.1.0", FP8_PAD, "disputed"),
        ("Ascend950PR_9599", "9.0.0", LONG_LIST, "absent"),
        ("Ascend310P3", "9.1.0", (REPLICATION, t(1, 2, dtype="bfloat16"), [1, 0]), "disputed"),
        ("Ascend310P3", "9.1.0", BFLOAT16_CLAMP, INVALID),
        ("Ascend310P3", "9.1.0", (FILL, t(2), {"dtype": "bfloat16", "value": 1}), "disputed"),
        ("Ascend310B1", "9.1.0", BFLOAT16_CLAMP, "absent"),
        ("Ascend910B3", "9.1.0", LONG_LIST, "refused"),
        # What varies is disputed where the release or the SoC is unknown, and nothing else is.
        ("Ascend910B3", "10.0.0", LONG_LIST, "disputed"),
        ("Ascend950PR_9599", "9.1.0-beta.1", (FOREACH, [t(2)], [1]), "disputed"),
        ("Ascend910B3", "9.1.0-beta.1", (FOREACH, [t(2)], [1]), "values"),
        ("AscendNew", "9.1.0", BFLOAT16_CLAMP, "disputed"),
        ("AscendNew", "10.0.0", (CLAMP, t(2), t(2)), "values"),
        ("AscendNew", "10.0.0", (CLAMP, t(2), t(3)), INVALID),
    ],
)
def test_by_product_and_release(soc, cann, call, outcome):
    assert expected(*call, target=identify(soc, cann, None, {})) == outcome


@pytest.mark.parametrize("op", operators().values(), ids=lambda op: op.name)
def test_a_later_release_keeps_the_dtypes_of_an_earlier_one(op):
    for product in PRODUCTS:
        oldest, middle, newest = (op.supported(product, release).keys() for release in RELEASES)
        assert oldest <= middle <= newest


@pytest.mark.parametrize(
    ("call", "outcome"),
    [
        (("ForeachExp", [t(4), t(4)], [t(0), t(2, 0)]), "unsettled"),
        (("ForeachExp", [t(4), t(4)], [t(0), t(4)]), 561002),
        (("ForeachSqrt", [t(0, *[1] * 8)]), "unsettled"),
        (("ForeachSqrt", [t(0), t(0, dtype="float16")]), "unsettled"),
        ((FOREACH, [t(0), t(0)], [1]), "unsettled"),
        ((FOREACH, [t(0)] * 51, [1] * 51), "unsettled"),
        # The entry point checks these itself.
        (("ForeachExp", [t(0, dtype="float64")]), INVALID),
        (("ForeachAddScalarV2", [t(0, *[1] * 8)], 1), INVALID),
    ],
)
def test_tiling_never_sees_a_call_whose_outputs_are_all_empty(call, outcome):
    assert expected(*call) == outcome


@pytest.mark.parametrize("op", [op for op in operators().values() if op.per_member], ids=lambda op: op.name)
@pytest.mark.parametrize("target", [Target(), Target("950", (9, 2)), identify("AscendNew", None, None, {})])
def test_a_list_of_over_256_is_never_launched(op, target):
    by_kind = {"tensors": [t(2)] * 257, "scalars": [1] * 257, "scalar": 1}
    args = [by_kind[op.parameters[name].kind] for name in op.inputs]
    assert expected(op.name, *args, target=target) in ("refused", "unsettled")


@pytest.mark.usefixtures("own_registry")
def test_nor_is_that_of_a_users_operator():
    define("aclnnMine(const aclTensorList* x, aclTensorList* out)", golden=abs, dtypes=[Support([FLOAT32])])
    assert [expected("Mine", [t(2)] * count) for count in (256, 257)] == ["values", "unsettled"]


TAKES_BOOL = {"dtype": "bool", "supported": True}
ALLOW_NULL = {"rule": "null", "outcome": "allowed"}


@pytest.mark.parametrize(
    ("overrides", "call", "outcome"),
    [
        ([TAKES_BOOL], (CLAMP, t(2, dtype="bool"), t(2, dtype="bool"), {"dtype": "bool"}), "values"),
        ([TAKES_BOOL], (CLAMP, t(2, dtype="bool"), t(2, dtype="complex64"), {"dtype": "complex64"}), INVALID),
        ([TAKES_BOOL], (CLAMP, t(2, dtype="bool"), t(3, dtype="bool"), {"dtype": "bool"}), INVALID),
        ([{"dtype": "float32", "supported": True}], ("InplaceMaskedFillScalar", t(2), t(2), 1), INVALID),
        ([{"dtype": "int16", "supported": True}], ("InplaceMaskedFillScalar", *[t(2, dtype="int16")] * 2, 1), INVALID),
        ([{"dtype": "float32", "supported": False}], (CLAMP, t(2), t(2)), INVALID),
        ([ALLOW_NULL], (PAD, t(2, 3), [1, 1], None), "values"),
        ([ALLOW_NULL], (PAD, t(2, 3), [1], None), INVALID),
        ([{"rule": "null", "outcome": "outside"}], (PAD, t(*[1] * 9), [1, 1], None), "refused"),
        ([{"rule": "rank", "outcome": "allowed"}], (CLAMP, t(*[1] * 8, 2), t(3)), INVALID),
        ([{"rule": "rank", "outcome": "allowed"}, {"rule": "rank", "status": 1}], (FILL, t(*[1] * 9), 1), 1),
        ([{"rule": "output shape", "status": "any"}], ("ForeachExp", [t(4)], [t(0)]), "unsettled"),
    ],
)
def test_an_override_lifts_only_what_it_names(overrides, call, outcome):
    assert expected(*call, overrides=overrides) == outcome


def test_an_override_for_one_product_or_release_is_not_for_an_unknown_one():
    known, unknown = identify("Ascend910B3", "9.1.0", None, {}), identify("AscendNew", None, None, {})
    without_cann = Target(product_known=False, release_known=False)
    for scope in ({"product": "A2"}, {"cann": "9.1"}):
        override = Override("why", rtol=0.5, **scope)
        applies = [override.applies("aclnnExp", None, target) for target in (known, unknown, without_cann)]
        assert applies == [True, False, True]
