"""Our own case files."""

import contextlib
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from ...common.names import operator_key
from ...common.text import plural, suggest
from ...executors.contract.call import Call
from ...executors.contract.described import Described
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...executors.contract.registry import find_operator, operators
from ...golden.data import Stored
from ...golden.dtypes import Array, DType
from ..derive import PREFIX
from ..derive.budget import BUDGET, Extent
from ..derive.selecting import selected_cases
from ..discovery import SHIPPED
from ..errors import CaseFileError, shown, within
from ..fields import integer, list_of, name_of, real, required, table, text_of
from ..model import Case, Settled, Status, Step, input_bytes
from ..selection import TIERS, Selection
from . import matrix
from .arguments import read_call
from .callee import Callee, find_callee, operator_of_call, stated_prototype
from .keys import CASE_KEYS, FILE_KEYS, FORMAT, LATER_KEYS, LEFT_OUT_KEYS
from .tensor_data import literal

LEFT_OUT = "left-out"


@dataclass(frozen=True)
class _File:
    """What the cases of a file have in common."""

    callee: Callee
    overrides: tuple[Override, ...]
    selection: Selection
    folder: Path


def load_native(document: Any, selection: Selection, folder: Path = Path()) -> list[Case]:
    """Data files are named from `folder`."""
    document = table(document, FILE_KEYS, '{"format": 1, "op": "aclnnAdd", "cases": [...]}')
    version = required(document, "format")
    with within('"format"'):
        if integer(version, 1) > FORMAT:
            raise CaseFileError(f"this opconform reads case files up to format {FORMAT}. Upgrade opconform.")
    required(document, "op")
    with within('"op"'):
        name = name_of(document["op"])
    left_out = _left_out(document.get("left_out", []), name)
    derive = _derived_extent(document.get("derive", False))
    with within('"cases"'):
        entries = list_of(document.get("cases", []))
    if left_out and not entries and not derive:
        return left_out  # such an operator need not be one that can be called
    callee = _callee(document, name, selection)
    # Reading every shipped case would take longer than running the one that an id asks for.
    is_passed_over = selection.names == frozenset() and folder == SHIPPED
    if is_passed_over or not selection.wants_op(callee.name):
        return []
    with within('"overrides"'):
        overrides = read_overrides(document.get("overrides", []), callee.name)
    with within('"mix_with"'):
        companions = [find_operator(name_of(other)) for other in list_of(document.get("mix_with", []))]
    if not entries and not derive:
        raise CaseFileError('there are no cases. Give "cases", or "derive": true.')

    written = _written_cases(_File(callee, overrides, selection, folder), entries)
    derived = selected_cases(_contract_to_derive(callee), selection, derive, companions, overrides) if derive else []
    cases = [*written, *derived, *(replace(case, op=callee.name) for case in left_out)]
    if data_files := tuple(dict.fromkeys(path for case in written for path in case.data_files)):
        return [replace(case, data_files=data_files) for case in cases]
    return cases


def _callee(document: dict[str, Any], name: str, selection: Selection) -> Callee:
    if "prototype" not in document:
        with within('"op"'):
            return find_callee(name, selection)
    with within('"prototype"'):
        return stated_prototype(text_of(document["prototype"]), name)


def _contract_to_derive(callee: Callee) -> Operator:
    if callee.name not in operators():
        raise CaseFileError(f'"derive" needs a contract, and {callee.name} has none. `opconform new` starts one.')
    return find_operator(callee.name)


def _left_out(written: Any, op: str) -> list[Case]:
    cases = []
    with within('"left_out"'):
        for number, entry in enumerate(list_of(written), 1):
            with within(f"entry {number}"):
                entry = table(entry, LEFT_OUT_KEYS, '{"why": "...", "calls": 3, "launches": 120}')
                why = text_of(required(entry, "why"))
                calls = plural(integer(entry["calls"], 0), "call") if "calls" in entry else "calls"
                steps = partial(_not_replayed, f"the recording left out {calls}: {why}")
                cases.append(Case(f"{LEFT_OUT}/{number}", op, None, steps, launches=_launches(entry)))
    return cases


def _not_replayed(why: str, target: object) -> Sequence[Step]:
    raise Settled("not_exercised", why, "left_out")


def _launches(entry: dict[str, Any]) -> int | None:
    with within('"launches"'):
        return integer(entry["launches"], 0) if "launches" in entry else None


def _written_cases(file: _File, entries: list[Any]) -> list[Case]:
    contract = operators().get(file.callee.name)
    cases: dict[str, Case] = {}
    for place, entry, axes in _with_axes(contract.all_dtypes if contract else (), entries):
        with within(place):
            for case in _expand(file, entry, axes):
                if cases.setdefault(case.name, case) is not case:
                    raise CaseFileError(f"the id {shown(case.name)} is given twice. Rename one of the cases.")
    return list(cases.values())


def _derived_extent(written: Any) -> Extent:
    with contextlib.suppress(CaseFileError):
        if name_of(written).lower() == BUDGET:
            return BUDGET
    with contextlib.suppress(CaseFileError):
        if 0 <= (share := real(written)) <= 1:
            return float(share)
    raise CaseFileError(f'"derive" is true, false, "budget" or a share such as 0.25, not {shown(written)}')


def read_overrides(written: Any, op: str = "*") -> tuple[Override, ...]:
    overrides = []
    for position, entry in enumerate(list_of(written), 1):
        with within(f"override {position}"):
            entry = table(entry, Override.__struct_fields__, '{"rtol": 0.01, "reason": "..."}')
            if not str(entry.get("reason", "")).strip():
                raise CaseFileError('it needs a "reason"')
            # Products such as 950 and releases such as 9.0 look like numbers.
            entry = {key: str(value) if key in ("product", "cann") else value for key, value in entry.items()}
            try:
                override = msgspec.convert({"op": op, **entry}, Override, strict=False)
            except msgspec.ValidationError as error:
                cause, _, key = str(error).removesuffix("`").partition(" - at `$.")
                raise CaseFileError(f'"{key}" cannot be {shown(entry.get(key))}. {cause}.' if key else cause) from None
            override.validate()
            overrides.append(override)
    return tuple(overrides)


def _with_axes(supported: Sequence[DType], entries: list[Any]) -> list[tuple[str, dict[str, Any], matrix.Axes]]:
    """Count every matrix before any is expanded, so that refusing too many cases is quick."""
    found, cases, values = [], 0, 0.0
    for position, entry in enumerate(entries, 1):
        named = isinstance(entry, dict) and isinstance(entry.get("id"), str | int)
        place = f"case {shown(entry['id'])}" if named else f"case number {position}"
        with within(place):
            entry = table(entry, CASE_KEYS, '{"id": "small", "args": {...}}')
            with within('"matrix"'):
                axes = matrix.read_axes(entry.get("matrix", {}), supported)
            count = matrix.count(axes)
            cases += count
            matrix.check_size(cases, values)
            values += count * matrix.values_of_case(axes, entry)
            matrix.check_size(cases, values)
        found.append((place, entry, axes))
    return found


def _expand(file: _File, entry: dict[str, Any], axes: matrix.Axes) -> Iterator[Case]:
    written_id = required(entry, "id")
    with within('"id"'):
        own_id = text_of(written_id) if isinstance(written_id, str) else str(integer(written_id))
        if own_id.startswith(PREFIX):
            raise CaseFileError('ids that begin with "derived/" are kept for derived cases')
    op, launches = file.callee.name, _launches(entry)
    template = {key: value for key, value in entry.items() if key not in ("id", "matrix")}
    for labels, filled in matrix.expand(axes, template):
        name = unicodedata.normalize("NFC", "/".join([own_id, *labels]))
        if len(name) > 1000 or any(letter < " " for letter in name):
            raise CaseFileError("an id has at most 1,000 characters, and no control characters")
        steps = _steps(file, filled, f"{op}/{name}/{file.selection.seed}")
        tier, nbytes = _tier(filled.get("tier")), input_bytes(steps[0].op, steps[0].call)
        yield Case(
            name,
            op,
            tier,
            _OnEveryTarget(steps),
            nbytes,
            file.overrides,
            launches=launches,
            data_files=_data_files(steps),
        )


def _data_files(steps: Sequence[Step]) -> tuple[Path, ...]:
    tensors = (tensor for step in steps for tensor in step.call.members(*step.op.tensors))
    return tuple(tensor.data.path for tensor in tensors if isinstance(tensor.data, Stored))


def _steps(file: _File, entry: dict[str, Any], key: str) -> list[Step]:
    """`key` seeds the scalars that are given as a range."""
    required(entry, "args")
    steps = [_step(file.callee, entry, key, file.folder)]
    with within('"then"'):
        for later in list_of(entry.get("then", [])):
            later = {"args": {}, **table(later, LATER_KEYS, '{"args": {...}}')}
            name = name_of(later.get("op", file.callee.name))
            if operator_key(name) == operator_key(file.callee.name):
                callee, later = file.callee, _continued(entry, later)
            else:
                callee = find_callee(name, file.selection)
            steps.append(_step(callee, later, f"{key}/{len(steps)}", file.folder))
    return steps


def _continued(first: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """A later call of the same operator starts from the arguments of the first."""
    if not isinstance(later["args"], dict):
        raise CaseFileError(f"expected an object such as {{...}}, and found {shown(later['args'])}")
    return {"writes": first.get("writes"), **later, "args": first["args"] | later["args"]}


class _OnEveryTarget:
    __slots__ = ("steps",)

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps

    def __call__(self, target: object) -> Sequence[Step]:
        return self.steps


def _tier(value: Any) -> str | None:
    if value is None:
        return None
    with within('"tier"'):
        tier = name_of(value).lower()
    if tier not in TIERS:
        raise CaseFileError(f"unknown tier {shown(value)}.{suggest(tier, TIERS)} The tiers are {', '.join(TIERS)}.")
    return tier


def _step(callee: Callee, entry: dict[str, Any], key: str, folder: Path) -> Step:
    op, args = operator_of_call(callee, entry["args"], entry.get("writes"))
    call = read_call(op, args, key, folder)
    answers = {}
    with within('"expect"'):
        expect = table(entry.get("expect", {}), ("status", *op.written), '{"status": 161002}')
        status = _status(expect.get("status"))
        for name in op.written:
            if name in expect:
                with within(f'"{name}"'):
                    answers[name] = _answer(call, name, expect[name])
        if answers and isinstance(op, Described):
            raise CaseFileError(
                'values are held against a golden, so they need a contract, and a file with no "prototype"'
            )
        if answers and status not in (None, 0, "per-contract"):
            raise CaseFileError("a call that is refused has no values")
    return Step(op, call, status, answers)


def _answer(call: Call, name: str, written: Any) -> list[Array]:
    outputs = call.members(name)
    members = list_of(written) if isinstance(call.args[name], list) else [written]
    if len(members) != len(outputs):
        raise CaseFileError(f"there are values for {len(members)} tensors, and {len(outputs)} outputs")
    return [literal(values, output.dtype) for values, output in zip(members, outputs, strict=True)]


def _status(value: Any) -> Status:
    word: Any = name_of(value).lower() if isinstance(value, str) else value
    if word is None or word in ("refused", "per-contract"):
        return word
    try:
        return integer(value, 0, 2**31 - 1)
    except CaseFileError:
        raise CaseFileError(
            f'a status is a code such as 161002, "refused" or "per-contract", not {shown(value)}'
        ) from None
