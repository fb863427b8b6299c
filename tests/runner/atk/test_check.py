"""Goldens alone, and executors that misbehave."""

import importlib.util
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from atk_suites import attr, case, golden, outcome, run_suite, tensor, write_suite

from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with open_worker(Settings(tmp_path_factory.mktemp("root"), backend="none", max_case_bytes=1 << 20)) as opened:
        yield opened


def own(*names):
    return [case("Demo", [tensor()], api_type=name, default_seed=1) for name in names]


def test_built_in_executors_agree_with_one_that_spells_it_out(worker, tmp_path):
    x, same = tensor("", values=[-2]), {"default_seed": 1}
    cases = [
        case("Demo", [x], api_type="spelt", **same),
        case("Demo", [x, attr("format", "non_param", "NCHW"), attr("min", "int", 1)], "torch.clamp", **same),
        case("Demo", [x], "torch.nn.Hardtanh", api_type="method", method_inputs=[attr("", "int", n) for n in (1, 2)]),
        case("Demo", [attr("", "int", 0)], "pow", api_type="tensor", tensor_input=x),
        case("Demo", [x, attr("", "int", 1)], "torch.Tensor.fill_", outputs=0),
        case("Demo", [x, tensor("out")], "torch.sign", outputs="out"),
        case("Demo", [tensor("", values=[1], backward=True)], "torch.abs", backward=True),
    ]
    results = run_suite(worker, write_suite(tmp_path, cases, golden("spelt", "return torch.ones(4, 8).numpy()")))
    assert set(map(outcome, results)) == {("pass",)}
    digests = [result.digests.golden for result in results]
    assert len(set(digests[:5])) == 1 and len(set(digests)) == 3


def test_an_executor_that_breaks_costs_only_its_own_case(worker, tmp_path):
    bodies = {
        "raises": "return 1 / 0",
        "exits": "raise SystemExit(3)",
        "crashes": "ctypes.string_at(0)",
        "nothing": "print('noise')",
        "lacks": "import no_such_package.part",
        "hides": "return guarded.f(x)",
        "on_npu": "return x.npu()",
        "greedy": "return torch.ones(1 << 45)",
        "large": "return torch.ones(1 << 19)",
        "fine": "return x",
    }
    code = "import torch_npu\ntorch.npu.set_compile_mode(jit_compile=False)\n"
    code += "try:\n    import no_such_package as guarded\nexcept ImportError:\n    pass\n"
    code += "".join(golden(*item) for item in bodies.items())
    results = dict(
        zip([*bodies, "absent"], run_suite(worker, write_suite(tmp_path, own(*bodies, "absent"), code)), strict=True)
    )
    assert {name: outcome(result) for name, result in results.items()} == {
        **dict.fromkeys(("raises", "exits", "crashes", "nothing"), ("error", "golden")),
        **dict.fromkeys(("lacks", "hides"), ("skip", "missing_package")),
        "on_npu": ("skip", "not_supported"),
        "greedy": ("skip", "out_of_memory"),
        "large": ("skip", "too_large"),
        "fine": ("pass",),
        "absent": ("error", "case"),
    }
    assert "executor_aclnnDemo.py, line" in results["raises"].findings[0].message
    assert "SIGSEGV" in results["crashes"].findings[0].message
    assert "no_such_package," in results["lacks"].findings[0].message


def test_one_that_hangs_is_stopped(worker, tmp_path, monkeypatch):
    code = golden("hangs", "import time; time.sleep(600)") + golden("fine", "return x")
    path = write_suite(tmp_path, own("hangs", "fine"), code)
    with monkeypatch.context() as patch:
        patch.setattr("opconform.runner.pipeline.by_executor._EXECUTOR_SECONDS", 0.2)
        assert "did not end within 0.2 s" in run_suite(worker, path)[0].findings[0].message
    assert outcome(run_suite(worker, write_suite(tmp_path, own("fine")))[0]) == ("pass",)


def test_files_do_not_reach_each_other(worker, tmp_path):
    digests = []
    for folder, value, spoil in (("a", 1, ""), ("b", 2, "torch.set_default_dtype(torch.float64)\n"), ("c", 1, "")):
        code = f"import helper\n{spoil}" + golden("same", "return torch.ones(3) * helper.VALUE")
        path = write_suite(tmp_path / folder, own("same"), code)
        (path.parent / "helper.py").write_text(f"VALUE = {value}")
        digests.append(run_suite(worker, path)[0].digests.golden)
    assert digests[0] == digests[2] != digests[1] and all(digests)
    assert "atk" not in sys.modules and importlib.util.find_spec("atk") is None
    assert not list(tmp_path.rglob("__pycache__"))


def test_a_module_that_cannot_load_settles_its_file(worker, tmp_path):
    for code, expected in (("import tensorflou\n", ("skip", "missing_package")), ("def (\n", ("error", "golden"))):
        path = write_suite(tmp_path / expected[0], own("g", "g"), code + golden("g", "return x"))
        assert list(map(outcome, run_suite(worker, path))) == [expected] * 2


def test_size_is_checked_before_anything_is_built(worker, tmp_path):
    path = write_suite(tmp_path, [case("Demo", [tensor(shape=[1 << 20, 1 << 20])])])
    assert outcome(run_suite(worker, path)[0]) == ("skip", "too_large")


def _is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_the_command_finds_suites_and_leaves_no_process_behind(tmp_path):
    write_suite(tmp_path / "suites/a", own("function"))
    (tmp_path / "suites/a/config.json").write_text('{"op_list": []}')
    lines = (
        "import os, pathlib, subprocess",
        "child = subprocess.Popen(['sleep', '600'])",
        "pathlib.Path('part').write_text(f'{os.getppid()} {os.getpid()} {child.pid}'); os.rename('part', 'pids')",
        "child.wait()",
    )
    write_suite(tmp_path / "suites/b", own("hangs"), golden("hangs", *lines))
    with subprocess.Popen([sys.executable, "-m", "opconform", "check", "suites", "--out=run"], cwd=tmp_path) as run:
        while not (tmp_path / "pids").exists():
            assert run.poll() is None
            time.sleep(0.05)
        os.kill(run.pid, signal.SIGKILL)
    deadline = time.monotonic() + 30
    while any(map(_is_running, (tmp_path / "pids").read_text().split())):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    first = (tmp_path / "run/results.jsonl").read_text()
    assert '"id":"a/atk_aclnnDemo/0"' in first and '"verdict":"pass"' in first
