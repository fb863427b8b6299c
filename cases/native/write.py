"""Writes calls as a case file, leaving out whatever the loader would fill in by itself."""

import cmath
import json
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from ...executors.contract.call import Scalar, Tensor
from ...executors.contract.described import Described
from ...executors.contract.following import unstated_data
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...executors.contract.prototype import Prototype
from ...golden.data import Choice, Data, Given, Named, Normal, Uniform, encode_exactly
from ...golden.dtypes import Array, DType
from ...golden.fractals import FRACTAL_LAYOUTS, NZ
from ...golden.layout import Layout, Shape, strided
from ...golden.npy import write_bits
from ..model import Step
from .keys import FORMAT

# More values than these go to a file, where there is a folder for one.
_MOST_WRITTEN_OUT = 1024


def case_text(
    name: str, steps: Sequence[Step], overrides: Sequence[Override] = (), note: str = "", folder: Path | None = None
) -> str:
    """Data files are saved in `folder`, and named by their content."""
    first, *later = (_step(step, folder) for step in steps)
    head: dict[str, Any] = {"format": FORMAT, "op": steps[0].op.name}
    if isinstance(steps[0].op, Described):
        head["prototype"] = _declaration(steps[0].op.prototype)
    if overrides:
        head["overrides"] = msgspec.to_builtins(list(overrides))
    fields = [f'  {{"id": {_json(name)}']
    if note:
        fields.append(f'   "note": {_json(note)}')
    if "writes" in first:
        fields.append(f'   "writes": {_json(first["writes"])}')
    arguments = [f"     {_json(key)}: {_json(value)}" for key, value in first["args"].items()]
    fields.append('   "args": {\n' + ",\n".join(arguments) + "}")
    if "expect" in first:
        fields.append(f'   "expect": {_json(first["expect"])}')
    if later:
        fields.append('   "then": [\n' + ",\n".join(f"     {_json(_changes(first, step))}" for step in later) + "]")
    return _json(head).removesuffix("}") + ', "cases": [\n' + ",\n".join(fields) + "}\n]}\n"


def _declaration(prototype: Prototype) -> str:
    parameters = (f"const {one}" if one.const else str(one) for one in prototype.parameters)
    return f"{prototype.name}({', '.join(parameters)})"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _changes(first: dict[str, Any], step: dict[str, Any]) -> dict[str, Any]:
    """A later call has the arguments of the first, unless it gives its own. `{}` is the usual output."""
    if step["op"] != first["op"]:
        return step
    args = {name: step["args"].get(name, {}) for name in first["args"] | step["args"]}
    own = {name: value for name, value in args.items() if _json(value) != _json(first["args"].get(name, {}))}
    return {key: value for key, value in step.items() if key != "op"} | {"args": own}


def _step(step: Step, folder: Path | None) -> dict[str, Any]:
    op, call = step.op, step.call
    usual = op.call({name: call.args[name] for name in op.inputs})
    args = {}
    for parameter in op.prototype.parameters:
        name = parameter.name
        if name in op.aliases:
            args[name] = op.aliases[name]
        elif name not in op.pure_outputs or isinstance(op, Described):
            args[name] = _argument(op, name, call.args[name], folder)
        elif (output := _output(call.args[name], usual.args[name])) != {}:
            args[name] = output
    written: dict[str, Any] = {"op": op.name, "args": args}
    if isinstance(op, Described):
        written["writes"] = [*op.written, *(name for name, own in op.aliases.items() if own in op.pure_outputs)]
    return written if step.status is None else written | {"expect": {"status": step.status}}


def _argument(op: Operator, name: str, value: Any, folder: Path | None) -> Any:
    if isinstance(value, list):
        members = [_argument(op, name, member, folder) for member in value]
        return _counted(members) if name in op.tensors else members
    if isinstance(value, Tensor):
        data = _data_keys(op, name, value, folder)
        placed = _format_and_layout(value, op.usual_format(value.rank))
        return {"dtype": value.dtype.name, "shape": list(value.shape), **data, **placed}
    if isinstance(value, Scalar):
        return {"dtype": value.dtype.name, "value": _number(value.value)}
    return value.name if isinstance(value, DType) else _number(value)


def _data_keys(op: Operator, name: str, tensor: Tensor, folder: Path | None) -> dict[str, Any]:
    """With no contract, it is its data that keeps a written tensor from being poisoned."""
    is_described = isinstance(op, Described)
    must_be_said = is_described and name in op.in_place
    if name in op.pure_outputs or (tensor.data == unstated_data(op, name) and not must_be_said):
        return {}
    shape = tensor.placement.room if is_described and tensor.is_blocked else tensor.placement.distinct(tensor.shape)
    return _data(tensor.data, tensor.dtype, shape, folder)


def _counted(members: list[Any]) -> list[Any]:
    """Neighbours that are alike become one member with a count."""
    counted = []
    for _, alike in groupby(members, _json):
        run = list(alike)
        if len(run) > 1 and run[0] is not None:
            counted.append(run[0] | {"count": len(run)})
        else:
            counted += run
    return counted


def _output(value: Any, usual: Any) -> Any:
    if isinstance(value, list):
        members = [_output(member, usual[min(index, len(usual) - 1)]) for index, member in enumerate(value)]
        return {} if members == [{}] * len(usual) else _counted(members)
    if value is None:
        return None
    fields: dict[str, Any] = {}
    if value.dtype is not usual.dtype:
        fields["dtype"] = value.dtype.name
    if value.shape != usual.shape or isinstance(value.layout, Layout):
        fields["shape"] = list(value.shape)
    return fields | _format_and_layout(value, usual.format)


def _format_and_layout(tensor: Tensor, usual_format: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if tensor.format != (NZ if tensor.layout in FRACTAL_LAYOUTS else usual_format):
        fields["format"] = tensor.format
    if isinstance(tensor.layout, Layout):
        fields["layout"] = _strides(tensor.layout, tensor.shape)
    elif tensor.layout != "contiguous" or tensor.format == NZ:
        fields["layout"] = tensor.layout
    if tensor.memory:
        fields["memory"] = {"name": tensor.memory.name, "at": tensor.memory.at}
    return fields


def _strides(layout: Layout, shape: Shape) -> dict[str, Any]:
    written: dict[str, Any] = {"strides": list(layout.strides)}
    if layout.offset:
        written["offset"] = layout.offset
    if layout != strided(shape, layout.strides, layout.offset):
        written["storage"] = list(layout.storage)
    return written


def _data(data: Data, dtype: DType, shape: Shape, folder: Path | None) -> dict[str, Any]:
    match data:
        case Named(name):
            return {"data": name}
        case Uniform(low, high):
            return {"range": [_number(low), _number(high)]}
        case Normal(mean, deviation, bounds):
            clipped = {"range": list(map(_number, bounds))} if bounds else {}
            return {"normal": [sum(mean) / 2, sum(deviation) / 2], **clipped}
        case Choice(choices):
            held = _numbers(encode_exactly(choices, dtype), dtype)  # a contract's choice serves every dtype
            return {"fill": held[0]} if len(held) == 1 else {"choice": held}
    assert isinstance(data, Given)
    if folder is not None and data.bits.size > _MOST_WRITTEN_OUT:
        name = f"{xxhash.xxh3_64_hexdigest(f'{dtype}{shape}'.encode() + data.bits.tobytes())}.npy"
        write_bits(folder / name, data.bits.reshape(shape), dtype)
        return {"file": name}
    values = _numbers(data.bits, dtype)
    if not values:
        return {}
    if len(set(map(repr, values))) == 1:
        return {"fill": values[0]}
    return {"values": np.array(values, object).reshape(shape).tolist()}


def _numbers(bits: Array, dtype: DType) -> list[Any]:
    """Floats get the fewest digits that give their bits back."""
    values = dtype.decode(bits)
    if dtype.kind == "float" and dtype.bits < 64:
        short = np.array([float(str(value)) for value in values])
        # Rounded up, the largest value would be one that the type cannot hold.
        fits = (dtype.encode(short) == bits) & (np.abs(short) <= dtype.limits[1])
        values = np.where(fits, short, values)
    return [_number(bool(value) if dtype.kind == "bool" else value) for value in values.tolist()]


def _number(value: Any) -> Any:
    """JSON has no complex number, infinity or NaN."""
    if isinstance(value, complex) or (isinstance(value, float) and not cmath.isfinite(value)):
        return repr(value).strip("()")
    return value.item() if isinstance(value, np.generic) else value
