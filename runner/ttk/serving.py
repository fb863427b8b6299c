"""One case in the plug-in process: its inputs, its golden, and what the hooks make of a launch's results."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np
import xxhash
from msgspec import structs

from ...cases.ttk.binding import SCALAR_KINDS, TENSOR_KINDS, Binding, Inputs, view_of
from ...cases.ttk.model import Operand, members_of
from ...executors.contract.call import Slot, Tensor, slot_text
from ...executors.contract.described import looks_written, tensor_parameters
from ...golden.dtypes import Array
from ...golden.standards.ttk import TtkAccuracy, ttk_accuracy
from ..atk.messages import Held, TroubleError
from ..atk.values import seed_all
from . import arrays
from .calling import Arguments, call_function, call_golden
from .hooks import Hooks, flattened, objections, pre_compared
from .messages import Review, Reviewed

Goldens = dict[Slot, Any]  # as the plug-in gave them


class Served:
    def __init__(self, binding: Binding, hooks: Hooks, key: str, soc: str, form: arrays.Form) -> None:
        self._binding, self._hooks, self._soc, self._form = binding, hooks, soc, form
        self._seed = xxhash.xxh3_64_intdigest(key.encode())
        self._tensors = {slot: operand.tensor for slot, operand in binding.operands()}
        self.inputs = self._copy_of(binding.draw(key), self._tensors)

    @cached_property
    def accuracy(self) -> TtkAccuracy:
        dtypes = [operand.tensor.dtype for _, operand in self._binding.operands(self._binding.outputs)]
        try:
            return ttk_accuracy(self._hooks.tolerance, dtypes, self._binding.case.closeness)
        except ValueError as error:
            raise TroubleError("golden", f"the plug-in's tolerance cannot be used: {error}") from None

    def customise_inputs(self) -> None:
        """As in TTK, only what the function does to its arguments counts, and not what it returns."""
        if self._hooks.inputs is None:
            return
        arguments = self._arguments(self.inputs, self._tensors)
        arguments.keywords["input_ranges"] = self._of_each(TENSOR_KINDS, lambda operand: operand.span)
        seed_all(self._seed)
        call_function(self._hooks.inputs, arguments)
        # It may have given a tensor other memory, or put another tensor in a list.
        for (name, index), tensor in self._tensors.items():
            value = arguments.by_name[name]
            dtype, shape, bits = arrays.held(value if index is None else value[index])
            if (dtype, shape) != (tensor.dtype, tensor.shape):
                change = f"{slot_text((name, index))} from {tensor} to {dtype}{list(shape)}"
                raise TroubleError("not_supported", f"the input plug-in changes {change}, and only values may change")
            view_of(self.inputs.storages[name, index], tensor)[...] = bits.reshape(shape)

    @cached_property
    def goldens(self) -> Goldens:
        """A plug-in that is written for TTK's wider inputs need not work with the plain ones."""
        try:
            return self._computed(self._tensors)
        except Exception:
            if self.accuracy.widens_golden and self.wider_goldens:
                return self.wider_goldens
            raise

    @cached_property
    def wider_goldens(self) -> Goldens:
        """Empty where the plug-in cannot give them."""
        wider = {
            slot: structs.replace(tensor, dtype=arrays.WIDER.get(tensor.dtype, tensor.dtype))
            for slot, tensor in self._tensors.items()
        }
        with contextlib.suppress(Exception):
            return self._computed(wider)
        return {}

    def _computed(self, tensors: Mapping[Slot, Tensor]) -> Goldens:
        """From copies, since a golden may work in place."""
        arguments = self._arguments(self._copy_of(self.inputs, tensors), tensors)
        seed_all(self._seed + 1)
        values = list(flattened(call_golden(self._hooks.golden, arguments)))
        places = self._output_places()
        if len(values) > len(places):
            self._require_sure_outputs(len(values))
        if len(values) < len(places):
            places = [slot for slot in places if slot in self._tensors]
        pairs = zip(places, values, strict=False)
        goldens = {slot: value for slot, value in pairs if slot in self._tensors and value is not None}
        if not goldens:
            raise TroubleError("golden", "the plug-in's golden returned no tensor for any output")
        return goldens

    def _require_sure_outputs(self, result_count: int) -> None:
        """TTK's rule on names misses an `out` before a `meanOut`, which would then be held against its golden."""
        binding = self._binding
        if binding.case.outputs:
            return
        tensors = tensor_parameters(binding.prototype)
        last = [parameter.name for parameter in tensors].index(binding.outputs[-1])
        if any(looks_written(one) and one.name not in binding.outputs for one in tensors[:last]):
            taken = f"TTK's rule on names takes only {', '.join(binding.outputs)} for an output"
            message = f"the plug-in's golden gives {result_count} results, and {taken}"
            raise TroubleError("case", f"{message}. Give the row output_tensor_indexes.")

    def _copy_of(self, inputs: Inputs, tensors: Mapping[Slot, Tensor]) -> Inputs:
        """In the dtypes of `tensors`."""
        storages = {}
        for slot, tensor in tensors.items():
            own, bits = self._tensors[slot].dtype, inputs.storages[slot]
            converted = bits if tensor.dtype is own else tensor.dtype.encode(own.decode(bits))
            storages[slot] = arrays.own_copy(converted, tensor, self._form)
        return Inputs(storages, copy.deepcopy(inputs.attributes))

    def _output_places(self) -> list[Slot]:
        """Also those of null outputs, for which a golden may return something."""
        places: list[Slot] = []
        for name in self._binding.outputs:
            entry = self._binding.entries[name]
            places += [(name, index) for index in range(len(entry))] if isinstance(entry, list) else [(name, None)]
        return places

    def _nested(self, values: Mapping[Slot, Any], name: str) -> Any:
        entry = self._binding.entries[name]
        if isinstance(entry, list):
            return [values.get((name, index)) for index in range(len(entry))]
        return values.get((name, None))

    def _names(self, kinds: Iterable[str]) -> list[str]:
        return [parameter.name for parameter in self._binding.prototype.parameters if parameter.kind in kinds]

    def _of_each(self, kinds: Iterable[str], describe: Callable[[Operand], Any]) -> tuple[Any, ...]:
        described = []
        for name in self._names(kinds):
            entry = self._binding.entries[name]
            members = tuple(None if member is None else describe(member) for member in members_of(entry))
            described.append(members if isinstance(entry, list) else members[0])
        return tuple(described)

    def _arguments(self, inputs: Inputs, tensors: Mapping[Slot, Tensor]) -> Arguments:
        binding, attributes = self._binding, inputs.attributes
        views = {slot: arrays.view(inputs.storages[slot], tensor, self._form) for slot, tensor in tensors.items()}
        by_name = {
            one.name: self._nested(views, one.name) if one.name in binding.entries else attributes[one.name]
            for one in binding.prototype.parameters
        }
        passed_as = {self._tensors[slot].dtype: tensor.dtype.name for slot, tensor in tensors.items()}
        dtypes = list(self._of_each(TENSOR_KINDS, lambda operand: passed_as[operand.tensor.dtype]))
        formats = list(self._of_each(TENSOR_KINDS, lambda operand: operand.tensor.format))
        for position, (dtype, format) in binding.case.nulls.items():
            dtypes[position], formats[position] = dtype, format
        keywords = {
            "short_soc_version": self._soc,
            "testcase_name": binding.case.name,
            "tensor_dtypes": tuple(dtypes),
            "tensor_formats": tuple(formats),
            "scalar_dtypes": self._of_each(SCALAR_KINDS, lambda operand: passed_as[operand.tensor.dtype]),
            "use_torch": self._form == "torch",
            "use_numpy": self._form == "numpy",
            "device": "cpu",
        }
        keywords |= {name: value for name, value in attributes.items() if name not in by_name}
        return Arguments(by_name, self._names(TENSOR_KINDS), binding.pure_outputs, keywords)

    def held_goldens(self, goldens: Goldens) -> dict[Slot, Held]:
        return {slot: fitted(arrays.held(value), self._tensors[slot]) for slot, value in goldens.items()}

    def review(self, request: Review) -> Reviewed:
        reviewed = self._reviewed(request, self.wider_goldens if request.wider else self.goldens)
        is_refused = any(reviewed.objections or ())
        # TTK shows the hook the wider golden, and a kernel must not fail for being more precise than the plain one.
        if is_refused and self.accuracy.widens_golden and self.wider_goldens.keys() == self.goldens.keys():
            with contextlib.suppress(Exception):
                again = self._reviewed(request, self.wider_goldens)
                return reviewed if any(again.objections or ()) else again
        return reviewed

    def _reviewed(self, request: Review, goldens: Goldens) -> Reviewed:
        results = {
            slot: arrays.view(bits.copy(), Tensor(self._tensors[slot].dtype, self._tensors[slot].shape), self._form)
            for slot, bits in request.contents.items()
        }
        copies = {slot: arrays.copied(value) for slot, value in goldens.items()}
        both = [self._nested(side, name) for side in (results, copies) for name in self._binding.outputs]
        seed_all(self._seed + 2)
        if self._hooks.pre_compare is not None:
            both = pre_compared(self._hooks.pre_compare, both)
        places, flat = self._output_places(), list(flattened(both))
        judged = [position for position, slot in enumerate(places) if slot in goldens]
        shown = [arrays.held(arrays.copied(flat[position])) for position in judged]
        due = [arrays.held(arrays.copied(flat[len(places) + position])) for position in judged]
        due = [fitted(golden, Tensor(result.dtype, result.shape)) for golden, result in zip(due, shown, strict=True)]
        if not request.asks_compare or self._hooks.compare is None:
            return Reviewed(shown, due, None)
        found = objections(self._hooks.compare, both, self._context())
        if len(found) == len(places) and all(found[at] is None for at in range(len(places)) if at not in judged):
            return Reviewed(shown, due, [found[position] for position in judged])
        # Its verdicts are not one for each output.
        return Reviewed(shown, due, [next(filter(None, found), None), *[None] * (len(judged) - 1)])

    def _context(self) -> SimpleNamespace:
        case = self._binding.case
        by_name = self._arguments(self._copy_of(self.inputs, self._tensors), self._tensors).by_name
        return SimpleNamespace(
            api_name=case.op,
            testcase_name=case.name,
            input_tensors=tuple(by_name[name] for name in self._names(TENSOR_KINDS)),
            input_scalars=tuple(by_name[name] for name in self._names(SCALAR_KINDS)),
            attributes=MappingProxyType(case.attributes),
            csv_fields=MappingProxyType(case.cells),
        )


def fitted(golden: Held, output: Tensor) -> Held:
    """TTK compares flat arrays, and takes bytes for the codes of a narrow float."""
    if output.dtype.is_minifloat and golden.dtype.name in ("uint8", "int8"):
        golden = golden._replace(dtype=output.dtype)
    return golden._replace(shape=output.shape) if len(golden.bits) == output.size else golden


def digest(parts: Iterable[Array], description: object) -> str:
    found = xxhash.xxh3_128(ascii(description).encode())
    for bits in parts:
        found.update(bits.view(np.uint8).data)
    return found.hexdigest()
