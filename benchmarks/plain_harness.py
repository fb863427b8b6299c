"""The harness that a competent engineer would write for aclnnReplicationPad1d.

Run by bench_pads.py in the environment of a CANN install: `plain_harness.py CALLS.json`.
"""

import json
import sys
from pathlib import Path
from typing import Any

from opconform.golden.dtypes import dtype_named
from opconform.golden.layout import FORMATS, row_major
from opconform.golden.tensors import HALVES, NATIVE, torch
from opconform.runner.device.aclnn import Aclnn
from opconform.runner.device.backend import Place
from opconform.runner.device.protocol import Buffer, Reply, Request, Setup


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
    return torch.nn.ReplicationPad1d(tuple(call["pads"]))(wide).to(source.dtype)


def launch(device: Aclnn, call: dict[str, Any], source: torch.Tensor, out: torch.Tensor) -> None:
    """Allocate, copy in, launch once and copy out."""
    dtype = dtype_named(call["dtype"])
    buffers = []
    for tensor in (source, out):
        shape = tuple(tensor.shape)
        view = (shape, row_major(shape), 0, shape, FORMATS["ND"])
        buffers.append(Buffer("", "input", tensor.nbytes, 0, 0, 0, dtype.name, dtype.code, *view))
    arguments: list[tuple[str, Any]] = [("aclTensor*", 0), ("aclIntArray*", call["pads"]), ("aclTensor*", 1)]
    blocks = [device.allocate(max(buffer.nbytes, 32)) for buffer in buffers]

    def workspace(nbytes: int) -> Place:
        blocks.append(device.allocate(nbytes))
        return Place(blocks[-1], 0)

    request = Request("aclnnReplicationPad1d", arguments, buffers, 1, 0)
    device.write(blocks[0], 0, source.data_ptr(), source.nbytes)
    device.call(request, [Place(block, 0) for block in blocks], workspace, Reply())
    device.read(blocks[1], 0, out.data_ptr(), out.nbytes)
    for block in blocks:
        device.free(block)


def main(calls: list[dict[str, Any]]) -> None:
    device = Aclnn(Setup("aclnn", 0))
    device.open_card()
    for call in calls:
        source = random_input(call)
        out = torch.empty(call["out_shape"], dtype=source.dtype)
        launch(device, call, source, out)
        torch.testing.assert_close(out, golden(call, source), equal_nan=True)
        del source, out
    device.close()


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
