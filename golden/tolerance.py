"""How far an arithmetic result may lie from its golden: `rtol * max(|golden|, scale)` and one subnormal step."""

from dataclasses import dataclass

from .dtypes import FLOAT32, DType

# The current standard's figures. It has none for float64, where ours still shows a detour through float32.
RTOL = {
    "float16": 2.0**-9,
    "bfloat16": 2.0**-6,
    "float32": 2.0**-10,
    "float64": 2.0**-30,
    "float8_e4m3fn": 2.0**-2,
    "float8_e5m2": 2.0**-1,
    "hifloat8": 2.0**-1,
}
# Exceeding this only warns: no hardware figures yet say that correct kernels stay inside it.
TIGHT_FLOAT32_RTOL = 2.0**-14


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    step: float
    tight_rtol: float | None = None


def has_tolerance(dtype: DType) -> bool:
    return dtype.part.name in RTOL


def tolerance_for(*dtypes: DType, rtol: float | None = None) -> Tolerance:
    """The tolerance of a result that has passed through these dtypes. The coarsest decides."""
    parts = [dtype.part for dtype in dtypes if dtype.is_inexact]
    step = max((part.smallest for part in parts), default=0.0)
    if rtol is not None:
        return Tolerance(rtol, step)
    for part in parts:
        if not has_tolerance(part):
            raise ValueError(f"there is no tolerance for arithmetic in {part}; give one in an override")
    coarsest = max(parts, key=lambda part: RTOL[part.name])
    return Tolerance(RTOL[coarsest.name], step, TIGHT_FLOAT32_RTOL if coarsest is FLOAT32 else None)
