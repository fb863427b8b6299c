"""The aclnn side of ATK's executor API: the class whose hooks executors override, and the back end that they use."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from ....cases.atk.inputs import HINT, Descriptor
from ....cases.atk.model import BUILT_IN_CALLER, AtkCase
from ....common.text import encodable
from ....golden.dtypes import BOOL, COMPLEX128, FLOAT64, INT64, DType, dtype_named
from ....golden.layout import Layout
from ....golden.tensors import torch
from ..messages import TroubleError, Value
from ..values import our_dtype, torch_dtype
from .acl_wrapper import (
    PYTYPE_TO_CTYPE,
    AclFormat,
    DeviceTensor,
    meaning_of,
    nnopbase,
    scalar_handle,
    tensor_package,
)
from .api import BaseApi, InputDataset, register

_USUAL = {bool: BOOL, int: INT64, float: FLOAT64, complex: COMPLEX128}


class Backend:
    """`launch` is given the final arguments, and returns once the tensors hold the operator's results."""

    def __init__(self, case: AtkCase, input_data: InputDataset, launch: Callable[[list[Any]], None]) -> None:
        self.input_data = input_data
        self.input_args: list[Any] = []
        self.output_packages: list[Any] = []
        self.executors: list[Any] = []  # asked for formats in this order
        self.read: list[tuple[torch.Tensor, DeviceTensor]] = []
        self._launch = launch
        firsts = [argument.stated[0] for argument in case.arguments if argument.stated]
        self._named = {first.name: first for first in firsts if first.name}
        self._unnamed = [argument.stated[0] for argument in case.inputs if argument.stated and not argument.name]

    def _hook(self, hook: str, index: int | None, name: str | None) -> Any:
        for executor in self.executors:
            if getattr(type(executor), hook, None) not in (None, getattr(BaseApi, hook)):
                return getattr(executor, hook)(self.input_data, index=index, name=name)
        return None

    def _format(self, index: int | None, name: str | None) -> Any:
        """An aclTensor has one format, which is that of its storage."""
        found = self._hook("get_storage_format", index, name)
        return self._hook("get_format", index, name) if found is None else found

    def torch_tensor_to_acl(self, tensor: torch.Tensor, fmt: Any = None, storage_shape: Any = None) -> Any:
        code = AclFormat["ACL_FORMAT_ND"] if fmt is None else getattr(fmt, "value", fmt)
        storage = None if storage_shape is None else tuple(map(int, storage_shape))
        return tensor_package(DeviceTensor(tensor.detach(), int(code), storage))

    def convert_input_data(self, data: Any, index: int | None = None, name: str | None = None) -> list[Any]:
        declared = self._named.get(name) if name else None
        if not name and index is not None and 0 <= index < len(self._unnamed):
            declared = self._unnamed[index]
        if declared is not None and declared.dtype == HINT and not isinstance(data, torch.Tensor):
            return []
        if isinstance(data, list | tuple):
            if data and all(member is None for member in data):
                return [ctypes.c_void_p(0)]
            members = [one for member in data for one in self.convert_input_data(member, index, name)]
            return [nnopbase.create_x_list(members)]
        if isinstance(data, np.ndarray):
            data = torch.from_numpy(data)
        if isinstance(data, torch.Tensor):
            storage = self._hook("get_storage_shape", index, name)
            package = self.torch_tensor_to_acl(data, self._format(index, name), storage)
            meaning_of(package).name = name or ""
            return [package]
        if isinstance(data, torch.dtype):
            return [ctypes.c_int64(our_dtype(data).code)]
        if isinstance(data, str):
            return [ctypes.c_char_p(encodable(data).encode())]
        if isinstance(data, bool | int | float | complex | np.number | np.bool_):
            return [_number(data, declared)]
        return [ctypes.c_void_p(0) if data is None else data]

    def convert_output_data(self, output_data: Any, index: int | None = None) -> list[Any]:
        if isinstance(output_data, list | tuple):
            members = [one for member in output_data for one in self.convert_output_data(member, index)]
            return [nnopbase.create_x_list([one for member in members for one in getattr(member, "tensors", [member])])]
        shape, dtype = tuple(map(int, output_data.shape)), torch_dtype(dtype_named(str(output_data.dtype)))
        strides = tuple(output_data.stride or ())
        # A golden may be an expanded view, and an executor may change the shape alone. No operator can write to those.
        usable = len(strides) == len(shape) and 0 not in shape and not Layout(strides, 0, ()).overlaps(shape)
        tensor = torch.empty_strided(shape, strides, dtype=dtype) if usable else torch.empty(shape, dtype=dtype)
        package = self.torch_tensor_to_acl(tensor, self._format(index, None), self._output_storage(index))
        meaning_of(package).is_fresh = True
        return [package]

    def _output_storage(self, index: int | None) -> Any:
        """Such hooks are often written for inputs alone, which have names."""
        try:
            return self._hook("get_storage_shape", index, None)
        except LookupError:
            return None

    def acl_tensor_to_torch(self, package: Any) -> torch.Tensor:
        held = meaning_of(package)
        if not isinstance(held, DeviceTensor):
            raise TypeError(f"expected the package of a tensor, and found {type(package).__name__}")
        self.read.append((held.tensor.clone(memory_format=torch.contiguous_format), held))
        return self.read[-1][0]

    def acl_tensorlist_to_torch(self, package: Any) -> list[torch.Tensor]:
        return [self.acl_tensor_to_torch(member) for member in meaning_of(package).value]

    def aclnn_x_get_workspace_size(self) -> None:
        """Both phases happen at the launch."""

    def aclnn_x(self) -> None:
        self._launch(self.input_args)

    def synchronize(self) -> None:
        """The launch has been waited for."""


def _number(data: Any, declared: Descriptor | None) -> Any:
    """A hook may have put a value of another kind under a declared name, and that kind then counts."""
    value, dtype = _with_own_dtype(data)
    if declared is not None and isinstance(declared.dtype, DType):
        if declared.kind == "scalar":
            return scalar_handle(value, declared.dtype)
        would_be_cut = (dtype.is_inexact and not declared.dtype.is_inexact) or (
            declared.dtype is BOOL and value not in (0, 1)
        )
        if declared.kind == "attr" and not would_be_cut:
            dtype = declared.dtype
    if dtype.kind == "complex":
        return scalar_handle(value, dtype)
    made = PYTYPE_TO_CTYPE.get(dtype.name, ctypes.c_float)(value)
    if not dtype.is_inexact and made.value != value:
        raise TroubleError("case", f"{value} does not fit {dtype}")
    return made


def _with_own_dtype(number: Any) -> tuple[Any, DType]:
    if isinstance(number, np.generic):
        return number.item(), dtype_named(number.dtype.name)
    return number, next(dtype for kind, dtype in _USUAL.items() if isinstance(number, kind))


@register(BUILT_IN_CALLER)
class AclnnBaseApi(BaseApi):
    def __init__(self, task_result: Any, backend: Backend) -> None:
        super().__init__(task_result)
        self.backend = backend

    def init_by_input_data(self, input_data: InputDataset) -> tuple[list[Any], list[Any]]:
        self.backend.input_data, convert = input_data, self.backend.convert_input_data
        converted = [] if input_data.tensor_args is None else [convert(input_data.tensor_args)]
        converted += [convert(value, index=index) for index, value in enumerate(input_data.args)]
        converted += [convert(value, name=name) for name, value in input_data.kwargs.items()]
        converted += [convert(value) for value in input_data.method_args]
        converted += [convert(value, name=name) for name, value in input_data.method_kwargs.items()]
        entries = enumerate(self.task_result.output_info_list)
        packages = [one for index, entry in entries for one in self.backend.convert_output_data(entry, index)]
        return [*(one for arguments in converted for one in arguments), *packages], packages

    def __call__(self) -> Any:  # type: ignore[override]
        self.backend.aclnn_x_get_workspace_size()
        self.backend.aclnn_x()

    def after_call(self, output_packages: list[Any]) -> Any:
        return [
            self.acl_tensorlist_to_torch(package)
            if isinstance(meaning_of(package), Value)
            else self.acl_tensor_to_torch(package)
            for package in output_packages
            if meaning_of(package) is not None
        ]

    def acl_tensor_to_torch(self, package: Any) -> torch.Tensor:
        return self.backend.acl_tensor_to_torch(package)

    def acl_tensorlist_to_torch(self, package: Any) -> list[torch.Tensor]:
        return self.backend.acl_tensorlist_to_torch(package)

    def torch_tensor_to_acl(self, tensor: torch.Tensor, fmt: Any = None, storage_shape: Any = None) -> Any:
        return self.backend.torch_tensor_to_acl(tensor, fmt, storage_shape)
