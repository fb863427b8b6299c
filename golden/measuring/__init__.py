"""The passes over a block of results: one compiled loop, or NumPy with the same bits where that cannot be built."""

from functools import cache
from typing import Any

import numpy as np

from ...common.compiling import CompileError, NoCompiler
from .compiled import CompiledPasses
from .plain import Figures, Passes, binades

__all__ = ["Figures", "Passes", "binades", "passes_for"]


@cache
def passes_for(actual: np.dtype[Any], golden: np.dtype[Any], working: np.dtype[Any]) -> Passes:
    if CompiledPasses.takes(actual, golden):
        try:
            return CompiledPasses(actual, golden, working)
        except (NoCompiler, CompileError, OSError):
            pass
    return Passes(working)
