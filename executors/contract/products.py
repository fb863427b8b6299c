"""Groups of products that many contracts share."""

from collections.abc import Sequence

from ...common.names import PRODUCTS
from ...golden.dtypes import BFLOAT16, DType
from .call import Call
from .operator import Rule, Support

NEWER = ("A2", "A3", "950")
OLDER = ("910", "310P")
CLASSIC = NEWER + OLDER
BEFORE_THE_950 = tuple(product for product in PRODUCTS if product != "950")
# The pages deny bfloat16 to these products outright, and the source looks only at the tensors.
BFLOAT16_VALUE = Rule("bfloat16 value", lambda c: c.value.dtype is BFLOAT16, "disputed", on=OLDER)


def as_listed(dtypes: Sequence[DType], older: tuple[str, ...] = OLDER) -> list[Support]:
    """For pages that list the `older` products from CANN 9.0 on. The source accepts them all, in every release."""
    plain = [dtype for dtype in dtypes if dtype is not BFLOAT16]
    return [Support(dtypes, on=NEWER), Support(plain, on=older, since=(9, 0)), Support(plain, disputed=True)]


def by_generation(dtypes: Sequence[DType]) -> list[Support]:
    """These dtypes, less bfloat16 on the chips before A2."""
    return [Support(dtypes, on=NEWER), Support([dtype for dtype in dtypes if dtype is not BFLOAT16])]


def unchecked_output(call: Call, dtypes: Sequence[DType]) -> bool:
    """For `lenient`, where the source leaves an output dtype that the product may lack to a later step."""
    return call.out.dtype is not call.lead.dtype and (call.out.dtype is BFLOAT16 or call.out.dtype not in dtypes)
