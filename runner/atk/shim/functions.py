"""The function that a case names. ATK evaluates the name; here it is looked up, and only among tensor operations."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from ....common.text import suggest
from ....golden.tensors import torch
from ..messages import NEEDS_NPU, TroubleError

_NAMESPACES = (
    *("torch", "torch.Tensor", "torch.linalg", "torch.fft", "torch.special", "torch._C._nn"),
    *("torch.nn", "torch.nn.functional", "torch.nn.init", "torch.nn.grad", "torch.ops.aten", "torchvision.ops"),
)
_ABBREVIATIONS = {"F": "torch.nn.functional", "nn": "torch.nn"}
# Operators too, but they reach files or run other code.
_NOT_ARITHMETIC = ("from_file", "save", "load", "apply_", "map_", "map2_", "share_memory_", "_print", "warn")
_OF_TORCH_NPU = ("torch_npu.", "torch.ops.npu.")
_PYTHON_MODULES = ("torch.functional", "torch._tensor", "torch.nn.functional", "torch.nn.init", "torch.nn.grad")


def find_function(name: str, on_npu: bool = False) -> Callable[..., Any]:
    first, dot, rest = name.strip().partition(".")
    path = _ABBREVIATIONS.get(first, first) + dot + rest
    if path.startswith(_OF_TORCH_NPU):
        if not on_npu:
            raise TroubleError("not_supported", f"the golden is {name}, which needs an NPU", NEEDS_NPU)
        return _npu_operator(path)
    namespace, _, member = path.rpartition(".")
    overload = None
    if namespace.rpartition(".")[0] == "torch.ops.aten":
        overload, (namespace, _, member) = member, namespace.rpartition(".")
    if namespace not in _NAMESPACES or not member.isidentifier() or member in _NOT_ARITHMETIC:
        raise _refusal(name)
    root, *parts = namespace.split(".")
    owner = functools.reduce(getattr, parts, importlib.import_module(root))
    found = getattr(owner, member, None)
    if overload is not None:
        found = getattr(found, overload, None)
    if found is None:
        hint = suggest(member, dir(owner))
        raise TroubleError("case", f'there is no "{name}" in torch {torch.__version__}.{hint}')
    if not callable(found) or not _is_operation(namespace, member, found):
        raise _refusal(name)
    return found


def _npu_operator(path: str) -> Callable[..., Any]:
    """torch_npu's own functions are those that it also registers with torch."""
    namespace, _, member = path.rpartition(".")
    if f"{namespace}." not in _OF_TORCH_NPU or not member.isidentifier() or "save" in member:
        raise _refusal(path)
    wheel = importlib.import_module("torch_npu")
    operator = getattr(torch.ops.npu, member, None)
    if isinstance(operator, torch._ops.OpOverloadPacket):
        return getattr(wheel, member, operator) if namespace == "torch_npu" else operator
    if hasattr(wheel, member):
        raise _refusal(path)
    raise TroubleError("not_supported", f'there is no "{path}" in torch_npu {wheel.__version__}')


def _is_operation(namespace: str, member: str, found: Any) -> bool:
    if isinstance(found, type):
        return issubclass(found, torch.nn.Module)
    if namespace == "torch.ops.aten":
        return isinstance(found, torch._ops.OpOverloadPacket | torch._ops.OpOverload)
    if namespace == "torch.Tensor":
        return hasattr(torch._C.TensorBase, member) or found in torch.overrides.get_testing_overrides()
    if namespace == "torch":
        return hasattr(torch._C._VariableFunctions, member) or getattr(found, "__module__", "") in _PYTHON_MODULES
    return str(getattr(found, "__module__", None) or "torch").startswith("torch")


def _refusal(name: str) -> TroubleError:
    advice = "Text in a case file is never evaluated; an executor can call anything."
    return TroubleError("case", f'"{name[:200]}" is not the name of one of torch\'s tensor operations. {advice}')
