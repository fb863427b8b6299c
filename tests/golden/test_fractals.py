import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.golden.fractals import FRACTAL_LAYOUTS, fractals_named, name_of_fractals
from opconform.golden.layout import Layout
from opconform.simulator.fractals import fractals, joined

matrices = st.tuples(st.lists(st.integers(1, 2), max_size=2), st.integers(1, 40), st.integers(1, 140)).map(
    lambda drawn: (*drawn[0], drawn[1], drawn[2])
)


def stored(name, matrix, bits):
    layout = fractals_named(name, matrix.shape, bits)
    storage = np.full(layout.size, -1)
    layout.put(storage, matrix)
    return layout, storage


def numbered(shape):
    return np.arange(1, np.prod(shape) + 1).reshape(shape)


@pytest.mark.parametrize(
    ("name", "bits", "storage"),
    [
        ("nz", 4, (3, 2, 16, 64)),
        ("nz", 8, (5, 2, 16, 32)),
        ("nz", 16, (9, 2, 16, 16)),
        ("nz", 32, (17, 2, 16, 8)),
        ("nz_16", 32, (9, 2, 16, 16)),
        ("nz_from_int8", 32, (17, 2, 16, 32)),
        ("nz_transposed", 8, (1, 9, 16, 32)),
    ],
)
def test_the_storage_that_cann_is_told(name, bits, storage):
    assert fractals_named(name, (17, 130), bits).storage == storage


def test_each_element_lies_where_the_format_says_and_the_rest_is_zero():
    matrix = numbered((17, 35))
    _, storage = stored("nz", matrix, 8)
    fractal = storage.reshape(2, 2, 16, 32)
    for row, column in itertools.product(range(17), range(35)):
        assert fractal[column // 32, row // 16, row % 16, column % 32] == matrix[row, column]
    assert np.count_nonzero(storage) == matrix.size


@given(matrices, st.sampled_from([4, 8, 16, 32]))
def test_the_simulator_reads_the_format_alike(shape, bits):
    matrix = numbered(shape)
    strips = fractals(matrix, 256 // bits)
    assert (stored("nz", matrix, bits)[1] == strips.reshape(-1)).all()
    assert (stored("nz_transposed", matrix.swapaxes(-1, -2), bits)[1] == strips.reshape(-1)).all()
    assert (joined(strips, *shape[-2:]) == matrix).all()


@given(matrices, st.sampled_from(sorted(FRACTAL_LAYOUTS)))
def test_a_matrix_comes_back_from_what_cann_is_told(shape, name):
    matrix = numbered(shape)
    layout, storage = stored(name, matrix, 32)
    found = name_of_fractals(Layout(layout.strides, 0, layout.storage), shape, 32)
    assert (fractals_named(found, shape, 32).view(storage, shape) == matrix).all()


@pytest.mark.parametrize(
    "layout", [Layout((32, 1), 0, (512,)), Layout((32, 1), 32, (1, 1, 16, 32)), Layout((64, 1), 0, (1, 1, 16, 32))]
)
def test_any_other_description_has_no_name(layout):
    assert name_of_fractals(layout, (8, 32), 8) is None
