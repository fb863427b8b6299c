"""What the cases of several sizes reach. Each class stands for a route or a limit of CANN's kernels."""

import itertools
import math
from bisect import bisect_left
from dataclasses import replace
from functools import cache

import pytest

from opconform.cases.derive import derived_cases
from opconform.cases.derive.baseline import Baseline
from opconform.cases.derive.sizes import size_cases
from opconform.executors import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOATS, INT8, INT32, Product, Rule, Support
from opconform.executors.contract.mistakes import ContractError, check
from opconform.executors.contract.operator import Operator
from opconform.executors.contract.registry import find_operator
from opconform.golden.layout import layout_named
from opconform.golden.targets import REFERENCE_CHIP as CHIP

each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
LINEAR = Operator(
    "aclnnLinear(const aclTensor* x, const aclTensor* weight, aclTensor* out)",
    golden=lambda x, weight: x @ weight,
    dtypes=[Support([FLOAT16])],
    precision="accumulates",
    ranks=(2, 2),
    shape=lambda c: (c.x.shape[0], c.weight.shape[1]),
    rules=[Rule("aligned", lambda c: c.weight.shape[1] % 16)],
    forms={"plain": lambda shape: {"weight": (shape[-1], 16)}},
)
ROUTED = replace(LINEAR, routes={Product: lambda form, p: {"x": (*p.left_batch, p.m, p.k), "weight": (p.k, p.n)}})


@cache
def all_calls(name):
    return [derived.calls(CHIP)[0][1] for derived in size_cases(find_operator(name), "ci")]


def calls(name, dtype):
    return [call for call in all_calls(name) if call.lead.dtype is dtype]


def assert_all_meet(found, *classes):
    missing = set(itertools.product(*classes)) - set(found)
    assert not missing


def around_axis(shape, dim):
    axis = dim % len(shape)
    return math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])


def test_swapped_is_how_attention_views_its_heads():
    assert layout_named("swapped", (2, 3, 5, 7)).strides == (105, 7, 21, 1)
    assert layout_named("swapped", (5, 7)).strides == (7, 1)


@each_float
@pytest.mark.parametrize("name", ["Softmax", "LogSoftmaxBackward", "Cumsum"])
def test_every_core_gets_several_lines_of_each_length_along_each_axis(name, dtype):
    lines = [around_axis(call.lead.shape, call.dim) for call in calls(name, dtype)]
    busy = [(outer, length, inner) for outer, length, inner in lines if outer * inner > 2 * CHIP.cores]
    limits = (16, 256, 2048, 8192, 32_768)
    assert_all_meet(((bisect_left(limits, n), n % 16 == 0) for _, n, inner in busy if inner == 1), range(5), (0, 1))
    assert_all_meet(((bisect_left(limits, n), outer > 1) for outer, n, inner in busy if inner > 1), range(4), (0, 1))
    assert any(outer > CHIP.cores and length > 2**16 for outer, length, _ in lines)
    assert any(outer > 2**16 for outer, _, _ in lines)


@each_float
@pytest.mark.parametrize("name", ["LayerNorm", "LayerNormBackward"])
def test_long_rows_of_a_norm_meet_views_and_absent_parameters(name, dtype):
    long = [c for c in calls(name, dtype) if len(c.normalizedShape) == 1 and c.normalizedShape[0] > 4096]
    found = ((all(one.is_contiguous for one in c.members("input", "gradOut")), c.biasOptional is None) for c in long)
    assert_all_meet(found, (True, False), (True, False))
    assert any(c.input.size // c.input.shape[-1] > 4096 and c.input.shape[-1] > 1024 for c in calls(name, dtype))


@each_float
@pytest.mark.parametrize("name", ["Matmul", "Mm", "Addmm", "BatchMatMul"])
def test_each_very_large_size_of_a_product_meets_each_transposition(name, dtype):
    found = set()
    for call in calls(name, dtype):
        left, right = call.lead, call.mat2
        if min(left.rank, right.rank) >= 2:
            for axis, size in zip("mkn", (*left.shape[-2:], right.shape[-1]), strict=True):
                if size > 4000:
                    found.add((axis, size % 16 == 0, left.layout == "transposed", right.layout == "transposed"))
                if size > 65_535:
                    found.add(axis)
    assert_all_meet(found, "mkn", *[(True, False)] * 3)
    assert set("mkn") <= found


@each_float
def test_any_three_features_of_a_convolution_meet(dtype):
    features = [
        (
            c.groups > 1,
            c.transposed,
            c.bias is None,
            max(c.stride) > 1,
            max(c.dilation) > 1,
            max(c.padding) > 0,
            c.input.rank == 4,
            c.input.shape[0] > 1,
            c.input.shape[1] // c.groups > 16,
            c.output.shape[1] // c.groups > 16,
        )
        for c in calls("Convolution", dtype)
    ]
    for three in itertools.combinations(zip(*features, strict=True), 3):
        assert len(set(zip(*three, strict=True))) == 8


@each_float
def test_pooling_passes_16_bits_of_planes_and_of_places(dtype):
    shapes = [call.self.shape for call in calls("AvgPool2d", dtype)]
    assert max(math.prod(shape[:-2]) for shape in shapes) > 2**16 < max(math.prod(shape[-2:]) for shape in shapes)


@each_float
@pytest.mark.parametrize("name", ["IndexAdd", "IndexSelect"])
def test_tables_and_indices_are_large_independently(name, dtype):
    sizes = ((c.self.shape[c.dim] > 4096, c.index.size > 2048, c.index.dtype is INT32) for c in calls(name, dtype))
    assert_all_meet(sizes, *[(True, False)] * 3)


def test_counts_pass_the_limits_in_every_dtype():
    for dtype in (INT8, BOOL, INT32):
        assert any(call.self.nbytes > CHIP.cores * CHIP.buffer_bytes for call in calls("Add", dtype))
        assert any(call.self.shape[0] > 2**16 and call.self.rank == 2 for call in calls("ReduceSum", dtype))
        assert any(call.self.size > 2**24 and call.out.size == 1 for call in calls("ReduceSum", dtype))
    assert any(len(call.tensors) > 2048 for call in calls("Cat", INT8))
    assert max(len(call.x) for call in calls("ForeachExp", BFLOAT16)) == 256


@each_float
def test_broadcasts_alternate_up_to_rank_8_and_have_masks_and_large_factors(dtype):
    pairs = {(call.self.shape, call.other.shape) for call in calls("Mul", dtype)}
    assert ((3, 1, 5, 1, 3, 1, 2, 1), (1, 2, 1, 2, 1, 4, 1, 7)) in pairs
    assert {((2, 12, 97, 97), (2, 1, 1, 97)), ((97, 4096), (4096,)), ((66_001, 5), (66_001, 1))} <= pairs
    assert any(call.self.layout == call.other.layout == "swapped" for call in calls("Mul", dtype))


def tiers(op, share=0.01, baselines=None):
    return {case.name: case.tier for case in derived_cases(op, "ci", share, baselines=baselines or [Baseline.of(op)])}


def test_a_users_routes_get_the_calls_that_its_rules_allow_whatever_the_share():
    own = {f"derived/{derived.name}": derived.calls(CHIP)[0][1] for derived in size_cases(ROUTED, "ci")}
    assert all(call.x.rank == 2 and call.weight.shape[1] % 16 == 0 for call in own.values())
    assert any(call.x.shape[1] >= 27_392 and call.weight.layout == "transposed" for call in own.values())
    assert own.keys() <= tiers(ROUTED).keys()


def test_a_new_dtype_shape_or_route_only_adds_ids():
    first = Baseline.of(LINEAR)
    grown = replace(ROUTED, dtypes=[Support([FLOAT32, FLOAT16])], shapes=[(300, 4112)])
    after = tiers(grown, baselines=[first, Baseline.of(grown)])
    assert tiers(LINEAR).items() < after.items()
    for start in ("stated/float16/300x4112/", "lengths/float32/", "product/float16/"):
        assert any(name.startswith(f"derived/{start}") for name in after), start


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"shapes": (4096, 1024)}, "4096 is not a shape"),
        ({"routes": {"product": print}}, "is not one of Product, Convolution"),
        ({"routes": {Product: (1, 2)}}, "is not a function"),
    ],
)
def test_a_mistake_is_named(fields, message):
    with pytest.raises(ContractError, match=message):
        check(replace(LINEAR, **fields))
