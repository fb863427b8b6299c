"""The real torch_npu wheel runs on the simulator."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from opconform.simulator import environment, link_stubs


@pytest.mark.skipif(not link_stubs.wheel_libraries(), reason="torch_npu is not installed")
def test_the_wheel_gets_values_and_errors(monkeypatch, tmp_path):
    monkeypatch.setenv("OPCONFORM_SIM_HIDE", "aclnnInplaceClampMaxTensor")
    env = os.environ | environment(faults=["launch-error,device-exception"])
    env["OPCONFORM_SIM_STATS"] = str(tmp_path / "stats")
    command = [sys.executable, Path(__file__).with_name("torch_npu_calls.py")]
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    stats = json.loads((tmp_path / "stats").read_text())
    assert stats["launches"] > 50
    assert stats["double_freed"] == {}
    assert not {"tensor", "scalar", "executor"} & set(stats["leaked"])
