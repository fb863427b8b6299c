"""Our own case files."""

import contextlib
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from ...common.text import suggest
from ...executors.contract.call import Call
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...executors.contract.registry import find_operator
from ...golden.dtypes import Array
from ..derive import derived_cases
from ..errors import CaseFileError, shown, within
from ..fields import integer, list_of, name_of, real, required, table, text_of
from ..model import Case, Status, Step, input_bytes
from ..selection import TIERS, Selection
from . import matrix
from .arguments import literal, read_call
from .keys import CASE_KEYS, FILE_KEYS, FORMAT, LATER_KEYS


def load_native(document: Any, selection: Selection) -> list[Case]:
    document = table(document, FILE_KEYS, '{"format": 1, "op": "aclnnAdd", "cases": [...]}')
    version = required(document, "format")
    with within('"format"'):
        if integer(version, 1) > FORMAT:
            raise CaseFileError(f"this opconform reads case files up to format {FORMAT}. Upgrade opconform.")
    name = required(document, "op")
    with within('"op"'):
        op = find_operator(name_of(name))
    if not selection.wants_op(op.name):
        return []
    with within('"overrides"'):
        overrides = read_overrides(document.get("overrides", []), op.name)
    with within('"mix_with"'):
        companions = [find_operator(name_of(other)) for other in list_of(document.get("mix_with", []))]
    derive = _derived_share(document.get("derive", False))
    with within('"cases"'):
        entries = list_of(document.get("cases", []))
    if not entries and not derive:
        raise CaseFileError('there are no cases. Give "cases", or "derive": true.')

    cases: dict[str, Case] = {}
    for place, entry, axes in _with_axes(op, entries):
        with within(place):
            for case in _expand(op, entry, axes, overrides, selection.seed):
                if cases.setdefault(case.name, case) is not case:
                    raise CaseFileError(f"the id {shown(case.name)} is given twice. Rename one of the cases.")
    derived = derived_cases(op, selection.tier, derive, companions, overrides) if derive else []
    return [*cases.values(), *derived]


def _derived_share(written: Any) -> float:
    with contextlib.suppress(CaseFileError):
        if 0 <= (share := real(written)) <= 1:
            return float(share)
    raise CaseFileError(f'"derive" is true, false or a share such as 0.25, not {shown(written)}')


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


def _with_axes(op: Operator, entries: list[Any]) -> list[tuple[str, dict[str, Any], matrix.Axes]]:
    """Count every matrix before any is expanded, so that refusing too many cases is quick."""
    found, cases, values = [], 0, 0.0
    for position, entry in enumerate(entries, 1):
        named = isinstance(entry, dict) and isinstance(entry.get("id"), str | int)
        place = f"case {shown(entry['id'])}" if named else f"case number {position}"
        with within(place):
            entry = table(entry, CASE_KEYS, '{"id": "small", "args": {...}}')
            with within('"matrix"'):
                axes = matrix.read_axes(entry.get("matrix", {}), op.all_dtypes)
            count = matrix.count(axes)
            cases += count
            matrix.check_size(cases, values)
            values += count * matrix.values_of_case(axes, entry)
            matrix.check_size(cases, values)
        found.append((place, entry, axes))
    return found


def _expand(
    op: Operator, entry: dict[str, Any], axes: matrix.Axes, overrides: tuple[Override, ...], seed: int
) -> Iterator[Case]:
    written_id = required(entry, "id")
    with within('"id"'):
        own_id = text_of(written_id) if isinstance(written_id, str) else str(integer(written_id))
        if own_id.startswith("derived/"):
            raise CaseFileError('ids that begin with "derived/" are kept for derived cases')
    template = {key: value for key, value in entry.items() if key not in ("id", "matrix")}
    for labels, filled in matrix.expand(axes, template):
        name = unicodedata.normalize("NFC", "/".join([own_id, *labels]))
        if len(name) > 1000 or any(letter < " " for letter in name):
            raise CaseFileError("an id has at most 1,000 characters, and no control characters")
        steps = _steps(op, filled, f"{op.name}/{name}/{seed}")
        tier = _tier(filled.get("tier"))
        yield Case(name, op.name, tier, _OnEveryTarget(steps), input_bytes(op, steps[0].call), overrides)


def _steps(op: Operator, entry: dict[str, Any], key: str) -> list[Step]:
    """`key` seeds the scalars that are given as a range."""
    first_args = required(entry, "args")
    steps = [_step(op, first_args, entry.get("expect", {}), key)]
    with within('"then"'):
        for later in list_of(entry.get("then", [])):
            later = table(later, LATER_KEYS, '{"args": {...}}')
            its_op = find_operator(name_of(later["op"])) if "op" in later else op
            args = table(later.get("args", {}), its_op.parameters, "{...}")
            if its_op is op:
                args = first_args | args
            steps.append(_step(its_op, args, later.get("expect", {}), f"{key}/{len(steps)}"))
    return steps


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


def _step(op: Operator, args: Any, expect: Any, key: str) -> Step:
    if op.may_alias and isinstance(args, dict) and all(args.get(out) == source for out, source in op.may_alias.items()):
        op, args = op.aliased, {name: value for name, value in args.items() if name not in op.may_alias}
    call = read_call(op, args, key)
    answers = {}
    with within('"expect"'):
        expect = table(expect, ("status", *op.written), '{"status": 161002}')
        status = _status(expect.get("status"))
        for name in op.written:
            if name in expect:
                with within(f'"{name}"'):
                    answers[name] = _answer(call, name, expect[name])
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
