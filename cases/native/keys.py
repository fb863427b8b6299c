"""The keys of a case file. The loader checks against these tables, and the shipped JSON Schema is made from them."""

import json
from typing import Any

import msgspec

from ...executors.contract.overrides import Override
from ...golden.data import CLASSES
from ...golden.fractals import FRACTAL_LAYOUTS
from ...golden.layout import LAYOUTS
from ...golden.patterns import NUMBERED_NAME, PATTERNS
from ..selection import TIERS

FORMAT = 1
Schema = dict[str, Any]

_PLACEHOLDER = {"type": "string", "pattern": "^\\$"}
_NUMBER = {"type": ["number", "boolean", "string"]}
_TEXT = {"type": "string", "minLength": 1}


def _key(description: str, schema: Schema) -> Schema:
    return {"description": description, "anyOf": [schema, _PLACEHOLDER]}


def _array(items: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": {"anyOf": [items, _PLACEHOLDER]}, **more}


def _object(keys: dict[str, Schema], *required: str) -> Schema:
    return {"type": "object", "properties": keys, "required": list(required), "additionalProperties": False}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


_SIZES = _array({"type": "integer", "minimum": 0})
_PAIR = _array(_NUMBER, minItems=2, maxItems=2)
_DTYPE = _key("such as float16, bfloat16 or int8", _TEXT)
_COUNT = _key("in place of a list: this many members, all alike", {"type": "integer", "minimum": 0})
_LAUNCHES = {"description": "how often the recorded program launched it", "type": "integer", "minimum": 0}
_NOTE = {"description": "for readers"}

LAYOUT_KEYS = {
    "strides": _key("in elements", _array({"type": "integer"})),
    "offset": _key("in elements", {"type": "integer", "minimum": 0}),
    "storage": _key("the storage's shape; by default just large enough", _SIZES),
}
MEMORY_KEYS = {
    "name": _key("tensors of a call that give the same name lie in one allocation", _TEXT),
    "at": _key("the byte of the allocation at which this tensor's storage starts", {"type": "integer", "minimum": 0}),
}
DATA_KEYS = {
    "values": _key("every element, in nested lists", {"type": ["array", "number", "boolean", "string"]}),
    "file": _key("a .npy file with every element, named from the case file's folder", _TEXT),
    "fill": _key("one value for every element", _NUMBER),
    "range": _key("uniform from the first to the second, both included", _PAIR),
    "normal": _key("the mean and the deviation; a range beside it clips the values", _PAIR),
    "choice": _key("each element is one of these", _array(_NUMBER, minItems=1)),
    "data": _key(
        "a class of values", {"anyOf": [{"enum": [*CLASSES, *PATTERNS]}, {"type": "string", "pattern": NUMBERED_NAME}]}
    ),
}
_LAYOUT_NAMES = [*LAYOUTS, *FRACTAL_LAYOUTS]
TENSOR_KEYS = {
    "dtype": _DTYPE,
    "shape": _key("may be left out beside values", _SIZES),
    **DATA_KEYS,
    "layout": _key(
        "a name, or strides", {"anyOf": [{"enum": [*LAYOUTS, *FRACTAL_LAYOUTS]}, _object(LAYOUT_KEYS, "strides")]}
    ),
    "format": _key(
        "the aclFormat, by name or number; ND by default, or that of its rank for a `tagged` operator",
        {"type": ["string", "integer"]},
    ),
    "memory": _key("memory that it shares with other arguments", _object(MEMORY_KEYS, "name")),
    "count": _COUNT,
}
SCALAR_KEYS = {"dtype": _DTYPE, "value": _key("the value", _NUMBER), "range": DATA_KEYS["range"], "count": _COUNT}
_STATUS = {"anyOf": [{"type": "integer"}, {"enum": ["refused", "per-contract", None]}]}
STEP_KEYS = {
    "args": {
        "description": "by the prototype's names; outputs may be left out",
        "type": "object",
        "additionalProperties": {"anyOf": [_ref("argument"), {"type": "array", "items": _ref("argument")}]},
    },
    "writes": _key(
        "with no contract, the tensors that are written; by default as the prototype suggests", _array(_TEXT)
    ),
    "expect": _key(
        "a status, or an output's values under its name",
        {"type": "object", "properties": {"status": _key("a code, any refusal, or what the contract says", _STATUS)}},
    ),
    "note": _NOTE,
}
LATER_KEYS = {"op": {"description": "another operator, for which args must be complete", **_TEXT}, **STEP_KEYS}
CASE_KEYS = {
    "id": {"description": "unique in the file", "type": ["string", "integer"]},
    "tier": _key("the smallest tier that runs it; by default all do", {"enum": [*TIERS, None]}),
    "matrix": {
        "description": 'one case for each combination; "$name" stands for the value',
        "type": "object",
        "additionalProperties": {"anyOf": [{"type": ["array", "object"]}, {"const": "supported"}]},
    },
    "launches": _LAUNCHES,
    "last": {"description": "this was the recorded program's last call before it crashed", "type": "boolean"},
    **STEP_KEYS,
    "then": {
        "description": "further calls in the same process; their args replace those of the first",
        "type": "array",
        "items": _object(LATER_KEYS),
    },
}
LEFT_OUT_KEYS: dict[str, Schema] = {
    "why": {"description": "the reason", **_TEXT},
    "calls": {"description": "how many distinct calls", "type": "integer", "minimum": 0},
    "launches": _LAUNCHES,
}
FILE_KEYS: dict[str, Schema] = {
    "$schema": {"description": "for editors", "type": "string"},
    "format": {"description": "the version of this format", "const": FORMAT},
    "op": {"description": "the operator", **_TEXT},
    "prototype": {"description": "its C prototype; with one, every argument is given whole", **_TEXT},
    "note": _NOTE,
    "left_out": {
        "description": "calls of the recorded program that are not among the cases",
        "type": "array",
        "items": _object(LEFT_OUT_KEYS, "why"),
    },
    "derive": {
        "description": 'add the cases that follow from the contract; "budget" or a share thins those of the ci tier',
        "anyOf": [{"type": ["boolean", "number"], "minimum": 0, "maximum": 1}, {"const": "budget"}],
    },
    "mix_with": {"description": "operators whose calls join the derived long run", "type": "array", "items": _TEXT},
    "overrides": {"description": "for this file's cases", "type": "array", "items": _ref("Override")},
    "cases": {"description": "the cases", "type": "array", "items": _object(CASE_KEYS, "id", "args")},
}


def json_schema() -> Schema:
    argument = {
        "anyOf": [{"type": ["null", "number", "boolean", "string"]}, _object(TENSOR_KEYS), _object(SCALAR_KEYS)]
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "opconform case file",
        **_object(FILE_KEYS, "format", "op"),
        "$defs": {"argument": argument, **msgspec.json.schema(Override)["$defs"]},
    }


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1))
