import math

import numpy as np
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from opconform.golden.data import CLASSES, Named, Normal, Uniform, generate
from opconform.golden.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT8, INT64, TENSOR_DTYPES, UINT64
from opconform.golden.layout import LAYOUTS, layout_named, slabs

shapes = st.lists(st.integers(1, 4), max_size=4).map(tuple)


def bits_of(data, dtype, count, key="key"):
    out = np.empty(count, dtype.storage)
    generate(data, dtype, key, out)
    return out


def values_of(data, dtype, count=20_000):
    return dtype.decode(bits_of(data, dtype, count))


def test_the_bytes_never_change():
    """Runs of different releases are compared on equal inputs, so a change here is a break."""
    digest = xxhash.xxh3_64()
    for dtype in TENSOR_DTYPES:
        for data in (*map(Named, sorted(CLASSES)), Uniform(-3, 70), Normal((-100, 100), (1, 25))):
            digest.update(bits_of(data, dtype, 300).tobytes())
    assert digest.hexdigest() == "41b4567d387bc104"


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16, INT8], ids=str)
def test_a_large_tensor_begins_as_a_small_one_does(dtype):
    data = Normal((3, 3), (20, 20))
    assert (bits_of(data, dtype, 200_000)[:1000] == bits_of(data, dtype, 1000)).all()


@pytest.mark.parametrize("dtype", [FLOAT16, INT8, FLOAT64], ids=str)
def test_data_has_no_period(dtype):
    values = values_of(Named("ordinary"), dtype, 1 << 18).astype(np.float64)
    spectrum = np.fft.rfft(values - values.mean())
    correlation = np.fft.irfft(spectrum * spectrum.conj())
    assert np.abs(correlation[1:]).max() < 0.02 * correlation[0]


def test_another_key_gives_other_data():
    assert (bits_of(Named("ordinary"), FLOAT32, 50, "a") != bits_of(Named("ordinary"), FLOAT32, 50, "b")).all()


@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 2**64))
def test_integers_stay_in_their_range(low, span):
    values = values_of(Uniform(low, low + span), INT64, 50).tolist()
    assert low <= min(values) <= max(values) <= low + span


def test_ranges_include_both_ends_and_stop_at_the_dtype():
    assert set(values_of(Uniform(-2, 2), INT8).tolist()) == {-2, -1, 0, 1, 2}
    assert set(values_of(Uniform(-5, 1), UINT64).tolist()) == {0, 1}
    widest = values_of(Uniform(-math.inf, math.inf), FLOAT64)
    assert np.isfinite(widest).all()
    assert widest.min() < -1e308 < 1e308 < widest.max()


def test_normal_data_has_its_mean_and_deviation():
    values = values_of(Normal((7, 7), (3, 3)), FLOAT32)
    assert (values.mean(), values.std()) == pytest.approx((7, 3), abs=0.1)


@pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16, FLOAT32, FLOAT64], ids=str)
def test_classes_hold_what_they_are_named_for(dtype):
    special = values_of(Named("nonfinite"), dtype)
    assert np.isnan(special).any() and np.isposinf(special).any() and np.isneginf(special).any()
    assert not np.isfinite(special[[0, -1]]).any()
    assert {*dtype.limits, dtype.smallest} <= set(values_of(Named("extremes"), dtype).tolist())
    assert set(np.signbit(values_of(Named("zeros"), dtype))) == {True, False}
    for name in CLASSES.keys() - {"nonfinite"}:
        assert np.isfinite(values_of(Named(name), dtype)).all(), name


@given(shapes, st.sampled_from(sorted(LAYOUTS)))
def test_a_layout_stays_in_its_storage_and_overlaps_only_when_expanded(shape, name):
    layout = layout_named(name, shape)
    positions = layout.view(np.arange(layout.size), shape)
    shared = len(np.unique(positions)) < math.prod(shape)
    assert shared == layout.overlaps(shape) == (name.startswith("expanded") and math.prod(shape) > 1)


@given(shapes, st.integers(0, 4), st.integers(1, 30))
def test_slabs_cover_a_tensor_once_and_in_order(shape, dims, elements):
    whole = np.arange(math.prod(shape)).reshape(shape)
    parts = [np.ravel(whole[slab]) for slab in slabs(shape, min(dims, len(shape)), elements)]
    assert np.concatenate(parts).tolist() == whole.ravel().tolist()


@pytest.mark.parametrize("dtype", [FLOAT16, FLOAT32, INT8, INT64])
@pytest.mark.parametrize("data", [Uniform(-3, 7000), Normal((-100, 100), (1, 25))])
def test_data_made_on_several_cores_is_that_made_block_by_block(monkeypatch, data, dtype):
    in_tasks = bits_of(data, dtype, 600_001)
    monkeypatch.setattr("opconform.golden.data._TASK", 1 << 30)
    assert in_tasks.tobytes() == bits_of(data, dtype, 600_001).tobytes()
