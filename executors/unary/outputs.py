"""How the functions of one tensor treat an output of another dtype."""

from collections.abc import Sequence

from .. import COMPLEX, FLOAT64, FLOATS, Contract, DType, unchecked_output

INEXACT = (*FLOATS, FLOAT64, *COMPLEX)


def cast_unchecked(dtypes: Sequence[DType]) -> Contract:
    """The page lists these for the output, and the source asks only whether the result can be cast to it."""
    return {"mixes": {"out": dtypes}, "lenient": lambda c: unchecked_output(c, dtypes)}
