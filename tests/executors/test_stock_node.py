"""A node that has CANN's own defects and habits is green, and no other fault hides behind them."""

import re

import pytest

from opconform import simulator
from opconform.reports.counts import basis_of
from opconform.reports.known import CANN_DEFECTS, load_known

DEFECTS = tuple(name for name, fault in simulator.catalogue().items() if fault.tier == "defect")
LONG_LISTS = r"51-members|list-limit|as-many-scalars|out-one-fewer"
# For each operator with a defect: a product that has it, and the tier and ids of the cases that may meet it.
EXPOSED = {
    "aclnnForeachExp": ("A2", "nightly", LONG_LISTS),
    "aclnnForeachSqrt": ("A2", "ci", LONG_LISTS),
    "aclnnForeachAddListV2": ("A2", "ci", LONG_LISTS),
    "aclnnForeachAddScalarV2": ("A2", "ci", LONG_LISTS),
    "aclnnForeachMulScalarV2": ("A2", "smoke", LONG_LISTS),
    "aclnnForeachAddcmulScalarV2": ("A2", "ci", f"{LONG_LISTS}|scalar-over-2p24"),
    "aclnnForeachLerpScalar": ("A2", "smoke", LONG_LISTS),
    "aclnnForeachAddScalarList": ("A2", "smoke", LONG_LISTS),
    "aclnnAdd": ("A2", "ci", "/bool"),
    "aclnnAdds": ("A2", "ci", "/bool"),
    "aclnnIndexAdd": ("A2", "smoke", "known-answer"),
    "aclnnScatter": ("A2", "smoke", "rows-of-experts"),
    "aclnnScatterAdd": ("A2", "smoke", "rows-of-experts"),
    "aclnnUpsampleNearest2d": ("A2", "smoke", "outputSize-null"),
    "aclnnNpuFormatCast": ("A2", "smoke", "Tensor-null"),
    "aclnnQuantMatmulV5": ("A2", "smoke", "/x[12]-null"),
    "aclnnQuantMatmulWeightNz": ("A2", "smoke", "/x1-null"),
    "aclnnRmsNorm": ("310P", "ci", "/rstdOut-"),
}


@pytest.fixture(scope="module")
def run(simulated, shipped_cases):
    def on(soc, faults, selections, cann="9.1"):
        """Each selection is an operator, a tier and a pattern of ids."""
        with simulated(sim_soc=soc, sim_cann=cann, sim_fault=faults) as worker:
            return [
                worker.run(case, case_id, "")
                for op, tier, pattern in selections
                for case_id, case in shipped_cases(op, tier).items()
                if re.search(pattern, case_id) and case.input_bytes < 1 << 20
            ]

    return on


def test_each_defect_is_a_known_failure_and_each_entry_is_used(run):
    results = []
    for soc in ("A2", "310P"):
        selections = [(op, tier, pattern) for op, (own, tier, pattern) in EXPOSED.items() if own == soc]
        results += run(soc, (*DEFECTS, "bool-two"), selections)
    assert {result.id: result.findings for result in results if result.verdict not in ("pass", "skip", "known")} == {}
    known = [result for result in results if result.verdict == "known"]
    assert {result.op for result in known} == {op for name in DEFECTS for op in simulator.catalogue()[name].ops}
    for entry in load_known(CANN_DEFECTS).entries:
        assert any(result.known.startswith(entry.reason) for result in known), entry.reason
    assert any(warning.kind == "bool_byte" for result in results for warning in result.warnings)
    # A launch would have faulted.
    assert {result.verdict for result in results if result.id.endswith("/257")} == {"known", "skip"}


@pytest.mark.parametrize(
    ("soc", "cann", "faults", "op", "pattern"),
    [
        ("A2", "9.1", ("foreach-alpha-through-bfloat16",), "aclnnForeachAddListV2", "small/.*51-members"),
        ("950", "9.1", ("foreach-unary-past-limit",), "aclnnForeachExp", "list-limit/51"),
        ("A2", "9.3", (), "aclnnForeachExp", "list-limit/257"),
        ("A2", "9.1", ("foreach-past-limit",), "aclnnForeachAddScalarList", "list-limit/51"),
    ],
    ids=["another symptom", "another product", "another release", "another case"],
)
def test_an_entry_covers_no_more_than_its_defect(run, soc, cann, faults, op, pattern):
    results = run(soc, (*DEFECTS, *faults), [(op, "smoke", pattern)], cann)
    assert {result.verdict for result in results} == {"fail"}


def test_a_large_call_that_changes_its_input_is_not_blamed_for_its_second_launch(run_cases, case_file):
    rows = {"dtype": "float32", "shape": [2, 1 << 18]}
    args = {"self": rows, "dim": 0, "index": {"dtype": "int64", "shape": [2]}, "source": rows, "alpha": 1}
    results = run_cases(case_file("aclnnIndexAdd", [{"id": "large", "args": args}]), sim_fault=DEFECTS)
    assert [finding.kind for finding in results["large"].findings] == ["input_modified"]


def test_a_rounded_mean_changes_values_and_fails_nothing(run):
    plain, rounded = (run("A2", faults, [("aclnnLayerNorm", "ci", "off-centre")]) for faults in ((), ("rounded-mean",)))
    assert [basis_of(result) for result in rounded] == ["values", "values"]
    assert not {result.digests.outputs for result in plain} & {result.digests.outputs for result in rounded}


def test_the_910s_narrowing_is_left_unjudged_only_where_it_is_inexact(run_cases, case_file):
    cases = [
        {"id": name, "args": {"self": {"dtype": "int64", "values": values}, "dtype": "uint8"}}
        for name, values in (("small", [-2048, 255, 2047]), ("large", [7, 2049]))
    ]
    results = run_cases(case_file("aclnnCast", cases), sim_soc="910", sim_fault=("narrowing-through-half",))
    assert [basis_of(results[name]) for name in ("small", "large")] == ["values", "unspecified"]
