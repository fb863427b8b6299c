"""Runs a case's aclnn-side hooks around the launch, which the worker makes."""

import copy
import ctypes
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...executors.contract.prototype import Prototype
from ...golden.dtypes import Array
from ...golden.layout import Layout, row_major
from ...golden.tensors import torch
from .golden_side import Golden, Inputs, places, registered
from .messages import Launched, Outcome, Planned, TensorArgument, TroubleError, Value
from .shim.acl_wrapper import DeviceTensor, forget_handles, meaning_of, nnopbase
from .shim.aclnn_api import AclnnBaseApi, Backend
from .shim.api import ACCURACY_REGISTRY, get_output_data_infos, task_result
from .shim.npu import HostAsNpu
from .values import as_results, hold, leaves, our_dtype, tensor_of

_C_TYPES = {"?": "bool", "f": "float", "d": "double", "z": "char*", "b": "int8_t", "B": "uint8_t", "h": "int16_t"}
_C_TYPES |= {"H": "uint16_t", "i": "int32_t", "I": "uint32_t", "l": "int64_t", "L": "uint64_t"}
_C_TYPES |= {"q": "int64_t", "Q": "uint64_t"}


def _held(arguments: Iterable[Any]) -> Iterator[DeviceTensor]:
    for argument in arguments:
        meaning = meaning_of(argument)
        members = meaning.value if isinstance(meaning, Value) and meaning.c_type == "aclTensorList*" else [meaning]
        yield from (member for member in members if isinstance(member, DeviceTensor))


def _memory(tensor: torch.Tensor) -> Any:
    return (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()) if tensor.numel() else id(tensor)


def _storages(values: Iterable[Any]) -> set[int]:
    return {leaf.untyped_storage().data_ptr() for leaf in leaves(list(values)) if isinstance(leaf, torch.Tensor)}


class AclnnSide:
    """`exchange` hands the call to the worker, and gives what its launches left."""

    def __init__(
        self,
        inputs: Inputs,
        golden: Golden | None,
        prototype: Prototype | None,
        exchange: Callable[[Planned], Launched],
    ) -> None:
        self._case, self._golden, self._prototype, self._exchange = inputs.case, golden, prototype, exchange
        self._data = inputs.fresh(last=True)
        self._backend = Backend(self._case, self._data, self._launch)
        self._numbers: dict[Any, TensorArgument] = {}
        self._tensors: dict[int, torch.Tensor] = {}
        self._launched: Launched | None = None

    def run(self) -> list[Outcome]:
        try:
            with HostAsNpu():
                executor = self._prepare()
                executor()
                if self._launched is None:
                    raise TroubleError("not_exercised", "the executor's __call__ never launches the operator")
                # after_call may use up the lists that the executor holds.
                state = {name: copy.copy(v) if isinstance(v, list | dict) else v for name, v in vars(executor).items()}
                packages = list(self._backend.output_packages)
                outcomes = [self._outcome(executor, self._backend.output_packages)]
                for contents in self._launched.contents[1:]:
                    vars(executor).update(state)
                    self._fill(contents)
                    outcomes.append(self._outcome(executor, packages))
            return outcomes
        finally:
            forget_handles()

    def _prepare(self) -> Any:
        case, backend, data = self._case, self._backend, self._data
        task = task_result(case, "pyaclnn")
        task.output_info_list = get_output_data_infos(self._golden.results) if self._golden else []
        editor = registered(case.api_type, "api_type")(task)
        editor.init_by_input_data(data)
        self._given = places(data)
        executor = registered(case.aclnn_api_type, "aclnn_api_type")(task, backend)
        backend.executors = [executor, editor]
        prepared = executor.init_by_input_data(data)
        if not isinstance(prepared, tuple | list) or len(prepared) != 2:
            raise TypeError("init_by_input_data must return the arguments and the output packages")
        backend.input_args, backend.output_packages = prepared
        if self._golden is None:
            self._add_any_outputs()
        elif type(executor).init_by_input_data is AclnnBaseApi.init_by_input_data:
            self._fit_outputs(self._golden)
        return executor

    def _add_any_outputs(self) -> None:
        """A call that is to be refused may have no golden, and must still be given outputs."""
        backend = self._backend
        model = next((held.tensor for held in _held(backend.input_args)), torch.zeros(1))
        kinds = [p.kind for p in self._prototype.parameters[len(backend.input_args) :]] if self._prototype else None
        for index, kind in enumerate(["tensor"] * ("Inplace" not in self._case.op) if kinds is None else kinds):
            if kind in ("tensor", "tensors"):
                entries = get_output_data_infos([model] if kind == "tensors" else model)
                backend.input_args += backend.convert_output_data(entries[0], index)

    def _fit_outputs(self, golden: Golden) -> None:
        """With no hook to say otherwise, the prototype shows whether results are written in place, or go in a list."""
        backend, prototype = self._backend, self._prototype
        inputs = backend.input_args[: len(backend.input_args) - len(backend.output_packages)]
        kinds = [parameter.kind for parameter in prototype.parameters[len(inputs) :]] if prototype else None
        members = [one for package in backend.output_packages for one in getattr(package, "tensors", [package])]
        in_place = bool(self._case.outputs) or "Inplace" in self._case.op if kinds is None else not kinds
        if in_place and (golden.in_place or "Inplace" in self._case.op):
            written = _storages(self._given.get(place) for place in golden.in_place)
            found = [one for one in inputs if any(_storages([held.tensor]) & written for held in _held([one]))]
            order = [_storages([self._given.get(place)]) for place in golden.in_place]
            found.sort(key=lambda one: [bool(_storages(h.tensor for h in _held([one])) & s) for s in order].index(True))
            backend.input_args, backend.output_packages = inputs, found or inputs[:1]
        elif kinds in (["tensors"], ["tensor"] * len(members)) and members:
            backend.output_packages = [nnopbase.create_x_list(members)] if kinds == ["tensors"] else members
            backend.input_args = [*inputs, *backend.output_packages]

    def _launch(self, arguments: list[Any]) -> None:
        if self._launched is not None:
            raise TroubleError("not_supported", "the executor launches its operator more than once")
        executor = self._backend.executors[0]
        read = list(self._backend.output_packages)
        if type(executor).after_call is not AclnnBaseApi.after_call and not read:
            read = [one for one in leaves(list(vars(executor).values())) if hasattr(one, "pytensor")] or arguments
        self._results = {_memory(held.tensor) for held in _held(read)}
        changed = self._golden.changed if self._golden else set()
        self._unchanging = _storages(value for place, value in self._given.items() if place not in changed)
        planned = Planned([self._value(argument) for argument in arguments], self._signature())
        self._launched = self._exchange(planned)
        self._fill(self._launched.contents[0])

    def _signature(self) -> str | None:
        for executor in self._backend.executors:
            stated = getattr(executor, "get_cpp_func_signature_type", lambda: None)()
            if isinstance(stated, str):
                return stated
        return None

    def _value(self, argument: Any) -> Value:
        meaning = meaning_of(argument)
        if meaning is None:
            return Value("void*", None)
        if isinstance(meaning, DeviceTensor):
            return Value("aclTensor*", self._tensor(meaning))
        if isinstance(meaning, Value):
            if meaning.c_type == "aclTensorList*":
                return Value(meaning.c_type, [member and self._tensor(member) for member in meaning.value])
            return meaning
        if isinstance(meaning, ctypes._SimpleCData) and getattr(meaning, "_type_", None) in _C_TYPES:
            c_type, value = _C_TYPES[meaning._type_], meaning.value  # type: ignore[attr-defined]
            return Value(c_type, value.decode(errors="replace") if isinstance(value, bytes) else value)
        if isinstance(meaning, bytes):
            return Value("char*", meaning.decode(errors="replace"))
        converted = self._backend.convert_input_data(meaning)[0]
        if converted is meaning:
            raise TroubleError("case", f"a {type(meaning).__name__} cannot be passed to {self._case.op}")
        return self._value(converted)

    def _tensor(self, held: DeviceTensor) -> TensorArgument:
        tensor, memory = held.tensor, _memory(held.tensor)
        if memory not in self._numbers:
            # Of an expanded view, only the elements that are distinct.
            distinct = tensor[tuple(slice(None) if step else slice(1) for step in tensor.stride())]
            self._tensors[len(self._numbers)] = distinct
            self._numbers[memory] = TensorArgument(
                number=len(self._numbers),
                dtype=our_dtype(tensor.dtype),
                shape=tuple(tensor.shape),
                layout=_layout(held),
                format=held.format,
                bits=None if held.is_fresh and not tensor._version else hold(distinct).bits,
                is_result=memory in self._results,
                may_change=not _storages([tensor]) & self._unchanging,
                name=held.name,
            )
        return self._numbers[memory]

    def _fill(self, contents: dict[int, Array]) -> None:
        for number, bits in contents.items():
            tensor = self._tensors[number]
            if len(bits) == tensor.numel():
                tensor.copy_(tensor_of(np.require(bits, requirements="W"), our_dtype(tensor.dtype), tensor.shape))

    def _outcome(self, executor: Any, packages: list[Any]) -> Outcome:
        assert self._launched is not None
        self._backend.read.clear()
        returned = executor.after_call(packages)
        results = [] if returned is None else list(leaves(as_results(returned)))
        numbers = {id(t): self._numbers.get(_memory(held.tensor)) for t, held in self._backend.read}
        sources = [found.number if (found := numbers.get(id(result))) else None for result in results]
        kept = [hold(result.clone() if id(result) not in numbers else result) for result in results]
        return Outcome(kept, sources, self._objections(results) if self._launched.use_comparator else None)

    def _objections(self, results: list[torch.Tensor]) -> list[str | None]:
        assert self._golden is not None
        kind = ACCURACY_REGISTRY[self._case.accuracy.name]
        # How ATK constructs a comparator is not published, so a constructor that wants arguments is passed over.
        try:
            comparator = kind()
        except TypeError:
            comparator = kind.__new__(kind)
        task = self._backend.executors[0].task_result
        vars(comparator).update({"task_result": task, "case_config": task.case_config} | vars(comparator))
        objections: list[str | None] = []
        for index, (result, golden) in enumerate(zip(results, leaves(self._golden.results), strict=False)):
            found = comparator.compute_accuracy_result(result.clone(), golden.detach().clone(), f"output_{index}.pt")
            fields = getattr(found, "__dict__", {})
            details = ", ".join(f"{key} {value}" for key, value in fields.items() if key not in ("result", "filename"))
            objections.append(None if getattr(found, "result", found) else details[:300] or "it gives no reason")
        return objections


def _layout(held: DeviceTensor) -> Layout | None:
    """ATK gives the view's shape as that of the storage. Where that is too small, the storage is flat."""
    tensor = held.tensor
    shape, strides = tuple(tensor.shape), tuple(tensor.stride())
    if not tensor.numel():
        return None
    layout = Layout(strides, int(tensor.storage_offset()), shape if held.storage is None else held.storage)
    needed = layout.span(shape)[1] + 1
    if math.prod(layout.storage) < needed:
        return Layout(strides, layout.offset, (needed,))
    return None if layout == Layout(row_major(shape), 0, shape) else layout
