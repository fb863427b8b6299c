"""Follows an executor's tensors, to tell a result in which the device had a part from one that the host made alone.

An executor may launch an operator and return something else, and would then pass any kernel.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from torch.utils.weak import WeakIdKeyDictionary

from ...golden.tensors import torch
from .values import tensors_in

_COMPUTE_NOTHING = frozenset(
    {"to", "cpu", "npu", "copy_", "clone", "contiguous", "reshape", "type", "type_as", "float", "half", "bfloat16"}
    | {"tensor", "as_tensor", "empty", "empty_like", "zeros", "zeros_like"}
)
# After these, values go where they cannot be followed.
_LEAVE_TORCH = frozenset({"numpy", "__array__", "tolist", "item", "__float__", "__int__", "__index__", "__dlpack__"})


class Provenance(torch.overrides.TorchFunctionMode):
    """Whatever cannot be followed is taken to be the device's work."""

    def __init__(self, inputs: Iterable[torch.Tensor]) -> None:
        super().__init__()
        self._storages = WeakIdKeyDictionary()  # whether each holds work of the device's
        self._has_lost_track = False
        self._mark(inputs, False)

    def is_from_device(self, tensor: torch.Tensor) -> bool:
        if not torch._C._has_storage(tensor):
            return True
        return self._storages.get(tensor.untyped_storage(), self._has_lost_track or not tensor.is_cpu)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        name, given = getattr(func, "__name__", ""), tensors_in([args, kwargs])
        # The tensors of torch.func's transforms have no storage.
        if not all(map(torch._C._has_storage, given)):
            return func(*args, **(kwargs or {}))
        reads_work = any(map(self.is_from_device, given)) if given else self._has_lost_track
        returned = func(*args, **(kwargs or {}))

        stored = filter(torch._C._has_storage, tensors_in(returned))
        made = [tensor for tensor in stored if not _is_view_of_any(tensor, given)]
        computes_there = name not in _COMPUTE_NOTHING and not all(tensor.is_cpu for tensor in (*given, *made))
        is_work = reads_work or computes_there
        self._mark(made, is_work)
        if is_work and _may_write_to_arguments(func, given, returned):
            self._mark(given, True)
        self._has_lost_track |= reads_work and name in _LEAVE_TORCH
        return returned

    def _mark(self, tensors: Iterable[torch.Tensor], is_work: bool) -> None:
        for tensor in filter(torch._C._has_storage, tensors):
            self._storages[tensor.untyped_storage()] = is_work


def _may_write_to_arguments(func: Callable[..., Any], given: Sequence[torch.Tensor], returned: Any) -> bool:
    """Version counters do not tell: neither foreach nor a package's own operator need advance them."""
    if returned is None or isinstance(func, torch._ops.OpOverloadPacket | torch._ops.OpOverload):
        return True
    return any(result is argument for result in tensors_in(returned) for argument in given)


def _is_view_of_any(tensor: torch.Tensor, others: Sequence[torch.Tensor]) -> bool:
    return any(tensor.untyped_storage() is other.untyped_storage() for other in others)
