"""GroupedMatmulV5 and GroupedMatmulWeightNz, after ops-transformer's gmm/grouped_matmul."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...arguments import Tensor
from ...call import Call
from ...dtypes import BFLOAT16, FLOAT16, FLOAT32, INT4, INT8, INT32, INT64, Array, DType
from ...fractals import FORMAT_NZ, is_transposed
from ...registry import Kernel, operator
from ..numerics import step
from .dequantising import (
    CHANNEL_TILE,
    ENCODED,
    Factor,
    cube,
    dequantised,
    multipliers,
    nibble_sums,
    requantised,
    scales_of,
    tiles,
)
from .experts import first_rows

_PARAMETERS = (
    "const aclTensorList* x, const aclTensorList* weight, const aclTensorList* biasOptional?, "
    "const aclTensorList* scaleOptional?, const aclTensorList* offsetOptional?, "
    "const aclTensorList* antiquantScaleOptional?, const aclTensorList* antiquantOffsetOptional?, "
    "const aclTensorList* perTokenScaleOptional?, const aclTensor* groupListOptional?, "
    "const aclTensorList* activationInputOptional?, const aclTensorList* activationQuantScaleOptional?, "
    "const aclTensorList* activationQuantOffsetOptional?, int64_t splitItem, int64_t groupType, "
    "int64_t groupListType, int64_t actType, {}aclTensorList* out, "
    "aclTensorList* activationFeatureOutOptional?, aclTensorList* dynQuantScaleOutOptional?"
)
_TUNING = "aclIntArray* tuningConfigOptional?, "
_PRODUCTS = ("950", "A3", "A2", "310P")
_HALVES = (FLOAT16, BFLOAT16)
_OF_EXPERTS = ("bias", "scale", "offset", "antiquantScale", "antiquantOffset")
_RESERVED = ("activationInput", "activationQuantScale", "activationQuantOffset", "activationFeatureOut")
_ACTIVATIONS = {
    0: lambda x: x,
    1: lambda x: np.maximum(x, 0),
    2: lambda x: x / (1 + np.exp(-1.5957691 * (x + 0.044715 * x**3))),
    4: lambda x: x / (1 + np.exp(-1.702 * x)),
    5: lambda x: x / (1 + np.exp(-x)),
}


def spans(groups: Array, list_type: int) -> Iterator[tuple[int, slice]]:
    """Each expert that has any rows, and those rows."""
    start = 0
    for place, entry in enumerate(groups.tolist()):
        expert, count = entry if list_type == 2 else (place, entry if list_type else entry - start)
        if count > 0:
            yield expert, slice(start, start + count)
            start += count


def of_expert(experts: list[Array] | Array, expert: int) -> Array:
    return np.asarray(experts[expert])


def group_of_terms(depth: int, groups: int) -> Array:
    return np.arange(depth) // (depth // groups)


def _as_halves(x: Array) -> Array:
    """What the kernel leaves in the rows of x: their upper int4, and then their lower ones."""
    halves = np.concatenate([x >> 4, (x & 15) - 8], 1)
    return np.asarray(halves[:, ::2] & 15 | halves[:, 1::2] << 4)


class _Grouped:
    def __init__(self, call: Call, in_fractals: bool) -> None:
        args = self.args = call.args
        self.call, self.outs, self.groups, self.axis = call, args["out"], args["groupListOptional"], args["groupType"]
        call.require(args["x"] and args["weight"] and self.outs, "x, weight and out must not be empty lists")
        self.xs = [Factor(x) for x in args["x"]]
        self.weights = [Factor(one, in_fractals=in_fractals or one.format == FORMAT_NZ) for one in args["weight"]]
        self.lists = {name: self._optional(name) for name in (*_OF_EXPERTS, "perTokenScale")}
        self.dtypes = (self.xs[0].dtype, self.weights[0].dtype)
        self.is_stacked = len(self.weights) == 1 and self.axis == 0
        self.is_a8w4 = self.dtypes == (INT8, INT4)

    def _optional(self, name: str) -> list[Tensor]:
        members = self.args[f"{name}Optional"] or []
        return [] if len(members) == 1 and members[0].shape == (0,) else members

    def _require_dtype(self, name: str, *dtypes: DType) -> None:
        """With no dtype, the list must be absent."""
        for member in self.lists[name]:
            self.call.require_dtype(member, dtypes)

    def check(self) -> None:
        call, args = self.call, self.args
        call.require(self.axis in (-1, 0, 2) and args["groupListType"] in (0, 1, 2), "the grouping is unknown")
        call.require(args["actType"] in _ACTIVATIONS, "actType is not supported")
        call.require(not any(map(self._optional, (*_RESERVED, "dynQuantScaleOut"))), "a reserved list must be null")
        call.require(args["splitItem"] in ((2, 3) if len(self.outs) == 1 and self.axis >= 0 else (0, 1)), "splitItem")
        call.require_public_format(*(tensor for tensor in call.tensors if tensor not in args["weight"]))
        call.require(all(one.tensor.rank >= 2 for one in (*self.xs, *self.weights)), "the factors must be matrices")
        self._check_dtypes()
        self._check_weights()
        if self.axis == 0:
            self._check_rows()
        elif self.axis == -1:
            call.require(not self.groups and len(self.xs) == len(self.weights) == len(self.outs), "the lists differ")
            for x, weight, out in zip(self.xs, self.weights, self.outs, strict=True):
                call.require_shape(out, (*x.shape[:-1], weight.shape[-1]))
                call.require(weight.shape[:-1] == x.shape[-1:], "the inner sizes must be equal")
        else:
            (m, k), (depth, n) = self.xs[0].shape[-2:], self.weights[0].shape[-2:]
            call.require(self.groups and self.xs[0].is_transposed and k == depth, "groups of terms need a transposed x")
            call.require_shape(self.outs[0], (self.groups.shape[0], m, n))
        tuning = args.get("tuningConfigOptional")
        call.require(not tuning or 0 <= tuning[0] <= self.xs[0].shape[0], "the tuning must be within the rows")

    def _check_dtypes(self) -> None:
        call, (x, weight), out = self.call, self.dtypes, self.outs[0].dtype
        call.require(all(one.dtype is weight for one in self.weights), "the weights must have one dtype")
        call.require(call.product != "310P" or x is weight is FLOAT16, "the 310P takes only float16")
        if x in (INT8, INT4):
            call.require(weight is INT4 or x is weight, "x and weight do not go together")
            self._check_quantised(out)
            return
        is_weight_only = x in _HALVES and weight in (INT8, INT4)
        call.require(is_weight_only or (x is weight and x in (*_HALVES, FLOAT32)), "x and weight do not go together")
        call.require(out is x and not self.args["actType"], "out must have the dtype of x, and no activation")
        self._require_dtype("bias", *((x, FLOAT32) if call.product == "950" else (FLOAT32 if x is BFLOAT16 else x,)))
        for name in ("scale", "offset", "perTokenScale"):
            self._require_dtype(name)
        for name in ("antiquantScale", "antiquantOffset"):
            self._require_dtype(name, *([x] if is_weight_only else []))
            is_optional = name == "antiquantOffset" and call.product == "950"
            call.require(self.lists[name] or is_optional or not is_weight_only, f"{name}Optional must be given")

    def _check_quantised(self, out: DType) -> None:
        call, is_950 = self.call, self.call.product == "950"
        call.require_dtype(self.outs[0], _HALVES if self.dtypes[1] is INT4 else (*_HALVES, INT8, INT32))
        call.require(self.lists["scale"] or out is INT32, "scaleOptional must be given")
        scales: tuple[DType, ...] = (BFLOAT16 if out is BFLOAT16 else FLOAT32,)
        if self.dtypes[1] is INT4 or out not in _HALVES:
            scales = ENCODED
        elif is_950:
            scales = (*scales, FLOAT32, *ENCODED)
        self._require_dtype("scale", *scales)
        self._require_dtype("bias", *((FLOAT32,) if self.is_a8w4 else (INT32, FLOAT32, out) if is_950 else (INT32,)))
        self._require_dtype("offset", *([FLOAT32] if self.is_a8w4 else []))
        self._require_dtype("perTokenScale", FLOAT32)
        for name in ("antiquantScale", "antiquantOffset"):
            self._require_dtype(name)

    def _check_weights(self) -> None:
        for weight in self.weights:
            rows, columns = weight.stored[-2:]
            self.call.require(columns <= 65535 and (weight.dtype is not INT4 or columns % 2 == 0), "a row is unfit")
            if weight.in_fractals:
                is_whole = rows % 16 == 0 and columns * weight.dtype.bits % 256 == 0
                self.call.require(is_whole, "the weight must fill its fractals")

    def _check_rows(self) -> None:
        call, first = self.call, self.weights[0]
        call.require(all(w.tensor.rank == (3 if self.is_stacked else 2) for w in self.weights), "the weight's rank")
        (k, n), experts = first.shape[-2:], first.shape[0] if self.is_stacked else len(self.weights)
        call.require(all(weight.shape == first.shape for weight in self.weights), "the weights must have one shape")
        call.require(all(x.shape[1:] == (k,) for x in self.xs), "the inner sizes must be equal")
        call.require(not any(is_transposed(x.tensor) for x in self.xs), "x must not be transposed")
        m = sum(x.shape[0] for x in self.xs)
        call.require(len(self.outs) == 1 and self.outs[0].shape == (m, n), "out must be one tensor of [m, n]")
        call.require(self.groups or len(self.xs) > 1, "groupListOptional must be given")
        if self.groups:
            call.require_dtype(self.groups, (INT64,))
            call.require_shape(self.groups, (experts, 2) if self.args["groupListType"] == 2 else (experts,))
        call.require(experts <= (1024 if self.is_stacked else 128), "there are too many experts")
        for name in _OF_EXPERTS:
            members = self.lists[name]
            call.require(len(members) in (0, len(self.weights)), f"{name}Optional must be as long as weight")
            widths = [(n,), (1,)] if name == "scale" and call.product == "950" else [(n,)]
            for member in members:
                fits = member.shape[-1:] in widths and (not self.is_stacked or member.shape[0] == experts)
                call.require(fits, f"{member.name} must have a value for each expert and channel")
        call.require([one.size for one in self.lists["perTokenScale"]] in ([], [m]), "each row must have one scale")

    def run(self) -> None:
        call = self.call
        xs, weights = ([one.load(call) for one in own] for own in (self.xs, self.weights))
        lists = {name: [call.load(member) for member in own] for name, own in self.lists.items() if own}
        self.tokens = lists.pop("perTokenScale")[0].reshape(-1, 1) if "perTokenScale" in lists else None
        self.experts = {name: own[0] if self.is_stacked else own for name, own in lists.items()}
        if self.axis == -1:
            for expert, (x, weight, out) in enumerate(zip(xs, weights, self.outs, strict=True)):
                call.move(out, self._product(x, weight, expert, slice(None)))
        elif self.axis == 2:
            result = np.zeros(self.outs[0].shape, self.outs[0].dtype.numpy)
            for expert, terms in spans(call.load(self.groups), self.args["groupListType"]):
                result[expert] = self._product(xs[0][:, terms], weights[0][terms], expert, slice(None))
            call.move(self.outs[0], result)
        else:
            self._run_on_rows(xs, weights[0] if self.is_stacked else weights)

    def _run_on_rows(self, xs: list[Array], weights: list[Array] | Array) -> None:
        call, [out] = self.call, self.outs
        x = xs[0] if len(xs) == 1 else np.concatenate(xs)
        groups, list_type = np.array([len(one) for one in xs]), 1
        if len(xs) == 1:
            groups, list_type = call.load(self.groups), 1 if self.is_a8w4 else self.args["groupListType"]
        result, stop = np.zeros(out.shape, out.dtype.numpy), 0
        for expert, rows in step(call, "spans", spans)(groups, list_type):
            result[rows], stop = self._product(x[rows], weights[expert], expert, rows), min(rows.stop, len(x))
        call.move(first_rows(out, stop), result[:stop])
        if self.is_a8w4 and call.product != "950" and self.xs[0].tensor.dense:
            self.xs[0].tensor.array[:stop] = _as_halves(x[:stop])

    def _product(self, x: Array, weight: Array, expert: int, rows: slice) -> Array:
        call = self.call
        own = {name: step(call, f"expert's {name}", of_expert)(each, expert) for name, each in self.experts.items()}
        tokens = 1 if self.tokens is None else step(call, "tokens", np.ndarray.__getitem__)(self.tokens, rows)
        parts = []
        for channels in tiles(weight.shape[1], CHANNEL_TILE):
            operands = {name: scales_of(call, np.atleast_1d(values), channels) for name, values in own.items()}
            if x.dtype.kind == "i":
                values = self._quantised_tile(x, weight[:, channels], operands, tokens)
            else:
                values = self._float_tile(x, weight[:, channels], operands)
            parts.append(call.cast(_ACTIVATIONS[self.args["actType"]](values), self.outs[0].dtype))
        return np.concatenate(parts, -1)

    def _float_tile(self, x: Array, weight: Array, operands: dict[str, Array]) -> Array:
        if "antiquantScale" in operands:
            scale, offset = np.atleast_2d(operands["antiquantScale"]), operands.get("antiquantOffset")
            groups = step(self.call, "groups", group_of_terms)(len(weight), len(scale))
            offset = None if offset is None else np.atleast_2d(offset)[groups]
            weight = step(self.call, "weights", dequantised)(self.call, weight, scale[groups], offset, self.dtypes[0])
        sums = cube(self.call, x, weight)
        return sums + operands["bias"].astype(np.float32) if "bias" in operands else sums

    def _quantised_tile(self, x: Array, weight: Array, operands: dict[str, Array], tokens: Array | int) -> Array:
        call, out, bias = self.call, self.outs[0].dtype, operands.get("bias", np.int32(0))
        if self.is_a8w4:
            values = step(call, "nibble sums", corrected_nibble_sums)(call, x, weight, operands["scale"], bias)
            if "offset" in operands:
                values = values + x.sum(1, np.float32, keepdims=True) * operands["offset"].mean(0)
            return np.asarray(values * tokens)
        if self.dtypes[0] is INT4:
            scales = multipliers(np.atleast_2d(operands["scale"]))
            return cube(call, x.astype(np.float32), weight * scales[group_of_terms(len(weight), len(scales))]) * tokens
        sums = cube(call, x, weight)
        if bias.dtype.kind == "i":
            sums, bias = sums + bias, np.zeros(())
        if out is INT32:
            return sums
        if out is INT8:
            return requantised(call, sums, operands["scale"])
        return np.asarray(sums.astype(np.float32) * multipliers(operands["scale"]) * tokens + bias.astype(np.float32))


def corrected_nibble_sums(call: Call, x: Array, weight: Array, scales: Array, correction: Array) -> Array:
    return np.asarray(nibble_sums(call, x, weight, np.atleast_2d(scales)) + correction)


def _plan(call: Call, in_fractals: bool) -> Kernel:
    grouped = _Grouped(call, in_fractals)
    if in_fractals:
        x, weight = grouped.dtypes
        has_kernel = x in (INT8, INT4) or (x is weight and x in _HALVES)
        call.require(has_kernel and grouped.outs[0].dtype is not INT8, "these dtypes have no kernel for FRACTAL_NZ")
        call.require(grouped.axis != 2, "groups of terms are not supported")
    grouped.check()
    return grouped.run if any(x.tensor.size for x in grouped.xs) else None


# torch_npu calls neither of the others unless the library has V4 too.
@operator(f"aclnnGroupedMatmulV4({_PARAMETERS.format('')})", products=_PRODUCTS, library="nn")
@operator(f"aclnnGroupedMatmulV5({_PARAMETERS.format(_TUNING)})", products=_PRODUCTS, library="nn")
def grouped_matmul(call: Call, *arguments: object) -> Kernel:
    return _plan(call, in_fractals=False)


@operator(
    f"aclnnGroupedMatmulWeightNz({_PARAMETERS.format(_TUNING + 'int64_t quantGroupSize, ')})",
    products=_PRODUCTS,
    library="nn",
)
def grouped_matmul_weight_nz(call: Call, *arguments: object) -> Kernel:
    return _plan(call, in_fractals=True)
