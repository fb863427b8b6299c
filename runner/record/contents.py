"""From what a tensor held to the keys that give its data in a case file: exactly, or as statistics."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from ...golden.dtypes import Array, DType
from ...golden.layout import PLAIN_FORMATS
from ...golden.npy import write_bits
from .calls import LeftOut, Operand, json_number
from .spool import Before

NO_ROOM = "its tensors did not fit within --max-disk"
DATA_FOLDER = "data"
_MOST_VALUES_IN_TEXT = 64
_DIGITS = 3
_MASKED = -9984  # -10,000 in bfloat16
_LARGEST_INDEX = 1 << 27


class Contents:
    """Of one call. Exact data that is too long to read goes into .npy files, one for each distinct content."""

    def __init__(self, keep_data: bool) -> None:
        self._keep_data = keep_data
        self._unsaved: dict[str, tuple[Array, DType]] = {}
        self.lacked_room = False  # for what --keep-data asks

    def data_of(self, operand: Operand, before: Before | None, may_be_output: bool) -> dict[str, Any]:
        """Raises LeftOut."""
        if 0 in operand.shape:
            return {}
        if before is None or not before.sample or not before.is_read:
            return _unread(operand)
        sample = _elements(np.frombuffer(before.sample, np.uint8), operand.dtype)
        if before.is_constant and operand.dtype.bits >= 8:
            return {"fill": _numbers(sample[:1], operand.dtype)[0]}
        if not before.steers and not self._keep_data:
            return statistics(sample, operand.dtype)
        bits = _every_element(operand, before)
        if bits is None and before.steers:
            raise LeftOut(NO_ROOM)
        if bits is None:
            self.lacked_room = True
            return statistics(sample, operand.dtype)
        if may_be_output and not self._keep_data and _may_be_stale(bits, operand.dtype):
            return statistics(sample, operand.dtype)
        return self._exactly(bits, operand.dtype)

    def _exactly(self, bits: Array, dtype: DType) -> dict[str, Any]:
        if bits.size <= _MOST_VALUES_IN_TEXT and bits.ndim:
            return {"values": np.array(_numbers(bits.reshape(-1), dtype), object).reshape(bits.shape).tolist()}
        bits = np.ascontiguousarray(bits)
        digest = xxhash.xxh3_64(f"{dtype.name}{bits.shape}".encode())
        digest.update(bits.data)
        name = f"{DATA_FOLDER}/{digest.hexdigest()}.npy"
        self._unsaved[name] = bits, dtype
        return {"file": name}

    def save(self, folder: Path) -> list[Path]:
        """Gives the files that no earlier call has written."""
        new = {folder / name: content for name, content in self._unsaved.items() if not (folder / name).exists()}
        for path, (bits, dtype) in new.items():
            path.parent.mkdir(exist_ok=True)
            write_bits(path, bits, dtype)
        return list(new)


def statistics(sample: Array, dtype: DType) -> dict[str, Any]:
    """Of the finite values. Floats are rounded to a few digits, so that not even the extremes are given away."""
    values = dtype.decode(sample)
    if dtype.kind == "complex":
        values = values.view(dtype.part.numpy)
    with np.errstate(all="ignore"):
        finite = values[np.isfinite(values)]
        if not finite.size:
            return {"fill": json_number(values[0].item())}
        if dtype.is_inexact:
            finite = _without_masked(finite)
        mean, deviation = finite.mean(dtype=np.float64), finite.std(dtype=np.float64)
    bounds = [finite.min().item(), finite.max().item()]
    if dtype.is_inexact:
        bounds = [_rounded(bound) for bound in bounds]
    # Packed integers need every one of their bits drawn, and a normal draw would give the low ones too few.
    if not math.isfinite(deviation) or (dtype.kind == "int" and dtype.bits > 16):
        return {"range": bounds}
    return {"normal": [_rounded(mean), _rounded(deviation)], "range": bounds}


def _without_masked(values: Array) -> Array:
    """One masked logit would so widen the deviation that half of a replay's elements are cut to the greatest."""
    others = values[values > _MASKED]
    stand_apart = others.size and np.abs(others).max() < abs(_MASKED) / 10
    return others if stand_apart else values


def _rounded(value: Any) -> float:
    short = float(f"{value:.{_DIGITS}g}")
    return short if math.isfinite(short) else float(value)


def _may_be_stale(bits: Array, dtype: DType) -> bool:
    """An output's memory holds whatever lay there before, which may be weights. Indices and masks look tamer."""
    if dtype.bits < 32 or dtype.is_inexact:
        return np.unique(bits).size > 2
    values = dtype.decode(bits)
    is_large = np.abs(values.astype(np.float64)) >= _LARGEST_INDEX
    return bool((is_large & ~np.isin(values, dtype.limits)).any())


def _unread(operand: Operand) -> dict[str, Any]:
    if not operand.dtype.is_inexact:
        raise LeftOut(f'"{operand.parameter.name}" may steer addresses and was not read, as in a graph capture')
    return {"range": [0, 1]}


def _numbers(bits: Array, dtype: DType) -> list[Any]:
    values = dtype.decode(bits).tolist()
    return [bool(value) if dtype.kind == "bool" else json_number(value) for value in values]


def _elements(raw: Array, dtype: DType) -> Array:
    if dtype.bits == 4:
        return np.stack([raw & 0xF, raw >> 4], axis=1).reshape(-1)
    return raw.view(dtype.storage)


def _every_element(operand: Operand, before: Before) -> Array | None:
    """In the tensor's own order, which undoes that of views.c. None if only a sample was kept."""
    raw = np.memmap(before.whole, np.uint8, "r") if before.whole.exists() else np.frombuffer(before.sample, np.uint8)
    bits = _elements(raw, operand.dtype)
    is_plain = operand.format in PLAIN_FORMATS
    shape = operand.layout.distinct(operand.shape) if is_plain else (operand.layout.size,)
    if bits.size < math.prod(shape):
        return None
    bits = bits[: math.prod(shape)]
    if not is_plain:
        return bits
    order = sorted(range(len(shape)), key=lambda axis: -abs(operand.layout.strides[axis]))
    return bits.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())
