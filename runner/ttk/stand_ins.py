"""Lets plug-ins import `ttk`, `en_dtypes` and `torch_npu`. What is not provided fails only when it is used."""

import importlib.machinery
import importlib.util
import re
import sys
from collections.abc import Mapping
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from ..atk.messages import Trouble
from . import arrays

_ABSENT = re.compile(r"<absent: ([\w.]+)>")
_MODULES_OF_HELPERS = ("ttk.utilities", "ttk.utilities.dtypes", "ttk.utilities.container_utils", "ttk.switches")
_NUMPY_TYPES = ("bfloat16", "int4", "float8_e4m3fn", "float8_e5m2", *arrays.EN_DTYPES)


class _Absent:
    """NumPy quotes it in the error where it is used as a dtype."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<absent: {self._name}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "dtype":
            raise AttributeError(name)
        return _Absent(f"{self._name}.{name}")

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        raise NotImplementedError(repr(self))


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _Absent(f"{self.__name__}.{name}"))


def provide() -> None:
    """An installed TTK or en_dtypes is used as it is. torch_npu never is, since it would load CANN."""
    _add("torch_npu", {})
    if importlib.util.find_spec("en_dtypes") is None:
        _add("en_dtypes", {})
    if importlib.util.find_spec("ttk") is None:
        helpers: dict[str, Any] = {f"numpy_{name}": partial(arrays.numpy_type, name) for name in _NUMPY_TYPES}
        helpers["numpy_to_torch_tensor"] = arrays.numpy_to_torch_tensor
        helpers["torch_to_numpy_tensor"] = arrays.torch_to_numpy_tensor
        _add("ttk", {})
        # Plug-ins ask it whether TTK was given --compare.
        helpers["get_global_storage"] = lambda: SimpleNamespace(compare_method=None)
        for name in _MODULES_OF_HELPERS:
            _add(name, helpers)


def _add(name: str, contents: Mapping[str, Any]) -> None:
    module = sys.modules[name] = _StandIn(name)
    vars(module).update(contents, __path__=[], __spec__=importlib.machinery.ModuleSpec(name, None, is_package=True))
    package, _, last = name.rpartition(".")
    if package:
        setattr(sys.modules[package], last, module)


def trouble_of_absence(error: BaseException) -> Trouble | None:
    """Where it comes of using what a stand-in lacks."""
    found = _ABSENT.search(str(error))
    if found is None and "device type at start of device string: npu" not in str(error):
        return None
    name = found[1] if found else "torch_npu"
    package = name.partition(".")[0]
    if package == "torch_npu":
        return Trouble("not_supported", f"the plug-in uses {name}, and plug-ins run without a device")
    return Trouble("missing_package", f"the plug-in needs {name}, and the package {package} is not installed")
