import pytest

from opconform.executors.contract.prototype import parse_prototype
from opconform.runner.record.parameters import uses_of


@pytest.mark.parametrize(
    ("tensors", "uses"),
    [
        ("const weight, const indices, const out", "wio"),
        ("const qweight, const antiquantOffsetOptional, const table, const attenMaskOptional, y", "ww-i-"),
        ("const gradOutput, const weightIdx, gradInput, gradWeightOut", "-i-o"),
        ("const gradOutput, const output, out", "--o"),
        ("const prevAttnOut, const prevSoftmaxMax, const attnOutOut", "--o"),
        ("const query, const attentionOut, const softmaxLse", "---"),
        ("const x, outRef", "--"),
    ],
)
def test_names_and_order_tell_outputs_indices_and_weights(tensors, uses):
    parameters = [" aclTensor* ".join(f" {tensor}".rsplit(" ", 1)) for tensor in tensors.split(", ")]
    assert "".join(uses_of(parse_prototype(f"aclnnFoo({', '.join(parameters)})"))) == uses
