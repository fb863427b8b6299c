"""Runs the executor that gives a case's golden."""

from dataclasses import dataclass, field
from typing import Any

import xxhash

from ...cases.atk.model import AtkCase
from ...golden.tensors import torch
from .messages import TroubleError
from .shim.api import API_REGISTRY, InputDataset, OpsDataset, task_result
from .shim.npu import HostAsNpu
from .values import as_results, build, describe, digest, leaves, map_tensors

# A place in an InputDataset: one of its fields, and a position or a name there.
Place = tuple[str, Any]

_WIDER = {torch.float16: torch.float32, torch.bfloat16: torch.float32, torch.float32: torch.float64}
_WIDER[torch.complex64] = torch.complex128


def registered(name: str, key: str) -> Any:
    if name not in API_REGISTRY:
        advice = "--plugin names an executor that lies elsewhere."
        raise TroubleError("case", f'no executor registers the {key} "{name}". {advice}')
    return API_REGISTRY[name]


def places(data: InputDataset) -> dict[Place, Any]:
    found: dict[Place, Any] = {("tensor_args", None): data.tensor_args} if data.tensor_args is not None else {}
    for name in ("args", "kwargs", "method_args", "method_kwargs"):
        values = getattr(data, name)
        found |= {(name, key): value for key, value in (values.items() if "kw" in name else enumerate(values))}
    return found


class Inputs:
    """Built once. Each executor gets a copy of its own, and the same random numbers."""

    def __init__(self, case: AtkCase, seed: int) -> None:
        self.case, self._data = case, InputDataset(require_grad=case.backward)
        key, data = f"{case.op or case.name}/{case.seed}/{seed}", self._data
        self._seed = xxhash.xxh3_64_intdigest(key.encode()) % 2**31 if seed else case.seed
        self._hints: list[Place] = []
        self.differentiable: list[Place] = []
        for prefix, arguments in (("", case.inputs), ("method_", case.method_inputs)):
            for position, argument in enumerate(arguments):
                value = build(argument, f"{key}/{prefix}{position}")
                args, kwargs = getattr(data, f"{prefix}args"), getattr(data, f"{prefix}kwargs")
                place: Place = (f"{prefix}kwargs", argument.name) if argument.name else (f"{prefix}args", len(args))
                if argument.name in kwargs:
                    raise TroubleError("case", f'two inputs are named "{argument.name}"')
                kwargs.update({argument.name: value}) if argument.name else args.append(value)
                self._hints += [place] * argument.is_hint
                self.differentiable += [place] * any(one.written.get("backward") is True for one in argument.members)
        for argument in case.tensor_input[:1]:
            data.tensor_args = build(argument, f"{key}/tensor")
            self.differentiable += [("tensor_args", None)] * any(m.written.get("backward") for m in argument.members)
        built = places(data)
        self.digest = digest(list(built.values()))
        self.description = ", ".join(
            f"{key}={describe(value)}" if isinstance(key, str) else describe(value) for (_, key), value in built.items()
        )

    def fresh(self, wider: bool = False, last: bool = False) -> InputDataset:
        def copy(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.to(_WIDER.get(tensor.dtype, tensor.dtype) if wider else tensor.dtype, copy=not last)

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


@dataclass
class Golden:
    results: Any  # a tensor, or lists and tuples of them
    gradients: list[torch.Tensor] = field(default_factory=list)
    changed: set[Place] = field(default_factory=set)  # the inputs that it wrote to
    in_place: list[Place] = field(default_factory=list)  # where every result is such an input, their places


def compute_golden(inputs: Inputs, benchmark: bool = False, last: bool = False) -> Golden:
    case, data = inputs.case, inputs.fresh(benchmark, last)
    with HostAsNpu():
        executor = registered(case.api_type, "api_type")(task_result(case, "cpu", benchmark))
        executor.init_by_input_data(data)
    before = places(data)
    variables = [t for place in inputs.differentiable if case.backward for t in _tensors(before.get(place))]
    variables = [tensor.requires_grad_() for tensor in variables if tensor.is_floating_point() or tensor.is_complex()]
    versions = {place: [tensor._version for tensor in _tensors(value)] for place, value in before.items()}
    inputs.remove_hints(data)
    returned = executor(data, True)

    changed = {place for place, value in before.items() if [t._version for t in _tensors(value)] != versions[place]}
    named = [_named(output, before) for output in case.outputs]
    # An executor of the suite's own may heed `outputs` itself, and return those inputs.
    if named and (returned is None or case.has_built_in_golden):
        returned = tuple(places(data).get(place, before[place]) for place in named)
    if returned is None:
        raise TroubleError("golden", f'the executor "{case.api_type}" returned nothing on the CPU')
    results = as_results(returned)
    if not named:
        owners = {id(tensor): place for place in changed for tensor in _tensors(before[place])}
        found = [owners.get(id(tensor)) for tensor in leaves(results)]
        named = [] if None in found else list(dict.fromkeys(filter(None, found)))
    return Golden(results, _gradients(results, variables), changed, named)


def _tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def _named(output: int | str, given: dict[Place, Any]) -> Place:
    if isinstance(output, str) and ("kwargs", output) in given:
        return "kwargs", output
    if ("args", output) in given:
        return "args", output
    if isinstance(output, int) and -len(given) <= output < len(given):
        return list(given)[output]
    raise TroubleError("case", f'"outputs" names {output!r}, and there is no such input')


def _gradients(results: Any, variables: list[torch.Tensor]) -> list[torch.Tensor]:
    reached = [tensor for tensor in leaves(results) if tensor.requires_grad]
    if not variables or not reached:
        return []
    found = torch.autograd.grad(reached, variables, list(map(torch.ones_like, reached)), allow_unused=True)
    return [gradient for gradient in found if gradient is not None]
