"""The classes that executors build on and are handed, with ATK's names."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

from ....cases.atk.inputs import Input
from ....cases.atk.model import AtkCase
from ....golden.tensors import torch
from ..values import map_tensors, seed_all
from .acl_wrapper import AclFormat
from .functions import find_function
from .registry import Registry

# Each case file has a process, and so registries, of its own.
API_REGISTRY, ACCURACY_REGISTRY, GENERATOR_REGISTRY = Registry(), Registry(), Registry()
register = API_REGISTRY.register


@dataclass
class InputDataset:
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)
    method_args: list[Any] = field(default_factory=list)
    method_kwargs: dict[str, Any] = field(default_factory=dict)
    tensor_args: Any = None
    require_grad: bool = False
    slice_contiguous: bool = False


class OutputData(SimpleNamespace):
    def __init__(self, dtype: Any = None, shape: Any = (), stride: Any = None, **more: Any) -> None:
        super().__init__(dtype=dtype, shape=shape, stride=stride, **more)


def get_output_data_infos(results: Any) -> list[Any]:
    """A tuple gives an entry for each element, and a list one nested entry, which becomes a tensor list."""
    if isinstance(results, torch.Tensor):
        dtype = results.int_repr().dtype if results.is_quantized else results.dtype
        return [OutputData(str(dtype), list(results.shape), list(results.to_dense().stride()))]
    entries = [entry for result in results for entry in get_output_data_infos(result)]
    return [entries] if isinstance(results, list) else entries


class _Record(SimpleNamespace):
    """ATK's models have many fields, and those that a file leaves out are None."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return None


class AccuracyConfig(_Record):
    pass


class CaseConfig(_Record):
    def get_input_data_config(self, index: int | None = None, name: str | None = None) -> Any:
        firsts = [entry[0] if isinstance(entry, list) else entry for entry in self.inputs if entry]
        if name:
            return next((first for first in firsts if first.name == name), None)
        return firsts[index] if index is not None and index < len(firsts) else None


def case_config(case: AtkCase) -> CaseConfig:
    config = _record(CaseConfig, case.written)
    config.id = case.id
    config.inputs = [_input_config(one) for one in case.inputs]
    config.method_inputs = [_input_config(one) for one in case.method_inputs] or None
    if not case.outputs:
        config.outputs = None
    elif len(case.outputs) == 1:
        config.outputs = case.outputs[0]
    return config


def _input_config(argument: Input) -> Any:
    members = [_record(_Record, member.written) for member in argument.stated]
    return members if argument.is_group else members[0]


def _record(kind: Any, fields: dict[str, Any]) -> Any:
    record = kind()
    vars(record).update(fields)
    return record


class TaskResult(_Record):
    scratch: ClassVar[Path]  # the worker's, which removes it

    def get_output_dir(self) -> str:
        return output_folder(f"{self.name}_benchmark" if self.is_benchmark_task else self.name)


def output_folder(node: str) -> str:
    """Where an executor may leave files for its comparator."""
    folder = TaskResult.scratch / node
    folder.mkdir(parents=True, exist_ok=True)
    return str(folder)


def task_result(case: AtkCase, backend: str, benchmark: bool = False, card: int = 0) -> TaskResult:
    task = TaskResult(case_config=case_config(case), backend=backend, name=f"{backend}_0", device_id=card)
    task.output_info_list, task.task_type = [], ["accuracy"]
    task.is_benchmark_task, task.is_get_output_task = benchmark, False
    return task


class OpsDataset:
    case_seed = 0

    @classmethod
    def seed_everything(cls, seed: int | None = None, *more: Any, **options: Any) -> None:
        seed_all(OpsDataset.case_seed if seed is None else seed)


class Logger:
    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def get_logger(self, *arguments: Any) -> logging.Logger:
        return logging.getLogger("atk")


class BaseAccuracyCompare:
    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass


class BaseApi:
    change_flag: bool | None = None

    def __init__(self, task_result: Any) -> None:
        self.task_result, self.case_config = task_result, task_result.case_config
        self.device, self.device_id, self.name = task_result.backend, task_result.device_id, task_result.name
        self.api_name, self.output = self.case_config.name, self.case_config.outputs

    def init_by_input_data(self, input_data: InputDataset) -> Any:
        return None

    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no __call__")

    def get_format(self, input_data: InputDataset, index: int | None = None, name: str | None = None) -> Any:
        return AclFormat["ACL_FORMAT_ND"]

    def get_storage_shape(self, input_data: InputDataset, index: int | None = None, name: str | None = None) -> Any:
        return None

    def get_storage_format(self, input_data: InputDataset, index: int | None = None, name: str | None = None) -> Any:
        return None

    def get_cpp_func_signature_type(self) -> str | None:
        return None

    def change_data_dtype(self, data: Any, from_dtype: torch.dtype, to_dtype: torch.dtype) -> Any:
        def change(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.dtype != from_dtype:
                return tensor
            self.change_flag = True
            return tensor.to(to_dtype)

        return map_tensors(data, change)


@register("function")
class FunctionApi(BaseApi):
    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        return find_function(self.api_name, self.device == "npu")(*input_data.args, **input_data.kwargs)


@register("method")
class MethodApi(BaseApi):
    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        instance = find_function(self.api_name)(*input_data.method_args, **input_data.method_kwargs)
        if self.device == "npu" and isinstance(instance, torch.nn.Module):
            instance.to(f"npu:{self.device_id}")
        return instance(*input_data.args, **input_data.kwargs)


@register("tensor")
class TensorApi(BaseApi):
    def __call__(self, input_data: InputDataset, with_output: bool = False) -> Any:
        method = find_function(f"torch.Tensor.{self.api_name.rpartition('.')[2]}")
        return method(input_data.tensor_args, *input_data.args, **input_data.kwargs)


class KernelBaseApi(BaseApi):
    """Of ATK's kernel back end, which goes round aclnn. Modules that define one still give their golden."""
