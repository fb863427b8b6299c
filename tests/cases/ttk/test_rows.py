"""From cells to a call."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.cases.errors import CaseFileError
from opconform.cases.ttk.binding import bind
from opconform.cases.ttk.cells import read_cell
from opconform.cases.ttk.data import drawn_storage
from opconform.cases.ttk.model import Operand, Plugins
from opconform.cases.ttk.rows import read_row
from opconform.executors.contract.call import Tensor
from opconform.executors.contract.prototype import parse_prototype
from opconform.golden.dtypes import FLOAT16, FLOAT32, INT8, INT32, INT64
from opconform.golden.layout import Layout
from opconform.golden.targets import Target

QUICK = settings(max_examples=100, derandomize=True, database=None, deadline=None)
LITERALS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("abc_ '\"", max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(st.just("dim"), inner),
    max_leaves=6,
)


def row(op="aclnnFoo", **cells):
    return read_row(Path("cases.csv"), "one", op, {"tensor_dtypes": "('float32',)", **cells}, Plugins())


def call_of(prototype, **cells):
    binding = bind(row(**cells), parse_prototype(prototype))
    return binding.step(binding.draw("key"), binding.outputs, binding.in_place)[1].call


@QUICK
@given(LITERALS)
def test_a_cell_reads_as_python_wrote_it(value):
    assert read_cell(repr(value)) == value


def test_arithmetic_and_the_names_of_infinity_are_read():
    assert read_cell("(2**-2, 4*1024, [1]*2, -inf, float('inf'), np.inf)") == (
        *(0.25, 4096, [1, 1]),
        *(-math.inf, math.inf, math.inf),
    )


@pytest.mark.parametrize("cell", ["open('made', 'w')", "[n for n in (1, 2)]", "9**9**9", "[[0] * 9999] * 9999", "1/0"])
def test_a_cell_is_never_run(tmp_path, monkeypatch, cell):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CaseFileError):
        read_cell(cell)
    assert not list(tmp_path.iterdir())


def test_one_value_stands_for_all_at_either_level():
    lists, null, single = row(
        tensor_view_shapes="(((2, 3), (4,)), None, ())",
        tensor_dtypes="(('fp16',), 'int8', 'int32')",
        input_data_ranges="(((0, 1), (5, None)), None)",
    ).tensors
    assert lists == [Operand(Tensor(FLOAT16, (2, 3)), (0, 1)), Operand(Tensor(FLOAT16, (4,)), (5, 2))]
    assert (null, single) == (None, Operand(Tensor(INT32, ()), (-2, 2)))


def test_a_view_is_passed_as_the_row_lays_it_out():
    cells = {"tensor_view_strides": "((1, 4), None)", "tensor_storage_shapes": "((4, 4), None)"}
    case = row(tensor_view_shapes="((2, 3), (2, 3))", tensor_view_offsets="(5, 0)", **cells)
    binding = bind(case, parse_prototype("aclnnFoo(aclTensor* x, aclTensor* out)"))
    inputs = binding.draw("key")
    x = binding.step(inputs, ["out"], [])[1].call.args["x"]
    assert x.layout == Layout((1, 4), 5, (4, 4))
    assert x.data.bits.tolist() == inputs.storages["x", None][[5, 9, 13, 6, 10, 14]].tolist()


def test_a_view_must_lie_in_its_storage():
    with pytest.raises(CaseFileError, match=r"tensor 0: its view needs a storage of 7 elements"):
        row(tensor_view_shapes="((4,),)", tensor_view_strides="((2,),)")


def test_attributes_go_by_name_and_may_fix_scalars_and_small_tensors():
    call = call_of(
        "aclnnFoo(aclTensor* sizes, aclScalarList* steps, aclIntArray* dims, bool keep, char* mode, aclDataType type,"
        " aclTensor* out)",
        tensor_view_shapes="((2,), (2,))",
        tensor_dtypes="('int64',)",
        scalar_dtypes="(('int8', 'fp32'),)",
        attributes="{'type': 2, 'mode': '', 'keep': True, 'steps': [3, 0.5], 'dims': [0]}",
        attributes1="{'sizes': [2**60 + 1, -1], 'dims': (1, -1)}",
    ).args
    assert INT64.decode(call["sizes"].data.bits).tolist() == [2**60 + 1, -1]
    assert [(one.dtype, one.value) for one in call["steps"]] == [(INT8, 3), (FLOAT32, 0.5)]
    assert [call[name] for name in ("dims", "keep", "mode", "type")] == [[1, -1], True, "", INT8]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"attributes": "{'keepdim': 1}"}, 'attributes lacks "keepDim", of the type int8_t. Is that "keepdim"?'),
        ({"attributes": "{'keepDim': 300}"}, "300 is outside -128 to 127"),
        ({"tensor_view_shapes": "((2,),)"}, "tensor_view_shapes has 1, and aclnnFoo"),
        ({"tensor_view_shapes": "(((2,),), (2,))"}, "has a list for aclTensor* x"),
    ],
)
def test_a_row_that_does_not_suit_the_prototype_says_how(cells, cause):
    with pytest.raises(CaseFileError) as raised:
        call_of(
            "aclnnFoo(aclTensor* x, int8_t keepDim, aclTensor* y)", **{"tensor_view_shapes": "((2,), (2,))"} | cells
        )
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("op", "names", "outputs"),
    [
        ("aclnnFoo", "x y", "y"),
        ("aclnnFoo", "varRef x meanOut rstdOutOptional", "varRef meanOut rstdOutOptional"),
        ("aclnnFooBackward", "gradOutput output gradInput", "gradInput"),
    ],
)
def test_outputs_are_told_by_their_names_as_in_ttk(op, names, outputs):
    prototype = parse_prototype(f"{op}({', '.join(f'aclTensor* {name}' for name in names.split())})")
    case = row(op, tensor_view_shapes=repr(((2,),) * len(names.split())))
    assert bind(case, prototype).outputs == tuple(outputs.split())


@QUICK
@given(st.sampled_from([FLOAT16, FLOAT32, INT8, INT64]), st.integers(-99, 99), st.integers(0, 20), st.integers(4, 99))
def test_data_keeps_to_its_range_and_holds_what_must_occur(dtype, low, width, size):
    operand = Operand(Tensor(dtype, (size,)), (low, low + width, 127))
    values = dtype.decode(drawn_storage(operand, "key"))
    assert {low, low + width, 127} <= set(values.tolist())
    assert (((low <= values) & (values <= low + width)) | (values == 127)).all()


def test_data_follows_from_the_key_alone():
    operand = Operand(Tensor(FLOAT32, (64,)), (-1, 1, math.nan))
    first, again, other = (drawn_storage(operand, key) for key in ("a", "a", "b"))
    assert first.tolist() == again.tolist() != other.tolist()
    assert np.isnan(FLOAT32.decode(first)).any()


@pytest.mark.parametrize(
    ("socs", "products"),
    [
        ("('Ascend950',)", ["950"]),
        ("('-Ascend910B',)", ["A3", "950"]),
        ("ascend910_93", ["A3"]),
        ("('Ascend999',)", []),
    ],
)
def test_soc_series_chooses_the_chips(socs, products):
    case = row(soc_series=socs)
    assert [one for one in ("A2", "A3", "950") if case.is_for(Target(one, has_cann=True))] == products
    assert case.is_for(Target())
