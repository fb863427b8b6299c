"""Steps of a Llama-style model with AdamW, on the simulator through the real wheel, against the CPU."""

import json
import sys

import pytest
from training import EXAMPLES, trained

from opconform.executors.contract.registry import operators
from opconform.simulator import environment, link_stubs

FOREACH = {f"aclnnForeach{name}" for name in ("LerpScalar", "MulScalarV2", "AddcmulScalarV2", "Sqrt", "DivScalarList")}
FUSED_ATTENTION = {"aclnnFlashAttentionScore", "aclnnFlashAttentionScoreGrad"}
# torch_npu makes foreach the default.
STEPS_BY = {"default": FOREACH, "fused": {"aclnnApplyAdamWV2"}}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    variants = [{"adamw": name} for name in STEPS_BY] + [{"sdpa": True, "steps": 1}]
    return dict(
        zip([*STEPS_BY, "sdpa"], trained("train_llama", tmp_path_factory.mktemp("llama"), *variants), strict=True)
    )


@pytest.mark.parametrize("adamw", STEPS_BY)
def test_it_matches_the_cpu(runs, adamw):
    """A change is a quotient of two moments, which magnifies the error of a gradient near zero."""
    errors = runs[adamw].errors
    assert {name: error for name, error in errors.items() if not error < (1e-3 if "change" in name else 1e-4)} == {}


@pytest.mark.parametrize("adamw", STEPS_BY)
def test_it_stays_on_the_device_and_uses_operators_that_have_a_contract(runs, adamw):
    run = runs[adamw]
    assert run.on_cpu == []
    assert STEPS_BY[adamw] | {"aclnnForeachNorm", "aclnnSiluBackward", "aclnnEmbeddingDenseBackward"} <= run.launched
    assert run.launched <= operators().keys()


def test_fused_attention_gives_the_gradients_of_the_cpu(runs):
    run = runs["sdpa"]
    assert run.on_cpu == []
    assert run.launched >= FUSED_ATTENTION
    assert max(error for name, error in run.errors.items() if name.startswith(("gradient", "loss"))) < 1e-4


def test_a_recorded_step_with_fused_attention_has_a_golden_for_every_launch(opconform, tmp_path):
    if not link_stubs.wheel_libraries():
        pytest.skip("torch_npu is not installed")
    program = [sys.executable, EXAMPLES / "train_llama.py", "--sdpa", "--dtype=bfloat16", "--steps=1"]
    recorded = opconform("record", "--out=step", "--", *program, env=environment())
    assert recorded.code == 0, recorded.output
    files = [json.loads(path.read_text()) for path in (tmp_path / "step").glob("*.json")]
    assert [file["op"] for file in files if file.get("left_out")] == []

    replay = opconform("run", "step")
    results = replay.results.values()
    assert len(results) == sum(len(file["cases"]) for file in files)
    assert {result["id"]: result["findings"] for result in results if result["verdict"] != "pass"} == {}
    of_attention = [result for result in results if result["op"] in FUSED_ATTENTION]
    assert {result["op"] for result in of_attention} == FUSED_ATTENTION
    assert [result.get("warnings") for result in of_attention if result.get("warnings")] == []
