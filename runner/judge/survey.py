"""What a golden says about its case, whatever the device does."""

import cmath

import numpy as np

from ...executors.contract.call import Slot
from ...golden.compare import Piece, same_bits
from ...golden.dtypes import Array, DType
from ...golden.targets import Target
from ...golden.tolerance import Tolerance
from ..staging import Staged

NEEDS_NONFINITE = "the device saturates, and the case needs infinity or NaN"
_ALL_ZERO, _ALL_NAN, _UNTOUCHED = "all zero", "all NaN", "left untouched"


class Survey:
    """Is shown each piece of the golden once."""

    def __init__(self, staged: Staged, target: Target) -> None:
        self._staged, self._saturates = staged, target.saturates
        self.passing_fillings = [_ALL_ZERO, _ALL_NAN, _UNTOUCHED]  # the trivial outputs that would pass
        self.is_beyond_device = False  # it saturates, and the golden needs infinity or NaN

    def see(self, slot: Slot, dtype: DType, tolerance: Tolerance | None, piece: Piece) -> None:
        if self._saturates and not self.is_beyond_device:
            self.is_beyond_device = _needs_nonfinite(dtype, tolerance, piece.golden)
        if len(piece.golden) and self.passing_fillings:
            bits = dtype.encode(piece.golden) if tolerance else piece.golden
            self.passing_fillings = [
                filling
                for filling in self.passing_fillings
                if self._would_pass(filling, slot, dtype, piece, bits)
                or (filling == _ALL_ZERO and _allowance_reaches_zero(piece, tolerance))
            ]

    def _would_pass(self, filling: str, slot: Slot, dtype: DType, piece: Piece, bits: Array) -> bool:
        # The first element settles nearly every case.
        if filling == _ALL_ZERO:
            return bits.item(0) == 0 and not bits.view(np.uint8).any()
        if filling == _ALL_NAN:
            may_be_nan = dtype.is_inexact and cmath.isnan(dtype.decode(bits[:1]).item())
            return may_be_nan and bool(np.isnan(dtype.decode(bits)).all())
        if slot not in self._staged.tensors or self._staged.role(slot) != "updated":
            return False
        return same_bits(self._staged.inputs[slot].flat[piece.start : piece.start + len(bits)], bits)


def _allowance_reaches_zero(piece: Piece, tolerance: Tolerance | None) -> bool:
    """As it does under a contract's `scale`, or a project's `rtol`, that is large enough to allow anything."""
    if tolerance is None:
        return False

    def reaches(part: slice) -> bool:
        size = np.abs(piece.golden[part])
        floor = 0 if piece.scale is None else piece.scale[part]
        return bool((np.isfinite(size) & (size <= tolerance.rtol * np.maximum(size, floor))).all())

    # The first element settles nearly every case.
    with np.errstate(all="ignore"):
        return reaches(slice(1)) and reaches(slice(None))


def is_nonfinite(dtype: DType, bits: Array) -> bool:
    if not dtype.is_inexact:
        return False
    if dtype.is_minifloat or dtype.kind == "complex":
        return not np.isfinite(dtype.decode(bits)).all()
    infinity = dtype.encode([np.inf])[0]
    return bool((bits & infinity == infinity).any())


def _needs_nonfinite(dtype: DType, tolerance: Tolerance | None, golden: Array) -> bool:
    if tolerance is None:
        return is_nonfinite(dtype, golden)
    reach = float(np.abs(golden).max(initial=0)) * (1 + tolerance.rtol)
    return not reach < dtype.limits[1]  # also for NaN
