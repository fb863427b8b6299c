"""What a parameter's name says of its tensor. Headers say nothing more, and names are only ever a hint."""

import re

from ...executors.contract.described import looks_written
from ...executors.contract.prototype import Parameter

# As `enum Use` in recorder.h.
OUTPUT, INDEX, WEIGHT, UNKNOWN = "o", "i", "w", "-"

_OUTPUT_WORDS = {"out", "output", "outputs", "result"}
_INDEX_WORDS = {"index", "indices", "indexes", "idx", "id", "ids", "len", "lens", "length", "lengths", "mask", "masks"}
_WEIGHT_WORD = re.compile(r".*(weights?|bias|scales?|zeros)|w|filter|antiquant")


def use_of(parameter: Parameter) -> str:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", parameter.name)]
    words = [word for word in words if word != "optional"] or [""]
    if looks_written(parameter) and words[-1] in _OUTPUT_WORDS and words[0] != "grad":
        return OUTPUT
    if words[-1] in _INDEX_WORDS:
        return INDEX
    if any(map(_WEIGHT_WORD.fullmatch, words)):
        return WEIGHT
    return UNKNOWN
