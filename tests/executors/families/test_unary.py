"""The families of one tensor, as a user states an operator with them, and their shipped members' leeway."""

import pytest
import torch

from opconform.executors import COMPLEX64, FLOAT32, FLOATS, INT32, Support, Tensor, define_unary, define_unary_backward
from opconform.executors.contract.registry import find_operator

pytestmark = pytest.mark.usefixtures("own_registry")

LEAKY = "aclnnOwn(const aclTensor* x, double slope, aclTensor* y)"
SINGLE = {"dtypes": [Support([FLOAT32])]}


def test_a_form_keeps_its_name_when_a_value_is_added():
    def forms(slopes):
        op = define_unary(LEAKY, SINGLE, aten="leaky_relu", tries={"slope": slopes})
        return {label: form((3,)) for label, form in op.forms.items()}

    assert forms([0.1, -3.0]) == {"slope_0.1": {"slope": 0.1}, "slope_-3.0": {"slope": -3.0}}
    assert forms([2.0, 0.1, -3.0]).items() > forms([0.1, -3.0]).items()


def test_the_twin_is_named_after_the_input():
    define_unary(LEAKY, SINGLE, aten="leaky_relu", tries={"slope": [0.1]}, in_place=True)
    twin = find_operator("aclnnInplaceOwn")
    assert (list(twin.parameters), twin.written, twin.all_dtypes) == (["xRef", "slope"], ("xRef",), (FLOAT32,))


@pytest.mark.parametrize(("outputs", "due"), [(FLOATS, FLOAT32), ((*FLOATS, INT32), INT32)])
def test_integers_become_floats_where_the_output_is_one(outputs, due):
    op = define_unary("aclnnOwn", golden=torch.square, dtypes=[Support([INT32])], mixes={"out": outputs})
    assert op.call({"self": Tensor(INT32, (3,))}).out.dtype is due


def test_a_backward_operator_broadcasts():
    op = define_unary_backward("aclnnOwnBackward", SINGLE, aten="sigmoid_backward")
    assert op.forms["gradOutput-row"]((2, 3)) == {"gradOutput": (3,)}
    assert op.call({"gradOutput": Tensor(FLOAT32, (3,)), "self": Tensor(FLOAT32, (2, 1))}).gradInput.shape == (2, 3)


@pytest.mark.parametrize(
    ("declaration", "tries", "cause"),
    [
        (LEAKY, {"slop": [0.1]}, 'tries: "slop" is no parameter. Did you mean "slope"'),
        (LEAKY, {"slope": 0.1}, 'tries: "slope" needs a list of values'),
        (LEAKY, {"slope": []}, 'tries: "slope" needs a list of values'),
        (LEAKY, [0.1], "tries: .* is not a dict"),
        ("aclnnOwn(const aclTensor* a, const aclTensor* b, aclTensor* y)", None, "this family has 2 tensors"),
    ],
)
def test_a_mistake_names_its_field(declaration, tries, cause):
    with pytest.raises(ValueError, match=f"aclnnOwn: {cause}"):
        define_unary(declaration, SINGLE, golden=torch.abs, tries=tries)


@pytest.mark.parametrize(("name", "output", "due"), [("aclnnAbs", "out", 5), ("aclnnSign", "result", 0.6 + 0.8j)])
def test_the_size_of_a_complex_number_may_be_rounded_and_not_wrong(name, output, due):
    op = find_operator(name)
    (close,) = op.properties
    call = op.call({"self": Tensor(COMPLEX64, (2,))})
    results = torch.tensor([due * (1 + 2**-20), due * 1.002])
    assert (close.output, close.holds(call, torch.full((2,), 3 + 4j), results).tolist()) == (output, [True, False])
