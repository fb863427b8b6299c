"""What a prototype says of its tensors. It has only their names and their order, so this is never more than a hint."""

import re

from ...executors.contract.described import guess_written, looks_written
from ...executors.contract.prototype import Parameter, Prototype

# As `enum Use` in recorder.h.
OUTPUT, INDEX, WEIGHT, UNKNOWN = "o", "i", "w", "-"

_OUTPUT_WORD = re.compile(r"out(puts?)?|result")
_INDEX_WORD = re.compile(r"index(es)?|indices|idx|ids?|lens?|lengths?|masks?|argmax|rois")
_WEIGHT_WORD = re.compile(r".*(weights?|bias|scales?|zeros)|w|filter|antiquant")


def uses_of(prototype: Prototype) -> list[str]:
    """One for each parameter."""
    _, read_too = guess_written(prototype)
    return [_use(parameter, parameter.name in read_too) for parameter in prototype.parameters]


def _use(parameter: Parameter, may_be_read: bool) -> str:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", parameter.name)]
    words = [word for word in words if word != "optional"] or [""]
    is_named_as_output = _OUTPUT_WORD.fullmatch(words[-1]) or words[0] == "grad"
    if is_named_as_output and looks_written(parameter) and not may_be_read:
        return OUTPUT
    if _INDEX_WORD.fullmatch(words[-1]):
        return INDEX
    if any(map(_WEIGHT_WORD.fullmatch, words)):
        return WEIGHT
    return UNKNOWN
