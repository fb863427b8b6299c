"""What a torch call returned: which output each tensor stands for, and the copying of its bytes to that output."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...executors.contract.operator import Operator
from .backend import Backend, Place
from .protocol import Buffer, Request, Stop


def own_results(
    op: Operator, request: Request, given: Sequence[torch.Tensor], returned: Any
) -> dict[int, torch.Tensor]:
    """The results that torch put elsewhere than in the outputs that it was given, by their buffers' positions."""
    results = returned if isinstance(returned, list | tuple) else [returned]
    outputs = {id(tensor) for tensor, buffer in zip(given, request.buffers, strict=True) if buffer.role != "input"}
    if all(result is None or id(result) in outputs for result in _flat(results)):
        return {}
    passed = {p.name: value for p, (_, value) in zip(op.prototype.parameters, request.arguments, strict=True)}
    places = [passed[name] for name in op.written]
    if len(places) == 1:
        results = [returned]
    elif len(results) != len(places):
        places = [place for place in places if place is not None]
    return {position: result for position, result in _pairs(op, places, results) if result is not given[position]}


def _flat(results: Sequence[Any]) -> list[Any]:
    return [member for result in results for member in (result if isinstance(result, list | tuple) else [result])]


def _pairs(op: Operator, place: Any, result: Any) -> list[tuple[int, torch.Tensor]]:
    if place is None or result is None:
        return []
    if isinstance(place, int) and isinstance(result, torch.Tensor):
        return [(place, result)]
    if isinstance(place, list) and isinstance(result, list | tuple) and len(place) == len(result):
        return [pair for member in zip(place, result, strict=True) for pair in _pairs(op, *member)]
    raise Stop("harness", f"the torch call of {op.name} must return None, or a result for {', '.join(op.written)}")


def place_result(backend: Backend, result: torch.Tensor, place: Place, buffer: Buffer) -> None:
    """By way of the host, so that no operator runs. The result fills the first elements, as far as there is room."""
    count = min(result.numel(), math.prod(buffer.shape))
    if not count:
        return
    width, storage = result.element_size(), result.untyped_storage()
    source = np.empty(storage.nbytes(), np.uint8)
    backend.read(storage, 0, source.ctypes.data, source.nbytes)
    if buffer.in_fractals:
        backend.write(place.block, place.offset, source.ctypes.data, buffer.nbytes)
        return
    elements = _view(source, width, result.shape, result.stride(), int(result.storage_offset())).reshape(-1)[:count]

    whole = np.empty(buffer.nbytes, np.uint8)
    view = _view(whole, width, buffer.shape, buffer.strides, buffer.offset)
    if view.flags.c_contiguous:
        elements = np.ascontiguousarray(elements)
        backend.write(place.block, place.offset + buffer.offset * width, elements.ctypes.data, elements.nbytes)
        return
    backend.read(place.block, place.offset, whole.ctypes.data, whole.nbytes)
    view.flat[:count] = elements
    backend.write(place.block, place.offset, whole.ctypes.data, whole.nbytes)


def _view(memory: Any, width: int, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
    bits = np.dtype(f"u{width}" if width <= 8 else f"V{width}")
    return np.ndarray(tuple(shape), bits, memory, offset * width, [stride * width for stride in strides])
