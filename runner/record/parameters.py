"""What a prototype says of its tensors. It has only their names and their order, so this is never more than a hint."""

import re

from ...executors.contract.described import guess_written, looks_written, tensor_parameters
from ...executors.contract.prototype import Parameter, Prototype

# As `enum Use` in recorder.h.
OUTPUT, INDEX, WEIGHT, UNKNOWN = "o", "i", "w", "-"

_OUTPUT_WORD = re.compile(r"out(puts?)?|result")
_INDEX_WORD = re.compile(r"index(es)?|indices|idx|ids?|lens?|lengths?|masks?|argmax|rois")
_WEIGHT_WORD = re.compile(r".*(weights?|bias|scales?|zeros)|w|filter|antiquant")


def uses_of(prototype: Prototype) -> list[str]:
    """One for each parameter."""
    return [_use(prototype, parameter) for parameter in prototype.parameters]


def is_named_as_output(prototype: Prototype, parameter: Parameter) -> bool:
    """So are many inputs of a backward operator, such as `output` and `gradOut`."""
    words = _words(parameter)
    _, read_too = guess_written(prototype)
    has_such_a_name = bool(_OUTPUT_WORD.fullmatch(words[-1])) or words[0] == "grad"
    return has_such_a_name and looks_written(parameter) and parameter.name not in read_too


def _words(parameter: Parameter) -> list[str]:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", parameter.name)]
    return [word for word in words if word != "optional"] or [""]


def _use(prototype: Prototype, parameter: Parameter) -> str:
    words = _words(parameter)
    if is_named_as_output(prototype, parameter):
        # Of any but the last, only the launch can tell.
        return OUTPUT if parameter == tensor_parameters(prototype)[-1] else UNKNOWN
    if _INDEX_WORD.fullmatch(words[-1]):
        return INDEX
    if any(map(_WEIGHT_WORD.fullmatch, words)):
        return WEIGHT
    return UNKNOWN
