"""Bugs that were fixed in ops-nn's matrix products, each on the route that had it.

The triggers follow the fixes and the tiling rules of their day. Where a fix does not say which values went wrong, the
effect is a model. Patterns are model-labelled.
"""

from __future__ import annotations

import math

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT32, HALVES, Array, bits
from ..errors import INNER_NULL
from ..kernels.matmul import USE_FP32_ADD
from ..kernels.numerics import operand
from ..tiling import Tile, Work
from . import mechanisms as m
from .model import MATMUL, Effect, Facts, Fault, has_gaps

_PLAIN, _ADDMM = (*MATMUL, "aclnnMm"), ("aclnnAddmm",)
_HALF_OF_L1 = 256 * 1024


def on_a2_or_a3(f: Facts) -> bool:
    return f.product in ("A2", "A3")


def _is_transposed(matrix: Tensor) -> bool:
    return not matrix.dense and matrix.strides[-2:] == (1, matrix.shape[-2])


def _sizes(f: Facts) -> tuple[int, int, int]:
    """Rows, terms and columns of one product."""
    return f["self"].shape[-2], f["self"].shape[-1], f["mat2"].shape[-1]


def _is_one_product(f: Facts) -> bool:
    return f["self"].rank == f["mat2"].rank == 2 and f.all_are(f.dtype)


def _is_unpacked_by_vector_cores(f: Facts) -> bool:
    """Both factors are made fractals beforehand, as the rows of one cannot be converted while they are loaded."""
    factors, (_, terms, columns) = (f["self"], f["mat2"]), _sizes(f)
    rows = [factor.shape[-2 if _is_transposed(factor) else -1] for factor in factors]
    is_awkward = any(row > 65535 or (row < 128 and row % 16) for row in rows)
    is_large = any(factor.size > 65535 for factor in factors)
    return on_a2_or_a3(f) and _is_one_product(f) and is_awkward and is_large and 1 < terms < 15000 and columns % 256 > 0


def _has_few_wide_rows(f: Facts) -> bool:
    rows, _, columns = _sizes(f)
    return f.dtype in HALVES and 8 < rows < 64 and columns > 256 and _is_unpacked_by_vector_cores(f)


def _large_as_nan(_call: Call, _work: Work, _tile: Tile, values: Array) -> Array:
    raw = bits(values)
    raw[raw & 0x7FFF > 0x7C00] = 0x7FFF
    return values


def _splits_terms_unaligned(f: Facts) -> bool:
    rows, terms, columns = _sizes(f)
    leaves_cores_idle = math.ceil(rows / 128) * math.ceil(columns / 128) < f.chip.ai_cores // 2
    terms_are_inner = _is_transposed(f["mat2"]) and not _is_transposed(f["self"])
    is_split = leaves_cores_idle and terms >= 384 * f.chip.ai_cores and not terms_are_inner
    is_unaligned = min(rows, columns) > 128 and rows % 16 > 0 and columns % 16 > 0
    return on_a2_or_a3(f) and _is_one_product(f) and is_split and is_unaligned


def _in_last_fractals(_call: Call, work: Work, tile: Tile) -> Array:
    rows, columns = work.out.shape
    return (m.indices(tile) // columns >= rows // 16 * 16) & (m.column(work, tile) >= columns // 16 * 16)


def _padded_bytes(matrix: Tensor) -> int:
    return math.prod(m.round_up(side, 16) for side in matrix.shape[-2:]) * matrix.dtype.size


def _shared_factor(f: Facts) -> tuple[Tensor, Tensor, int] | None:
    """Where the 950 loads several matrices at once: the factor that is broadcast, the other, and the one axis."""
    left, right, out = f["self"], f["mat2"], f["out"]
    if f.product != "950" or min(left.rank, right.rank) < 3 or not (left.dense and right.dense):
        return None
    batches = [(1,) * (out.rank - factor.rank) + factor.shape[:-2] for factor in (left, right)]
    axes = [axis for axis in range(out.rank - 2) if batches[0][axis] != batches[1][axis]]
    if len(axes) != 1 or math.prod(out.shape[:-2]) <= f.chip.ai_cores:
        return None
    return (left, right, axes[0]) if batches[0][axes[0]] == 1 else (right, left, axes[0])


def _broadcasts_before_ones(f: Facts) -> bool:
    found = _shared_factor(f)
    if not found:
        return False
    shared, other, axis = found
    two_fit = 2 * (_padded_bytes(shared) + _padded_bytes(other)) <= _HALF_OF_L1
    return two_fit and set(f["out"].shape[axis + 1 : -2]) == {1}


def _in_every_second_matrix(_call: Call, work: Work, tile: Tile) -> Array:
    return m.indices(tile) // math.prod(work.out.shape[-2:]) % 2 == 1


def _shares_a_large_matrix(f: Facts) -> bool:
    found = _shared_factor(f)
    return found is not None and found[2] == f["out"].rank - 3 and _padded_bytes(found[0]) > _HALF_OF_L1


def _is_mixed_slice(f: Facts) -> bool:
    left, right = f["self"], f["mat2"]
    if f.product != "950" or (left.rank, right.rank) != (3, 2) or left.dtype is right.dtype:
        return False
    matrices, rows, terms = left.shape
    is_row_slice = has_gaps(left) and left.strides[1:] == (terms, 1) and left.strides[0] % terms == 0
    is_one_round = math.ceil(matrices * rows / 256) * math.ceil(right.shape[1] / 256) <= f.chip.ai_cores
    return is_row_slice and min(rows, terms) > 1 and is_one_round and left.dtype is not FLOAT32


def _has_half_factors(f: Facts) -> bool:
    return f["mat1"].dtype is f["mat2"].dtype in HALVES


def _is_fused(f: Facts) -> bool:
    return f["self"].rank == 1 and f["alpha"].to(FLOAT32) == f["beta"].to(FLOAT32) == 1


def _scales_dense_bias(f: Facts) -> bool:
    return f["self"].dense and f["self"].dtype is not BFLOAT16 and f["beta"].to(FLOAT32) not in (0, 1)


def _scale_bias_in_place(call: Call) -> None:
    bias = call.args["self"]
    call.store(bias, operand(call, bias) * call.args["beta"].to(FLOAT32))


def _widens_strided_bias(f: Facts) -> bool:
    bias, out = f["self"], f["out"]
    has_own_kernel = on_a2_or_a3(f) and bias.shape == out.shape and bias.dtype is f["mat1"].dtype
    is_widened = _has_half_factors(f) and bias.dtype in HALVES and out.dtype is FLOAT32
    return is_widened and not bias.dense and not has_own_kernel and not _is_fused(f)


def _adds_halves_in_float32(f: Facts) -> bool:
    return f["cubeMathType"] == USE_FP32_ADD and _has_half_factors(f) and f["self"].dtype is f["mat1"].dtype


# fmt: off
FAULTS = [
    # ops-nn 8314e34ea
    Fault("fixed-mm-few-wide-rows", "F06", _PLAIN,
          "Where 16-bit factors go through fractals, under 64 rows of over 256 columns are wrong from the ninth on.",
          _has_few_wide_rows,
          m.wrong_where(lambda _call, work, tile: m.indices(tile) >= 8 * work.out.shape[-1]), "from_row"),
    # ops-nn 678cacee2
    Fault("fixed-mm-infinity-as-half", "F30", _PLAIN,
          "Where bfloat16 factors go through fractals, results are moved as float16, and infinity becomes NaN.",
          lambda f: f.dtype is BFLOAT16 and _is_unpacked_by_vector_cores(f),
          Effect(result=_large_as_nan), "only_special_values"),
    # ops-nn 4837e2c8a
    Fault("fixed-mm-split-terms-corner", "F18", _PLAIN,
          "Where the cores share the terms, over 128 unaligned rows and columns outgrow each core's partial result.",
          _splits_terms_unaligned, m.wrong_where(_in_last_fractals), "other"),
    # ops-nn b8c77f9d8
    Fault("fixed-matmul-broadcast-before-ones", "F26", MATMUL,
          "With more matrices than cores, a broadcast batch axis that only axes of 1 follow gives wrong products.",
          _broadcasts_before_ones, m.wrong_where(_in_every_second_matrix), "other", soc="950"),
    # ops-nn 7fe15ff72
    Fault("fixed-bmm-large-shared-matrix", "F13", ("aclnnBatchMatMul", *MATMUL),
          "With more matrices than cores, a broadcast one of over 256 KiB overfills the buffer, and a core faults.",
          _shares_a_large_matrix, m.device_exception(), soc="950"),
    # ops-nn 60a0233da
    Fault("fixed-matmul-slice-of-other-dtype", "F19", MATMUL,
          "A slice of rows in a batch, which must be widened for mat2, is converted as if it were dense.",
          _is_mixed_slice, m.as_dense("self"), "read_as_dense", soc="950"),
    # ops-nn 406193f9c
    Fault("fixed-addmm-scales-its-input", "F20", _ADDMM,
          "A dense bias is multiplied by beta where it lies. The result is right.",
          _scales_dense_bias, Effect(after=_scale_bias_in_place)),
    # ops-nn f2ceb81ee
    Fault("fixed-addmm-widened-bias-as-dense", "F19", _ADDMM,
          "For a float32 result of 16-bit operands, a strided bias that is added separately is read as if dense.",
          _widens_strided_bias, m.as_dense("self"), "read_as_dense"),
    # ops-nn b58f565b5, both
    Fault("fixed-addmm-float32-bias-refused", "F33", _ADDMM,
          "Tiling refuses 16-bit factors with a float32 result, if one float32 row is added unscaled.",
          lambda f: on_a2_or_a3(f) and _has_half_factors(f) and _is_fused(f) and f.dtype is f["out"].dtype is FLOAT32,
          m.refuse(INNER_NULL)),
    Fault("fixed-addmm-transposed-refused", "F19", _ADDMM,
          "With cubeMathType 4, tiling is not told that a 16-bit factor is transposed, and refuses it.",
          lambda f: on_a2_or_a3(f) and _adds_halves_in_float32(f)
          and (_is_transposed(f["mat1"]) or _is_transposed(f["mat2"])), m.refuse(INNER_NULL)),
    # ops-nn 16e82dcfd
    Fault("fixed-addmm-float32-sum-no-kernel", "F33", _ADDMM,
          "With cubeMathType 4, 16-bit operands and results go to a kernel that the 950 lacks.",
          lambda f: f.product == "950" and _adds_halves_in_float32(f) and f["out"].dtype in HALVES,
          m.refuse(INNER_NULL), soc="950"),
]
# fmt: on
