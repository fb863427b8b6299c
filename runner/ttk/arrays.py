"""Between bits and what plug-ins work with: torch tensors, or NumPy arrays where torch lacks one of a case's dtypes."""

import importlib
from collections.abc import Collection
from typing import Any, Literal

import ml_dtypes
import numpy as np

from ...executors.contract.call import Tensor
from ...golden.dtypes import BFLOAT16, COMPLEX64, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, Array, DType, dtype_named
from ...golden.tensors import torch
from ..atk.messages import Held, TroubleError
from ..atk.values import TORCH_DTYPES, hold, tensor_of

Form = Literal["torch", "numpy"]
EN_DTYPES = ("hifloat8", "float8_e8m0", "float4_e2m1", "float4_e1m2", "float6_e2m3", "float6_e3m2")
WIDER = {FLOAT16: FLOAT32, BFLOAT16: FLOAT32, FLOAT32: FLOAT64, COMPLEX64: COMPLEX128}


def forms_for(dtypes: Collection[DType]) -> list[Form]:
    """Those that a plug-in may be written for, the likeliest first. Earlier TTKs knew no float8_e8m0 in torch."""
    if not all(dtype in TORCH_DTYPES for dtype in dtypes):
        return ["numpy"]
    return ["torch", "numpy"] if any(dtype.name == "float8_e8m0" for dtype in dtypes) else ["torch"]


def numpy_type(name: str) -> Any:
    """The very type that TTK uses, since plug-ins compare with it."""
    if name in EN_DTYPES:
        return getattr(importlib.import_module("en_dtypes"), name)
    return getattr(ml_dtypes, name, None) or np.dtype(name).type


def own_copy(storage: Array, tensor: Tensor, form: Form) -> Array:
    """A plug-in finds the storage of a NumPy view in its `base`, and expects the storage's shape and dtype there."""
    if form == "torch":
        return storage.copy()
    owner = storage.view(np.dtype(numpy_type(tensor.dtype.name))).reshape(tensor.placement.storage).copy()
    return owner.reshape(-1).view(storage.dtype)


def view(storage: Array, tensor: Tensor, form: Form) -> Any:
    """Writing to it changes `storage`."""
    layout = tensor.placement
    if form == "numpy":
        return layout.view(storage, tensor.shape).view(np.dtype(numpy_type(tensor.dtype.name)))
    if not tensor.size:
        return torch.empty(tensor.shape, dtype=TORCH_DTYPES[tensor.dtype])
    return tensor_of(storage, tensor.dtype, [-1]).as_strided(tensor.shape, layout.strides, layout.offset)


def held(value: Any) -> Held:
    if isinstance(value, torch.Tensor):
        return hold(value)
    if not isinstance(value, np.ndarray | np.generic | bool | int | float | complex):
        raise TroubleError("golden", f"the plug-in gave {type(value).__name__}, where a tensor or an array is due")
    array = np.array(value, order="C")
    try:
        dtype = dtype_named(array.dtype.name.replace("e2m1fn", "e2m1"))
    except ValueError:
        raise TroubleError("golden", f"the plug-in gave an array of {array.dtype}, which cannot be compared") from None
    return Held(dtype, array.shape, array.reshape(-1).view(dtype.storage))


def copied(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.detach().clone()
    return None if value is None else np.array(value)


def numpy_to_torch_tensor(array: Array | None, is_complex32: bool = False) -> torch.Tensor | None:
    if array is None:
        return None
    if array.dtype.isbuiltin == 1 and min(array.strides, default=0) >= 0:
        tensor = torch.from_numpy(np.asarray(array))
    else:
        dtype, shape, bits = held(array)
        tensor = tensor_of(bits, dtype, shape)
    return tensor.view(torch.complex32) if is_complex32 else tensor


def torch_to_numpy_tensor(tensor: torch.Tensor | None) -> Array | None:
    if tensor is None:
        return None
    dtype, shape, bits = hold(tensor)
    return bits.view(np.dtype(numpy_type(dtype.name))).reshape(shape)
