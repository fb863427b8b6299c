"""Calls each function of a statement once, so that a misspelt name or a result of the wrong kind shows at once."""

from collections.abc import Callable, Iterator
from numbers import Integral, Number
from typing import Any

from ...golden.dtypes import DType
from .call import Call, Scalar, Tensor, UnknownArgument
from .mistakes import FUNCTIONS_OF_THE_CALL, ContractError, check_values, choose, inside, require
from .operator import Form, Operator

# Forms are tried on each of these, so that those which need many dimensions, or few, are seen too.
_SHAPES = ((3, 4, 11), (2, 3, 2, 3, 2, 3, 4, 5), (6, 7), (41,))


def try_out(op: Operator) -> None:
    for label, form in op.forms.items():
        with inside(f'forms: "{label}"'):
            _try_form(op, form)
    call = _trial_call(op)
    for field, name, function in functions_of_the_call(op):
        with inside(f'{field}: "{name}"' if name else field):
            try:
                result = function(call)
            except UnknownArgument as error:
                raise ContractError(str(error)) from None
            except Exception:
                continue  # the trial call need not be a valid one
            _check_result(op, field, name, result)


def functions_of_the_call(op: Operator) -> Iterator[tuple[str, str, Callable[[Call], Any]]]:
    """Each behind its field, and behind its name if the field has several."""
    found: list[tuple[str, str, Any]] = [(field, "", getattr(op, field)) for field in FUNCTIONS_OF_THE_CALL]
    for field in ("converts", "data", "usual_data", "scratch"):
        found += [(field, name, function) for name, function in getattr(op, field).items()]
    found += [("modes", mode.name, mode.of) for mode in op.modes]
    found += [("rules", rule.name, rule.broken) for rule in op.rules]
    found += [("properties", entry.name, entry.when) for entry in op.properties]
    for other in op.alternatives:
        own = (other.compute, other.when, *(other.converts or {}).values())
        found += [("alternatives", "", function) for function in own]
    return ((field, name, function) for field, name, function in found if callable(function))


def _is_sequence_of(is_member: Callable[[Any], bool], value: Any) -> bool:
    return isinstance(value, tuple | list | range) and all(map(is_member, value))


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral)


def _is_shape(value: Any) -> bool:
    return _is_sequence_of(_is_whole, value)


def _is_dtype(value: Any) -> bool:
    return value is None or isinstance(value, DType)


def _check_result(op: Operator, field: str, name: str, result: Any) -> None:
    outputs = len(op.written)
    match field:
        case "shape" if result is None or op.per_member:
            pass  # it may have no answer for a call that is invalid
        case "shape" if outputs == 1:
            require(_is_shape(result), result, "a shape such as (2, 3)")
        case "shape":
            is_one_each = _is_sequence_of(_is_shape, result) and len(result) == outputs
            require(is_one_each, result, f"a shape for each of the {outputs} outputs")
        case "dtype":
            is_one_each = _is_sequence_of(_is_dtype, result) and len(result) == outputs
            require(_is_dtype(result) or is_one_each, result, "a dtype such as FLOAT32, or one for each output")
        case "compute" | "through" | "converts":
            require(_is_dtype(result), result, "a dtype such as FLOAT32")
        case "independent":
            require(_is_whole(result), result, "a number of dimensions")
        case "data" | "usual_data":
            is_for_members = op.parameters[name].kind == "tensors" and isinstance(result, list | tuple)
            for values in result if is_for_members else [result]:
                check_values(op, name, values)


def _try_form(op: Operator, form: Form) -> None:
    for shape in _SHAPES:
        try:
            arguments = form(shape)
        except Exception:
            continue  # a form need not suit every shape
        if arguments is None:
            continue
        require(isinstance(arguments, dict), arguments, "a dict")
        for name, value in arguments.items():
            choose("parameter", name, op.parameters)
            if value is not None:
                with inside(f'"{name}"'):
                    _check_argument(op.parameters[name].kind, value)


def _is_tensor(value: Any) -> bool:
    return _is_shape(value) or (isinstance(value, dict) and value.keys() <= {"shape", "dtype", "layout"})


def _check_argument(kind: str, value: Any) -> None:
    match kind:
        case "tensor":
            require(_is_tensor(value), value, 'a shape such as (7,), or a dict with "shape", "dtype" or "layout"')
        case "tensors":
            is_for_all = isinstance(value, dict) and _is_tensor(value)
            require(is_for_all or _is_sequence_of(_is_tensor, value), value, "a list of shapes")
        case "int":
            require(_is_whole(value), value, "a whole number")
        case "scalar" | "float" | "bool":
            require(isinstance(value, Number), value, "a number")
        case "ints" | "floats" | "bools":
            require(isinstance(value, list), value, "a list of numbers")


def _trial_call(op: Operator) -> Call:
    dtype = op.all_dtypes[0]
    tensor, scalar = Tensor(dtype, _SHAPES[0]), Scalar(dtype, 1)
    by_kind: dict[str, Any] = {"tensor": tensor, "tensors": [tensor], "scalar": scalar, "scalars": [scalar]}
    by_kind |= {"ints": [1, 1], "floats": [1.0], "bools": [True], "text": "", "dtype": dtype}
    return Call({name: by_kind.get(parameter.kind, 1) for name, parameter in op.parameters.items()}, tensor)
