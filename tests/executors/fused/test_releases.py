"""Calls that some release of CANN refuses, or computes otherwise, so that demanding them would be a false alarm."""

import json

import pytest

from opconform.cases.discovery import SHIPPED
from opconform.cases.native.arguments import read_call
from opconform.executors.contract.expectation import expect
from opconform.executors.contract.registry import find_operator
from opconform.golden.targets import Target

SCATTER, GATHER = "aclnnScatterPaKvCache", "aclnnGatherPaKvCache"
TRAINING, INFERENCE = "aclnnFlashAttentionScore", "aclnnFusedInferAttentionScoreV3"


def half(*shape):
    return {"dtype": "float16", "shape": list(shape)}


def shipped(op, case, **changes):
    cases = json.loads((SHIPPED / f"{op}.json").read_text().replace("$dtype", "float16"))["cases"]
    return next(each["args"] for each in cases if each["id"] == case) | changes


def outcomes(op, args, product="A2"):
    """In CANN 8.5, 9.0 and 9.1."""
    operator = find_operator(op)
    call = read_call(operator, args, op)
    return [expect(operator, call, Target(product, release)).outcome for release in ((8, 5), (9, 0), (9, 1))]


@pytest.mark.parametrize(
    ("op", "name"),
    [(SCATTER, "key"), (SCATTER, "value"), (SCATTER, "slotMapping"), (GATHER, "keyCache"), (GATHER, "valueCache")],
)
def test_the_paged_cache_may_refuse_a_view_in_its_second_phase(run_cases, case_file, op, name):
    args = shipped(op, "known-answer")
    args[name] |= {"layout": "gaps"}
    path = case_file(op, [{"id": "view", "args": args}])
    (result,) = run_cases(path, sim_cann="9.1", sim_fault=("cache-refuses-views",)).values()
    assert (result.verdict, result.status) == ("pass", 561000)


def test_int64_slots_are_not_judged_where_the_kernel_reads_int32():
    args = shipped(SCATTER, "known-answer", slotMapping={"dtype": "int64", "values": [2, -1, 1]})
    assert outcomes(SCATTER, args) == ["outside", "values", "values"]
    assert outcomes(SCATTER, args, "950")[0] != "outside"
    assert outcomes(SCATTER, shipped(SCATTER, "known-answer-nz"))[0] != "outside"


def test_only_the_later_page_has_a_cache_of_rank_5():
    args = shipped(SCATTER, "known-answer-nz", keyCacheRef=half(1, 2, 1, 2, 16), valueCacheRef=half(1, 2, 1, 2, 16))
    assert outcomes(SCATTER, args) == ["disputed", "disputed", "values"]


@pytest.mark.parametrize(
    ("changes", "oldest"),
    [
        ({}, "values"),
        ({"sparseMode": 4, "preTokens": 17, "nextTokens": 0}, "disputed"),
        ({"query": half(153, 2, 128), "numHeads": 2}, "disputed"),
    ],
)
def test_the_oldest_page_has_packed_float16_only_grouped_and_with_no_window(changes, oldest):
    assert outcomes(INFERENCE, shipped(INFERENCE, "prefill", **changes)) == [oldest, "values", "values"]


@pytest.mark.parametrize(
    ("rows", "keys", "outcome"), [(1024, 8, "values"), (1025, 8, "disputed"), (1025, 1025, "values")]
)
def test_a_bias_of_over_1024_rows_is_promised_only_if_it_is_square(rows, keys, outcome):
    operands = {"query": half(1, 1, rows, 16), "key": half(1, 1, keys, 16), "value": half(1, 1, keys, 16)}
    args = shipped(
        TRAINING, "known-answer", **operands, realShiftOptional=half(1, 1, rows, keys), attenMaskOptional=None
    )
    assert outcomes(TRAINING, args) == [outcome] * 3
