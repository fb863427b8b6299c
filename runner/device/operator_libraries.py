"""Which library supplies an operator."""

import contextlib
import ctypes
import mmap
import os
from ctypes import POINTER, c_char_p, c_int32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

from .install import Install
from .libraries import Function, LoadError, check_one_install, open_library
from .protocol import NodeError, Stop

_ROOT = 0


class Phases(NamedTuple):
    plan: Any
    launch: Function
    library: str


class _SymbolInfo(ctypes.Structure):
    _fields_ = (("file", c_char_p), ("base", c_void_p), ("name", c_char_p), ("address", c_void_p))


class OperatorLibraries:
    """Custom packages, then CANN's own libraries in CANN's order. Or else all of them as torch_npu takes them."""

    def __init__(self, install: Install, like_torch_npu: bool = False) -> None:
        self.notes: list[str] = []
        self._like_torch_npu = like_torch_npu
        self._phases: dict[str, Phases | None] = {}
        self._unloadable: dict[Path, LoadError] = {}
        custom = [path for path in install.custom_libraries() if self._is_trusted(path)]
        # Local, so that vendors cannot shadow each other.
        self._opened = {path: open_library(path, os.RTLD_LOCAL) for path in custom}
        for path in install.operator_libraries():
            self._try_to_open(path)
        check_one_install()
        if not self._opened:
            nothing = f"{install.root} has no operator library (libopapi*.so). Install CANN's operator package."
            raise next(iter(self._unloadable.values()), NodeError(nothing))
        self.notes += [f"{error} Its operators cannot be tested." for error in self._unloadable.values()]
        by_repository = install.repository_libraries()
        if like_torch_npu:
            by_repository = _in_directory_order(by_repository)
        self._search_order = [*custom, *by_repository, *install.older_libraries()]

    def _is_trusted(self, path: Path) -> bool:
        """torch_npu takes the user's own packages and root's, even as root. Through aclnn, root may test anyone's."""
        user = os.getuid()
        if path.stat().st_uid in (_ROOT, user) or (user == _ROOT and not self._like_torch_npu):
            return True
        self.notes.append(f"{path} belongs to another user, and was passed over as torch_npu passes it over.")
        return False

    def _try_to_open(self, path: Path) -> None:
        try:
            self._opened[path] = open_library(path, os.RTLD_LOCAL)
        except LoadError as error:
            self._unloadable[path] = error

    def phases(self, op: str) -> Phases | None:
        """From the first library that has both. Raises `Stop` if that one cannot be loaded."""
        if op not in self._phases:
            found = (self._phases_from(path, op) for path in self._search_order)
            self._phases[op] = next(filter(None, found), None)
        return self._phases[op]

    def _phases_from(self, path: Path, op: str) -> Phases | None:
        if path not in self._opened and not self._open_for(path, op):
            return None
        phases = _look_up(self._opened[path], op)
        if phases is None or self._like_torch_npu:
            return phases
        # A lookup also searches the library's dependencies, and those that have a turn of their own must wait for it.
        owner = Path(phases.library)
        is_borrowed = not owner.samefile(path) and any(map(owner.samefile, self._search_order))
        return None if is_borrowed else phases

    def _open_for(self, path: Path, op: str) -> bool:
        """CANN does not support libopapi.so beside the libraries that replace it, so it is opened only if needed."""
        if not _names_operator(path, op):
            return False
        if path not in self._unloadable:
            self._try_to_open(path)
        if path in self._unloadable:
            # A later library's operator of that name is not the one that users get.
            raise Stop("harness", f"{op} was not called: {self._unloadable[path]}", fatal=False)
        return True


def _in_directory_order(paths: list[Path]) -> list[Path]:
    listed = [entry for folder in dict.fromkeys(path.parent for path in paths) for entry in folder.iterdir()]
    return sorted(paths, key=listed.index)


def _names_operator(library: Path, op: str) -> bool:
    with (
        contextlib.suppress(OSError, ValueError),
        library.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as image,
    ):
        return image.find(f"{op}GetWorkspaceSize\0".encode()) >= 0
    return False


def _look_up(library: ctypes.CDLL, op: str) -> Phases | None:
    try:
        plan, launch = library[f"{op}GetWorkspaceSize"], library[op]
    except AttributeError:
        return None
    if _file_of(plan) != _file_of(launch):
        return None
    plan.restype = launch.restype = c_int32
    launch.argtypes = [c_void_p, c_uint64, c_void_p, c_void_p]
    return Phases(plan, launch, _file_of(plan))


def _file_of(function: Any) -> str:
    info = _SymbolInfo()
    dladdr = ctypes.CDLL("libdl.so.2").dladdr
    dladdr.argtypes = [c_void_p, POINTER(_SymbolInfo)]
    dladdr(ctypes.cast(function, c_void_p), ctypes.byref(info))
    return os.fsdecode(info.file or b"")
