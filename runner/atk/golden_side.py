"""Runs the executor that gives a case's golden. The same steps give the result on an NPU."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xxhash

from ...cases.atk.inputs import Input
from ...cases.atk.model import AtkCase
from ...golden.data import Choice, generate
from ...golden.dtypes import FLOAT32
from ...golden.tensors import torch
from .messages import NO_NPU_SIDE, TroubleError
from .shim.api import API_REGISTRY, InputDataset, OpsDataset, task_result
from .shim.npu import HostAsNpu
from .values import as_results, build, describe, digest, leaves, map_tensors, tensor_of, tensors_in

# One of an InputDataset's fields, and a position or a name there.
InputPlace = tuple[str, Any]

_TENSOR_ARGS: InputPlace = ("tensor_args", None)
# Of the results' own gradients. Ones would hide a kernel that ignores them, and leave softmax nothing but rounding.
_WEIGHTS = Choice(tuple(step / 8 for step in range(4, 13)))
_WIDER = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.float32: torch.float64,
    torch.complex64: torch.complex128,
}


def registered(name: str, key: str) -> Any:
    if name not in API_REGISTRY:
        advice = "--plugin names an executor that lies elsewhere."
        raise TroubleError("case", f'no executor registers the {key} "{name}". {advice}')
    return API_REGISTRY[name]


def places(data: InputDataset) -> dict[InputPlace, Any]:
    found: dict[InputPlace, Any] = {}
    if data.tensor_args is not None:
        found[_TENSOR_ARGS] = data.tensor_args
    for name in ("args", "kwargs", "method_args", "method_kwargs"):
        values = getattr(data, name)
        keyed = values.items() if name.endswith("kwargs") else enumerate(values)
        found |= {(name, key): value for key, value in keyed}
    return found


class Inputs:
    """Built once. Each executor gets a copy of its own, and the same random numbers."""

    def __init__(self, case: AtkCase, seed: int) -> None:
        self.case = case
        self.differentiable: list[InputPlace] = []
        self._data = InputDataset(require_grad=case.backward)
        self._hints: list[InputPlace] = []
        key = self.key = f"{case.op or case.name}/{case.seed}/{seed}"
        self._seed = xxhash.xxh3_64_intdigest(key.encode()) % 2**31 if seed else case.seed
        for prefix, arguments in (("", case.inputs), ("method_", case.method_inputs)):
            for position, argument in enumerate(arguments):
                self._add(prefix, argument, build(argument, f"{key}/{prefix}{position}"))
        if case.tensor_input:
            self._add_tensor_input(case.tensor_input[0], f"{key}/tensor")
        built = places(self._data)
        self.digest = digest(list(built.values()))
        self.description = ", ".join(_describe_input(place, value) for place, value in built.items())

    def _add(self, prefix: str, argument: Input, value: Any) -> None:
        args, kwargs = getattr(self._data, f"{prefix}args"), getattr(self._data, f"{prefix}kwargs")
        if argument.name in kwargs:
            raise TroubleError("case", f'two inputs are named "{argument.name}"')
        place: InputPlace
        if argument.name:
            place = (f"{prefix}kwargs", argument.name)
            kwargs[argument.name] = value
        else:
            place = (f"{prefix}args", len(args))
            args.append(value)
        if argument.is_hint:
            self._hints.append(place)
        if any(member.written.get("backward") is True for member in argument.members):
            self.differentiable.append(place)

    def _add_tensor_input(self, argument: Input, key: str) -> None:
        self._data.tensor_args = build(argument, key)
        if any(member.written.get("backward") for member in argument.members):
            self.differentiable.append(_TENSOR_ARGS)

    def fresh(self, wider: bool = False, last: bool = False) -> InputDataset:
        """The `last` to ask gets the originals, which saves their memory."""

        def copy(tensor: torch.Tensor) -> torch.Tensor:
            dtype = _WIDER.get(tensor.dtype, tensor.dtype) if wider else tensor.dtype
            return tensor.to(dtype, copy=not last)

        data = InputDataset(**map_tensors(vars(self._data), copy))
        if last:
            self._data = InputDataset()
        OpsDataset.case_seed = self._seed
        OpsDataset.seed_everything()
        return data

    def remove_hints(self, data: InputDataset) -> None:
        for name, key in reversed(self._hints):
            values = getattr(data, name)
            if isinstance(values, dict):
                values.pop(key, None)
            elif key < len(values):
                setattr(data, name, [*values[:key], *values[key + 1 :]])


def _describe_input(place: InputPlace, value: Any) -> str:
    _, key = place
    return f"{key}={describe(value)}" if isinstance(key, str) else describe(value)


@dataclass
class Golden:
    results: Any  # a tensor, or lists and tuples of them
    gradients: dict[str, torch.Tensor] = field(default_factory=dict)
    changed: set[InputPlace] = field(default_factory=set)  # the inputs that it wrote to
    in_place: list[InputPlace] = field(default_factory=list)  # where every result is such an input, their places
    differentiable: list[int] = field(default_factory=list)  # the results that the gradients were taken through


def compute_golden(inputs: Inputs, benchmark: bool = False, last: bool = False) -> Golden:
    data = inputs.fresh(benchmark, last)
    with HostAsNpu():
        executor = prepared_executor(inputs.case, data, task_result(inputs.case, "cpu", benchmark))
    return call_executor(executor, inputs, data)


def prepared_executor(case: AtkCase, data: InputDataset, task: Any) -> Any:
    executor = registered(case.api_type, "api_type")(task)
    executor.init_by_input_data(data)
    return executor


def call_executor(executor: Any, inputs: Inputs, data: InputDataset, on_npu: bool = False) -> Golden:
    case = inputs.case
    given = places(data)
    variables = _track_gradients(given, inputs.differentiable if case.backward else [])
    writes_before = _write_counts(given)
    inputs.remove_hints(data)
    returned = executor(data, True)
    changed = {place for place, counts in _write_counts(given).items() if counts != writes_before[place]}

    named = [_place_named(output, given) for output in case.outputs]
    # An executor of the suite's own may heed `outputs` itself, and return those inputs.
    if named and (returned is None or case.has_built_in_golden):
        returned = tuple(places(data).get(place, given[place]) for place in named)
    if returned is None and on_npu:
        raise TroubleError("golden", f'the executor "{case.api_type}" returned nothing on the NPU', NO_NPU_SIDE)
    if returned is None:
        raise TroubleError("golden", f'the executor "{case.api_type}" returned nothing on the CPU')
    results = as_results(returned)
    in_place = named or _places_of_all(results, {place: given[place] for place in changed})
    reached = {index: result for index, result in enumerate(leaves(results)) if variables and result.requires_grad}
    return Golden(results, _gradients(reached, variables, inputs.key), changed, in_place, list(reached))


def _track_gradients(given: dict[InputPlace, Any], differentiable: list[InputPlace]) -> dict[str, torch.Tensor]:
    """By the names of their gradients."""
    variables = {}
    for field_name, key in differentiable:
        name = f"grad_{key}" if field_name == "kwargs" else f"grad_{field_name}{key if key is not None else ''}"
        tensors = tensors_in(given.get((field_name, key)))
        for index, tensor in enumerate(tensors):
            if tensor.is_floating_point() or tensor.is_complex():
                variables[name if len(tensors) == 1 else f"{name}[{index}]"] = tensor.requires_grad_()
    return variables


def _write_counts(given: dict[InputPlace, Any]) -> dict[InputPlace, list[int]]:
    return {place: [tensor._version for tensor in tensors_in(value)] for place, value in given.items()}


def _places_of_all(results: Any, candidates: dict[InputPlace, Any]) -> list[InputPlace]:
    """Empty unless every result is one of these inputs."""
    place_of = {id(tensor): place for place, value in candidates.items() for tensor in tensors_in(value)}
    if any(id(result) not in place_of for result in leaves(results)):
        return []
    return list(dict.fromkeys(place_of[id(result)] for result in leaves(results)))


def _place_named(output: int | str, given: dict[InputPlace, Any]) -> InputPlace:
    if isinstance(output, str) and ("kwargs", output) in given:
        return "kwargs", output
    if ("args", output) in given:
        return "args", output
    if isinstance(output, int) and -len(given) <= output < len(given):
        return list(given)[output]
    raise TroubleError("case", f'"outputs" names {output!r}, and there is no such input')


def _gradients(
    results: dict[int, torch.Tensor], variables: dict[str, torch.Tensor], key: str
) -> dict[str, torch.Tensor]:
    """That of an input which no result depends on is zero."""
    if not results:
        return {}
    weights = [_weights(result, f"{key}/gradient{index}") for index, result in results.items()]
    found = torch.autograd.grad(list(results.values()), list(variables.values()), weights, allow_unused=True)
    return {
        name: torch.zeros(variable.shape, dtype=variable.dtype) if gradient is None else gradient
        for (name, variable), gradient in zip(variables.items(), found, strict=True)
    }


def _weights(result: torch.Tensor, key: str) -> torch.Tensor:
    bits = np.empty(result.numel(), FLOAT32.storage)
    generate(_WEIGHTS, FLOAT32, key, bits)
    return tensor_of(bits, FLOAT32, result.shape).to(result.dtype).to(result.device)
