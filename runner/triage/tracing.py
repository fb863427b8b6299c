"""Turns an executor's torch call into lines of Python that need only torch.

The call is traced rather than copied, since its source may lean on the executor's helpers and closures.
"""

import contextlib
import keyword
import math
import sys
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from functools import partial
from typing import Any

from ...golden.tensors import torch
from ..device.torch_arguments import torch_arguments, torch_dtype
from .saved import SavedCall

# These only describe a tensor, so their answers go into the script as constants.
_QUESTIONS = {"dim", "size", "numel", "stride", "is_contiguous", "is_floating_point", "is_complex", "__len__"}
_PROPERTIES = {"shape", "dtype", "ndim", "layout", "is_cpu", "is_cuda"}
# The script needs these names for itself.
_TAKEN_NAMES = {"tensors", "torch", "float", "complex", "slice", *keyword.kwlist}


class UntraceableError(Exception):
    pass


class _Device(str):
    type, index = "npu", 0  # type: ignore[assignment]


class _Value:
    """Stands for what an expression will give on the NPU."""

    def __init__(self, trace: "_Trace", source: str) -> None:
        self._trace, self._source = trace, source
        self._rehearse: Callable[[], Any] | None = None  # makes the call on tensors that have no data

    def __getattr__(self, name: str) -> "_Value":
        if name.startswith("__"):
            raise AttributeError(name)
        return _Value(self._trace, f"{self._source}.{name}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:  # a setting of torch_npu
            self._trace.settings.append(f"{self._source}.{name} = {self._trace.literal(value)}")

    def __getitem__(self, key: Any) -> "_Value":
        return _Value(self._trace, f"{self._source}[{self._trace.literal(key)}]")

    def __call__(self, *args: Any, **kwargs: Any) -> "_Value":
        return self._trace.call(self._source, args, kwargs)

    def __iter__(self) -> Iterator["_Value"]:
        if self._rehearse is None:
            raise UntraceableError("it depends on a result")
        with torch._C.DisableTorchFunction():
            return iter([self[index] for index in range(len(self._rehearse()))])

    def __bool__(self) -> bool:
        raise UntraceableError("it depends on a result")

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> Any:
        """Lets torch's functions take it. The trace is asked first."""
        return NotImplemented


class _Trace(torch.overrides.TorchFunctionMode):
    def __init__(self, names: dict[int, str]) -> None:
        super().__init__()
        self.names = names
        self.settings: list[str] = []
        self.calls: list[str] = []

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if name == "__get__":
            name = func.__self__.__name__
            if name == "device":
                return _Device("npu")
            return func(*args) if name in _PROPERTIES else _Value(self, f"{self.literal(args[0])}.{name}")
        if name in _QUESTIONS and isinstance(args[0], torch.Tensor):
            return func(*args, **kwargs)
        result = self._record(func, args, kwargs)
        result._rehearse = partial(func, *args, **kwargs)
        return result

    def _record(self, func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> _Value:
        name = func.__name__
        if isinstance(func, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            return self.call(f"torch.ops.{func}", args, kwargs)
        if func is getattr(torch.Tensor, name, None):
            return self.call(f"{self.literal(args[0])}.{name}", args[1:], kwargs)
        dotted = f"torch.{name}" if func is getattr(torch, name, None) else torch.overrides.resolve_name(func)
        if dotted is None and func is not getattr(torch._C._nn, name, None):
            raise UntraceableError(f"{name} is not a public function of torch")
        return self.call(dotted or f"torch._C._nn.{name}", args, kwargs)

    def call(self, function: str, args: Sequence[Any], kwargs: dict[str, Any]) -> _Value:
        words = [*map(self.literal, args), *(f"{key}={self.literal(value)}" for key, value in kwargs.items())]
        self.calls.append(f"{function}({', '.join(words)})")
        return _Value(self, f"result{len(self.calls)}")

    def literal(self, value: Any) -> str:
        if id(value) in self.names:
            return self.names[id(value)]
        if isinstance(value, _Value):
            return value._source
        if isinstance(value, list):
            return f"[{', '.join(map(self.literal, value))}]"
        if isinstance(value, tuple):
            members = ", ".join(map(self.literal, value))
            return f"({members},)" if len(value) == 1 else f"({members})"
        if isinstance(value, complex):
            return f"complex({self.literal(value.real)}, {self.literal(value.imag)})"
        if isinstance(value, float) and not math.isfinite(value):
            return f'float("{value}")'
        if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
            return str(value)
        if value is None or value is ... or isinstance(value, int | float | str | slice):
            return ascii(value)
        raise UntraceableError(f"it uses a {type(value).__name__} of its own")


@contextlib.contextmanager
def _standing_in(namespace: MutableMapping[str, Any], name: str, value: _Value) -> Iterator[None]:
    hidden = {name: namespace[name]} if name in namespace else {}
    namespace[name] = value
    try:
        yield
    finally:
        del namespace[name]
        namespace.update(hidden)


def torch_lines(saved: SavedCall) -> list[str]:
    """The body of a function of `tensors`, the call's tensors in their order. Raises UntraceableError."""
    op = saved.op
    function: Callable[..., Any] | None = op.torch_call
    if function is None:
        raise UntraceableError("its executor gives none")
    tensors = [
        torch.empty_strided(t.buffer.shape, t.buffer.strides, dtype=torch_dtype(t.buffer.dtype), device="meta")
        for t in saved.tensors
    ]
    arguments = torch_arguments(saved.request, tensors)
    trace, lines = _Trace({id(tensor): f"tensors[{index}]" for index, tensor in enumerate(tensors)}), []
    for parameter, value in zip(op.prototype.parameters, arguments, strict=True):
        if parameter.name in op.tensors and value is not None:
            name = f"{parameter.name}_" if parameter.name in _TAKEN_NAMES else parameter.name
            lines.append(f"{name} = {trace.literal(value)}")
            trace.names[id(value)] = name
    try:
        # torch_npu is never loaded in this process, so what it would add is traced too.
        with (
            _standing_in(vars(torch.ops), "npu", _Value(trace, "torch.ops.npu")),
            _standing_in(sys.modules, "torch_npu", _Value(trace, "torch_npu")),
            trace,
        ):
            returned = trace.literal(function(*arguments))
    except Exception as error:
        raise UntraceableError(str(error).partition("\n")[0]) from None
    lines += trace.settings
    calls = trace.calls
    if returned == f"result{len(calls)}":
        returned = calls.pop()
    return [*lines, *(f"result{number} = {call}" for number, call in enumerate(calls, 1)), f"return {returned}"]
