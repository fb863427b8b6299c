"""The executor process: it loads the executors of one case file, and serves its cases."""

import contextlib
import os
import resource
import sys
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ...common.errors import UsageError
from ...common.files import import_file
from ...common.text import encodable
from ...golden.tensors import torch
from .aclnn_side import AclnnSide
from .golden_side import Golden, Inputs, compute_golden
from .messages import COPIES_TO_RUN, Compute, Goldens, Launched, Load, Plan, Planned, Trouble, TroubleError
from .shim.api import ACCURACY_REGISTRY
from .shim.modules import provide
from .troubles import trouble_of
from .values import digest, hold, leaves

# A run at higher precision that is further than this from the plain one had other inputs, such as other random ones.
_SAME_COMPUTATION = 0.25
_AT_WORK = {Load: "loading the executor", Compute: "the golden", Plan: "the executor's aclnn side"}


class _Abandoned(BaseException):
    """The worker has no results for the executor, and has gone on to another request."""


class Session:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._modules: tuple[Path, ...] = ()
        self._inputs: Inputs | None = None
        self._golden: Golden | None = None
        # The request that came in place of a launch's results. It is kept here, since an executor may catch anything.
        self._next_request: Any = None

    def serve(self) -> None:
        own = os.getpid()
        while True:
            request = self._next_request or self._connection.recv()
            self._next_request = None
            try:
                answer = self._answer(request)
            except BaseException as error:
                answer = self._trouble(error, request)
            # An executor has forked, and this is its copy.
            if os.getpid() != own:
                os._exit(0)
            if self._next_request is None:
                self._connection.send(answer)
            del answer

    def _answer(self, request: Load | Compute | Plan) -> Any:
        if isinstance(request, Load):
            return self._load(request.modules)
        if isinstance(request, Compute):
            self._inputs = self._golden = None
            with memory_limit(request.free_memory):
                return self._compute(request)
        inputs, golden = self._inputs, self._golden
        self._inputs = self._golden = None
        assert inputs is not None
        return AclnnSide(inputs, golden, request.prototype, self._exchange).run()

    def _load(self, modules: tuple[Path, ...]) -> bool:
        self._modules = modules
        warnings.simplefilter("ignore")
        provide()
        for path in modules:
            is_taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
            # For good, since hooks import their neighbours as they run.
            sys.path.insert(0, str(path.parent))
            try:
                import_file(path, f"executor_{path.stem}" if is_taken else path.stem)
            except UsageError as error:
                raise TroubleError("case", str(error)) from None
        return True

    def _compute(self, request: Compute) -> Goldens:
        case = request.case
        inputs = self._inputs = Inputs(case, request.seed)
        answer = Goldens(inputs.digest, description=inputs.description)
        try:
            golden = compute_golden(inputs, last=request.digests_only)
        except Exception as error:
            if case.expected_error is None or self._trouble(error, request).kind != "golden":
                raise
            answer.error = encodable(f"{type(error).__name__}: {error}")
            return answer
        results = list(leaves(golden.results))
        if not results:
            raise TroubleError("golden", f'the executor "{case.api_type}" returned no tensor')
        answer.nbytes = sum(result.numel() * result.element_size() for result in results)
        _check_size(request, golden, answer.nbytes)
        answer.digest = digest([results, golden.gradients])
        answer.has_comparator = case.accuracy.name in ACCURACY_REGISTRY
        if request.digests_only:
            self._inputs = None
            return answer
        self._golden = golden
        answer.results = [hold(result) for result in results]
        if case.backward:
            answer.notes.append("only the forward results were compared, since an aclnn operator has no backward pass")
        if request.wants_benchmark and not answer.has_comparator:
            _add_wider(answer, inputs, results)
        return answer

    def _exchange(self, planned: Planned) -> Launched:
        self._connection.send(planned)
        request = self._connection.recv()
        if not isinstance(request, Launched):
            self._next_request = request
            raise _Abandoned
        return request

    def _trouble(self, error: BaseException, request: Any) -> Trouble:
        return trouble_of(error, _AT_WORK[type(request)], self._modules)


def _check_size(request: Compute, golden: Golden, result_bytes: int) -> None:
    total = request.case.input_bytes
    if not golden.in_place:
        total += result_bytes
    if request.max_bytes is not None and total > request.max_bytes:
        size = f"{total:,} bytes of inputs and outputs"
        raise TroubleError("too_large", f"its size, {size}, is over --max-case-bytes {request.max_bytes:,}")
    if not request.digests_only and result_bytes * COPIES_TO_RUN > request.free_memory:
        raise TroubleError("too_large", f"its outputs, of {result_bytes:,} bytes, need more memory than is free")


def _add_wider(answer: Goldens, inputs: Inputs, results: list[torch.Tensor]) -> None:
    # An executor need not be able to work at higher precision.
    with contextlib.suppress(Exception):
        wider = list(leaves(compute_golden(inputs, benchmark=True).results))
        if [result.shape for result in wider] == [result.shape for result in results]:
            answer.wider = [hold(result) for result in wider]
            answer.wider_agrees = all(map(_agree, wider, results))


def _agree(wide: torch.Tensor, plain: torch.Tensor) -> bool:
    if not plain.is_floating_point():
        return True
    wide, plain = wide.detach().double(), plain.detach().double()
    finite = wide.isfinite() & plain.isfinite()
    return bool((wide - plain)[finite].norm() <= _SAME_COMPUTATION * wide[finite].norm() + 1e-6)


@contextlib.contextmanager
def memory_limit(free: int) -> Iterator[None]:
    """No case file says how large a result is, so an allocation beyond the free memory is made to fail."""
    before = resource.getrlimit(resource.RLIMIT_DATA)
    with contextlib.suppress(OSError, ValueError):
        used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (used + free, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
