"""The kernels give the right values, in every layout and however the work is split."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sim_harness import BF16, CODES, S, T, in_child, simulated, zeros

from opconform.simulator import dtypes, tiling


def run(cann, *call):
    outcome = cann.call(*call)
    assert outcome.status == 0, outcome.message


def laid_out(values, rng):
    """The values as a view with permuted axes, gaps and an offset, in a storage of other bytes."""
    strides, size = [0] * values.ndim, int(rng.integers(1, 3))
    for axis in rng.permutation(values.ndim):
        strides[axis], size = size, size * max(values.shape[axis], 1) + int(rng.integers(2))
    tensor = T(np.full(size + 3, 99).astype(values.dtype), values.shape, tuple(strides), int(rng.integers(3)))
    tensor.values[...] = values
    return tensor


def check(cann, op, arguments, expected, rng):
    """`out` gets the expected bits, and the rest of its storage stays."""
    out = laid_out(np.zeros_like(expected), rng)
    whole = T(out.storage, out.shape, out.strides, out.offset)
    whole.values[...] = expected
    run(cann, op, *arguments, out)
    assert out.storage.tobytes() == whole.storage.tobytes(), (op, arguments)
    assert set(out.around) == {0xA5}


@simulated()
def test_known_answers(cann):
    run(cann, "ReplicationPad1d", T(np.float32([[0, 1, 2]])), [2, 2], out := zeros(1, 7))
    assert out.values.tolist() == [[0, 0, 0, 1, 2, 2, 2]]
    run(cann, "ConstantPadNd", T(np.float32([[1, 2], [3, 4]])), [-1, 1, 1, 0], S(7), out := zeros(3, 2))
    assert out.values.tolist() == [[7, 7], [2, 7], [4, 7]]
    run(cann, "InplaceFillScalar", out := T(np.zeros(6, BF16), (2,), (2,), 1), S(1.5))
    assert out.storage.tolist() == [0, 1.5, 0, 1.5, 0, 0]
    x = [T(np.float16([-2048])), zeros(0, dtype="f2"), T(np.float16(1))]
    outs = [zeros(2, dtype="f2"), zeros(0, dtype="f2"), zeros(dtype="f2")]
    run(cann, "ForeachAddScalarList", x, [S(2048.5, "f4"), S(1.0), S(2)], outs)
    assert [out.values.tolist() for out in outs] == [[0.5, 0], [], 3]
    run(cann, "ForeachAddScalarList", [out := T(np.int32([2**24, 2**31 - 1]))], [S(1)], [out])
    assert out.values.tolist() == [2**24 + 1, -(2**31)]
    for dtype in ("f2", BF16, "f4", "f8"):
        x, bound = T(np.array([np.nan, 1, -np.inf, 5], dtype)), T(np.array([1, np.nan, 0, 3], dtype))
        run(cann, "InplaceClampMaxTensor", x, bound)
        np.testing.assert_array_equal(x.values.astype("f8"), [np.nan, np.nan, -np.inf, 3])
    # A rank-0 bound counts in full, and the operands are cast before they are compared.
    run(cann, "ClampMaxTensor", T(np.int32([2049, 1])), T(np.float16(4000)), out := zeros(2))
    assert out.values.tolist() == [2048, 1]
    run(cann, "InplaceCopy", out := T(np.zeros(4, "i2"), (2, 2), (1, 2)), T(np.float32([1.9, -2.9])))
    assert out.storage.tolist() == [1, 1, -2, -2]
    run(cann, "Adds", T(np.int32([1, 2])), S(0.25), S(2), out := zeros(2))
    assert out.values.tolist() == [1.5, 2.5]
    run(cann, "InplaceAdds", out := T(np.int64([2**60])), S(1), S(1))
    assert out.values.tolist() == [2**60 + 1]

    for value, dtype, expected in [
        (S(1e-8, "f4"), "?", False),
        (S(1e-8), "?", True),
        (S(np.nan), "?", False),
        (S(2 + 0j), "f8", 0),
        (S(2**53 + 1), "i8", 2**53 + 1),
        (S(1.5, "f8", code=0), "f4", 0),  # a double's bytes, labelled float32
    ]:
        run(cann, "InplaceFillScalar", out := T(np.ones(1, dtype)), value)
        assert out.values[0] == expected


@pytest.mark.parametrize("faults", [(), ("nan-payload",)], ids=["in runs", "tile by tile"])
def test_random_calls_agree_with_numpy(faults):
    def trial(cann, rng, dtype, longest):
        def data(*shape):
            return rng.integers(1, 100, shape).astype(dtype)

        x = data(*rng.integers(1, 4, rng.integers(1, 3)), rng.integers(3, longest))
        left, right = (int(pad) for pad in rng.integers(-1, longest, 2))
        expected = x[..., np.clip(np.arange(x.shape[-1] + left + right) - left, 0, x.shape[-1] - 1)]
        check(cann, "ReplicationPad1d", [laid_out(x, rng), [left, right]], expected, rng)

        x = data(*rng.integers(3, 5, rng.integers(0, 3)), rng.integers(3, longest))
        pairs = rng.integers(-1, 3, (x.ndim, 2))
        expected = np.pad(x, np.maximum(pairs, 0), constant_values=7)
        expected = expected[tuple(slice(int(a < 0), -1 if b < 0 else None) for a, b in pairs)]
        check(cann, "ConstantPadNd", [laid_out(x, rng), pairs[::-1].ravel().tolist(), S(7)], expected, rng)

        if dtype.kind in "ifV":
            x, bound = data(3, 1, rng.integers(1, longest)), data(2, 1)
            check(cann, "ClampMaxTensor", [laid_out(x, rng), laid_out(bound, rng)], np.where(x < bound, x, bound), rng)

    def trials(cann):
        rng = np.random.default_rng(0)
        for dtype in CODES:
            for longest in (5, 9, 40, 700):
                trial(cann, rng, dtype, longest)
        trial(cann, rng, np.dtype("f4"), 300_000)

    in_child(trials, "950", faults=faults)


@simulated()
def test_every_16_bit_float(cann):
    """These take shortcuts: a minimum on the bits, and a table of sums."""
    rng = np.random.default_rng(0)
    for dtype in (np.dtype("f2"), BF16):
        x, y = (rng.permutation(3 * 2**16).astype("u2").view(dtype) for _ in range(2))
        run(cann, "ClampMaxTensor", T(x), T(y), smaller := T(x))
        run(cann, "ForeachAddScalarList", [T(x)], [S(0.3, "f4")], [total := T(x)])
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(smaller.values.astype("f4"), np.minimum(x.astype("f4"), y.astype("f4")))
            expected = (x.astype("f4") + np.float32(0.3)).astype(dtype)
            np.testing.assert_array_equal(total.values.astype("f4"), expected.astype("f4"))
        run(cann, "ClampMaxTensor", T(np.array(-2, dtype)), T(np.array(-3, dtype)), out := zeros(dtype=dtype))
        assert out.values == -3


@simulated(soc="950")
def test_narrow_floats(cann):
    for code, expected in [(34, 0x0C), (35, 0x3E), (36, 0x3C)]:
        run(cann, "ConstantPadNd", T(np.uint8([9]), code=code), [1, 0], S(1.5), out := zeros(2, dtype="u1", code=code))
        assert out.storage.tolist() == [expected, 9]
    for code, expected in [(40, 0x33), (41, 0x66)]:
        x = T(np.uint8([0x21, 0x43]), (2, 2), storage_shape=(4,), code=code)
        out = T(np.zeros(4, "u1"), (2, 4), storage_shape=(8,), code=code)
        run(cann, "ConstantPadNd", x, [2, 0], S(1.5), out)
        assert out.storage.tolist() == [expected, 0x21, expected, 0x43]


def test_hifloat8_has_its_published_range_and_round_trips():
    codes = np.arange(256, dtype=np.uint8)
    values = dtypes.decode(codes, dtypes.HIFLOAT8)
    positive = values[np.isfinite(values) & (values > 0)]
    assert (positive.min(), positive.max(), len(set(positive))) == (2.0**-22, 2.0**15, 126)
    assert dtypes.cast(values, dtypes.HIFLOAT8).tolist() == codes.tolist()


@simulated(soc="910")
def test_old_products_saturate(cann):
    run(cann, "ClampMaxTensor", T(np.float32([1e6, -np.inf, 2])), T(np.float32(1e9)), out := zeros(3, dtype="f2"))
    assert out.values.tolist() == [65504, -65504, 2]
    assert cann.rt.aclrtSetDeviceSatMode(1) == 207000


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(1, 5), max_size=4), st.data())
def test_boxes_cover_a_range_in_order(shape, data):
    size = math.prod(shape)
    start = data.draw(st.integers(0, size))
    stop = data.draw(st.integers(start, size))
    numbers = np.arange(size).reshape(shape)
    assert [n for box in tiling.boxes(shape, start, stop) for n in numbers[box].flat] == list(range(start, stop))
