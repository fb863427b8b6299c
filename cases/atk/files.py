"""An ATK case file, run with the shipped executor of its operator."""

from pathlib import Path
from typing import Any

from ...executors.contract.operator import Operator
from ...executors.contract.registry import find_operator
from ..document import CaseFileError, integer, list_of, required, shown, text_of, within
from ..model import Case, Step, input_bytes
from ..selection import Selection
from .inputs import read_scalar, read_tensor


def is_atk(document: Any) -> bool:
    return isinstance(document, list) and any(isinstance(entry, dict) and "inputs" in entry for entry in document)


def load_atk(path: Path, document: list[Any], selection: Selection) -> list[Case]:
    cases: dict[str, Case] = {}
    for position, entry in enumerate(document, 1):
        with within(f"case {shown(entry.get('id', position)) if isinstance(entry, dict) else position}"):
            if not isinstance(entry, dict):
                raise CaseFileError(f"expected an object, and found {shown(entry)}")
            name = str(integer(required(entry, "id")))
            if name in cases:
                raise CaseFileError("the id is given twice")
            op_name = text_of(required(entry, "aclnn_name"))
            if selection.wants_op(op_name):
                cases[name] = _case(find_operator(op_name), name, list_of(required(entry, "inputs")), selection.seed)
    return list(cases.values())


def _case(op: Operator, name: str, inputs: list[Any], seed: int) -> Case:
    if len(inputs) != len(op.inputs):
        raise CaseFileError(f"there are {len(inputs)} inputs, and {op.prototype} takes {len(op.inputs)}")
    args = {}
    for parameter, written in zip(op.inputs, inputs, strict=True):
        with within(f'input "{parameter}"'):
            args[parameter] = _argument(op, parameter, written, f"{op.name}/{name}/{seed}/{parameter}")
    steps = [Step(op, op.call(args))]
    return Case(name, op.name, None, lambda target: steps, input_bytes(op, steps[0].call))


def _argument(op: Operator, name: str, written: Any, key: str) -> Any:
    kind = op.parameters[name].kind
    members = written if isinstance(written, list) else [written]
    if not members or not all(isinstance(member, dict) for member in members):
        raise CaseFileError(f"expected a descriptor or a list of them, and found {shown(written)}")
    values: list[Any]
    if kind in ("tensor", "tensors"):
        values = [read_tensor(member) for member in members]
    else:
        values = [read_scalar(member, f"{key}/{index}") for index, member in enumerate(members)]
        values = values if kind in ("scalar", "scalars") else [scalar.value for scalar in values]
    if kind in ("tensors", "scalars", "ints", "floats", "bools"):
        return values * op.lengths.get(name, 1) if len(values) == 1 else values
    return values[0]
