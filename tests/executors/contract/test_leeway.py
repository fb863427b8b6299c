"""Each freedom that a contract gives a kernel admits what it should, and no more."""

import math

import pytest
from judging import of, verdict

INF, NAN = math.inf, math.nan


@pytest.mark.parametrize(
    ("given", "dtype", "result", "expected"),
    [
        (of([300.0, 2.9]), "int8", [127, 2], "unspecified"),
        (of([300.0, 2.9]), "int8", [127, 3], "wrong"),
        (of([NAN]), "int32", [-(2**31)], "wrong"),
        (of([70000], "int32"), "int16", [4464], "right"),
        (of([70000], "int32"), "int16", [32767], "right"),
        (of([70000], "int32"), "int16", [0], "wrong"),
        (of([5000], "int32"), "int8", [1], "unspecified"),
        (of([1000], "int32"), "int8", [1], "wrong"),
        (of([2**64 - 1], "uint64"), "float32", [2.0**64], "right"),
        (of([2**64 - 1], "uint64"), "float32", [-1], "wrong"),
    ],
)
def test_casts(given, dtype, result, expected):
    assert verdict("Cast", {"self": given, "dtype": dtype}, [result]) == expected


def test_the_950_narrows_every_int32():
    assert verdict("Cast", {"self": of([5000], "int32"), "dtype": "int8"}, [[1]], "950") == "wrong"


@pytest.mark.parametrize(("result", "expected"), [(-56, "right"), (127, "right"), (-128, "wrong")])
def test_an_integer_sum_wraps_or_saturates(result, expected):
    args = {"self": of([100], "int8"), "other": of([100], "int8"), "alpha": 1}
    assert verdict("Add", args, [[result]]) == expected


@pytest.mark.parametrize(("product", "expected"), [("A2", "wrong"), ("910", "right")])
def test_only_the_older_products_flush_a_product(product, expected):
    assert verdict("Mul", {"self": of([1e-39]), "other": of([1e30])}, [[0]], product) == expected


def test_a_flushed_operand_does_not_excuse_a_normal_one():
    assert verdict("Log", {"self": of([1e-39])}, [[-INF]]) == "right"
    assert verdict("Log", {"self": of([1e-37])}, [[-INF]]) == "wrong"


def test_a_result_may_overflow_on_its_way_to_a_wider_output():
    def product(factor):
        return {"self": of([factor], "float16"), "other": of([factor], "float16"), "out": {"dtype": "float32"}}

    assert verdict("Mul", product(300), [[90000]]) == "right"
    assert verdict("Mul", product(300), [[INF]]) == "unspecified"
    assert verdict("Mul", product(200), [[INF]]) == "wrong"


def summed(values, dtype="float32"):
    return {"self": of(values, dtype), "dims": [-1], "keepDims": False, "dtype": dtype}


def test_the_allowance_of_a_sum_follows_the_terms_of_its_own_row():
    rows = summed([[1e8, 1, -1e8], [1e-3, 1e-3, 1e-3]])
    assert verdict("ReduceSum", rows, [[0, 3e-3]]) == "right"
    assert verdict("ReduceSum", rows, [[1, 2e-3]]) == "wrong"


def test_a_sum_may_overflow_only_if_float32_would():
    assert verdict("ReduceSum", summed([3e38, 3e38, -3e38]), [INF]) == "unspecified"
    assert verdict("ReduceSum", summed([60000, 60000, -60000, -60000], "float16"), [INF]) == "wrong"
    assert verdict("ReduceSum", summed([INF, 1]), [1]) == "wrong"


@pytest.mark.parametrize(("mode", "expected"), [(0, "wrong"), (1, "right"), (3, "right")])
def test_a_product_may_be_coarse_only_where_its_mode_says(mode, expected):
    factor = 1 + 0.9 * 2**-10
    assert (
        verdict("Matmul", {"self": of([[factor]]), "mat2": of([[factor]]), "cubeMathType": mode}, [[[1]]]) == expected
    )


def test_each_output_of_a_norm_is_judged():
    args = {"input": of([1, 3]), "normalizedShape": [2], "eps": 0}
    assert verdict("LayerNorm", args, [[-1, 1], [2], [1]]) == "right"
    assert verdict("LayerNorm", args, [[-1, 1], [2.01], [1]]) == "wrong"
    assert verdict("LayerNorm", args, [[-1, 1], [2], [1.01]]) == "wrong"
    assert verdict("LayerNorm", args | {"meanOutOptional": None}, [[-1, 1], [1]]) == "right"


def test_an_overflowing_row_does_not_excuse_its_neighbour():
    args = {"x": of([[1e30, 1e30], [2, 2]]), "gamma": of([1, 1]), "epsilon": 0}
    assert verdict("RmsNorm", args, [[[0, 0], [1, 1]], [[0], [0.5]]]) == "unspecified"
    assert verdict("RmsNorm", args, [[[0, 0], [0, 0]], [[0], [0.5]]]) == "wrong"


def test_a_complex_result_errs_with_its_modulus():
    args = {"self": of(["4097+4096j"], "complex64"), "other": of(["4097+4098j"], "complex64")}
    assert verdict("Mul", args, [["0+33570818j"]]) == "right"
    assert verdict("Mul", args, [["100000+33570818j"]]) == "wrong"


@pytest.mark.parametrize(
    ("product", "value", "expected"), [("910", 2049, "unspecified"), ("910", 2047, "wrong"), ("A2", 2049, "wrong")]
)
def test_the_910_narrows_int64_through_float16(product, value, expected):
    assert verdict("Cast", {"self": of([value], "int64"), "dtype": "uint8"}, [[0]], product) == expected


@pytest.mark.parametrize("dtype", ["float16", "float64", "complex64", "int8"])
@pytest.mark.parametrize(("name", "more"), [("Add", {"alpha": 1}), ("Mul", {})])
def test_a_wrong_value_under_a_bool_golden_is_judged(name, more, dtype):
    args = {"self": of([1, 0], "bool"), "other": of([1, 0], "bool"), "out": {"dtype": dtype}, **more}
    assert (verdict(name, args, [[1, 0]]), verdict(name, args, [[2, 0]])) == ("right", "wrong")


def test_a_wrong_value_under_a_golden_of_uint64_is_judged():
    args = {"condition": of([1], "bool"), "self": of([2**63], "uint64"), "other": of([1], "uint64")}
    assert verdict("SWhere", args, [[1]]) == "wrong"


# The mean is 100.015625. float16 has steps of 1/16 there, and rounds it to 100.
ROW = {"input": of([100, 100, 100, 100.0625], "float16"), "normalizedShape": [4], "eps": 0}
ROW |= {"meanOutOptional": None, "rstdOutOptional": None}
AROUND_100, AROUND_THE_NEXT_STEP = [0, 0, 0, 2], [-1.1547, -1.1547, -1.1547, 0]


@pytest.mark.parametrize(
    ("product", "more", "result", "expected"),
    [
        ("A2", {}, [-0.57735, -0.57735, -0.57735, 1.73205], "right"),
        ("A2", {}, AROUND_100, "right"),
        ("A2", {}, AROUND_THE_NEXT_STEP, "wrong"),
        ("A2", {}, [0, 0, 0, 2.3], "wrong"),
        ("950", {}, AROUND_100, "wrong"),
        ("A2", {"weightOptional": of([1] * 4, "float16")}, AROUND_100, "right"),
        ("A2", {"weightOptional": of([1] * 4)}, AROUND_100, "wrong"),
    ],
)
def test_a_layer_norm_may_round_its_mean_to_nearest_and_no_more(product, more, result, expected):
    assert verdict("LayerNorm", ROW | more, [result], product) == expected


@pytest.mark.parametrize(
    ("value", "counts", "expected"),
    [
        (1.0, [0, 1, 0], "right"),
        (1.0, [1, 0, 0], "wrong"),
        (0.99999994, [1, 0, 0], "right"),
        (0.99999994, [0, 1, 0], "right"),
        (0.99999994, [1, 1, 0], "wrong"),
        (0.99999994, [0, 0, 0], "wrong"),
        (0.99999994, [0.5, 0.5, 0], "wrong"),
        (0.999, [0, 1, 0], "wrong"),
    ],
)
def test_only_an_element_within_rounding_of_an_edge_may_be_in_either_bin(value, counts, expected):
    assert verdict("Histc", {"self": of([value]), "bins": 3, "min": 0, "max": 3}, [counts]) == expected


def test_a_norm_whose_squares_overflow_does_not_excuse_its_neighbour():
    args = {"self": of([[3e30, 4e30], [3, 4]]), "pScalar": 2.0, "dim": [1], "keepdim": False}
    assert verdict("Norm", args, [[INF, 5]]) == "unspecified"
    assert verdict("Norm", args, [[INF, 5.01]]) == "wrong"


def test_a_maximum_may_be_either_zero_only_where_both_occur():
    assert [verdict("Max", {"self": of([0.0, -0.0])}, [[zero]]) for zero in (0.0, -0.0)] == ["right", "right"]
    assert verdict("Max", {"self": of([-1.0, -0.0])}, [[0.0]]) == "wrong"
