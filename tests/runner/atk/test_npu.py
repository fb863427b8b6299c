"""ATK's npu back end, through the real torch_npu wheel. Each device process costs seconds, so the tests share them."""

import contextlib
import importlib.util
from pathlib import Path

import pytest
from atk_suites import attr, case, outcome, run_suite, tensor, write_suite

from opconform.reports.case_table import details_of
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker
from opconform.runner.plugin.tally import Tally
from opconform.runner.terminal import failure_text

pytestmark = pytest.mark.skipif(importlib.util.find_spec("torch_npu") is None, reason="torch_npu is not installed")

EXECUTOR = Path(__file__).with_name("npu_suite.py").read_text()
X, VARIABLE = tensor("x"), tensor("x", backward=True)
FAULTS = "exp-high,tail-unwritten,device-exception"


def own(name, *inputs, op="", **more):
    """All have one name, since a failure makes the next operator start a process."""
    return case(op, list(inputs or [X]), "own", api_type="by_name", note=name, **{"acc": "default", **more})


@contextlib.contextmanager
def suites(folder, **options):
    with open_worker(Settings(root=folder, simulate=True, no_cache=True, **options)) as worker:

        def run(*cases, executor=EXECUTOR, name="suite"):
            results = run_suite(worker, write_suite(folder / name, cases, executor))
            return results[0] if len(cases) == 1 else results

        run.folder, run.worker = folder, worker
        yield run


@pytest.fixture(scope="module")
def npu(tmp_path_factory):
    with suites(tmp_path_factory.mktemp("npu"), backend="torch_npu") as run:
        yield run


def said(result):
    return "\n".join(finding.message for finding in (*result.findings, *result.warnings))


@pytest.mark.parametrize(
    ("stated", "launched"),
    [
        (case("", [tensor("")], "torch.exp"), ["aclnnExp"]),
        (case("", [tensor("input"), attr("dim", "int", 1)], "torch.softmax"), ["aclnnSoftmax"]),
        (case("", [tensor("")], "torch.zeros_like"), ["aclnnInplaceZero"]),
        (case("", [], "neg", api_type="tensor", tensor_input=tensor("")), ["aclnnNeg"]),
        (
            case(
                "", [tensor("")], "torch.nn.LayerNorm", "default", api_type="method", method_inputs=[attr("", "int", 8)]
            ),
            ["aclnnLayerNorm"],
        ),
        (case("Neg", [tensor("")]), ["aclnnNeg"]),
    ],
)
def test_a_torch_function_needs_no_executor(npu, stated, launched):
    result = npu(stated, executor=None, name="plain")
    assert (outcome(result), result.launched) == (("pass",), launched), said(result)
    assert result.metrics.elements == 32


def test_a_torch_function_has_gradients_and_expected_errors_although_a_contract_fits(npu):
    backward, refused = npu(
        case("Exp", [tensor("", backward=True)], "torch.exp", backward=True),
        case(
            "Add",
            [tensor(""), tensor("", shape=[3]), attr("alpha", "int", 1, "scalar")],
            "torch.add",
            expected_error_msg="must match",
        ),
        executor=None,
        name="plain",
    )
    assert (outcome(backward), backward.launched) == (("pass",), ["aclnnExp", "aclnnMul"]), said(backward)
    assert (outcome(refused), refused.expected) == (("pass",), "refusal"), said(refused)


def test_a_function_of_torch_npu_has_no_golden_and_is_unjudged(npu):
    names = ("torch_npu.npu_rms_norm", "torch_npu.npu_nothing", "torch_npu.npu.init")
    fused, absent, other = npu(
        *(case("", [tensor(""), tensor("", shape=[8])], name) for name in names), executor=None, name="plain"
    )
    assert (outcome(fused), fused.launched) == (("unjudged", "no_golden"), ["aclnnRmsNorm"])
    assert fused.digests.inputs and fused.digests.outputs
    assert (outcome(absent), outcome(other)) == (("skip", "not_supported"), ("error", "case"))


@pytest.mark.parametrize(
    ("stated", "launched"),
    [
        (own("exp", op="Exp"), ["aclnnExp"]),
        (own("exp", tensor("x", "bf16"), acc="cv_fused_double_benchmark"), ["aclnnExp"]),
        (own("other_values", acc={"with_options": {"limit": 200}}), ["aclnnSigmoid"]),
        (own("from_marker", tensor("x", shape=[1])), ["aclnnExp"]),
        (own("two_results"), ["aclnnNeg", "aclnnExp"]),
        (own("fused"), ["aclnnInplaceOne", "aclnnRmsNorm"]),
        (own("through_ctypes", op="Neg"), ["aclnnNeg"]),
        (own("in_place"), ["aclnnForeachAddScalarList"]),
        (own("by_sibling"), ["aclnnTanh"]),
        (own("fill", op="InplaceFillScalar"), ["aclnnInplaceFillScalar"]),
    ],
)
def test_an_executor_runs_on_the_cpu_and_on_the_npu(npu, stated, launched):
    (npu.folder / "suite").mkdir(exist_ok=True)
    (npu.folder / "suite/sibling.py").write_text("from torch import tanh as call")
    result = npu(stated)
    assert (outcome(result), result.launched) == (("pass",), launched), said(result)
    assert (result.checks, result.card, result.status) == (["status", "values"], 0, 0)
    assert ("launched", ", ".join(launched)) in details_of(result)


def test_digests_follow_the_inputs(npu):
    first, again, other = npu(own("exp"), own("exp", default_seed=0), own("exp"))
    assert first.digests == again.digests
    assert first.digests.inputs != other.digests.inputs and first.digests.outputs != other.digests.outputs


@pytest.mark.parametrize(
    ("stated", "expected", "words"),
    [
        (own("only_copies"), ("skip", "not_exercised"), "launched no aclnn operator"),
        (own("fill"), ("skip", "not_exercised"), 'aclnnInplaceFillScalar counts only where "aclnn_name" names it'),
        (own("fused", op="Exp"), ("skip", "not_exercised"), "aclnnExp was not launched"),
        (own("launches_in_vain", op="Exp"), ("skip", "not_exercised"), "results do not come from aclnnExp"),
        (own("kernel_falls_back"), ("skip", "not_exercised"), "fell back to the CPU for aten::logit"),
        (own("torch_falls_back"), ("skip", "not_exercised"), "the CPU"),
        (own("needs_package"), ("skip", "missing_package"), "the package fused_kernels_of_ours"),
        (own("needs_operator"), ("skip", "missing_package"), "torch.ops.ours.exp"),
        (own("golden_only", op="Frobnicate"), ("skip", "not_supported"), "needs --backend aclnn"),
        (own("other_values", acc="whole_case"), ("skip", "not_supported"), "decides in precision_compare_for_case"),
        (own("other_values", acc={"with_options": {"limit": 1}}), ("fail", "values"), "result0 fails with_options"),
        (own("other_values"), ("fail", "values"), "result0 fails"),
        (own("other_shape"), ("fail", "values"), "result0 has the shape [3, 8], expected [4, 8]"),
        (own("square", tensor("x", "int16", (4, 4))), ("fail", "status"), "a valid call was refused"),
    ],
)
def test_what_is_no_pass(npu, stated, expected, words):
    result = npu(stated)
    assert outcome(result) == expected and words in said(result), said(result)


@pytest.mark.parametrize(
    ("name", "dtype", "words", "expected"),
    [
        ("square", "int16", "is not supported", ("pass",)),
        ("square", "int16", "out of range", ("fail", "status")),
        ("square", "fp32", "is not supported", ("fail", "status")),
        ("checks_rank", "fp32", "must be a vector", ("pass",)),
        ("checks_rank", "fp32", "must be a matrix", ("error", "golden")),
        ("needs_package", "fp32", "must be a vector", ("skip", "missing_package")),
    ],
)
def test_expected_errors(npu, name, dtype, words, expected):
    result = npu(own(name, tensor("x", dtype, (4, 4)), expected_error_msg=words))
    assert (outcome(result), result.expected) == (expected, "refusal"), said(result)


def test_backward_compares_the_gradients(npu):
    both, wrong, lacking, unmarked, objected = npu(
        own("product", VARIABLE, tensor("y", backward=True), backward=True),
        own("wrong_gradient", VARIABLE, backward=True),
        own("no_gradient", VARIABLE, backward=True),
        own("exp", backward=True),
        own("exp", VARIABLE, backward=True, acc="no_gradients"),
    )
    assert (outcome(both), both.metrics.elements) == (("pass",), 3 * 32), said(both)
    assert outcome(wrong) == outcome(objected) == ("fail", "values")
    assert "grad_x" in said(wrong) and "result0" not in said(wrong) + said(objected)
    assert (outcome(lacking), outcome(unmarked)) == (("skip", "not_exercised"), ("pass",))
    assert "no gradients were compared" in said(lacking) and "no gradients were compared" in said(unmarked)


def test_the_contract_stands_in_for_an_executor_that_gives_only_goldens(npu):
    result, slip = npu(own("golden_only", op="Exp"), own("slips", op="Exp"))
    assert (outcome(result), result.launched) == (("pass",), ["aclnnExp"])
    assert "the operator's contract made the call" in said(result)
    assert outcome(slip) == ("error", "golden") and "executor_aclnnDemo.py, line" in said(slip)


NEEDS_WHEEL = """
import torch_npu
import sibling
CHIP = torch_npu.npu.get_device_name(0)

@register("by_name")
class Api(BaseApi):
    def __call__(self, data, with_output=False):
        x = data.kwargs["x"]
        return sibling.call(x.npu() if self.case_config.note == "always_on_npu" else x)
"""


def test_another_suite_has_its_own_process_and_may_need_the_real_wheel_to_load(npu):
    (npu.folder / "other").mkdir()
    (npu.folder / "other/sibling.py").write_text("from torch import sigmoid as call")
    both, npu_only = npu(own("both"), own("always_on_npu"), executor=NEEDS_WHEEL, name="other")
    assert (outcome(both), both.launched) == (("pass",), ["aclnnSigmoid"]), said(both)
    assert outcome(npu_only) == ("unjudged", "no_golden")


def test_faults_are_found_and_cost_one_case(tmp_path):
    with suites(tmp_path, backend="torch_npu", sim_fault=(FAULTS,), timeout=3) as run:
        exception, high, unwritten, hung = run(
            own("fill", tensor("x", shape=[1031]), op="InplaceFillScalar"),
            own("exp", tensor("x", "fp16", [4096]), acc="single_bm"),
            own("pad", tensor("x", shape=[3, 37])),
            own("hangs"),
        )
    assert (outcome(high), high.launched) == (("fail", "values"), ["aclnnExp"])
    assert "ran:   aclnnExp" in failure_text(high)
    assert outcome(unwritten) == ("fail", "values") and "never written" in said(unwritten)
    assert (outcome(exception), exception.status) == (("crash", "crash"), 507035)
    assert outcome(hung) == ("timeout", "timeout")


@pytest.mark.parametrize("backend", ["aclnn", "none"])
def test_other_back_ends_say_which_one_is_needed(tmp_path, backend):
    marker = [tensor("x", shape=[1]), attr("count", "int", 40)]
    executor = EXECUTOR + "\ndef counted(x, count):\n    return from_marker(x)\n"
    with suites(tmp_path, backend=backend) as run:
        named, unnamed = run(own("counted", *marker, op="Exp"), own("counted", *marker), executor=executor)
        backward = run(case("Exp", [VARIABLE], "torch.exp", backward=True), executor=None, name="plain")
    for result in (named, unnamed):
        assert result.verdict == ("skip" if backend == "aclnn" else "pass")
        assert "--backend torch_npu" in said(result)
    tally = Tally()
    tally.add(backward)
    assert tally.needs_of_backend() == [f"1 case of aclnnExp: {backward.warnings[-1].message}."]
    assert backward.verdict == "pass" and "no gradients were compared" in said(backward)
