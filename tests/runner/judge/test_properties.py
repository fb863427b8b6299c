"""Where several answers are right, each of them passes and nothing else does."""

import itertools
import math
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from atk_suites import attr, case, golden, outcome, run_suite, tensor, write_suite

from opconform.executors import (
    FLOAT32,
    UINT8,
    Property,
    Random,
    Support,
    Tally,
    Tensor,
    define,
    define_in_place,
    dropout_mask,
    dtype_named,
    mask_bits,
    mask_bytes,
)
from opconform.executors.contract.chance import FALSE_ALARM, objection_to
from opconform.executors.contract.reference import GoldenError
from opconform.executors.contract.registry import find_operator
from opconform.golden.data import Given
from opconform.golden.standards.policy import Policy
from opconform.golden.targets import Target
from opconform.runner.device.arena import Arena
from opconform.runner.device.protocol import POISON, Reply
from opconform.runner.judge.contract_golden import ContractGolden
from opconform.runner.judge.values import Criteria, Judge
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker
from opconform.runner.staging import Staged

OUR_POLICY = Policy()


def given(values, dtype=FLOAT32):
    bits = dtype.encode(values)
    return Tensor(dtype, bits.shape, Given(bits.reshape(-1)))


@pytest.fixture(scope="module")
def findings():
    """Of a call for which the device leaves `first`, and then `second`: the values of each output."""
    with closing(Arena()) as arena:

        def judged(op, args, first, second=None, policy=OUR_POLICY):
            op = find_operator(op) if isinstance(op, str) else op
            staged = Staged(arena, op, op.call(args), "")
            for which, answer in (("first", first), ("second", second or first)):
                for (slot, output), values in zip(staged.outputs(), answer, strict=True):
                    staged.storage(slot, which)[:] = output.dtype.encode(values).reshape(-1)
            source = ContractGolden(staged, Target(), policy)
            reply = Reply(differing=set(staged.positions.values()))
            judge = Judge(staged, reply, source, Criteria(Target(), policy, op, not op.deterministic))
            judge.judgement()
            return [*judge.launch_findings()[0], *judge.value_findings(), *source.shortfalls]

        yield judged


ROW = [1, 5, 5, 3]
TOPK = {"self": given(ROW), "k": 3, "dim": 0, "largest": True, "sorted": True}


def passing(findings, op, args, count, row=ROW):
    """Among all indices, with the values that they point at."""
    every = itertools.product(range(-1, len(row)), repeat=count)
    return {chosen for chosen in every if not findings(op, args, [[row[at] for at in chosen], chosen])}


def test_a_top_k_may_give_ties_in_any_order_and_nothing_else(findings):
    assert passing(findings, "aclnnTopk", TOPK, 3) == {(1, 2, 3), (2, 1, 3)}
    assert passing(findings, "aclnnTopk", TOPK | {"k": 1}, 1) == {(1,), (2,)}
    unsorted = TOPK | {"k": 2, "largest": False, "sorted": False}
    assert passing(findings, "aclnnTopk", unsorted, 2) == {(0, 3), (3, 0)}


@pytest.mark.parametrize(
    ("row", "stable", "right"),
    [
        ([2, 1, 2], False, {(0, 2, 1), (2, 0, 1)}),
        ([2, 1, 2], True, {(0, 2, 1)}),
        ([-0.0, 1, 0.0], True, {(1, 0, 2), (1, 2, 0)}),
        ([0.0, 1, -0.0], True, {(1, 0, 2)}),
    ],
)
def test_a_sort_keeps_ties_in_order_if_it_is_stable(findings, row, stable, right):
    args = {"self": given(row), "stable": stable, "dim": 0, "descending": True}
    assert passing(findings, "aclnnSort", args, 3, row) == right


def test_arg_max_may_give_any_maximum(findings):
    args = {"self": given(ROW), "dim": 0, "keepdim": False}
    assert [at for at in range(-3, 6) if not findings("aclnnArgMax", args, [at])] == [1, 2]


def test_uint64_is_ordered_without_a_sign(findings):
    row = Tensor(dtype_named("uint64"), (2,), Given(np.array([2**63, 1], np.uint64)))
    args = {"self": row, "dim": 0, "descending": False}
    assert not findings("aclnnArgsort", args, [[1, 0]])
    assert findings("aclnnArgsort", args, [[0, 1]])


@pytest.mark.parametrize("policy", [OUR_POLICY, Policy(rtol=10.0), Policy(named="single")], ids=str)
def test_a_failure_has_a_count_a_place_and_the_property(findings, policy):
    # The repeated index is the golden's own at that place.
    [finding] = findings("aclnnTopk", TOPK, [[5, 5, 3], [2, 2, 3]], policy=policy)
    assert (finding.kind, finding.extent, finding.tensors) == ("values", 1, ["indicesOut"])
    assert 'indicesOut[1] is 2, which breaks "no index is repeated"' in finding.message


def test_values_are_held_against_the_indices_beside_them(findings):
    [finding] = findings("aclnnTopk", TOPK, [[5, 77, 3], [2, 1, 3]])
    assert finding.tensors == ["valuesOut"] and "valuesOut[1] is 77.0, expected 5.0" in finding.message


def test_an_unwritten_element_is_reported_as_that_alone(findings):
    poisons = [int(np.full(8, byte, np.uint8).view(np.int64)[0]) for byte in POISON]
    args = {"self": given([ROW, ROW]), "dim": 1, "keepdim": False}
    [finding] = findings("aclnnArgMax", args, [[2, poisons[0]]], [[2, poisons[1]]])
    assert (finding.kind, finding.extent) == ("never_written", 1)


def test_each_launch_is_judged_by_itself_where_they_may_differ(findings):
    topk, first, other = find_operator("aclnnTopk"), [[5, 5, 3], [1, 2, 3]], [[5, 5, 3], [2, 1, 3]]
    assert [finding.kind for finding in findings(topk, TOPK, first, other)] == ["not_deterministic"]
    varying = replace(topk, deterministic=False)
    assert not findings(varying, TOPK, first, other)
    [finding] = findings(varying, TOPK, first, [[5, 5, 3], [1, 1, 3]])
    assert "This was the second launch" in finding.message


def mine(**fields):
    usual = {"golden": lambda x: x, "dtypes": [Support([FLOAT32])]}
    return define("aclnnMine(const aclTensor* x, aclTensor* out)", usual, **fields)


def same_size(c, x, out):
    return out.abs() == x.abs()


@pytest.mark.usefixtures("own_registry")
class TestMistakes:
    @pytest.mark.parametrize(
        ("fields", "words"),
        [
            ({"properties": [Property("p", "ou", holds=same_size)]}, 'Did you mean "out"'),
            ({"properties": [Property("p", "out")]}, 'give one of "holds"'),
            ({"properties": [Property("p", "out", due=lambda x, out: x)]}, "must take 3 arguments: c, x, out"),
            ({"properties": [Property("p", "out", holds=same_size, when=lambda c: c.y)]}, 'no argument "y"'),
            ({"properties": [Property("p", "out", tally=same_size)]}, 'needs the field "random"'),
            ({"random": Random(("x",), lambda c, x: 0)}, '"x" is no integer parameter'),
            ({"random": Random((), lambda c, x: 0)}, "no property has a tally"),
        ],
    )
    def test_define_names_them(self, fields, words):
        with pytest.raises(ValueError, match=words):
            mine(**fields)

    @pytest.mark.parametrize(
        ("holds", "words"),
        [
            (lambda c, x, out: out > 9, 'the golden\'s own out breaks "p"'),
            (lambda c, x, out: out, "not a mask of bool"),
            (lambda c, x, out: x[99], 'the property "p" raised IndexError'),
        ],
    )
    def test_the_device_is_not_blamed_for_them(self, findings, holds, words):
        with pytest.raises(GoldenError, match=words):
            findings(mine(properties=[Property("p", "out", holds=holds)]), {"x": given(ROW)}, [ROW])

    def test_a_property_that_allows_anything_earns_no_pass(self, findings):
        op = mine(properties=[Property("p", "out", holds=lambda c, x, out: True)])
        assert [finding.kind for finding in findings(op, {"x": given(ROW)}, [ROW])] == ["outside_contract"]


def test_twins_and_slabs_keep_the_properties(findings, own_registry):
    twin = define_in_place(mine(properties=[Property("p", "out", holds=same_size)]), dtypes=[Support([FLOAT32])])
    values = np.arange(300_000.0)
    answer = -values
    assert not findings(twin, {"selfRef": given(values)}, [answer])
    answer[200_000] = 0.5
    [finding] = findings(twin, {"selfRef": given(values)}, [answer])
    assert finding.extent == 1 and "selfRef[200000] is 0.5" in finding.message


def test_a_dropout_must_have_its_rate_and_agree_with_its_mask(findings, own_registry):
    def agrees(c, x, p, seed, offset, out, mask):
        return torch.where(mask_bits(mask, x.numel()), x / (1 - p), 0)

    mask = dropout_mask("maskOut", lambda c: c.x.size, lambda c: c.p, lambda c: c.x.dtype)
    op = define(
        "aclnnMine(const aclTensor* x, double p, int64_t seed, int64_t offset, aclTensor* out, aclTensor* maskOut)",
        mask,
        properties=[*mask["properties"], Property("it agrees with the mask", "out", due=agrees)],
        golden=lambda x, *others: (x, torch.ones(mask_bytes(x.numel()), dtype=torch.uint8)),
        dtypes=[Support([FLOAT32])],
        outputs=("out", "maskOut"),
        fixed={"maskOut": [UINT8]},
        shape=lambda c: (c.x.shape, (mask_bytes(c.x.size),)),
    )
    x = np.arange(1.0, 1025)

    def faulted(kept, masked):
        answer = [x * kept / 0.9, np.packbits(masked, bitorder="little")]
        found = findings(op, {"x": given(x), "p": 0.1, "seed": 1, "offset": 0}, answer)
        return [name for finding in found for name in finding.tensors]

    drawn, nothing = np.random.default_rng(0).random(1024) < 0.9, np.zeros(1024, bool)
    assert faulted(drawn, drawn) == []
    assert faulted(nothing, nothing) == faulted(~nothing, ~nothing) == faulted(~drawn, ~drawn) == ["maskOut"]
    assert faulted(nothing, drawn) == faulted(drawn[::-1], drawn) == ["out"]


def test_samples_must_follow_their_weights(findings):
    weights = np.array([1.0, 0, 3, 4])
    args = {"self": given(weights), "numsamples": 2000, "replacement": True, "seed": 1, "offset": 0}
    draw = np.random.default_rng(0).choice
    samples = draw(4, 2000, p=weights / 8)
    assert not findings("aclnnMultinomial", args, [samples])
    [even] = findings("aclnnMultinomial", args, [draw([0, 2, 3], 2000)])
    assert "the distribution in a row" in even.message
    samples[7] = 1
    [weightless] = findings("aclnnMultinomial", args, [samples])
    assert weightless.extent == 1 and "out[7] is 1" in weightless.message


@pytest.mark.parametrize(("trials", "chance"), [(1, 0.5), (14, 0.9), (60, 0.5), (1000, 0.1), (1000, 0.001)])
def test_a_tally_fails_by_chance_less_often_than_the_bound(trials, chance):
    failing = [seen for seen in range(trials + 1) if objection_to(Tally("", seen, trials, chance, chance), "")]
    exactly = sum(math.comb(trials, seen) * chance**seen * (1 - chance) ** (trials - seen) for seen in failing)
    assert exactly <= FALSE_ALARM
    assert bool(failing) == (trials > 1)


def test_a_seed_that_is_ignored_fails_only_where_chance_could_not_repeat_the_draw(case_file, run_cases):
    args = {"prob": 0.5, "seed": 1, "offset": 12, "probDataType": "float32"}
    cases = [{"id": f"n{count}", "args": {"shape": [count], **args}} for count in (40, 50)]
    results = run_cases(case_file("aclnnDropoutGenMaskV2", cases), sim_fault=("random-offset-ignored",))
    assert results["n40"].verdict == "pass"
    [finding] = results["n50"].findings
    assert finding.pattern == "seed_ignored" and "with offset=16 as with offset=12" in finding.message


HIDES_THE_INDICES = """
@register("hiding")
class Hiding(AclnnBaseApi):
    def after_call(self, packages):
        values, indices = super().after_call(packages)
        return values, indices.zero_()
"""


def test_properties_judge_the_cases_of_an_atk_suite(tmp_path):
    stable = "found = x.sort(descending=True, stable=True)"
    executor = golden("stable", stable, "return found.values[:, :40], found.indices[:, :40]")
    executor += golden("zeroed", stable, "return found.values[:, :40], found.indices[:, :40] * 0")
    executor += golden("other", stable, "return found.values[:, 40:80], found.indices[:, 40:80]") + HIDES_THE_INDICES

    def topk(length, api_type, **more):
        inputs = [tensor("self", "int32", (2, length), (1, 3)), attr("k", "int", 40), attr("dim", "int", 1)]
        inputs += [attr("largest", "attr_bool", True), attr("sorted", "attr_bool", True)]
        return case("Topk", inputs, "torch.topk", api_type=api_type, **more)

    hiding = {"api_type": "zeroed", "aclnn_api_type": "hiding"}
    cases = [topk(100, "stable"), topk(100, **hiding), topk(100, "other"), topk(70_000, **hiding)]
    settings = Settings(tmp_path, simulate=True, no_cache=True, sim_fault=("sort-indices-of-16-bits",))
    with open_worker(settings) as worker:
        results = run_suite(worker, write_suite(tmp_path, cases, executor))
    assert list(map(outcome, results)) == [("pass",), ("pass",), ("fail", "values"), ("fail", "values")]
    assert "indicesOut" in results[3].findings[0].tensors
