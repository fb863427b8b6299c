"""Shrinking and packaging calls that have no golden, between two installs that share nothing with the simulator."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from header_operators import IN, NEGATE, OUT, UNARY, floats, inside
from recording_cann import RecordingCann

from opconform import simulator
from opconform.runner import cli

CHECKED = f"if (size_of(x) != size_of(out)) return 161002; {NEGATE}"
TAKE = [(IN, "x"), (IN, "index"), (OUT, "out")]
BY_INDEX = "if (size_of(index) != size_of(out)) return 161002; EACH(out) F(out, i) = F(x, *(int *)at(index, i));"
OLD = {"aclnnDrift": (UNARY, CHECKED), "aclnnScratch": (UNARY, CHECKED), "aclnnTake": (TAKE, BY_INDEX)}
NEW = {
    "aclnnDrift": (UNARY, f"{CHECKED} EACH(out) if (F(x, i) == 7777 && size >= 1500) F(out, i) += 100;"),
    "aclnnScratch": (UNARY, f"{CHECKED} if (size_of(x) > 4) F(x, 4) = 77;"),
    "aclnnTake": (TAKE, f"if (size_of(x) > 2 && x->strides[0] != 1) return 161002; {BY_INDEX}"),
}
CASES = {
    "aclnnDrift": {"x": floats(3000, file="x.npy", **inside("m", 0, [2])), "out": floats(3000, **inside("m", 4, [2]))},
    "aclnnScratch": {"x": floats(30, 20), "out": floats(30, 20)},
    "aclnnTake": {
        "x": floats(50, layout="gaps"),
        "index": {"dtype": "int32", "values": [1, 49, 30]},
        "out": floats(3),
    },
}


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    """The folder with the runs `before` and `after`. The new install stays sourced."""
    folder = tmp_path_factory.mktemp("upgrade")
    (folder / "model").mkdir()
    np.save(folder / "model/x.npy", np.where(np.arange(3000) == 3, 7777, np.arange(3000)).astype(np.float32))
    for op, args in CASES.items():
        document = {"format": 1, "op": op, "cases": [{"id": "call", "args": args}]}
        (folder / f"model/{op}.json").write_text(json.dumps(document))
    with pytest.MonkeyPatch.context() as patch:
        for run, operators, code in (("before", OLD, 0), ("after", NEW, 1)):
            patch.setenv("ASCEND_HOME_PATH", str(RecordingCann(folder / f"cann-{run}", operators).root))
            assert run_command(folder, "run", "model", "--no-cache", f"--out={run}") == code
        yield folder


def run_command(folder, *words):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return subprocess.run([sys.executable, "-m", "opconform", *words], cwd=folder, env=environment).returncode


@pytest.fixture
def triage(upgrade, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def call(command, op, out, *words, against=True):
        baseline = ["--against", str(upgrade / "before")] if against else []
        code = cli.main([command, str(upgrade / "after"), f"{op}/call", "--out", out, *baseline, *words])
        return code, "".join(capsys.readouterr())

    return call


def shrunk_arguments(path):
    return json.loads(path.read_text())["cases"][0]["args"]


def test_a_case_that_diverged_is_shrunk_on_both_installs(triage, tmp_path):
    code, output = triage("shrink", "aclnnDrift", "small.json")
    assert code == 0, output
    args = shrunk_arguments(tmp_path / "small.json")
    assert args["out"] == floats(1500)
    assert 7777 in np.load(tmp_path / args["x"]["file"])


def test_a_call_that_is_now_refused_stays_one_that_the_old_install_takes(triage, tmp_path):
    assert triage("shrink", "aclnnTake", "small.json")[0] == 0
    args = shrunk_arguments(tmp_path / "small.json")
    assert (args["x"]["shape"], args["index"]["shape"], args["out"]["shape"]) == ([3], [], [])


def test_with_no_old_install_a_call_changes_only_where_that_is_safe(triage, tmp_path):
    code, output = triage("shrink", "aclnnTake", "same.json", against=False)
    assert (code, shrunk_arguments(tmp_path / "same.json")["x"]["shape"]) == (0, [50])
    assert "left as it is" in output

    code, output = triage("shrink", "aclnnScratch", "small.json", against=False)
    args = shrunk_arguments(tmp_path / "small.json")
    assert (code, args["x"]["shape"], np.prod(args["x"]["shape"])) == (0, args["out"]["shape"], 5)
    assert "No contract says that this call is valid" in output


def test_what_cannot_be_done_is_said(triage, upgrade):
    code, output = triage("shrink", "aclnnDrift", "small.json", against=False)
    assert code == 4 and "name the old run with --against" in output
    shutil.move(upgrade / "cann-before", upgrade / "gone")
    try:
        code, output = triage("shrink", "aclnnDrift", "small.json")
    finally:
        shutil.move(upgrade / "gone", upgrade / "cann-before")
    assert code == 4 and "cannot be used" in output and "`opconform repro` takes the case" in output


@pytest.mark.skipif(not shutil.which("g++"), reason="there is no C++ compiler")
def test_the_program_of_a_case_that_diverged_tells_the_installs_apart(tmp_path, monkeypatch, opconform, case_file):
    view = floats(64, 512, **inside("m", 0, [1024, 1]))
    path = case_file("aclnnMinimum", [{"id": "call", "args": {"self": view, "other": floats(512), "out": view}}])
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    before, after = opconform("run", path), opconform("run", path, "--sim-fault=minimum-one-element")
    words = [str(after.folder), "call", "--against", str(before.folder), "--no-check", "--out", str(tmp_path / "bug")]
    assert cli.main(["repro", *words]) == 0

    def on_simulator(*command, faults=()):
        environment = os.environ | simulator.environment(faults=faults)
        return subprocess.run(command, cwd=tmp_path / "bug", env=environment, capture_output=True, text=True)

    assert on_simulator("sh", "build.sh").returncode == 0
    assert "1 elements of out are wrong" in on_simulator("./repro", faults=["minimum-one-element"]).stdout
    assert on_simulator("./repro").returncode == 0
