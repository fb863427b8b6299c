"""For each fault, calls on which it shows. The last call of each sequence is the one that is compared."""

import math

import numpy as np
from sim_harness import BF16, S, T

NAN, INF = float("nan"), float("inf")


def data(dtype, *shape, **options):
    values = np.random.default_rng(shape).uniform(1, 100, shape)
    return T(values.astype(dtype), **options)


def given(dtype, *values):
    return T(np.array(values, dtype))


def view(dtype, shape, strides=None, offset=0):
    storage = data(dtype, 3 * math.prod(shape) + 64).storage
    return T(storage, shape, strides, offset)


def blank(x, shape=None):
    return T(np.full(x.shape if shape is None else shape, 111).astype(x.storage.dtype), format=x.format, code=x.code)


def replicate(x, left=1, right=1, out=None):
    return "ReplicationPad1d", x, [left, right], out or blank(x, (*x.shape[:-1], x.shape[-1] + left + right))


def pad(x, left=1, right=1, value=7, out=None):
    value = value if value is None or isinstance(value, S) else S(value)
    return "ConstantPadNd", x, [left, right], value, out or blank(x, (*x.shape[:-1], x.shape[-1] + left + right))


def fill(x, value=0, dtype=None):
    return "InplaceFillScalar", x, S(value, dtype)


def add(*x, scalar=3, out=None):
    number = int if x[0].storage.dtype.kind == "i" else float
    scalars = [S(number(scalar + index)) for index in range(len(x))]
    return "ForeachAddScalarList", list(x), scalars, out or [blank(each) for each in x]


def clamp(x, bound, out=None):
    return "ClampMaxTensor", x, bound, out or blank(x, np.broadcast_shapes(x.shape, bound.shape))


def inplace(x, bound):
    return "InplaceClampMaxTensor", x, bound


def many(dtype, count):
    return [data(dtype, 2) for _ in range(count)]


def full(dtype, size, value=50):
    return T(np.full(size, value, dtype))


WITNESSES = {
    "fill-short-store": lambda: [fill(view("i1", (5,)))],
    "pad-repeat-store": lambda: [pad(data("f2", 140))],
    "foreach-minimum-store": lambda: [add(data(BF16, 3))],
    "clamp-store-before": lambda: [clamp(data("f4", 4), data("f4", 1), view("f4", (4,), offset=3))],
    "replication-border-overread": lambda: [replicate(data("f4", 2, 3))],
    "replication-tile-overread": lambda: [replicate(data("f2", 400, 3))],
    "clamp-filler-lanes": lambda: [clamp(data("f2", 130), data("f2", 1))],
    "tail-unwritten": lambda: [replicate(data("f4", 1, 7))],
    "fill-exact-repeats": lambda: [fill(data("i4", 128))],
    "foreach-exact-tiles": lambda: [add(data("f4", 24576))],
    "replication-empty-tail": lambda: [replicate(data(BF16, 1, 126))],
    "replication-row-pitch": lambda: [replicate(data("f2", 2, 17))],
    "pad-row-tail": lambda: [pad(data("i1", 2, 300))],
    "inplace-clamp-row-pitch": lambda: [inplace(data(BF16, 2, 5), data(BF16, 5))],
    "foreach-repeat-wrap": lambda: [add(data("f4", 700_000))],
    "clamp-second-batch": lambda: [clamp(data("i4", 700_000), given("i4", 90))],
    "clamp-offset-in-bytes": lambda: [clamp(data("i8", 600), given("i8", 90))],
    "pad-local-offset": lambda: [pad(data("f4", 1_000_000))],
    "replication-left-off-by-one": lambda: [replicate(data("i4", 1, 600))],
    "foreach-widened-tile": lambda: [add(data(BF16, 400_000))],
    "replication-long-row": lambda: [replicate(data("f8", 1, 13_000))],
    "inplace-clamp-cast-buffer": lambda: [inplace(data("f8", 130_000), data("f4", 1))],
    "fill-remainder-lost": lambda: [fill(data("i2", 41_001))],
    "inplace-clamp-core-gap": lambda: [inplace(data("f2", 2001), given("f2", 0))],
    "foreach-surplus-core": lambda: [add(x := data("f4", 600), out=[x])],
    "pad-64-cores": lambda: [pad(data("f4", 40_000))],
    "fill-40-cores": lambda: [fill(data("f2", 50_000))],
    "replication-shared-block": lambda: [replicate(data("i1", 9, 999))],
    "foreach-stepped-back-block": lambda: [add(data("f4", 69))],
    "replication-16-bit-rows": lambda: [replicate(data("i1", 65_540, 1))],
    "clamp-negative-gap": lambda: [clamp(view("f2", (2, 3), (0, 1)), data("f2", 1))],
    "fill-negative-gap": lambda: [fill(view("i8", (2, 3), (1, 2)))],
    "pad-missing-barrier": lambda: [pad(data("f4", 241, 15))],
    "foreach-buffer-reuse": lambda: [add(data("f2", 2_000_000))],
    "inplace-clamp-barrier-hang": lambda: [inplace(data(BF16, 50_000), data(BF16, 1))],
    "pad-atomic-left-on": lambda: [pad(data("f4", 4), -1), pad(data("f4", 4))],
    "inplace-clamp-event-leak": lambda: [inplace(data("i4", 2), data("i4", 1)) for _ in range(49)],
    "fill-cache-scalar-type": lambda: [fill(data("f4", 2), 1.0, "f4"), fill(data("f4", 2), 0x3F800000, "i4")],
    "foreach-cache-scalars": lambda: [add(data("i4", 2)), add(data("i4", 2), scalar=4)],
    "replication-cache-padding": lambda: [replicate(data("f4", 1, 4), 2, 0), replicate(data("f4", 1, 4), 0, 2)],
    "clamp-cache-strides": lambda: [clamp(full("f4", (2, 2), 200), view("f4", (2, 2), s)) for s in ((2, 1), (1, 2))],
    "pad-workspace-overrun": lambda: [pad(view("i8", (3,), (2,)))],
    "foreach-workspace-table": lambda: [add(*many("f4", 17))],
    "inplace-clamp-no-workspace": lambda: [inplace(data("f4", 3), data("f2", 1))],
    "replication-stale-workspace": lambda: [replicate(view("i4", (1, 3), (6, 2)))],
    "segfault": lambda: [fill(data("f4", 1013))],
    "abort": lambda: [fill(data("f4", 1019))],
    "hang": lambda: [fill(data("f4", 1021))],
    "device-exception": lambda: [fill(data("f4", 1031))],
    "launch-error": lambda: [fill(data("f4", 1033))],
    "replication-transposed-input": lambda: [replicate(view("f2", (2, 3), (1, 2)))],
    "clamp-gapped-bound": lambda: [clamp(full("i4", 4, 200), view("i4", (4,), (2,)))],
    "foreach-later-member-strides": lambda: [add(data("f4", 2), view("f4", (3,), (2,)))],
    "pad-expanded-input": lambda: [pad(view("f4", (2, 3), (0, 1)), -1)],
    "inplace-clamp-bound-offset": lambda: [inplace(full("f4", 4, 200), view("f4", (4,), offset=1))],
    "fill-over-gaps": lambda: [fill(view("i1", (3,), (2,)))],
    "inplace-clamp-no-copy-back": lambda: [inplace(view("f8", (3,), (2,)), given("f8", 0))],
    "pad-output-offset": lambda: [pad(data("f4", 3), 0, 0, out=view("f4", (3,), offset=2))],
    "replication-transposed-output": lambda: [replicate(data("f4", 1, 2, 2), out=view("f4", (1, 2, 4), (8, 1, 2)))],
    "foreach-slice-refused": lambda: [add(view("f2", (3,)))],
    "fill-whole-storage": lambda: [fill(view("f4", (3,), offset=1))],
    "pad-empty-input": lambda: [pad(data("i4", 2, 0))],
    "fill-zero-cores": lambda: [fill(data("f4", 2, 0))],
    "foreach-empty-member": lambda: [add(data("f4", 0), data("f4", 2))],
    "replication-empty-batch": lambda: [replicate(data("f2", 0, 2, 3))],
    "fill-rank-0": lambda: [fill(data("u1"))],
    "clamp-one-element": lambda: [clamp(given("f8", 1), given("f8", NAN))],
    "foreach-rank-0-member": lambda: [add(data("i4"))],
    "inplace-clamp-one-bound": lambda: [inplace(data("i4", 3), data("i8"))],
    "foreach-past-limit": lambda: [add(*many("f4", 51))],
    "foreach-second-batch-scalars": lambda: [add(*many("f4", 33))],
    "foreach-full-table": lambda: [add(*many(BF16, 50))],
    "pad-crop-wrong-end": lambda: [pad(data("f2", 5), -1, 2)],
    "pad-crop-everything": lambda: [pad(data("f4", 3), -3, 2)],
    "replication-wide-border": lambda: [replicate(data("f4", 1, 8000), 0, 7201)],
    "clamp-shape-from-self": lambda: [clamp(given("f4", 5), given("f4", 1, 9))],
    "clamp-both-broadcast": lambda: [clamp(data("i4", 2, 1), data("i4", 3))],
    "inplace-clamp-inner-broadcast": lambda: [inplace(full("f4", (2, 3), 200), data("f4", 2, 1))],
    "pad-private-format": lambda: [pad(data("f2", 32, 32, format=29), 1, 0)],
    "pad-high-rank-complex": lambda: [pad(data("c8", *[1] * 8))],
    "clamp-bound-overwritten": lambda: [clamp(given(BF16, 1), given(BF16, 2))],
    "fill-int64-through-double": lambda: [fill(data("i8", 2), 2**53 + 1)],
    "pad-int32-through-float": lambda: [pad(data("i4", 2), value=2**24 + 1)],
    "foreach-int32-through-float": lambda: [add(given("i4", 2**24))],
    "inplace-clamp-int64-through-double": lambda: [inplace(given("i8", 2**53 + 1, 0), given("i8", 2**60))],
    "fill-bfloat16-truncated": lambda: [fill(data(BF16, 2), 0.1)],
    "fill-double-through-float": lambda: [fill(data("f8", 2), 0.1)],
    "foreach-scalar-through-half": lambda: [add(data("f4", 2), scalar=0.1)],
    "pad-scalar-low-half": lambda: [pad(data("f2", 2), value=S(1.5, "f4"))],
    "pad-imaginary-dropped": lambda: [pad(data("c8", 2), value=1 + 2j)],
    "inplace-clamp-bound-narrowed": lambda: [inplace(data("i4", 2), given("i8", 2**32))],
    "clamp-nan-input-lost": lambda: [clamp(given("f2", NAN), given("f2", 1))],
    "inplace-clamp-nan-bound-lost": lambda: [inplace(given(BF16, 1), given(BF16, NAN))],
    "clamp-lowest-bound": lambda: [clamp(given("f4", -INF), given("f4", 1))],
    "foreach-infinity-to-nan": lambda: [add(given(BF16, INF))],
    "fill-negative-zero": lambda: [fill(data("f2", 2), -0.0)],
    "replication-negative-zero": lambda: [replicate(given(BF16, [-0.0, 1]))],
    "pad-subnormals-flushed": lambda: [pad(given("f4", 1e-40))],
    "clamp-by-arithmetic": lambda: [clamp(given("f4", 1e9), given("f4", 1))],
    "foreach-sum-through-bfloat16": lambda: [add(*many("f4", 2))],
    "replication-double-through-float": lambda: [replicate(data("f8", 1, 2))],
    "dropped-dtype": lambda: [pad(data("i2", 2))],
    "pad-bfloat16-crop": lambda: [pad(data(BF16, 2), -1, 0)],
    "fill-uint32-no-kernel": lambda: [fill(data("u4", 2), 1, "u4")],
    "replication-complex128-no-kernel": lambda: [replicate(data("c16", 1, 2))],
    "clamp-bool-bound-no-kernel": lambda: [clamp(data("i1", 2), data("?", 2))],
    "pad-hifloat8-no-kernel": lambda: [pad(data("u1", 2, code=34))],
    "pad-null-value": lambda: [pad(data("f4", 2), value=None)],
    "clamp-null-status": lambda: [("ClampMaxTensor", data("f4", 2), data("f4", 2), None)],
    "foreach-null-scalars": lambda: [("ForeachAddScalarList", many("f4", 1), None, many("f4", 1))],
    "replication-shape-unchecked": lambda: [replicate(data("f4", 1, 2), out=data("f4", 1, 5))],
    "fill-rank-9": lambda: [fill(data("f4", *[1] * 9))],
    "pad-odd-length": lambda: [("ConstantPadNd", data("f4", 2), [1], S(0), data("f4", 3))],
    "inplace-clamp-larger-bound": lambda: [inplace(data("f4", 3), data("f4", 2, 3))],
    "foreach-small-output": lambda: [add(data("f4", 3), out=[data("f4", 2)])],
    "block-stores": lambda: [fill(data("f4", 3))],
    "nan-payload": lambda: [fill(data("f2", 3), NAN)],
    "zero-tie": lambda: [clamp(given("f4", 0.0, -0.0, 0.0, -0.0), given("f4", -0.0, 0.0, 0.0, -0.0))],
    "half-scalar": lambda: [add(given("f2", -2048), scalar=2048.5)],
    "large-workspace": lambda: [fill(data("f4", 3))],
    "saturation": lambda: [add(given("f2", 6e4), scalar=6e4)],
    "drift": lambda: [add(data("f4", 9))],
    "coarser": lambda: [add(data("f4", 9))],
}
