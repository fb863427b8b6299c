import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from opconform.executors.contract.registry import find_operator


@given(st.sampled_from(["Replication", "Reflection"]), st.integers(1, 9), st.data())
def test_a_backward_golden_is_the_adjoint_of_its_padding(kind, width, data):
    padding = data.draw(st.lists(st.integers(0, width - 1), min_size=2, max_size=2))
    forward, backward = (find_operator(f"aclnn{kind}Pad1d{ending}").golden for ending in ("", "Backward"))
    matrix = forward(torch.eye(width, dtype=torch.float64), padding)
    grad = torch.arange(matrix.shape[1], dtype=torch.float64)[None] ** 2
    np.testing.assert_array_equal(backward(grad, matrix.new_zeros(1, width), padding), grad @ matrix.T)


@given(st.sampled_from([(600,), (3, 200)]), st.integers(1, 40), st.integers(0, 60), st.integers(0, 60))
def test_the_golden_of_many_long_rows_is_that_of_torch(rows, width, left, right):
    source = torch.arange(600.0 * width).reshape(*rows, width)
    golden = find_operator("aclnnReplicationPad1d").golden(source, [left, right])
    assert torch.equal(golden, torch.nn.ReplicationPad1d((left, right))(source))
