"""CANN's runtime libraries, loaded in the order that they need, with the exact signature of each function."""

import ctypes
import os
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from .install import META_LIBRARY, RUNTIME_LIBRARIES, Install, installs_of, is_stub
from .protocol import NodeError, Stop

_STATUS, _HANDLE, _ENUM = c_int32, c_void_p, c_int32
_DIMS = POINTER(c_int64)
Function = Callable[..., Any]

# The functions of CANN's own calling example. Every other is used only where it exists.
_REQUIRED: dict[str, tuple[Any, ...]] = {
    "aclInit": (_STATUS, c_char_p),
    "aclFinalize": (_STATUS,),
    "aclrtSetDevice": (_STATUS, c_int32),
    "aclrtResetDevice": (_STATUS, c_int32),
    "aclrtCreateStream": (_STATUS, POINTER(_HANDLE)),
    "aclrtSynchronizeStream": (_STATUS, _HANDLE),
    "aclrtDestroyStream": (_STATUS, _HANDLE),
    "aclrtMalloc": (_STATUS, POINTER(c_void_p), c_size_t, _ENUM),
    "aclrtMemcpy": (_STATUS, c_void_p, c_size_t, c_void_p, c_size_t, _ENUM),
    "aclrtFree": (_STATUS, c_void_p),
    "aclCreateTensor": (_HANDLE, _DIMS, c_uint64, _ENUM, _DIMS, c_int64, _ENUM, _DIMS, c_uint64, c_void_p),
}
_OBJECTS = ("Tensor", "Scalar", "IntArray", "FloatArray", "BoolArray", "TensorList", "ScalarList", "AclOpExecutor")
_OPTIONAL: dict[str, tuple[Any, ...]] = {
    "aclrtGetDeviceCount": (_STATUS, POINTER(c_uint32)),
    "aclrtGetSocName": (c_char_p,),
    "aclGetRecentErrMsg": (c_char_p,),
    "aclsysGetVersionStr": (_STATUS, c_char_p, c_char_p),
    "aclsysGetCANNVersion": (_STATUS, _ENUM, c_void_p),
    "aclrtMemset": (_STATUS, c_void_p, c_size_t, c_int32, c_size_t),
    "aclrtSetSysParamOpt": (_STATUS, _ENUM, c_int64),
    "aclrtCtxSetSysParamOpt": (_STATUS, _ENUM, c_int64),
    "aclrtGetDeviceSatMode": (_STATUS, POINTER(_ENUM)),
    "aclrtSetOpExecuteTimeOut": (_STATUS, c_uint32),
    "aclrtCreateEvent": (_STATUS, POINTER(_HANDLE)),
    "aclrtCreateEventExWithFlag": (_STATUS, POINTER(_HANDLE), c_uint32),
    "aclrtRecordEvent": (_STATUS, _HANDLE, _HANDLE),
    "aclrtEventElapsedTime": (_STATUS, POINTER(c_float), _HANDLE, _HANDLE),
    "aclrtDestroyEvent": (_STATUS, _HANDLE),
    "aclCreateScalar": (_HANDLE, c_void_p, _ENUM),
    "aclCreateIntArray": (_HANDLE, _DIMS, c_uint64),
    "aclCreateFloatArray": (_HANDLE, POINTER(c_float), c_uint64),
    "aclCreateBoolArray": (_HANDLE, POINTER(c_bool), c_uint64),
    "aclCreateTensorList": (_HANDLE, POINTER(_HANDLE), c_uint64),
    "aclCreateScalarList": (_HANDLE, POINTER(_HANDLE), c_uint64),
    "aclGetViewShape": (_STATUS, _HANDLE, POINTER(_DIMS), POINTER(c_uint64)),
    "_ZdaPv": (None, c_void_p),  # operator delete[], for what aclGetViewShape returns
    **{f"aclDestroy{kind}": (_STATUS, _HANDLE) for kind in _OBJECTS},
}


class LoadError(NodeError):
    pass


class Libraries:
    """Each function of the tables above is an attribute. Libraries are never unloaded."""

    def __init__(self, install: Install) -> None:
        # The first is enough on a real install, where it links the second.
        runtimes = dict.fromkeys([install.require(*RUNTIME_LIBRARIES), install.find(RUNTIME_LIBRARIES[-1])])
        core = [open_library(path, os.RTLD_GLOBAL) for path in (*runtimes, install.require(META_LIBRARY)) if path]
        check_one_install()

        for name, (result, *parameters) in (_REQUIRED | _OPTIONAL).items():
            function = next((library[name] for library in core if hasattr(library, name)), None)
            if function is not None:
                function.restype, function.argtypes = result, parameters
                setattr(self, name, function)
            elif name in _REQUIRED:
                raise NodeError(f"the libraries of {install.root} lack {name}, so this is no usable CANN install.")

    def __getattr__(self, name: str) -> Function:
        raise Stop("missing", f"this CANN has no {name}")

    def has(self, name: str) -> bool:
        return name in self.__dict__

    def recent_error(self) -> str:
        """Reading the text clears it."""
        return c_text(self.aclGetRecentErrMsg()) if self.has("aclGetRecentErrMsg") else ""


def c_text(text: bytes | None) -> str:
    """A string that CANN gave, which may be NULL or in any encoding."""
    return (text or b"").decode(errors="replace").strip()


def open_library(path: Path, scope: int) -> ctypes.CDLL:
    try:
        # Without RTLD_LAZY, one unresolved function that is never called would stop the library from loading.
        return ctypes.CDLL(str(path), mode=scope | os.RTLD_LAZY)
    except OSError as error:
        check_one_install(path.resolve())
        advice = "Is the driver installed, and has this CANN's set_env.sh been sourced?"
        if path.name == "libcust_opapi.so":
            advice = "Build that package for this CANN, or take it off ASCEND_CUSTOM_OPP_PATH and vendors/config.ini."
        raise LoadError(f"{path} cannot be loaded: {error}. {advice}") from None


def flush_log() -> None:
    """CANN writes its log from a thread, five times a second, and a process that leaves at once would lose the end."""
    flush = getattr(ctypes.CDLL(None), "DlogFlush", None)
    if flush is not None:
        flush()


def check_one_install(*also: Path) -> None:
    """Raises if what is really loaded is a stub, or comes from two installs, as in the middle of an upgrade."""
    lines = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    mapped = dict.fromkeys(line[line.index("/") :] for line in lines if "/" in line and ".so" in line)
    loaded = [*map(Path, mapped), *also]
    for library in filter(is_stub, loaded):
        raise NodeError(
            f"{library} is a link-only stub, which does nothing. CANN's set_env.sh offers these when it finds no "
            "driver: install the driver, and take that folder off LD_LIBRARY_PATH."
        )
    installs = installs_of(loaded)
    if len(installs) > 1:
        named = " and ".join(f"{root} ({library.name})" for root, library in installs.items())
        raise NodeError(
            f"the libraries that were loaded come from different CANN installs: {named}. "
            "Open a new shell, and source the set_env.sh of only one."
        )
