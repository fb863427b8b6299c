"""Runs a case's executor on the NPU, as ATK's npu back end does, with proof that an operator was launched."""

import re
import time
from collections.abc import Callable
from typing import NoReturn

from ...common.names import operator_key
from ..device import statuses
from ..device.protocol import POISON, Reply, Stop
from ..device.torch_ascend import TorchNpu
from ..device.torch_errors import (
    culprit_and_status,
    is_out_of_memory,
    npu_text,
    says_unsupported,
    stand_in_named,
    without_stamps,
)
from ..device.torch_watch import Seen, watching
from ..judge.survey import NEEDS_NONFINITE, is_nonfinite
from .golden_side import Golden, Inputs, call_executor, prepared_executor
from .messages import NO_NPU_SIDE, RanOnNpu, RunOnNpu, Trouble, TroubleError
from .provenance import Provenance
from .shim.api import InputDataset, OpsDataset, TaskResult, task_result
from .troubles import causes
from .values import hold, leaves, map_tensors, tensors_in

_COPY = "aclnnInplaceCopy"
# What executors do around their operator: they move and make tensors, and look at the results.
_HOUSEKEEPING = re.compile(
    r"aclnn(Inplace)?(Copy|Cast|Contiguous|NpuFormatCast|TransMatmulWeight"
    r"|Zero|One|FillScalar|FillTensor|Arange|Linspace|Normal|Uniform|Random|Randperm"
    r"|IsFinite|IsInf|All|Any|Equal)(V\d+)?"
)
_NOT_INSTALLED = re.compile(r"GetWorkspaceSize not in |undefined symbol: aclnn|module 'torch_npu' has no attribute")
_TAKEN_FOR_HOST_TENSORS = re.compile(r"device type tensor to numpy|to be on the same device")


class NpuSide:
    """`run` raises `Stop` or `TroubleError` unless there are results to compare."""

    def __init__(self, backend: TorchNpu, request: RunOnNpu, reply: Reply) -> None:
        self._backend, self._request, self._reply, self._case = backend, request, reply, request.case
        TaskResult.scratch = request.scratch
        self._inputs = Inputs(request.case, request.seed)
        self._seen = Seen()
        self.ran = RanOnNpu(self._inputs.digest, self._inputs.description)

    def run(self, word: Callable[[BaseException], Trouble]) -> None:
        self._reply.library = self._backend.library_of(self._case.op) if self._case.op else None
        for launch in range(2 if self._case.expected_error is None else 1):
            try:
                self._run_once(launch)
            except (Stop, TroubleError):
                raise
            except BaseException as error:
                self._explain(error, word(error))
            self._reply.launched += 1
        self._reply.status = 0

    def _run_once(self, launch: int) -> None:
        backend, case, data = self._backend, self._case, self._upload()
        executor = prepared_executor(case, data, task_result(case, "npu", card=backend.device.index))
        # The allocator would otherwise hand out blocks that still hold the right answer.
        backend.poison_free_blocks(self._request.result_sizes, POISON[launch])
        backend.forget_errors()
        provenance = Provenance(tensors_in(vars(data)))
        try:
            with watching() as self._seen, provenance:
                started = time.perf_counter()
                computed = call_executor(executor, self._inputs, data, on_npu=True)
                backend.npu.synchronize()
                self._reply.launch_seconds = time.perf_counter() - started
        finally:
            self._reply.functions = list(dict.fromkeys([*self._reply.functions, *self._seen.functions]))
        self._check_launches()
        self._check_provenance(computed, provenance)
        tensors = leaves([computed.results, computed.gradients])
        self.ran.runs.append([hold(tensor.detach().to("cpu", copy=True)) for tensor in tensors])
        self.ran.gradients, self.ran.differentiable = list(computed.gradients), computed.differentiable

    def _upload(self) -> InputDataset:
        on_host, device = vars(self._inputs.fresh()), self._backend.device
        if self._request.saturates and any(is_nonfinite(one.dtype, one.bits) for one in map(hold, tensors_in(on_host))):
            raise TroubleError("not_supported", NEEDS_NONFINITE)
        npu = self._backend.npu
        npu.set_device(device)  # an executor may have chosen another
        npu.manual_seed(OpsDataset.case_seed % 2**63)
        return InputDataset(**map_tensors(on_host, lambda tensor: tensor.to(device)))

    @property
    def _lacks_operator(self) -> bool:
        return bool(self._case.op) and self._reply.library is None

    def _is_under_test(self, function: str) -> bool:
        if self._case.op:
            return operator_key(function) == operator_key(self._case.op)
        if self._case.has_built_in_golden and not self._case.modules:
            return function != _COPY  # nothing is called but the function that the case names
        return not _HOUSEKEEPING.fullmatch(function)

    def _check_launches(self) -> None:
        seen, op = self._seen, self._case.op
        if seen.on_cpu:
            raise Stop("not_exercised", f"torch_npu fell back to the CPU for {', '.join(seen.on_cpu)}")
        if any(map(self._is_under_test, seen.functions)):
            return
        launched = ", ".join(seen.functions)
        if op:
            instead = f"only {launched}" if launched else "no aclnn function"
            raise Stop("not_exercised", f"{op} was not launched: the executor launched {instead}")
        advice = f'\n{launched} counts only where "aclnn_name" names it.' if launched else ""
        raise Stop("not_exercised", f"the executor launched no aclnn operator on the NPU{advice}")

    def _check_provenance(self, computed: Golden, provenance: Provenance) -> None:
        operators = [function for function in self._seen.functions if self._is_under_test(function)]
        # Neither such launches nor copies can be followed.
        if self._seen.bypasses_torch or any(map(_HOUSEKEEPING.fullmatch, operators)):
            return
        results = {f"result{index}": result for index, result in enumerate(leaves(computed.results)) if result.numel()}
        idle = [name for name, result in results.items() if not provenance.is_from_device(result)]
        if idle and len(idle) == len(results):
            raise Stop("not_exercised", f"the executor's results do not come from {', '.join(operators)}, or the NPU")
        if idle:
            self._reply.notes.add(f"the NPU had no part in {', '.join(idle)}")

    def _explain(self, error: BaseException, trouble: Trouble) -> NoReturn:
        """Whose doing it is: the device's, the operator's, the install's or the executor's."""
        text = "\n".join(map(npu_text, causes(error)))
        trouble = trouble._replace(message=without_stamps(trouble.message))
        culprit, status = self._seen.failure or culprit_and_status(text)
        was_launched = culprit in self._seen.functions
        if status in statuses.OUT_OF_MEMORY or (status is None and is_out_of_memory(error)):
            raise Stop("out_of_memory", text, status, fatal=True)
        if _is_device_fault(culprit, status, was_launched):
            raise Stop("device_fault", text, status)
        # An executor may raise because of what a faulty launch left.
        self._backend.synchronise()

        words = self._case.expected_error
        self.ran.has_expected_words = words is not None and any(words in str(cause) for cause in causes(error))
        if self.ran.has_expected_words or (culprit and self._is_under_test(culprit)):
            if culprit is None:
                self._reply.notes.add("the error came from torch or the executor, and from no aclnn function")
            raise Stop("refused", text, status, fatal=was_launched)
        if culprit:
            raise Stop("not_exercised", f"{culprit} is not under test, and was refused: {text}", fatal=was_launched)
        if stand_in := stand_in_named(text):
            # An attempt to switch compilation on stays in force, although it raises.
            is_spoilt = not self._backend.npu.is_jit_compile_false()
            lacking = f"no library of this install has {self._case.op}, and " if self._lacks_operator else ""
            raise Stop("not_exercised", f"{lacking}torch_npu turned to {stand_in}: {trouble.message}", fatal=is_spoilt)
        if trouble.kind != "golden":
            raise TroubleError(*trouble)
        if _NOT_INSTALLED.search(text):
            raise Stop("missing", f"the install lacks what the executor calls: {text}")
        if isinstance(error, UnboundLocalError) or _TAKEN_FOR_HOST_TENSORS.search(text):
            raise TroubleError("golden", trouble.message, NO_NPU_SIDE)
        if words is not None and words in (self._request.golden_error or "") and isinstance(error, RuntimeError):
            raise Stop("refused", text)  # torch_npu has words of its own for the same mistake
        if words is None and says_unsupported(error):
            raise Stop("missing", f"the call is not supported on the NPU: {text}")
        raise TroubleError(*trouble)


def _is_device_fault(culprit: str | None, status: int | None, was_launched: bool) -> bool:
    if status is None or statuses.is_refusal(status):
        return False
    # A status that names no operator comes from the stream, or from the runtime.
    return status in statuses.SICK_DEVICE or was_launched or (culprit is None and status not in statuses.SET_UP)
