from hypothesis import given
from hypothesis import strategies as st

from opconform.executors.contract.call import Memory, Tensor
from opconform.executors.contract.described import described
from opconform.executors.contract.prototype import parse_prototype
from opconform.golden.dtypes import FLOAT16, FLOAT32, INT8
from opconform.golden.layout import strided
from opconform.runner.storages import race_in

OP = described(parse_prototype("aclnnMine(const aclTensor* x, aclTensor* out)"), ["out"])


@st.composite
def views(draw):
    shape = tuple(draw(st.lists(st.integers(0, 3), max_size=2)))
    layout = strided(shape, tuple(draw(st.integers(1, 6)) for _ in shape), draw(st.integers(0, 3)))
    dtype = draw(st.sampled_from([INT8, FLOAT16, FLOAT32]))
    return Tensor(dtype, shape, layout=layout, memory=Memory("m", draw(st.integers(0, 12))))


def bytes_by_element(tensor):
    width = tensor.dtype.itemsize
    starts = tensor.memory.at + width * tensor.placement.positions(tensor.shape).reshape(-1)
    return [tuple(range(start, start + width)) for start in starts]


@given(views(), views())
def test_a_race_is_an_overlap_that_is_not_element_for_element(x, out):
    read, written = bytes_by_element(x), bytes_by_element(out)
    overlap = {byte for element in read for byte in element} & {byte for element in written for byte in element}
    if read != written:
        assert bool(race_in(OP, OP.call({"x": x, "out": out}))) == bool(overlap)
    assert race_in(OP, OP.call({"x": out, "out": out})) is None
