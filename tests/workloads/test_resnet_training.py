"""Steps of a small ResNet with SGD, on the simulator through the real wheel, against the CPU."""

import pytest
from training import trained

from opconform.executors.contract.registry import operators

LAYERS = {f"aclnn{name}{way}" for name in ("Convolution", "BatchNorm", "MaxPool2dWithMask") for way in ("", "Backward")}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return trained("resnet", tmp_path_factory.mktemp("resnet"), {"hf32": False}, {"hf32": True, "steps": 1})


def test_it_matches_the_cpu(runs):
    assert {name: error for name, error in runs[0].errors.items() if not error < 1e-4} == {}


def test_hf32_reaches_the_convolutions(runs):
    """Its 11 bits of fraction move the logits, but only a little."""
    assert 1e-5 < runs[1].errors["logits"] < 1e-2


def test_all_of_it_runs_on_operators_that_have_a_contract(runs):
    for run in runs:
        assert run.on_cpu == []
        assert LAYERS <= run.launched <= operators().keys()
