"""Tensors in FRACTAL_NZ for torch_npu, made around bytes that already lie so. No operator runs."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from ...golden.targets import BLOCK_BYTES
from .protocol import Buffer, Stop


def fractal_tensor(storage: torch.UntypedStorage, dtype: torch.dtype, buffer: Buffer) -> torch.Tensor:
    torch_npu = sys.modules.get("torch_npu")
    if torch_npu is None or storage.device.type != "npu":
        raise Stop("not_exercised", f"only torch_npu has FRACTAL_NZ, in which {buffer.name} lies")
    construct = getattr(torch_npu._C, "_construct_NPU_Tensor_From_Storage_And_Metadata", None)
    view = {"size": buffer.shape, "stride": buffer.strides, "storage_offset": 0}
    tensor = construct({**view, "dtype": dtype, "npu_format": buffer.format}, storage) if construct else None
    if tensor is None or int(torch_npu.get_npu_format(tensor)) != buffer.format:
        raise Stop("not_exercised", f"this torch_npu cannot be handed {buffer.name} in FRACTAL_NZ")
    # It has guessed the storage's shape. This is how it restores that of a tensor that it loads.
    shapes = {"base_sizes_": buffer.shape, "base_strides_": buffer.strides, "storage_sizes_": buffer.storage}
    keys = ["/".join([field, *map(str, shape), ""]) for field, shape in shapes.items()]
    torch._utils.set_tensor_metadata(tensor, dict.fromkeys(keys, True))
    return tensor


@contextmanager
def formats_allowed(torch_npu: Any, buffers: Sequence[Buffer]) -> Iterator[None]:
    """torch_npu makes no tensor in a private format unless it is told to, which other calls must not meet."""
    if not any(buffer.in_fractals for buffer in buffers):
        yield
        return
    was_allowed = torch_npu._C._npu_getOption("ALLOW_INTERNAL_FORMAT") != b"disable"
    torch_npu.npu.config.allow_internal_format = True
    try:
        yield
    finally:
        torch_npu.npu.config.allow_internal_format = was_allowed


def may_be_stored_as(result: torch.Tensor, buffer: Buffer) -> bool:
    """Nothing tells the width of a result's fractals, so torch calls ask for one block."""
    is_one_block = buffer.storage[-1] * result.element_size() == BLOCK_BYTES
    return is_one_block and result.untyped_storage().nbytes() == buffer.nbytes
