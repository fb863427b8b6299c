"""The values that matter to an operator: where it overflows, underflows or changes its formula."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ...golden.data import Named, is_class, unknown_class
from ...golden.patterns import numbered
from .call import Call

if TYPE_CHECKING:
    from .operator import Operator

# What `notable` says of a tensor: names of classes of values, or a function of the call that gives them.
Notable = Sequence[str] | Callable[[Call], Sequence[str]]

# For the input of a softmax. Without its maximum, a row's powers overflow or vanish; masks leave whole tiles at -inf.
LOGITS = (
    "minus-inf-leading",
    "minus-inf-trailing",
    "minus-inf-rows",
    "lowest-leading",
    "rising",
    "falling",
    "peak-last",
    "mean_100",
    "mean_-1000",
    "mean_-100000",
)
# For a row whose variance is taken. Its squares cancel, overflow float16, or are as small as an epsilon.
MOMENTS = ("mean_1000", "mean_100", "within_1000", "within_0.003", "zero-rows", "rising")
# For the terms of a sum, which pile up beyond the range or the precision of 16 bits.
TERMS = ("mean_1000", "mean_2", "peak-first")
# For a row in which the largest or the smallest is sought. A start or a padding of 0 or of 65504 would win.
CANDIDATES = ("mean_-100000", "mean_100000", "mean_-1000", "minus-inf-rows", "nan-rows", "halves")
# For the terms of a sum of squares, which leave float16 at either end.
SQUARES = ("within_1000", "within_0.0003", "mean_2", "peak-last")


def around(*points: float) -> tuple[str, ...]:
    """The classes of values that lie on both sides of these points. One that is not finite has no sides."""
    return tuple(numbered("around", point) for point in points if math.isfinite(point))


# Where an exponential overflows, turns subnormal and vanishes, in float16 and in float32.
EXPONENTS = around(0, 11.09, -9.7, -17.3, 88.72, -87.33, -103.3)
# Where a sigmoid reaches 0 or 1, and where the exponential inside it overflows, on either side.
GATES = around(0, 11.09, -11.09, 17, -17, 88.72, -88.72)


def notable_in(op: Operator, call: Call, name: str) -> Sequence[str]:
    stated = op.notable.get(name, ())
    if not callable(stated):
        return stated
    if not call.members(name):
        return ()
    found = stated(call)
    if flaw := misnamed(found):
        raise ValueError(f'{op.name}: notable: "{name}": {flaw}')
    return found


def misnamed(classes: object) -> str | None:
    if not isinstance(classes, list | tuple):
        return f'{classes!r} is not a list of classes of values, such as around(88.7) or ["mean_1000"].'
    for name in classes:
        if not isinstance(name, str):
            advice = f'"{name.name}"' if isinstance(name, Named) else "*around(...) for a number"
            return f"{name!r} is not the name of a class of values. Write {advice}."
        if not is_class(name):
            return unknown_class(name)
    return None
