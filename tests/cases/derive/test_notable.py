from dataclasses import replace

import pytest

from opconform.cases.derive import derived_cases, halves, notable, pairs
from opconform.cases.derive.baseline import Baseline
from opconform.cases.errors import CaseFileError
from opconform.cases.native.arguments import read_call
from opconform.executors import FLOATS, Support, around
from opconform.executors.contract.mistakes import ContractError, check
from opconform.executors.contract.operator import Operator
from opconform.executors.contract.registry import find_operator
from opconform.golden.data import Named

PLAIN = Operator("aclnnPlain(const aclTensor* x, aclTensor* out)", golden=abs, dtypes=[Support(FLOATS)])


def names(group, op):
    return {derived.name for derived in group(find_operator(op))}


def test_naming_a_value_only_adds_ids_and_no_share_thins_them():
    def tiers(op):
        return {case.name: case.tier for case in derived_cases(op, "ci", 0.01, baselines=[Baseline.of(PLAIN)])}

    before, after = (tiers(replace(PLAIN, notable={"x": around(*points)})) for points in ([3], [1e6, 3]))
    assert before.items() < after.items()
    # float16 holds nothing near a million.
    added = {f"derived/values/{dtype}/19x45/plain/x-around_1000000" for dtype in ("float32", "bfloat16")}
    assert after.keys() - before.keys() == added


def test_named_values_meet_short_and_long_rows_along_either_axis():
    shapes = ("19x45/last", "4x2501/last", "2x50021/last", "9001x3/first")
    assert {f"values/bfloat16/{shape}/self-minus-inf-leading" for shape in shapes} <= names(notable.cases, "Softmax")


def test_values_follow_the_other_arguments():
    assert "values/float16/19x45/beta_2.5_threshold_20.0/self-around_8" in names(notable.cases, "Softplus")
    assert "values/float32/19x45/plain/selfRef-around_2.7" in names(notable.cases, "InplaceClampMax")


def test_pairs_have_wider_results_every_cast_and_operands_of_one_element():
    assert "mixed/float16/4x2501/last/dtype-float32/self-mean_1000" in names(pairs.cases, "ReduceSum")
    assert "mixed/int64/19x45/narrower/dtype-bfloat16/self-midway" in names(pairs.cases, "Cast")
    assert "mixed/bfloat16/19x45/other-rank0/other-float32/self-near/other-all-near" in names(pairs.cases, "Add")


def test_smoke_has_both_16_bit_floats():
    dtypes = sorted(name.split("/")[1] for name in names(halves.smoke, "Add"))
    assert dtypes == ["bfloat16"] * 4 + ["float16"] * 4


def test_a_case_file_names_the_same_classes():
    def read(data):
        return read_call(PLAIN, {"x": {"dtype": "float32", "shape": [4], "data": data}}, "").x.data

    assert read("Around_-88.7") == Named("around_-88.7")
    with pytest.raises(CaseFileError, match='Did you mean "minus-inf-leading"'):
        read("minus-inf-leadin")


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"out": ["spread"]}, '"out" is no input tensor'),
        ({"x": "spread"}, "is not a list of classes"),
        ({"x": [88.7]}, r"Write \*around"),
        ({"x": ["sprad"]}, 'Did you mean "spread"'),
    ],
)
def test_a_mistake_is_named(stated, message):
    with pytest.raises(ContractError, match=message):
        check(replace(PLAIN, notable=stated))
