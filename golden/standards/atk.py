"""What the names and options of ATK's standards mean. docs/atk.md says which figures are inferred."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from ..dtypes import FLOAT16, Array, DType
from ..errors import Errors
from ..tensors import from_bits
from .cann import DoubleBenchmark, MereMare, MixedTolerance, SingleBenchmark, Standard

Factory = Callable[[DType], Standard]

SAME_BITS = ("md5", "binary_standard_v2", "binary_standard", "binary")
SAME_VALUES = ("equal",)
DISTRIBUTION = ("random_bm",)
DOUBLE = ("double_benchmark", "cv_fused_double_benchmark")
_MIXED = ("default", "mixed_tolerance_bm", "mixed_tolerance_bm_v2", "stand_quantize")
_SINGLE = "single_bm"
_VARIANTS = {"high_performance": "single", "high_precision": "single-high-precision", "vector_fused": "single-fused"}
_PREFIXES = {
    "float16": "fp16",
    "bfloat16": "bf16",
    "float32": "fp32",
    "float8_e4m3fn": "fp8e4m3",
    "float8_e5m2": "fp8e5m2",
}
_MIXED_OPTIONS = {"rtol": "rtol", "atol": "atol", "required_matched_ratio": "matched_share"}
_MIXED_OPTIONS |= {"max_abs_error_limit": "cap", "max_ulp_multiple": "ulps"}
# ATK allows a share of a file's cases to fail its test. Each case stands alone here, so chance must seldom fail one.
_SIGNIFICANCE = 1e-6


class Accuracy(Struct, frozen=True):
    name: str = "default"
    variant: str | None = None
    limits: tuple[tuple[str, float], ...] = ()

    def __str__(self) -> str:
        return f"{self.name} ({self.variant})" if self.variant else self.name


def is_known(accuracy: Accuracy) -> bool:
    return accuracy.name in (*SAME_BITS, *SAME_VALUES, *DISTRIBUTION, *DOUBLE, *_MIXED, _SINGLE)


def is_tolerance(accuracy: Accuracy) -> bool:
    return accuracy.name in (*_MIXED, _SINGLE)


def allows_one_off(accuracy: Accuracy, dtype: DType) -> bool:
    """ATK takes every int8 result for a quantised one."""
    if accuracy.name == "stand_quantize":
        return dtype.kind == "int"
    return dtype.name == "int8" and accuracy.name in (*_MIXED, *DOUBLE, _SINGLE)


def factory(accuracy: Accuracy) -> Factory | None:
    """For floating-point results. None where the standard is unknown, or does not go element by element."""
    return partial(_standard, accuracy) if is_known(accuracy) and accuracy.name not in DISTRIBUTION else None


def _standard(accuracy: Accuracy, dtype: DType) -> Standard:
    limits, prefix = dict(accuracy.limits), _PREFIXES.get(dtype.name)
    standard: Standard
    if accuracy.name in (*SAME_BITS, *SAME_VALUES):
        standard = _Equal(dtype)
    elif accuracy.name in DOUBLE:
        standard = WithBenchmark(dtype, level=0)
        mare, mere, rmse = standard.ratios
        mare = limits.get("max_re_ratio", limits.get("max_re_ration", mare))
        standard.ratios = (mare, limits.get("avg_re_ratio", mere), limits.get("root_mean_squared_ratio", rmse))
    elif accuracy.name != _SINGLE:
        standard = MixedTolerance(dtype)
        for option, attribute in _MIXED_OPTIONS.items():
            setattr(standard, attribute, limits.get(f"{prefix}_{option}", getattr(standard, attribute)))
    elif accuracy.variant or any(key.endswith(("_error", "_eb")) for key in limits):
        standard = SingleBenchmark(dtype, _VARIANTS.get(accuracy.variant or "", "single"))
        standard.error = limits.get(f"{prefix}_error", standard.error)
        standard.balance = limits.get(f"{prefix}_eb", standard.balance)
    else:
        standard = _RelativeError(dtype)
        standard.threshold = limits.get(f"{prefix}_thd", standard.threshold)
        standard.mare_ratio = limits.get("mare_ratio", standard.mare_ratio)
    standard.revision = str(accuracy)
    return standard


def _rounded(values: Array, dtype: DType) -> Array:
    bits = dtype.encode(np.clip(values, *dtype.limits))
    return (from_bits(bits, dtype).float().numpy() if dtype is FLOAT16 else dtype.decode(bits)).astype(values.dtype)


class _AgainstRounded(Standard):
    """ATK's golden has the output's dtype. Against a wider one, even a correctly rounded result could fail these."""

    def add(self, errors: Errors, nonfinite_mismatches: int = 0) -> None:
        if errors.max_abs:
            sides = (_rounded(values, self.dtype) for values in (errors.golden + errors.signed, errors.golden))
            errors = Errors(next(sides), next(sides), self.dtype)
        super().add(errors, nonfinite_mismatches)


class _RelativeError(_AgainstRounded, MereMare):
    pass


class _Equal(_AgainstRounded):
    def __init__(self, dtype: DType) -> None:
        super().__init__(dtype, "equal", {dtype.name: 0})

    def _objection(self) -> str | None:
        return f"the values differ by up to {self.totals.max_abs:.3g}" if self.totals.max_abs else None


class WithBenchmark(DoubleBenchmark):
    """`benchmark` holds the whole result of the CPU at the output's own precision, where there is one."""

    benchmark: Array | None = None
    _position = 0

    def add(self, errors: Errors, nonfinite_mismatches: int = 0) -> None:
        start = self._position
        self._position += errors.count if errors.finite is None else len(errors.finite)
        if self.benchmark is not None:
            block = self.benchmark[start : self._position]
            self._block = block if errors.finite is None else block[errors.finite]
        super().add(errors, nonfinite_mismatches)

    def reference(self, golden: Array) -> Array:
        if self.benchmark is None:
            return super().reference(golden)
        return np.where(np.isfinite(self._block), self._block, golden)


def distribution_objection(actual: Array, golden: Array) -> str | None:
    """The two-sample Kolmogorov-Smirnov test."""
    if np.isnan(actual).any() and not np.isnan(golden).any():
        return "the result holds NaN, and the golden does not"
    if not len(actual):
        return None
    samples = [np.sort(side) for side in (actual, golden)]
    points = np.unique(np.concatenate(samples))
    first, second = (np.searchsorted(sample, points, "right") / len(sample) for sample in samples)
    distance, limit = float(np.abs(first - second).max()), math.sqrt(-math.log(_SIGNIFICANCE / 2) / len(actual))
    return f"the distributions lie {distance:.3g} apart, and chance explains {limit:.3g}" if distance > limit else None
