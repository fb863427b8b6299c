"""Checks what an executor's functions return. Whatever is odd is an error, and never a verdict on the device."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...golden.dtypes import BOOL, DType
from ...golden.layout import Shape
from ...golden.tensors import torch

# Products and squares of numbers between these neither overflow nor vanish in float32.
_MODERATE = (2.0**-32, 2.0**32)


class GoldenError(Exception):
    """A function of the executor raised, or returned something other than the contract states.

    `role` is what messages call the function.
    """

    def __init__(self, role: str, deed: str) -> None:
        super().__init__(f"{role} {deed}")
        self.role = role


def called(role: str, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    try:
        return function(*args)
    except MemoryError:
        raise
    except Exception as error:
        if "DefaultCPUAllocator" in str(error):
            raise MemoryError from None
        raise GoldenError(role, f"raised {type(error).__name__}: {error}") from error


def results_of(role: str, function: Callable[..., Any], args: Sequence[Any], outputs: Sequence[str]) -> dict[str, Any]:
    """One result for each output, by its name."""
    results = called(role, function, args)
    if not isinstance(results, tuple | list):
        results = [results]
    if len(results) != len(outputs):
        raise GoldenError(role, f"returned {len(results)} results for {len(outputs)} outputs")
    return dict(zip(outputs, results, strict=True))


def plain_tensor(role: str, output: str, result: Any) -> torch.Tensor:
    if not isinstance(result, torch.Tensor):
        raise GoldenError(role, f"returned {type(result).__name__} for {output}, not a tensor")
    if result.device.type != "cpu":
        raise GoldenError(role, f"returned a tensor on {result.device} for {output}, not on the CPU")
    if result.layout is not torch.strided or result.is_nested or result.is_quantized:
        raise GoldenError(role, f"returned a sparse, nested or quantized tensor for {output}, not a dense one")
    return result.resolve_neg()


def check_shape(role: str, output: str, result: torch.Tensor, due: Shape) -> None:
    if result.shape != due:
        raise GoldenError(role, f"gave {output} the shape {list(result.shape)}, and the contract {list(due)}")


def check_kind(
    role: str, output: str, result: torch.Tensor, due: DType, operands: Sequence[DType], exact: bool
) -> None:
    """A result is converted to its output's dtype, which must not hide that it is another kind of number.

    `operands` begins with the lead's dtype.
    """
    if result.is_complex():
        suits = due.kind == "complex" or (due is BOOL and any(dtype.kind == "complex" for dtype in operands))
    elif result.is_floating_point():
        suits = due.is_inexact or any(dtype.is_inexact for dtype in operands) or bool((result.frac() == 0).all())
    else:
        suits = exact or result.dtype is torch.bool or not operands[0].is_inexact
    if not suits:
        raise GoldenError(role, f"returned {result.dtype} for {output}, which is {due}")


def _broadcast(role: str, output: str, result: Any, shape: Shape) -> torch.Tensor:
    if isinstance(result, int | float | complex | np.generic | np.ndarray):
        result = torch.as_tensor(result)
    tensor = plain_tensor(role, output, result)
    try:
        tensor.expand(shape)
    except RuntimeError:
        found = f"the shape {list(tensor.shape)}, which does not broadcast to its {list(shape)}"
        raise GoldenError(role, f"gave {output} {found}") from None
    return tensor


def checked_mask(role: str, output: str, result: Any, shape: Shape) -> torch.Tensor:
    mask = _broadcast(role, output, result, shape)
    if mask.dtype is not torch.bool:
        raise GoldenError(role, f"returned {mask.dtype} for {output}, not a mask of bool")
    return mask


def checked_number(role: str, result: Any) -> float:
    try:
        number = float(result)
    except (TypeError, ValueError, RuntimeError):
        number = math.nan
    if math.isnan(number):
        raise GoldenError(role, f"returned {result!r}, not one number")
    return number


def checked_scale(
    role: str, output: str, result: Any, golden: torch.Tensor, operands: Callable[[], list[Any]]
) -> torch.Tensor:
    """NaN and infinity are mistakes, unless the golden or extreme operands account for them."""
    scale = _broadcast(role, output, result, tuple(golden.shape))
    finite = scale.isfinite()
    if not finite.all() and (golden.isfinite() & ~finite).any() and _is_moderate(operands()):
        raise GoldenError(role, f"returned NaN or infinity for {output}, where the operands and the golden are finite")
    return scale


def _is_moderate(operand: Any) -> bool:
    if isinstance(operand, list):
        return all(map(_is_moderate, operand))
    if not isinstance(operand, torch.Tensor | int | float | complex):
        return True
    size = torch.as_tensor(operand, dtype=torch.complex128).abs()
    low, high = _MODERATE
    return bool(((size == 0) | ((size > low) & (size < high))).all())
