"""Suites against a CANN whose operators are a few lines of C each."""

import struct
import textwrap
from dataclasses import replace

import pytest
from atk_suites import attr, case, golden, outcome, run_suite, tensor, write_suite
from recording_cann import worker_on

from opconform.cases.loader import load_cases
from opconform.executors.contract.overrides import Override
from opconform.reports.counts import basis_of
from opconform.runner.plugin.tally import Tally

X, OUT = ("const aclTensor*", "x"), ("aclTensor*", "out")
NEG = golden("neg", "return -x")
NEGATE = "EACH(out) F(out, i) = -F(x, i);"
NUMBERS = {"int64_t": "q", "int8_t": "b", "int32_t": "i", "int": "i", "uint64_t": "Q", "uint32_t": "I", "bool": "?"}
NUMBERS |= {"float": "f", "double": "d", "aclDataType": "i"}
POINTERS = (
    "aclTensorList*",
    "aclScalar*",
    "aclScalarList*",
    "aclIntArray*",
    "aclFloatArray*",
    "aclBoolArray*",
    "char*",
)
OPERATORS = {
    "aclnnEvery": ([X, *((t, f"p{n}") for n, t in enumerate([*NUMBERS, *POINTERS, "aclTensor*"])), OUT], NEGATE),
    "aclnnGood": ([X, OUT], NEGATE),
    "aclnnBare": ([X, ("double", "alpha"), ("const aclTensor*", "y")], "EACH(y) F(y, i) = alpha * F(x, i);"),
    "aclnnOff": ([X, ("double", "by"), OUT], "EACH(out) F(out, i) = -F(x, i) * (1 + by);"),
    "aclnnOneMore": ([X, OUT], "EACH(out) *(int8_t *)at(out, i) = 1 - *(int8_t *)at(x, i);"),
    "aclnnShort": ([X, OUT], "EACH(out) if (i < size - 3) F(out, i) = -F(x, i);"),
    "aclnnOverrun": ([X, OUT], NEGATE + "((float *)out->data)[-1] = 0;"),
    "aclnnSpoils": ([X, OUT], NEGATE + "F(x, 0) = 0;"),
    "aclnnVaries": ([X, ("double", "by"), OUT], f"static int n; {NEGATE} F(out, 0) *= 1 + by * (n++ % 2);"),
    "aclnnRefuses": ([X, OUT], 'last_error = "x must be square"; return 161002;'),
    "aclnnInplaceGood": ([("const aclTensor*", "self")], "EACH(self) F(self, i) = -F(self, i);"),
    "aclnnLists": (
        [("const aclTensorList*", "x"), ("const aclTensorList*", "out")],
        "for (int m = 0; m < x->count; m++) EACH(MEMBER(x, m)) F(MEMBER(out, m), i) = -F(MEMBER(x, m), i);",
    ),
    "aclnnHooked": ([X, ("const aclTensor*", "bias"), OUT, ("int8_t", "mode")], NEGATE),
    "aclnnCoin": ([X, OUT], "EACH(out) F(out, i) = rand() < RAND_MAX / 2;"),
    "aclnnClampMaxTensor": (
        [X, ("const aclTensor*", "max"), OUT],
        "EACH(out) if (i) F(out, i) = F(x, i) < F(max, i) ? F(x, i) : F(max, i);",
    ),
    "aclnnSqrt": ([X, OUT], "static int n; n++; EACH(out) F(out, i) = n % 2;"),
    "aclnnInplaceFillScalar": ([("aclTensor*", "selfRef"), ("double", "value")], ""),
}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with worker_on(tmp_path_factory.mktemp("node"), OPERATORS, without_header=["aclnnBare"]) as cann_and_worker:
        yield cann_and_worker


@pytest.fixture
def run(node, tmp_path):
    def go(*cases, executor=NEG):
        node[0].take_calls()
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        results = run_suite(node[1], write_suite(folder, cases, executor))
        return results if len(cases) > 1 else results[0]

    return go


def neg(op, *more, x=None, **keys):
    return case(op, [x or tensor(), *more], **{"api_type": "neg", **keys})


def test_all_eighteen_types_arrive(run, node):
    values = [-(2**40), -3, 7, -8, 2**40, 2**31, True, 0.5, 0.25]
    # The widths of the two floats are the wrong way round, as they are in some public files.
    inputs = [
        attr(f"n{n}", dtype, value)
        for n, (dtype, value) in enumerate(zip([*["int"] * 6, "bool", "double", "float"], values, strict=True))
    ]
    inputs += [attr("type", "torch_dtype", ["bfloat16"]), [tensor("list", "int8", [2], 3, "tensors")] * 2]
    inputs += [attr("hint", "non_param", "NCHW"), attr("s", "fp16", 1, "scalar"), [attr("ss", "int32", 4, "scalars")]]
    inputs += [[attr(dtype, dtype, value, "attrs") for value in (0, 1)] for dtype in ("int", "float", "bool")]
    result = run(neg("Every", *inputs, attr("text", "string", "均值"), tensor("absent", values="default")))
    assert outcome(result) == ("pass",)
    x, *call, absent, out = node[0].take_calls()[0]
    numbers, (tensors, scalar, scalars, *arrays) = call[: len(NUMBERS)], call[len(NUMBERS) :]
    found = [
        struct.unpack(code, bytes.fromhex(one["bytes"]))[0] for code, one in zip(NUMBERS.values(), numbers, strict=True)
    ]
    assert found == [*values, 27]
    assert [(one["dtype"], one["bytes"]) for one in (*tensors["members"], scalar, *scalars["members"])] == [
        *[(2, "0303")] * 2,
        (1, "003c"),
        (3, "04000000"),
    ]
    packed = [struct.pack("2q", 0, 1), struct.pack("2f", 0, 1), b"\0\1", "均值".encode()]
    assert [bytes.fromhex(one["bytes"]) for one in arrays] == packed
    assert absent is None and x["shape"] == out["shape"] == [4, 8]
    assert node[1].info.prototypes["aclnnEvery"].startswith("aclnnEvery(aclTensor* x, int64_t p0,")


HOOKS = """
@register("edits")
class Golden(BaseApi):
    def init_by_input_data(self, data):
        data.kwargs["input"] = (data.kwargs["input"] + torch.rand(4, 8)).t()
        if self.device == "pyaclnn":
            data.kwargs["input"] = data.kwargs["input"].to(torch.device("npu:0")).npu()
            del data.kwargs["torch_only"]

    def __call__(self, data, with_output=False):
        return (-data.kwargs["input"]).flip(0)

    def get_format(self, data, index=None, name=None):
        return getattr(AclFormat, "ACL_FORMAT_" + data.kwargs["format"])

@register("aclnn_function")
class Caller(AclnnBaseApi):
    def init_by_input_data(self, data):
        self.arguments, packages = super().init_by_input_data(data)
        self.arguments.insert(1, TensorPtr())
        self.arguments.append(ctypes.c_int8(2))
        return self.arguments, packages

    def after_call(self, packages):
        self.arguments.pop()
        return [self.acl_tensor_to_torch(self.arguments[-1]).flip(0)]
"""


def test_hooks_shape_the_call_and_its_results(run, node):
    inputs = [tensor(), attr("torch_only", "bool", True), attr("format", "non_param", "NC")]
    assert outcome(run(case("Hooked", inputs, acc="md5", api_type="edits"), executor=HOOKS)) == ("pass",)
    x, bias, out, mode = node[0].take_calls()[0]
    assert (x["shape"], x["strides"], x["format"], out["format"]) == ([8, 4], [1, 8], 35, 35)
    assert (bias, mode["bytes"]) == (None, "02")


IN_PLACE = """
@register("pops")
class Caller(AclnnBaseApi):
    def init_by_input_data(self, data):
        arguments, packages = super().init_by_input_data(data)
        arguments.pop()
        packages[:] = arguments[:1]
        return arguments, packages

@register("aliases")
class Aliases(AclnnBaseApi):
    def init_by_input_data(self, data):
        arguments, _ = super().init_by_input_data(data)
        return arguments[:1] * 2, arguments[:1]
"""


def test_results_in_place_and_in_lists(run, node):
    members = [tensor("", shape=shape, kind="tensors") for shape in ([3], [2, 2])]
    results = run(
        case("Good", [tensor()], aclnn_api_type="aliases"),
        case("InplaceGood", [tensor()], aclnn_api_type="pops"),
        case("InplaceGood", [tensor("")], "torch.neg_", outputs=0),
        case("Lists", [members], "torch._foreach_neg"),
        case("InplaceGood", [tensor("")], "torch.abs_", outputs=0),
        executor=IN_PLACE,
    )
    assert list(map(outcome, results)) == [("pass",)] * 4 + [("fail", "values")]
    x, out = node[0].take_calls()[0]
    assert x["address"] == out["address"]


@pytest.mark.parametrize(
    ("acc", "passes", "fails"),
    [
        ("single_bm", 2**-14, 2**-12),
        ("default", 2**-11, 2**-9),
        ("md5", 0, 2**-22),
        ("equal", 0, 2**-22),
        ({"single_bm": {"type": "high_precision"}}, 2**-15, 2**-13),
        ({"single_bm": {"type": "high_performance", "fp32_error": "2**-5", "fp32_eb": 0.03}}, 2**-6, 2**-4),
        ({"mixed_tolerance_bm": {"fp32_rtol": 0.1, "fp32_max_abs_error_limit": 1}}, 0.05, 0.15),
        ("double_benchmark", 2**-17, 2**-12),
        ({"cv_fused_double_benchmark": {"avg_re_ratio": 8, "root_mean_squared_ratio": 30}}, 2**-12, 2**-9),
        ("unheard_of", 2**-11, 2**-9),
    ],
    ids=str,
)
def test_the_files_standard_decides(run, acc, passes, fails):
    results = run(*(neg("Off", attr("by", "double", by), acc=acc) for by in (passes, fails)))
    assert list(map(outcome, results)) == [("pass",), ("fail", "values")]
    if acc != "unheard_of":
        assert [(r.standard.name, r.standard.passed) for r in results] == [
            ("opconform", by < 2**-10) for by in (passes, fails)
        ]
    else:
        assert "unknown" in results[0].warnings[0].message


def test_the_command_line_outranks_the_file(run, node, monkeypatch):
    monkeypatch.setattr(node[1], "settings", replace(node[1].settings, standard="opconform"))
    assert outcome(run(neg("Off", attr("by", "double", 2**-12), acc="md5"))) == ("pass",)


def test_a_double_benchmark_allows_what_the_cpu_gets_wrong_too(run):
    code = golden("neg", "return -x if self.task_result.is_benchmark_task else -x * 1.01")
    results = run(
        *(neg("Off", attr("by", "double", by), acc="double_benchmark") for by in (-0.01, 0.03)), executor=code
    )
    assert list(map(outcome, results)) == [("pass",), ("fail", "values")]


def test_a_kernel_may_be_more_precise_than_its_golden(run):
    coarse = golden("neg", "return -x if x.dtype == torch.float64 else -x.bfloat16().float()")
    precise, exact, wrong = run(
        neg("Good"), neg("Good", acc="md5"), neg("Off", attr("by", "double", 0.1)), executor=coarse
    )
    assert [result.verdict for result in (precise, exact, wrong)] == ["pass", "fail", "fail"]
    assert "wider dtype" in precise.warnings[0].message


def test_a_nan_in_the_golden_excuses_nothing(run):
    code = golden("neg", "x[0, 0] = float('nan')", "return -x")
    assert outcome(run(neg("Good"), executor=code)) == ("fail", "values")
    assert outcome(run(neg("Good", x=tensor(values="nan"), acc="equal"))) == ("pass",)


def test_inputs_that_overflow_may_give_any_infinity(run):
    code, by = golden("neg", "return x * float('inf')"), attr("by", "double", "nan")
    results = run(*(neg("Off", by, x=tensor(values=v)) for v in (["-inf", "inf"], [1, 5])), executor=code)
    assert [result.verdict for result in results] == ["pass", "fail"]


COMPARATOR = """
@ACCURACY_REGISTRY.register("signs")
class Signs(BaseAccuracyCompare):
    def compute_accuracy_result(self, local_output, remote_output, data_file):
        return AccuracyConfig(result=bool((local_output * remote_output > 0).all()), filename=data_file, max_diff=7)
"""


def test_int8_random_and_custom_standards(run):
    small = tensor(dtype="int8")
    one_off, exact, lenient, strict, fair, biased = run(
        *(neg("OneMore", x=small, acc=acc) for acc in ("single_bm", "equal")),
        *(neg("Off", attr("by", "double", by), acc="signs") for by in (3, -3)),
        *(case("Coin", [tensor(shape=[5000], values=p)], "torch.bernoulli", "random_bm") for p in (0.5, 0.6)),
        executor=NEG + COMPARATOR,
    )
    assert [result.verdict for result in (one_off, exact, lenient, strict, fair, biased)] == ["pass", "fail"] * 3
    assert not one_off.standard.passed and "max_diff 7" in strict.findings[0].message


def answering(answer):
    return NEG + COMPARATOR[: COMPARATOR.index("return")] + f"return {answer}\n"


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("True", "pass"),
        ("False", "fail"),
        ("AccuracyConfig(result=(local_output == remote_output).all())", "pass"),
        ("AccuracyConfig(result=(local_output != remote_output).numpy().any())", "fail"),
        *(
            (odd, "error")
            for odd in ("None", "'failed'", "[False]", "local_output", "float('nan')", "object()", "1", "1 / 0")
        ),
        *(
            (f"AccuracyConfig({odd})", "error")
            for odd in ("", "result='False'", "result=0.5", "result=[False]", "result=local_output < 0")
        ),
        ("exit(0)", "error"),
    ],
)
def test_only_a_clear_answer_of_a_comparator_counts(run, answer, verdict):
    assert run(neg("Good", acc="signs"), executor=answering(answer)).verdict == verdict


def caller(**hooks):
    parameters = {"__call__": "self", "after_call": "self, packages", "init_by_input_data": "self, data"}
    methods = [
        f"    def {hook}({parameters[hook]}):\n" + textwrap.indent(body, " " * 8) for hook, body in hooks.items()
    ]
    return '\n@register("aclnn_function")\nclass Caller(AclnnBaseApi):\n' + "\n".join(methods) + "\n"


def test_a_comparator_must_be_asked_about_every_result(run):
    result = run(neg("Good", acc="signs"), executor=answering("True") + caller(after_call="return " + READ + " * 2"))
    assert outcome(result) == ("error", "golden") and "2 results and 1 golden" in result.findings[0].message


READ = "super().after_call(packages)"
BY_ITSELF = "-self.backend.input_data.kwargs['input']"
SWALLOWED = "try:\n    super().__call__()\nexcept BaseException:\n    pass\n"
OTHER_OUTPUT = """arguments, packages = super().init_by_input_data(data)
return arguments, self.backend.convert_output_data(self.task_result.output_info_list[0])"""


@pytest.mark.parametrize(
    ("hooks", "words"),
    [
        ({"__call__": "pass"}, "never launches"),
        ({"__call__": SWALLOWED * 2}, "more than once"),
        ({"__call__": "self.backend.input_args.append(object())\n" + SWALLOWED}, "cannot be passed"),
        ({"__call__": f"super().__call__()\nself.backend.input_args[1].pytensor.copy_({BY_ITSELF})"}, "overwrites"),
        ({"after_call": f"return [{BY_ITSELF}]"}, "the same whatever the operator writes"),
        ({"after_call": f"return [{READ}[0].copy_({BY_ITSELF})]"}, "the same whatever the operator writes"),
        ({"init_by_input_data": OTHER_OUTPUT}, "an output that the call never had"),
    ],
)
def test_results_that_are_not_the_operators_are_not_judged(run, hooks, words):
    result = run(
        neg("Off", attr("by", "double", 1)) if "after_call" in hooks else neg("Good"), executor=NEG + caller(**hooks)
    )
    assert result.verdict in ("skip", "error") and words in result.findings[0].message


@pytest.mark.parametrize(
    "hooks",
    [
        {"after_call": "return [packages[0].pytensor * 1]"},
        {
            "__call__": "super().__call__()\nself.kept = super().after_call(self.backend.output_packages)",
            "after_call": "return self.kept",
        },
    ],
)
def test_results_may_be_read_in_other_ways(run, hooks):
    results = run(*(neg("Off", attr("by", "double", by)) for by in (0, 1)), executor=NEG + caller(**hooks))
    assert [result.verdict for result in results] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        ("{} * 1", None),
        ("{}.masked_fill(torch.arange(8) > 1, 0)", "24 of the 32 elements"),
        ("{}.masked_fill_(torch.arange(8) > 1, torch.nan)", "24 of the 32 elements"),
    ],
)
def test_what_after_call_masks_is_said_to_be_unjudged(run, mask, words):
    executor = golden("masked", f"return {mask.format('(-x)')}") + caller(
        after_call=f"return [{mask.format(READ + '[0]')}]"
    )
    result = run({**neg("Good"), "api_type": "masked"}, executor=executor)
    assert basis_of(result) == ("unspecified" if words else "values")
    assert not words or words in result.warnings[0].message


def test_what_only_a_comparator_accepts_is_said(run):
    tally = Tally()
    for result in run(
        *(neg("Off", attr("by", "double", by), acc="signs") for by in (0, 1)), executor=answering("True")
    ):
        tally.add(result)
    (sentence,) = tally.excuses()
    assert str(tally) == "2 pass" and sentence.startswith("Your own standard or comparator accepted 1 case")


def test_a_refusal_that_the_executor_swallows_does_not_reach_the_next_case(run):
    results = run(neg("Refuses"), neg("Good"), executor=NEG + caller(__call__=SWALLOWED))
    assert list(map(outcome, results)) == [("fail", "status"), ("pass",)]


def test_memory_faults_are_found_without_a_contract(run):
    results = run(neg("Overrun"), neg("Spoils"), neg("Short"))
    assert list(map(outcome, results)) == [("fail", "out_of_bounds"), ("fail", "input_modified"), ("fail", "values")]
    assert "3 of its elements were never written" in results[2].findings[0].message


def test_an_unknown_operator_may_leave_elements_unwritten_and_vary(run):
    partial = golden("neg", "x = -x", "x[-1, -3:] = 0", "return x")
    result = run(neg("Short"), executor=partial)
    assert outcome(result) == ("pass",) and [warning.kind for warning in result.warnings] == ["never_written"]
    slight, wild = run(*(neg("Varies", attr("by", "double", by)) for by in (2**-20, 0.5)))
    assert (outcome(slight), slight.varies, outcome(wild)) == (("pass",), True, ("fail", "values"))
    assert "second launch" in wild.findings[0].message


def test_a_shipped_operator_must_write_everything(run):
    inputs = [tensor(values=0), tensor("other")]
    result = run(case("ClampMaxTensor", inputs, "torch.minimum"))
    assert outcome(result) == ("fail", "never_written")


def test_what_cannot_be_called_is_not_the_operators_failure(run, node):
    absent, too_many, wrong_type, other_header = run(
        neg("Absent"),
        neg("Good", attr("extra", "int", 1)),
        neg("Off", attr("by", "string", "a")),
        neg("InplaceFillScalar", attr("value", "fp32", 1, "scalar")),
    )
    assert outcome(absent) == ("skip", "not_supported") and "aclnnAbsent" in absent.findings[0].message
    assert outcome(too_many) == outcome(wrong_type) == ("error", "case")
    by_contract = run(neg("InplaceFillScalar", attr("value", "fp32", 1, "scalar")), executor=None)
    for result in (other_header, by_contract):
        assert outcome(result) == ("error", "harness") and "double value" in result.findings[0].message
    assert not node[0].take_calls()


def test_without_a_header_the_file_gives_the_types(run):
    result = run(case("Bare", [tensor(), attr("other", "double", 3)], "torch.mul", "md5"))
    assert outcome(result) == ("pass",) and [warning.kind for warning in result.warnings] == ["prototype"]


def test_expected_errors(run):
    results = run(
        neg("Refuses", expected_error_msg="be square"),
        case("Refuses", [tensor()], "torch.inverse", expected_error_msg="square matrices"),
        neg("Refuses", expected_error_msg="be round"),
        neg("Good", expected_error_msg="be square"),
        neg("Refuses"),
    )
    assert list(map(outcome, results)) == [("pass",)] * 2 + [("fail", "status")] * 3
    patterns = [result.findings[0].pattern for result in results[2:]]
    assert patterns == ["other_message", "wrongly_accepted", "wrongly_refused"]


def test_launches_that_differ_must_both_be_right(node, tmp_path):
    path = write_suite(tmp_path, [case("Sqrt", [tensor(values=1)], "torch.sqrt")])
    (stated,) = load_cases(path, node[1].settings.selection())
    lenient = replace(stated, overrides=(Override("why", ignore="not_deterministic"),))
    results = [node[1].run(one, "id", "file") for one in (stated, lenient)]
    assert list(map(outcome, results)) == [("fail", "not_deterministic", "values"), ("fail", "values")]
    assert "second launch" in results[1].findings[0].message


TWO_RESULTS = """
@register("aclnn_function")
class Caller(AclnnBaseApi):
    def after_call(self, packages):
        return [self.acl_tensor_to_torch(packages[0])] * 2
"""


def test_results_without_a_golden_are_no_pass(run):
    result = run(neg("Good"), executor=NEG + TWO_RESULTS)
    assert result.verdict != "pass" and "only 1 could be compared" in result.findings[0].message
