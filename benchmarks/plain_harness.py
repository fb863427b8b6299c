"""The harness that a competent engineer would write, and the floor beneath any harness, for the two pad operators.

Run by bench_speed.py in the environment of a CANN install: `plain_harness.py plain|floor CALLS.json`.
It prints the seconds spent, without start-up and without the time from each launch to its end.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

from opconform.golden.dtypes import dtype_named
from opconform.golden.layout import FORMATS, row_major
from opconform.golden.tensors import HALVES, NATIVE, torch
from opconform.runner.device.aclnn import Aclnn
from opconform.runner.device.backend import Place
from opconform.runner.device.protocol import Buffer, Reply, Request, ScalarValue, Setup


def random_input(call: dict[str, Any]) -> torch.Tensor:
    dtype, shape, (kind, first, second) = NATIVE[dtype_named(call["dtype"])], call["shape"], call["data"]
    if kind == "constant":
        return torch.full(shape, first, dtype=dtype)
    if kind == "normal":
        return torch.empty(shape).normal_(first, second).to(dtype)
    if dtype.is_floating_point:
        return torch.empty(shape, dtype=dtype).uniform_(first, second)
    return torch.randint(int(first), int(second) + 1, shape, dtype=dtype)


def golden(call: dict[str, Any], source: torch.Tensor) -> torch.Tensor:
    wide = source.float() if source.dtype in HALVES else source
    if "value" in call:
        return torch.constant_pad_nd(wide, call["pads"], call["value"]).to(source.dtype)
    return torch.nn.ReplicationPad1d(tuple(call["pads"]))(wide).to(source.dtype)


def launch(device: Aclnn, call: dict[str, Any], source: torch.Tensor, out: torch.Tensor) -> float:
    """Allocate, copy in, launch once and copy out. Gives the seconds that the kernel took."""
    dtype = dtype_named(call["dtype"])
    buffers = []
    for tensor in (source, out):
        shape = tuple(tensor.shape)
        view = (shape, row_major(shape), 0, shape, FORMATS["ND"])
        buffers.append(Buffer("", "input", tensor.nbytes, 0, 0, 0, dtype.name, dtype.code, *view))
    arguments: list[tuple[str, Any]] = [("aclTensor*", 0), ("aclIntArray*", call["pads"]), ("aclTensor*", 1)]
    if "value" in call:
        own = dtype_named(call["value_dtype"])
        arguments.insert(2, ("aclScalar*", ScalarValue(own.code, own.encode([call["value"]]).tobytes(), None)))
    blocks = [device.allocate(max(buffer.nbytes, 32)) for buffer in buffers]

    def workspace(nbytes: int) -> Place:
        blocks.append(device.allocate(nbytes))
        return Place(blocks[-1], 0)

    reply = Reply()
    device.write(blocks[0], 0, source.data_ptr(), source.nbytes)
    device.call(Request(call["op"], arguments, buffers, 1, 0), [Place(b, 0) for b in blocks], workspace, reply)
    device.read(blocks[1], 0, out.data_ptr(), out.nbytes)
    for block in blocks:
        device.free(block)
    return reply.launch_seconds


def main(mode: str, calls: list[dict[str, Any]]) -> float:
    device = Aclnn(Setup("aclnn", 0))
    device.open_card()
    seconds = 0.0
    # The first call is made twice, so that loading the kernels is left out.
    for number, call in enumerate([calls[0], *calls]):
        dtype = NATIVE[dtype_named(call["dtype"])]
        zeros = torch.zeros(call["shape"], dtype=dtype) if mode == "floor" else None
        started = time.perf_counter()
        source = random_input(call) if zeros is None else zeros
        out = torch.empty(call["out_shape"], dtype=dtype)
        in_kernel = launch(device, call, source, out)
        if mode == "plain":
            torch.testing.assert_close(out, golden(call, source), equal_nan=True)
        del source, out
        if number > 0:
            seconds += time.perf_counter() - started - in_kernel
    device.close()
    return seconds


if __name__ == "__main__":
    print(main(sys.argv[1], json.loads(Path(sys.argv[2]).read_text())))
