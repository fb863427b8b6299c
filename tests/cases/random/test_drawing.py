"""What is drawn, and that a name alone gives it back."""

import json
from collections import Counter

import pytest
import xxhash

from opconform.cases.discovery import SHIPPED
from opconform.cases.loader import find_cases, load_cases
from opconform.cases.model import data_key
from opconform.cases.random.chance import Chance
from opconform.cases.random.drawing import draw
from opconform.cases.random.drawn import parse
from opconform.cases.random.sizes import Sizes
from opconform.cases.selection import Selection
from opconform.cases.suite import load_suite
from opconform.common.random_ids import is_random
from opconform.executors import FLOAT16, Rule, Support, define, free
from opconform.executors.contract.expectation import broken_rules, is_invalid_everywhere
from opconform.executors.contract.registry import find_operator, operators
from opconform.golden.layout import LAYOUTS
from opconform.golden.targets import Target

SMALL = {"id": "small", "args": {"self": {"dtype": "float16", "shape": [3]}}}


def calls(name, count=300):
    return [draw(find_operator(name), 0, number)[1] for number in range(count)]


def drawn_ids(paths, **selection):
    return [case_id for _, case_id, _ in load_suite(paths, Selection("smoke", **selection)) if is_random(case_id)]


def test_every_operator_gets_valid_calls_that_their_names_rebuild():
    for op in operators().values():
        for number in range(6):
            drawn, call = draw(op, 5, number)
            assert parse(op, str(drawn)).call(op).args == call.args, (op.name, str(drawn))
            assert not is_invalid_everywhere(broken_rules(drawn.operator(op), call)), (op.name, str(drawn))


def test_the_draws_are_the_same_on_every_machine():
    chance = Chance("key")
    shapes = [Sizes(chance, 2).shape((0, 8), 1 << 20) for _ in range(200)]
    assert xxhash.xxh32_hexdigest(json.dumps(shapes).encode()) == "e3f8d12a"


def test_a_softmax_meets_every_dtype_and_layout_and_many_long_rows():
    drawn = calls("aclnnSoftmax")
    dtypes = Counter(call.self.dtype.name for call in drawn)
    assert dtypes.keys() == {dtype.name for dtype in find_operator("aclnnSoftmax").all_dtypes}
    assert min(dtypes["float16"], dtypes["bfloat16"]) > dtypes["float32"]
    assert {call.self.layout for call in drawn} == set(LAYOUTS)
    lengths = [(call.self.shape[call.dim], call.self.size) for call in drawn if call.self.rank]
    assert sum(length > 128 and size > 128 * length for length, size in lengths) >= 25
    assert {length % 16 for length, _ in lengths if length > 128} >= {15, 0, 1}


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("aclnnMm", lambda c: c.mat2.shape[1]),
        ("aclnnConvolution", lambda c: c.input.shape[1]),
        ("aclnnAvgPool2d", lambda c: tuple(c.kernelSize)),
        ("aclnnIndexSelect", lambda c: c.index.size),
        ("aclnnForeachExp", lambda c: len(c.x)),
        ("aclnnReflectionPad1d", lambda c: c.padding[0]),
        ("aclnnAdd", lambda c: tuple(tuple(n > 1 for n in one.shape) for one in (c.self, c.other))),
    ],
)
def test_the_sizes_inside_forms_vary_too(name, size):
    assert len(set(map(size, calls(name, 150)))) >= 30


def test_an_operator_gets_its_cases_once_and_a_larger_count_only_adds(case_file):
    files = [case_file("aclnnAbs", [SMALL], name) for name in ("one.json", "two.json")]
    ids = drawn_ids(files, random=9, seed=4)
    assert len(set(ids)) == len(ids) == 9 and ids[0].startswith("one/random/aclnnAbs/seed4-0/")
    assert drawn_ids(files, random=4, seed=4, smallest=1) == ids[:4]
    assert not set(ids) & set(drawn_ids(files, random=9, seed=5))


def test_an_id_gives_the_same_call_and_inputs_under_any_seed():
    file = SHIPPED / "aclnnMm.json"
    cases = [case for case in load_cases(file, Selection("smoke", seed=7, random=5)) if is_random(case.name)]
    again = find_cases(file, [f"aclnnMm/{case.name}" for case in cases], Selection())
    for case, rebuilt in zip(cases, again, strict=True):
        assert case.steps(Target())[0].call.args == rebuilt.steps(Target("950"))[0].call.args
        assert data_key(case.op, case.name, 0, 7) == data_key(case.op, case.name, 0, 0)


def test_a_case_keeps_its_files_overrides_when_it_is_asked_for_alone(case_file):
    file = case_file("aclnnAbs", [], "aclnnAbs.json", derive=True, overrides=[{"rtol": 0.5, "reason": "why"}])
    [case] = find_cases(file, drawn_ids([file], random=1), Selection())
    assert [override.reason for override in case.overrides] == ["why"]


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ("int4/3x4/wide", 'has no dtype "int4"'),
        ("float16/3xx4/wide", "is not a shape"),
        ("float16/3x4/tall", 'has no form "tall"'),
        ("float16/3x4/wide+-5", "do not go together"),
        ("float16/3x4/wide+a", "is not a list of numbers"),
        ("float16/3x4/wide/self-sideways", '"self-sideways" is no layout'),
    ],
)
def test_a_mistyped_id_says_what_is_wrong(choices, cause):
    [case] = find_cases(SHIPPED / "aclnnMm.json", [f"aclnnMm/random/seed0-0/{choices}"], Selection())
    assert cause in case.obstacle.message


def own_operator(**fields):
    declaration = "aclnnOwn(const aclTensor* self, int64_t times, aclTensor* out)"
    forms = {"a/b+c": lambda shape: {"times": free(3, 2, 9)}}
    return define(declaration, golden=lambda x, times: x * times, dtypes=[Support([FLOAT16])], forms=forms, **fields)


def test_a_users_form_draws_within_its_bounds(own_registry):
    op = own_operator()
    drawn = [draw(op, 0, number) for number in range(100)]
    assert {call.times for _, call in drawn} == set(range(2, 10))
    assert all(parse(op, str(one)).call(op).args == call.args for one, call in drawn)
    assert op.forms["a/b+c"](()) == {"times": 3}


def test_a_contract_that_takes_hardly_any_shape_still_gets_cases(own_registry):
    op = own_operator(rules=[Rule("one shape", lambda c: c.self.shape != (3, 4, 11))])
    assert draw(op, 0, 0)[1].self.shape == (3, 4, 11)
