"""The gradients of activations. Each is a row: its prototype, its formula, and the check of its dtypes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import FLOAT32, FLOATS, INT8, INT32, INT64, SINGLES, UINT8, Array, DType
from ..registry import Kernel, operator
from .binary import require_cast_kernel, rounded
from .numerics import step
from .unary import sigmoid

#: Validates the gradient, the forward tensor and the output, and gives the dtype to compute in.
Check = Callable[[Call, Tensor, Tensor, Tensor], DType]


def _declare(prototype: str, function: Callable[..., Array], check: Check, library: str = "nn") -> None:
    """`function` gets the gradient, the forward tensor and then the scalars, as float32."""

    @operator(prototype, library=library)
    def plan(call: Call, grad: Tensor, forward: Tensor, *others: Any) -> Kernel:
        *scalars, out = others
        dtype = check(call, grad, forward, out)
        call.require_rank(grad, forward)
        call.require_shape(out, call.broadcast(grad, forward))
        if not out.size:
            return None
        require_cast_kernel(call, out)
        formula, values = step(call, "function", function), [scalar.to(FLOAT32) for scalar in scalars]
        stored = rounded(call, lambda *operands: formula(*operands, *values), dtype, out)
        return lambda: call.map(stored, out, grad, forward, dtype=dtype)


def _one_of(call: Call, dtypes: Collection[DType], grad: Tensor, *others: Tensor) -> DType:
    call.require_dtype(grad, call.native(dtypes))
    call.require(all(other.dtype is grad.dtype for other in others), "the tensors must have the same dtype")
    return grad.dtype


def _gelu_dtype(call: Call, grad: Tensor, self: Tensor, _out: Tensor) -> DType:
    dtype = call.promote(grad.dtype, self.dtype)
    call.require(dtype in call.native(SINGLES), f"the promoted dtype, {dtype}, is not supported")
    return dtype


def _silu_dtype(call: Call, grad: Tensor, self: Tensor, out: Tensor) -> DType:
    """Only the 950 mixes dtypes and broadcasts."""
    if call.product != "950":
        call.require_shape(self, grad.shape)
    elif grad.dtype is not self.dtype:
        call.require_dtype(grad, SINGLES)
        call.require_dtype(self, SINGLES)
        return _one_of(call, {FLOAT32}, out)
    return _one_of(call, SINGLES, grad, self, out)


def _is_zero(threshold: Array) -> bool:
    return bool(np.abs(threshold) <= np.finfo(np.float32).eps)


def _threshold_dtype(call: Call, *tensors: Tensor) -> DType:
    threshold: Scalar = call.args["threshold"]
    dtypes = SINGLES | {INT8, UINT8, INT32}
    if call.product == "950" and _is_zero(threshold.to(FLOAT32)):
        dtypes |= {INT64}
    return _one_of(call, dtypes, *tensors)


def _gelu_gradient(grad: Array, x: Array) -> Array:
    """Of the tanh form, written as x times a sigmoid."""
    square = x * x
    gate = sigmoid(x * (np.float32(1.5957691) + np.float32(0.07135482) * square))
    steepness = x * (np.float32(1.5957691) + np.float32(0.21406445) * square)
    return grad * (gate + gate * (1 - gate) * steepness)


def _silu_gradient(grad: Array, x: Array) -> Array:
    gate = sigmoid(x)
    return grad * (gate * (1 + x * (1 - gate)))


def _threshold_gradient(grad: Array, x: Array, threshold: Array) -> Array:
    """A threshold of 0 goes to the kernel of ReLU, which multiplies. The other selects, in float32."""
    if _is_zero(threshold):
        return grad * ~(x <= 0)
    return np.where(x.astype(np.float32) > threshold, grad.astype(np.float32), np.float32(0))


# fmt: off
_declare("aclnnGeluBackward(const aclTensor* gradOutput, const aclTensor* self, const aclTensor* gradInput)",
         _gelu_gradient, _gelu_dtype)
_declare("aclnnSiluBackward(const aclTensor* gradOutput, const aclTensor* self, aclTensor* gradInput)",
         _silu_gradient, _silu_dtype)
_declare("aclnnTanhBackward(const aclTensor* gradOutput, const aclTensor* output, aclTensor* gradInput)",
         lambda grad, y: grad * (1 - y * y), lambda call, *tensors: _one_of(call, FLOATS, *tensors), library="math")
_declare("aclnnThresholdBackward(const aclTensor* gradOutput, const aclTensor* self, const aclScalar* threshold, "
         "aclTensor* out)", _threshold_gradient, _threshold_dtype)
# fmt: on
