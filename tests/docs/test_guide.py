"""docs/adding-an-operator.md, followed from an empty folder with the commands and files that it shows."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from opconform import executors
from opconform.executors.contract.registry import find_operator

pytestmark = pytest.mark.usefixtures("own_registry")

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/adding-an-operator.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)


def test_the_guide_explains_every_field_and_name():
    tables = "".join(re.findall(r"^\| Field \|.*?\n\n", GUIDE, re.DOTALL | re.MULTILINE))
    assert set(re.findall(r"^\| `(\w+)` \|", tables, re.MULTILINE)) == set(executors.Contract.__annotations__)
    assert [name for name in executors.__all__ if not re.search(rf"`[^`]*\b{name}\b", GUIDE)] == []


def test_the_example_of_shared_fields_defines_an_operator():
    exec(blocks("python")[1], {**vars(executors), "torch": torch})
    assert find_operator("Silu").ranks == (1, 8)


def test_a_new_user_follows_the_guide(tmp_path, opconform):
    build, start, run = blocks("sh")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "TORCH_"))}
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    package = {"ASCEND_CUSTOM_OPP_PATH": str(tmp_path / "leaky")}

    def shell(script, **variables):
        env = inherited | {"PATH": path, "OPCONFORM": str(ROOT), "CFLAGS": ""} | variables
        # A node with an NPU must not use it here.
        script = re.sub(r"opconform (new|run) ", r"opconform \1 --simulate ", script)
        done = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    shell(build + start)
    assert "double slope" in (tmp_path / "executors/aclnn_leaky.py").read_text()
    (tmp_path / "executors/aclnn_leaky.py").write_text(blocks("python")[0])
    (tmp_path / "cases/aclnnLeaky.json").write_text(blocks("json")[0])
    assert "aclnnLeaky(" in shell(run, **package)
    info = json.loads((tmp_path / "first/run.json").read_text())
    assert info["executors"] == {"aclnnLeaky": str(tmp_path / "executors/aclnn_leaky.py")}
    assert info["libraries"]["aclnnLeaky"].endswith("libcust_opapi.so")

    shell(build, CFLAGS="-DDROP_TAIL")
    broken = opconform("run", "cases", "--tier=smoke", "-k", "known-answer or slope_0.1", "-n", "1", env=package)
    assert broken.results["aclnnLeaky/known-answer"]["verdict"] == "pass"
    assert {result["findings"][0]["kind"] for result in broken.results.values() if result["findings"]} == {
        "never_written"
    }
