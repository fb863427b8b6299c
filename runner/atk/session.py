"""The executor process: it loads the executors of one case file, and serves its cases."""

import ast
import contextlib
import importlib.util
import os
import resource
import sys
import traceback
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ...golden.tensors import torch
from .aclnn_side import AclnnSide
from .golden_side import Golden, Inputs, compute_golden
from .messages import COPIES_TO_RUN, Compute, Goldens, Launched, Load, Plan, Planned, Trouble, TroubleError
from .shim.api import ACCURACY_REGISTRY
from .shim.modules import provide
from .shim.npu import needs_npu
from .values import digest, hold, leaves

_MESSAGE_KEPT = 1000
# A run at higher precision that is further than this from the plain one had other inputs, such as other random ones.
_SAME_COMPUTATION = 0.25


class _Abandoned(BaseException):
    """The worker has no results for the executor, and has gone on to this request."""


class Session:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._modules: tuple[Path, ...] = ()
        self._inputs: Inputs | None = None
        self._golden: Golden | None = None

    def serve(self) -> None:
        request, own = self._connection.recv(), os.getpid()
        while True:
            try:
                answer = self._answer(request)
            except _Abandoned as abandoned:
                request = abandoned.args[0]
                continue
            except BaseException as error:
                answer = self._trouble(error, request)
            if os.getpid() != own:
                os._exit(0)
            self._connection.send(answer)
            del answer
            request = self._connection.recv()

    def _answer(self, request: Load | Compute | Plan) -> Any:
        if isinstance(request, Load):
            return self._load(request.modules)
        if isinstance(request, Compute):
            self._inputs = self._golden = None
            with _memory_limit(request.free_memory):
                return self._compute(request)
        inputs, golden, self._inputs, self._golden = self._inputs, self._golden, None, None
        assert inputs is not None
        return AclnnSide(inputs, golden, request.prototype, self._exchange).run()

    def _load(self, modules: tuple[Path, ...]) -> bool:
        self._modules = modules
        warnings.simplefilter("ignore")
        provide()
        for path in modules:
            taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
            spec = importlib.util.spec_from_file_location(f"executor_{path.stem}" if taken else path.stem, path)
            if spec is None or spec.loader is None:
                raise TroubleError("case", f"{path}: an executor must be a .py file")
            sys.path.insert(0, str(path.parent))
            sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[spec.name])
        return True

    def _compute(self, request: Compute) -> Goldens:
        case = request.case
        inputs = self._inputs = Inputs(case, request.seed)
        answer = Goldens(inputs.digest, description=inputs.description)
        try:
            golden = self._golden = compute_golden(inputs, last=request.digests_only)
        except Exception as error:
            if case.expected_error is None or self._trouble(error, request).kind != "golden":
                raise
            answer.error = f"{type(error).__name__}: {error}"
            return answer
        results = list(leaves(golden.results))
        if not results:
            raise TroubleError("golden", f'the executor "{case.api_type}" returned no tensor')
        answer.nbytes = sum(result.numel() * result.element_size() for result in results)
        total = case.input_bytes + answer.nbytes * (not golden.in_place)
        if request.max_bytes is not None and total > request.max_bytes:
            size = f"{total:,} bytes of inputs and outputs"
            raise TroubleError("too_large", f"its size, {size}, is over --max-case-bytes {request.max_bytes:,}")
        answer.digest = digest([results, golden.gradients])
        answer.has_comparator = case.accuracy.name in ACCURACY_REGISTRY
        if request.digests_only:
            self._inputs = self._golden = None
            return answer
        if answer.nbytes * COPIES_TO_RUN > request.free_memory:
            raise TroubleError("too_large", f"its outputs, of {answer.nbytes:,} bytes, need more memory than is free")
        answer.results = [hold(result) for result in results]
        if case.backward:
            answer.notes.append("only the forward results were compared, since an aclnn operator has no backward pass")
        if request.wants_benchmark and not answer.has_comparator:
            # An executor need not be able to work at higher precision.
            with contextlib.suppress(Exception):
                wider = list(leaves(compute_golden(inputs, benchmark=True).results))
                if [result.shape for result in wider] == [result.shape for result in results]:
                    answer.wider, answer.wider_agrees = list(map(hold, wider)), all(map(_agree, wider, results))
        return answer

    def _exchange(self, planned: Planned) -> Launched:
        self._connection.send(planned)
        request = self._connection.recv()
        if not isinstance(request, Launched):
            raise _Abandoned(request)
        return request

    def _trouble(self, error: BaseException, request: Any) -> Trouble:
        if isinstance(error, TroubleError):
            return error.trouble
        text = str(error).strip()[:_MESSAGE_KEPT].encode(errors="replace").decode()
        if package := self._missing_package(error):
            return Trouble("missing_package", f"the executor needs the package {package}, which is not installed")
        if isinstance(error, MemoryError) or "DefaultCPUAllocator" in text or "std::bad_alloc" in text:
            return Trouble("out_of_memory", "the host has too little free memory for the executor")
        if "device type at start of device string: npu" in text:
            return needs_npu("tensors on the npu device").trouble
        own = {str(path) for path in self._modules}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in own]
        where = f"\nin {frames[-1].filename}, line {frames[-1].lineno}: {frames[-1].line}" if frames else ""
        who = {Load: "loading the executor", Compute: "the golden"}.get(type(request), "the executor's aclnn side")
        return Trouble("golden", f"{who} raised {type(error).__name__}: {text}{where}")

    def _missing_package(self, error: BaseException) -> str | None:
        if isinstance(error, ModuleNotFoundError) and error.name:
            package = error.name.partition(".")[0]
            return error.name if package in sys.modules else package
        if not isinstance(error, NameError):
            return None
        # Some executors catch the failure of an import, and then use the name all the same.
        for node in (node for path in self._modules for node in ast.walk(ast.parse(path.read_bytes()))):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                package = (getattr(node, "module", None) or alias.name).partition(".")[0]
                is_meant = error.name == (alias.asname or alias.name.partition(".")[0])
                if is_meant and package not in sys.modules and importlib.util.find_spec(package) is None:
                    return package
        return None


def _agree(wide: torch.Tensor, plain: torch.Tensor) -> bool:
    if not plain.is_floating_point():
        return True
    wide, plain = wide.detach().double(), plain.detach().double()
    finite = wide.isfinite() & plain.isfinite()
    return bool((wide - plain)[finite].norm() <= _SAME_COMPUTATION * wide[finite].norm() + 1e-6)


@contextlib.contextmanager
def _memory_limit(free: int) -> Iterator[None]:
    """No case file says how large a result is, so an allocation beyond the free memory is made to fail."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    with contextlib.suppress(OSError, ValueError):
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used + free, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
