"""Dropout, and samples from rows of weights. The numbers are NumPy's Philox, and so not those of any NPU."""

from __future__ import annotations

import math

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import FLOAT32, FLOATS, INT64, SINGLES, UINT8, Array, DType, cast
from ..errors import INNER_NULL
from ..registry import Kernel, operator
from .binary import require_cast
from .numerics import operand, step

_MOST_CATEGORIES = 1 << 24


def uniform(seed: int, offset: int, count: int) -> Array:
    """In [0, 1). A step of the offset skips one counter, which gives four numbers."""
    generator = np.random.Philox(key=seed % 2**64, counter=offset % 2**64)
    return (generator.random_raw(count) >> 40).astype(np.float32) * np.float32(2.0**-24)


def _mask_size(count: int) -> int:
    return (count + 127) // 128 * 16


@operator("aclnnDropoutDoMask(const aclTensor* self, const aclTensor* mask, double prob, aclTensor* out)")
def dropout_do_mask(call: Call, self: Tensor, mask: Tensor, prob: float, out: Tensor) -> Kernel:
    if not self.size or not mask.size:
        return None
    require_cast(call, self.dtype, out)
    call.require_dtype(self, call.native(SINGLES))
    call.require_dtype(mask, {UINT8})
    call.require(not (prob < 0 or prob > 1), "prob must lie between 0 and 1")
    call.require_rank(self)
    call.require_shape(out, self.shape)
    call.require(mask.size >= _mask_size(self.size), "the mask is too small")

    def kernel() -> None:
        if prob in (0, 1):
            call.store(out, np.float32(0) if prob else call.load(self))
            return
        packed = call.load(mask).reshape(-1, 1)
        kept = (packed >> step(call, "places", np.arange)(8).astype(np.uint8) & 1).reshape(-1)[: self.size]
        scale = 1 / cast(cast(np.float32(1 - prob), self.dtype), FLOAT32)
        call.store(out, call.cast(np.where(kept.reshape(self.shape), operand(call, self) * scale, 0), self.dtype))

    return kernel


@operator(
    "aclnnDropoutGenMaskV2(const aclIntArray* shape, double prob, int64_t seed, int64_t offset, "
    "aclDataType probDataType, aclTensor* out)",
    header="aclnn_dropout_gen_mask.h",
)
def dropout_gen_mask_v2(
    call: Call, shape: list[int], prob: float, seed: int, offset: int, dtype: DType, out: Tensor
) -> Kernel:
    call.require_dtype(out, {UINT8})
    call.require(not (prob < 0 or prob > 1), "prob must lie between 0 and 1")
    call.require(out.size == _mask_size(math.prod(shape)), "out must have a bit for each element, in whole blocks")
    if not out.size:
        return None
    if call.product in ("A2", "A3") and 0 < prob < 1:
        call.require(dtype in SINGLES, "probDataType must be a float", INNER_NULL)
        prob = float(cast(np.float32(prob), dtype))

    def kernel() -> None:
        kept = step(call, "uniform", uniform)(seed, offset, 8 * out.size) >= prob
        call.store(out, np.packbits(kept, bitorder="little"))

    return kernel


@operator(
    "aclnnMultinomial(const aclTensor* self, int64_t numsamples, bool replacement, int64_t seed, int64_t offset, "
    "aclTensor* out)"
)
def multinomial(call: Call, self: Tensor, count: int, replacement: bool, seed: int, offset: int, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(FLOATS))
    call.require_dtype(out, {INT64})
    call.require(self.rank in (1, 2), "the rank of self must be 1 or 2")
    call.require_shape(out, (*self.shape[:-1], count))
    call.require(count > 0, "numsamples must be positive")
    call.require(replacement or count <= self.shape[-1], "numsamples must not exceed the categories")
    call.require(self.shape[-1] <= _MOST_CATEGORIES, "there are too many categories")

    def by_race() -> None:
        """Each category takes an exponential time, shorter for more weight, and the first ones win."""
        numbers = step(call, "uniform", uniform)(seed, offset, self.size).reshape(self.shape)
        speeds = operand(call, self) / (np.float32(1e-7) - np.log1p(-numbers))
        call.store(out, speeds.argmax(-1) if count == 1 else np.argsort(-speeds)[..., :count])

    def by_running_sum() -> None:
        """All the rows share their numbers."""
        numbers = step(call, "uniform", uniform)(seed, offset, count).astype(np.float64)
        sums = np.cumsum(operand(call, self).reshape(-1, self.shape[-1]), -1, np.float64)
        call.store(out, [np.searchsorted(row, numbers * row[-1], "right") for row in sums])

    if not self.size:
        return None
    return by_running_sum if replacement and count > 1 else by_race
