"""Powers, where the base or the exponent may be a scalar."""

from __future__ import annotations

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BOOL, FLOAT32, FLOAT64, INT64, NUMBERS, Array, DType
from .binary import WITH_310B, Formula, Operand, binary, bound, common, require_cast, with_scalar_on_the_950
from .numerics import flushed, step

# For these exponents, a float has kernels that need no logarithm.
_SHORTCUTS: dict[float, Formula] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: np.sqrt,
    -0.5: lambda x: 1 / np.sqrt(x),
    -1: lambda x: 1 / x,
    -2: lambda x: np.square(1 / x),
}


def _power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind in "iu":
        # A negative power is a fraction, and so 0, but for the bases 1 and -1.
        whole = base ** np.where(exponent < 0, exponent & 1, exponent)
        return np.where((exponent >= 0) | (np.abs(base) == 1), whole, 0).astype(base.dtype)
    if base.dtype != np.float32:
        return base**exponent
    base = flushed(base)
    # The size comes through a logarithm. The sign and the special cases are C's.
    size, in_c = np.exp2(exponent * np.log2(np.abs(base))), base**exponent
    return flushed(np.where(np.isfinite(size) & np.isfinite(in_c), np.copysign(size, in_c), in_c))


def _checked(call: Call, tensor: Tensor, other: Operand, out: Tensor) -> DType:
    dtype = common(call, NUMBERS, tensor, other)
    call.require(dtype is not BOOL, "the base and the exponent cannot both be bool")
    require_cast(call, dtype, out)
    return dtype


def _with_scalar(call: Call, tensor: Tensor, scalar: Scalar, out: Tensor) -> DType:
    in_full = _checked(call, tensor, scalar, out)
    if call.product == "950":
        return with_scalar_on_the_950(call, tensor.dtype, scalar.dtype)
    if call.args["exponent"].dtype is FLOAT64 and out.dtype is FLOAT32:
        return FLOAT32
    if scalar.dtype.kind == "c":
        return in_full
    if tensor.dtype.kind == "f":
        return tensor.dtype
    return in_full if scalar.dtype.kind == "f" or tensor.dtype is BOOL else tensor.dtype


def _tensor_scalar(call: Call, self: Tensor, exponent: Scalar, out: Tensor) -> tuple[DType, Formula]:
    dtype = _with_scalar(call, self, exponent, out)
    if call.product == "950" and self.size and dtype.kind == "i":
        whole = exponent.to(INT64)
        call.require(whole >= 0, "an integer cannot be raised to a negative power")
        call.require(exponent.to(dtype) == whole, f"the exponent overflows {dtype}")
    shortcut = _SHORTCUTS.get(exponent.to(FLOAT64).item()) if dtype.kind == "f" else None
    return dtype, step(call, "power", shortcut or bound(_power, dtype, self, exponent))


def _scalar_tensor(call: Call, self: Scalar, exponent: Tensor, out: Tensor) -> tuple[DType, Formula]:
    dtype = _with_scalar(call, exponent, self, out)
    return dtype, bound(_power, dtype, self, exponent)


def _tensor_tensor(call: Call, self: Tensor, exponent: Tensor, out: Tensor) -> tuple[DType, Formula]:
    return _checked(call, self, exponent, out), _power


_OF_TENSOR = "const aclTensor* self, const aclScalar* exponent"
_OF_SCALAR = "const aclScalar* self, const aclTensor* exponent"
_OF_BOTH = "const aclTensor* self, const aclTensor* exponent"

binary("PowTensorScalar", _OF_TENSOR, _tensor_scalar, "aclnn_pow.h", out="const aclTensor* out", products=WITH_310B)
binary("PowScalarTensor", _OF_SCALAR, _scalar_tensor, "aclnn_pow.h", out="const aclTensor* out", products=WITH_310B)
binary("PowTensorTensor", _OF_BOTH, _tensor_tensor, in_place="const aclTensor* self", products=WITH_310B)
