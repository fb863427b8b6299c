import numpy as np
import pytest
import xxhash

from opconform.golden.data import Named, generate, is_class
from opconform.golden.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT32, INT64, TENSOR_DTYPES
from opconform.golden.patterns import PATTERNS

NAMES = (*PATTERNS, "around_0", "around_-88.7", "around_1e+30", "mean_-100000", "within_0.003")


def bits(name, dtype, shape):
    out = np.empty(shape, dtype.storage)
    generate(Named(name), dtype, "key", out.reshape(-1), shape)
    return out


def values(name, dtype, *shape):
    return dtype.decode(bits(name, dtype, shape))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", TENSOR_DTYPES, ids=str)
def test_every_class_fills_every_dtype_and_is_finite_unless_it_says_otherwise(dtype):
    for name in NAMES:
        for shape in ((), (0, 3), (3, 1, 7)):
            found = dtype.decode(bits(name, dtype, shape).reshape(-1))
            assert name == "assorted" or "inf" in name or "nan" in name or np.isfinite(found).all(), name


def test_the_bits_are_fixed():
    made = [bits(name, dtype, (5, 70)).tobytes() for name in NAMES for dtype in (BFLOAT16, FLOAT32, INT64)]
    assert xxhash.xxh3_64_hexdigest(b"".join(made)) == "6412c2b2127bbc84"


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16, FLOAT32], ids=str)
def test_around_has_the_nearest_value_and_its_neighbours(dtype):
    nearest = int(dtype.encode([88.7])[0])
    assert {nearest - 1, nearest, nearest + 1} <= set(bits("around_88.7", dtype, (400,)).tolist())


def test_a_leading_run_covers_whole_tiles_of_a_row_in_either_direction():
    for shape, axis in (((2, 70_000), 1), ((70_000, 2), 0)):
        masked = np.isinf(values("minus-inf-leading", FLOAT16, *shape))
        assert masked.take(range(2**16), axis).all(axis).tolist() == [True, False]
        assert not masked.all(axis).any()


def test_a_place_is_one_element_and_rows_are_whole():
    assert np.argwhere(np.isnan(values("nan-last", FLOAT32, 3, 1, 5))).tolist() == [[2, 0, 4]]
    assert np.isinf(values("minus-inf-rows", FLOAT32, 3, 5)).all(1).tolist() == [True, False, False]


def test_a_large_mean_keeps_some_variance_in_every_float():
    for dtype in (FLOAT16, BFLOAT16, FLOAT32):
        found = values("mean_1000", dtype, 500).astype(float)
        assert abs(found.mean() - 1000) < 1 < found.std() < 6


def test_midway_shows_rounding_twice_and_spread_shows_a_float32_on_the_way():
    found = values("midway", FLOAT32, 500)
    assert (FLOAT32.encode(found) & 0xFFFF == 0x8000).any() and (FLOAT32.encode(found) & 0xFFFF == 0x8001).any()
    whole = values("spread", INT32, 500)
    assert (whole.astype(np.float32) != whole).any() and (np.abs(whole) < 8).any()


def test_a_number_must_be_finite_and_plainly_written():
    assert not any(
        map(is_class, ("around_", "around_nan", "mean_1e999", "around_1\n", "about_3", "within_" + "9" * 400))
    )
