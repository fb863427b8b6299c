"""Calls that follow each other in one process, where a cached plan or a state left behind can show."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...executors.contract.call import Call, Scalar, Tensor
from ...executors.contract.operator import Operator
from ...golden.dtypes import ORDINARY, DType
from ...golden.targets import REFERENCE_CHIP
from . import sweeps
from .building import Args, build
from .recipe import Derived, base_recipe, fixed, inputs_of, is_valid

_LONG_RUN_STEPS = 400
_FEWEST_ROWS = 50
# Another value of a scalar may ask for an output of any size.
_LARGEST_TWIN = 1 << 24


def twins(op: Operator, share: float) -> Iterator[Derived]:
    """Two calls that differ in one thing, in both orders, and then the first again."""
    dtype_count = 2 if share > 0.5 else 1
    for dtype in [dtype for dtype in op.all_dtypes if dtype in ORDINARY][:dtype_count]:
        model = build(op, {**base_recipe(op), "dtype": dtype.name})
        if model is None:
            continue
        labels = [label for label, _ in _changes(op, model)]
        # Each case has a shape of its own, which no other has left in CANN's cache.
        for rows, (label, order) in enumerate(itertools.product(labels, ("second", "first")), _FEWEST_ROWS):
            plain = _with_rows(op, model, rows)
            twin = op.call({**inputs_of(op, plain), **dict(_changes(op, plain)).get(label, {})})
            is_affordable = all(tensor.size <= _LARGEST_TWIN for tensor in twin.members(*op.written))
            if is_affordable and is_valid(op, plain) and is_valid(op, twin):
                calls = [plain, twin, plain] if order == "second" else [twin, plain, twin]
                yield fixed(f"twin/{dtype}/{label}/{order}", [(op, call) for call in calls])


def _lasting_dtypes(op: Operator) -> list[DType]:
    """A dtype that comes or goes with a release would give a sequence other steps there, and so other outputs."""
    lasting = {dtype for support in op.dtypes if support.is_lasting for dtype in support.dtypes}
    return [dtype for dtype in op.all_dtypes if dtype in lasting]


def _each(value: Any, change: Callable[[Any], Any]) -> Any:
    """`value` is a tensor or a scalar, a list of them, or null."""
    if isinstance(value, list):
        return [change(member) for member in value]
    return None if value is None else change(value)


def _with_rows(op: Operator, call: Call, rows: int) -> Call:
    def grown(tensor: Tensor) -> Tensor:
        return replace(tensor, shape=(rows, *tensor.shape[1:])) if tensor.shape == call.lead.shape else tensor

    larger = op.call({**inputs_of(op, call), **{name: _each(call.args[name], grown) for name in op.input_tensors}})
    return larger if is_valid(op, larger) else call


def _changes(op: Operator, call: Call) -> Iterator[tuple[str, Args]]:
    """Each way in which a twin may differ: its label, and the arguments that it replaces."""
    yield from _changes_to_all_inputs(op, call)
    for name, value in call.args.items():
        if value is not None:
            for label, changed in _changes_to_argument(op, call, name):
                yield f"{name}-{label}", {name: changed}


def _changes_to_all_inputs(op: Operator, call: Call) -> Iterator[tuple[str, Args]]:
    lead = call.lead

    def all_inputs(**fields: Any) -> Args:
        def change(tensor: Tensor) -> Tensor:
            return replace(tensor, **fields) if (tensor.dtype, tensor.shape) == (lead.dtype, lead.shape) else tensor

        return {name: _each(call.args[name], change) for name in op.input_tensors}

    for other in _as_wide_as(lead.dtype, _lasting_dtypes(op)):
        if other in ORDINARY:
            yield other.name, all_inputs(dtype=other)
    yield "reshaped", all_inputs(shape=lead.shape[::-1])
    yield "format", all_inputs(format="NCL" if lead.rank == 3 else "NCHW")


def _changes_to_argument(op: Operator, call: Call, name: str) -> Iterator[tuple[str, Any]]:
    value = call.args[name]
    if name in op.tensors:
        for layout in ("transposed", "offset", "gaps"):
            yield layout, _each(value, partial(replace, layout=layout))
        if name != op.tensors[0] and name in op.inputs:
            yield "row", _each(value, lambda tensor: replace(tensor, shape=tensor.shape[-1:]))
        for other in _as_wide_as(call.lead.dtype, op.mixes.get(name, ())):
            yield other.name, _each(value, partial(replace, dtype=other))
    elif name in op.scalars:
        yield "value", _each(value, lambda scalar: Scalar(scalar.dtype, scalar.dtype.round(scalar.value + 1)))
        yield "same-bits", _each(value, _same_bits)
    elif isinstance(value, list) and value != value[::-1]:
        yield "reversed", value[::-1]
    elif isinstance(value, bool):
        yield "flipped", not value
    elif isinstance(value, int):
        yield "other", value - 1
    elif isinstance(value, float):
        yield "other", value * 64


def _as_wide_as(dtype: DType, others: Sequence[DType]) -> list[DType]:
    return [other for other in others if other.bits == dtype.bits and other is not dtype]


def _same_bits(scalar: Scalar) -> Scalar:
    """The same bytes under another dtype."""
    kind = "int" if scalar.dtype.is_inexact else "float"
    other = next((d for d in ORDINARY if d.bits == scalar.dtype.bits and d.kind == kind), scalar.dtype)
    bits = np.asarray(scalar.dtype.encode([scalar.value])).view(other.storage)
    return Scalar(other, other.decode(bits)[0].item())


def long_run(op: Operator, companions: Sequence[Operator]) -> Iterator[Derived]:
    """Hundreds of small calls in a shuffled order, many of them repeated, among those of other operators."""
    small = [d for member in (op, op, *companions) for d in sweeps.plain_calls(member)]
    pool = [call for derived in small for call in derived.calls(REFERENCE_CHIP)]
    chance = random.Random(op.name).random
    yield fixed("long-run", [pool[0], *(pool[int(chance() * len(pool))] for _ in range(_LONG_RUN_STEPS))])
