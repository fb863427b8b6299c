"""Runs the `train(device, **options)` of an example on the CPU, and on the simulator through the real wheel."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from opconform.simulator import environment, link_stubs

EXAMPLES = Path(__file__).parents[2] / "examples/workload"


class Trained(NamedTuple):
    errors: dict[str, float]  # for each tensor that `train` returns, the norm of the difference over that of the CPU's
    launched: set[str]  # the aclnn functions
    on_cpu: list[str]  # torch's operators that fell back


def trained(example, folder, *variants, faults=()):
    """One result for each dict of options, all from one process."""
    if not link_stubs.wheel_libraries():
        pytest.skip("torch_npu is not installed")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "TORCH_DEVICE_"))}
    command = [sys.executable, __file__, example, json.dumps(variants or [{}])]
    env = inherited | environment(faults=faults)
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "fall back to run on the CPU" not in done.stderr, done.stderr
    found = json.loads((folder / "trained.json").read_text())
    return [Trained(errors, set(launched), on_cpu) for errors, launched, on_cpu in found]


def compared(train, options):
    from opconform.runner.device.torch_watch import watching

    due = train("cpu", **options)
    with watching() as seen:
        given = train("npu", **options)
    errors = {name: ((given[name] - own).norm() / own.norm()).item() for name, own in due.items()}
    return errors, seen.functions, seen.on_cpu


if __name__ == "__main__":
    sys.path.insert(0, str(EXAMPLES))
    train = importlib.import_module(sys.argv[1]).train
    Path("trained.json").write_text(json.dumps([compared(train, options) for options in json.loads(sys.argv[2])]))
