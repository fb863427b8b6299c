"""The cases of `--random`, which are drawn from an operator's contract."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ...common.random_ids import RandomName, random_name
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...executors.contract.registry import operators
from ...golden.targets import Target
from ...reports.results import Finding
from ..derive.recipe import is_valid
from ..model import Case, Step, input_bytes, settled_case
from ..selection import Selection
from .drawing import draw
from .drawn import parse


def random_cases(file: Path, own: Sequence[Case], selection: Selection, drawn_for: set[str] | None) -> list[Case]:
    """For a file whose `own` cases are these. Operators in `drawn_for` have theirs in another file, and are added."""
    if not (selection.random or selection.names or selection.rechecked):
        return []
    contracts = operators()
    overrides = {case.op: case.overrides for case in own if case.op in contracts and selection.wants_op(case.op)}
    cases: dict[str, Case] = {}
    for name in sorted(selection.rechecked if selection.names is None else selection.names):
        parts = random_name(name)
        if parts and (op := parts.op or file.stem) in contracts and selection.wants_op(op):
            cases[name] = _rebuilt(contracts[op], name, parts, overrides.get(op, ()))
    if selection.names is not None or not selection.random:
        return list(cases.values())
    for op in overrides:
        if drawn_for is not None:
            if op in drawn_for:
                continue
            drawn_for.add(op)
        for number in range(selection.random):
            drawn, call = draw(contracts[op], selection.seed, number)
            parts = RandomName(None if op == file.stem else op, selection.seed, number, str(drawn))
            steps, nbytes = partial(_steps, contracts[op], parts.choices), input_bytes(contracts[op], call)
            cases[str(parts)] = Case(str(parts), op, None, steps, nbytes, overrides[op])
    return list(cases.values())


def _rebuilt(op: Operator, name: str, parts: RandomName, overrides: tuple[Override, ...]) -> Case:
    steps = partial(_steps, op, parts.choices)
    try:
        [step] = steps(Target())
    except ValueError as error:
        return settled_case(name, op.name, Finding("case", f"this id names no call: {error}"))
    return Case(name, op.name, None, steps, input_bytes(step.op, step.call), overrides)


def _steps(op: Operator, choices: str, target: Target) -> list[Step]:
    """Built anew from the name, so that a night's cases need little memory. A later rule may forbid the call."""
    drawn = parse(op, choices)
    call = drawn.call(op)
    if call is None:
        raise ValueError("its shape, form and other choices do not go together")
    own = drawn.operator(op)
    return [Step(own, call, None if is_valid(own, call) else "per-contract")]
