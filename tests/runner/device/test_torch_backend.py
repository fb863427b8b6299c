"""The torch back end, and the choice of a back end on machines that lack something."""

import importlib.util

import pytest
import torch

from opconform.cases.discovery import SHIPPED
from opconform.runner.device.protocol import NodeError
from opconform.runner.node.choose import choose_node
from opconform.runner.options import Settings


@pytest.fixture(scope="module")
def cpu(open_bench):
    with open_bench("torch", routes=True) as bench:
        yield bench


@pytest.mark.parametrize("op", ["aclnnConstantPadNd", "aclnnInplaceClampMaxTensor", "aclnnForeachAddScalarList"])
def test_the_goldens_agree_with_torchs_own_kernels(cpu, op):
    results = cpu.run_file(SHIPPED / f"{op}.json", tier="smoke")
    assert {result.verdict for result in results} == {"pass", "skip"}
    assert {result.status for result in results} == {None}


def test_the_run_is_labelled(cpu):
    info = cpu.worker.info
    assert (info.backend, info.device, info.simulated, info.soc, info.cann) == ("torch", "cpu", False, None, None)
    assert "says nothing about CANN" in info.notes[0]


def test_what_torch_does_not_take_is_skipped(cpu):
    result = cpu.run("aclnnInplaceFillScalar", {"selfRef": {"dtype": "int8", "shape": [3]}, "value": 300})
    assert (result.verdict, result.findings[0].kind) == ("skip", "not_supported")
    assert "overflow" in result.findings[0].message


def test_the_checks_that_ran_are_recorded(cpu):
    given, own = cpu.route("honest"), cpu.route("own_output")
    assert (given.verdict, own.verdict) == ("pass", "pass")
    assert set(given.checks) - set(own.checks) == {"out_of_bounds", "never_written"}
    assert cpu.route("input_changed").verdict == "fail"


def test_an_executors_mistake_is_an_error(cpu):
    result = cpu.route("too_many_results")
    assert result.verdict == "error"
    assert "must return None, or a result for out" in result.findings[0].message


BROKEN_KERNELS = """
import torch
import opconform

stock = torch.Tensor.fill_
WAYS = {1: "1 // 0", 2: "self.view(-1, 7)", 3: "fail(RuntimeError('no cores'))", 4: "fail(NotImplementedError())"}
WAYS |= {5: "fail(ValueError('five elements are not supported'))", 6: "fail(KeyError()) if next(TURNS) else 0"}
TURNS = iter([False, True])

def fail(error):
    raise error

def fill_(self, value):
    eval(WAYS.get(self.numel(), "0"))
    return stock(self, value)

torch.Tensor.fill_ = fill_
"""


def test_a_kernel_that_raises_fails_unless_torch_does_not_support_the_call(run_cases, case_file, tmp_path, monkeypatch):
    (tmp_path / "kernels.py").write_text(BROKEN_KERNELS)
    # The worker loads the file too, and this puts the method back afterwards.
    monkeypatch.setattr(torch.Tensor, "fill_", torch.Tensor.fill_)
    calls = {f"n{n}": {"selfRef": {"dtype": "float32", "shape": [n]}, "value": 3} for n in range(1, 8)}
    calls["overflow"] = {"selfRef": {"dtype": "int8", "shape": [9]}, "value": 300}
    file = case_file("aclnnInplaceFillScalar", [{"id": name, "args": args} for name, args in calls.items()])
    results = run_cases(file, backend="torch", plugin=(str(tmp_path / "kernels.py"),))
    verdicts = [result.verdict for result in results.values()]
    assert verdicts == ["fail", "fail", "fail", "skip", "skip", "fail", "pass", "skip"]
    assert "ZeroDivisionError" in results["n1"].findings[0].message


def test_an_executors_own_kernel_may_raise_and_its_slip_is_an_error(cpu):
    assert [cpu.route(name).verdict for name in ("kernel_raises", "slip")] == ["fail", "error"]


def test_a_device_that_torch_lacks_is_a_node_error(open_bench):
    with (
        pytest.raises(NodeError, match=r"--device cuda:99: torch .* cannot use it"),
        open_bench("torch", device="cuda:99"),
    ):
        pass


def test_without_the_wheel_the_error_says_what_to_install(monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name, *a: None if name == "torch_npu" else find_spec(name, *a)
    )
    with pytest.raises(NodeError, match=r'pip install "torch_npu==\d'):
        choose_node(Settings(backend="torch_npu", simulate=True))


def test_the_command_runs_the_wheel_where_plain_import_torch_fails(opconform):
    """The fixture takes TORCH_DEVICE_BACKEND_AUTOLOAD out of the environment."""
    done = opconform("run", "--backend=torch_npu", "--op=aclnnInplaceFillScalar", "--tier=smoke", "-k", "known-answer")
    if importlib.util.find_spec("torch_npu") is None:
        assert (done.code, "pip install" in done.output) == (4, True)
    else:
        assert (done.code, done.info["backend"]) == (0, "torch_npu"), done.output
        assert [result["verdict"] for result in done.results.values()] == ["pass"]
