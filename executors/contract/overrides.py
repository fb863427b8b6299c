"""A project's own corrections to a tolerance, a contract or a check. Each needs a reason, which reports list."""

import fnmatch
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from ...common.text import suggest
from ...common.versions import VersionRange
from ...golden.dtypes import DType, dtype_named
from ...golden.targets import PRODUCTS, Target, release_text
from .operator import Operator
from .registry import find_operator, operators
from .rules import rules_of

Check = Literal["values", "never_written", "out_of_bounds", "input_modified", "not_deterministic", "status"]


class Override(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    reason: Annotated[str, Meta(pattern=r"\S", description="why; reports list it")]
    op: Annotated[str, Meta(description="a name, or a pattern with *")] = "*"
    dtype: str | None = None
    product: str | None = None
    cann: Annotated[str, Meta(description='a range such as ">=9.0,<9.1"')] | None = None
    rtol: (
        Annotated[float, Meta(ge=0, le=1, description="replaces the tolerance, or the demand for equal bits")] | None
    ) = None
    supported: Annotated[bool, Meta(description="whether the operator takes `dtype`")] | None = None
    rule: Annotated[str, Meta(description="the rule that `status` or `outcome` changes")] | None = None
    status: int | Literal["any"] | None = None
    outcome: Literal["refused", "disputed", "unsettled", "outside", "allowed"] | None = None
    ignore: Annotated[Check, Meta(description="findings of this kind only warn")] | None = None

    def covers(self, op: str) -> bool:
        return any(fnmatch.fnmatchcase(op.lower(), prefix + self.op.lower()) for prefix in ("", "aclnn"))

    def applies(self, op: str, dtype: DType | None, target: Target) -> bool:
        return (
            self.covers(op)
            and (self.dtype is None or dtype_named(self.dtype) is dtype)
            and self._is_for_product(target)
            and self._is_for_release(target)
        )

    def _is_for_product(self, target: Target) -> bool:
        """An unknown chip borrows A2's sizes, and is no A2 for that."""
        if self.product is None:
            return True
        if target.has_cann and not target.product_known:
            return False
        return self.product.lower() == target.product.lower()

    def _is_for_release(self, target: Target) -> bool:
        if self.cann is None:
            return True
        if target.has_cann and target.cann is None:
            return False
        return (target.cann or release_text(target.release)) in VersionRange(self.cann)

    def validate(self) -> None:
        """Raises ValueError, also for a setting that would have no effect."""
        covered = [op for op in operators().values() if self.covers(op.name)]
        if not covered and self.rule is not None:
            find_operator(self.op)
        if self.dtype is not None:
            dtype_named(self.dtype)
        if self.product is not None and self.product.lower() not in map(str.lower, PRODUCTS):
            raise ValueError(f'unknown product "{self.product}". The products are {", ".join(PRODUCTS)}.')
        if self.cann is not None:
            VersionRange(self.cann)
        if all(effect is None for effect in (self.rtol, self.supported, self.rule, self.ignore)):
            raise ValueError('it changes nothing: give "rtol", "supported", "rule" or "ignore"')
        if self.supported is not None and self.dtype is None:
            raise ValueError('"supported" needs a "dtype"')
        if (self.rule is None) != (self.status is None and self.outcome is None):
            raise ValueError('"rule" goes with "status" or "outcome"')
        if self.rule is not None:
            _check_rule(self.rule, covered)


def _check_rule(name: str, covered: Iterable[Operator]) -> None:
    names = dict.fromkeys(rule.name for op in covered for rule in rules_of(op))
    if name not in names:
        raise ValueError(f'unknown rule "{name}".' + (suggest(name, names) or f" The rules are {', '.join(names)}."))


def last(overrides: Iterable[Override], setting: str) -> Any:
    """The value that the last override to give this setting gives, or None."""
    values = [getattr(override, setting) for override in overrides]
    return next((value for value in reversed(values) if value is not None), None)
