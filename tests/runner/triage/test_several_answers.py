"""Triage of failures that a property or a seed shows."""

import json
import os
import shutil
import subprocess

import pytest

from opconform import simulator
from opconform.runner import cli

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="there is no C++ compiler")
ROW = {"dtype": "float32", "values": [2, 5, 1, 5, 0, 5]}
MASK = {"shape": [999], "prob": 0.5, "seed": 1, "offset": 12, "probDataType": "float32"}


@pytest.mark.parametrize(
    ("op", "args", "fault"),
    [
        ("aclnnSort", {"self": ROW, "stable": True, "dim": 0, "descending": True}, "sort-stable-ignored"),
        ("aclnnDropoutGenMaskV2", MASK, "random-offset-ignored"),
    ],
)
def test_the_program_fails_on_the_wrong_answer_and_on_no_right_one(opconform, case_file, tmp_path, op, args, fault):
    run = opconform("run", case_file(op, [{"id": "c", "args": args}]), f"--sim-fault={fault}")
    assert run.code == 1, run.output
    report, smaller = tmp_path / "report", tmp_path / "smaller.json"
    assert cli.main(["repro", str(run.folder), "cases/c", "--no-check", f"--out={report}"]) == 0

    def status(*command, faults=()):
        environment = {"PATH": os.environ["PATH"], **simulator.environment(faults=faults)}
        return subprocess.run(command, env=environment, capture_output=True, timeout=300).returncode

    assert status("sh", report / "build.sh") == 0
    assert status(report / "repro", faults=[fault]) == 1
    assert status(report / "repro") == status(report / "repro", faults=["random-other-generator"]) == 0
    if op == "aclnnSort":
        assert cli.main(["shrink", str(run.folder), "cases/c", f"--out={smaller}"]) == 0
        assert len(json.loads(smaller.read_text())["cases"][0]["args"]["self"].get("values", [])) <= 2
