"""The operators that round, against the simulator's own kernels, faults and quirks."""

from pathlib import Path

import pytest

import opconform.cases
from opconform.simulator.faults.arithmetic import FAULTS

CASES = Path(opconform.cases.__file__).parent
OPS = sorted({op for fault in FAULTS for op in fault.ops})
# For each fault, the start of the names of some cases that show it.
WITNESSES = {
    "sum-tail-dropped": "long-sum",
    "mean-tail-dropped": "tail",
    "rms-norm-tail-dropped": "tail",
    "matmul-tail-dropped": "long-inner",
    "sigmoid-tail-zero": "tail",
    "cat-strides-ignored": "derived/layout",
    "add-int64-through-double": "int64-stays-exact",
    "mul-int32-through-float": "int32-stays-exact",
    "nonzero-low-half": "only-high-bits",
    "adds-alpha-ignored": "alpha",
    "cast-truncates": "ties",
    "cast-rounds-to-integer": "route/float16",
    "where-low-bit": "any-byte-is-true",
    "sqrt-negative-to-zero": "limits",
    "log-zero-finite": "limits",
    "sum-in-float16": "long-sum",
    "matmul-sum-in-float16": "long-inner",
    "matmul-always-hf32": "long-inner",
    "softmax-no-maximum": "far-from-zero",
    "layer-norm-one-pass": "large-mean",
    "layer-norm-unbiased": "derived/dtype",
    "rms-norm-epsilon-outside": "epsilon-matters",
    "gelu-erf-form": "where-the-forms-differ",
    "tanh-overflows": "far-out",
    "exp-high": "derived/dtype",
    "div-coarse-reciprocal": "derived/dtype",
}


def troubles(results):
    return {name: result.findings for name, result in results.items() if result.verdict not in ("pass", "skip")}


def is_written(case):
    return not case.name.startswith("derived/")


def test_every_operator_has_a_fault_and_every_fault_a_witness():
    assert len(OPS) == 20
    assert WITNESSES.keys() == {fault.name for fault in FAULTS if not fault.legal}


@pytest.mark.parametrize("op", OPS)
def test_the_written_cases_pass_even_with_every_quirk(op, run_cases):
    quirks = tuple(fault.name for fault in FAULTS if fault.legal)
    results = run_cases(CASES / f"{op}.json", is_written, sim_fault=quirks)
    assert not troubles(results)
    assert results["known-answer"].verdict == "pass"
    assert not [name for name, result in results.items() if any(w.kind == "precision" for w in result.warnings)]


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if not fault.legal], ids=lambda fault: fault.name)
def test_a_fault_is_caught(fault, run_cases):
    def shows(case):
        return case.name.startswith(WITNESSES[fault.name])

    results = run_cases(CASES / f"{fault.ops[0]}.json", shows, sim_fault=(fault.name,))
    assert {result.verdict for result in results.values()} - {"pass", "skip"} == {"fail"}


@pytest.mark.parametrize("soc", ["950", "310P"])
@pytest.mark.parametrize("op", ["aclnnAdds", "aclnnCast", "aclnnRmsNorm", "aclnnMatmul"])
def test_contracts_that_vary_by_product(op, soc, run_cases):
    results = run_cases(CASES / f"{op}.json", tier="smoke", sim_soc=soc, sim_cann="9.0")
    assert not troubles(results)
    assert sum(result.verdict == "pass" and result.expected == "values" for result in results.values()) > 20
