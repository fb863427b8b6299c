"""Makes `atk.*` and `torch_npu` importable in this process, whether or not the real ones are installed."""

import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from ....golden.tensors import torch
from ..messages import TroubleError
from . import acl_wrapper, aclnn_api, api, data_types
from .npu import device_functions, needs_npu, pack_int4


class _StandIn(ModuleType):
    """Any name can be imported from it or built on. One that is not provided fails only when it is called."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return importlib.import_module(f"{self.__name__}.{name}")

    def __mro_entries__(self, bases: Any) -> tuple[type, ...]:
        return ()

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if self.__name__.startswith("atk."):
            raise TroubleError("not_supported", f"the executor uses {self.__name__}, which opconform does not provide")
        raise needs_npu(self.__name__)


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Releases of ATK keep their classes in different modules, so every module of it offers all of them."""

    def __init__(self, contents: Mapping[str, Mapping[str, Any]]) -> None:
        self._contents = contents

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        ours = name.partition(".")[0] in self._contents
        return importlib.machinery.ModuleSpec(name, self, is_package=True) if ours else None

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _StandIn(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        vars(module).update(self._contents.get("atk" if name.startswith("atk.") else name, {}))
        if name.endswith(".acl_wrapper"):
            vars(module)["__all__"] = list(_public(acl_wrapper))


def _public(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


def provide(has_wheel: bool) -> None:
    """A process that has loaded the real torch_npu keeps it."""
    atk = _public(acl_wrapper) | _public(api) | _public(aclnn_api) | _public(data_types)
    sys.meta_path.insert(0, _Finder({"atk": atk}))
    if has_wheel:
        return
    contents = {
        "torch_npu": {"npu_convert_weight_to_int4pack": pack_int4},
        "torch_npu.npu": device_functions(),
        "torchair": {},
    }
    sys.meta_path.insert(0, _Finder(contents))
    npu = importlib.import_module("torch_npu.npu")
    vars(torch)["npu"] = sys.modules["torch.npu"] = npu
