"""What the names and options of ATK's standards mean. docs/atk.md says which figures are inferred."""

import numpy as np
from msgspec import Struct

from ..dtypes import FLOAT16, Array, DType
from ..errors import Errors
from ..tensors import from_bits
from . import whole
from .cann import DoubleBenchmark, MereMare, MixedTolerance, SingleBenchmark, Standard

_MIXED = ("default", "mixed_tolerance_bm", "mixed_tolerance_bm_v2", "stand_quantize")
_SINGLE = ("single_bm",)
_DOUBLE = ("double_benchmark", "cv_fused_double_benchmark")
_OF_WHOLE_OUTPUTS: dict[str, whole.Test] = {
    **dict.fromkeys(("md5", "binary_standard_v2", "binary_standard", "binary"), whole.same_bits),
    "equal": whole.same_values,
    "random_bm": whole.same_distribution,
}
_VARIANTS = {"high_performance": "single", "high_precision": "single-high-precision", "vector_fused": "single-fused"}
# An option that begins with one of these is for that dtype alone.
_PREFIXES = {
    "float16": "fp16_",
    "bfloat16": "bf16_",
    "float32": "fp32_",
    "float8_e4m3fn": "fp8e4m3_",
    "float8_e5m2": "fp8e5m2_",
}
# ATK's options, each with the argument that it is for the standard's class.
_MIXED_OPTIONS = {
    "rtol": "rtol",
    "atol": "atol",
    "required_matched_ratio": "matched_share",
    "max_abs_error_limit": "cap",
    "max_ulp_multiple": "ulps",
}
_SINGLE_OPTIONS = {"error": "error", "eb": "balance"}
_DOUBLE_OPTIONS = {
    "max_re_ration": "mare_ratio",
    "max_re_ratio": "mare_ratio",
    "avg_re_ratio": "mere_ratio",
    "root_mean_squared_ratio": "rmse_ratio",
}


class Accuracy(Struct, frozen=True):
    """The standard that an ATK case names, with its options."""

    name: str = "default"
    variant: str | None = None
    limits: tuple[tuple[str, float], ...] = ()

    def __str__(self) -> str:
        return f"{self.name} ({self.variant})" if self.variant else self.name

    @property
    def is_known(self) -> bool:
        return self.is_tolerance or self.is_double or self.name in _OF_WHOLE_OUTPUTS

    @property
    def is_tolerance(self) -> bool:
        return self.name in (*_MIXED, *_SINGLE)

    @property
    def is_double(self) -> bool:
        return self.name in _DOUBLE

    def whole_output_test(self, dtype: DType) -> whole.Test | None:
        """ATK takes every int8 result for a quantised one."""
        if self.name == "stand_quantize" and dtype.kind == "int":
            return whole.within_one
        if dtype.name == "int8" and (self.is_tolerance or self.is_double):
            return whole.within_one
        return _OF_WHOLE_OUTPUTS.get(self.name)

    def standard(self, dtype: DType) -> Standard | None:
        """For a floating-point result. None where the name is unknown, or is that of a test of the whole output."""
        prefix = _PREFIXES.get(dtype.name, dtype.name)
        if self.name in _MIXED:
            return MixedTolerance(dtype, ulp_at_one=False, **self._arguments(_MIXED_OPTIONS, prefix))
        if self.is_double:
            return DoubleBenchmark(dtype, level=0, **self._arguments(_DOUBLE_OPTIONS))
        if self.name not in _SINGLE:
            return None
        if self.variant or any(option.endswith(("_error", "_eb")) for option, _ in self.limits):
            variant = _VARIANTS.get(self.variant or "", "single")
            return SingleBenchmark(dtype, variant=variant, **self._arguments(_SINGLE_OPTIONS, prefix))
        arguments = self._arguments({"thd": "threshold"}, prefix) | self._arguments({"mare_ratio": "mare_ratio"})
        return MereMareOfRounded(dtype, **arguments)

    def _arguments(self, options: dict[str, str], prefix: str = "") -> dict[str, float]:
        given = dict(self.limits)
        return {argument: given[prefix + option] for option, argument in options.items() if prefix + option in given}


class MereMareOfRounded(MereMare):
    """A suite's golden has the output's dtype. Against a wider one, even a correctly rounded result could fail."""

    def add(self, errors: Errors, nonfinite_mismatches: int = 0) -> None:
        if errors.max_abs:
            errors = Errors(self._rounded(errors.golden + errors.signed), self._rounded(errors.golden), self.dtype)
        super().add(errors, nonfinite_mismatches)

    def _rounded(self, values: Array) -> Array:
        bits = self.dtype.encode(np.clip(values, *self.dtype.limits))
        # torch widens float16 with vector instructions, which NumPy does not.
        rounded = from_bits(bits, FLOAT16).float().numpy() if self.dtype is FLOAT16 else self.dtype.decode(bits)
        return rounded.astype(values.dtype)
