"""Imitations of defects that CANN itself has. They test the entries of reports/cann-defects.toml."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BOOL, FLOAT32, INT32
from ..hardware import BLOCK
from . import mechanisms as m
from .model import ADD, ADDS, FOREACH, RMS_NORM, Effect, Facts, Fault

_ADD_LIST = ("aclnnForeachAddListV2",)
_ADDCMUL = ("aclnnForeachAddcmulScalarV2",)
_WITH_A_SCALAR = ("aclnnForeachAddScalarV2", "aclnnForeachMulScalarV2", "aclnnForeachLerpScalar")
_OF_ONE_LIST = ("aclnnForeachExp", "aclnnForeachSqrt")


def _reads_null_factor(f: Facts) -> bool:
    is_v5 = f.call.operator.name == "aclnnQuantMatmulV5"
    return (9, 0) <= f.call.release <= (9, 1) and (f["x1"] is None or (is_v5 and f["x2"] is None))


def _defect(
    name: str, ops: tuple[str, ...], description: str, when: Callable[[Facts], object], effect: Effect
) -> Fault:
    return Fault(f"cann-{name}", None, ops, description, when, effect, tier="defect")


def _is_cut_at_50(f: Facts) -> bool:
    return f.product in ("A2", "A3") and f.call.release <= (9, 1) and len(f["out"]) > 50


def _keeps_a_numeric_two(f: Facts) -> bool:
    """aclnnAdds has a workaround, which takes effect only if alpha is a bool too."""
    worked_around = f.call.operator.name in ADDS and f["alpha"].dtype is BOOL
    return f.adds_bools_as_int8 and f.out.dtype is not BOOL and not worked_around


def _rest_of_rstds_block(out: Tensor) -> tuple[int, int]:
    if out.name != "rstdOut" or not out.dense:
        return 0, 0
    start = out.offset * FLOAT32.size
    return start + out.nbytes, start + m.round_up(out.nbytes, BLOCK)


def _leave_result_in_self(call: Call) -> None:
    if call.kernel:
        np.copyto(call.args["self"].array, call.args["out"].array)


def _scatters_whole_rows(f: Facts) -> bool:
    index = f["index"]
    is_expanded = index.rank in (2, 3) and index.strides[-2:] == (1, 0) and f["dim"] % index.rank < index.rank - 1
    return f.product in ("A2", "A3") and f["self"].dense and is_expanded


# fmt: off
FAULTS = [
    _defect("first-50-members", (*_OF_ONE_LIST, *_ADD_LIST, *_ADDCMUL, *_WITH_A_SCALAR),
            "On A2 and A3, a list of over 50 tensors is accepted, and only its first 50 members are written.",
            _is_cut_at_50, m.only_first_members(50, waives="a list must have at most")),
    _defect("50-scalars", FOREACH,
            "On A2 and A3, a list of over 50 tensors is accepted with 50 scalars.",
            lambda f: _is_cut_at_50(f) and len(f["scalars"]) == 50,
            m.only_first_members(50, waives="a list must have at most|one scalar for each")),
    _defect("257-members", _OF_ONE_LIST,
            "A list of over 256 tensors is accepted. A launch, which would use an earlier call's tensors, faults.",
            lambda f: len(f["x"]) > 256,
            replace(m.device_exception(), waives="no list may be longer|a list must have at most")),
    _defect("short-output-list", _ADD_LIST,
            "Phase 1 reads past the end of an output list that is shorter than the inputs, and gets SIGSEGV.",
            lambda f: f.call.release <= (9, 1) and len(f["x1"]) == len(f["x2"]) > len(f["out"]),
            m.crash("segfault", in_phase_one=True)),
    _defect("null-output-size", ("aclnnUpsampleNearest2d",),
            "Phase 1 reads outputSize without looking whether it is null, and gets SIGSEGV.",
            lambda f: f.call.release <= (9, 1) and f["outputSize"] is None,
            m.crash("segfault", in_phase_one=True)),
    _defect("null-format-cast", ("aclnnNpuFormatCast",),
            "Phase 1 finds that a tensor is null, goes on to read its format, and gets SIGSEGV.",
            lambda f: f.call.release <= (9, 1) and None in (f["srcTensor"], f["dstTensor"]),
            m.crash("segfault", in_phase_one=True)),
    _defect("null-quantised-factor", ("aclnnQuantMatmulV5", "aclnnQuantMatmulWeightNz"),
            "Phase 1 reads the dtype of a factor before it looks whether that is null, and gets SIGSEGV.",
            _reads_null_factor, m.crash("segfault", in_phase_one=True)),
    _defect("int32-scalar-as-float", _ADDCMUL,
            "On A2 and A3, an int32 scalar reaches the kernel as a float32, and loses its low bits beyond 2^24.",
            lambda f: f.product != "950" and f.dtype is INT32 and abs(f["scalar"].value) < 2**30,
            m.scalars_through("scalar", FLOAT32)),
    _defect("numeric-two", ADD + ADDS,
            "Before the 950, true and true give 2 in an output that is not bool.",
            _keeps_a_numeric_two, m.bools_added_as_int8()),
    _defect("rstd-in-blocks", RMS_NORM,
            "On the 310P, rstdOut is written in whole blocks, over whatever follows it.",
            lambda f: f.product == "310P", m.scribble(_rest_of_rstds_block)),
    _defect("index-add-in-self", ("aclnnIndexAdd",),
            "The sums are made in a contiguous self, also where out is another tensor.",
            lambda f: f["self"].dense and f.dtype is FLOAT32, Effect(after=_leave_result_in_self)),
    _defect("scatter-in-self", ("aclnnScatter", "aclnnScatterAdd"),
            "On A2 and A3, an index that is expanded along its rows has the result made in self.",
            _scatters_whole_rows, Effect(after=_leave_result_in_self)),
]
# fmt: on
