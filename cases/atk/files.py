"""An ATK case file, and who serves each of its cases: its own executors, a contract, or ATK's built-in executor."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...common.errors import UsageError
from ...common.names import operator_key
from ...executors.contract.operator import Operator
from ...executors.contract.registry import find_operator, operators
from ...golden.standards.atk import Accuracy
from ...golden.targets import Target
from ..errors import CaseFileError, shown, within
from ..fields import as_list, integer, name_of, required, text_of
from ..model import Case, Settled, Step
from ..selection import Selection
from .accuracy import read_accuracy
from .by_contract import contract_step, misfit
from .executors import Executors
from .inputs import InputReader
from .model import BUILT_IN_CALLER, BUILT_IN_GOLDENS, AtkCase

_INPUT_KEYS = ("inputs", "method_inputs", "tensor_input")


def load_atk(path: Path, document: Any, selection: Selection) -> list[Case]:
    if not isinstance(document, list):
        raise CaseFileError('an ATK case file is a list of cases, [{"id": 0, ...}], with nothing around it')
    if not document:
        raise CaseFileError("there are no cases")
    reader = _Reader(path, selection)
    cases: dict[int, Case | None] = {}
    for position, entry in enumerate(document, 1):
        try:
            if not isinstance(entry, dict):
                raise CaseFileError(f"expected an object, and found {shown(entry)}")
            number = integer(required(entry, "id"))
            if number in cases:
                raise CaseFileError("the id is given twice")
            cases[number] = reader.case(number, entry)
        except (ValueError, OverflowError) as error:
            place = shown(entry["id"]) if isinstance(entry, dict) and "id" in entry else f"in position {position}"
            raise CaseFileError(f"case {place}: {error}") from None
    return [case for case in cases.values() if case]


class _Reader:
    def __init__(self, path: Path, selection: Selection) -> None:
        self._path, self._selection = path, selection
        self._inputs, self._executors = InputReader(), Executors(path, selection.plugins)
        self._accuracies: dict[str, Accuracy] = {}
        self._contracts = {operator_key(name): op for name, op in operators().items()}

    def case(self, number: int, entry: dict[str, Any]) -> Case | None:
        op, name = _aclnn_name(entry), _text(entry, "name")
        label = op or _text(entry, "kernel_name") or name
        if not label:
            raise CaseFileError('"aclnn_name" is missing')
        if not self._selection.wants_op(label):
            return None
        contract = self._contracts.get(operator_key(label))
        if op and contract:
            op = label = contract.name
        case = self._stated(number, op, name, entry)
        why_unfit = misfit(contract, case) if contract else None
        fitting = None if why_unfit else contract
        has_own_golden = case.modules or (case.has_built_in_golden and name)
        if not fitting and not has_own_golden:
            raise _without_golden(case, why_unfit or _why_unknown(label))
        steps = partial(_steps, fitting, case, self._selection.seed)
        return Case(str(number), label, None, steps, case.input_bytes, atk=case, by_contract=fitting is not None)

    def _stated(self, number: int, op: str, name: str, entry: dict[str, Any]) -> AtkCase:
        api_type = _text(entry, "api_type") or BUILT_IN_GOLDENS[0]
        caller = _text(entry, "aclnn_api_type") or BUILT_IN_CALLER
        accuracy = self._accuracy(entry.get("standard"))
        if entry.keys().isdisjoint(_INPUT_KEYS):
            required(entry, "inputs")
        written, seed = dict(entry), entry.get("default_seed")
        inputs, method_inputs, tensor_input = [self._inputs.inputs(written.pop(key, None)) for key in _INPUT_KEYS]
        return AtkCase(
            file=self._path,
            id=number,
            op=op,
            name=name,
            api_type=api_type,
            aclnn_api_type=caller,
            accuracy=accuracy,
            inputs=inputs,
            method_inputs=method_inputs,
            tensor_input=tensor_input,
            outputs=_outputs(entry.get("outputs")),
            backward=entry.get("backward") in (True, "true"),
            expected_error=_text(entry, "expected_error_msg") or None,
            seed=number if seed is None else integer(seed),
            written=written,
            modules=self._executors.serving(api_type, caller, accuracy.name),
        )

    def _accuracy(self, standard: Any) -> Accuracy:
        key = repr(standard)
        if key not in self._accuracies:
            with within('"standard"'):
                self._accuracies[key] = read_accuracy(standard)
        return self._accuracies[key]


def _aclnn_name(entry: dict[str, Any]) -> str:
    written = _text(entry, "aclnn_name")
    if not written:
        return ""
    op = name_of(written)
    if not (op.isascii() and f"aclnn{op}".isidentifier()):
        raise CaseFileError(f'"aclnn_name": {shown(op)} is not the name of an operator')
    return op if op.lower().startswith("acl") else f"aclnn{op}"


def _without_golden(case: AtkCase, why_no_contract: str) -> CaseFileError:
    if not why_no_contract.endswith((".", "?")):
        why_no_contract += "."
    if case.has_built_in_golden:
        lack = '"name" is missing'
    else:
        lack = f"no executor beside the file registers {shown(case.api_type)}; --plugin names one that lies elsewhere"
    return CaseFileError(f"{why_no_contract} Also, {lack}.")


def _why_unknown(name: str) -> str:
    try:
        find_operator(name)
    except (ValueError, UsageError) as error:
        return str(error)
    return ""


def _text(entry: dict[str, Any], key: str) -> str:
    value = entry.get(key)
    if value is None or value == "":
        return ""
    try:
        return text_of(value)
    except CaseFileError as error:
        raise CaseFileError(f'"{key}": {error}') from None


def _outputs(written: Any) -> tuple[int | str, ...]:
    if written is None:
        return ()
    entries = written.split(",") if isinstance(written, str) else as_list(written)
    # Descriptors are outside ATK's schema here, and it takes no notice of them.
    plain = [entry for entry in entries if not isinstance(entry, dict | list | None)]
    with within('"outputs"'):
        return tuple(output for output in map(_position_or_name, plain) if output != "")


def _position_or_name(entry: Any) -> int | str:
    if isinstance(entry, str) and not entry.strip().lstrip("-").isdecimal():
        return entry.strip()
    return integer(entry)


def _steps(op: Operator | None, case: AtkCase, seed: int, target: Target) -> Sequence[Step]:
    if op is None:
        raise Settled("not_supported", "no contract fits this ATK case, and its own executor works only with aclnn")
    return [contract_step(op, case, seed)]
