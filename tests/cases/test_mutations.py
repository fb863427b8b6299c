"""Whatever is done to a file, the loader loads it or refuses it clearly."""

import copy
import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.cases.errors import CaseFileError
from opconform.cases.model import Settled
from opconform.cases.native import keys
from opconform.golden.targets import Target

# OPCONFORM_FUZZ=20000 makes these a long fuzzing run.
EXAMPLES = int(os.environ.get("OPCONFORM_FUZZ", 100))
KEYS = [*keys.FILE_KEYS, *keys.CASE_KEYS, *keys.TENSOR_KEYS, *keys.LAYOUT_KEYS, *keys.SCALAR_KEYS, "status", "out"]
KEYS += ["range_values", "type", "inputs", "name", "mean", "std", "product", "cann", "rule", "rtol", "supported"]
VALUES = [
    *(None, True, False, 0, 1, -1, 2, 0.5, -0.0, 255, 2**31, 2**63, -(2**63) - 1, 10**400, 1e308, 1e-320),
    *(float("nan"), float("inf"), "nan", "-inf", "1+2j", "1e999", "", " ", "\0", "\ud800", "é", "$", "$n", "$dtype"),
    *("supported", "refused", "bool", "int4", "uint64", "complex64", "bfloat16", "float8_e4m3fn", "float4_e2m1"),
    *("expanded", "transposed", "nonfinite", "NCHW", "tensors", "scalars", "attr", "InplaceFillScalar", "null"),
    *([], [[]], [0], [None], [1, 2], [2, 1], [0, 0], [2**62, 2**62], ["-inf", "inf"], [[1], [2, 3]], [1] * 30),
    *({}, [{}], {"count": 0}, {"strides": [-1]}, {"dtype": "int8"}, {"dtype": "int8", "shape": []}),
]
PIECES = [bytes([byte]) for byte in b'"\\/*#,:[]{}\n\0\xff-.e9'] + ["，".encode(), b"\xef\xbb\xbf", b"/*", b"\\u"]


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def mutated_document(document, chance):
    for _ in range(chance.choice([1, 1, 1, 2, 3])):
        found = list(places(document)) or [([None], 0)]
        (node, key), (other, its_key) = chance.choice(found), chance.choice(found)
        value = copy.deepcopy(chance.choice([other[its_key], *chance.choices(VALUES, k=4)]))
        match chance.randrange(6):
            case 0:
                del node[key]
            case 1 if isinstance(node, dict):
                node[chance.choice([name for name in KEYS if name != "derive"])] = value
            case 2 if isinstance(node, dict):
                node[chance.choice([name for name in KEYS if name != "derive"])] = node.pop(key)
            case _:
                node[key] = value
    return json.dumps(document)


def mutated_bytes(document, chance):
    data = json.dumps(document, ensure_ascii=False).encode(chance.choice(["utf-8", "utf-8", "gbk", "utf-16"]))
    for _ in range(chance.randint(1, 3)):
        at, elsewhere = chance.randint(0, len(data)), chance.randint(0, len(data))
        piece = chance.choice([b"", chance.choice(PIECES), data[elsewhere : elsewhere + chance.randrange(60)]])
        data = data[:at] + piece + data[at + chance.choice([0, 0, 1, 1, 20, len(data)]) :]
    return data


@pytest.mark.parametrize("mutated", [mutated_document, mutated_bytes])
@pytest.mark.parametrize("sample", ["ours", "lists", "atk"])
@settings(max_examples=EXAMPLES)
@given(chance=st.randoms(use_true_random=True))
def test_a_mutated_file_is_loaded_or_clearly_refused(samples, load, sample, mutated, chance):
    try:
        cases = load(mutated(samples(sample), chance))
    except CaseFileError as error:
        assert str(error).startswith(f"{load.path}: ") and min(str(error).replace("\n", "")) >= " "
        return
    assert len({case.name.encode() for case in cases}) == len(cases)
    for case in cases:
        try:
            assert all(str(step.call) for step in case.steps(Target()))
        except Settled as settled:
            assert settled.finding.message
