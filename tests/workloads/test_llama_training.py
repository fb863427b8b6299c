"""Steps of a Llama-style model with AdamW, on the simulator through the real wheel, against the CPU."""

import pytest
from training import trained

from opconform.executors.contract.registry import operators

FOREACH = {f"aclnnForeach{name}" for name in ("LerpScalar", "MulScalarV2", "AddcmulScalarV2", "Sqrt", "DivScalarList")}
# torch_npu makes foreach the default.
STEPS_BY = {"default": FOREACH, "fused": {"aclnnApplyAdamWV2"}}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    variants = [{"adamw": name} for name in STEPS_BY]
    return dict(zip(STEPS_BY, trained("train_llama", tmp_path_factory.mktemp("llama"), *variants), strict=True))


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
    assert run.launched - operators().keys() <= {"aclnnGtTensor"}  # it only makes the causal mask
