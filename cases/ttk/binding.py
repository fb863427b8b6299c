"""A TTK case laid against its operator's prototype, and the call that it then makes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import structs

from ...common.text import plural, suggest
from ...executors.contract.call import Scalar, Slot, Tensor
from ...executors.contract.described import Described, described, looks_written, tensor_parameters
from ...executors.contract.operator import Operator
from ...executors.contract.prototype import Parameter, Prototype
from ...golden.data import Given, encode_exactly
from ...golden.dtypes import DTYPE_BY_CODE, Array, dtype_named
from ...golden.standards.atk import Accuracy
from ..coerce import coerce
from ..errors import CaseFileError, shown, within
from ..fields import integer, number, real, text_of
from ..model import Step
from .data import drawn_storage, filled_storage
from .model import Entry, Operand, TtkCase, members_of

TENSOR_KINDS, SCALAR_KINDS = ("tensor", "tensors"), ("scalar", "scalars")
_OUTPUT_ENDINGS = ("Ref", "Out", "OutOptional", "Output", "OutputOptional")
_INPUTS_OF_A_BACKWARD = ("gradOutput", "gradOut", "grad_output", "attentionOut", "dOut")


@dataclass
class Inputs:
    """What a call starts with."""

    storages: dict[Slot, Array]  # the flat bits of each tensor's whole storage, and of each scalar
    attributes: dict[str, Any]  # as the row has them


@dataclass(frozen=True)
class Binding:
    case: TtkCase
    prototype: Prototype
    entries: dict[str, Entry]  # by the name of each parameter that takes tensors or scalars
    outputs: tuple[str, ...]  # in the order of the golden's results
    in_place: tuple[str, ...]

    def operands(self, names: Sequence[str] | None = None) -> Iterator[tuple[Slot, Operand]]:
        for name in self.entries if names is None else names:
            entry = self.entries[name]
            for index, member in enumerate(members_of(entry)):
                if member is not None:
                    yield (name, index if isinstance(entry, list) else None), member

    @property
    def pure_outputs(self) -> list[str]:
        return [name for name in self.outputs if name not in self.in_place]

    @property
    def blank(self) -> int:
        """What TTK has in an output before the call."""
        return 0 if self.case.op == "aclnnInplaceOne" else 1

    def draw(self, key: str) -> Inputs:
        """Keys count the tensors, since one header may name them otherwise than another."""
        storages = {}
        for count, (slot, operand) in enumerate(self.operands()):
            if slot[0] in self.pure_outputs:
                storages[slot] = filled_storage(operand, self.blank)
                continue
            storages[slot] = drawn_storage(operand, f"{key}/{count}")
            if (fixed := self.fixed_values(slot, operand)) is not None:
                view_of(storages[slot], operand.tensor)[...] = fixed
        return Inputs(storages, self.case.attributes)

    def fixed_values(self, slot: Slot, operand: Operand) -> Array | None:
        """The bits that `attributes` gives a scalar or a small tensor."""
        (name, index), tensor = slot, operand.tensor
        written = self.case.attributes.get(name)
        with within(f'attributes: "{name}"'):
            if index is not None and isinstance(written, tuple | list):
                count = len(members_of(self.entries[name]))
                if len(written) != count:
                    raise CaseFileError(f"there are {len(written)} values for a list of {count}")
                written = written[index]
            if written is None:
                return None
            bits = encode_exactly([number(one) for one in np.array(written, object).flat], tensor.dtype)
            if len(bits) not in (1, tensor.size):
                raise CaseFileError(f"there are {len(bits)} values, and {tensor} has {tensor.size}")
            return bits.reshape(tensor.shape if len(bits) == tensor.size else ())

    def roles(self, inputs: Inputs, contract: Operator | None, judged: Sequence[str]) -> tuple[list[str], list[str]]:
        """The tensors that the operator may write, and those of them that must start with data and not with poison.

        Under TTK it may write a tensor that the row does not list, and read an output. So neither is a fault.
        """
        parameters = tensor_parameters(self.prototype)
        names = [parameter.name for parameter in parameters]
        if contract is not None:
            own_names = dict(zip(contract.tensors, names, strict=True))
            declared = [own_names[name] for name in contract.written]
            read = [own_names[name] for name in contract.input_tensors]
        else:
            declared = [parameter.name for parameter in parameters if looks_written(parameter)]
            # Outputs come last, so one that stands before an input is likely to be read too.
            inputs_end = max(
                (at + 1 for at, name in enumerate(names) if name not in (*declared, *self.outputs)), default=0
            )
            read = names if self.case.op.startswith("aclnnInplace") else names[:inputs_end]
        written = [name for name in names if name in (*self.outputs, *self.in_place, *declared)]
        poisoned = [name for name in self.pure_outputs if name in judged and name not in read]
        return written, [name for name in written if name not in poisoned or self._is_preset(name, inputs)]

    def _is_preset(self, output: str, inputs: Inputs) -> bool:
        """By an input plug-in."""
        return any(
            not np.array_equal(inputs.storages[slot], filled_storage(operand, self.blank))
            for slot, operand in self.operands([output])
        )

    def step(self, inputs: Inputs, written: Sequence[str], updated: Sequence[str]) -> tuple[Described, Step]:
        """Raises CaseFileError where a plug-in has left an attribute that cannot be passed."""
        op = described(self.prototype, written, updated)
        if self.case.has_private_format:
            op = op.without_golden  # so that whole storages are staged, and not only what their views reach
        args = {parameter.name: self._argument(parameter, inputs) for parameter in self.prototype.parameters}
        return op, Step(op, op.call(args))

    def contracts_step(self, contract: Operator, inputs: Inputs, accuracy: Accuracy | None = None) -> Step:
        """For a contract that is called like the prototype. It knows best which tensors are written."""
        op, step = self.step(inputs, self.outputs, self.in_place)
        return Step(contract, op.view_for(contract, step.call).call, accuracy=accuracy)

    def _argument(self, parameter: Parameter, inputs: Inputs) -> Any:
        name = parameter.name
        if name not in self.entries:
            return _plain_argument(parameter, inputs.attributes)
        make = _tensor if parameter.kind in TENSOR_KINDS else _scalar
        made = {slot[1]: make(operand.tensor, inputs.storages[slot]) for slot, operand in self.operands([name])}
        entry = self.entries[name]
        return [made.get(index) for index in range(len(entry))] if isinstance(entry, list) else made.get(None)


def bind(case: TtkCase, prototype: Prototype) -> Binding:
    """Raises CaseFileError."""
    tensors = _by_name(prototype, TENSOR_KINDS, case.tensors, "tensor_view_shapes")
    scalars = _by_name(prototype, SCALAR_KINDS, case.scalars, "scalar_dtypes")
    names = list(tensors)
    in_place = [names[position] for position in case.in_place] or [name for name in names if name.endswith("Ref")]
    outputs = [names[position] for position in case.outputs] or _outputs_by_name(case.op, names)
    binding = Binding(case, prototype, tensors | scalars, tuple(outputs), tuple(in_place))
    for parameter in prototype.parameters:
        if parameter.name not in binding.entries:
            _plain_argument(parameter, case.attributes)
    for slot, operand in binding.operands():
        binding.fixed_values(slot, operand)
    return binding


def _by_name(prototype: Prototype, kinds: tuple[str, str], entries: Sequence[Entry], column: str) -> dict[str, Entry]:
    parameters = [parameter for parameter in prototype.parameters if parameter.kind in kinds]
    if len(entries) != len(parameters):
        due = f"{prototype} has {plural(len(parameters), f'{kinds[0]} parameter')}"
        raise CaseFileError(f"{column} has {len(entries)}, and {due}")
    for parameter, entry in zip(parameters, entries, strict=True):
        if entry is not None and isinstance(entry, list) != (parameter.kind == kinds[1]):
            given = "a list" if isinstance(entry, list) else f"a single {kinds[0]}"
            raise CaseFileError(f"{column} has {given} for {parameter}")
    return {parameter.name: entry for parameter, entry in zip(parameters, entries, strict=True)}


def _outputs_by_name(op: str, names: list[str]) -> list[str]:
    """TTK's own rule."""
    outputs = [name for name in names if name == "output" or name.endswith(_OUTPUT_ENDINGS)]
    if "Backward" in op or "Grad" in op:
        outputs = [name for name in outputs if name not in _INPUTS_OF_A_BACKWARD]
        outputs = [name for name in outputs if name != "output" or name == names[-1]]
    return outputs or names[-1:]


def view_of(storage: Array, tensor: Tensor) -> Array:
    return tensor.placement.view(storage, tensor.shape)


def _tensor(tensor: Tensor, storage: Array) -> Tensor:
    if tensor.is_blocked:
        return structs.replace(tensor, data=Given(storage))
    elements = tensor.placement.view(storage, tensor.placement.distinct(tensor.shape))
    return structs.replace(tensor, data=Given(elements.reshape(-1)))


def _scalar(tensor: Tensor, storage: Array) -> Scalar:
    return Scalar(tensor.dtype, tensor.dtype.round(tensor.dtype.decode(storage)[0].item()))


def _plain_argument(parameter: Parameter, attributes: Mapping[str, Any]) -> Any:
    if parameter.name not in attributes:
        hint = suggest(parameter.name, attributes).replace("Did you mean", "Is that")
        raise CaseFileError(f'attributes lacks "{parameter.name}", of the type {parameter.c_type}.{hint}')
    value = attributes[parameter.name]
    with within(f'attributes: "{parameter.name}"'):
        if value is None and parameter.is_pointer:
            return None
        if parameter.kind == "text":
            return value if value == "" else text_of(value)
        if parameter.kind == "dtype":
            return dtype_named(value) if isinstance(value, str) else DTYPE_BY_CODE.get(integer(value, -1), value)
        if not parameter.is_pointer:
            return _number_for(parameter, value)
        if not isinstance(value, tuple | list):
            raise CaseFileError(f"expected a list for {parameter.c_type}, and found {shown(value)}")
        return [_number_for(parameter, member) for member in value]


def _number_for(parameter: Parameter, value: Any) -> Any:
    return coerce(parameter, int(value) if isinstance(value, bool) else real(value))
