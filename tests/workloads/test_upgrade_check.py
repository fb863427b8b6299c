"""The programs of examples/workload/ are recorded on one simulated install, and replayed on the next."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch

from opconform.simulator import environment, link_stubs

EXAMPLES = Path(__file__).parents[2] / "examples/workload"
OPCONFORM = [sys.executable, "-m", "opconform"]
OLD, NEW = "9.0", "9.1"
OTHER_ROUNDING = ["mm-from-the-end", "silu-rounds-twice", "matmul-any-order", "sum-in-turn"]


class Workload:
    """A program, what it prints, its recording, and the run of that on the old install."""

    def __init__(self, folder, program, *options):
        self.folder, self.run = folder, ["run", "my-model", "--no-cache", *options]
        plain = self.command(*program, OPCONFORM_SIM_STATS="stats.json")
        self.stats = json.loads((folder / "stats.json").read_text())
        self.printed = plain.stdout
        self.recorded = self.command(*OPCONFORM, "record", "--out", "my-model", "--", *program)
        self.command(*OPCONFORM, *self.run, "--out=before")
        self.results = [json.loads(line) for line in (folder / "before/results.jsonl").read_text().splitlines()]

    def command(self, *words, **options):
        return on_simulator(self.folder, *words, **options)

    def upgrade(self, faults, *, run_exits=0, diff_exits):
        """The cases of diff.json, after an upgrade that brings these faults or quirks."""
        after = "-".join(["after", *faults])
        self.command(*OPCONFORM, *self.run, f"--out={after}", cann=NEW, faults=faults, exits=run_exits)
        self.command(*OPCONFORM, "diff", "before", after, f"--out={after}/diff", exits=diff_exits)
        return json.loads((self.folder / after / "diff/diff.json").read_text())["cases"]


def on_simulator(folder, *words, cann=OLD, faults=(), exits=0, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "TORCH_DEVICE_"))}
    env = inherited | environment(cann=cann, faults=faults) | variables
    done = subprocess.run(words, cwd=folder, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == exits, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    if not link_stubs.wheel_libraries():
        pytest.skip("torch_npu is not installed")
    return Workload(tmp_path_factory.mktemp("llama"), [sys.executable, EXAMPLES / "llama.py", "--logits=logits.pt"])


@pytest.fixture(scope="module")
def decoder(tmp_path_factory, without_contracts):
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    folder = tmp_path_factory.mktemp("decoder")
    on_simulator(folder, "sh", EXAMPLES / "build.sh", "decoder")
    return Workload(folder, ["./decoder"], without_contracts)


@pytest.fixture(params=["llama", "decoder"])
def workload(request):
    return request.getfixturevalue(request.param)


def blocking(cases):
    return {(case["op"], case["class"]) for case in cases if case["blocks"]}


def test_the_llama_matches_the_cpu(llama):
    with torch.random.fork_rng():
        tokens, logits = runpy.run_path(str(EXAMPLES / "llama.py"))["generate"]("cpu", torch.float16, steps=4)
    assert llama.printed.split() == [str(token) for token in tokens.flatten().tolist()]
    torch.testing.assert_close(torch.load(llama.folder / "logits.pt"), logits, rtol=0, atol=2**-8)


def test_recording_leaves_the_output_as_it_was(workload):
    assert workload.printed
    assert workload.recorded.stdout == workload.printed
    assert "LD_PRELOAD" not in workload.recorded.stderr, "torch_npu warns of one, and then finds functions otherwise"


def test_every_launch_is_replayed_clean(workload):
    assert {result["verdict"] for result in workload.results} == {"pass", "unjudged"}
    assert sum(result["launches"] for result in workload.results) == workload.stats["launches"]
    warnings = {(result["op"], each["kind"]) for result in workload.results for each in result.get("warnings", ())}
    masking = {(op, "vacuous") for op in ("aclnnGtTensor", "aclnnInplaceMaskedFillScalar", "aclnnInplaceAdd")}
    assert warnings <= masking, "a decode step's mask hides nothing"


def test_launches_that_torch_npu_caches_are_counted_for_their_operators(llama):
    launches = Counter()
    for result in llama.results:
        launches[result["op"]] += result["launches"]
    passes, layers = 5, 2
    assert llama.stats["cache_hits"]
    assert launches["aclnnSilu"] == passes * layers
    assert launches["aclnnRsqrt"] == passes * (2 * layers + 1)


def test_a_healthy_upgrade_is_identical(decoder):
    assert {case["class"] for case in decoder.upgrade([], diff_exits=0)} == {"identical"}


@pytest.mark.parametrize(("name", "op"), [("llama", "aclnnSilu"), ("decoder", "aclnnMm")])
def test_another_order_of_rounding_is_approved(name, op, request):
    cases = request.getfixturevalue(name).upgrade(OTHER_ROUNDING, diff_exits=0)
    assert "changed" in {case["class"] for case in cases if case["op"] == op}


@pytest.mark.parametrize(
    ("name", "fault", "run_exits", "op", "found"),
    [
        ("llama", "matmul-sum-in-float16", 1, "aclnnMatmul", "newly_failing"),
        ("llama", "silu-one-element", 1, "aclnnSilu", "newly_failing"),
        ("llama", "minimum-one-element", 0, "aclnnMinimum", "diverged"),
        ("decoder", "rms-norm-epsilon-outside", 1, "aclnnRmsNorm", "newly_failing"),
        ("decoder", "silu-one-element", 0, "aclnnSilu", "diverged"),
        ("decoder", "index-copy-dense-only", 1, "aclnnInplaceIndexCopy", "newly_failing"),
    ],
)
def test_a_fault_blocks_its_operator_alone(name, fault, run_exits, op, found, request):
    cases = request.getfixturevalue(name).upgrade([fault], run_exits=run_exits, diff_exits=1)
    assert blocking(cases) == {(op, found)}
    assert {case["class"] for case in cases if case["op"] != op} == {"identical"}
