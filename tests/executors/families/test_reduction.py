import json
from dataclasses import replace

import pytest

from opconform.executors import FLOAT32, Rule, Support, Tensor, define_along_dim, define_reduction
from opconform.executors.contract import registry
from opconform.executors.contract.registry import find_operator
from opconform.executors.contract.rules import rules_of
from opconform.golden.tensors import torch

AMAX = "aclnnAmax(const aclTensor* x, const aclIntArray* axes, bool keep, aclTensor* y)"


def test_a_reduction_finds_its_parameters_by_kind_and_lets_a_rule_be_replaced(own_registry):
    own = [Rule("distinct dims", outcome="unsettled")]
    op = define_reduction(AMAX, aten="amax", dtypes=[Support([FLOAT32])], rules=own)
    x = Tensor(FLOAT32, (2, 3, 4))
    assert op.call({"x": x, "axes": [-1, 0], "keep": True}).y.shape == (1, 3, 1)
    assert op.call({"x": x, "axes": [], "keep": False}).y.shape == ()
    twice = op.call({"x": x, "axes": [2, -1], "keep": False})
    assert [(rule.name, rule.outcome) for rule in rules_of(op) if rule.broken(twice)] == [
        ("distinct dims", "unsettled")
    ]


def test_a_prototype_of_another_family_is_refused(own_registry):
    with pytest.raises(ValueError, match="aclnnAmax: this family needs one int64_t parameter, and it has 0"):
        define_along_dim(AMAX, aten="amax", dtypes=[Support([FLOAT32])])


def golden(name, *inputs):
    return find_operator(name).golden(*inputs)


@pytest.fixture(params=range(3))
def draw(request):
    generator = torch.Generator().manual_seed(request.param)
    return lambda *shape: torch.randn(shape, generator=generator, dtype=torch.float64).requires_grad_()


@pytest.mark.parametrize(("name", "forward"), [("Softmax", torch.softmax), ("LogSoftmax", torch.log_softmax)])
def test_softmax_gradients_are_autograds(name, forward, draw):
    x, grad = draw(3, 4, 5), draw(3, 4, 5)
    y = forward(x, 1)
    torch.testing.assert_close(golden(f"{name}Backward", grad, y, 1), torch.autograd.grad(y, x, grad)[0])


@pytest.mark.parametrize("reduction", range(3))
def test_the_loss_and_its_gradient_are_torchs(reduction, draw):
    x, weight, target = draw(9, 4), draw(4).detach().abs(), draw(9, 4).argmax(1)
    due, due_total = torch.ops.aten.nll_loss_forward(x, target, weight, reduction, 2)
    loss, total = golden("NLLLoss", x, target, weight, reduction, 2)
    grad = draw(*due.shape)
    torch.testing.assert_close(loss, due)
    if reduction != 0:
        torch.testing.assert_close(total, due_total)
    found = golden("NLLLossBackward", grad, x, target, weight, reduction, 2, total)
    torch.testing.assert_close(found, torch.autograd.grad(due, x, grad)[0])


def test_layer_norm_gradients_are_autograds(draw):
    x, weight, bias, grad = draw(3, 4, 5), draw(4, 5), draw(4, 5), draw(3, 4, 5)
    y, mean, rstd = torch.native_layer_norm(x, [4, 5], weight, bias, 1e-5)
    found = golden("LayerNormBackward", grad, x, [4, 5], mean, rstd, weight, bias, [True] * 3)
    torch.testing.assert_close(found, torch.autograd.grad(y, (x, weight, bias), grad))


def test_only_an_unused_output_may_stay_unwritten(own_registry, run_cases, tmp_path):
    """Without a reduction, the kernel leaves the total weight alone."""
    tensors = {"self": ("float32", [5, 3]), "target": ("int64", [5]), "weight": ("float32", [3])}
    args = {name: {"dtype": dtype, "shape": shape} for name, (dtype, shape) in tensors.items()}
    cases = [{"id": "none", "args": args | {"reduction": 0, "ignoreIndex": -100}}]
    path = tmp_path / "loss.json"
    path.write_text(json.dumps({"format": 1, "op": "aclnnNLLLoss", "cases": cases}))
    assert run_cases(path)["none"].verdict == "pass"

    entry = registry.entries()["aclnnNLLLoss"]
    registry._entries["aclnnNLLLoss"] = replace(entry, op=replace(entry.op, unused=None))
    [finding] = run_cases(path)["none"].findings
    assert (finding.kind, finding.tensors) == ("never_written", ["totalWeightOut"])
