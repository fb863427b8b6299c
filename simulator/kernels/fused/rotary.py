"""Rotary position embedding. Each element meets its partner through a table of places and signs."""

from __future__ import annotations

import numpy as np

from ...arguments import Tensor
from ...call import Call
from ...dtypes import SINGLES, Array
from ...errors import INNER_NULL, INVALID_ARGUMENT
from ...hardware import BLOCK
from ...registry import Kernel, operator
from ...tiling import Box
from ..numerics import operand, step

HALF, INTERLEAVE, QUARTER, INTERLEAVE_HALF = range(4)
_INPUTS = "const aclTensor* x, const aclTensor* cos, const aclTensor* sin, int64_t mode"


def partners(size: int, mode: int) -> tuple[Array, Array, Array]:
    """For each element of a head: the place that the cosine takes, the one that the sine takes, and that one's sign."""
    places = np.arange(size)
    distance = {INTERLEAVE: 1, QUARTER: size // 4}.get(mode, size // 2)
    is_first = places // distance % 2 == 0
    others = np.where(is_first, places + distance, places - distance)
    if mode == INTERLEAVE_HALF:
        places = np.concatenate([places[::2], places[1::2]])
    return places, places[others], np.where(is_first, np.float32(-1), np.float32(1))


def _tile(call: Call, holds: object, rule: str) -> None:
    """A failure of tiling reaches the caller as a null result."""
    call.require(holds, rule, INNER_NULL)


def _check_layout_before_the_950(call: Call, x: Tensor, cos: Tensor, mode: int) -> None:
    *leading, size = x.shape
    shared = [axis for axis, length in enumerate(leading) if cos.shape[axis] != length]
    if mode == INTERLEAVE:
        _tile(call, sum(length > 1 for length in cos.shape[:-1]) <= 1, "cos must vary along one dimension only")
        return
    _tile(call, size <= 896, "a head must have at most 896 elements")
    _tile(call, shared != [0] or 1 in leading[1:] or x.rank == 3, "the layout is unknown")
    is_aligned = size // 2 * x.dtype.size % BLOCK == 0
    _tile(call, is_aligned or call.product != "310P", "each half of a head must be whole blocks")
    if x.rank == 4 and shared[:2] == [0, 1] and cos.shape[2] > 1:
        heads, positions = leading[0] * leading[1], leading[2]
        is_quick = heads <= 8 * positions if is_aligned else size >= 80 or 2 * heads <= -(-positions // call.chip.cores)
        _tile(call, is_quick, "there are too many heads for so few positions")


def _plan(call: Call, x: Tensor, cos: Tensor, sin: Tensor, mode: int, rotate: Tensor | None, out: Tensor) -> Kernel:
    if not out.size:
        return None
    is_alike = all(tensor.dtype is x.dtype for tensor in call.tensors)
    status = INVALID_ARGUMENT if call.product == "950" else INNER_NULL
    call.require(is_alike and x.dtype in call.native(SINGLES), "the tensors must have one supported dtype", status)
    _tile(call, x.rank == 4 or (x.rank == 3 and call.release >= (9, 0)), "x must have rank 3 or 4")
    _tile(call, cos.shape == sin.shape and cos.rank == x.rank, "cos and sin must have one shape, of the rank of x")
    size = x.shape[-1]
    fits = cos.shape[-1] == size and all(own in (1, due) for own, due in zip(cos.shape, x.shape, strict=True))
    _tile(call, fits and out.shape == x.shape, "the shapes must agree")
    _tile(call, size % (4 if mode == QUARTER else 2) == 0, "a head must be whole pairs")
    if call.product == "950":
        _tile(call, HALF <= mode <= INTERLEAVE_HALF and size <= 1024, "the mode or the head size is not supported")
    else:
        _check_layout_before_the_950(call, x, cos, mode)
        mode = INTERLEAVE if mode == INTERLEAVE else HALF

    def kernel() -> None:
        heads = call.load(x)
        cosines, sines = (np.broadcast_to(operand(call, angles), x.shape) for angles in (cos, sin))
        places, others, signs = step(call, "partners", partners)(size, mode)
        multiply = step(call, "multiply", np.multiply)
        matrix = operand(call, rotate) if rotate else None

        def fill(box: Box, part: Array) -> None:
            rows, columns = heads[box[:-2]].astype(np.float32), box[-2]
            turned = rows[..., others[columns]] * signs[columns] if matrix is None else rows @ matrix[:, columns]
            total = multiply(rows[..., places[columns]], cosines[box]) + multiply(turned, sines[box])
            part[...] = call.cast(total, out.dtype)

        call.tiled(out, fill)

    return kernel


@operator(
    f"aclnnRotaryPositionEmbedding({_INPUTS}, aclTensor* out)", products=("950", "A3", "A2", "310P"), library="nn"
)
def rotary(call: Call, x: Tensor, cos: Tensor, sin: Tensor, mode: int, out: Tensor) -> Kernel:
    return _plan(call, x, cos, sin, mode, None, out)


@operator(
    f"aclnnRotaryPositionEmbeddingV2({_INPUTS}, const aclTensor* rotate?, aclTensor* out)",
    products=("950", "A3", "A2"),
    library="nn",
)
def rotary_v2(call: Call, x: Tensor, cos: Tensor, sin: Tensor, mode: int, rotate: Tensor | None, out: Tensor) -> Kernel:
    if rotate:
        call.require(call.product != "950", "this product takes no matrix")
        _tile(call, rotate.shape == x.shape[-1:] * 2, "the matrix must be square, of the size of a head")
    return _plan(call, x, cos, sin, mode, rotate, out)
