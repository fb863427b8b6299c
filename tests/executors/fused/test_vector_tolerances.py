"""What the kernels' arithmetic may give passes, and the nearest thing that it may not give fails."""

import pytest
from judging import of, verdict


@pytest.mark.parametrize(("result", "due"), [(0.7311, "right"), (0.7334, "wrong")])
def test_swiglu_holds_a_small_result_to_its_own_size(result, due):
    args = {"x": of([[20, 1, 50, 1]], "float16"), "dim": -1}
    assert verdict("aclnnSwiGlu", args, [[1000, result]]) == due


@pytest.mark.parametrize(("rstd", "due"), [(1, "right"), (1 / (1 + 2**-8), "right"), (1 - 2**-9, "wrong")])
def test_a_sum_is_normalised_as_it_is_stored_or_as_it_is_exactly(rstd, due):
    x1, x2 = of([[1] * 16], "bfloat16"), of([[2**-8] * 16], "bfloat16")
    args = {"x1": x1, "x2": x2, "gamma": of([1] * 16, "bfloat16"), "epsilon": 0}
    assert verdict("aclnnAddRmsNorm", args, [[1] * 16, [rstd], [1] * 16]) == due


@pytest.mark.parametrize(("first", "due"), [(0, "right"), (0.125, "right"), (0.25, "wrong")])
def test_a_rotation_that_cancels_may_err_by_the_rounding_of_its_products(first, due):
    x, angles = of([[[[200, 200]]]], "float16"), of([[[[0.5, 0.5]]]], "float16")
    args = {"x": x, "cos": angles, "sin": angles, "mode": 0}
    assert verdict("aclnnRotaryPositionEmbedding", args, [[first, 200]]) == due


@pytest.mark.parametrize(
    ("steps", "product", "due"),
    [
        ([127, 2, 100], "A2", "right"),
        ([127, 3, 100], "A2", "right"),
        ([127, 2, 101], "A2", "wrong"),
        ([127, 2, 101], "310P", "right"),
        ([126, 2, 100], "310P", "wrong"),
    ],
)
def test_a_token_is_a_step_off_only_within_the_rounding_of_its_product(steps, product, due):
    args = {"x": of([[127, 2.5, 100.4375]], "float16"), "dstType": 2, "offsetOut": None}
    assert verdict("aclnnDynamicQuantV2", args, [steps, [1]], product) == due


def test_the_scale_of_the_neighbouring_token_fails_however_small_it_is():
    args = {"x": of([[127], [127 * 2**-16], [127 * 2**-17]], "float16"), "dstType": 2, "offsetOut": None}
    assert verdict("aclnnDynamicQuantV2", args, [[127] * 3, [1, 2**-16, 2**-17]]) == "right"
    assert verdict("aclnnDynamicQuantV2", args, [[127] * 3, [1, 2**-16, 2**-16]]) == "wrong"


@pytest.mark.parametrize(("word", "due"), [(0x127, "right"), (0x137, "right"), (0x227, "wrong"), (0x1127, "wrong")])
def test_int4_in_a_word_has_the_same_leeway(word, due):
    args = {"x": of([[7, 2.5, 1.49, 0, 0, 0, 0, 0]], "float16"), "dstType": 3, "offsetOut": None}
    assert verdict("aclnnDynamicQuantV2", args, [[word], [1]]) == due


@pytest.mark.parametrize(("tie", "power", "due"), [(16, 1, "right"), (18, 1, "wrong"), (16, 2, "wrong")])
def test_microscaling_has_no_leeway(tie, power, due):
    settings = {"axis": -1, "dstType": 36, "blocksize": 32, "scaleAlg": 0, "dstTypeMax": 0}
    args = {"x": of([256, 17], "bfloat16"), **settings}
    assert verdict("aclnnDynamicMxQuantV2", args, [[256, tie], [power, 2.0**-127]], "950") == due


@pytest.mark.parametrize(("result", "due"), [(256, "right"), (255, "wrong")])
def test_a_product_that_lacks_one_term_of_256_fails(result, due):
    factors = {"x1": of([[[1] * 256]], "float16"), "x2": of([[[1]] * 256], "float16"), "bias": None, "scale": None}
    orders = {"permX1": [0, 1, 2], "permX2": [0, 1, 2], "permY": [1, 0, 2], "cubeMathType": 0, "batchSplitFactor": 1}
    assert verdict("aclnnTransposeBatchMatMul", factors | orders, [[result]]) == due
