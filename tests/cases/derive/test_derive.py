import itertools
from functools import cache

import pytest

from opconform.cases.derive import derived_cases
from opconform.cases.derive.refusals import violations
from opconform.cases.derive.shapes import AROUND
from opconform.executors.contract.registry import find_operator
from opconform.golden.data import CLASSES
from opconform.golden.targets import Target, identify

PAD = find_operator("ReplicationPad1d")


@cache
def cases(tier, share=1):
    return {case.name: case for case in derived_cases(PAD, tier, share)}


@cache
def calls(tier="ci"):
    return [step.call for case in cases(tier).values() for step in case.steps(Target()) if step.status is None]


def test_tiers_nest_and_a_light_ci_tier_loses_nothing_from_nightly():
    assert cases("smoke").keys() < cases("ci", 0.1).keys() < cases("nightly", 0.1).keys()
    assert len(cases("ci", 0.1)) < len(cases("ci")) / 2
    assert cases("ci").keys() < cases("nightly", 0.1).keys()


def test_every_dtype_meets_every_size_around_every_boundary():
    met = {tuple(name.split("/")[2:4]) for name in cases("ci") if name.startswith("derived/cross/")}
    sizes = [label for group in AROUND.values() for label in group]
    assert set(itertools.product((dtype.name for dtype in PAD.all_dtypes), sizes)) <= met


def test_layouts_meet_each_other_and_every_class_of_values():
    layouts = ("transposed", "gaps", "offset", "expanded")
    assert set(itertools.product(layouts, layouts[:3])) <= {(call.self.layout, call.out.layout) for call in calls()}
    assert set(itertools.product(layouts, CLASSES)) <= {
        (call.self.layout, getattr(call.self.data, "name", "")) for call in calls()
    }


@pytest.mark.parametrize(("soc", "cores", "buffer"), [("Ascend910B3", 40, 196_608), ("Ascend950PR_9599", 72, 253_952)])
def test_sizes_follow_the_chip(soc, cores, buffer):
    case = cases("ci")["derived/large/float16/tiles/both/self-full"]
    (step,) = case.steps(identify(soc, "9.1.0", None, {}))
    assert cores * buffer < step.call.self.nbytes < 1.2 * cores * buffer


def test_ci_has_many_short_rows_and_few_long_ones_and_nightly_passes_32_bits():
    assert any(call.self.shape[-2] > 2**16 and call.self.shape[-1] < 8 for call in calls())
    assert any(call.self.shape[-2] == 3 and call.self.shape[-1] > 2**18 for call in calls())
    assert max(call.out.size for call in calls()) < 2**25
    assert max(call.self.size for call in calls("nightly")) > 2**31


def test_nightly_broadcasts_over_32_bits():
    names = [case.name for case in derived_cases(find_operator("InplaceClampMaxTensor"), "nightly", 0.01)]
    assert "derived/huge/int8/over-2p31-rows/max-row" in names


def test_a_call_that_a_release_began_to_refuse_is_left_to_nightly():
    layer_norm = find_operator("LayerNorm")
    early, late = ({d.name for d in violations(layer_norm, tightened)} for tightened in (False, True))
    assert "refusal/meanOutOptional-flattened" in late - early
