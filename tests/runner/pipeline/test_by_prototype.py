"""Calls with no contract, and recorded ones, on a CANN that shares nothing with the simulator."""

import json
import struct

import numpy as np
import pytest
from header_operators import OPERATORS, floats, inside, prototype_of
from recording_cann import worker_on

from opconform.cases.errors import CaseFileError
from opconform.cases.loader import load_cases
from opconform.runner.node.declared import selection_for
from opconform.runner.pipeline.fingerprints import Code
from opconform.runner.pipeline.trial import Job


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with worker_on(tmp_path_factory.mktemp("node"), OPERATORS) as cann_and_worker:
        yield cann_and_worker


@pytest.fixture
def load(node, case_file):
    def read(op, args, recorded=False, **more):
        stated = {"prototype": prototype_of(op)} if recorded else {}
        path = case_file(op, [{"id": "one", "args": args, **more}], **stated)
        (case,) = load_cases(path, selection_for(node[1].settings))
        return case

    return read


@pytest.fixture
def run(node, load):
    """Gives the result, and the arguments that the first launch saw."""

    def go(*description, **more):
        cann, worker = node
        cann.take_calls()
        result, _ = worker.run_job(Job(load(*description, **more), "one", "cases.json", worker.settings))
        return result, next(iter(cann.take_calls()), None)

    return go


def kinds(findings):
    return [finding.kind for finding in findings]


def values_of(seen):
    return np.frombuffer(bytes.fromhex(seen["bytes"]), np.float32).tolist()


PLAIN = {"x": floats(4, 8), "out": floats(4, 8)}


@pytest.mark.parametrize(
    ("op", "verdict", "found", "warned"),
    [
        ("aclnnNegate", "unjudged", ["no_golden"], []),
        ("negate", "unjudged", ["no_golden"], []),
        ("aclnnDice", "unjudged", ["no_golden"], []),
        ("aclnnHalfway", "unjudged", ["no_golden"], ["never_written"]),
        ("aclnnLazy", "fail", ["never_written"], ["no_golden"]),
        ("aclnnVandal", "fail", ["input_modified"], ["no_golden"]),
        ("aclnnSpill", "fail", ["out_of_bounds"], ["no_golden"]),
    ],
)
def test_an_operator_of_the_headers_gets_every_check_that_needs_no_golden(run, op, verdict, found, warned):
    result, _ = run(op, PLAIN)
    assert (result.verdict, kinds(result.findings), kinds(result.warnings)) == (verdict, found, warned)
    assert result.varies == (op == "aclnnDice")


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("aclnnAllConst", {"x": floats(4), "y": floats(4), "scale": floats(1)}),
        ("aclnnSpare", {"x": floats(4), "yOut": floats(4), "unusedOut": floats(4)}),
        ("aclnnPick", {"x": floats(4), "slots": {"dtype": "int32", "values": [-1]}, "out": floats(4)}),
        ("aclnnLazy", {"x": floats(0), "out": floats(0)}),
    ],
)
def test_what_a_header_leaves_open_raises_no_alarm(run, op, args):
    assert run(op, args)[0].verdict == "unjudged"


def test_what_the_case_says_is_written_outranks_the_header(run):
    result, _ = run("aclnnAllConst", {"x": floats(4), "y": floats(4), "scale": floats(1)}, writes=["scale"])
    assert (result.verdict, kinds(result.findings)) == ("fail", ["input_modified"])


def test_every_type_of_the_headers_is_passed(run):
    values = [-3, -4, 5, 2**32 - 1, -(2**63), 2**64 - 1, True, "-inf", 0.1, -1]
    pointers = [{"dtype": "int8", "value": -2}, [1.5], [], [0.5], [True, False], [None, floats(1, fill=3)], " "]
    args = {f"value{n}": value for n, value in enumerate(values)}
    args |= {f"pointer{n}": value for n, value in enumerate(pointers)}
    result, seen = run("aclnnEveryType", args | {"out": floats(2)})
    assert result.verdict == "unjudged"
    due = [
        struct.pack(code, value).hex()
        for code, value in zip("biiIqQ?fdi", [*values[:7], -np.inf, 0.1, -1], strict=True)
    ]
    assert [one["bytes"] for one in seen[:10]] == due
    scalar, scalars, ints, reals, bools, tensors, text, mask, _ = seen[10:]
    assert [one["bytes"] for one in (scalar, ints, reals, bools, text)] == ["fe", "", "0000003f", "0100", "20"]
    assert scalars["members"][0]["bytes"] == struct.pack("d", 1.5).hex()
    assert (tensors["members"][0], values_of(tensors["members"][1]), mask) == (None, [3], None)

    _, seen = run("aclnnEveryType", args | dict.fromkeys(list(args)[10:]) | {"out": floats(2)})
    assert seen[10:-1] == [None] * 8


EVEN, ODD = inside("m", 0, [2]), inside("m", 4, [2])


@pytest.mark.parametrize(
    ("op", "x", "out", "found"),
    [
        ("aclnnNegate", EVEN, ODD, "no_golden"),
        ("aclnnNegate", inside("m"), inside("m"), "no_golden"),
        ("aclnnNegate", inside("m", 8), inside("m"), "no_golden"),
        ("aclnnNegate", inside("m", 2), inside("n", 6), "no_golden"),
        ("aclnnDense", EVEN, ODD, "input_modified"),
        ("aclnnDense", inside("m", 256), EVEN, "out_of_bounds"),
        ("aclnnVandal", EVEN, ODD, "input_modified"),
        ("aclnnVandal", inside("m", 8), inside("n"), "input_modified"),
        ("aclnnSpill", EVEN, ODD, "out_of_bounds"),
        ("aclnnLazy", EVEN, ODD, "never_written"),
    ],
)
def test_shared_memory_is_laid_out_and_watched(run, op, x, out, found):
    result, seen = run(op, {"x": floats(8, **x), "out": floats(8, **out)})
    assert found in kinds(result.findings)
    assert not result.varies
    if x["memory"]["name"] == out["memory"]["name"]:
        assert seen[1]["address"] - seen[0]["address"] == out["memory"]["at"] - x["memory"]["at"]


def test_overlapping_tensors_must_agree_on_their_values(run):
    def add(later):
        a, b = floats(2, values=[1, 2], **inside("m")), floats(2, values=later, **inside("m", 4))
        return run("aclnnAdd", {"a": a, "b": b, "alpha": 1, "out": floats(2)}, recorded=True)[0]

    assert add([2, 3]).verdict == "pass"
    assert "different values" in add([9, 3]).findings[0].message


@pytest.mark.parametrize(
    ("args", "verdict", "warned"),
    [
        ({}, "pass", []),
        ({"out": "a"}, "pass", []),
        ({"b": "a", "out": "a"}, "pass", []),
        ({"a": floats(8, **EVEN), "out": floats(8, **ODD)}, "pass", []),
        ({"a": floats(8, **inside("m")), "out": floats(8, **inside("m"))}, "pass", []),
        ({"a": floats(8, **inside("m", 4)), "out": floats(8, **inside("m"))}, "unjudged", []),
        ({"alpha": 2}, "fail", []),
        ({"b": floats(8, format="FRACTAL_NZ", layout="flat")}, "unjudged", []),
        ({"b": floats(9)}, "unjudged", ["contract"]),
        ({"b": floats(8, format="FRACTAL_NZ", layout={"strides": [1], "storage": [1, 1, 16, 16]})}, "unjudged", []),
    ],
)
def test_a_recorded_call_gets_its_contracts_golden_where_that_has_one(run, args, verdict, warned):
    usual = {"a": floats(8), "b": floats(8), "alpha": 1, "out": floats(8)}
    result, seen = run("aclnnAdd", usual | args, recorded=True, writes=["out"])
    assert (result.verdict, kinds(result.warnings)) == (verdict, warned)
    assert (seen[0]["address"] == seen[1]["address"]) == (args.get("b") == "a")


def test_a_contracts_own_case_may_not_race(run):
    args = {"self": floats(8, **inside("m", 4)), "other": floats(8), "alpha": 1, "out": inside("m")}
    result, seen = run("aclnnAdd", args)
    assert (result.verdict, seen) == ("error", None)
    assert "out is written over a part of self" in result.findings[0].message


def test_a_private_format_is_its_whole_storage(run, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(256, dtype=np.float32).reshape(1, 1, 16, 16))
    blocked = {"format": 29, "layout": {"strides": [5, 1], "storage": [1, 1, 16, 16]}}
    result, seen = run(
        "aclnnWholeStorage", {"x": floats(3, 5, file="x.npy", **blocked), "out": floats(3, 5, **blocked)}
    )
    assert (result.verdict, result.warnings) == ("unjudged", [])
    assert (seen[0]["shape"], seen[0]["storage"], seen[0]["format"]) == ([3, 5], [1, 1, 16, 16], 29)
    assert values_of(seen[0]) == list(range(15))


def test_a_view_may_reach_past_the_storage_that_its_caller_stated(run):
    x = floats(4, values=[1, 2, 3, 4], layout={"strides": [1], "offset": 3, "storage": [4]})
    result, seen = run("aclnnNegate", {"x": x, "out": floats(4)})
    assert (result.verdict, seen[0]["storage"], values_of(seen[0])) == ("unjudged", [4], [1, 2, 3, 4])


@pytest.mark.parametrize(("strides", "packed"), [([2, 1], [0x78, 0x0F]), ([1, 2], [0xF8, 0x07])])
@pytest.mark.parametrize("source", [{"values": [[-8, 7], [-1, 0]]}, {"file": "x.npy"}])
def test_int4_lies_two_to_a_byte(node, run, tmp_path, strides, packed, source):
    np.save(tmp_path / "x.npy", np.array([[-8, 7], [-1, 0]], np.int8))
    view = {"dtype": "int4", "shape": [2, 2], "layout": {"strides": strides}}
    result, seen = run("aclnnBytes", {"x": view | source, "out": view, "n": 2})
    assert (result.verdict, result.warnings, seen[0]["dtype"]) == ("unjudged", [], 29)
    assert list(node[1].cards.arena.memory[:2]) == packed


@pytest.mark.parametrize(
    ("saved", "layout", "due"),
    [
        (np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)), "transposed", [0, 1, 2, 3, 4, 5]),
        (np.arange(6, dtype="f4"), "contiguous", [0, 1, 2, 3, 4, 5]),
        (np.arange(3, dtype="f4"), "expanded", [0, 1, 2, 0, 1, 2]),
        (np.array([[0, 1, 2]] * 2, "f4"), "expanded", [0, 1, 2, 0, 1, 2]),
    ],
)
def test_a_npy_file_gives_the_elements(run, tmp_path, saved, layout, due):
    np.save(tmp_path / "x.npy", saved)
    _, seen = run("aclnnNegate", {"x": floats(2, 3, file="x.npy", layout=layout), "out": floats(2, 3)})
    assert values_of(seen[0]) == due


def test_a_npy_file_is_part_of_the_inputs_digest_and_of_the_identity(run, load, tmp_path):
    args, seen = {"x": {"dtype": "float32", "file": "x.npy"}, "out": floats(2)}, []
    for last in (1, 2):
        np.save(tmp_path / "x.npy", np.array([0, last], np.float32))
        identity = Code([]).of_case_file(tmp_path / "cases.json", "cases", [load("aclnnNegate", args)])
        seen += [run("aclnnNegate", args)[0].digests.inputs, json.dumps(identity)]
    assert len(set(seen)) == 4


def test_an_operator_that_the_install_lacks_is_named(load, node):
    with pytest.raises(CaseFileError, match=r'no header of .*cann.* declares it\. Did you mean "aclnnNegate"'):
        load("aclnnNegaet", PLAIN)
    with pytest.raises(CaseFileError, match='give the file a "prototype"'):
        load("aclnnUnheardOf", PLAIN)


def test_a_custom_package_declares_operators_too(load, tmp_path, monkeypatch):
    header = tmp_path / "vendor/op_api/include/aclnn_mine.h"
    header.parent.mkdir(parents=True)
    header.write_text("int aclnnMineGetWorkspaceSize(aclTensor *x, aclTensor *out, uint64_t *, aclOpExecutor **);")
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(tmp_path / "vendor"))
    assert load("Mine", PLAIN).op == "aclnnMine"


def test_a_recorded_prototype_that_the_header_contradicts_is_not_called(run, monkeypatch):
    monkeypatch.setitem(OPERATORS, "aclnnBytes", OPERATORS["aclnnNegate"])
    result, seen = run("aclnnBytes", PLAIN, recorded=True)
    assert (result.verdict, seen) == ("error", None)
    assert "is not the case file's" in result.findings[0].message


def atk_case(number, mode=0, **more):
    tensors = [
        {"type": "tensor", "dtype": "bf16", "shape": shape, "range_values": [-2, 2]} for shape in ([4, 8], [8], [8])
    ]
    inputs = [*tensors, {"type": "attr", "dtype": "int", "range_values": mode}]
    usual = {"name": "torch_npu.npu_interleave_rope", "aclnn_name": "InterleaveRope", "inputs": inputs}
    return {"id": number, **usual, **more}


def test_an_atk_case_with_no_golden_on_the_cpu_is_called_all_the_same(node, tmp_path):
    worker, path = node[1], tmp_path / "atk_rotary.json"
    path.write_text(json.dumps([atk_case(0), atk_case(1, name=""), atk_case(2, mode=1), atk_case(3, inputs=[])]))
    results = [worker.run(case, case.name, path.name) for case in load_cases(path, selection_for(worker.settings))]
    assert [result.verdict for result in results] == ["unjudged", "unjudged", "skip", "skip"]
    assert "out=bfloat16[4, 8]" in results[0].warnings[0].message
    assert results[0].kept[0].written == 32
    assert "CANN takes none" in results[2].findings[0].message
    assert "there are 0 inputs" in results[3].findings[0].message


def test_an_output_counts_as_far_as_the_shape_that_the_operator_gives_it(run_cases, case_file, monkeypatch):
    monkeypatch.delenv("ASCEND_HOME_PATH", raising=False)
    monkeypatch.setattr("opconform.runner.pipeline.by_prototype.operators", dict)
    args = {"self": floats(6, values=[0, 1, 0, 0, 2, 0]), "out": {"dtype": "int64", "shape": [6, 1]}}
    path = case_file(
        "aclnnNonzero", [{"id": "two", "args": args}], prototype="aclnnNonzero(const aclTensor* self, aclTensor* out)"
    )
    result = run_cases(path)["two"]
    assert (result.verdict, result.warnings, result.kept[0].shape) == ("unjudged", [], (2, 1))
