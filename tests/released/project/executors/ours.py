"""Operators of a user's own, which between them use every name and field that release 0.1 documented."""

import torch

from opconform.executors import (
    BASE,
    BFLOAT16,
    BOOL,
    COMPLEX,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT8,
    INT16,
    INT32,
    INT64,
    INTEGERS,
    UINT8,
    Alternative,
    Choice,
    Named,
    Rule,
    Support,
    Uniform,
    Unspecified,
    broadcast_forms,
    by_generation,
    define,
    dim_forms,
    dims_forms,
    dtype_named,
    lead_dtype,
    list_forms,
    padding_forms,
    promoted,
)

assert {INT8, UINT8, INT16, INT32, INT64} == set(INTEGERS)
assert {FLOAT16, BFLOAT16, FLOAT32} == set(FLOATS)
assert {*FLOATS, *INTEGERS, FLOAT64} == set(BASE)
assert dtype_named("complex64") in COMPLEX

define(
    "aclnnOurLeaky(const aclTensor* x, double slope, const aclTensor* out)",
    golden=lambda x, slope: torch.where(x >= 0, x, slope * x),
    torch_call=lambda x, slope, out: torch.nn.functional.leaky_relu(x, slope),
    dtypes=[Support([FLOAT32]), Support([FLOAT16], disputed=True, on=("A2", "A3"), since=(9, 0), until=(9, 1))],
    products=("A2", "A3", "950"),
    ranks=(1, 3),
    may_alias={"out": "x"},
    flushes=("A2",),
    deterministic=False,
    through=lambda c: FLOAT16,
    unspecified=[Unspecified(lambda c, x, slope: x.isnan(), on=("A2",))],
    forms={"gentle": lambda shape: {"slope": 0.5}, "steep": lambda shape: {"slope": -3.0} if shape else None},
    usual_data={"x": Named("positive")},
    rules=[
        Rule("rank", status=None),
        Rule("a slope", lambda c: c.slope == 0, "refused", 161002),
        Rule("plain layout", lambda c: not c.x.is_contiguous, "disputed"),
        Rule("not too long", lambda c: c.lead.size > 1 << 40, "unsettled"),
        Rule("not too wide", lambda c: c.x.rank > 1 and c.x.shape[-1] > 1 << 40, outcome="outside"),
    ],
    lenient=lambda c: c.x.size == 0,
)

define(
    "aclnnOurProduct(const aclTensor* self, const aclTensor* other, aclTensor* out)",
    golden=lambda self, other: self * other,
    torch_call=lambda self, other, out: torch.mul(self, other, out=out),
    precision="exact",
    dtypes=[Support([INT32])],
    ranks=(1, 2),
    mixes={"other": [INT32, INT64]},
    compute=lambda c: promoted(c, "other"),
    dtype=lambda c: promoted(c, "other"),
    may_saturate=True,
    alternatives=[Alternative(golden=lambda self, other: other * self, since=(9, 0))],
    forms=broadcast_forms("self", "other"),
    data={"other": Uniform(0, 9)},
)

define(
    "aclnnOurMaskedFill(const aclTensor* mask, aclTensor* selfRef, const aclScalar* value)",
    golden=lambda mask, self, value: torch.where(mask, value, self),
    torch_call=lambda mask, self, value: self.masked_fill_(mask, value),
    precision="moves",
    lead="selfRef",
    dtypes=[Support([INT64])],
    ranks=(1, 2),
    fixed={"mask": [BOOL]},
    converts={"value": lead_dtype},
    scalar_dtype=lambda dtype, value: dtype,
    overwrites=False,
    forms={"same": lambda shape: {"mask": shape}},
    data={"mask": Choice((0, 1))},
)

define(
    "aclnnOurCumsum(const aclTensor* self, int64_t dim, const aclTensor* biasOptional, aclTensor* out)",
    golden=lambda self, dim, bias: self.cumsum(dim),
    torch_call=lambda self, dim, bias, out: torch.cumsum(self, dim, out=out),
    precision="accumulates",
    dtypes=[Support([FLOAT32])],
    ranks=(1, 2),
    outputs=("out",),
    optional=("biasOptional",),
    shape=lambda c: c.self.shape,
    scale=lambda self, dim, bias: self.abs().cumsum(dim),
    independent=lambda c: c.dim % c.self.rank,
    forms=dim_forms("dim"),
)

define(
    "aclnnOurFlip(const aclTensor* self, const aclIntArray* dims, aclTensor* out)",
    golden=lambda self, dims: self.flip(dims),
    torch_call=lambda self, dims, out: self.flip(dims),
    precision="moves",
    dtypes=[Support([INT8])],
    ranks=(1, 2),
    shape=lambda c: c.self.shape,
    reshapes=False,
    forms=dims_forms("dims"),
)

define(
    "aclnnOurPad(const aclTensor* self, const aclIntArray* padding, aclTensor* out)",
    golden=lambda self, padding: torch.nn.functional.pad(self, padding),
    torch_call=lambda self, padding, out: torch.nn.functional.pad(self, padding),
    precision="moves",
    dtypes=[Support([UINT8])],
    ranks=(1, 2),
    lengths={"padding": 2},
    shape=lambda c: (*c.self.shape[:-1], c.self.shape[-1] + sum(c.padding)),
    roomy=False,
    forms=padding_forms("padding", 1),
)

define(
    "aclnnOurNegations(const aclTensorList* x, const aclTensorList* out)",
    golden=torch.neg,
    torch_call=lambda x, out: [member.neg() for member in x],
    precision="exact",
    dtypes=by_generation([INT16]),
    ranks=(1, 2),
    forms=list_forms("x"),
)
