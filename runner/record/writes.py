"""Which tensors a call writes. Many outputs are declared const, so what the launch changed is added to the header."""

import math
from collections.abc import Collection

from ...executors.contract.described import guess_written, looks_written
from .calls import Operand, RecordedCall
from .parameters import OUTPUT, is_named_as_output, uses_of
from .spool import After

# So many neighbours do not keep their old bytes by chance.
_UNWRITTEN_RUN = 8


def seen_written(call: RecordedCall, after: list[After]) -> set[str]:
    """An input changes too where an output starts on it. That is put down to the output alone."""
    changed = [operand for operand, seen in zip(call.operands, after, strict=True) if seen.has_changed]
    guessed, _ = guess_written(call.prototype)
    explained = {operand.first_byte for operand in changed if operand.parameter.name in guessed}
    return {
        operand.parameter.name
        for operand in changed
        if operand.parameter.name in guessed or operand.first_byte not in explained
    }


def written_names(call: RecordedCall, ever_seen: Collection[str]) -> list[str]:
    """`ever_seen` were changed by some call of the operator: any one call may leave the bytes as they were."""
    passed = dict.fromkeys(operand.parameter for operand in call.operands)
    written = set(ever_seen)
    if any(map(looks_written, passed)):
        guessed, _ = guess_written(call.prototype)
        written.update(guessed)
    # With no sign at all, any of them may be the output.
    return [parameter.name for parameter in passed if parameter.name in written or not written]


def is_pure_output(call: RecordedCall, operand: Operand, after: After | None) -> bool:
    """Whether what it held before is of no account. What the launch left alone may be an input."""
    if uses_of(call.prototype)[call.prototype.parameters.index(operand.parameter)] == OUTPUT:
        return True
    return is_named_as_output(call.prototype, operand.parameter) and (after is None or after.has_changed)


def may_be_pure_output(call: RecordedCall, operand: Operand, after: After | None) -> bool:
    _, read_too = guess_written(call.prototype)
    has_changed = after is not None and after.has_changed
    return (looks_written(operand.parameter) or has_changed) and operand.parameter.name not in read_too


def was_filled(operand: Operand, after: After | None) -> bool:
    """Whether the launch wrote all of it, so that a replay may demand as much."""
    if after is None:
        return True
    run = after.longest_unchanged
    return after.has_changed and run < _UNWRITTEN_RUN and 2 * run < math.prod(operand.shape)
