"""Which calls QuantMatmulV5 and QuantMatmulWeightNz take. Their other schemes have rules that are not stated here."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import (
    BEFORE_THE_950,
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    INT4,
    INT8,
    INT32,
    PRODUCTS,
    UINT64,
    Call,
    DType,
    Rule,
    Shape,
    Tensor,
    dtype_named,
)
from .dequantising import ENCODED, is_one_block_wide, is_transposed, starts_oddly, unpacked_shape

E4M3, E5M2, E8M0, E2M1 = map(dtype_named, ("float8_e4m3fn", "float8_e5m2", "float8_e8m0", "float4_e2m1"))
# 16 bits for each of m, n and k.
MX_GROUPS = 1 << 32 | 1 << 16 | 32
_A2, _950, _310P = ("A2", "A3"), ("950",), ("310P",)
_NOT_ON_A2 = tuple(product for product in PRODUCTS if product not in _A2)
_INTEGER = ("A8W8", "A4W4")
_NIBBLE_GROUP, _LONGEST_NIBBLE_SUM = 256, 29576


def scheme(c: Call) -> str | None:
    """None for one that is not judged. Integer factors that make no scheme count as A8W8, whose rules they break."""
    left, right = c.x1.dtype, c.x2.dtype
    if left.is_minifloat:
        are_alike = left is right is E2M1 or {left, right} <= {E4M3, E5M2}
        return "MX" if are_alike and c.dtypes("x1Scale", "x2Scale") == [E8M0, E8M0] else None
    if (left, right) == (INT8, INT32):
        return "A8W4"
    if c.dtypes("x1Scale", "x2Scale") == [FLOAT32, FLOAT32] and min(c.x1Scale.rank, c.x2Scale.rank) > 1:
        return None  # scales by block, or by group with offsets
    return "A4W4" if {left, right} <= {INT4, INT32} else "A8W8"


def _matrices(tensor: Tensor, is_flagged: bool) -> Shape:
    *batch, rows, columns = unpacked_shape(tensor)
    return (*batch, columns, rows) if is_flagged else (*batch, rows, columns)


def depth(c: Call) -> int:
    return _matrices(c.x1, c.transposeX1)[-1]


def output_shape(c: Call) -> Shape:
    left, right = _matrices(c.x1, c.transposeX1), _matrices(c.x2, c.transposeX2)
    return (*np.broadcast_shapes(left[:-2], right[:-2]), left[-2], right[-1])


def _is_given(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.size > 0


def _lies_transposed(tensor: Tensor, is_flagged: bool) -> bool:
    return is_flagged != is_transposed(tensor)


class _Row(NamedTuple):
    """Of the pages' tables of dtypes."""

    schemes: Collection[str]
    by_token: bool
    scales: Collection[DType]
    out: DType
    biases: Collection[DType]
    on: Collection[str] = _A2 + _950

    def lists(self, c: Call) -> bool:
        token_scales = [E8M0 if scheme(c) == "MX" else FLOAT32] if self.by_token else []
        offsets = [FLOAT32] if self.out is INT8 else []
        return (
            scheme(c) in self.schemes
            and (scheme(c) != "A8W8" or c.x1.dtype is c.x2.dtype)
            and (c.dtypes("x1Scale"), c.out.dtype) == (token_scales, self.out)
            and c.x2Scale.dtype in self.scales
            and set(c.dtypes("bias")) <= set(self.biases)
            and set(c.dtypes("x2Offset")) <= set(offsets)
        )


_SINGLES = (FLOAT32, BFLOAT16)
_ROWS = [
    _Row(["A8W8"], False, ENCODED, FLOAT16, [INT32], PRODUCTS),
    _Row(["A8W8"], False, ENCODED, INT8, [INT32], PRODUCTS),
    _Row(["A8W8"], False, ENCODED, BFLOAT16, [INT32], _950),
    _Row(["A8W8"], False, _SINGLES, BFLOAT16, [INT32, *_SINGLES]),
    _Row(["A8W8"], False, _SINGLES, INT32, [INT32]),
    _Row(["A8W8"], True, [FLOAT32], FLOAT16, [INT32], PRODUCTS),
    _Row(["A4W4"], False, ENCODED, FLOAT16, [INT32]),
    _Row(_INTEGER, True, _SINGLES, BFLOAT16, [INT32, *_SINGLES]),
    _Row(_INTEGER, True, [FLOAT32], FLOAT16, [INT32, FLOAT16, FLOAT32]),
    *(_Row(["A8W4"], True, ENCODED, out, [], _A2) for out in (FLOAT16, BFLOAT16)),
    *(_Row(["MX"], True, [E8M0], out, [FLOAT32], _950) for out in (FLOAT16, BFLOAT16, FLOAT32)),
]


def _unlisted_on(products: tuple[str, ...]) -> Rule:
    rows = [row for row in _ROWS if products[0] in row.on]
    return Rule("listed dtypes", lambda c: not any(row.lists(c) for row in rows), "unsettled", on=products)


def _scale_misfits_output(c: Call) -> bool:
    """Without a scale for each token, these results leave the cube by a unit that takes only encoded scales."""
    return c.x1Scale is None and c.out.dtype in (FLOAT16, INT8) and c.x2Scale.dtype not in ENCODED


def _has_wrong_vectors(c: Call) -> bool:
    *batch, m, n = output_shape(c)
    biases = [(n,), (*batch, 1, n)] if len(batch) == 1 and scheme(c) != "A4W4" else [(n,)]
    due = {"bias": biases}
    if scheme(c) != "MX":
        due |= {"x1Scale": [(m,)], "x2Scale": [(n,), (1,)], "x2Offset": [(n,), (1,)]}
    return any(tensor.shape not in shapes for name, shapes in due.items() for tensor in c.members(name))


def _has_spare_dimension(c: Call) -> bool:
    """The source lets a result of [m, n] go to [m, 1, n]."""
    return c.out.rank == 3 and (c.out.shape[0], c.out.shape[2]) == output_shape(c) and c.out.shape[1] == 1


def _breaks_int4(c: Call) -> bool:
    is_odd = depth(c) % 2 or (not _lies_transposed(c.x2, c.transposeX2) and output_shape(c)[-1] % 2)
    return bool(is_odd) or _lies_transposed(c.x1, c.transposeX1) or c.x2.rank > 2


def _breaks_a8w4(c: Call) -> bool:
    if c.x1.rank > 2 or c.x2.rank > 2 or c.transposeX1 or c.transposeX2 or not c.x2.is_contiguous:
        return True
    (m, n), k = output_shape(c), depth(c)
    by_channel = ((m,), (n,), 0, 0)
    by_group = ((m, 1), (k // _NIBBLE_GROUP, n), _NIBBLE_GROUP, 0)
    found = (c.x1Scale.shape, c.x2Scale.shape, c.groupSize, k % (c.groupSize or 2))
    has_correction = c.yOffset is not None and (c.yOffset.dtype, c.yOffset.shape) == (FLOAT32, (n,))
    is_dense = not is_transposed(c.x1) and all(t.is_contiguous for t in c.members("x2Scale", "yOffset"))
    return found not in (by_channel, by_group) or k >= _LONGEST_NIBBLE_SUM or not (has_correction and is_dense)


def _lies_as(scale: Tensor, factor: Tensor) -> bool:
    if is_transposed(factor):
        return scale.placement.strides == (2, 2 * scale.shape[0], 1)
    return factor.is_contiguous and scale.is_contiguous


def _breaks_mx(c: Call) -> bool:
    (m, n), k = output_shape(c)[-2:], depth(c)
    pairs = -(-k // 64)
    due = ((pairs, m, 2) if c.transposeX1 else (m, pairs, 2), (n, pairs, 2) if c.transposeX2 else (pairs, n, 2))
    if (c.x1Scale.shape, c.x2Scale.shape) != due or not (_lies_as(c.x1Scale, c.x1) and _lies_as(c.x2Scale, c.x2)):
        return True
    is_split = c.x1.dtype is E2M1 and (
        k <= 2 or c.x1.shape[-1] % 2 or c.x2.shape[-2 if is_transposed(c.x2) else -1] % 2
    )
    return bool(is_split) or c.groupSize not in (MX_GROUPS, 32 if k % 64 else 0, 32)


def _is_strided(c: Call) -> bool:
    factors = [tensor for tensor in (c.x1, c.x2) if not is_transposed(tensor)]
    return not all(tensor.is_contiguous for tensor in (*factors, *c.members("x2Offset", "bias", "out")))


def _is_one_strip(weight: Tensor) -> bool:
    """Then its rows lie as its fractals would. CANN's own cases pass such weights, with the tag ND."""
    return (
        weight.layout == "contiguous" and weight.dtype is INT8 and weight.shape[-1] == 32 and not weight.shape[-2] % 16
    )


def _is_mislaid(weight: Tensor) -> bool:
    if not weight.in_fractals:
        return weight.format == "FRACTAL_NZ"
    return weight.format != "FRACTAL_NZ" or not is_one_block_wide(weight) or 1 in unpacked_shape(weight)[-2:]


def _misses_the_310p_route(c: Call) -> bool:
    is_by_tensor = c.x1Scale is not None and c.x2Scale.size == 1
    has_batches = c.x2.rank > 2 or c.x1.rank > 3
    is_usual = _lies_transposed(c.x2, c.transposeX2) and not _lies_transposed(c.x1, c.transposeX1)
    return is_by_tensor or has_batches or not is_usual


def _has_other_tag(c: Call) -> bool:
    plain = [tensor for tensor in c.members("x1", "x2", "x1Scale", "x2Scale", "bias", "out") if not tensor.in_fractals]
    return any(tensor.format not in ("ND", "NCL", "NCHW", "NCDHW") for tensor in plain)


def _of(schemes: Collection[str], *rules: Rule) -> list[Rule]:
    def limited(broken: Callable[[Call], Any] | None) -> Callable[[Call], Any]:
        assert broken is not None
        return lambda c: scheme(c) in schemes and broken(c)

    return [replace(rule, broken=limited(rule.broken)) for rule in rules]


def _is_empty(c: Call) -> bool:
    return 0 in (c.x1.size, c.x2.size)


_ALL = (*_INTEGER, "A8W4", "MX")
_SHARED = [
    # An empty result returns early on the 950, and a weight's rank is read from its storage.
    Rule("rank", status=None),
    Rule("a matrix of weights", lambda c: c.x2.rank < 2, "unsettled"),
    Rule("format", _has_other_tag, "unsettled"),
    Rule("not empty", _is_empty, on=BEFORE_THE_950),
    Rule("not empty", _is_empty, "unsettled", on=_950),
    Rule("no x1Offset", lambda c: _is_given(c.x1Offset), status=None),
    Rule("no yOffset", lambda c: _is_given(c.yOffset) and scheme(c) != "A8W4", status=None),
    Rule("no MX for HiFloat8", lambda c: c.x1.dtype.name == "hifloat8" and c.x2Scale.dtype is E8M0, "unsettled"),
    Rule("packed from the start", lambda c: starts_oddly(c.x1) or starts_oddly(c.x2), "unsettled"),
    *_of(
        _ALL,
        *map(_unlisted_on, (_A2, _950, tuple(product for product in _NOT_ON_A2 if product != "950"))),
        Rule("inner sizes", lambda c: depth(c) != _matrices(c.x2, c.transposeX2)[-2]),
        Rule("whole fractals", lambda c: _is_mislaid(c.x2), "unsettled"),
        Rule("a spare dimension", _has_spare_dimension, "unsettled"),
        Rule("contiguous or transposed", _is_strided, "disputed"),
        Rule("short rows", lambda c: max(*unpacked_shape(c.x1)[-2:], *unpacked_shape(c.x2)[-2:]) > 65535, "disputed"),
    ),
    *_of((*_INTEGER, "MX"), Rule("shapes of the scales and the bias", _has_wrong_vectors)),
    *_of(
        _INTEGER,
        Rule("the 310P's route", _misses_the_310p_route, "disputed", on=_310P),
        Rule("no groups", lambda c: c.groupSize != 0, "unsettled"),
    ),
    *_of(["A8W8"], Rule("an encoded scale", _scale_misfits_output)),
    *_of(["A4W4"], Rule("int4 in whole bytes", _breaks_int4)),
    *_of(
        ["A8W4"],
        Rule("the shapes of A8W4", _breaks_a8w4, "unsettled"),
        Rule("A8W4 by group", lambda c: c.x2Scale.rank == 1, "disputed", until=(9, 0)),
    ),
    *_of(["MX"], Rule("the shapes of MX", _breaks_mx, "unsettled")),
    *_of((*_INTEGER, "A8W4"), Rule("no float16 scale", lambda c: c.x2Scale.dtype is FLOAT16, status=None)),
]

V5_RULES = [
    *_SHARED,
    Rule("null", status=None),
    Rule("plain weights", lambda c: c.x2.in_fractals, "unsettled", on=_950),
    # The source takes a square matrix in fractals for one that is not transposed.
    Rule("upright fractals", lambda c: c.x2.in_fractals and not c.x2.is_contiguous, "unsettled"),
    Rule("fractals of int8", lambda c: c.x2.in_fractals and c.x2.dtype is not INT8, "unsettled"),
    Rule("the 310P's scheme", lambda c: c.x1Scale is None or not c.x2.in_fractals, "disputed", on=_310P),
    Rule("int4 as int4", lambda c: INT32 in (c.x1.dtype, c.x2.dtype), "disputed", on=_950),
]

NZ_RULES = [
    *_SHARED,
    Rule("null", status=None),
    Rule("scales by channel", lambda c: scheme(c) is None and not c.x1.dtype.is_minifloat, "unsettled"),
    # Off the 950, the source reads any storage of the right size as fractals.
    Rule("weights in fractals", lambda c: c.x2.format != "FRACTAL_NZ" and not _is_one_strip(c.x2), "unsettled"),
    Rule("weights tagged FRACTAL_NZ", lambda c: c.x2.format != "FRACTAL_NZ", "disputed"),
    Rule("upright fractals", lambda c: not c.x2.is_contiguous, "disputed", on=BEFORE_THE_950),
    *_of(_INTEGER, Rule("dense scales", lambda c: not all(t.is_contiguous for t in c.members("x1Scale", "x2Scale")),
                        "disputed")),
    *_of(["A4W4"], Rule("int8 factors", lambda c: True, "disputed")),
    *_of(["A8W4"], Rule("A8W4 by channel", lambda c: c.groupSize or c.x2Scale.dtype is not UINT64, "unsettled")),
    *_of(["MX"], Rule("MX in fractals", lambda c: c.x2.dtype is E5M2 or _lies_transposed(c.x1, c.transposeX1),
                      "unsettled")),
]  # fmt: skip
