"""A request's arguments as torch takes them."""

from collections.abc import Sequence
from typing import Any

import torch

from .backend import Place
from .protocol import Buffer, DTypeValue, Request, ScalarValue, Stop
from .torch_fractals import fractal_tensor

_TORCH_NAMES = {"float8_e8m0": "float8_e8m0fnu"}


def torch_dtype(name: str) -> torch.dtype | None:
    found = getattr(torch, _TORCH_NAMES.get(name, name), None)
    return found if isinstance(found, torch.dtype) else None


def item_size(buffer: Buffer) -> int:
    return _required_dtype(buffer.dtype).itemsize


def tensor_at(place: Place, buffer: Buffer) -> torch.Tensor:
    """No operator runs. The storage leaves the guard bands out and cannot grow, so torch cannot move the tensor."""
    tensor = torch.empty(0, dtype=_required_dtype(buffer.dtype), device=place.block.device)
    if not buffer.nbytes:
        # torch_npu 2.7 lets no empty storage have an address.
        return tensor.as_strided(buffer.shape, buffer.strides)
    storage = place.block[place.offset : place.offset + buffer.nbytes]
    if buffer.in_fractals:
        return fractal_tensor(storage, tensor.dtype, buffer)
    if buffer.dtype == "int32" and len(buffer.shape) == 2 and buffer.strides == (1, buffer.shape[0]):
        # Along which axis int32 carries int4, torch_npu tells by the shape with which the storage was made.
        return tensor.set_(storage, buffer.offset, buffer.shape[::-1], buffer.strides[::-1]).t()
    return tensor.set_(storage, buffer.offset, buffer.shape, buffer.strides)


def torch_arguments(request: Request, tensors: Sequence[torch.Tensor]) -> list[Any]:
    """An output that is in the memory of an input is the very same object, also if it is a list."""
    lists: dict[tuple[int, ...], list[torch.Tensor]] = {}

    def convert(c_type: str, value: Any) -> Any:
        if value is None:
            return None
        if c_type == "aclTensor*":
            return tensors[value]
        if c_type == "aclTensorList*":
            return lists.setdefault(tuple(value), [tensors[position] for position in value])
        # Not recursive: a closure that holds itself would keep the tensors until the next garbage collection.
        return list(map(_plain, value)) if isinstance(value, list) else _plain(value)

    return [convert(c_type, value) for c_type, value in request.arguments]


def _plain(value: Any) -> Any:
    if isinstance(value, DTypeValue):
        return _required_dtype(value.name)
    return value.value if isinstance(value, ScalarValue) else value


def _required_dtype(name: str) -> torch.dtype:
    dtype = torch_dtype(name)
    if dtype is None:
        raise Stop("not_exercised", f"torch {torch.__version__} has no {name}")
    return dtype
