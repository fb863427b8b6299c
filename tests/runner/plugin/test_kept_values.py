"""Calls with no golden, from the simulator through run directories to diff."""

import json
import shutil

import pytest

from opconform.reports.divergence import compare_kept
from opconform.runner.cli import main

TAIL = "uint64_t* workspaceSize, aclOpExecutor** executor"
PROTOTYPES = {
    "aclnnSilu": "const aclTensor* self, aclTensor* out",
    "aclnnMm": "const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType",
}


def arguments(op, dtype):
    def tensor(*shape):
        return {"dtype": dtype, "shape": shape, "normal": [0, 1]}

    if op == "aclnnSilu":
        return {"self": tensor(64, 512), "out": {"dtype": dtype, "shape": [64, 512]}}
    return {
        "self": tensor(8, 1024),
        "mat2": tensor(1024, 64),
        "out": {"dtype": dtype, "shape": [8, 64]},
        "cubeMathType": 0,
    }


@pytest.fixture
def recording(case_file, without_contracts):
    def write(op):
        cases = [{"id": dtype, "writes": ["out"], "args": arguments(op, dtype)} for dtype in ("float16", "float32")]
        prototype = f"aclnnStatus {op}GetWorkspaceSize({PROTOTYPES[op]}, {TAIL})"
        return case_file(op, cases, f"model/{op}.json", prototype=prototype)

    return [write(op) for op in PROTOTYPES]


def test_the_simulators_faults_diverge_and_its_quirks_do_not(recording, tmp_path):
    from opconform.cases.loader import load_cases
    from opconform.runner.options import Settings
    from opconform.runner.pipeline.worker import open_worker

    def run(*faults):
        settings = Settings(root=tmp_path, simulate=True, no_cache=True, sim_fault=faults)
        with open_worker(settings) as worker:
            cases = [case for file in recording for case in load_cases(file, settings.selection())]
            return [(worker.run(case, case.name, "file"), worker.held) for case in cases]

    def symptoms(old, new):
        pairs = zip(old, new, strict=True)
        found = [compare_kept(was, now, old_store, new_store) for (was, old_store), (now, new_store) in pairs]
        return [one.differences[0].pattern if one.differences else one.is_identical for one in found]

    healthy, varying = run(), run("silu-rounds-twice", "mm-any-order")
    assert symptoms(healthy, varying)[::3] == symptoms(varying, healthy)[::3] == [False, False]
    assert set(symptoms(healthy, varying)) <= {True, False}
    faulty = run("silu-small-element", "mm-sum-in-float16")
    assert symptoms(healthy, faulty) == symptoms(varying, faulty) == ["one_element"] * 2 + ["many_elements"] * 2
    assert symptoms(healthy, run("silu-tail-unwritten", "mm-one-nan")) == ["never_written"] * 2 + ["nonfinite"] * 2


def test_values_outlast_workers_shards_a_resume_and_a_move(recording, jobs, capsys, without_contracts):
    folder = jobs.folder
    assert jobs.call("model", without_contracts, "--out=old", "-n1")[0] == 0
    fault = ("model", without_contracts, "--sim-fault=silu-one-element", "--sim-fault=mm-from-the-end")
    assert jobs.call(*fault, "--shard=2/2", "--out=one")[0] == 0
    assert jobs.call(*fault, "--shard=1/2", "--out=two", "--max-duration=0.001")[0] == 2
    assert jobs.call(*fault, "--shard=1/2", "--out=two", "--resume")[0] == 0
    assert main(["merge", str(folder / "one"), str(folder / "two"), f"--out={folder / 'whole'}"]) == 0
    for shard in ("one", "two"):
        shutil.rmtree(folder / shard)
    moved = shutil.move(folder / "whole", folder / "elsewhere")
    assert main(["diff", str(folder / "old"), str(moved), f"--out={folder / 'page'}"]) == 1
    cases = json.loads((folder / "page/diff.json").read_text())["cases"]
    assert {(case["op"], case["class"]) for case in cases if case["blocks"]} == {("aclnnSilu", "diverged")}
    assert all(case["values_compared"] for case in cases)


def test_a_run_stays_within_its_budget_and_says_so(recording, jobs, without_contracts):
    code, output = jobs.call("model", without_contracts, "--max-kept-bytes=100K")
    assert code == 0 and "over --max-kept-bytes" in output
    assert sum(file.stat().st_size for file in (jobs.folder / "night/values").iterdir()) == (1 + 2 + 64) << 10
    dropped = [case for case, result in jobs.results().items() if result["kept"][0].get("dropped")]
    assert dropped == ["aclnnSilu/float32"]
