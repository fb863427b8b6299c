import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from opconform.golden.dtypes import INT8, INT64
from opconform.golden.indices import Indices


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.builds(
        Indices,
        st.integers(1, 300),
        *[st.booleans()] * 3,
        st.sampled_from([None, 0, -1]),
        st.sampled_from([None, -100]),
    ),
    st.lists(st.integers(0, 5), max_size=3).map(tuple),
    st.sampled_from([INT8, INT64]),
)
def test_what_is_drawn_is_valid(indices, shape, dtype):
    assume(indices.can_fill(shape, shape, dtype))
    values = indices.drawn(shape, dtype, "key")
    assert values.shape == shape
    assert indices.flaw(np.asarray(dtype.decode(dtype.encode(values)))) is None


def test_both_ends_a_repeat_negatives_and_the_ignored_value_are_there():
    values = Indices(10**9, negative=True, ignore=-(2**40)).drawn((6,), INT64, "key").tolist()
    assert values == [10**9 - 1, 0, -(2**40), -(10**9), -1, 10**9 - 1]


def test_unique_ones_reach_both_ends_and_never_change():
    assert Indices(1000, unique=True).drawn((4,), INT64, "key").tolist() == [616, 999, 0, 274]


@pytest.mark.parametrize(
    ("indices", "values", "words"),
    [
        (Indices(3), [[0, 3]], "holds 3 at [0, 1], and only 0 to 2 are valid"),
        (Indices(3), [-1], "holds -1"),
        (Indices(3, negative=True), [-4], "only -3 to 2"),
        (Indices(3, negative=True, unique=True), [2, -1], "names the place 2 twice"),
        (Indices(3, unique=True, along=0), [[0, 1], [2, 1]], "place 1 twice along dimension 0"),
        (Indices(3, ascending=True), [1, 0], "ascending"),
    ],
)
def test_a_flaw_is_named(indices, values, words):
    assert words in indices.flaw(np.array(values))
