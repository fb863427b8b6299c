import pytest
from judging import of, verdict

from opconform.executors import FLOAT32, Quantised, Support, define, dtype_named


def judged(exact, results, dtype="int8", quantised=Quantised(2**-16), **more):  # noqa: B008
    prototype = "aclnnRounds(const aclTensor* x, aclTensor* out)"
    fixed = {"out": [dtype_named(dtype)]}
    define(prototype, golden=lambda x: x, dtypes=[Support([FLOAT32])], fixed=fixed, quantised=quantised, **more)
    return verdict("aclnnRounds", {"x": of(exact)}, [results])


@pytest.mark.parametrize(
    ("dtype", "exact", "right", "wrong"),
    [
        ("int8", 100.499, [100, 101], [99, 102]),
        ("int8", 100.498, [100], [101]),
        ("int8", -2.5, [-2, -3], [-1, -4]),
        ("int8", 300, [127], [44, 126]),
        ("int4", -9, [-8], [7, -7]),
        ("float8_e4m3fn", 17, [16, 18], [15, 20]),
        ("float8_e4m3fn", 17.01, [18], [16]),
        ("float8_e4m3fn", 500, [448], [416, "nan"]),
        ("float4_e2m1", 4.9, [4], [3, 6]),
    ],
)
def test_a_result_is_a_step_off_only_near_the_boundary(own_registry, dtype, exact, right, wrong):
    assert {judged([exact], [result], dtype) for result in right} == {"right"}
    assert {judged([exact], [result], dtype) for result in wrong} == {"wrong"}


@pytest.mark.parametrize(
    ("rounding", "dtype", "due"),
    [
        ("even", "int8", [2, -2, 1, 0]),
        ("away", "int8", [3, -3, 1, 0]),
        ("floor", "int8", [2, -3, 1, -1]),
        ("even", "float4_e2m1", [2, -2, 1.5, -0.0]),
        ("away", "float4_e2m1", [3, -3, 1.5, -0.0]),
        ("floor", "float4_e2m1", [2, -3, 1, -0.5]),
    ],
)
def test_each_rounding(own_registry, rounding, dtype, due):
    assert judged([2.5, -2.5, 1.4, -0.1], due, dtype, Quantised(0, rounding)) == "right"


def test_terms_that_cancel_widen_the_boundary_to_one_step_at_most(own_registry):
    assert [judged([0.4], [result], scale=lambda x: 1e9) for result in (1, 2)] == ["right", "wrong"]


def test_nan_is_free_only_where_it_has_no_code(own_registry):
    assert judged(["nan"], [5]) == "unspecified"
    assert judged(["nan"], [5], "float8_e5m2") == "wrong"
