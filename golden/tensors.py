"""Between arrays of bits and the torch tensors that goldens compute with."""

import os

import numpy as np

# With torch_npu installed, plain `import torch` loads CANN, or fails without it. Goldens need only the CPU.
_autoload = os.environ.get("TORCH_DEVICE_BACKEND_AUTOLOAD")
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
import torch  # noqa: E402

if _autoload is None:
    del os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"]
else:
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = _autoload

from .conversion import round_to_odd  # noqa: E402
from .dtypes import BASE, BFLOAT16, BOOL, COMPLEX, INT4, Array, DType  # noqa: E402

__all__ = ["HALVES", "NATIVE", "as_integers", "cast", "from_bits", "to_array", "to_bits", "torch"]

# The dtypes that torch computes with on the CPU.
NATIVE = {dtype: getattr(torch, dtype.name) for dtype in (*BASE, BOOL, *COMPLEX)}
HALVES = (torch.float16, torch.bfloat16)


def as_integers(bits: Array) -> torch.Tensor:
    """The same memory, as integers of the same width."""
    if bits.dtype.kind == "u":
        bits = bits.view(f"i{bits.itemsize}")
    return torch.from_numpy(bits if min(bits.strides, default=0) >= 0 else bits.copy())


def from_bits(bits: Array, dtype: DType) -> torch.Tensor:
    """The same memory where torch has the dtype, else the values in a type that holds them."""
    if dtype in NATIVE:
        return as_integers(bits).view(NATIVE[dtype])
    if dtype is INT4:
        return torch.from_numpy(np.asarray(dtype.decode(bits)))
    return torch.from_numpy(dtype.decode(bits).astype("float32" if dtype.is_minifloat else "int64"))


def to_array(tensor: torch.Tensor) -> Array:
    """The values, flat, in row-major order."""
    tensor = tensor.detach().resolve_conj()
    return (tensor.float() if tensor.dtype in HALVES else tensor).contiguous().numpy().reshape(-1)


def to_bits(tensor: torch.Tensor, dtype: DType) -> Array:
    """The bits of a tensor that has the width of `dtype`, flat, in row-major order."""
    tensor = tensor.detach().resolve_conj().contiguous()
    if tensor.dtype is NATIVE[BFLOAT16]:
        tensor = tensor.view(torch.int16)
    return tensor.numpy().reshape(-1).view(dtype.storage)


def cast(tensor: torch.Tensor, dtype: DType, round_once: bool = False) -> torch.Tensor:
    """torch narrows to 16 bits through float32. Hardware may round once instead, and either is right."""
    target = NATIVE.get(dtype)
    if target is None:
        return as_integers(dtype.encode(to_array(tensor))).reshape(tensor.shape)
    if round_once and target in HALVES and tensor.dtype in (torch.float64, torch.int32, torch.int64):
        tensor = torch.from_numpy(round_to_odd(to_array(tensor))).reshape(tensor.shape)
    return tensor.to(target)
