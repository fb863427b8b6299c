"""Runs torch code so that it gives the same bits on every machine.

IEEE 754 fixes the result of +, -, *, / and the square root. It does not fix exp or log, and torch's order of summing
follows the CPU and the threads. So those are replaced here, and a function that is not known to be exact is refused.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .dtypes import Array
from .tensors import torch

Dims = int | Sequence[int] | None

# The first part of log 2 is so short that its product with any exponent is exact.
_LN2_HIGH, _LN2_LOW = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_BEYOND_EXP = 800.0

_ARITHMETIC = "add radd iadd sub rsub isub mul rmul imul div rdiv idiv truediv rtruediv itruediv neg reciprocal square"
_CHOICES = "abs sign floor ceil round trunc clamp clamp_min clamp_max relu threshold where masked_fill nan_to_num"
_EXTREMES = "max min amax amin maximum minimum sort max_pool1d max_pool2d max_pool3d max_pool2d_with_indices"
_MOVES = """get getitem setitem reshape reshape_as view view_as flatten unflatten squeeze unsqueeze expand expand_as
    broadcast_to permute transpose t movedim contiguous clone detach narrow select gather index_select take_along_dim
    cat stack repeat repeat_interleave flip roll unfold pad tril triu to double float half bfloat16"""
_CONSTANTS = "tensor as_tensor zeros ones full zeros_like ones_like full_like new_zeros new_ones new_full"
_EXACT = frozenset(f"{_ARITHMETIC} {_CHOICES} {_EXTREMES} {_MOVES} {_CONSTANTS}".split())


def _series(x: Array, coefficients: Sequence[float]) -> Array:
    total = np.zeros_like(x)
    for coefficient in reversed(coefficients):
        total *= x
        total += coefficient
    return total


def _small_expm1(x: Array) -> Array:
    return x * _series(x, [1 / math.factorial(n) for n in range(1, 15)])


def _exp(x: Array) -> Array:
    x = np.clip(x, -_BEYOND_EXP, _BEYOND_EXP)
    twos = np.rint(np.nan_to_num(x) / _LN2_HIGH)
    return np.ldexp(1 + _small_expm1(x - twos * _LN2_HIGH - twos * _LN2_LOW), twos.astype(np.int32))


def _expm1(x: Array) -> Array:
    return np.where(np.abs(x) < 0.35, _small_expm1(x), _exp(x) - 1)


def _log(x: Array) -> Array:
    fraction, twos = np.frexp(x)
    is_low = fraction < math.sqrt(0.5)
    fraction = np.where(is_low, 2 * fraction, fraction)
    twos = np.where(is_low, twos - 1, twos)
    ratio = (fraction - 1) / (fraction + 1)
    of_fraction = 2 * ratio * _series(ratio * ratio, [1 / n for n in range(1, 23, 2)])
    # The logarithm of 0, of infinity and of what is negative is the same in every library.
    return np.where((x > 0) & np.isfinite(x), twos * _LN2_HIGH + (of_fraction + twos * _LN2_LOW), np.log(x))


def _tanh(x: Array) -> Array:
    shrunk = _expm1(-2 * np.abs(x))
    return np.copysign(shrunk / (shrunk + 2), x)


def _axes(x: Array, dim: Dims) -> list[int]:
    if not x.ndim:
        return []
    named = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return sorted(axis % x.ndim for axis in named)


def _sum(x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    """Halves are added until one element is left."""
    axes = _axes(x, dim)
    for axis in axes:
        terms = np.moveaxis(x, axis, 0)
        while len(terms) > 1:
            half = len(terms) // 2
            terms = np.concatenate([terms[:half] + terms[half : 2 * half], terms[2 * half :]])
        x = np.expand_dims(terms.sum(0), axis)
    return x if keepdim else x.squeeze(tuple(axes))


def _count(x: Array, dim: Dims) -> int:
    return math.prod(x.shape[axis] for axis in _axes(x, dim))


def _mean(x: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    return _sum(x, dim, keepdim) / _count(x, dim)


def _var(x: Array, dim: Dims = None, unbiased: bool = True, keepdim: bool = False, correction: int = 1) -> Array:
    centred = x - _mean(x, dim, keepdim=True)
    return _sum(centred * centred, dim, keepdim) / max(_count(x, dim) - (correction if unbiased else 0), 0)


def _below_largest(x: Array, dim: int) -> Array:
    return x - x.max(tuple(_axes(x, dim)), keepdims=True, initial=-np.inf)


def _softmax(x: Array, dim: int, **unused: Any) -> Array:
    powers = _exp(_below_largest(x, dim))
    return powers / _sum(powers, dim, keepdim=True)


def _log_softmax(x: Array, dim: int, **unused: Any) -> Array:
    shifted = _below_largest(x, dim)
    return shifted - _log(_sum(_exp(shifted), dim, keepdim=True))


def _on_a_grid(x: Array, axis: int, bits: int) -> tuple[Array, Array]:
    """Whole numbers of at most `bits` bits, and the power of two that each line along `axis` is counted in."""
    twos = np.frexp(np.nan_to_num(np.abs(x), posinf=0).max(axis, keepdims=True, initial=0))[1] - bits
    return np.rint(np.ldexp(x, -twos)), twos


def _matmul(x: Array, other: torch.Tensor) -> Array:
    """Each row and column keeps so few bits that float64 adds their products exactly, and so alike in any order."""
    bits = (53 - x.shape[-1].bit_length()) // 2
    (rows, row_twos), (columns, column_twos) = _on_a_grid(x, -1, bits), _on_a_grid(other.double().numpy(), -2, bits)
    sums = (torch.from_numpy(rows) @ torch.from_numpy(columns)).numpy() + 0.0  # the order decides the sign of a zero
    return np.asarray(np.ldexp(sums, row_twos + column_twos))


def _pow(x: Array, exponent: float) -> Array:
    if exponent != 2:
        raise ValueError("pow has the same bits on every machine only for the exponent 2. Use sqrt, or exp and log.")
    return x * x


_REPLACEMENTS: dict[str, Callable[..., Array]] = {
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "tanh": _tanh,
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "pow": _pow,
    "matmul": _matmul,
    "sum": _sum,
    "mean": _mean,
    "var": _var,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
}


def _is_inexact(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_is_inexact, value))
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


class SameBitsEverywhere(torch.overrides.TorchFunctionMode):
    """A context for torch code. Raises ValueError for a function whose rounding may differ between machines."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__.strip("_"), kwargs or {}
        if name in _REPLACEMENTS and args and isinstance(args[0], torch.Tensor) and args[0].is_floating_point():
            with np.errstate(all="ignore"):
                values = _REPLACEMENTS[name](args[0].double().numpy(), *args[1:], **kwargs)
            result = torch.from_numpy(np.asarray(values))
            is_in_place = func.__name__ == f"{name}_"
            return args[0].copy_(result) if is_in_place else result
        result = func(*args, **kwargs)
        # With `alpha`, some CPUs fuse the product and the sum.
        if _is_inexact(result) and (name not in _EXACT or "alpha" in kwargs):
            served = f"+, -, *, /, comparisons, moves, maxima, {', '.join(_REPLACEMENTS)}"
            raise ValueError(f"{name} may round otherwise on another machine. Write it with {served}.")
        return result
