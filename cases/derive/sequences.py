"""Calls that follow each other in one process, where a cached plan or a state left behind can show."""

import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...executors.contract.call import Call, Scalar, Tensor
from ...executors.contract.operator import Operator
from ...golden.dtypes import ORDINARY, DType
from ...golden.targets import REFERENCE_CHIP
from . import sweeps
from .recipe import Derived, base_recipe, build, fixed, is_valid

_LONG_RUN_STEPS = 400
Args = dict[str, Any]


def twins(op: Operator, share: float) -> Iterator[Derived]:
    """Two calls that differ in one thing, in both orders, and then the first again."""
    base = base_recipe(op)
    for dtype in [dtype for dtype in op.all_dtypes if dtype in ORDINARY][: 2 if share > 0.5 else 1]:
        model = build(op, {**base, "dtype": dtype.name})
        if model is None:
            continue
        labels = [label for label, _ in _changes(op, model)]
        for turn, (label, order) in enumerate(itertools.product(labels, ("second", "first"))):
            # A shape of its own, which no other case has left in CANN's cache.
            first = _with_rows(op, model, 50 + turn)
            twin = op.call({**_inputs(op, first), **dict(_changes(op, first)).get(label, {})})
            if is_valid(op, first) and is_valid(op, twin):
                calls = [first, twin, first] if order == "second" else [twin, first, twin]
                yield fixed(f"twin/{dtype}/{label}/{order}", [(op, call) for call in calls])


def _lasting_dtypes(op: Operator) -> list[DType]:
    """A dtype that comes or goes with a release would give a sequence other steps there, and so other outputs."""
    lasting = {dtype for support in op.dtypes if support.is_lasting for dtype in support.dtypes}
    return [dtype for dtype in op.all_dtypes if dtype in lasting]


def _inputs(op: Operator, call: Call) -> Args:
    return {name: call.args[name] for name in op.inputs}


def _each(value: Any, change: Any) -> Any:
    return [change(member) for member in value] if isinstance(value, list) else value and change(value)


def _with_rows(op: Operator, call: Call, rows: int) -> Call:
    def grown(tensor: Tensor) -> Tensor:
        return replace(tensor, shape=(rows, *tensor.shape[1:])) if tensor.shape == call.lead.shape else tensor

    larger = op.call({**_inputs(op, call), **{name: _each(call.args[name], grown) for name in op.input_tensors}})
    return larger if is_valid(op, larger) else call


def _changes(op: Operator, call: Call) -> Iterator[tuple[str, Args]]:
    lead = call.lead

    def all_inputs(**fields: Any) -> Args:
        def change(tensor: Tensor) -> Tensor:
            return replace(tensor, **fields) if (tensor.dtype, tensor.shape) == (lead.dtype, lead.shape) else tensor

        return {name: _each(call.args[name], change) for name in op.input_tensors}

    for other in _lasting_dtypes(op):
        if other.bits == lead.dtype.bits and other is not lead.dtype and other in ORDINARY:
            yield other.name, all_inputs(dtype=other)
    yield "reshaped", all_inputs(shape=lead.shape[::-1])
    yield "format", all_inputs(format="NCL" if lead.rank == 3 else "NCHW")
    for name, value in call.args.items():
        if value is None:
            continue
        if name in op.tensors:
            for layout in ("transposed", "offset", "gaps"):
                changed = _each(value, lambda tensor, layout=layout: replace(tensor, layout=layout))
                yield f"{name}-{layout}", {name: changed}
            if name != op.tensors[0] and name in op.inputs:
                yield f"{name}-row", {name: _each(value, lambda tensor: replace(tensor, shape=tensor.shape[-1:]))}
            for other in op.mixes.get(name, ()):
                if other.bits == lead.dtype.bits and other is not lead.dtype:
                    yield f"{name}-{other}", {name: _each(value, lambda t, other=other: replace(t, dtype=other))}
        elif name in op.scalars:
            yield f"{name}-value", {name: _each(value, lambda s: Scalar(s.dtype, s.dtype.round(s.value + 1)))}
            yield f"{name}-same-bits", {name: _each(value, _same_bits)}
        elif isinstance(value, list) and value != value[::-1]:
            yield f"{name}-reversed", {name: value[::-1]}
        elif isinstance(value, bool):
            yield f"{name}-flipped", {name: not value}
        elif isinstance(value, int | float):
            yield f"{name}-other", {name: value - 1 if isinstance(value, int) else value * 64}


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
