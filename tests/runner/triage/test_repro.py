import importlib.util
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from opconform import simulator
from opconform.cases.derive.recipe import base_recipe, build
from opconform.executors.contract.registry import operators
from opconform.runner.device.arena import Arena
from opconform.runner.staging import Staged
from opconform.runner.triage.saved import save_inputs
from opconform.runner.triage.tracing import torch_lines

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="there is no C++ compiler")
needs_torch_npu = pytest.mark.skipif(not importlib.util.find_spec("torch_npu"), reason="torch_npu is not installed")
# Spaces and quotes must not trouble the build script.
FOLDER = Path("it's a report")


def run(*command, faults=(), **variables):
    environment = {"PATH": os.environ["PATH"], **simulator.environment(faults=faults), **variables}
    done = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", timeout=300)
    return done.returncode, done.stdout + done.stderr


def report(triage, case_id, *words):
    code, output = triage("repro", case_id, "--out", FOLDER, *words)
    assert code == 0, output
    return output


def built(**variables):
    assert run("sh", FOLDER / "build.sh", **variables) == (0, "")
    return (FOLDER / "repro").absolute()


@pytest.mark.parametrize(
    ("case_id", "code", "words"),
    [
        ("replication/ODD", 1, "7 elements of out were never written"),
        ("foreach/varies", 1, "not_deterministic"),
        ("pad/overrun", 1, "bytes behind the end of out changed"),
        ("clamp/scratch", 1, "input_modified"),
        ("replication/accepted", 1, "an invalid call was accepted"),
        ("replication/cached", 1, "elements of out are wrong"),
        ("replication/after-twin", 1, "elements of out are wrong"),
        ("atk_pad/7", 1, "7 elements of out were never written"),
        ("fill/segfault", -11, ""),
    ],
)
def test_the_program_fails_with_the_fault_and_passes_without(triage, faults, case_id, code, words):
    report(triage, case_id, "--no-check")
    # torch_npu would launch an invalid call, and no torch call is known for an ATK executor's.
    assert (FOLDER / "repro.py").exists() == (case_id not in ("replication/accepted", "atk_pad/7"))
    program = built()
    found, output = run(program, faults=faults)
    assert found == code and words in output, output
    assert output.startswith('replication/it\'s "odd" */ \\ ??/ $(x) %s {{7}} 中文\n') or "ODD" not in case_id
    # A quirk is no bug.
    found, output = run(program, faults=["block-stores", "nan-payload", "drift"])
    assert found == 0 and "PASS" in output, output


@needs_torch_npu
def test_both_programs_fail_with_the_fault_and_pass_without(triage):
    """The command itself builds and runs them with the fault on."""
    output = report(triage, "foreach/rounded")
    assert "repro.cpp: it shows the failure here" in output and "repro.py: it shows the failure here" in output
    assert "opconform" not in (FOLDER / "repro.py").read_text(encoding="utf-8")
    for command in ([sys.executable, FOLDER / "repro.py"], [built()]):
        code, output = run(*command, faults=["drift"])
        assert code == 0 and "PASS" in output, output


def test_the_files_hold_the_call(triage):
    report(triage, "clamp/strided", "--no-check")
    own, bound, expected, actual = (
        np.fromfile(FOLDER / f"{name}.bin", np.int32)
        for name in ("inputs/self", "inputs/max", "expected/out", "actual/out")
    )
    view = np.lib.stride_tricks.as_strided(bound[11:], (30, 7), (160, 12))
    assert (expected == np.minimum(own[5:215], view.reshape(-1))).all()
    assert (actual == np.minimum(own[5:215], bound[11:221])).all()
    assert json.loads((FOLDER / "environment.json").read_text())["soc"] == "Ascend910B3"
    summary = (FOLDER / "README.md").read_text(encoding="utf-8")
    assert "SIMULATED" in summary and "read as if dense" in summary


def test_the_report_has_canns_logs(triage):
    report(triage, "pad/refused", "--no-check")
    for source in ("run", "repeated"):
        logged = "".join(file.read_text() for file in (FOLDER / "cann-logs" / source).rglob("*.log"))
        assert "aclnnConstantPadNd" in logged, source
        assert f"cann-logs/{source}/" in (FOLDER / "README.md").read_text(encoding="utf-8")


def test_the_older_layout_builds_a_custom_package_comes_first_and_a_hang_ends(triage):
    report(triage, "fill/hang", "--no-check", "--timeout=1")
    root = Path(shutil.copytree(simulator.environment()["ASCEND_HOME_PATH"], "cann", symlinks=True)).absolute()
    # Before CANN 8.5, libopapi.so itself holds the operators.
    for library in (root / "lib64").glob("libopapi_*.so"):
        library.rename(root / "lib64/libopapi.so") if "math" in library.name else library.unlink()
    code, output = run(built(ASCEND_HOME_PATH=str(root)), faults=["hang"])
    assert code == 1 and "the call did not return" in output

    vendor = root / "opp/vendors/mine/op_api/lib"
    vendor.mkdir(parents=True)
    (root / "opp/vendors/config.ini").write_text("load_priority=other,mine\n")
    Path("mine.c").write_text("int aclnnInplaceFillScalarGetWorkspaceSize() { return 161002; }")
    subprocess.run(["cc", "-shared", "-fPIC", "mine.c", "-o", vendor / "libcust_opapi.so"], check=True)
    code, output = run(built(ASCEND_HOME_PATH=str(root), ASCEND_OPP_PATH=str(root / "opp")))
    assert code == 1 and "a valid call was refused: phase 1 returned 161002" in output


def test_every_torch_call_is_written_with_nothing_but_torch(tmp_path):
    with closing(Arena()) as arena:
        for op in (op for op in operators().values() if op.torch_call):
            staged = Staged(arena, op, build(op, base_recipe(op)), "")
            lines = torch_lines(save_inputs(tmp_path, op.name, staged, memoryview(arena.memory)))
            scope = {}
            exec("def call(tensors):\n" + "".join(f"    {line}\n" for line in lines), scope)
            assert "(" in lines[-1] or any("result1 = " in line for line in lines), op.name
            assert "torch" in scope["call"].__code__.co_names or "." in lines[-1], op.name
