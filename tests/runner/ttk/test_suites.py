"""TTK suites on the simulator. aclnnMul has a contract, and those of aclnnSilu, aclnnMm and others are forgotten."""

import csv

import pytest

from opconform.cases.loader import load_cases
from opconform.cases.selection import Selection
from opconform.runner.node.declared import selection_for
from opconform.runner.options import Settings
from opconform.runner.pipeline.fingerprints import Code
from opconform.runner.pipeline.worker import open_worker

SPEC = """
import os, time
import numpy as np
import torch
import en_dtypes, torch_npu
from ttk.utilities.dtypes import numpy_to_torch_tensor, torch_to_numpy_tensor
from helper import silu

__spec__ = {"aclnnSilu": "Silu", "aclnnRsqrt": "Rsqrt", "aclnnSigmoid": "Sigmoid", "aclnnTanh": "Tanh"}

class Silu:
    def golden(x, out, testcase_name, **more):
        match testcase_name:
            case "crashes": os.abort()
            case "hangs": time.sleep(60)
            case "raises": raise KeyError("oops")
            case "too-short": return x[:1]
            case "needs-device": return torch_npu.npu_silu(x)
            case "needs-package": import a_package_that_nobody_has
            case "only-wider": assert x.dtype is torch.float32
        return numpy_to_torch_tensor(silu(torch_to_numpy_tensor(x)))

class Rsqrt:
    golden = "torch.rsqrt"
    tolerance = {"float32": {"standard": "cross_check"}, "float16": {"rtol": 0.1, "max_abs_error_limit": 1}}

    def customize_inputs(x, out, **more):
        x.copy_(torch.from_numpy(np.random.uniform(0.5, 4, x.shape)))

class Sigmoid:
    def golden(x, out):
        return torch.sigmoid(x) + 1

    def compare(result, golden, *, compare_context):
        if compare_context.testcase_name == "hook-says-text":
            return {"pass": "FAIL", "precision": 0}
        shift = compare_context.attributes["shift"]
        is_close = torch.allclose(result + shift, golden.to(result.dtype))
        return {"pass": is_close, "precision": 1, "error_info": "shifted"}

class Tanh:
    def golden(x, out):
        result = torch.tanh(x)
        result[2:] = 99
        return result

    def pre_compare(result, golden):
        return (result[:2], golden[:2]) if len(result) > 3 else (golden, golden)
"""
FUNCTIONS = """
import torch

__golden__ = {"aclnn": {"aclnnMm": "product", "aclnnInplaceIndexCopy": "copied", "aclnnForeachSqrt": "roots",
                        "aclnnAdd": "total", "aclnnRmsNorm": "normed", "aclnnNLLLoss": "loss",
                        "aclnnNonzero": "misplaced", "aclnnIndexSelect": "wrapping"}}
__input__ = {"aclnn": {"aclnnInplaceIndexCopy": "distinct", "aclnnLog": "positive"}}

def product(self, mat2, **more):
    return self.float() @ mat2.float()

def distinct(selfRef, dim, index, source, **more):
    index.data = torch.randperm(len(selfRef))[: len(index)]

def copied(selfRef, dim, index, source, **more):
    return selfRef.index_copy_(dim, index, source)

def roots(x, out, **more):
    return [member.sqrt() for member in x]

def total(self, other, alpha, out, **more):
    return self + alpha * other

def normed(x, gamma, epsilon, **more):
    return x * gamma * (x.square().mean(-1, keepdim=True) + epsilon).rsqrt()

def loss(self, target, weight, reduction, ignoreIndex, **more):
    return torch.ops.aten.nll_loss_forward(self, target, weight, reduction, ignoreIndex)

def wrapping(self, dim, index, **more):
    return self[index % len(self)]

def misplaced(self, **more):
    return self.nonzero().flip(0)

def positive(x, out, **more):
    x.abs_().add_(1)
"""
PAIR = "((3, 5), (3, 5))"
VIEWS = {
    "tensor_view_strides": "((1, 4), (12, 2))",
    "tensor_view_offsets": "(2, 1)",
    "tensor_storage_shapes": "((6, 4), (40,))",
}
LOSS = (
    "aclnnNLLLoss",
    "((8, 5), (8,), (5,), (), ())",
    {
        "tensor_dtypes": "('fp32', 'int64', 'fp32', 'fp32', 'fp32')",
        "attributes": "{'reduction': 1, 'ignoreIndex': -100}",
        "input_data_ranges": "((-3, 0), (0, 4), (0.5, 1))",
    },
)
ROWS = {
    "outputs-unsure": LOSS,
    "outputs-stated": (*LOSS[:2], {**LOSS[2], "output_tensor_indexes": "(3, 4)"}),
    "wild-index": (
        "aclnnIndexSelect",
        "((4, 2), (6,), (6, 2))",
        {
            "tensor_dtypes": "('fp32', 'int64', 'fp32')",
            "attributes": "{'dim': 0}",
            "input_data_ranges": "((-1, 1), (0, 9))",
        },
    ),
    "beyond-contract": (
        "aclnnNonzero",
        "((3, 4), (12, 2))",
        {"tensor_dtypes": "('fp32', 'int64')", "tensor_view_strides": "(None, (1, 12))"},
    ),
    "by-contract": ("aclnnMul", "((3, 5), (5,), (3, 5))", {}),
    "views-by-contract": ("aclnnExp", PAIR, VIEWS),
    "inputs-alone": ("aclnnLog", PAIR, {"input_data_ranges": "((-9, -1),)"}),
    "invalid": ("aclnnMul", "((3, 5), (4,), (3, 5))", {}),
    "neither": (
        "aclnnEmbedding",
        "((4, 2), (3,), (3, 2))",
        {"tensor_dtypes": "('fp32', 'int64', 'fp32')", "input_data_ranges": "((-1, 1), (0, 3))"},
    ),
    "absent": ("aclnnNoSuchThing", PAIR, {}),
    "other-chip": ("aclnnSilu", PAIR, {"soc_series": "('Ascend950',)"}),
    **{
        name: ("aclnnSilu", PAIR, {})
        for name in ("crashes", "hangs", "raises", "too-short", "needs-device", "needs-package")
    },
    "views": ("aclnnSilu", PAIR, VIEWS),
    "large": (
        "aclnnSilu",
        "((40000,), (40000,))",
        {"tensor_dtypes": "('bf16',)", "input_data_ranges": "((-0.1, 0.1),)"},
    ),
    "large-fp32": ("aclnnSilu", "((40000,), (40000,))", {}),
    "only-wider": ("aclnnSilu", PAIR, {"tensor_dtypes": "('fp16',)"}),
    "cross-check": ("aclnnRsqrt", PAIR, {}),
    "own-tolerance": ("aclnnRsqrt", PAIR, {"tensor_dtypes": "('fp16',)"}),
    "hook-accepts": ("aclnnSigmoid", PAIR, {"attributes": "{'shift': 1}"}),
    "hook-refuses": ("aclnnSigmoid", PAIR, {"attributes": "{'shift': 0}"}),
    "hook-says-text": ("aclnnSigmoid", PAIR, {}),
    "cut": ("aclnnTanh", "((5,), (5,))", {}),
    "blind": ("aclnnTanh", "((3,), (3,))", {}),
    "product": (
        "aclnnMm",
        "((4, 64), (64, 8), (4, 8))",
        {"tensor_dtypes": "('fp16',)", "attributes": "{'cubeMathType': 0}"},
    ),
    "in-place": (
        "aclnnInplaceIndexCopy",
        "((9, 2), (4,), (4, 2))",
        {"tensor_dtypes": "('fp32', 'int64', 'fp32')", "attributes": "{'dim': 0}"},
    ),
    "lists": ("aclnnForeachSqrt", "([(2, 3), (4,)], [(2, 3), (4,)])", {"input_data_ranges": "((0, 9),)"}),
    "padded": (
        "aclnnAdd",
        "((3, 20), (3, 20), (3, 20))",
        {"scalar_dtypes": "fp32", "tensor_formats": "FRACTAL_NZ", "tensor_storage_shapes": "((2, 1, 16, 16),)"},
    ),
    "scalar": ("aclnnAdd", "((6,), (6,), (6,))", {"scalar_dtypes": "('float32',)"}),
    "output-left-out": (
        "aclnnRmsNorm",
        "((2, 8), (8,), (2, 8), (2, 1))",
        {"attributes": "{'epsilon': 1e-6}", "output_tensor_indexes": "(2,)"},
    ),
}


def write_rows(path, rows):
    records = [
        {"testcase_name": name, "api_name": op, "tensor_view_shapes": shapes, "tensor_dtypes": "('float32',)", **more}
        for name, (op, shapes, more) in rows.items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for record in records for column in record)))
        writer.writeheader()
        writer.writerows(records)
    return path


def write_suite(folder):
    assets = folder / "op/tests/assets"
    assets.mkdir(parents=True)
    (assets / "spec.py").write_text(SPEC)
    (assets / "functions.py").write_text(FUNCTIONS)
    (assets / "helper.py").write_text(
        "import numpy\ndef silu(x):\n    x = x.astype('f8')\n    return x / (1 + numpy.exp(-x))\n"
    )
    return write_rows(folder / "op/tests/st/arch35/ttk_cases.csv", ROWS)


def run(path, names=None, **options):
    settings = Settings(**{"root": path.parent, "simulate": True, "no_cache": True, **options})
    with open_worker(settings) as worker:
        cases = [case for case in load_cases(path, selection_for(settings)) if names is None or case.name in names]
        return {case.name: worker.run(case, case.name, path.name) for case in cases}


@pytest.fixture(scope="module")
def suite(tmp_path_factory, without_contracts):
    return write_suite(tmp_path_factory.mktemp("suite"))


@pytest.fixture(scope="module")
def healthy(suite):
    return run(suite, ROWS.keys() - {"hangs"})


@pytest.mark.parametrize(
    "name",
    [
        *("by-contract", "views-by-contract", "inputs-alone", "views", "large", "large-fp32", "only-wider"),
        *("cross-check", "own-tolerance", "hook-accepts", "cut", "product", "in-place", "lists", "scalar", "padded"),
        "outputs-stated",
    ],
)
def test_a_healthy_operator_passes(healthy, name):
    assert (healthy[name].verdict, healthy[name].findings) == ("pass", [])
    assert healthy[name].metrics.elements


@pytest.mark.parametrize(
    ("name", "verdict", "kind", "words"),
    [
        ("neither", "unjudged", "no_golden", "aclnnEmbedding has no contract"),
        ("invalid", "error", "case", "the call is invalid"),
        ("absent", "skip", "not_supported", "aclnnNoSuchThing"),
        ("other-chip", "skip", "not_supported", "its soc_series is Ascend950"),
        ("crashes", "error", "golden", "the plug-in process died of SIGABRT"),
        ("raises", "error", "golden", "the plug-in's golden raised KeyError: 'oops'\nin "),
        ("too-short", "error", "golden", "the shape [1, 5], and the output has [3, 5]"),
        ("needs-device", "skip", "not_supported", "torch_npu.npu_silu"),
        ("needs-package", "skip", "missing_package", "a_package_that_nobody_has"),
        ("hook-refuses", "fail", "values", "the plug-in's compare says: shifted"),
        ("hook-says-text", "error", "golden", '"pass" is True or False'),
        ("outputs-unsure", "error", "case", "Give the row output_tensor_indexes"),
        ("wild-index", "skip", "outside_contract", "promises nothing for this call, and aclrtSynchronizeStream"),
        ("blind", "skip", "not_exercised", "the same whatever the operator writes"),
        ("output-left-out", "skip", "not_exercised", "also wrote rstdOut"),
    ],
)
def test_what_is_no_pass_says_why(healthy, name, verdict, kind, words):
    result = healthy[name]
    assert (result.verdict, result.findings[0].kind) == (verdict, kind)
    assert words in result.findings[0].message


def test_a_pass_says_what_pre_compare_kept_from_the_comparison(healthy):
    assert "pre_compare keeps 2 of the 5 elements of the outputs" in [one.message for one in healthy["cut"].warnings]


def test_a_failure_says_that_the_contract_promises_no_values_for_its_call(healthy):
    result = healthy["beyond-contract"]
    assert result.verdict == "fail"
    assert any('the rule "contiguous output"' in warning.message for warning in result.warnings)


def test_the_input_plugin_serves_a_contracts_golden_too(healthy):
    assert not [warning for warning in healthy["inputs-alone"].warnings if warning.kind == "vacuous"]


def test_faults_fail_by_the_suites_standard_and_inputs_stay_as_they_were(suite, healthy):
    faults = ("silu-one-element", "rsqrt-unrefined")
    results = run(suite, ["large-fp32", "cross-check", "own-tolerance", "in-place"], sim_fault=faults)
    assert [result.verdict for result in results.values()] == ["fail", "fail", "pass", "pass"]
    assert "TTK's mix_tolerance" in results["large-fp32"].findings[0].message
    assert "TTK's cross_check" in results["cross-check"].findings[0].message
    assert all(result.digests.inputs == healthy[name].digests.inputs for name, result in results.items())


def test_the_command_line_outranks_the_plugin_and_a_hang_costs_one_case(suite, healthy):
    names = ["hangs", "own-tolerance", "hook-accepts", "in-place"]
    results = run(suite, names, sim_fault=("rsqrt-unrefined",), standard="opconform", seed=1, timeout=4)
    assert [result.verdict for result in results.values()] == ["error", "fail", "fail", "pass"]
    assert results["hangs"].findings[0].pattern == "executor_hung"
    assert results["in-place"].digests.inputs != healthy["in-place"].digests.inputs


def test_what_a_plugin_imports_is_part_of_the_runs_identity(tmp_path):
    path = write_suite(tmp_path)

    def identity():
        return Code(()).of_case_file(path, "cases", load_cases(path, Selection()))["ttk-plugins:cases"]

    before = identity()
    (tmp_path / "op/tests/assets/helper.py").write_text("def silu(x):\n    return x\n")
    assert identity() != before


def test_check_gives_goldens_with_no_install(tmp_path, opconform):
    """The three operators have their prototypes from a header, a page and the golden's signature."""
    cells = {"attributes": "{'factor': 2}"}
    rows = {name: (f"aclnn{name}", PAIR, cells) for name in ("InHeader", "OnPage", "Nowhere", "Broken")}
    write_rows(tmp_path / "op/tests/st/cases.csv", rows)
    parameters = "const aclTensor* x, aclTensor* out, float factor, uint64_t* size, aclOpExecutor** executor"
    declaration = f"aclnnStatus aclnn{{}}GetWorkspaceSize({parameters});"
    files = {
        "op_api/aclnn_op.h": declaration.format("InHeader"),
        "docs/aclnnOnPage.md": f"# It's /* a page\n```Cpp\n{declaration.format('OnPage')}\n```\n",
        "tests/assets/golden.py": (
            '__golden__ = {"aclnn": {"aclnnInHeader": "by_place", "aclnnOnPage": "by_place",'
            ' "aclnnNowhere": "named"}}\n'
            "def by_place(a, b, c):\n    return a * float(c)\n"
            "def named(x, factor):\n    return x * factor\n"
        ),
        "tests/assets/broken.py": '__spec__ = {"aclnnBroken": "Spec"}\nclass Spec(:\n',
        "tests/st/kernel.csv": "testcase_name,op_name,input_dtypes\none,op,float32\n",
        "tests/st/report.csv": "id,verdict\none,pass\n",
    }
    for name, text in files.items():
        (tmp_path / "op" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "op" / name).write_text(text)
    outcome = opconform("check", "op")
    verdicts = {name.removeprefix("cases/"): result["verdict"] for name, result in outcome.results.items()}
    assert verdicts == {"InHeader": "pass", "OnPage": "pass", "Nowhere": "pass", "Broken": "error"}
    assert "broken.py cannot be loaded" in outcome.results["cases/Broken"]["findings"][0]["message"]
    assert "kernel mode" in outcome.output and "report.csv" not in outcome.output
