from dataclasses import replace

import pytest
from released_ids import BLEND

from opconform.cases.derive import budget, derived_cases
from opconform.cases.derive.baseline import Baseline
from opconform.cases.derive.sizes import size_cases
from opconform.cases.errors import CaseFileError
from opconform.cases.native.load import load_native
from opconform.cases.selection import Selection
from opconform.executors import FLOAT32, FLOAT64, ORDINARY, Support
from opconform.executors.contract.operator import Operator
from opconform.golden.data import CLASSES

PLAIN = Operator("aclnnPlain(const aclTensor* x, aclTensor* out)", golden=abs, dtypes=[Support([FLOAT32])])
WIDE = replace(BLEND, dtypes=[Support(ORDINARY)], mixes={"y": ORDINARY, "weight": ORDINARY})


def tiers(op, tier="ci", extent="budget", baseline=None):
    cases = derived_cases(op, tier, extent, baselines=[baseline or Baseline.of(op)])
    return {case.name: case.tier for case in cases}


@pytest.mark.parametrize("op", [PLAIN, BLEND, WIDE], ids=["plain", "blend", "wide"])
def test_small_and_large_contracts_get_about_as_many_cases(op):
    on_top = ("values", "mixed", "half")
    sized = {f"derived/{derived.name}" for derived in size_cases(op, "ci")}
    budgeted = [tier for name, tier in tiers(op).items() if name.split("/")[1] not in on_top and name not in sized]
    assert 170 < budgeted.count("ci") < 330


def test_the_main_dtypes_meet_every_class_of_values():
    cases = [set(name.split("/")) for name in tiers(WIDE)]
    for dtype in WIDE.all_dtypes[:3]:
        for label in set(CLASSES) - {"ordinary"}:
            assert any({dtype.name, f"y-{label}"} <= parts for parts in cases), (dtype, label)


def test_nightly_has_what_the_budget_leaves_out():
    assert tiers(PLAIN, extent=1).keys() <= tiers(PLAIN, "nightly").keys()


def test_an_addition_moves_no_id_to_another_tier():
    forms = {"y-one": lambda shape: {"shift": 1.0, "y": (1,)}, **BLEND.forms}
    grown = replace(BLEND, dtypes=[Support([FLOAT64]), *BLEND.dtypes], forms=forms)
    assert tiers(BLEND).items() < tiers(grown, baseline=Baseline.of(BLEND)).items()


def test_what_the_budget_works_out_to_is_fixed():
    """Another figure would move the ids of every operator that has the budget."""
    found = budget.shares_of(WIDE, "budget")
    assert (found.general, found.values) == pytest.approx((0.005369, 0.2), rel=1e-4)


def test_a_case_file_asks_for_it_by_name():
    def load(derive):
        return load_native({"format": 1, "op": "aclnnInplaceOne", "derive": derive}, Selection("ci"))

    assert [case.name for case in load(" Budget")] == [case.name for case in load(0.05)]
    with pytest.raises(CaseFileError, match='true, false, "budget" or a share'):
        load("budgit")
