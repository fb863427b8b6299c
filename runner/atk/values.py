"""Between a case's descriptors, the Python values that executors work with, and what is sent to the worker."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import xxhash

from ...cases.atk.inputs import UNBUILDABLE, Descriptor, Input
from ...common.text import encodable
from ...executors.contract.call import Scalar, Tensor
from ...golden.data import generate
from ...golden.dtypes import DTYPES, Array, DType
from ...golden.tensors import as_integers, torch
from .messages import Held, TroubleError
from .shim.data_types import made_by_suite

_TORCH_NAMES = {"float8_e8m0": "float8_e8m0fnu"}
TORCH_DTYPES: dict[DType, torch.dtype] = {
    dtype: found for dtype in DTYPES if (found := getattr(torch, _TORCH_NAMES.get(dtype.name, dtype.name), None))
}
_OUR_DTYPES = {theirs: ours for ours, theirs in TORCH_DTYPES.items()}
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def torch_dtype(dtype: DType) -> torch.dtype:
    if dtype not in TORCH_DTYPES:
        raise TroubleError("not_supported", f"executors work with torch, which has no {dtype}")
    return TORCH_DTYPES[dtype]


def our_dtype(dtype: torch.dtype) -> DType:
    if dtype not in _OUR_DTYPES:
        raise TroubleError("not_supported", f"tensors of {dtype} cannot be passed or compared")
    return _OUR_DTYPES[dtype]


def seed_all(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed % 2**63)


def tensor_of(bits: Array, dtype: DType, shape: Iterable[int]) -> torch.Tensor:
    if not len(bits):
        return torch.empty(tuple(shape), dtype=torch_dtype(dtype))
    return as_integers(bits).view(torch_dtype(dtype)).reshape(tuple(shape))


def hold(tensor: torch.Tensor) -> Held:
    """Shares the tensor's memory where it can."""
    tensor = tensor.int_repr() if tensor.is_quantized else tensor.detach().to_dense()
    dtype = our_dtype(tensor.dtype)
    flat = tensor.resolve_conj().resolve_neg().contiguous().reshape(-1)
    # torch calls one element contiguous whatever its stride.
    flat = flat.as_strided(flat.shape, (1,))
    if dtype.kind != "complex":
        flat = flat.view(_INTEGERS[dtype.itemsize])
    return Held(dtype, tuple(tensor.shape), flat.numpy().view(dtype.storage))


def build(argument: Input, key: str) -> Any:
    """The Python value of one of a case's inputs."""
    drawn = zip(argument.members, argument.draw(key), strict=True)
    values = [_value(member, one, f"{key}/{index}") for index, (member, one) in enumerate(drawn)]
    if not argument.is_group:
        return values[0]
    if argument.is_null:
        return None
    return tuple(values) if argument.stated and argument.stated[0].type.endswith("_tuple") else values


def _value(member: Descriptor, drawn: Any, key: str) -> Any:
    if member.is_made_by_suite:
        seed_all(xxhash.xxh3_64_intdigest(key.encode()))
        return made_by_suite(member)
    if member.dtype in UNBUILDABLE:
        raise TroubleError("not_supported", f'inputs of the dtype "{member.dtype}" can be built only by ATK itself')
    if isinstance(drawn, Tensor):
        torch_dtype(drawn.dtype)
        bits = np.empty(drawn.size, drawn.dtype.storage)
        generate(drawn.data, drawn.dtype, key, bits)
        return tensor_of(bits, drawn.dtype, drawn.shape).detach()
    if isinstance(drawn, Scalar):
        return drawn.value
    if isinstance(drawn, DType):
        return torch_dtype(drawn)
    if member.dtype in ("torch_layout", "torch_memory_format") and drawn is not None:
        if not isinstance(vars(torch).get(drawn), torch.layout | torch.memory_format):
            raise TroubleError("case", f'"{drawn}" is no {member.dtype}')
        return vars(torch)[drawn]
    return drawn


def map_tensors(value: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, dict):
        return {key: map_tensors(member, change) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return _like(value, [map_tensors(member, change) for member in value])
    return value


def _like(model: list[Any] | tuple[Any, ...], members: list[Any]) -> Any:
    return members if isinstance(model, list) else tuple(members)


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for member in value:
            yield from leaves(member)
    elif value is not None:
        yield value


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def as_results(value: Any) -> Any:
    """Tensors, in the lists and tuples that they came in. None stands for no result, and is left out."""
    if isinstance(value, dict):
        value = tuple(value.values())
    if isinstance(value, list | tuple):
        return _like(value, [as_results(member) for member in value if member is not None])
    if isinstance(value, torch.Tensor):
        return value
    if isinstance(value, bool | int | float | complex):
        return torch.tensor(value)
    if hasattr(value, "__array__"):
        array = np.array(value, order="C")
        ours = next((dtype for dtype in TORCH_DTYPES if dtype.name == array.dtype.name), None)
        if ours is not None:
            return tensor_of(array.reshape(-1).view(ours.storage), ours, array.shape)
    raise TroubleError("golden", f"the executor returned {type(value).__name__}, not a tensor")


def digest(value: Any) -> str:
    found = xxhash.xxh3_128()
    for leaf in leaves(value):
        if isinstance(leaf, torch.Tensor):
            held = hold(leaf)
            found.update(f"{held.dtype}{held.shape}".encode())
            found.update(held.bits.view(np.uint8).data)
        else:
            found.update(ascii(leaf).encode())
    return found.hexdigest()


def describe(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if isinstance(value, list | tuple):
        limit = 3 if value and isinstance(value[0], torch.Tensor) else 16
        more = [f"... {len(value)} in all"] if len(value) > limit else []
        return f"[{', '.join([*map(describe, value[:limit]), *more])}]"
    return "null" if value is None else encodable(value)[:80]
