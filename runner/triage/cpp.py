"""Words a call as C++."""

import math
from collections.abc import Iterable
from typing import Any

from ...executors.contract.prototype import Parameter
from ...golden.layout import format_numbered
from ..device.protocol import DTypeValue, ScalarValue
from .saved import SavedAllocation, SavedCall, SavedTensor


def text(value: str) -> str:
    """A literal that holds any text, with nothing in it that the compiler could take for code."""
    return '"' + "".join(map(_character, value.encode())) + '"'


def _character(byte: int) -> str:
    """Question marks could form a trigraph."""
    is_plain = 32 <= byte < 127 and chr(byte) not in '"\\?'
    return chr(byte) if is_plain else f"\\{byte:03o}"


def number(value: float) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and math.isnan(value):
        return "NAN"
    if isinstance(value, float) and math.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    if isinstance(value, int) and not -(2**63) < value < 2**63:
        return "INT64_MIN" if value < 0 else f"{value}ULL"
    return repr(value)


def braces(values: Iterable[Any]) -> str:
    return "{" + ", ".join(text(value) if isinstance(value, str) else number(value) for value in values) + "}"


def tensor_lines(index: int, saved: SavedTensor) -> list[str]:
    buffer, dtype = saved.buffer, saved.dtype
    lines = [
        f"// {buffer.name}: {dtype}, {format_numbered(buffer.format)}",
        f"call.add({text(buffer.name)}, Role::{buffer.role.title()}, {text(saved.file)}, /*bytes*/ {buffer.nbytes}, "
        f"aclDataType({dtype.code}), /*bits*/ {dtype.bits}, aclFormat({buffer.format}),",
        f"         /*shape*/ {braces(buffer.shape)}, /*strides*/ {braces(buffer.strides)}, /*offset*/ {buffer.offset}, "
        f"/*storage*/ {braces(buffer.storage)});",
    ]
    if saved.is_whole_storage and buffer.role != "input":
        lines.append(f"call.takeWholeStorage({index});")
    if buffer.in_fractals and buffer.role != "input":
        lines.append(f"call.takeFractals({index});")
    if golden := saved.golden:
        reading = f"{text(saved.reading)}, /*parts*/ {dtype.bits // dtype.part.bits}, {text(saved.table)}"
        lines.append(f"call.expect({index}, {braces(golden.shape)}, {braces(golden.files)}, {reading});")
        if golden.rtol is not None:
            lines.append(f"call.allow({index}, /*rtol*/ {golden.rtol!r}, /*largest*/ {dtype.limits[1]!r});")
        if golden.by_property:
            lines.append(f"call.judgedByProperty({index});")
        if golden.refuted_file:
            lines.append(f"call.refute({index}, {text(golden.refuted_file)});")
        if golden.open_file:
            lines.append(f"call.leaveOpen({index}, {text(golden.open_file)});")
    return lines


def allocation_line(saved: SavedAllocation) -> str:
    shared = saved.shared
    members = ", ".join(map(braces, shared.members.items()))
    return f"call.share({text(shared.name)}, {braces(saved.files)}, /*bytes*/ {shared.nbytes}, /*at*/ {{{members}}});"


def arguments(saved: SavedCall) -> list[str]:
    """Phase 1's own arguments, each after its name."""
    parameters = saved.op.prototype.parameters
    values = (value for _, value in saved.request.arguments)
    return [f"/*{p.name}*/ {_argument(p, value)}" for p, value in zip(parameters, values, strict=True)]


def _argument(parameter: Parameter, value: Any) -> str:
    if value is None:
        return "nullptr"
    match parameter.kind:
        case "tensor":
            return f"call.tensor({value})"
        case "tensors":
            return f"call.tensors({braces(-1 if member is None else member for member in value)})"
        case "scalar":
            return f"call.scalar({_scalar(value)})"
        case "scalars":
            return f"call.scalars({{{', '.join(map(_scalar, value))}}})"
        case "ints" | "bools":
            return f"call.{parameter.kind}({braces(value)})"
        case "floats":
            return f"call.floats({{{', '.join(f'float({number(member)})' for member in value)}}})"
        case "text":
            return f"const_cast<char*>({text(value)})"
        case "dtype" if isinstance(value, int):
            return f"aclDataType({value})"
    return f"aclDataType({value.code}) /*{value.name}*/" if isinstance(value, DTypeValue) else number(value)


def _scalar(scalar: ScalarValue | None) -> str:
    """By its bytes, since aclCreateScalar converts nothing."""
    if scalar is None:
        return "Scalar{}"
    data = ", ".join(f"0x{byte:02x}" for byte in scalar.bits)
    return f"Scalar{{aclDataType({scalar.dtype_code}), {{{data}}}}} /*{scalar.value}*/"
