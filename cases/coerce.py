"""Fitting a number to a parameter of a C prototype, whichever kind of file gave the number."""

import re

from ..executors.contract.prototype import Parameter
from ..golden.dtypes import DTYPES, FLOAT32, DType
from .errors import CaseFileError
from .fields import integer

_DTYPE_BY_CODE = {dtype.code: dtype for dtype in DTYPES}


def coerce(parameter: Parameter, number: float) -> bool | int | float | DType:
    """What the operator receives for a plain parameter, or for one member of an array. Raises CaseFileError."""
    kind = parameter.kind.removesuffix("s")
    if kind == "bool":
        return bool(number)
    if kind == "float":
        return FLOAT32.round(number).real if parameter.c_type == "float" else float(number)
    if kind == "int":
        return integer(number, *_integer_limits(parameter.c_type))
    if kind == "dtype" and number in _DTYPE_BY_CODE:
        return _DTYPE_BY_CODE[int(number)]
    raise CaseFileError(f"{number} is no value for {parameter}")


def _integer_limits(c_type: str) -> tuple[int, int]:
    sized = {"int": "int32_t", "aclIntArray*": "int64_t"}.get(c_type, c_type)
    bits = int(re.sub(r"\D", "", sized))
    return (0, 2**bits - 1) if sized.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
