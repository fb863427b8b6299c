"""One real run, with many faults on at once, gives every test its failures."""

import json
import os
import subprocess
import sys

import pytest

from opconform.runner import cli

ODD_ID = 'it\'s "odd" */ \\ ??/ $(x) %s {{7}} 中文'
FAULTS = (
    *("tail-unwritten", "replication-16-bit-rows", "replication-cache-padding", "replication-shape-unchecked"),
    *("clamp-gapped-bound", "clamp-nan-input-lost", "clamp-bound-overwritten", "dropped-dtype", "pad-repeat-store"),
    *("foreach-second-batch-scalars", "foreach-sum-through-bfloat16", "foreach-stepped-back-block"),
    *("foreach-surplus-core", "segfault", "hang", "fill-negative-gap"),
)


def tensor(dtype, *shape, **more):
    return {"dtype": dtype, "shape": list(shape), **more}


CASES = {
    "replication": (
        "aclnnReplicationPad1d",
        {
            ODD_ID: {"args": {"self": tensor("float32", 5, 9, 203), "padding": [3, 5]}},
            "rows": {"args": {"self": tensor("int8", 70, 1000, 12), "padding": [3, 1]}},
            "fine": {"args": {"self": tensor("float32", 2, 6), "padding": [1, 1]}},
            "accepted": {
                "args": {"self": tensor("float32", 4, 6), "padding": [1, 1], "out": {"shape": [4, 16]}},
                "expect": {"status": "per-contract"},
            },
            "twin": {"args": {"self": tensor("float64", 2, 2), "padding": [2, 0]}},
            "between": {"args": {"self": tensor("float64", 2, 2), "padding": [0, 0]}},
            "after-twin": {"args": {"self": tensor("float64", 2, 2), "padding": [0, 2]}},
            "cached": {
                "args": {"self": tensor("float64", 1, 2), "padding": [1, 1]},
                "then": [{"args": {"padding": pads}} for pads in ([0, 0], [1, 0], [0, 1], [0, 0])],
            },
        },
    ),
    "clamp": (
        "aclnnClampMaxTensor",
        {
            "strided": {
                "args": {
                    "self": tensor("int32", 30, 7, layout="offset"),
                    "max": tensor("int32", 30, 7, layout={"strides": [40, 3], "offset": 11, "storage": [2000]}),
                }
            },
            "nan": {"args": {"self": tensor("float16", 40, 50, data="nonfinite"), "max": tensor("float16", 50)}},
            "scratch": {"args": {"self": tensor("bfloat16", 3, 7), "max": tensor("bfloat16", 3, 7)}},
        },
    ),
    "pad": (
        "aclnnConstantPadNd",
        {
            "refused": {"args": {"self": tensor("int16", 6, 7, 8), "pad": [1, 2, -1, 3], "value": 9}},
            "overrun": {"args": {"self": tensor("float16", 140), "pad": [1, 1], "value": "nan"}},
        },
    ),
    "foreach": (
        "aclnnForeachAddScalarList",
        {
            "long": {"args": {"x": [tensor("int32", 5, 3, count=36)], "scalars": list(range(36))}},
            "rounded": {"args": {"x": [tensor("float32", 4), tensor("float32", 2, 3)], "scalars": [0.1, 2.7]}},
            "varies": {"args": {"x": [tensor("float32", 69)], "scalars": [1]}},
            "in-place": {"args": {"x": [tensor("float32", 3, 2000)], "scalars": [1], "out": "x"}},
        },
    ),
    "fill": (
        "aclnnInplaceFillScalar",
        {
            "fault": {"args": {"selfRef": tensor("int64", 40, 2026, layout="transposed"), "value": 3}},
            "segfault": {"args": {"selfRef": tensor("float32", 1013), "value": 3}},
            "hang": {"args": {"selfRef": tensor("float32", 1021), "value": 3}},
        },
    ),
}
ATK = [
    {
        "id": 7,
        "name": "torch.nn.functional.pad",
        "aclnn_name": "ReplicationPad1d",
        "inputs": [
            {"type": "tensor", "dtype": "fp32", "shape": [3, 50], "range_values": {"mean": [-5, 5], "std": [1, 2]}},
            [{"type": "attrs", "dtype": "int", "range_values": value} for value in (1, 2)],
        ],
    }
]


EXECUTOR = """
import torch
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi


@register("mine")
class Golden(BaseApi):
    def __call__(self, data, with_output=False):
        x, pads = (*data.args, *data.kwargs.values())
        return torch.nn.functional.pad(x, list(pads), mode="replicate")
"""


@pytest.fixture(scope="session")
def failed_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triage")
    (folder / "cases").mkdir()
    for name, (op, cases) in CASES.items():
        document = {"format": 1, "op": op, "cases": [{"id": own, **case} for own, case in cases.items()]}
        (folder / f"cases/{name}.json").write_text(json.dumps(document))
    (folder / "cases/atk.json").write_text(json.dumps(ATK))
    (folder / "cases/own").mkdir()
    (folder / "cases/own/atk_pad.json").write_text(json.dumps([{**ATK[0], "api_type": "mine"}]))
    (folder / "cases/own/executor_pad.py").write_text(EXECUTOR)
    # A known failure is still one that can be triaged.
    known = '[[known]]\nop = "aclnnConstantPadNd"\nkind = "status"\nreason = "reported"\n'
    (folder / "known-failures.toml").write_text(known)
    words = ["run", "cases", "--simulate", "--no-cache", "--seed=5", "--timeout=8", "--out=run"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, "-m", "opconform", *words, *(f"--sim-fault={name}" for name in FAULTS)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return folder / "run"


@pytest.fixture
def triage(failed_run, tmp_path, monkeypatch, capsys):
    """Runs shrink or repro in this process, from another folder than the run's. Gives the exit code and the output."""
    monkeypatch.chdir(tmp_path)

    def call(command, case_id, *words, run=failed_run):
        code = cli.main([command, str(run), case_id.replace("ODD", ODD_ID), *map(str, words)])
        return code, "".join(capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def faults():
    return FAULTS
