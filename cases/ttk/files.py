"""A TTK file of aclnn mode. Each row becomes a case, whatever is wrong with it or with the others."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import xxhash

from ...common.names import operator_key
from ...common.text import printable
from ...executors.contract.operator import Operator
from ...executors.contract.registry import operators
from ...golden.targets import Target
from ..errors import CaseFileError, shown, within
from ..model import UNKNOWN_OP, Case, Settled, Step, data_key, settled_case, unreadable_case
from ..selection import Selection
from .binding import bind
from .cells import read_truth
from .model import TtkCase
from .plugins import PluginFinder
from .rows import read_row
from .table import Record

_NOT_FOLLOWED = {
    **dict.fromkeys(("manual_tensor_binaries", "manual_golden_binaries"), "takes its data from files"),
    **dict.fromkeys(("batch_axis", "batch_slice_info", "batch_seed"), "is to be compared with other cases"),
}
_UNSET = ("", "()", "[]", "None")


def load_ttk(path: Path, records: Sequence[Record], selection: Selection) -> list[Case]:
    reader, seen = _Reader(path, selection), Counter[str]()
    cases = []
    for record in records:
        name = _name(record.cells)
        seen[name] += 1
        # TTK would drop the later one.
        cases.append(reader.case(record, name if seen[name] == 1 else f"{name}~{seen[name]}"))
    return cases


def _name(cells: Mapping[str, str]) -> str:
    """One that follows from the row, where that has none, so that adding a row changes no other's id."""
    if "testcase_name" in cells:
        return printable(cells["testcase_name"])
    return f"row-{xxhash.xxh32_hexdigest(repr(sorted(cells.items())).encode())}"


class _Reader:
    def __init__(self, path: Path, selection: Selection) -> None:
        self._path, self._seed = path, selection.seed
        self._finder = PluginFinder(path.absolute(), selection.plugins)
        self._contracts = {operator_key(name): op for name, op in operators().items()}

    def case(self, record: Record, name: str) -> Case:
        op = unicodedata.normalize("NFKC", record.cells.get("api_name", "")).removesuffix("GetWorkspaceSize")
        contract = self._contracts.get(operator_key(op))
        op = contract.name if contract else printable(op) or UNKNOWN_OP
        try:
            with within(f"line {record.line}"):
                _check_runnable(record, op)
                stated = read_row(self._path, name, op, record.cells, self._finder.plugins_of(op))
        except CaseFileError as error:
            return unreadable_case(self._path, name, op if op.isidentifier() else UNKNOWN_OP, error)
        except Settled as settled:
            return settled_case(name, op, settled.finding)
        if stated.plugins.modules or stated.has_private_format:
            contract = None
        steps = partial(_steps, stated, contract, self._seed)
        return Case(name, op, None, steps, stated.nbytes, ttk=stated, by_contract=contract is not None)


def _check_runnable(record: Record, op: str) -> None:
    cells = record.cells
    if record.problem:
        raise CaseFileError(record.problem)
    with within("is_enabled"):
        if not read_truth(cells.get("is_enabled", "True")):
            raise Settled("not_exercised", "the row is switched off by is_enabled")
    if op == UNKNOWN_OP:
        raise CaseFileError("api_name is empty")
    if not op.startswith("aclnn") and "." in op:
        raise Settled("not_supported", f"the row is of TTK's e2e mode, since {op} is no aclnn function")
    if not op.startswith("aclnn") or not op.isidentifier():
        raise CaseFileError(f"api_name: expected a name such as aclnnAdd, and found {shown(op)}")
    for column, what in _NOT_FOLLOWED.items():
        if cells.get(column, "") not in _UNSET:
            raise Settled("not_supported", f"the row {what} ({column}), which only TTK itself can do")
    if "," in cells.get("device_ids", "").strip("()[], "):
        raise Settled("not_supported", "the row needs several cards (device_ids)")


def _steps(case: TtkCase, contract: Operator | None, seed: int, target: Target) -> list[Step]:
    """For those who ask about a case, or vary it. A run also looks for a prototype in the headers."""
    if contract is None:
        raise Settled("not_exercised", f"no contract alone describes this call of {case.op}")
    try:
        binding = bind(case, contract.prototype)
        return [binding.contracts_step(contract, binding.draw(data_key(case.op, case.name, 0, seed)))]
    except ValueError as error:
        raise Settled("case", str(error)) from None
