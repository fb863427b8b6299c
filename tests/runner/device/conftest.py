"""Starting torch_npu takes seconds, so the tests of a module share a device process."""

import contextlib
import importlib.util
import json
import runpy
from pathlib import Path

import pytest

from opconform.cases.loader import load_cases
from opconform.executors.contract import registry
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker

ROUTES = Path(__file__).with_name("routes.py")


class Bench:
    def __init__(self, worker, folder):
        self.worker, self._folder = worker, folder
        self._lengths = runpy.run_path(str(ROUTES))["LENGTHS"]

    def run(self, op, args, status=None):
        case = {"id": "case", "args": args} | ({} if status is None else {"expect": {"status": status}})
        return self.run_case(op, case)

    def run_case(self, op, case):
        path = self._folder / "case.json"
        path.write_text(json.dumps({"format": 1, "op": op, "cases": [case]}))
        (result,) = self.run_file(path)
        return result

    def run_file(self, path, **selection):
        cases = load_cases(path, Settings(**selection).selection())
        return [self.worker.run(case, case.name, path.name) for case in cases]

    def route(self, name, dtype="float32", status=None, **more):
        tensor = {"dtype": dtype, "shape": [self._lengths[name]]}
        return self.run("aclnnClampMaxTensor", {"self": tensor, "max": tensor, **more}, status)


@pytest.fixture(scope="session")
def open_bench(tmp_path_factory):
    @contextlib.contextmanager
    def opened(backend, env=(), routes=False, **options):
        if backend == "torch_npu" and importlib.util.find_spec("torch_npu") is None:
            pytest.skip("torch_npu is not installed")
        folder = tmp_path_factory.mktemp("bench")
        plugin = (str(ROUTES),) if routes else ()
        settings = Settings(root=folder, backend=backend, simulate=True, no_cache=True, plugin=plugin, **options)
        with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
            patch.setattr(registry, "_entries", registry.entries())
            with pytest.MonkeyPatch.context() as variables:
                for name, value in dict(env).items():
                    variables.setenv(name, str(value))
                worker = stack.enter_context(open_worker(settings))
            yield Bench(worker, folder)

    return opened
