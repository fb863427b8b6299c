"""An ATK case file, and who serves each of its cases: its own executors, a contract, or ATK's built-in executor."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from ...common.errors import UsageError, unexpected
from ...common.names import operator_key
from ...common.text import printable
from ...executors.contract.operator import Operator
from ...executors.contract.registry import find_operator, operators
from ...golden.standards.atk import Accuracy
from ...golden.targets import Target
from ...reports.results import Finding
from ..errors import CaseFileError, shown, within
from ..fields import as_list, integer, name_of, required, text_of
from ..model import UNKNOWN_OP, Case, Settled, Step, settled_case, unreadable_case
from ..selection import Selection
from .accuracy import read_accuracy
from .arrays import Arrays
from .by_contract import contract_step, misfit, require_data
from .executor_files import ExecutorFile
from .executors import Executors
from .inputs import InputReader, fingerprint
from .model import BUILT_IN_CALLER, BUILT_IN_GOLDENS, AtkCase
from .salvage import Unparsed

_INPUT_KEYS = ("inputs", "method_inputs", "tensor_input")
_HEADING_KEYS = ("aclnn_name", "kernel_name", "name", "api_type", "aclnn_api_type", "dist_api_type", "standard")
# ATK writes this into every case, whichever back end it is for.
_USUAL_DIST_API_TYPE = "dist_function"
_SEVERAL_CARDS = Finding(
    "not_supported", "the case is for ATK's distributed back end and needs several cards; opconform gives a case one"
)


def load_atk(path: Path, document: Any, selection: Selection) -> list[Case]:
    """A case that cannot be read is an error of its own."""
    if not isinstance(document, list):
        raise CaseFileError('an ATK case file is a list of cases, [{"id": 0, ...}], with nothing around it')
    if not document:
        raise CaseFileError("there are no cases")
    reader = _Reader(path, document, selection)
    cases = (reader.case(entry, position) for position, entry in enumerate(document, 1))
    return [case for case in cases if case]


class _Heading(NamedTuple):
    """What a case says apart from its inputs. Most cases of a file say the same."""

    label: str
    op: str
    name: str
    contract: Operator | None
    api_type: str
    caller: str
    accuracy: Accuracy
    modules: tuple[Path, ...]
    needs_several_cards: bool
    reader: InputReader


class _Reader:
    def __init__(self, path: Path, entries: list[Any], selection: Selection) -> None:
        self._path, self._selection = path, selection
        self._arrays, self._executors = Arrays(entries), Executors(path, selection.plugins)
        self._contracts = {operator_key(name): op for name, op in operators().items()}
        self._positions: dict[int, int] = {}  # of each id
        self._headings: dict[bytes, _Heading | None] = {}
        self._readers: dict[tuple[ExecutorFile, ...], InputReader] = {}
        self._why_unknown = cache(_why_unknown)

    def case(self, entry: Any, position: int) -> Case | None:
        """None if it is not wanted."""
        name = f"position-{position}"
        try:
            number = self._own_id(entry, position)
            name = str(number)
            if isinstance(entry, Unparsed):
                raise CaseFileError(entry.cause)
            return self._read(number, entry)
        except (ValueError, OverflowError, UsageError) as error:
            cause = str(error)
        except Exception as error:
            cause = unexpected(error)
        return unreadable_case(self._path, name, self._label_if_any(entry), cause)

    def _own_id(self, entry: Any, position: int) -> int:
        if isinstance(entry, Unparsed):
            if entry.id is None:
                raise CaseFileError(entry.cause)
            number = entry.id
        elif isinstance(entry, dict):
            number = _integer(entry, "id")
        else:
            raise CaseFileError(f"expected an object, and found {shown(entry)}")
        first = self._positions.setdefault(number, position)
        if first != position:
            raise CaseFileError(f"the id {number} is given twice, first in position {first}")
        return number

    def _label(self, entry: dict[str, Any]) -> str:
        op = _aclnn_name(entry)
        if contract := self._contracts.get(operator_key(op)):
            return contract.name
        if label := op or _text(entry, "kernel_name") or _text(entry, "name"):
            return printable(label)
        raise CaseFileError('"aclnn_name" is missing')

    def _label_if_any(self, entry: Any) -> str:
        try:
            return self._label(entry) if isinstance(entry, dict) else UNKNOWN_OP
        except ValueError:
            return UNKNOWN_OP

    def _read(self, number: int, entry: dict[str, Any]) -> Case | None:
        key = fingerprint(list(map(entry.get, _HEADING_KEYS)))
        if key not in self._headings:
            self._headings[key] = self._heading(entry)
        heading = self._headings[key]
        if heading is None:
            return None
        label, contract = heading.label, heading.contract
        if heading.needs_several_cards:
            return settled_case(str(number), label, _SEVERAL_CARDS)
        case = self._stated(number, heading, entry)
        why_unfit = misfit(contract, case) if contract else None
        fitting = None if why_unfit else contract
        require_data(None if case.modules else fitting, case)
        has_own_golden = case.modules or (case.has_built_in_golden and case.name)
        if not fitting and not has_own_golden and not self._can_be_called(case):
            raise _without_golden(case, why_unfit or self._why_unknown(label))
        return Case(
            name=str(number),
            op=label,
            tier=None,
            steps=partial(_steps, fitting, case, self._selection.seed),
            input_bytes=case.input_bytes,
            atk=case,
            by_contract=fitting is not None,
            warnings=tuple([Finding("ambiguous", one.doubt) for one in case.arguments if one.doubt]),
        )

    def _can_be_called(self, case: AtkCase) -> bool:
        """With no golden, by the installed header."""
        headers = self._selection.headers
        has_no_contract = operator_key(case.op) not in self._contracts
        return has_no_contract and case.needs_no_executor and headers is not None and headers(case.op) is not None

    def _heading(self, entry: dict[str, Any]) -> _Heading | None:
        label, name = self._label(entry), _text(entry, "name")
        if not self._selection.wants_op(label):
            return None
        api_type = _text(entry, "api_type") or BUILT_IN_GOLDENS[0]
        caller = _text(entry, "aclnn_api_type") or BUILT_IN_CALLER
        with within('"standard"'):
            accuracy = read_accuracy(entry.get("standard"))
        executors = self._executors.serving(api_type, caller, accuracy.name)
        if executors not in self._readers:
            self._readers[executors] = InputReader(self._arrays, executors)
        return _Heading(
            label=label,
            op=label if _aclnn_name(entry) else "",
            name=name,
            contract=self._contracts.get(operator_key(label)),
            api_type=api_type,
            caller=caller,
            accuracy=accuracy,
            modules=tuple(executor.path for executor in executors),
            needs_several_cards=_is_distributed(entry) or any(executor.is_distributed for executor in executors),
            reader=self._readers[executors],
        )

    def _stated(self, number: int, heading: _Heading, entry: dict[str, Any]) -> AtkCase:
        if entry.keys().isdisjoint(_INPUT_KEYS):
            required(entry, "inputs")
        written = dict(entry)
        inputs, method_inputs, tensor_input = [heading.reader.inputs(written.pop(key, None)) for key in _INPUT_KEYS]
        return AtkCase(
            file=self._path,
            id=number,
            op=heading.op,
            name=heading.name,
            api_type=heading.api_type,
            aclnn_api_type=heading.caller,
            accuracy=heading.accuracy,
            inputs=inputs,
            method_inputs=method_inputs,
            tensor_input=tensor_input,
            outputs=_outputs(entry.get("outputs")),
            backward=entry.get("backward") in (True, "true"),
            expected_error=_text(entry, "expected_error_msg") or None,
            seed=number if entry.get("default_seed") is None else _integer(entry, "default_seed"),
            written=written,
            modules=heading.modules,
        )


def _is_distributed(entry: dict[str, Any]) -> bool:
    has_own_executor = _text(entry, "dist_api_type") not in ("", _USUAL_DIST_API_TYPE)
    return has_own_executor or _text(entry, "name").startswith("torch.distributed.")


def _integer(entry: dict[str, Any], key: str) -> int:
    value = required(entry, key)
    try:
        return integer(value)
    except CaseFileError as error:
        raise CaseFileError(f'"{key}": {error}') from None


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
        raise Settled("not_supported", "no contract fits this ATK case, so it needs --backend aclnn or torch_npu")
    return [contract_step(op, case, seed)]
