"""Comparisons. On the 950 they all promote alike, and before it each has its own way with a scalar."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BASE, BOOL, FLOAT32, FLOAT64, NUMBERS, UINT32, UINT64, WIDE_UNSIGNED, DType, cast
from ..errors import INNER_NULL, NULL_ARGUMENT
from .binary import (
    SCALAR,
    TENSORS,
    WITH_310B,
    Formula,
    Operand,
    Route,
    binary,
    bound,
    require_dtypes,
    with_scalar_on_the_950,
)
from .numerics import step

Dtypes = Callable[[Call], frozenset[DType]]
Meeting = Callable[[Call, DType, Scalar], DType]


def _of_equality(call: Call) -> frozenset[DType]:
    extra = {"950": {UINT64}, "910": {UINT32, UINT64}, "310P": {UINT32, UINT64}}
    if call.operator.name == "aclnnEqScalar" and call.product == "310P":
        return NUMBERS  # it is given A2's list
    return call.native(NUMBERS) | extra.get(call.product, set())


def _of_inequality(call: Call) -> frozenset[DType]:
    return call.native(NUMBERS) | ({UINT64} if call.product == "950" else set())


def _of_order(call: Call) -> frozenset[DType]:
    return call.native(BASE | WIDE_UNSIGNED | {BOOL})


def _of_at_most(call: Call) -> frozenset[DType]:
    return _of_order(call) - ({UINT32} if call.product == "950" else {UINT32, UINT64})


def _by_kind(call: Call, self: DType, other: Scalar) -> DType:
    """The scalar counts, in full, if it is of a higher kind."""
    in_full = call.promote(self, other.dtype)
    return self if in_full.kind == self.kind else in_full


def _as_float_tensor(call: Call, self: DType, other: Scalar) -> DType:
    """A float tensor decides. Any other meets the scalar in full, but takes float64 for float32."""
    if self.kind == "f":
        return self
    return call.promote(self, FLOAT32 if other.dtype is FLOAT64 else other.dtype)


def _unless_nearly_held(call: Call, self: DType, other: Scalar) -> DType:
    """The scalar counts in full, unless it is a float64 that the tensor's float dtype nearly holds."""
    if self.kind == "f" and other.dtype is FLOAT64:
        error = abs(cast(other.to(self), FLOAT64) - other.value)
        if error <= np.finfo(np.float32).eps:
            return self
    return call.promote(self, other.dtype)


def _of_tensors(call: Call, self: Tensor, other: Tensor) -> DType:
    """From 9.1, the 950 lets a tensor of rank 0 count only if it is of a higher kind."""
    if call.product == "950" and call.release >= (9, 1) and (self.rank == 0) != (other.rank == 0):
        ranked, unranked = (self, other) if self.rank else (other, self)
        in_full = call.promote(ranked.dtype, unranked.dtype)
        return ranked.dtype if in_full.kind == ranked.dtype.kind else in_full
    return call.promote(self.dtype, other.dtype)


def _compare(relation: Formula, dtypes: Dtypes, meeting: Meeting = _by_kind, any_output: bool = False) -> Route:
    """Before the 950, the output must have one of the operands' `dtypes`, unless it may be any."""

    def route(call: Call, self: Tensor, other: Operand, out: Tensor) -> tuple[DType, Formula]:
        supported = dtypes(call)
        require_dtypes(call, supported, self, other)
        takes_any = any_output or call.product == "950"
        call.require_dtype(out, call.native(NUMBERS | WIDE_UNSIGNED) if takes_any else supported)
        if isinstance(other, Tensor):
            dtype = _of_tensors(call, self, other)
        elif call.product == "950":
            dtype = with_scalar_on_the_950(call, self.dtype, other.dtype)
        else:
            dtype = meeting(call, self.dtype, other)
        return dtype, bound(step(call, "compare", relation), dtype, self, other)

    return route


def _less_than_scalar(
    call: Call, self: Tensor | None, other: Scalar | None, out: Tensor
) -> tuple[DType, Formula] | None:
    status = NULL_ARGUMENT if call.product == "950" else INNER_NULL
    call.require(self is not None and other is not None, "an operand is null", status)
    return _compare(np.less, _of_order, _as_float_tensor)(call, self, other, out)


def _at_most_tensor(call: Call, self: Tensor, other: Tensor, out: Tensor) -> tuple[DType, Formula] | None:
    """It returns before any check if an operand is empty."""
    if not self.size or not other.size:
        return None
    return _compare(np.less_equal, _of_at_most)(call, self, other, out)


binary("EqTensor", TENSORS, _compare(np.equal, _of_equality))
binary("LtTensor", TENSORS, _compare(np.less, _of_order), products=WITH_310B)
binary("LeTensor", TENSORS, _at_most_tensor)
binary("GtTensor", TENSORS, _compare(np.greater, _of_order, any_output=True))

binary("EqScalar", SCALAR, _compare(np.equal, _of_equality))
binary("NeScalar", SCALAR, _compare(np.not_equal, _of_inequality))
binary("LtScalar", "const aclTensor* self?, const aclScalar* other?", _less_than_scalar, products=WITH_310B)
binary("LeScalar", SCALAR, _compare(np.less_equal, _of_at_most, _as_float_tensor))
binary("GtScalar", SCALAR, _compare(np.greater, _of_order, _unless_nearly_held, any_output=True))
binary("GeScalar", SCALAR, _compare(np.greater_equal, _of_order, _unless_nearly_held, any_output=True))
