import pytest
import torch

from opconform.runner.ttk.calling import Arguments, call_golden

X = torch.tensor([[1.0, 2.0]])
ARGUMENTS = Arguments(
    by_name={"self": X, "dim": [1], "out": "out", "keepDim": True, "cubeMathType": 0},
    tensors=["self", "out"],
    pure_outputs=["out"],
    keywords={"testcase_name": "one"},
)


class ByName:
    def __init__(self, keepDim):
        self.keeps = keepDim

    def __call__(self, x, dim):
        return x is X, dim, self.keeps


@pytest.mark.parametrize(
    ("golden", "due"),
    [
        (lambda x, dim, y, keep, cube, **more: (y, keep, more), ("out", True, {"testcase_name": "one"})),
        (lambda *all: all[1:], ([1], "out", True, 0)),
        (lambda x, dim, keep_dim: keep_dim, True),
        (lambda x, dim, y=None: y, "out"),
        (lambda x, *, keep_dim=False, testcase_name: (keep_dim, testcase_name), (True, "one")),
        (ByName, (True, [1], True)),
    ],
)
def test_a_golden_gets_what_its_signature_asks_for(golden, due):
    assert call_golden(golden, ARGUMENTS) == due


@pytest.mark.parametrize("golden", ["torch.sum", torch.sum])
def test_a_torch_function_gets_torchs_names(golden):
    assert call_golden(golden, ARGUMENTS).tolist() == [[3.0]]
