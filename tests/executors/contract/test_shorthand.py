"""What spares an executor lines: the table of dtypes, `aten`, and in-place twins."""

import pytest
import torch

from opconform.executors import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT32,
    Rule,
    Support,
    Tensor,
    broadcast_forms,
    define,
    define_in_place,
    dtype_table,
    promoted,
)
from opconform.executors.contract.call import Scalar
from opconform.executors.contract.expectation import broken_rules

pytestmark = pytest.mark.usefixtures("own_registry")

TABLE = """
Mine Yours | floats    | y  ?y  --y  y   # a comment
           | int32     | y?-
           | bfloat16! | -  -   -    -  ?
"""
DTYPES = [Support(FLOATS)]


@pytest.mark.parametrize(
    ("product", "release", "disputed_by_dtype"),
    [
        ("A2", (8, 5), {FLOAT32: False, FLOAT16: False, BFLOAT16: False, INT32: False}),
        ("A2", (9, 0), {FLOAT32: False, FLOAT16: False, BFLOAT16: False, INT32: True}),
        ("A2", (9, 2), {FLOAT32: False, FLOAT16: False, BFLOAT16: False}),
        ("A3", (8, 5), {FLOAT32: True, FLOAT16: True, BFLOAT16: True}),
        ("A3", (9, 1), {FLOAT32: False, FLOAT16: False, BFLOAT16: False}),
        ("950", (9, 0), {}),
        ("950", (9, 2), {FLOAT32: False, FLOAT16: False, BFLOAT16: False}),
        ("910", (9, 1), {FLOAT32: False, FLOAT16: False}),
        ("310P", (9, 1), {BFLOAT16: True}),
        ("310B", (9, 1), {}),
    ],
)
def test_a_table_gives_dtypes_by_product_and_release(product, release, disputed_by_dtype):
    op = define("aclnnYours(const aclTensor* self, aclTensor* out)", dtype_table(TABLE)["aclnnYours"], aten="neg")
    assert op.supported(product, release) == disputed_by_dtype


@pytest.mark.parametrize(
    ("row", "words"),
    [("Mine | floats", "a row is"), ("Mine | flaots | y", "flaots"), ("Mine | floats | yes", '"yes" is no cell')],
)
def test_a_mistake_in_a_table_names_its_line(row, words):
    with pytest.raises(ValueError, match=f"line 2 of the table.*{words}"):
        dtype_table(f"# heading\n{row}")


@pytest.fixture
def subtract():
    return define(
        "aclnnMinus(const aclTensor* self, const aclTensor* other, const aclScalar* alpha, aclTensor* out)",
        aten="sub.Tensor",
        dtypes=DTYPES,
        mixes={"other": FLOATS, "out": FLOATS},
        compute=lambda c: promoted(c, "other"),
        rules=[Rule("not square", lambda c: c.self.shape == (2, 2) and c.out.dtype is FLOAT16)],
        forms=broadcast_forms("self", "other"),
    )


def test_aten_gives_the_golden_and_a_call_that_writes_the_given_output(subtract):
    left, right, out = torch.tensor([5.0, 7]), torch.tensor([1.0, 2]), torch.zeros(2)
    subtract.torch_call(left, right, 2, out)
    assert subtract.golden(left, right, 2).tolist() == out.tolist() == [3, 3]


def test_a_twin_writes_its_first_input_and_keeps_the_rules(subtract):
    twin = define_in_place(subtract, dtypes=DTYPES)
    assert str(twin.prototype) == "aclnnInplaceMinus(aclTensor* selfRef, aclTensor* other, aclScalar* alpha)"
    left = torch.tensor([5.0, 7])
    twin.torch_call(left, torch.tensor([1.0, 2]), 2)
    assert left.tolist() == [3, 3]

    def broken(own, other):
        call = twin.call({"selfRef": own, "other": other, "alpha": Scalar(FLOAT32, 1.0)})
        return [rule.name for rule in broken_rules(twin, call)]

    assert broken(Tensor(FLOAT32, (2, 2)), Tensor(FLOAT16, (2,))) == []
    assert broken(Tensor(FLOAT16, (2, 2)), Tensor(FLOAT16, (2,))) == ["not square"]
    assert broken(Tensor(FLOAT32, (2,)), Tensor(FLOAT32, (2, 2))) == ["output shape"]


@pytest.mark.parametrize(("name", "words"), [("negate", 'no ATen operator "negate"'), ("mul", "Tensor, Scalar")])
def test_a_wrong_aten_name_is_refused(name, words):
    with pytest.raises(ValueError, match=f"aclnnMine: aten: .*{words}"):
        define("aclnnMine(const aclTensor* self, aclTensor* out)", aten=name, dtypes=DTYPES)
