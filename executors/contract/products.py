"""Groups of products that many contracts share."""

from collections.abc import Sequence

from ...golden.dtypes import BFLOAT16, DType
from .operator import Support

NEWER = ("A2", "A3", "950")
OLDER = ("910", "310P")
CLASSIC = NEWER + OLDER


def by_generation(dtypes: Sequence[DType]) -> list[Support]:
    """These dtypes, less bfloat16 on the chips before A2."""
    return [Support(dtypes, on=NEWER), Support([dtype for dtype in dtypes if dtype is not BFLOAT16])]
