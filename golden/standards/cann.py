"""CANN's official precision standards. They judge floating-point arithmetic; for all else they demand equal bits."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import ClassVar

import numpy as np

from ..dtypes import Array, DType
from ..errors import Errors, Totals

OURS = "opconform"
CURRENT = "mixed"
CURRENT_REVISION = "mixed 2026-07-15"

ByDtype = Mapping[str, float]


def _powers(*exponents: int) -> dict[str, float]:
    names = ("float16", "bfloat16", "float32", "float8_e4m3fn", "float8_e5m2")
    return {name: 2.0**exponent for name, exponent in zip(names, exponents, strict=False)}


class Standard:
    """Judges one output, block by block. Infinities and NaN must match, as in Huawei's TTK."""

    def __init__(self, dtype: DType, revision: str, limits: ByDtype) -> None:
        self.dtype = dtype
        self.revision = revision
        self.applies = dtype.name in limits
        self.totals = Totals()

    def add(self, errors: Errors, nonfinite_mismatches: int = 0) -> None:
        self.totals.add(errors)
        self.totals.mismatches += nonfinite_mismatches
        self._observe(errors)

    def objection(self) -> str | None:
        """Why the output fails, or None if it passes."""
        if self.totals.mismatches:
            return f"{self.totals.mismatches:,} elements differ in being infinite or NaN"
        return self._objection() if self.totals.measured else None

    def _limit(self, given: float | None, usual: ByDtype) -> float:
        return usual.get(self.dtype.name, 0) if given is None else given

    def _observe(self, errors: Errors) -> None:
        """Count what the totals do not."""

    def _objection(self) -> str | None:
        raise NotImplementedError


class MixedTolerance(Standard):
    """The cap is a constant "or 32 ULP". ATK takes the ULP at the golden value, and TTK at 1."""

    RTOL = _powers(-9, -6, -10, -2, -1)
    ATOL = _powers(-9, -6, -16, -4, -3)
    CAP: ClassVar[ByDtype] = dict(zip(RTOL, (0.1, 1, 0.01, 1, 0.1), strict=True))

    def __init__(
        self,
        dtype: DType,
        *,
        ulp_at_one: bool = False,
        rtol: float | None = None,
        atol: float | None = None,
        cap: float | None = None,
        matched_share: float = 0.99,
        ulps: float = 32.0,
    ) -> None:
        super().__init__(dtype, "mixed-ttk 2026-07-15" if ulp_at_one else CURRENT_REVISION, self.RTOL)
        self.rtol = self._limit(rtol, self.RTOL)
        self.atol = self._limit(atol, self.ATOL)
        self.cap = self._limit(cap, self.CAP)
        self.matched_share, self.ulps = matched_share, ulps
        self._ulp_at_one = ulp_at_one
        self._unmatched = self._over_cap = 0

    def _observe(self, errors: Errors) -> None:
        if errors.max_abs > self.atol and max(errors.max_rel, errors.mare) > self.rtol / 2:
            self._unmatched += int(np.count_nonzero(errors.absolute > self.atol + self.rtol * errors.magnitude))
        if errors.max_abs > self.cap and (self._ulp_at_one or errors.max_ulp > self.ulps):
            in_ulps = self.ulps * self.dtype.epsilon * (1.0 if self._ulp_at_one else errors.binades())
            self._over_cap += int(np.count_nonzero(errors.absolute > np.maximum(in_ulps, self.cap)))

    def _objection(self) -> str | None:
        matched = (self.totals.measured - self._unmatched) / self.totals.measured
        if matched < self.matched_share:
            return f"{matched:.2%} of the elements match, and {self.matched_share:.0%} must"
        if self._over_cap:
            return f"{self._over_cap:,} elements are over the cap of {self.cap:g} or {self.ulps:g} ULP"
        return None


class MereMare(Standard):
    THRESHOLD = _powers(-10, -7, -13, -3, -2)

    def __init__(self, dtype: DType, *, threshold: float | None = None, mare_ratio: float = 10.0) -> None:
        super().__init__(dtype, "mere-mare 2026-04-09", self.THRESHOLD)
        self.threshold = self._limit(threshold, self.THRESHOLD)
        self.mare_ratio = mare_ratio

    def _objection(self) -> str | None:
        mere = self.totals.relative_sum / self.totals.measured
        if mere >= self.threshold:
            return f"MERE {mere:.3g} is not under {self.threshold:.3g}"
        if self.totals.mare >= self.mare_ratio * self.threshold:
            return f"MARE {self.totals.mare:.3g} is not under {self.mare_ratio * self.threshold:.3g}"
        return None


class SingleBenchmark(Standard):
    """The figures are those of Huawei's ATB tests. They let any negative bias pass; here its size counts."""

    ERROR: ClassVar[Mapping[str, ByDtype]] = {
        "single": _powers(-8, -7, -11),
        "single-high-precision": _powers(-11, -8, -14),
        "single-fused": _powers(-9, -7, -12),
    }
    BALANCE = _powers(-10, -7, -14)

    def __init__(
        self, dtype: DType, *, variant: str = "single", error: float | None = None, balance: float | None = None
    ) -> None:
        super().__init__(dtype, f"{variant} 2026-08", self.BALANCE)
        self.error = self._limit(error, self.ERROR[variant])
        self.balance = self._limit(balance, self.BALANCE)
        self._over = 0

    def _observe(self, errors: Errors) -> None:
        self._over += int(np.count_nonzero(errors.absolute > self.error * np.maximum(errors.magnitude, 1)))

    def _objection(self) -> str | None:
        if self._over:
            return f"{self._over:,} elements are over the error limit of {self.error:.3g}"
        balance = self.totals.balance_sum / self.totals.measured
        return f"the error balance {balance:.3g} is over {self.balance:.3g}" if abs(balance) > self.balance else None


class DoubleBenchmark(Standard):
    """Ratios to the error of a reference of the same precision: by default the golden, correctly rounded."""

    RATIOS = ((10.0, 2.0, 2.0), (5.0, 1.5, 1.5), (2.0, 1.2, 1.2))
    SMALL = _powers(-11, -8, -14, -4, -3)  # also the floor under the reference's figures, as in TTK and msprobe
    SMALL_ERROR = _powers(-16, -16, -30, -6, -5)

    def __init__(
        self,
        dtype: DType,
        *,
        level: int = 1,
        mare_ratio: float | None = None,
        mere_ratio: float | None = None,
        rmse_ratio: float | None = None,
    ) -> None:
        super().__init__(dtype, f"double-l{level} 2026-04-09", self.SMALL)
        pairs = zip((mare_ratio, mere_ratio, rmse_ratio), self.RATIOS[level], strict=True)
        self.ratios = [usual if given is None else given for given, usual in pairs]
        self.floor = self.SMALL.get(dtype.name, 0)
        self._sides = (Totals(), Totals())
        self._benchmark: Array | None = None
        self._position = 0

    def use_benchmark(self, values: Array) -> None:
        """The whole result of the CPU at the output's own precision becomes the reference. Before any `add`."""
        self._benchmark = values

    def _reference(self, errors: Errors) -> Array:
        """For the block that is being added."""
        if self._benchmark is None:
            return self.dtype.decode(self.dtype.encode(np.clip(errors.golden, *self.dtype.limits)))
        start = self._position
        self._position += errors.count if errors.finite is None else len(errors.finite)
        block = self._benchmark[start : self._position]
        if errors.finite is not None:
            block = block[errors.finite]
        return np.where(np.isfinite(block), block, errors.golden)

    def _observe(self, errors: Errors) -> None:
        small = errors.magnitude < self.SMALL[self.dtype.name]
        golden = errors.golden
        for side, values in zip(self._sides, (golden + errors.signed, self._reference(errors)), strict=True):
            side.add(Errors(values[~small], golden[~small], self.dtype))
            side.mismatches += int(np.count_nonzero(abs(values - golden)[small] > self.SMALL_ERROR[self.dtype.name]))

    def measured_ratios(self) -> list[float]:
        """MARE, MERE and RMSE, each over the reference's."""
        device, reference = (side.metrics() for side in self._sides)
        pairs = ((device.mare, reference.mare), (device.mere, reference.mere), (device.rmse, reference.rmse))
        return [own / (max(other, self.floor) or math.ulp(0)) for own, other in pairs]

    def _objection(self) -> str | None:
        for name, ratio, limit in zip(("MARE", "MERE", "RMSE"), self.measured_ratios(), self.ratios, strict=True):
            if ratio > limit:
                return f"the {name} ratio {ratio:.3g} is over {limit:g}"
        device, reference = (side.mismatches for side in self._sides)
        if device > 2 * max(reference, 1):
            return f"{device:,} small values are off, against {reference:,} of the reference"
        return None


STANDARDS: dict[str, Callable[[DType], Standard]] = {
    "mixed": MixedTolerance,
    "mixed-ttk": partial(MixedTolerance, ulp_at_one=True),
    "mere-mare": MereMare,
    **{variant: partial(SingleBenchmark, variant=variant) for variant in SingleBenchmark.ERROR},
    **{f"double-l{level}": partial(DoubleBenchmark, level=level) for level in range(3)},
}
