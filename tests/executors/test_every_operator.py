"""Whatever the registry holds is run here, so a new operator needs no test of its own to be covered."""

import importlib.util

import pytest

from opconform import simulator
from opconform.executors.contract.expectation import expect
from opconform.executors.contract.mistakes import inside
from opconform.executors.contract.reference import Reference
from opconform.executors.contract.registry import entries
from opconform.executors.contract.trials import try_out
from opconform.golden.targets import Target
from opconform.reports.counts import basis_of
from opconform.runner.device.arena import Arena
from opconform.runner.staging import Staged
from opconform.simulator.faults.model import CORE

OPERATORS = {name: entry.op for name, entry in entries().items() if entry.shipped}
ON_A2 = [name for name, op in OPERATORS.items() if "A2" in op.products]
# The wheel calls a later version of these wherever the install has it.
SUPERSEDED = {"aclnnRotaryPositionEmbedding"}
CATALOGUE = simulator.catalogue()
# Saturation makes cases skip, and "coarser" earns a warning.
QUIRKS = tuple(name for name, fault in CATALOGUE.items() if fault.legal and name not in ("saturation", "coarser"))
TARGETS = [("A3", "8.5"), ("950", "8.5"), ("950", "9.0"), ("950", "9.1"), ("910", "9.0"), ("310P", "9.1")]
TARGETS += [("310B", "9.1"), ("Kirin", "9.0"), ("A2", "9.9")]


def run(worker, cases):
    return [worker.run(case, case_id, "") for case_id, case in cases.items()]


def troubles(results):
    return {result.id: result.findings for result in results if result.verdict not in ("pass", "skip")}


def is_in_an_unjudged_mode(result):
    """Each dtype has a case, even one that only such a mode takes."""
    return result.verdict == "unjudged" and "/derived/dtype/" in result.id and bool(OPERATORS[result.op].modes)


def is_due_values(case):
    step = case.steps(Target())[0]
    return expect(step.op, step.call, Target()).outcome == "values"


def one_of_each_dtype(cases):
    return {case_id: case for case_id, case in cases.items() if "/derived/dtype/" in case_id and is_due_values(case)}


def test_the_forms_and_functions_of_each_statement_are_sound():
    for name, op in OPERATORS.items():
        with inside(name):
            try_out(op)


@pytest.fixture(scope="module", params=["aclnn", "torch", "torch_npu"])
def backend(request, simulated):
    if request.param == "torch_npu" and importlib.util.find_spec("torch_npu") is None:
        pytest.skip("torch_npu is not installed")
    with simulated(backend=request.param) as worker:
        yield worker


@pytest.mark.parametrize("name", ON_A2)
def test_values_are_compared_and_hold(name, backend, shipped_cases):
    cases = shipped_cases(name)
    known_answers = {case_id: case for case_id, case in cases.items() if case.name.startswith("known-answer")}
    results = run(backend, known_answers | one_of_each_dtype(cases))
    assert known_answers
    assert not troubles(results)
    compared = {result.id for result in results if basis_of(result) in ("values", "vacuous")}
    if backend.settings.backend == "aclnn":
        assert {result.verdict for result in results} == {"pass"}
        assert compared > known_answers.keys()
    elif OPERATORS[name].torch_call is None or (name in SUPERSEDED and backend.settings.backend == "torch_npu"):
        assert {result.verdict for result in results} == {"skip"}
    elif backend.settings.backend == "torch_npu" or entries()[name].source.parent.name != "fused":
        # The fused operators are torch_npu's own, which plain torch may lack.
        assert compared & known_answers.keys() and len(compared) > 1, [result.findings for result in results]


@pytest.mark.parametrize("name", OPERATORS)
def test_the_leeway_can_be_computed_for_every_dtype(name, shipped_cases):
    """A run computes it only for values that differ."""
    arena = Arena()
    for case in one_of_each_dtype(shipped_cases(name)).values():
        step = case.steps(Target())[0]
        inexact = frozenset(slot[0] for slot, out in step.call.slots(step.op.written) if out.dtype.is_inexact)
        inputs = Staged(arena, step.op, step.call, "").inputs
        anywhere = Target(saturates=True, product_known=False)
        for _, piece in Reference(step.op, step.call, inputs, anywhere, inexact).pieces():
            assert {len(other) for other in (piece.unspecified(), *piece.alternatives())} == {len(piece.golden)}
    arena.close()


@pytest.fixture(scope="module")
def quirky(simulated):
    with simulated(sim_fault=QUIRKS) as worker:
        yield worker


@pytest.mark.parametrize("name", OPERATORS)
def test_the_written_cases_pass_with_every_quirk(name, quirky, shipped_cases):
    results = run(quirky, {key: case for key, case in shipped_cases(name).items() if "/derived/" not in key})
    assert not troubles(results)
    assert not [result.id for result in results if any(warning.kind == "precision" for warning in result.warnings)]


@pytest.mark.parametrize(("soc", "cann"), TARGETS)
def test_contracts_and_simulator_agree_on_other_targets(soc, cann, simulated, shipped_cases):
    """Each target gets the whole smoke tier of the core operators, and its own share of every other's."""
    share = slice(TARGETS.index((soc, cann)), None, len(TARGETS))
    cases = {}
    for name in OPERATORS:
        own = list(shipped_cases(name).items())
        cases.update(own if name in CORE else own[share])
    with simulated(sim_soc=soc, sim_cann=cann, sim_fault=QUIRKS) as worker:
        results = run(worker, cases)
    assert not troubles(result for result in results if not is_in_an_unjudged_mode(result))
    assert "values" in map(basis_of, results)


def test_saturation_mode_fails_no_case(simulated, shipped_cases):
    with simulated(sim_fault=("saturation",)) as worker:
        results = [result for name in CORE for result in run(worker, shipped_cases(name))]
    assert not troubles(results)
    assert {result.op for result in results if basis_of(result) == "values"} == set(CORE)


def test_every_operator_has_a_kernel_in_the_module_of_its_family():
    kernels = importlib.import_module("opconform.simulator.registry").load_all()
    for name in OPERATORS:
        source = entries()[name].source
        assert kernels[name].entry.module.partition(".")[0] in (source.stem, *source.parent.parts[-2:])
