import copy
import json

import pytest

from opconform.cases.loader import load_cases
from opconform.cases.selection import Selection
from opconform.golden.targets import Target
from opconform.runner.device.arena import Arena
from opconform.runner.staging import Staged

OURS = {
    "format": 1,
    "op": "aclnnConstantPadNd",
    "note": "边界, with // and /* in a text",
    "overrides": [{"dtype": "float16", "rtol": 0.01, "reason": "drift"}],
    "cases": [
        {
            "id": "填充 edges",
            "tier": "smoke",
            "matrix": {"n": [3, 40], "dtype": ["float16", "int8"]},
            "args": {"self": {"dtype": "$dtype", "shape": [2, "$n"], "range": [-5, 5]}, "pad": [1, 2], "value": 3},
            "then": [{"args": {"value": {"dtype": "int64", "range": [0, 9]}}}],
        },
        {
            "id": 7,
            "args": {"self": {"dtype": "float16", "values": [[1.5, 2, 3]]}, "pad": [1, 0], "value": 0.25},
            "expect": {"out": [[0.25, 1.5, 2, 3]]},
        },
        {
            "id": "null",
            "args": {
                "self": {"dtype": "float16", "shape": [4], "layout": {"strides": [2], "offset": 1}, "data": "tiny"},
                "pad": [1, 1],
                "value": None,
                "out": {"layout": "gaps", "format": "ND"},
            },
            "expect": {"status": 161001},
        },
    ],
}
LISTS = {
    "format": 1,
    "op": "aclnnForeachAddScalarList",
    "cases": [
        {
            "id": "list",
            "matrix": {"n": {"few": 3}},
            "args": {
                "x": [{"dtype": "float16", "shape": [5], "normal": [0, 2], "count": "$n"}],
                "scalars": {"value": 2, "count": "$n"},
            },
        }
    ],
}
ATK = [
    {
        "id": number,
        "name": "填充 pad",
        "aclnn_name": "aclnnConstantPadNd",
        "standard": {"acc": "md5"},
        "inputs": [
            {"name": "self", "type": "tensor", "dtype": dtype, "shape": [2, 9], "range_values": [-50, 50]},
            [{"name": "pad", "type": "attrs", "dtype": "int", "shape": None, "range_values": n} for n in (1, 4)],
            {"name": "value", "type": "scalar", "dtype": "float32", "shape": None, "range_values": 2},
        ],
    }
    for number, dtype in enumerate(["float16", "int32"])
]


@pytest.fixture(scope="session")
def samples():
    return lambda name: copy.deepcopy({"ours": OURS, "lists": LISTS, "atk": ATK}[name])


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Takes a document, its text or its bytes."""
    path = tmp_path_factory.mktemp("input") / "用例 one.json"

    def read(content, named=True):
        content = content if isinstance(content, str | bytes) else json.dumps(content, indent=1)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(errors="surrogatepass"))
        return load_cases(path, Selection(), named)

    read.path = path
    return read


@pytest.fixture(scope="session")
def meaning():
    """All that decides the cases' results: each call, the bytes of its inputs, and what is expected."""
    arena = Arena()

    def of_step(case, step):
        digest = Staged(arena, step.op, step.call, case.name).digest
        return str(step.call), digest, step.status, repr(step.answers)

    yield lambda cases: {c.name: (c.op, c.tier, [of_step(c, step) for step in c.steps(Target())]) for c in cases}
    arena.close()
