"""Replication and constant padding."""

from __future__ import annotations

from ..arguments import FORMAT_ND, Scalar, Tensor
from ..call import Call
from ..dtypes import BASE, BOOL, COMPLEX, FP4, FP8, WIDE_UNSIGNED, Array, bits
from ..errors import INNER_NULL
from ..registry import Kernel, operator
from ..tiling import Box


def _interior(part: slice, before: int, length: int) -> tuple[slice, slice]:
    """Where the input lies within a slice of a padded axis, and which slice of the input that is."""
    first = min(max(before, part.start), part.stop)
    stop = max(min(before + length, part.stop), first)
    source = max(first - before, 0)
    return slice(first - part.start, stop - part.start), slice(source, source + stop - first)


@operator("aclnnReplicationPad1d(const aclTensor* self, const aclIntArray* padding, aclTensor* out)")
def replication_pad1d(call: Call, self: Tensor, padding: list[int], out: Tensor) -> Kernel:
    supported = BASE | COMPLEX
    if call.product == "950" and call.release >= (9, 0):
        supported |= {BOOL} | WIDE_UNSIGNED | FP8
    call.require_dtype(self, supported)
    call.require(out.dtype is self.dtype, "self and out must have the same dtype")
    call.require(out.format == self.format, "self and out must have the same format")
    call.require(self.rank in (2, 3), "self must have rank 2 or 3")
    call.require(len(padding) == 2, "padding must have two entries")
    left, right, width = padding[0], padding[1], self.shape[-1]
    call.require_shape(out, (*self.shape[:-1], width + left + right))
    if not self.size or not out.size:
        call.require(self.rank == 3 and all(self.shape[1:]), "only the batch dimension may be empty")
        return None

    def kernel() -> None:
        source = bits(call.load(self))

        def fill(box: Box, part: Array) -> None:
            rows, target = source[box[:-2]], bits(part)
            inside, columns = _interior(box[-2], left, width)
            target[..., : inside.start] = rows[..., :1]
            target[..., inside] = rows[..., columns]
            target[..., inside.stop :] = rows[..., -1:]

        call.tiled(out, fill)

    return kernel


@operator("aclnnConstantPadNd(const aclTensor* self, const aclIntArray* pad, const aclScalar* value, aclTensor* out)")
def constant_pad_nd(call: Call, self: Tensor, pad: list[int], value: Scalar, out: Tensor) -> Kernel:
    supported = call.native(BASE | COMPLEX | WIDE_UNSIGNED | {BOOL})
    if call.product == "950":
        supported |= (FP8 if call.release >= (9, 0) else set()) | (FP4 if call.release >= (9, 1) else set())
    call.require_dtype(self, supported)
    call.require(out.dtype is self.dtype, "self and out must have the same dtype")
    call.require(self.format in (FORMAT_ND, out.format), "self and out must have the same format")
    call.require_rank(self, out)
    call.require(len(pad) % 2 == 0, "pad must have an even length")
    call.require(len(pad) // 2 <= self.rank, "pad must not have more pairs than self has dimensions")
    given = list(zip(pad[::2], pad[1::2], strict=False))[: self.rank][::-1]
    pairs = [(0, 0)] * (self.rank - len(given)) + given
    shape = [length + sum(pair) for length, pair in zip(self.shape, pairs, strict=True)]
    fits = all(length + min(pair) >= 0 for length, pair in zip(self.shape, pairs, strict=True))
    call.require(fits, "a crop must not be larger than its dimension")
    call.require_shape(out, shape)
    emptied = 0 in shape[self.rank - len(given) :]
    call.require(not emptied or max(pad) <= 0, "a padded dimension must not end up empty while a pad is positive")
    if self.dtype in FP8 | FP4:
        call.require(min(pad, default=0) >= 0, "8-bit and 4-bit floats cannot be cropped")
        call.require(call.release >= (9, 1) or not any(value.raw), "8-bit floats can be padded only with zero bits")
    if not out.size:
        return None
    if self.dtype in FP4 and any(pad):
        even = not any(count % 2 for count in (self.shape[-1], *pairs[-1]))
        call.require(even, "tiling failed: the last axis of 4-bit floats, and its pads, must be even", INNER_NULL)

    def kernel() -> None:
        source, filler = bits(call.load(self)), bits(value.to(self.dtype))

        def fill(box: Box, part: Array) -> None:
            axes = [_interior(box[axis], pairs[axis][0], length) for axis, length in enumerate(self.shape)]
            inside: Box = (*(slices[0] for slices in axes), ...)
            taken: Box = (*(slices[1] for slices in axes), ...)
            target, interior = bits(part), source[taken]
            if interior.size < target.size:
                target[...] = filler
            target[inside] = interior

        call.tiled(out, fill)

    return kernel
