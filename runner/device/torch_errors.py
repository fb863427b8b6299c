"""Whose doing an exception from a torch call is: that of the kernel under test, of torch, or of the executor."""

import dis
import re
from pathlib import Path
from types import TracebackType

import torch

from .protocol import Stop

# What torch raises for arguments that it does not take, and for functions that an older release lacks.
TORCH_ERRORS = (RuntimeError, TypeError, ValueError, IndexError, OverflowError, AttributeError, AssertionError)
_SAYS_UNSUPPORTED = re.compile(
    r"(not|n't) (yet |currently )?(implemented|support)|\bunsupported (?!operand)|\bunsupported$|only supports?\b", re.I
)
_RAISE = dis.opmap["RAISE_VARARGS"]
_FAILED_OPERATOR = re.compile(r"call (aclnn\w+?)(?:GetWorkspaceSize)? failed")
_STATUS = re.compile(r"error code is (\d+)")
# The time and the process id would make equal failures look different.
_STAMP = re.compile(r"^\[ERROR\] \d{4}-.*\n?", re.MULTILINE)
_SWITCHED_OFF = {"ACL_OP_INIT_MODE": "the older aclop interface", "TORCH_NPU_FALLBACK_CPU_DISABLE": "the CPU"}


def explain(error: Exception, device: torch.device, executor: Path, is_stock: bool) -> Stop:
    """`is_stock` means that the kernels are torch's own for the CPU, which say what torch supports."""
    if is_out_of_memory(error):
        return Stop("out_of_memory", first_line(error))
    declined = Stop("missing", f"torch does not take this call on {device}: {first_line(error)}")
    if says_unsupported(error):
        return declined
    origin, what = _origin(error), f"{type(error).__name__}: {first_line(error)}"
    code, package = origin.tb_frame.f_code, str(origin.tb_frame.f_globals.get("__name__")).partition(".")[0]
    in_executor = package == "opconform" or Path(code.co_filename) == executor
    # By a `raise` statement, and not by a function of torch's or by Python itself.
    was_meant = code.co_code[origin.tb_lasti] == _RAISE
    place = f"{code.co_filename}, line {origin.tb_lineno}"
    if isinstance(error, TORCH_ERRORS):
        is_torchs_check = package == "torch" or not was_meant
        if is_stock and is_torchs_check:
            return declined
    elif in_executor and not was_meant:
        return Stop("harness", f"the executor's torch call raised {what}\nin {place}", fatal=False)
    return Stop("refused", f"the kernel on {device} raised {what}\nin {place}")


def _origin(error: Exception) -> TracebackType:
    step = error.__traceback__
    assert step is not None
    while step.tb_next is not None:
        step = step.tb_next
    return step


def says_unsupported(error: BaseException) -> bool:
    return isinstance(error, NotImplementedError) or bool(_SAYS_UNSUPPORTED.search(first_line(error)))


def without_stamps(text: str) -> str:
    return _STAMP.sub("", text)


def npu_text(error: BaseException) -> str:
    """Without the place in torch_npu's source that its messages start with."""
    text = without_stamps(str(error)).strip()
    return re.sub(r"^\S+:\d+ NPU (function )?error: ", "", text)[:2000] or type(error).__name__


def culprit_and_status(text: str) -> tuple[str | None, int | None]:
    """The operator that torch_npu's message says has failed, and what CANN returned."""
    named, numbered = _FAILED_OPERATOR.search(text), _STATUS.search(text)
    return named[1] if named else None, int(numbered[1]) if numbered else None


def stand_in_named(text: str) -> str | None:
    """What torch_npu wanted to use in the place of an aclnn function, and found switched off."""
    return next((name for words, name in _SWITCHED_OFF.items() if words in text), None)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "DefaultCPUAllocator" in str(error)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:400] or type(error).__name__
