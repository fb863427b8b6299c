"""Comparisons of a tensor with a tensor or a scalar."""

from . import Rule, define_comparison

define_comparison("aclnnEqTensor", "eq.Tensor")
define_comparison("aclnnLtTensor", "lt.Tensor")
define_comparison("aclnnGtTensor", "gt.Tensor")
# It returns before any check if an operand is empty.
define_comparison("aclnnLeTensor", "le.Tensor", lenient=lambda c: 0 in (c.self.size, c.other.size))

define_comparison("aclnnEqScalar", "eq.Scalar")
define_comparison("aclnnNeScalar", "ne.Scalar")
define_comparison("aclnnLeScalar", "le.Scalar")
define_comparison("aclnnGtScalar", "gt.Scalar")
define_comparison("aclnnGeScalar", "ge.Scalar")
# Before the 950, the source answers a null operand with 561103, where the page has 161001.
define_comparison("aclnnLtScalar", "lt.Scalar", rules=[Rule("null", status=None)])
