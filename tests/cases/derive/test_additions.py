"""Adding to a contract only adds ids."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from released_ids import calls_of

from opconform.cases.derive import derived_cases
from opconform.cases.derive.baseline import Baseline
from opconform.cases.selection import TIERS
from opconform.executors import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, INT32, INT64, Rule, Support, promoted
from opconform.executors.contract.expectation import expect
from opconform.executors.contract.forms import crossed_forms
from opconform.executors.contract.operator import Operator
from opconform.executors.contract.registry import find_operator
from opconform.golden.data import CLASSES
from opconform.golden.dtypes import FP8
from opconform.golden.targets import Target, identify

ON_950 = identify("Ascend950PR_9599", "9.1.0", None, {})
FORMS = {
    "y-row": lambda shape: {"y": shape[-1:]},
    "y-rank0": lambda shape: {"y": ()},
    "planes": lambda shape: {"y": shape[-2:]} if len(shape) > 3 else None,
    "no-y": lambda shape: {"y": None},
}
RULES = [
    Rule("no matrix", lambda c: c.x.rank == 2),
    Rule("no rank 3", lambda c: c.x.rank == 3, "unsettled"),
    Rule("dense output", lambda c: not c.out.is_contiguous, on=("950",)),
    Rule("no half", lambda c: c.x.dtype is FLOAT16, "disputed"),
    Rule("small axis", lambda c: c.axis > 50, tightened=True),
    Rule("no rank 7", lambda c: c.x.size == 0, "unsettled"),
    Rule("rank", outcome="disputed"),
    Rule("format", status=None),
]
FIRST = {
    "dtypes": [Support([FLOAT32, FLOAT16])],
    "forms": [("plain", lambda shape: {}), ("y-one", lambda shape: {"y": (1,)})],
    "mixes": [("y", FLOAT32), ("y", FLOAT16)],
    "rules": [Rule("no rank 7", lambda c: c.x.rank == 7)],
}
dtypes = st.sampled_from([FLOAT16, BFLOAT16, FLOAT64, INT8, INT32, BOOL, FP8[1]])
scopes = st.sampled_from([{}, {"on": ("950",)}, {"since": (9, 1)}])
items = st.one_of(
    st.tuples(st.just("dtypes"), st.builds(lambda dtype, scope: Support([dtype], **scope), dtypes, scopes)),
    st.tuples(st.just("forms"), st.sampled_from(list(FORMS.items()))),
    st.tuples(st.just("mixes"), st.tuples(st.sampled_from(["y", "out", "weight"]), dtypes)),
    st.tuples(st.just("rules"), st.sampled_from(RULES)),
)
edits = st.tuples(items, st.integers(0, 3))


def contract(*edits, **fields):
    """Each edit puts an item at some place in one of the lists."""
    lists = {part: list(first) for part, first in FIRST.items()}
    for (part, item), place in edits:
        lists[part].insert(place, item)
    mixes = {}
    for name, dtype in lists["mixes"]:
        mixes.setdefault(name, {})[dtype] = None
    return Operator(
        "aclnnScaled(const aclTensor* x, const aclTensor* y, const aclScalar* weight, int64_t axis, aclTensor* out)",
        golden=lambda x, y, weight, axis: x + weight * y,
        dtypes=lists["dtypes"],
        forms=crossed_forms(dict(lists["forms"]), axis=[0, -1, 1]),
        mixes={name: list(dtypes) for name, dtypes in mixes.items()},
        rules=lists["rules"],
        **fields,
    )


BASELINE = Baseline.of(contract())


def cases_of(op, tier="ci", share=0.05, baselines=(BASELINE,)):
    return {case.name: case for case in derived_cases(op, tier, share, baselines=baselines)}


def assert_only_adds(before, after):
    assert not before.keys() - after.keys()
    for name, case in before.items():
        assert TIERS.index(after[name].tier) <= TIERS.index(case.tier), name
        assert calls_of(after[name], ON_950) == calls_of(case, ON_950), name


def assert_invalid_calls_are_meant(cases):
    for name, case in cases.items():
        for step in case.steps(Target()):
            expected = expect(step.op, step.call, Target())
            assert step.status == "per-contract" or not (expected.outcome == "refused" and expected.everywhere), name


@settings(max_examples=15)
@given(st.lists(edits, max_size=3), st.lists(edits, min_size=1, max_size=2))
def test_a_new_dtype_form_mix_or_rule_only_adds_ids(earlier, later):
    after = cases_of(contract(*earlier, *later))
    assert_only_adds(cases_of(contract(*earlier)), after)
    assert_invalid_calls_are_meant(after)


def test_nightly_only_gains_too():
    earlier = [(("dtypes", Support([INT32])), 0), (("mixes", ("y", INT32)), 0)]
    later = [(("forms", ("y-row", FORMS["y-row"])), 0), (("rules", RULES[0]), 0), (("dtypes", Support([INT8])), 0)]
    before, after = (cases_of(contract(*made), "nightly") for made in (earlier, earlier + later))
    assert not before.keys() - after.keys()
    assert_only_adds(dict(list(before.items())[::20]), after)
    assert calls_of(after["derived/long-run"]) == calls_of(before["derived/long-run"])


def test_a_shipped_contract_keeps_its_ids_when_it_gains_a_dtype():
    op = find_operator("ClampMaxTensor")
    wider = replace(op, dtypes=[Support([BOOL], on=("950",)), *op.dtypes])
    before, after = (cases_of(each, baselines=()) for each in (op, wider))
    assert before.keys() < after.keys()


@pytest.mark.parametrize(
    "fields",
    [{"optional": ("y",)}, {"may_alias": {"out": "x"}}, {"ranks": (0, 8)}, {"compute": lambda c: promoted(c, "y")}],
    ids=lambda fields: next(iter(fields)),
)
def test_a_further_baseline_only_adds_ids(fields):
    narrow, wide = contract(ranks=(1, 6)), contract(**{"ranks": (1, 6), **fields})
    after = cases_of(wide, baselines=[Baseline.of(narrow), Baseline.of(wide)])
    assert_only_adds(cases_of(narrow, baselines=[Baseline.of(narrow)]), after)
    assert cases_of(wide, baselines=[Baseline.of(wide)]).keys() <= after.keys()
    assert_invalid_calls_are_meant(after)


def test_a_call_that_a_new_rule_forbids_stays_and_must_be_refused():
    name = "derived/shape/float32/6x7/plain"
    [before], [after] = (
        cases_of(op, "smoke")[name].steps(Target()) for op in (contract(), contract((("rules", RULES[0]), 0)))
    )
    assert expect(before.op, before.call, Target()).outcome == "values"
    assert (after.status, expect(after.op, after.call, Target()).outcome) == ("per-contract", "refused")


@pytest.mark.parametrize(("tightened", "tier"), [(False, "smoke"), (True, "nightly")])
def test_a_new_rule_gets_calls_that_break_it(tightened, tier):
    op = contract((("rules", replace(RULES[4], tightened=tightened)), 0))
    assert "derived/refusal/axis-100" not in cases_of(contract(), "smoke")
    assert cases_of(op, tier)["derived/refusal/axis-100"].tier == tier


def test_additions_meet_the_other_choices_and_each_other():
    added = [("dtypes", Support([FLOAT64])), ("mixes", ("y", FLOAT64)), ("mixes", ("y", INT64))]
    op = contract(*((item, 0) for item in (*added, ("forms", ("y-row", FORMS["y-row"])))))
    cases = cases_of(op, share=1)
    parts = [set(name.split("/")) for name in cases if name.startswith(("derived/cross", "derived/large"))]
    others = ["x-transposed", "out-gaps", "weight-zero", *(f"x-{label}" for label in CLASSES if label != "ordinary")]
    for new in ("float64", "y-row", "y-int64"):
        for other in (*others, "float64", "y-row", "y-int64", "3x4x11"):
            assert any({new, other} <= labels for labels in parts), (new, other)
    assert cases["derived/form/float32/3x4x11/y-row"].tier == "smoke"
    assert "derived/large/float64/tiles/plain" in cases


def test_cases_of_a_new_dtype_wait_for_the_mixes_that_they_need():
    cases = cases_of(contract((("dtypes", Support([FLOAT64])), 0)), share=1)
    calls = [step.call for name, case in cases.items() if "/cross/float64/" in name for step in case.steps(Target())]
    assert {call.y.dtype for call in calls} == {FLOAT32, FLOAT16}
