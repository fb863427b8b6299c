"""The executors of one case file, in the process that has loaded them, and the golden that they last gave."""

import contextlib
import shutil
import sys
import warnings
from pathlib import Path
from typing import Any

from ...common.errors import UsageError
from ...common.files import import_file
from ...common.text import encodable
from ...golden.tensors import torch
from .comparator import objections
from .golden_side import Golden, Inputs, compute_golden
from .messages import COPIES_TO_RUN, Compare, Compute, Goldens, Load, Plan, RunOnNpu, Trouble, TroubleError
from .shim.api import ACCURACY_REGISTRY, TaskResult, task_result
from .shim.modules import provide
from .troubles import trouble_of
from .values import digest, hold, leaves, tensor_of

# A run at higher precision that is further than this from the plain one had other inputs, such as other random ones.
_SAME_COMPUTATION = 0.25
_AT_WORK = {
    Load: "loading the executor",
    Compute: "the golden",
    Compare: "the comparator",
    Plan: "the executor's aclnn side",
    RunOnNpu: "the executor's NPU side",
}


class Suite:
    def __init__(self, has_wheel: bool) -> None:
        warnings.simplefilter("ignore")
        provide(has_wheel)
        self._modules: tuple[Path, ...] = ()
        self._inputs: Inputs | None = None
        self._golden: Golden | None = None

    def load(self, modules: tuple[Path, ...]) -> bool:
        self._modules = modules
        for path in modules:
            is_taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
            # For good, since hooks import their neighbours as they run.
            sys.path.insert(0, str(path.parent))
            try:
                import_file(path, f"executor_{path.stem}" if is_taken else path.stem)
            except UsageError as error:
                raise TroubleError("case", str(error)) from None
        return True

    def compute(self, request: Compute) -> Goldens:
        case, TaskResult.scratch = request.case, request.scratch
        shutil.rmtree(request.scratch, ignore_errors=True)
        inputs = self._inputs = Inputs(case, request.seed)
        answer = Goldens(inputs.digest, description=inputs.description)
        try:
            golden = compute_golden(inputs, last=request.digests_only)
        except Exception as error:
            if case.expected_error is None or self.trouble(error, request).kind != "golden":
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
        answer.results = [hold(result) for result in _compared(golden, request.with_gradients)]
        if request.with_gradients:
            answer.gradients, answer.differentiable = list(golden.gradients), golden.differentiable
        if request.wants_benchmark and not answer.has_comparator:
            _add_wider(answer, inputs, golden, request.with_gradients)
        return answer

    def compare(self, request: Compare) -> list[str | None]:
        assert self._inputs is not None and self._golden is not None
        case, goldens = self._inputs.case, _compared(self._golden, request.with_gradients)
        results = [tensor_of(held.bits, held.dtype, held.shape) for held in request.results]
        gradients = len(self._golden.gradients) if request.with_gradients else 0
        return objections(case.accuracy.name, task_result(case, "npu"), results, goldens, gradients)

    def hand_over(self) -> tuple[Inputs, Golden | None]:
        """Of the last case, which is then forgotten."""
        inputs, golden = self._inputs, self._golden
        self.forget()
        assert inputs is not None
        return inputs, golden

    def forget(self) -> None:
        self._inputs = self._golden = None

    def trouble(self, error: BaseException, request: Any) -> Trouble:
        return trouble_of(error, _AT_WORK[type(request)], self._modules)


def _compared(golden: Golden, with_gradients: bool) -> list[torch.Tensor]:
    return list(leaves([golden.results, golden.gradients if with_gradients else None]))


def _check_size(request: Compute, golden: Golden, result_bytes: int) -> None:
    total = request.case.input_bytes
    if not golden.in_place:
        total += result_bytes
    if request.max_bytes is not None and total > request.max_bytes:
        size = f"{total:,} bytes of inputs and outputs"
        raise TroubleError("too_large", f"its size, {size}, is over --max-case-bytes {request.max_bytes:,}")
    if not request.digests_only and result_bytes * COPIES_TO_RUN > request.free_memory:
        raise TroubleError("too_large", f"its outputs, of {result_bytes:,} bytes, need more memory than is free")


def _add_wider(answer: Goldens, inputs: Inputs, plain: Golden, with_gradients: bool) -> None:
    results = _compared(plain, with_gradients)
    # An executor need not be able to work at higher precision.
    with contextlib.suppress(Exception):
        wider = _compared(compute_golden(inputs, benchmark=True), with_gradients)
        if [result.shape for result in wider] == [result.shape for result in results]:
            answer.wider = [hold(result) for result in wider]
            answer.wider_agrees = all(map(_agree, wider, results))


def _agree(wide: torch.Tensor, plain: torch.Tensor) -> bool:
    if not plain.is_floating_point():
        return True
    wide, plain = wide.detach().double(), plain.detach().double()
    finite = wide.isfinite() & plain.isfinite()
    return bool((wide - plain)[finite].norm() <= _SAME_COMPUTATION * wide[finite].norm() + 1e-6)
