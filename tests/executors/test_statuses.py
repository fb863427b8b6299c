"""The first six contracts, against what CANN's own validation code returns."""

import pytest

from opconform.cases.native.arguments import read_call
from opconform.executors.contract.expectation import expect
from opconform.executors.contract.registry import find_operator
from opconform.golden.targets import Target, identify

REPLICATION, PAD, FILL = "ReplicationPad1d", "ConstantPadNd", "InplaceFillScalar"
FOREACH, CLAMP, INPLACE = "ForeachAddScalarList", "ClampMaxTensor", "InplaceClampMaxTensor"
INVALID = 161002


def t(*shape, dtype="float32", **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def expected(op, *args, target=None):
    """The status of a refusal, or the outcome where there is none to name."""
    operator = find_operator(op)
    call = read_call(operator, dict(zip(operator.parameters, args, strict=False)), "")
    found = expect(operator, call, target or Target())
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
