"""A broken file is refused with its name, the place, the offending text and a suggestion."""

import json
import tracemalloc

import pytest

from opconform.cases.errors import CaseFileError
from opconform.cases.loader import load_cases
from opconform.cases.selection import Selection
from opconform.cases.source import MAX_FILE_BYTES

FILE = """{"format": 1, "op": "aclnnReplicationPad1d", "cases": [
  {"id": "a", "args": {"self": {"dtype": "float16", "shape": [2, 3]}, "padding": [1, 2]}},
  {"id": "b", "args": {"self": {"dtype": "float32", "shape": [4, 5]}, "padding": [0, 1]}}
]}"""


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"shape": [4', '"shpae": [4', ['case "b"', '"shpae"', 'Did you mean "shape"']),
        ('"padding": [0', '"paddings": [0', ['case "b"', '"paddings"', 'Did you mean "padding"']),
        ('"cases"', '"case"', ['"case"', 'Did you mean "cases"']),
        ("float32", "flaot32", ['case "b"', '"flaot32"', 'Did you mean "float32"']),
        ("Replication", "Replicaton", ['"aclnnReplicatonPad1d"', 'Did you mean "aclnnReplicationPad1d"']),
        ('"id": "b"', '"id": "a"', ['"a" is given twice', "Rename"]),
        ('"id": "b"', '"id": "b", "id": "c"', ["line 3", '"id" is given twice', "Keep one"]),
        ("[4, 5]", "[4, -5]", ['case "b"', "-5 is negative", "from 0 up"]),
        ("[4, 5]", "[4, 5.5]", ['case "b"', "5.5", "whole"]),
        ("[4, 5]", "[4，5]", ["line 3", "full-width ，", "Write ,", "[4，5]"]),
        ('"id": "b"', "“id”: “b”", ["line 3", "full-width “", 'Write "']),
        ("[0, 1]", "None", ["line 3", "Write null"]),
        ("[1, 2]}},", "[1, 2]}}", ["line 3", "','"]),
        ("\n]}", "", ["line 3", "cut short"]),
        ('"format": 1', '"format": 2', ["Upgrade opconform"]),
        ('"format": 1', '"format": 1, "overrides": [{"rtol": "n/a", "reason": "x"}]', ['"rtol" cannot be "n/a"']),
        (FILE, " \n", ["is empty", '{"format": 1']),
    ],
)
def test_the_message(load, old, new, expected, named):
    with pytest.raises(CaseFileError) as refusal:
        load(FILE.replace(old, new), named)
    for words in (str(load.path), *expected):
        assert words in str(refusal.value)


def test_a_message_is_short_and_cannot_steer_the_terminal(load):
    with pytest.raises(CaseFileError) as refusal:
        load(FILE.replace("float32", "\\u001b[2J\\ud800" + "x" * 100_000))
    assert str(refusal.value).isprintable() and len(str(refusal.value)) < 2500


def fill(matrix, args):
    return json.dumps({"format": 1, "op": "ForeachAddScalarList", "cases": [{"id": 1, "matrix": matrix, **args}]})


TENSOR = {"dtype": "float32", "shape": ["$a", "$b"]}
SIDE = list(range(400))
LIMITS = {
    "deep": ("[" * 1_000_000, "limit of 64"),
    "deep with comments": ("// x\n" + '{"a":' * 100_000, "limit of 64"),
    "just too deep": ("[" * 65 + "]" * 65, "limit of 64"),
    "cases": (fill(dict.fromkeys("abcdefgh", SIDE), {"args": {}}), "limit of 250,000 cases"),
    "members": (fill({"a": SIDE, "b": SIDE}, {"args": {"x": {**TENSOR, "count": 9000}}}), "limit of 10,000,000"),
    "members by matrix": (fill({"a": SIDE, "n": [*range(9000, 9400)]}, {"args": {"x": {"count": "$n"}}}), "10,000,000"),
    "values": (fill({"a": SIDE, "b": SIDE}, {"args": {"x": {"values": SIDE}}}), "limit of 10,000,000"),
    "calls": (fill({"a": SIDE}, {"args": {"x": {"values": SIDE}}, "then": [{}] * 400}), "limit of 10,000,000"),
    "one list": (fill({}, {"args": {"x": {"dtype": "int8", "shape": [], "count": 10**12}}}), "10,000"),
    "digits": ("1" * 100_000, "digits"),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_file_past_a_limit_is_refused_with_little_memory(load, name):
    text, expected = LIMITS[name]
    load(FILE)
    tracemalloc.start()
    try:
        with pytest.raises(CaseFileError, match=expected):
            load(text)
        assert tracemalloc.get_traced_memory()[1] < MAX_FILE_BYTES + (16 << 20)
    finally:
        tracemalloc.stop()


def test_a_huge_file_is_not_read(tmp_path):
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(CaseFileError, match="larger than the limit"):
        load_cases(tmp_path / "huge.json", Selection())
