"""Run by test_torch_npu.py, in a process whose environment names the simulator."""

import os
import sys

import torch
import torch_npu  # noqa: F401
from torch.nn import functional


def agrees(function, *inputs):
    actual, expected = function(*(x.clone().npu() for x in inputs)), function(*(x.clone() for x in inputs))
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_device=False, check_stride=False)


def error_of(function):
    try:
        function()
    except RuntimeError as error:
        return str(error)
    return ""


def on_host(tensors):
    return [tensor.cpu() for tensor in tensors]


def scalars_for(tensor, numbers):
    """CANN refuses integer scalars for a list of floats, and torch_npu passes them on as they are."""
    return list(map(float if tensor.is_floating_point() else int, numbers))


def values():
    """With the default queue, which launches from a thread of its own."""
    for dtype in (torch.float32, torch.bfloat16, torch.int32):
        x = torch.arange(24).reshape(2, 3, 4).to(dtype)
        agrees(lambda x: functional.pad(x, (2, 1), mode="replicate").cpu(), x)
        agrees(lambda x: functional.pad(x[None], (1, -1, 0, 2), value=7).cpu(), x)
        agrees(lambda x: on_host([x[:, 1].fill_(3), x]), x)
        agrees(lambda x: x.transpose(0, 2).cpu(), x)
        agrees(lambda x, y: torch.clamp_max(x, y).cpu(), x, x[1, 0] - 3)
        agrees(lambda x: on_host(torch._foreach_add([x] * 30, scalars_for(x, range(30)))), x)
        agrees(lambda x: (torch._foreach_add_([x], scalars_for(x, [2])), x.cpu())[1], x)
    assert torch.npu.get_device_name() == "Ascend910B3"


def errors():
    flags = torch.ones(1, 2, 3, dtype=torch.bool).npu()
    refusal = error_of(lambda: functional.pad(flags, (1, 1), mode="replicate"))
    assert "161002" in refusal and "EZ1001" in refusal, refusal
    assert "361001" in error_of(lambda: torch.ones(1033).npu().fill_(2))
    x = torch.ones(4).npu()
    assert "runs no aclop operator" in error_of(lambda: x.clamp_max_(x)), "its symbol is hidden"
    assert "507035" in error_of(lambda: torch.ones(1031).npu().fill_(2))


# Importing is slow, so one child that has not touched the device yet tries the blocking mode.
if child := os.fork():
    torch.npu.set_compile_mode(jit_compile=False)
    values()
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
os.environ["ASCEND_LAUNCH_BLOCKING"] = "1"
torch.npu.set_compile_mode(jit_compile=False)
errors()
os._exit(0)
