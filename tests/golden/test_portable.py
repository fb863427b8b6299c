import math

import numpy as np
import pytest
import xxhash

from opconform.golden.portable import SameBitsEverywhere
from opconform.golden.tensors import torch

ORDINARY = torch.from_numpy((np.arange(1001.0) * 37 % 1001 - 500) / 17).reshape(7, 11, 13)
SPECIAL = torch.tensor(
    [0.0, -0.0, 1e-300, -1e-9, 1.0, 709.0, -745.0, 1e308, math.inf, -math.inf, math.nan], dtype=torch.float64
)
FUNCTIONS = [
    *(torch.exp, torch.expm1, torch.log, torch.tanh, torch.sigmoid, torch.sqrt, torch.rsqrt, torch.sum),
    lambda x: x**2,
    lambda x: x.mean([0], True),
    lambda x: x.var(dim=-1, unbiased=False),
    lambda x: torch.nn.functional.softmax(x, 0),
    lambda x: x.log_softmax(-1),
    lambda x: 1 - 2 / x.clamp(min=1).flatten().sum(0),
]


@pytest.mark.parametrize("x", [ORDINARY, SPECIAL, ORDINARY[0, 0, 1]])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_it_gives_what_torch_does(function, x):
    with SameBitsEverywhere():
        found = function(x)
    torch.testing.assert_close(found, function(x), rtol=1e-12, atol=1e-13, equal_nan=True)


def test_the_bits_never_change():
    with SameBitsEverywhere():
        found = ORDINARY.log_softmax(1).tanh() + ORDINARY.var(2, keepdim=True).rsqrt()
    assert xxhash.xxh3_64_hexdigest(found.contiguous().numpy().tobytes()) == "3b1efd5183ae24b3"


@pytest.mark.parametrize("function", [torch.sin, lambda x: x.bmm(x.mT), lambda x: x.add(x, alpha=3), lambda x: x**0.3])
def test_what_may_differ_between_machines_is_refused(function):
    with pytest.raises(ValueError, match="machine"), SameBitsEverywhere():
        function(ORDINARY)


def test_a_matrix_product_keeps_20_bits_and_does_not_depend_on_the_order_of_its_terms():
    left, right = ORDINARY.flatten(1), ORDINARY.flatten(1).T.sin()
    with SameBitsEverywhere():
        found, from_the_end = left @ right, left.flip(1) @ right.flip(0)
    assert torch.equal(found, from_the_end)
    assert ((found - left @ right).abs() < 2**-20 * (left.abs() @ right.abs())).all()
