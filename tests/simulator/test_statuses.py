"""Phase 1 gives the statuses that CANN's own validation code gave."""

import numpy as np
import pytest
from sim_harness import BF16, CODES, S, T, in_child, simulated, zeros

OK, NULL, INVALID, TILING, NO_KERNEL, INNER = 0, 161001, 161002, 561002, 561003, 561103
ONE = S(1.0)


def replication(shape, padding, out=None, dtype="float32", **options):
    out = out or zeros(*shape[:-1], max(shape[-1] + sum(padding[:2]), 0), dtype=dtype, code=options.get("code"))
    return "ReplicationPad1d", T(np.zeros(shape, dtype), **options), padding, out


def constant(shape, pad, dtype="float32", out_dtype=None, value=ONE, **options):
    grown = list(shape)
    for axis in range(min(len(pad) // 2, len(shape))):
        grown[-1 - axis] += pad[2 * axis] + pad[2 * axis + 1]
    out = T(np.zeros(1, out_dtype or dtype), grown, **options)
    return "ConstantPadNd", zeros(*shape, dtype=dtype, **options), pad, value, out


def fill(*shape, dtype="float32", value=ONE):
    return "InplaceFillScalar", zeros(*shape, dtype=dtype), value


def clamp(x, bound, out, dtypes=("f4", "f4", "f4")):
    return "ClampMaxTensor", *(zeros(*shape, dtype=dtype) for shape, dtype in zip((x, bound, out), dtypes, strict=True))


def inplace(x, bound, dtypes=("f4", "f4")):
    return "InplaceClampMaxTensor", zeros(*x, dtype=dtypes[0]), zeros(*bound, dtype=dtypes[1])


def foreach(count=1, dtype="float32", scalars=None, out=None):
    x = [zeros(2, dtype=dtype) for _ in range(count)]
    return (
        "ForeachAddScalarList",
        x,
        scalars or [S(1 if dtype == "int32" else 1.0)] * count,
        out or [zeros(2, dtype=dtype) for _ in x],
    )


EVERYWHERE = [
    *((replication((2, 3, 10), pads), OK) for pads in ([2, 3], [-1, 2], [-2, -3], [-12, 5], [-5, -5])),
    *((replication((2, 3, 4), pads), OK) for pads in ([4, 4], [9, 0])),
    (replication((3, 10), [2, 3]), OK),
    (replication((3, 10), [-5, -5]), INVALID),
    (replication((0, 3, 10), [1, 1]), OK),
    *((replication(shape, [1, 1]), INVALID) for shape in ((10,), (1, 2, 3, 10), (3, 0, 10), (0, 10), (2, 3, 0))),
    (replication((2, 3, 10), [1, 1], zeros(2, 3, 12, dtype="f2")), INVALID),
    (replication((2, 3, 10), [1, 1], zeros(2, 3, 13)), INVALID),
    (replication((2, 3, 10), [1, 1, 1, 1]), INVALID),
    (replication((2, 3, 10), [1, 1], format=47), INVALID),
    (("ReplicationPad1d", None, [1, 1], zeros(2, 4)), NULL),
    (("ReplicationPad1d", zeros(2, 2), None, zeros(2, 4)), NULL),
    (replication((2, 3, 10), [1, 1], strides=(60, 20, 2), storage_shape=(120,)), OK),
    (replication((2, 3, 10), [1, 1], strides=(60, 20, 2)), INNER),
    (replication((2, 3, 10), [1, 1], strides=(30, 10, -1), offset=9), OK),
    (replication((2, 3, 10), [1, 1], storage_shape=(5,)), OK),
    *((constant((2, 3), pad), OK) for pad in ([1, 1], [], [-1, 0], [-1, -2], [-3, 0], [-3, 2])),
    *((constant((2, 3), pad), INVALID) for pad in ([1], [1, 1, 1], [1] * 6, [-3, 0, 1, 1], [-4, 2], [-2, -2])),
    *((constant(shape, pad), OK) for shape, pad in (((), []), ((2, 0), [1, 1]), ((0, 3), [1, 1]))),
    (constant((0, 3), [1, 1, 0, 0]), INVALID),
    (constant((1,) * 9, [1, 1]), INVALID),
    (constant((2, 3), [1, 1], out_dtype="f2"), INVALID),
    *((fill(*shape), OK) for shape in ((), (1,) * 8, (0, 3))),
    *((fill(*shape), INVALID) for shape in ((1,) * 9, (0,) * 9)),
    (fill(2, value=None), NULL),
    (clamp((2, 3), (3,), (2, 3)), OK),
    (clamp((3,), (2, 3), (2, 3)), OK),
    (clamp((2, 3), (4,), (2, 3)), INVALID),
    (clamp((2, 3), (3,), (3, 2)), INVALID),
    *((clamp((2,), (2,), (2,), kinds.split()), INVALID) for kinds in ("? ? ?", "? f4 f4", "f4 f4 i4", "i4 f4 i4")),
    *((clamp((2,), (2,), (2,), kinds.split()), OK) for kinds in ("f4 ? f4", "f4 f4 f2", "f8 f8 f4", "i8 i8 i1")),
    (clamp((2,), (2,), (2,), ("f2", "f4", "f2")), OK),
    (clamp((0, 3), (4,), (0, 3)), OK),
    (clamp((2, 3), (0,), (2, 3)), OK),
    (clamp((0, 3), (0, 3), (0, 3), ("f4", "f4", "i4")), OK),
    (clamp((1,) * 9, (1,), (1,) * 9), INVALID),
    (("ClampMaxTensor", zeros(2), None, zeros(2)), NULL),
    (inplace((2, 3), (3,)), OK),
    (inplace((3,), (2, 3)), INVALID),
    (inplace((2, 3), (4,)), INVALID),
    *((inplace((2,), (2,), kinds.split()), OK) for kinds in ("f2 f4", "i4 i8")),
    *((inplace((2,), (2,), kinds.split()), INVALID) for kinds in ("? ?", "i4 f4")),
]


def status(cann, call):
    outcome = cann.call(*call, launch=False)
    assert ("EZ1001" in outcome.message) == (outcome.plan in (NULL, INVALID))
    return outcome.plan


def refused(cann, make):
    return {str(dtype) for dtype in CODES if status(cann, make(dtype))}


@pytest.mark.parametrize(
    ("product", "release"),
    [("A2", "8.5"), ("A2", "9.0"), ("A3", "9.1"), ("910", "9.1"), ("310P", "8.5"), ("950", "8.5"), ("950", "9.0"),
     ("950", "9.1")],
)  # fmt: skip
def test_statuses_and_dtypes(product, release):
    wide = {"uint16", "uint32", "uint64"}
    old = {"bfloat16"} if product in ("910", "310P") else set()
    extended = product == "950" and release != "8.5"

    def check(cann):
        assert [(call, got) for call, expected in EVERYWHERE if (got := status(cann, call)) != expected] == []
        lacking = set() if extended else wide | {"bool"}
        assert refused(cann, lambda dtype: replication((1, 2), [1, 0], dtype=dtype)) == lacking
        assert refused(cann, lambda dtype: constant((2,), [1, 0], dtype)) == old
        assert refused(cann, lambda dtype: fill(2, dtype=dtype)) == old | wide
        lacking = set() if release == "9.1" and not old else old | wide
        assert refused(cann, lambda dtype: fill(2, dtype=dtype, value=S(1, dtype))) == lacking
        lacking = old | wide | {"bool", "complex64", "complex128"}
        assert refused(cann, lambda dtype: clamp((2,), (2,), (2,), [dtype] * 3)) == lacking
        assert refused(cann, lambda dtype: inplace((2,), (2,), [dtype] * 2)) == lacking
        offered = not old and (product != "950" or release == "9.1")
        assert status(cann, foreach()) == (OK if offered else NO_KERNEL)

        newest = extended and release == "9.1"
        assert (status(cann, constant((2,), [1, 0], "u1", value=S(0.0), code=35)) == OK) == extended
        assert (status(cann, constant((2,), [1, 0], "u1", value=S(-0.0), code=35)) == OK) == newest
        assert status(cann, constant((2,), [-1, 0], "u1", value=S(0.0), code=35)) == INVALID
        assert (status(cann, constant((2,), [2, 0], "u1", code=40)) == OK) == newest
        assert status(cann, constant((2,), [1, 0], "u1", code=40)) == (INNER if newest else INVALID)
        assert bool(cann.scalar(S(0, "u1", code=35))) == (release == "9.1")

    in_child(check, product, release)


@simulated()
def test_foreach_rules(cann):
    assert status(cann, foreach(50)) == OK
    assert status(cann, foreach(51)) == TILING
    assert status(cann, foreach(51, scalars=[ONE] * 50)) == TILING
    assert status(cann, foreach(2, scalars=[ONE])) == TILING
    assert status(cann, foreach(dtype="float64")) == INVALID
    assert status(cann, foreach(out=[zeros(2, dtype="f2")])) == INVALID
    assert status(cann, foreach(2, out=[zeros(2), zeros(2, dtype="f2")])) == TILING
    assert status(cann, foreach(out=[zeros(1)])) == TILING
    assert status(cann, foreach(out=[zeros(2, *[1] * 8)])) == TILING
    assert status(cann, foreach(out=[zeros(3)])) == OK
    assert status(cann, foreach(2, out=[zeros(0), zeros(2, 0)])) == OK
    assert status(cann, foreach(2, out=[zeros(0), zeros(2)])) == TILING
    assert status(cann, foreach(scalars=[S(1)])) == INVALID
    assert status(cann, foreach(2, out=[zeros(2), None])) == NULL


@simulated(soc="Kirin", cann="9.2.0-beta.1")
def test_later_release_on_kirin(cann):
    assert [status(cann, foreach(count)) for count in (256, 257)] == [OK, INVALID]
    assert status(cann, foreach(dtype=BF16)) == INVALID
    assert status(cann, fill(2)) == NO_KERNEL


@simulated(soc="310B")
def test_310b_offers_none_of_these(cann):
    assert {status(cann, call) for call, _ in EVERYWHERE} | {status(cann, foreach())} == {NULL, NO_KERNEL}
