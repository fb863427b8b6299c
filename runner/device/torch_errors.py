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


def explain(error: Exception, device: torch.device, executor: Path, is_stock: bool) -> Stop:
    """`is_stock` means that the kernels are torch's own for the CPU, which say what torch supports."""
    if is_out_of_memory(error):
        return Stop("out_of_memory", first_line(error))
    declined = Stop("missing", f"torch does not take this call on {device}: {first_line(error)}")
    if isinstance(error, NotImplementedError) or _SAYS_UNSUPPORTED.search(first_line(error)):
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


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "DefaultCPUAllocator" in str(error)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:400] or type(error).__name__
