"""The torch_npu back end, through the real wheel, on a simulator that is in good order."""

from importlib import metadata
from pathlib import Path

import pytest

from opconform.cases.discovery import SHIPPED

PAD, REPLICATION, FILL = "aclnnConstantPadNd", "aclnnReplicationPad1d", "aclnnInplaceFillScalar"
CLAMP, INPLACE_CLAMP, FOREACH = "aclnnClampMaxTensor", "aclnnInplaceClampMaxTensor", "aclnnForeachAddScalarList"
ALL_CHECKS = {"status", "values", "never_written", "not_deterministic", "out_of_bounds", "input_modified"}


def tensor(*shape, dtype="float32", **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def reason(result):
    assert (result.verdict, result.findings[0].kind) == ("skip", "not_exercised"), result
    return result.findings[0].message


@pytest.fixture(scope="module")
def npu(open_bench):
    with open_bench("torch_npu", routes=True, sim_fault=("block-stores", "large-workspace", "nan-payload")) as bench:
        yield bench


@pytest.mark.parametrize("op", [PAD, REPLICATION, FILL, INPLACE_CLAMP, FOREACH])
def test_the_smoke_tier_passes(npu, op):
    results = npu.run_file(SHIPPED / f"{op}.json", tier="smoke")
    assert [result for result in results if result.verdict not in ("pass", "skip")] == []
    valid = [r for r in results if r.expected == "values" and not (op == FOREACH and r.dtype == "int32")]
    assert sum(result.verdict == "pass" for result in valid) > 0.8 * len(valid) > 10
    assert not [result for result in results if op == FOREACH and (result.dtype, result.verdict) == ("int32", "pass")]


@pytest.mark.parametrize("op", [PAD, REPLICATION, FILL, FOREACH])
def test_huaweis_cases_pass(npu, op, outside_files):
    (path,) = outside_files(f"atk-cases/atk_{op}.json")
    verdicts = {result.verdict for result in npu.run_file(path, smallest=12)}
    assert verdicts - {"skip"} == {"pass"}


def test_the_run_says_what_was_tested(npu):
    result = npu.run(REPLICATION, {"self": tensor(2, 5), "padding": [1, 2]})
    assert (result.verdict, result.status, set(result.checks)) == ("pass", 0, ALL_CHECKS)
    info = npu.worker.info
    assert (info.backend, info.simulated, info.soc, info.cann) == ("torch_npu", True, "Ascend910B3", "9.1.0")
    assert (info.overflow_mode, info.versions["torch_npu"]) == ("inf-nan", metadata.version("torch_npu"))
    assert Path(info.libraries[REPLICATION]).name.startswith("libopapi")


def test_an_output_that_torch_makes_has_no_guard_bands_and_no_layout(npu):
    args = {"self": tensor(3, 5, layout="transposed"), "pad": [1, 2], "value": 7}
    plain, strided = npu.run(PAD, args), npu.run(PAD, args | {"out": {"layout": "gaps"}})
    assert (plain.verdict, set(plain.checks), plain.warnings) == ("pass", ALL_CHECKS - {"out_of_bounds"}, [])
    assert (strided.verdict, strided.digests.outputs is not None) == ("pass", True)
    assert "layout" in strided.warnings[0].message


def test_a_refusal_has_its_status_read_from_the_exception(npu):
    args = {"self": tensor(2, 5, dtype="bool"), "padding": [1, 2]}
    right, wrong = npu.run(REPLICATION, args, 161002), npu.run(REPLICATION, args, 161001)
    assert (right.verdict, right.status, right.expected) == ("pass", 161002, "refusal")
    assert (wrong.verdict, wrong.findings[0].pattern) == ("fail", "other_status")
    assert "EZ1001" in wrong.findings[0].message and "PID" not in wrong.findings[0].message


@pytest.mark.parametrize(
    ("op", "args", "words"),
    [
        (PAD, {"self": tensor(2, 5), "pad": [1, 2, 3], "value": 0}, "torch refused the call before CANN saw it"),
        (PAD, {"self": tensor(2, 5), "pad": [1, 2], "value": None}, "null pointer"),
        (PAD, {"self": tensor(2, 5), "pad": [1, 2], "value": 0, "out": {"dtype": "int8"}}, "made a valid call"),
        (REPLICATION, {"self": tensor(2, 5), "padding": [1, 2], "out": {"shape": [2, 9]}}, "resizes"),
    ],
)
def test_a_refusal_that_cann_never_sees_is_skipped(npu, op, args, words):
    assert words in reason(npu.run(op, args, "per-contract"))


def test_empty_tensors_reach_the_operator(npu):
    assert npu.run(PAD, {"self": tensor(2, 0), "pad": [2, 2], "value": 1}).verdict == "pass"
    assert npu.run(FOREACH, {"x": [tensor(3), tensor(0, 2), tensor(1)], "scalars": [1, 2, 3]}).verdict == "pass"


def test_scalars_keep_their_values(npu):
    whole = {"dtype": "int64", "value": 2**53 + 1}
    assert npu.run(PAD, {"self": tensor(3, dtype="int64"), "pad": [1, 1], "value": whole}).verdict == "pass"
    assert npu.run(FILL, {"selfRef": tensor(3, dtype="int64"), "value": whole}).verdict == "pass"
    assert npu.run(FILL, {"selfRef": tensor(3, dtype="float64"), "value": 0.1}).verdict == "pass"


@pytest.mark.parametrize("count", [25, 51, 300])
def test_a_list_that_is_split_gives_its_values(npu, count):
    result = npu.run(FOREACH, {"x": tensor(7, count=count), "scalars": {"count": count, "range": [1, 99]}})
    assert (result.verdict, result.expected, result.metrics.elements) == ("pass", "values", 7 * count)


@pytest.mark.parametrize("x", [[tensor(4, dtype="int32")] * 2, [tensor(4), tensor(4, layout="gaps")]])
def test_a_decomposed_list_names_what_ran(npu, x):
    assert "ran aclnnAdds instead" in reason(npu.run(FOREACH, {"x": x, "scalars": [1, 2]}))


def test_a_sequence_does_not_pass_on_its_other_calls(npu):
    calls = [{"args": {"x": [tensor(4, dtype=dtype)], "scalars": [1]}} for dtype in ("float32", "int32", "float32")]
    assert "aclnnAdds" in reason(npu.run_case(FOREACH, {"id": "mixed", **calls[0], "then": calls[1:]}))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("no_npu_kernel", "was not launched"),
        ("fallback_inside_kernel", "was not launched"),
        ("on_the_host", "launched no NPU operator"),
        ("result_on_the_host", "returned out on cpu"),
        ("resized", "torch resized out"),
    ],
)
def test_a_way_round_the_operator_is_skipped(npu, name, words):
    assert words in reason(npu.route(name))


def test_float64_is_never_judged_as_float32(npu):
    assert npu.route("honest", "float64").verdict == "pass"
    assert "of float32 and not of float64" in reason(npu.route("narrowed", "float64"))


def test_other_operators_beside_ours_are_named(npu):
    result = npu.route("copied_output", out={"layout": "gaps"})
    assert result.verdict == "pass"
    assert "out_of_bounds" not in result.checks
    assert "also ran aclnnInplaceCopy" in result.warnings[0].message


def test_recycled_memory_holds_poison(npu):
    """The first launch leaves the right answer in the very block that the later ones get."""
    assert npu.route("own_output").verdict == "pass"
    assert npu.route("recycled").verdict == "fail"
    assert npu.route("recycled").findings[0].kind == "never_written"


def test_no_tensor_outlives_its_case(npu):
    """One that the garbage collector frees during a later call would be a block without poison."""
    args = {"x": tensor(41, count=30), "scalars": {"count": 30, "value": 1}}
    assert all("never_written" in npu.run(FOREACH, args).checks for _ in range(40))


def test_a_changed_input_and_another_shape_fail(npu):
    assert [finding.kind for finding in npu.route("input_changed").findings] == ["input_modified"]
    assert npu.route("other_shape").findings[0].pattern == "shape"


@pytest.mark.parametrize("name", ["private_format", "jit"])
def test_the_older_interface_is_skipped_and_leaves_nothing_behind(npu, name):
    assert "was not launched" in reason(npu.route(name))
    assert npu.route("honest").verdict == "pass"


def test_torchs_own_crash_in_a_refusal_case_is_not_the_operators(npu):
    assert "SIGABRT" in reason(npu.route("torch_dies", "bool", "per-contract"))
