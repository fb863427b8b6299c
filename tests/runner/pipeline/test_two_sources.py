"""A call gets one verdict, whether its contract or an ATK executor gives the golden."""

import itertools
from dataclasses import replace

import pytest
from atk_suites import case, golden, outcome, run_suite, tensor, write_suite
from hypothesis import example, given, settings
from hypothesis import strategies as st
from two_sources import OPERATORS, atk_case, write_for

from opconform.cases.loader import load_cases
from opconform.cases.model import Step
from opconform.executors.contract.registry import find_operator
from opconform.runner.options import Settings
from opconform.runner.pipeline.trial import Job
from opconform.runner.pipeline.worker import open_worker

FAULTS = ("exp-high", "tail-unwritten", "replication-row-pitch", "sigmoid-tail-zero", "softmax-no-maximum")
FOLDERS = itertools.count()


@pytest.fixture(scope="module", params=[(), FAULTS], ids=["healthy", "faulty"])
def worker(request, tmp_path_factory):
    options = Settings(tmp_path_factory.mktemp("two"), simulate=True, no_cache=True, sim_fault=request.param)
    with open_worker(options) as opened, pytest.MonkeyPatch.context() as patch:
        # These faults leave nothing behind, so no failure needs a fresh process.
        patch.setattr(opened.cards, "stop", lambda: None)
        yield opened


def new_folder(worker):
    return worker.settings.root / str(next(FOLDERS))


def by_both(worker, written, standard):
    """The two sources draw their inputs differently, so the contract is given the very call that the executor made."""
    chosen = replace(worker.settings, standard=standard)
    (case,) = load_cases(write_for("executor", new_folder(worker), [written]), chosen.selection())
    by_executor, trial = worker.run_job(Job(case, "id", "file", chosen))
    op = find_operator(case.op)
    step = Step(
        op, op.call(dict(zip(op.parameters, trial.plan.call.args.values(), strict=True))), None, {}, case.atk.accuracy
    )
    by_contract, _ = worker.run_job(Job(replace(case, atk=None, steps=lambda target: [step]), "id", "file", chosen))
    return by_contract, by_executor


@given(
    op=st.sampled_from(sorted(OPERATORS)),
    dtype=st.sampled_from(["fp32", "fp16", "bf16"]),
    shape=st.lists(st.integers(1, 70), min_size=2, max_size=2),
    values=st.sampled_from([(-1e-5, 1e-5), (-1, 1), (1, 5), (-12, -3), (90, 110), (-1e-38, 1e-38)]),
    acc=st.sampled_from(["default", "single_bm", {"single_bm": {"type": "high_precision"}}, "unheard_of"]),
    standard=st.sampled_from([None, "opconform", "mixed"]),
)
@example(op="Tanh", dtype="fp32", shape=[8, 8], values=(-1e-5, 1e-5), acc="default", standard="opconform")
@settings(max_examples=60)
def test_both_sources_give_one_verdict(worker, op, dtype, shape, values, acc, standard):
    by_contract, by_executor = by_both(worker, atk_case(op, dtype, shape, values, acc), standard)
    assert outcome(by_executor) == outcome(by_contract)
    assert by_contract.verdict == "pass" or worker.settings.sim_fault or standard is None


def test_the_contracts_leeway_does_not_overrule_an_executor_that_disagrees(worker):
    path = write_suite(
        new_folder(worker), [case("Tanh", [tensor()], api_type="off")], golden("off", "return x.tanh() + 1")
    )
    assert list(map(outcome, run_suite(worker, path))) == [("fail", "values")]


@pytest.mark.parametrize("result", ["torch.empty(0)", "x.tanh().flatten()", "x.tanh()[:1]"])
def test_an_odd_golden_that_makes_the_call_invalid_is_an_error(worker, result):
    path = write_suite(
        new_folder(worker), [case("Tanh", [tensor()], api_type="odd")], golden("odd", f"return {result}")
    )
    assert list(map(outcome, run_suite(worker, path))) == [("error", "case")]


FLIPPED = """
@register("flipped")
class Golden(BaseApi):
    def __call__(self, data, with_output=False):
        return torch.nn.functional.pad(data.kwargs["input"], (1, 2), mode="replicate").flip(0)

@register("aclnn_function")
class Caller(AclnnBaseApi):
    def after_call(self, packages):
        return [self.acl_tensor_to_torch(packages[0]).flip(0)]
"""


@pytest.mark.parametrize(
    ("faults", "kinds"),
    [
        (["tail-unwritten"], ["never_written"]),
        (["tail-unwritten", "replication-row-pitch"], ["never_written", "values"]),
    ],
)
def test_unwritten_elements_hide_no_wrong_ones_even_after_a_hook_has_moved_them(run_cases, tmp_path, faults, kinds):
    written = {**atk_case("ReplicationPad1d", "fp16", [9, 33], (1, 5)), "api_type": "flipped"}
    (result,) = run_cases(write_suite(tmp_path, [written], FLIPPED), sim_fault=tuple(faults)).values()
    assert outcome(result) == ("fail", *kinds)
