"""A cell of a TTK file is a Python expression. It is read here, and never evaluated."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable
from typing import Any

from ..errors import CaseFileError, shown

_NAMES = {"inf": math.inf, "nan": math.nan, "true": True, "false": False, "none": None}
_MODULES = ("math", "np", "numpy", "torch")
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
# What a Chinese keyboard or a spreadsheet's autocorrection puts in place of ASCII.
_PUNCTUATION = str.maketrans("（）［］｛｝，：‘’“”−－\u00a0\u3000\n", "()[]{},:''\"\"--   ")
_MOST_BITS = 4096
_MOST_REPEATED = 1 << 20
_NUMBER = int | float | complex


def read_cell(text: str) -> Any:
    """Literals, `inf` and `nan`, and arithmetic on them. Any other bare word is text."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text.translate(_PUNCTUATION).strip(), mode="eval")
        return _value(tree.body)
    except CaseFileError:
        raise
    except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error)
        raise CaseFileError(f"{shown(text)} cannot be read: {cause}") from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=None | str() | int() | float() | complex() as constant):
            return constant
        case ast.Tuple():
            return tuple(map(_value, node.elts))
        case ast.List():
            return list(map(_value, node.elts))
        case ast.Dict() if None not in node.keys:
            return dict(zip(map(_value, node.keys), map(_value, node.values), strict=True))
        case ast.Name(id=word):
            return _NAMES.get(word.lower(), word)
        case ast.Attribute(value=ast.Name(id=module), attr=word) if module in _MODULES:
            return _NAMES.get(word.lower(), word)
        case ast.UnaryOp(op=ast.USub()):
            return -_value(node.operand)
        case ast.UnaryOp(op=ast.UAdd()):
            return +_value(node.operand)
        case ast.BinOp() if type(node.op) in _ARITHMETIC:
            return _computed(node.op, _value(node.left), _value(node.right))
        case ast.Call(func=ast.Name(id="float"), args=[argument], keywords=[]):
            return float(_value(argument))
    assert node is not None
    raise CaseFileError(f"{shown(ast.unparse(node))} is code, and a cell is never run. Write out its value.")


def _computed(sign: ast.operator, left: Any, right: Any) -> Any:
    """A slip such as 10**10**10 must not take the run's time or memory."""
    is_integer_power = isinstance(sign, ast.Pow) and isinstance(left, int) and isinstance(right, int)
    if is_integer_power and right * left.bit_length() > _MOST_BITS:
        raise OverflowError("the power is too large")
    if isinstance(sign, ast.Mult):
        for repeated, times in ((left, right), (right, left)):
            if not isinstance(repeated, _NUMBER) and _element_count(repeated) * times > _MOST_REPEATED:
                raise OverflowError("it repeats too much")
    return _ARITHMETIC[type(sign)](left, right)


def _element_count(value: Any) -> int:
    if isinstance(value, str):
        return len(value)
    return 1 + sum(map(_element_count, value)) if isinstance(value, tuple | list) else 1


def read_truth(text: str) -> bool:
    if re.fullmatch(r"true|yes|1(\.0+)?", text, re.IGNORECASE):
        return True
    if re.fullmatch(r"false|no|0(\.0+)?", text, re.IGNORECASE):
        return False
    raise CaseFileError(f"expected True or False, and found {shown(text)}")
