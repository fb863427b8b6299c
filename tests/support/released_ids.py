"""Digests of derived cases. It uses only what every version of opconform has, so that an old one can run it.

python released_ids.py > released_ids.json    the fixture, when run by the released version
python released_ids.py OPERATOR               each id with its call, to compare two versions line by line
"""

import hashlib
import json
import sys
from collections import defaultdict

import numpy as np

from opconform.cases.derive import derived_cases
from opconform.cases.discovery import SHIPPED
from opconform.executors import BASE, BOOL, FLOAT16, FLOAT32, FLOATS, INT32, Rule, Support
from opconform.executors.contract.call import Scalar, Tensor
from opconform.executors.contract.operator import Operator
from opconform.executors.contract.registry import find_operator, operators
from opconform.golden.data import generate
from opconform.golden.targets import Target

# The nightly tier takes seconds for each operator, so these stand for the rest.
NIGHTLY = ("aclnnForeachSqrt", "aclnnInplaceZero", "aclnnRmsNorm", "aclnnBlend")
SAMPLES, SAMPLE_BYTES = 4, 100_000

# A user's operator, with the fields that no shipped one has.
BLEND = Operator(
    "aclnnBlend(const aclTensor* x, const aclTensor* y, const aclTensor* mask, const aclScalar* weight, double shift,"
    " aclTensor* out)",
    golden=lambda x, y, mask, weight, shift: x + y * weight * mask + shift,
    dtypes=[Support([FLOAT16, FLOAT32]), Support([INT32], since=(9, 0))],
    mixes={"y": (*FLOATS, INT32), "weight": BASE},
    fixed={"mask": [BOOL]},
    may_alias={"out": "x"},
    rules=[Rule("rank", status=None), Rule("no shift of a vector", lambda c: c.shift and c.x.rank == 1)],
    forms={"plain": lambda shape: {"shift": 0.0}, "y-row": lambda shape: {"shift": 0.5, "y": shape[-1:]}},
)


def settings_of(name):
    """The operator, its deepest tier in the fixture, its extent and its companions."""
    tier = "nightly" if name in NIGHTLY else "ci"
    if name == BLEND.name:
        return BLEND, tier, 0.2, []
    file = json.loads((SHIPPED / f"{name}.json").read_text(encoding="utf-8"))
    return find_operator(name), tier, file["derive"], [find_operator(n) for n in file.get("mix_with", [])]


def described(value):
    if isinstance(value, list):
        return [described(member) for member in value]
    if isinstance(value, Tensor):
        return value.dtype.name, value.shape, value.data, value.layout, value.format
    if isinstance(value, Scalar):
        return value.dtype.name, value.value
    return value


def calls_of(case, target=None):
    steps = case.steps(target or Target())
    return repr([(step.op.name, {name: described(arg) for name, arg in step.call.args.items()}) for step in steps])


def digest(parts):
    return hashlib.sha256(b"\n".join(parts)).hexdigest()[:8]


def input_digest(case):
    parts = [calls_of(case).encode()]
    for number, step in enumerate(case.steps(Target()), 1):
        for (name, index), tensor in step.call.slots(step.op.input_tensors):
            slot = name if index is None else f"{name}[{index}]"
            bits = np.empty(tensor.placement.size, tensor.dtype.storage)
            generate(tensor.data, tensor.dtype, f"{case.op}/{case.name}/{number}/0/{slot}", bits)
            parts.append(bits.tobytes())
    return digest(parts)


def group_digests(cases):
    groups = defaultdict(list)
    for case in cases:
        groups[f"{case.tier} {case.name.split('/')[1]}"].append(f"{case.name} {calls_of(case)}".encode())
    return {group: f"{len(lines)} {digest(sorted(lines))}" for group, lines in groups.items()}


def fixture_of(name):
    cases = derived_cases(*settings_of(name))
    small = [case for case in cases if 0 < case.input_bytes < SAMPLE_BYTES]
    sample = sorted(small, key=lambda case: digest([name.encode(), case.name.encode()]))[:SAMPLES]
    return {"groups": group_digests(cases), "inputs": {case.name: input_digest(case) for case in sample}}


if __name__ == "__main__":
    if sys.argv[1:]:
        for case in derived_cases(*settings_of(sys.argv[1])):
            print(case.tier, case.name, calls_of(case))
    else:
        lines = [f'"{name}": {json.dumps(fixture_of(name))}' for name in (*operators(), BLEND.name)]
        print("{\n" + ",\n".join(lines) + "\n}")
