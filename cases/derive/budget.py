"""How far the ci tier is thinned, so that it adds about the same number of cases for any operator.

The shares follow from the sizes of a baseline's axes, so no case is derived in order to count it, and adding to the
contract leaves them as they are. They decide the tier of an id, so the budget and this estimate are fixed for good.
"""

import itertools
from typing import Final, Literal

from ...executors.contract.operator import Operator
from ...golden.dtypes import ORDINARY
from .axes import BOUNDARY_AXES, medium_axes
from .recipe import MAIN_DTYPES, Shares, read_tensors
from .values import LONE_VALUES, VALUES

BUDGET: Final = "budget"
# What a case file's "derive" asks for: the budget, or a share.
Extent = float | Literal["budget"]

# Tiny shapes, twins and large calls come on top of these, and are about 60.
_CASES = 180
# The pairs of a dtype and a class of values are served first, and leave at least this many to the rest.
_FEWEST_OTHERS = 60
# A case that is made for one pair brings others together too.
_CASES_FOR_A_PAIR = 0.75

# Release 0.1 had these shares in its case files, and its ids stay in their tiers.
_RELEASED = {
    0.02: "LayerNorm SWhere",
    0.03: "Add Cast ClampTensor Div ForeachAddListV2 Matmul Mean Mul ReduceSum",
    0.04: "Adds Cat RmsNorm",
    0.05: """CircularPad2d CircularPad3d Clamp ClampMax ClampMin ClampMinTensor Exp ForeachAddScalarV2
        ForeachDivScalarList ForeachExp ForeachMulScalarList ForeachSqrt ForeachSubScalarList InplaceClampMax
        InplaceClampMinTensor InplaceFillTensor InplaceMaskedFillScalar InplaceOne InplaceZero Log Nonzero
        ReflectionPad1d ReflectionPad1dBackward ReflectionPad2d ReflectionPad3d ReplicationPad1dBackward
        ReplicationPad2d ReplicationPad2dBackward ReplicationPad3d Sigmoid Softmax Sqrt Tanh""",
    0.1: "Gelu",
}
_RELEASED_SHARES = {f"aclnn{name}": share for share, names in _RELEASED.items() for name in names.split()}


def shares_of(op: Operator, extent: Extent) -> Shares:
    """`op` is the contract as a baseline states it."""
    if extent != BUDGET:
        return Shares(extent)
    if op.name in _RELEASED_SHARES:
        return Shares(_RELEASED_SHARES[op.name])
    return _within_budget(op)


def _within_budget(op: Operator) -> Shares:
    sizes = {axis: len(labels) for axis, labels in medium_axes(op).items() if axis not in BOUNDARY_AXES}
    crossed = _CASES_FOR_A_PAIR * sum(one * other for one, other in itertools.combinations(sizes.values(), 2))
    values_of_a_dtype = _CASES_FOR_A_PAIR * sum(size for axis, size in sizes.items() if axis.startswith("data:"))
    main_values = values_of_a_dtype * min(sizes["dtype"], MAIN_DTYPES)
    other_values = values_of_a_dtype * sizes["dtype"] - main_values

    kept_values = min(other_values, max(_CASES - _FEWEST_OTHERS - main_values, other_values / 5))
    left = max(_CASES - main_values - kept_values, _FEWEST_OTHERS)
    others = crossed - main_values - other_values + _swept(op, sizes["shape"])
    return Shares(min(left / others, 1), kept_values / other_values if other_values else 1)


def _swept(op: Operator, shapes: int) -> int:
    """About how many cases the other groups have that a share thins."""
    dtype_pairs = 2 * sum(map(len, (*op.mixes.values(), *op.fixed.values()))) + len(op.scalars) * len(ORDINARY)
    scalar_values = 2 * len(op.scalars) * len(VALUES)
    lone_values = 2 * (len(read_tensors(op)) + len(op.scalars)) * len(LONE_VALUES)
    in_place = shapes if op.may_alias else 0
    return len(op.all_dtypes) * (dtype_pairs + scalar_values + lone_values + in_place)
