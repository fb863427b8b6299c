import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.golden.conversion import fits, promote, readings, round_to_odd
from opconform.golden.dtypes import BFLOAT16, BOOL, DTYPES, FLOAT16, FLOAT32, INT8, INT64, UINT8, UINT16, dtype_named
from opconform.golden.tensors import NATIVE, torch

MINIFLOATS = [dtype for dtype in DTYPES if dtype.is_minifloat]


@pytest.mark.parametrize("spelling", ["fp16", "FLOAT16", "half", "torch.float16", "ACL_FLOAT16", " Float16 "])
def test_spellings(spelling):
    assert dtype_named(spelling) is FLOAT16


def test_codes_are_those_of_acl_data_type():
    codes = {"ACL_FLOAT": 0, "ACL_INT16": 6, "ACL_DOUBLE": 11, "ACL_BOOL": 12, "ACL_BF16": 27, "ACL_FLOAT4_E1M2": 41}
    assert {name: dtype_named(name).code for name in codes} == codes
    assert len({dtype.code for dtype in DTYPES}) == len(DTYPES)


def test_a_misspelt_dtype_gets_a_suggestion():
    with pytest.raises(ValueError, match='Did you mean "float16"'):
        dtype_named("flaot16")


@pytest.mark.parametrize("dtype", MINIFLOATS, ids=str)
def test_every_minifloat_code_survives_decoding(dtype):
    codes = np.arange(2**dtype.bits, dtype=np.uint8)
    values = dtype.decode(codes)
    assert (dtype.encode(values) == codes)[~np.isnan(values)].all()
    assert np.isnan(dtype.decode(dtype.encode(values)))[np.isnan(values)].all()


def test_hifloat8_has_its_published_range():
    hifloat8 = dtype_named("hifloat8")
    values = hifloat8.decode(np.array([0x08, 0x10, 0x18, 0x6E, 0x6F, 0x01, 0x7E], np.uint8))
    assert values.tolist() == [1, 2, 0.5, 2**15, math.inf, 2**-22, 2**-15]


def test_promotion_is_torchs():
    for first, second in itertools.product(NATIVE, repeat=2):
        assert NATIVE[promote(first, second)] == torch.promote_types(NATIVE[first], NATIVE[second])
    assert promote(UINT16, INT64) is None


@given(st.floats(-60000, 60000))
def test_rounding_to_odd_then_to_half_rounds_once(value):
    assert round_to_odd(np.array([value])).astype(np.float16) == np.float16(value)


def test_a_scalar_may_reach_half_in_one_rounding_or_two():
    just_over_a_tie = 1 + 2**-11 + 2**-30
    assert readings(just_over_a_tie, FLOAT16) == (1.0, 1 + 2**-10)
    assert readings(1.5, BFLOAT16) == (1.5,)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (2**53 + 1, INT64, (2**53 + 1,)),
        (-2.9, INT8, (-2,)),
        (300, INT8, (44, 127)),
        (-1, UINT8, (255, 0)),
        (math.nan, BOOL, (True, False)),
        (1e6, FLOAT16, (math.inf, 65504)),
        (2 + 3j, FLOAT32, (2, 0)),
    ],
)
def test_only_a_value_that_does_not_fit_has_several_readings(value, dtype, expected):
    assert readings(value, dtype) == expected
    assert fits(value, dtype) == (len(expected) == 1)


def test_the_sign_of_zero_survives():
    assert [math.copysign(1, readings(zero, FLOAT16)[0]) for zero in (0.0, -0.0)] == [1, -1]


def test_a_complex_scalar_may_be_read_as_zero_even_where_there_is_none():
    assert any(map(math.isnan, readings(2 + 0j, dtype_named("float8_e8m0"))))
