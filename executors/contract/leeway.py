"""What a correct arithmetic kernel may do otherwise than its golden, and the sizes that its error scales with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...golden.conversion import can_cast
from ...golden.dtypes import FLOAT32, FLOAT64, INT8, UINT8, Array, DType
from ...golden.targets import Scope
from ...golden.tensors import torch
from .products import BEFORE_THE_950

# A formula that subtracts numbers near 1 errs by a few float32 steps of 1. That is the tight tier of this scale.
CANCELLATION = 2.0**-8
_WIDEST_RTOL = 2.0**-6


@dataclass(frozen=True)
class InexactNarrowing(Scope):
    """A conversion between integers that is right only for the values from `low` to `high`."""

    source: torch.dtype
    outputs: tuple[DType, ...]
    low: int
    high: int

    def is_inexact(self, values: torch.Tensor) -> torch.Tensor:
        return (values < self.low) | (values > self.high)


# Every output passes through aclnnCast. Its page gives the first, and its kernel takes the second through float16.
INEXACT_NARROWINGS = (
    InexactNarrowing(torch.int32, (INT8, UINT8), -2047, 1919, on=BEFORE_THE_950),
    InexactNarrowing(torch.int64, (UINT8,), -2048, 2048, on=("910",)),
)


def accumulator(dtype: DType) -> DType:
    """The float type in which kernels add up terms of `dtype`."""
    return FLOAT64 if dtype.part is FLOAT64 else FLOAT32


def always_fits(source: DType, target: DType) -> bool:
    """Whether every value has a settled conversion. Floats may round or overflow, but integers must not be cut."""
    is_narrower_integer = source.kind == target.kind == "int" and target.bits < source.bits
    return can_cast(source, target) and not is_narrower_integer


def sizes(tensor: torch.Tensor) -> torch.Tensor:
    """The magnitudes, in float64. Infinity and NaN count as 0, since they decide a result outright."""
    return (tensor.abs() if tensor.is_complex() else tensor).double().abs().nan_to_num_(0, 0, 0)


def norm(tensor: torch.Tensor, dims: Sequence[int], keep: bool = True) -> torch.Tensor:
    """The root of the sum of squares, which is how large a sum of terms with random signs is."""
    if not tensor.numel() or not tensor.dim():
        return sizes(tensor).sum(tuple(dims), keep)
    if tensor.is_floating_point():
        found = torch.linalg.vector_norm(tensor, 2, tuple(dims), keep)
        if bool(((found > 1e-15) & found.isfinite()).all()):
            return found
    magnitudes = sizes(tensor)
    largest = magnitudes.amax(tuple(dims), True)
    found = largest * torch.linalg.vector_norm((magnitudes / largest).nan_to_num_(0), 2, tuple(dims), True)
    return found if keep else found.squeeze(tuple(dims))


def sum_size(terms: torch.Tensor, dims: Sequence[int], keep: bool = True) -> torch.Tensor:
    """What the error of a sum scales with, whether its terms cancel or pile up."""
    return norm(terms, dims, keep).double() + sizes(terms.sum(tuple(dims), keep))


def sum_overflows(terms: torch.Tensor, dims: Sequence[int], keep: bool = True) -> torch.Tensor:
    """Whether some order of adding the terms comes near the end of float32. Give products in float64."""
    return sizes(terms).sum(tuple(dims), keep) > FLOAT32.limits[1] / 8


def root_mean_square(tensor: torch.Tensor, dims: Sequence[int]) -> torch.Tensor:
    found = norm(tensor, dims)
    return found * (found.numel() / max(tensor.numel(), 1)) ** 0.5


def full_scale(
    golden: torch.Tensor, own: torch.Tensor | None, accumulates: bool, underflows_in: DType | None
) -> torch.Tensor:
    """An accumulating operator's own scale replaces the usual one. An elementwise operator's can only raise it."""
    if not (golden.is_complex() or golden.is_floating_point()):
        golden = golden.double()
    if own is None:
        own = root_mean_square(golden, [-1]) if accumulates else torch.zeros(())
    magnitude = own.abs() if own.is_complex() else own
    # A scale that overflowed would allow anything.
    scale = magnitude.to(golden.real.dtype).abs().nan_to_num(0, 0, 0)
    if not accumulates:
        scale = scale.clamp(min=min(1.0, root_mean_square(golden.reshape(-1), [0]).item()))
    if golden.is_complex():
        scale = torch.maximum(scale, golden.abs().nan_to_num(0, 0, 0))
    if underflows_in is not None:
        # Each term may have lost up to the smallest normal number.
        scale = scale.clamp(min=accumulator(underflows_in).smallest_normal * 2**24)
    return scale.broadcast_to(golden.shape)


def flushed(tensor: torch.Tensor, dtype: DType | None = None) -> torch.Tensor:
    """Zero for what is subnormal in the tensor's own dtype, or for a result that may be computed so in `dtype`."""
    if not tensor.is_floating_point() or (dtype is not None and not dtype.is_inexact):
        return tensor
    limit = torch.finfo(tensor.dtype).tiny if dtype is None else dtype.part.smallest_normal * (1 + _WIDEST_RTOL)
    return torch.where(tensor.abs() < limit, tensor * 0, tensor)


def saturated(tensor: torch.Tensor) -> torch.Tensor:
    """What a device that saturates makes of an operand that overflowed when it was converted."""
    return tensor.nan_to_num() if tensor.is_floating_point() else tensor


def saturations(wrapped: torch.Tensor, real: torch.Tensor, output: DType) -> Iterator[torch.Tensor]:
    """An integer result that stops at the limits of its own dtype, of the output's, or of both."""
    # uint64 comes here only on its way to a float.
    if wrapped.dtype in (torch.uint64, torch.bool) or wrapped.is_floating_point():
        return
    own = torch.iinfo(wrapped.dtype)
    stopped = wrapped.masked_fill(real >= own.max, own.max).masked_fill(real <= own.min, own.min)
    yield stopped
    if output.kind == "int":
        low, high = max(output.limits[0], own.min), min(output.limits[1], own.max)
        yield from (result.clamp(low, high) for result in (wrapped, stopped))


def may_overflow(magnitude: Array, scale: Array | None, working: DType, output: DType) -> Array:
    """Results whose allowance reaches past the output's range, or that overflow on their way to a wider output."""
    with np.errstate(over="ignore"):
        limit = output.limits[1]
        if working.is_inexact and not working.is_minifloat and working.limits[1] < limit:
            reach = np.fmax(magnitude, 0 if scale is None else scale) * _WIDEST_RTOL
            return np.isfinite(magnitude) & (magnitude + reach > working.limits[1])
        if scale is None:
            return np.zeros(len(magnitude), bool)
        return (scale > magnitude) & (magnitude + scale * _WIDEST_RTOL > limit)


def awkward_complex(dtype: DType, *operands: Any) -> Any:
    """Where the textbook formulas for complex numbers overflow, underflow or meet infinity, and libraries differ."""
    mask = torch.tensor(False)
    if dtype.kind == "complex":
        low, high = 4 * dtype.part.smallest_normal**0.5, dtype.limits[1] ** 0.5 / 4
        for operand in operands:
            size = torch.as_tensor(operand, dtype=torch.complex128).abs()
            mask = mask | ~((size == 0) | ((size > low) & (size < high)))
    return mask
