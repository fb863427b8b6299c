"""The allowance between two installs is tight both ways."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from two_installs import REORDERINGS, Kernels, compare

from opconform.golden.dtypes import TENSOR_DTYPES, dtype_named

FLOATS = ["float16", "bfloat16", "float32"]
NORMAL = np.random.default_rng(0).standard_normal((64, 512))


def edited(values, index, value):
    copy = np.array(values)
    copy[index] = value
    return copy


def found(comparison):
    assert comparison.obstacle is None
    return [(difference.pattern, difference.elements, difference.index) for difference in comparison.differences]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", REORDERINGS)
def test_another_order_of_rounding_is_explained(name, dtype):
    for seed, shape in enumerate([(1, 8), (1, 64), (3, 1024), (24, 512)]):
        op, inputs, old, new = getattr(Kernels(dtype, *shape, seed), name)()
        assert found(compare(old, new, dtype, op=op, inputs=inputs)) == []


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", [name for name in REORDERINGS if name != "sum_that_cancels_wholly"])
def test_another_order_of_rounding_hides_no_wrong_element(name, dtype):
    op, inputs, old, new = getattr(Kernels(dtype, 24, 512, 0), name)()
    index = np.unravel_index(np.abs(old).argmax(), old.shape)
    wrong = edited(new, index, new[index] * (1 + 8 * max(dtype_named(dtype).epsilon, 2**-15)))
    assert found(compare(old, wrong, dtype, op=op, inputs=inputs)) == [("one_element", 1, index)]


@pytest.mark.parametrize("dtype", TENSOR_DTYPES, ids=str)
def test_one_wrong_element_is_found_in_every_dtype(dtype):
    old = np.ones((3, 700, 300), np.float32)
    wrong = {"bool": 0, "int": 2}.get(dtype.kind, 0.25)
    assert found(compare(old, edited(old, (2, 601, 7), wrong), dtype.name)) == [("one_element", 1, (2, 601, 7))]


def test_a_wrong_element_is_told_with_its_size_and_place():
    old = np.ones(1 << 20, np.float32)
    (difference,) = compare(old, edited(old, 1_000_003, 1.5), "float16").differences
    assert difference.message == (
        "1 of 1,048,576 elements of out is further off than rounding explains: "
        "out[1000003] was 1.0 and is 1.5, off by 0.5"
    )
    assert difference.map.cells == ["." * 30 + "1."]


@settings(max_examples=20)
@given(st.sampled_from([*FLOATS, "float64"]), st.integers(0, 63), st.integers(0, 511), st.integers(-8, 2))
def test_a_lone_element_has_only_its_own_rounding(dtype, row, column, exponent):
    epsilon, small = dtype_named(dtype).epsilon, 2.0**exponent
    own = 2 if dtype in ("float16", "bfloat16") else 16
    old = edited(NORMAL * 30, (row, column), small)
    assert found(compare(old, edited(old, (row, column), small * (1 + own * epsilon)), dtype)) == []
    wrong = edited(old, (row, column), small * 1.25)
    assert found(compare(old, wrong, dtype, inputs=[old])) == [("one_element", 1, (row, column))]


@pytest.mark.parametrize(("dtype", "epsilons"), [("float16", 3), ("bfloat16", 3), ("float32", 17), ("float64", 17)])
def test_the_next_value_beyond_its_own_rounding_diverges(dtype, epsilons):
    old = edited(NORMAL, (5, 5), 2.0)
    wrong = edited(old, (5, 5), 2 * (1 + epsilons * dtype_named(dtype).epsilon))
    assert found(compare(old, wrong, dtype)) == [("one_element", 1, (5, 5))]


@pytest.mark.parametrize(
    ("name", "dtype", "error"),
    [
        ("silu_rounded_twice", "float16", 2e-3),
        ("silu_rounded_twice", "bfloat16", 2e-2),
        ("silu_rounded_twice", "float32", 1e-5),
        ("product_in_another_order", "float16", 6e-3),
        ("product_in_another_order", "float32", 1e-4),
    ],
)
def test_a_small_wrong_element_is_found_among_others_that_round_otherwise(name, dtype, error):
    op, inputs, old, new = getattr(Kernels(dtype, 64, 1024, 0), name)()
    old, new = edited(old, (9, 9), error), edited(new, (9, 9), 2 * error)
    assert found(compare(old, new, dtype, op=op, inputs=inputs)) == [("one_element", 1, (9, 9))]


def test_small_elements_do_not_vouch_for_each_other():
    old = edited(NORMAL, (slice(None), -1), 1e-3)
    assert found(compare(old, edited(old, (slice(None), -1), 0), "float16"))[0][:2] == ("many_elements", 64)


@pytest.mark.parametrize("mask", [-1e4, -1e9, -3e38])
def test_a_mask_makes_no_room_for_the_elements_beside_it(mask):
    old = edited(np.full((1, 64), mask), (0, slice(4)), [1, 2, 3, 4])
    assert found(compare(old, edited(old, (0, slice(4)), [1.1, 2.2, 3.3, 4.4]), "float32"))[0][1] == 4


@pytest.mark.parametrize(("dtype", "ceiling"), [("float16", 2**-8), ("bfloat16", 2**-5), ("float32", 2**-13)])
def test_errors_of_all_elements_have_a_ceiling(dtype, ceiling):
    assert found(compare(NORMAL, NORMAL * (1 + 0.7 * ceiling), dtype)) == []
    assert found(compare(NORMAL, NORMAL * (1 + 1.3 * ceiling), dtype))[0][0] == "many_elements"


def test_float32_may_lose_bits_only_where_the_call_allows_it():
    old = NORMAL.astype(np.float32)
    assert found(compare(old, old.astype(np.float16), "float32", args={"cubeMathType": 0}))
    assert not found(compare(old, old.astype(np.float16), "float32", args={"cubeMathType": 1}))


def test_a_mean_does_not_get_the_room_of_a_sum():
    terms = NORMAL.reshape(1, -1)
    assert not found(compare([0.004], [0.005], "float32", op="aclnnReduceSum", inputs=[terms]))
    assert found(compare([0.004], [0.005], "float32", op="aclnnMeanV2", inputs=[terms]))


@pytest.mark.parametrize(
    ("old", "new", "diverges"),
    [
        (np.nan, -np.nan, False),
        (0.0, -0.0, False),
        (np.inf, np.inf, False),
        (1.0, np.nan, True),
        (np.nan, 1.0, True),
        (np.inf, -np.inf, True),
        (np.inf, np.nan, True),
        (65504.0, np.inf, True),
    ],
)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "complex64"])
def test_nan_and_infinity_are_held_exactly(old, new, diverges, dtype):
    comparison = compare([0.0, old], [-0.0, new], dtype)
    assert found(comparison) == ([("nonfinite", 1, (1,))] if diverges else [])


def test_large_integers_are_held_exactly():
    (difference,) = compare(np.array(2**62), np.array(2**62 + 1), "int64").differences
    assert (difference.error, difference.index, difference.new) == (1, (), str(2**62 + 1))


def test_true_is_any_byte():
    stored = np.array([0, 1, 2], np.uint8).view(bool)
    assert compare(stored, [False, True, True], "bool").is_identical


def test_an_element_that_is_no_longer_written_diverges_though_it_holds_the_same_bits():
    values, last = np.array([7, -1]), {"unwritten": np.array([False, True])}
    assert found(compare(values, values, "int32", new_run=last)) == [("never_written", 1, (1,))]
    assert found(compare(values, [7, 0], "int32", old_run=last)) == []


def test_another_shape_diverges():
    (difference,) = compare(np.ones((2, 3)), np.ones((3, 2)), "float32").differences
    assert difference.message == "out has the shape [3, 2], and had [2, 3]"


def test_different_inputs_are_never_compared():
    assert compare([1.0], [1.0], "float32", new_run={"digest": "other"}).obstacle.kind == "inputs"


class TestVariation:
    def launch(self, seed, size=0.1):
        """The upper half varies."""
        noise = np.random.default_rng(seed).uniform(-size, size, NORMAL.shape)
        return NORMAL + edited(noise, slice(32, None), 0)

    def judged(self, new, **new_run):
        return found(compare(self.launch(1), new, "float32", old_run={"second": self.launch(2)}, new_run=new_run))

    def test_as_much_again_is_allowed(self):
        assert self.judged(self.launch(3), second=self.launch(4)) == []

    def test_more_is_not_in_either_launch(self):
        assert self.judged(self.launch(3, size=0.5))
        assert self.judged(self.launch(1), second=self.launch(3, size=0.5))

    def test_it_makes_no_room_where_nothing_varied(self):
        assert self.judged(edited(self.launch(3), (50, 3), NORMAL[50, 3] + 0.05)) == [("one_element", 1, (50, 3))]

    def test_the_new_run_cannot_excuse_itself(self):
        assert found(compare(NORMAL, NORMAL, "float32", new_run={"second": self.launch(1)}))

    def test_one_racing_integer_excuses_no_other(self):
        old, race = np.arange(100), {"second": edited(np.arange(100), 5, 50)}
        assert found(compare(old, edited(old, 5, 40), "int32", old_run=race)) == []
        assert found(compare(old, edited(old, 6, 7), "int32", old_run=race)) == [("one_element", 1, (6,))]
