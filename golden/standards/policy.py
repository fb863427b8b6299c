"""Which standard decides on a call's values."""

from dataclasses import dataclass

from ..dtypes import DType
from ..tolerance import Tolerance, tolerance_for
from . import whole
from .atk import Accuracy
from .cann import CURRENT, OURS, STANDARDS, Standard


@dataclass(frozen=True)
class Policy:
    """At most one of `named` and `accuracy` is given, and it decides. With neither, our own tolerance does."""

    rtol: float | None = None  # a project's own, in place of ours
    named: str | None = None  # one of CANN's standards
    accuracy: Accuracy | None = None

    @property
    def decider(self) -> str:
        return self.named or str(self.accuracy or OURS)

    @property
    def is_ours(self) -> bool:
        return self.named is None and self.accuracy is None

    @property
    def wants_benchmark(self) -> bool:
        """Whether errors are held against those that the CPU makes at the same precision."""
        if self.accuracy is not None:
            return self.accuracy.is_double
        return self.decider.startswith("double")

    @property
    def is_tolerance(self) -> bool:
        """Whether any result that is near enough to the true one passes."""
        return self.accuracy is None or self.accuracy.is_tolerance

    def tolerance(self, dtype: DType, is_exact: bool, *rounded_in: DType) -> Tolerance | None:
        """Our own rule for an output, which is applied whatever decides. None demands equal bits."""
        if not dtype.is_inexact or (is_exact and self.rtol is None):
            return None
        return tolerance_for(dtype, *rounded_in, rtol=self.rtol)

    def standard(self, dtype: DType) -> Standard | None:
        """A new one, for one output: that which decides, or CANN's current one to stand beside ours."""
        if self.accuracy is not None:
            return self.accuracy.standard(dtype.part)
        return STANDARDS[self.named or CURRENT](dtype.part)

    def whole_output_test(self, dtype: DType) -> whole.Test | None:
        return self.accuracy.whole_output_test(dtype) if self.accuracy else None


def choose_policy(named: str | None, rtol: float | None, accuracy: Accuracy | None) -> Policy:
    """--standard outranks a project's own tolerance, and that outranks the standard of an ATK case."""
    if named not in (None, OURS):
        return Policy(rtol, named=named)
    if named is not None or rtol is not None:
        return Policy(rtol)
    return Policy(accuracy=accuracy)
