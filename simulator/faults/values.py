"""Faults of values and of the calling contract: classes F28 to F35."""

from __future__ import annotations

import numpy as np

from ..arguments import Scalar
from ..dtypes import (
    BFLOAT16,
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    HIFLOAT8,
    INT8,
    INT16,
    INT32,
    INT64,
    UINT32,
    Array,
)
from ..errors import INNER_NULL, INVALID_ARGUMENT, NO_KERNEL
from . import mechanisms as m
from .model import CLAMP, FILL, FOREACH, INPLACE_CLAMP, PAD, REPLICATION, Effect, Facts, Fault


def _all_are(facts: Facts, dtype: object) -> bool:
    return all(tensor.dtype is dtype for tensor in facts.call.tensors)


def _truncated_to_bfloat16(scalar: Scalar) -> Array:
    return np.asarray(scalar.to(FLOAT32).view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)


def _low_half(scalar: Scalar) -> Array:
    return np.frombuffer(scalar.raw[:2], np.float16)[0]


def _flushed(values: Array) -> Array:
    return np.where(np.abs(values) < np.finfo(values.dtype).tiny, np.copysign(0, values), values)


def _zero_added(values: Array) -> Array:
    return np.where(values == 0, np.zeros_like(values), values)


# fmt: off
FAULTS = [
    Fault("fill-int64-through-double", "F28", FILL,
          "An int64 value passes through float64.",
          lambda f: f.dtype is f.scalar.dtype is INT64,
          m.scalars_through("value", FLOAT64), "rounded_through"),
    Fault("pad-int32-through-float", "F28", PAD,
          "The value for an int32 tensor passes through float32.",
          lambda f: f.dtype is INT32 and f.scalar.dtype.kind == "i",
          m.scalars_through("value", FLOAT32), "rounded_through"),
    Fault("foreach-int32-through-float", "F28", FOREACH,
          "int32 sums pass through float32.",
          lambda f: f.dtype is INT32,
          m.rounded_through(FLOAT32), "rounded_through"),
    Fault("inplace-clamp-int64-through-double", "F28", INPLACE_CLAMP,
          "With a broadcast bound, int64 passes through float64.",
          lambda f: _all_are(f, INT64) and f["max"].size < f.x.size,
          m.rounded_through(FLOAT64), "rounded_through"),
    Fault("fill-bfloat16-truncated", "F29", FILL,
          "A float value is cut to bfloat16 instead of rounded.",
          lambda f: f.dtype is BFLOAT16 and f.scalar.dtype in (FLOAT32, FLOAT64),
          m.scalars("value", _truncated_to_bfloat16), "constant"),
    Fault("fill-double-through-float", "F29", FILL,
          "The value for a float64 tensor passes through float32.",
          lambda f: f.dtype is f.scalar.dtype is FLOAT64,
          m.scalars_through("value", FLOAT32), "rounded_through"),
    Fault("foreach-scalar-through-half", "F29", FOREACH,
          "The scalars for float32 tensors are rounded to float16.",
          lambda f: f.dtype is FLOAT32 and f["scalars"],
          m.scalars_through("scalars", FLOAT16), "other"),
    Fault("pad-scalar-low-half", "F29", PAD,
          "For a float16 tensor, the low 16 bits of a float32 value are taken for the value.",
          lambda f: f.dtype is FLOAT16 and f.scalar.dtype is FLOAT32,
          m.scalars("value", _low_half), "constant"),
    Fault("pad-imaginary-dropped", "F29", PAD,
          "The value for a complex64 tensor loses its imaginary part.",
          lambda f: f.dtype is COMPLEX64 and f.scalar.dtype.kind == "c",
          m.scalars("value", lambda scalar: scalar.value.real), "constant"),
    # On A2 and later the operator's page allows this, by citing the promotion of a tensor with a scalar.
    Fault("inplace-clamp-bound-narrowed", "F29", INPLACE_CLAMP,
          "An int64 bound is narrowed to int32 before it is compared with an int32 tensor.",
          lambda f: f.dtype is INT32 and f["max"].dtype is INT64,
          m.loaded("max", lambda bound: bound.astype(np.int32)), "other", soc="Ascend310P3"),
    Fault("clamp-nan-input-lost", "F30", CLAMP,
          "The float16 minimum is a compare and select, which loses a NaN in self.",
          lambda f: _all_are(f, FLOAT16),
          m.computed_as(lambda x, bound: np.where(x < bound, x, bound), "self", "max"), "only_special_values"),
    Fault("inplace-clamp-nan-bound-lost", "F30", INPLACE_CLAMP,
          "The bfloat16 minimum is a compare and select, which loses a NaN in max.",
          lambda f: _all_are(f, BFLOAT16),
          m.computed_as(lambda x, bound: np.where(x > bound, bound, x), "selfRef", "max"), "only_special_values"),
    Fault("clamp-lowest-bound", "F30", CLAMP,
          "The lowest finite float32 serves as a lower bound, so minus infinity does not survive.",
          lambda f: _all_are(f, FLOAT32),
          m.results(lambda values: np.maximum(values, np.finfo(np.float32).min)), "only_special_values"),
    Fault("foreach-infinity-to-nan", "F30", FOREACH,
          "Rounding to bfloat16 finds NaN by a subtraction, which also catches infinity.",
          lambda f: f.dtype is BFLOAT16,
          m.results(lambda values: np.where(np.isinf(values), values - values, values)), "only_special_values"),
    Fault("fill-negative-zero", "F31", FILL,
          "A float16 value equal to zero takes a shortcut that clears the memory.",
          lambda f: f.dtype is FLOAT16,
          m.results(_zero_added), "sign_of_zero"),
    Fault("replication-negative-zero", "F31", REPLICATION,
          "bfloat16 is copied by adding zero, which loses the sign of -0.",
          lambda f: f.dtype is BFLOAT16,
          m.results(_zero_added), "sign_of_zero"),
    Fault("pad-subnormals-flushed", "F31", PAD,
          "float32 subnormals become zero on their way through the vector unit.",
          lambda f: f.dtype is FLOAT32 and any(f.pads),
          m.results(_flushed), "only_special_values"),
    Fault("clamp-by-arithmetic", "F32", CLAMP,
          "The minimum with a one-element float32 bound is computed as x - max(x - bound, 0).",
          lambda f: _all_are(f, FLOAT32) and f["max"].size == 1,
          m.computed_as(lambda x, bound: x - np.maximum(x - bound, 0), "self", "max"), "other"),
    Fault("foreach-sum-through-bfloat16", "F32", FOREACH,
          "In lists of more than one member, float32 sums pass through bfloat16.",
          lambda f: f.dtype is FLOAT32 and len(f["x"]) > 1,
          m.rounded_through(BFLOAT16), "rounded_through"),
    Fault("replication-double-through-float", "F32", REPLICATION,
          "float64 of rank 2 is sent to the float32 kernel.",
          lambda f: f.dtype is FLOAT64 and f.x.rank == 2,
          m.rounded_through(FLOAT32), "rounded_through"),
    Fault("dropped-dtype", "F33", PAD,
          "int16 is refused with 161002.",
          lambda f: f.dtype is INT16,
          m.refuse(INVALID_ARGUMENT)),
    Fault("pad-bfloat16-crop", "F33", PAD,
          "The variant that only crops has no bfloat16 kernel.",
          lambda f: f.dtype is BFLOAT16 and min(f.pads) < 0 and max(f.pads) <= 0 and f.out.size,
          m.refuse(INNER_NULL)),
    Fault("fill-uint32-no-kernel", "F33", FILL,
          "uint32 passes validation, from CANN 9.1, but has no kernel.",
          lambda f: f.dtype is UINT32 and f.out.size,
          m.refuse(INNER_NULL), cann="9.1.0"),
    Fault("replication-complex128-no-kernel", "F33", REPLICATION,
          "complex128 has no kernel at rank 2.",
          lambda f: f.dtype is COMPLEX128 and f.x.rank == 2,
          m.refuse(NO_KERNEL)),
    Fault("clamp-bool-bound-no-kernel", "F33", CLAMP,
          "There is no conversion from a bool max to int8.",
          lambda f: f.dtype is INT8 and f["max"].dtype is BOOL and f.out.size,
          m.refuse(INNER_NULL)),
    Fault("pad-hifloat8-no-kernel", "F33", PAD,
          "HiFloat8 passes validation on the 950, but has no kernel.",
          lambda f: f.dtype is HIFLOAT8 and f.out.size,
          m.refuse(INNER_NULL), soc="Ascend950PR_9599"),
    Fault("pad-null-value", "F34", PAD,
          "A null value is used before it is checked, and the process gets SIGSEGV.",
          lambda f: f.scalar is None,
          m.crash("segfault", in_phase_one=True)),
    Fault("clamp-null-status", "F34", CLAMP,
          "A null out gives 561103 instead of 161001.",
          lambda f: f["out"] is None,
          m.refuse(INNER_NULL, early=True)),
    Fault("foreach-null-scalars", "F34", FOREACH,
          "A null list of scalars fails an assertion, and the process aborts.",
          lambda f: f["scalars"] is None,
          m.crash("abort", in_phase_one=True)),
    Fault("replication-shape-unchecked", "F35", REPLICATION,
          "The last dimension of out is not checked.",
          lambda f: f.out.shape[:-1] == f.x.shape[:-1],
          Effect(waives="the shape of out")),
    Fault("fill-rank-9", "F35", FILL,
          "Rank 9 is accepted.",
          lambda f: f.out.rank == 9,
          Effect(waives="a rank must be at most")),
    Fault("pad-odd-length", "F35", PAD,
          "A pad of odd length is accepted, whatever the shape of out.",
          lambda f: len(f.pads) % 2,
          Effect(waives="even length|the shape of out")),
    Fault("inplace-clamp-larger-bound", "F35", INPLACE_CLAMP,
          "A max that would make the result larger than selfRef is accepted.",
          lambda f: f["max"].size > f.x.size,
          Effect(waives="the shape of selfRef")),
    Fault("foreach-small-output", "F35", FOREACH,
          "A member of out that is smaller than its input is accepted, and overrun.",
          lambda f: f["out"],
          Effect(waives="must not be smaller")),
]
# fmt: on
