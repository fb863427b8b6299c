"""Builds passes.c for one combination of dtypes, and calls it."""

import ctypes
from ctypes import c_double, c_int64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from ...common.compiling import cache_folder, cached_library, run_compiler
from ..dtypes import Array
from .plain import LANES, MERE_GUARD, Figures, Passes

_SOURCE = Path(__file__).with_name("passes.c")
# A fused multiply-add would round once where NumPy rounds twice. Nothing here reads the floating-point flags.
_FLAGS = ("-std=gnu11", "-O3", "-shared", "-fPIC", "-ffp-contract=off", "-fno-trapping-math")
_C_TYPES: dict[np.dtype[Any], str] = {np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
_Out = c_double * len(Figures._fields)


def compile_passes(compiler: list[str], folder: Path, *dtypes: np.dtype[Any]) -> Path:
    library = folder / "passes.so"
    run_compiler([*compiler, *_options(*dtypes), "-o", str(library), str(_SOURCE)])
    return library


def _options(actual: np.dtype[Any], golden: np.dtype[Any], working: np.dtype[Any]) -> list[str]:
    types = (f"-DACTUAL={_C_TYPES[actual]}", f"-DGOLDEN={_C_TYPES[golden]}", f"-DWORKING={_C_TYPES[working]}")
    return [*_FLAGS, *types, f"-DLANES={LANES}", f"-DMERE_GUARD={MERE_GUARD}"]


class CompiledPasses(Passes):
    def __init__(self, actual: np.dtype[Any], golden: np.dtype[Any], working: np.dtype[Any]) -> None:
        super().__init__(working)
        dtypes = (actual, golden, working)
        path = cached_library(
            cache_folder() / "passes",
            "passes",
            (_SOURCE.read_bytes(), _options(*dtypes)),
            lambda compiler, scratch: compile_passes(compiler, scratch, *dtypes),
        )
        library = ctypes.CDLL(str(path))
        self._figures = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int64, c_double, _Out)(("figures", library))
        share_used = ctypes.CFUNCTYPE(c_double, c_void_p, c_void_p, c_void_p, c_int64, c_double, c_double)
        self._share_used = {dtype: share_used((f"share_used_{name}", library)) for dtype, name in _C_TYPES.items()}

    @staticmethod
    def takes(*dtypes: np.dtype[Any]) -> bool:
        return all(dtype in _C_TYPES for dtype in dtypes)

    def figures(self, actual: Array, golden: Array, smallest_normal: float) -> Figures:
        actual, golden = _in_step(actual, golden)
        out = _Out()
        self._figures(actual.ctypes.data, golden.ctypes.data, len(actual), smallest_normal, out)
        return Figures._make(out)

    def share_used(self, actual: Array, golden: Array, floor: Array, rtol: float, step: float) -> float:
        if not self.takes(floor.dtype):
            return super().share_used(actual, golden, floor, rtol, step)
        actual, golden, floor = _in_step(actual, golden, floor)
        addresses = (actual.ctypes.data, golden.ctypes.data, floor.ctypes.data)
        return float(self._share_used[floor.dtype](*addresses, len(actual), rtol, step))


def _in_step(*arrays: Array) -> list[Array]:
    """The loops trust their pointers."""
    if any(array.shape != (len(arrays[0]),) for array in arrays):
        raise ValueError(f"cannot compare arrays of the shapes {[array.shape for array in arrays]}")
    return [np.ascontiguousarray(array) for array in arrays]
