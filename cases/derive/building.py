"""From a recipe, which is a few labels, to the call that they name."""

import math
from functools import cache, lru_cache
from typing import Any

from ...executors.contract.call import Call, Scalar, Tensor
from ...executors.contract.following import as_data, follows
from ...executors.contract.operator import Operator
from ...golden.conversion import fits
from ...golden.data import ORDINARY_DATA, Choice, Data, Named
from ...golden.dtypes import BOOL, DType, dtype_named
from ...golden.fractals import FRACTAL_LAYOUTS, NZ
from ...golden.layout import Layout, Shape
from ...golden.targets import REFERENCE_CHIP, Chip
from .shapes import SIZERS
from .values import VALUES, value_for

# An axis -> the label chosen on it. The axes are "dtype", "shape", "form", "rows", "sized" and "format", and
# "layout:NAME", "data:NAME" and "dtype:NAME" for an argument. What is left out is plain.
Recipe = dict[str, str]
Args = dict[str, Any]

# A form may make a call this much larger than its shape.
_GROWTH, _GROWTH_ALLOWANCE = 2.5, 250_000
_ROWS = {"3-rows": (3,), "2x2-rows": (2, 2)}

_dtype = cache(dtype_named)
_is_dense = lru_cache(maxsize=4096)(Layout.is_dense)


def build(op: Operator, recipe: Recipe, chip: Chip = REFERENCE_CHIP) -> Call | None:
    """None where the choices do not go together."""
    shape = shape_of(op, recipe, chip)
    call = _call(op, recipe, shape)
    if call is not None and "sized" in recipe:
        call = _with_output_as_wide(op, recipe, shape, call)
    if call is None or _outgrows(op, call, shape) or not _layouts_show(recipe, call):
        return None
    return call


def call_on(op: Operator, recipe: Recipe, shape: Shape) -> Call | None:
    """As `build`, on a shape that has no label, and however large the form makes it."""
    call = _call(op, recipe, shape)
    return call if call is not None and _layouts_show(recipe, call) else None


def shape_of(op: Operator, recipe: Recipe, chip: Chip) -> Shape:
    rows = _ROWS[recipe["rows"]] if "rows" in recipe else ()
    shape = (*rows, *SIZERS[recipe["shape"]](chip, _dtype(recipe["dtype"]).itemsize))
    if recipe["shape"] == "rank0":
        return shape
    missing_dims = op.ranks[0] - len(shape)
    return (1,) * missing_dims + shape


def _outgrows(op: Operator, call: Call, shape: Shape) -> bool:
    limit = _GROWTH * math.prod(shape) + _GROWTH_ALLOWANCE
    return max([math.prod(tensor.shape) for tensor in call.members(*op.tensors)], default=0) > limit


def _layouts_show(recipe: Recipe, call: Call) -> bool:
    """Some layouts change nothing on some shapes, and elements of 4 bits have no strides."""
    for axis, label in recipe.items():
        if axis.startswith("layout:") and label != "flat":
            tensors = call.members(axis.removeprefix("layout:"))
            if all(_is_dense(t.placement, t.shape) for t in tensors) or any(t.dtype.bits == 4 for t in tensors):
                return False
    return True


def _with_output_as_wide(op: Operator, recipe: Recipe, shape: Shape, call: Call) -> Call | None:
    """Change the input so that it is the output whose rows end on the boundary."""
    outputs = call.members(op.written[0])
    if not shape or not outputs or not outputs[0].rank or op.shape is None:
        return None
    growth = outputs[0].shape[-1] - shape[-1]
    width = shape[-1] - growth
    if growth == 0 or width <= 0:
        return None
    resized = _call(op, recipe, (*shape[:-1], width))
    if resized is None or resized.members(op.written[0])[0].shape[-1:] != shape[-1:]:
        return None
    return resized


def _call(op: Operator, recipe: Recipe, shape: Shape) -> Call | None:
    try:
        form = op.forms[recipe["form"]](shape)
    except IndexError:
        return None  # the form needs more dimensions
    return None if form is None else call_from(op, recipe, shape, form)


def call_from(op: Operator, recipe: Recipe, shape: Shape, form: Args) -> Call | None:
    """With these arguments in the place of those of the recipe's form. A tensor that they leave out has `shape`."""
    lead = _dtype(recipe["dtype"])
    member_shapes: Any = form.get(op.tensors[0], [shape])
    if _lead_fields(op, form, lead).get("dtype", lead) is not lead:
        return None
    nulls = {name for name, value in form.items() if value is None}
    args = dict(form)
    for name in op.names("dtype"):
        args[name] = _dtype_argument(name, recipe, lead, form)
    for name in op.tensors:
        if name in nulls:
            continue
        args[name] = _tensor_argument(op, name, recipe, shape, form)
        if args[name] is None:
            return None
    for name in op.scalars:
        if name in nulls:
            continue
        scalar = _scalar(op, name, recipe, lead, form.get(name))
        if scalar is None:
            return None
        is_list = op.parameters[name].kind == "scalars"
        args[name] = [_member_scalar(scalar, index) for index in range(len(member_shapes))] if is_list else scalar
    return op.call(args)


def lead_dtype_of(op: Operator, form: str) -> DType | None:
    """The one that the form is for, if it names one."""
    try:
        arguments = op.forms[form]((6, 7)) or {}
    except IndexError:
        return None
    dtype: DType | None = _lead_fields(op, arguments, op.all_dtypes[0]).get("dtype")
    return dtype


def _lead_fields(op: Operator, form: Args, lead: DType) -> Args:
    """A list of one tensor stands for that tensor."""
    given = form.get(op.tensors[0])
    is_list_of_one = op.tensors[0] in op.names("tensors") and isinstance(given, list) and len(given) == 1
    return _form_fields(form[op.tensors[0]][0] if is_list_of_one else given, lead)


def _tensor_argument(op: Operator, name: str, recipe: Recipe, shape: Shape, form: Args) -> Any:
    """None where the recipe's data does not suit the dtype."""
    lead = _dtype(recipe["dtype"])

    def fields_of(given: Any) -> Args | None:
        return _tensor_fields(op, name, recipe, lead, _form_fields(given, lead))

    if op.parameters[name].kind == "tensors" and name not in op.pure_outputs:
        given: Any = form.get(name, form.get(op.tensors[0], [shape]))
        usual = fields_of(None)
        if usual is None:
            return None
        members = [fields_of(one) if isinstance(one, dict) else {"shape": tuple(one), **usual} for one in given]
        return [Tensor(**fields) for fields in members if fields] if all(members) else None
    fields = fields_of(form.get(name))
    if fields is None:
        return None
    if name in op.pure_outputs:
        if op.tagged:
            del fields["format"]  # it follows the lead's
        return fields
    fields.setdefault("shape", shape)
    return Tensor(**_with_format(op, recipe, fields, len(fields["shape"])))


def _form_fields(given: Any, lead: DType) -> Args:
    """A form gives a tensor by its shape, or by some of its fields. The dtype may be a function of the lead's."""
    if not isinstance(given, dict):
        return {} if given is None else {"shape": tuple(given)}
    return {key: value(lead) if callable(value) else value for key, value in given.items()}


def _dtype_argument(name: str, recipe: Recipe, lead: DType, form: Args) -> Any:
    """A form may give it as a function of the lead's dtype."""
    if f"dtype:{name}" in recipe:
        return _dtype(recipe[f"dtype:{name}"])
    given = form.get(name, lead)
    return given(lead) if callable(given) else given


def _tensor_fields(op: Operator, name: str, recipe: Recipe, lead: DType, from_form: Args) -> Args | None:
    """The recipe outranks the form. An output's dtype is left to the contract, unless one of them names it."""
    layout = recipe.get(f"layout:{name}", from_form.get("layout", "contiguous"))
    tag = NZ if layout in FRACTAL_LAYOUTS else recipe.get("format", "ND")
    fields: Args = from_form | {"layout": layout, "format": tag}
    if f"dtype:{name}" in recipe:
        fields["dtype"] = _dtype(recipe[f"dtype:{name}"])
    if not op.input_tensors:
        fields.setdefault("dtype", lead)
    if name in op.pure_outputs:
        return fields
    fields.setdefault("dtype", _usual_dtype(op, name, lead))
    fields["data"] = _data(op, name, recipe.get(f"data:{name}"), fields["dtype"])
    return None if fields["data"] is None else fields


def _with_format(op: Operator, recipe: Recipe, fields: Args, rank: int) -> Args:
    """Where formats name the dimensions, the recipe's goes only to the tensors that have so many."""
    if op.tagged and ("format" not in recipe or len(recipe["format"]) != rank):
        return fields | {"format": op.usual_format(rank)}
    return fields


@cache
def _usual_dtype(op: Operator, name: str, lead: DType) -> DType:
    own = op.fixed.get(name)
    is_index = name in op.data and follows(op.data[name])  # as a float or a mask it would be no usual one
    suits = own and lead in own and (lead.kind == "int" or not is_index)
    if own and not suits and name not in op.mixes:
        return own[0]
    return lead


@cache
def _data(op: Operator, name: str, label: str | None, dtype: DType) -> Data | None:
    if label is None:
        return as_data(op.data.get(name) or op.usual_data.get(name, ORDINARY_DATA))
    if label.startswith("all-"):
        value = value_for(label.removeprefix("all-"), dtype, dtype)
        return None if value is None else Choice((value,))
    if label in ("nonfinite", "tiny") and not dtype.is_inexact:
        return None
    return Named(label)


def _scalar(op: Operator, name: str, recipe: Recipe, lead: DType, from_form: Any) -> Scalar | None:
    """The recipe's value outranks the form's."""
    if from_form is not None and f"data:{name}" not in recipe:
        dtype = _scalar_dtype(op, name, recipe, lead, from_form)
        number = from_form if dtype.is_inexact else int(from_form)
        return Scalar(dtype, dtype.round(number)) if fits(number, dtype) else None
    label = recipe.get(f"data:{name}", "ordinary")
    meant = VALUES[label](lead)
    if meant is None:
        return None
    dtype = _scalar_dtype(op, name, recipe, lead, meant)
    value = value_for(label, lead, dtype)
    return None if value is None else Scalar(dtype, value)


def _scalar_dtype(op: Operator, name: str, recipe: Recipe, lead: DType, value: Any) -> DType:
    if f"dtype:{name}" in recipe:
        return _dtype(recipe[f"dtype:{name}"])
    return op.fixed[name][0] if name in op.fixed else op.scalar_dtype(lead, value)


def _member_scalar(scalar: Scalar, index: int) -> Scalar:
    """Members of a list get different scalars, so that one taken for another shows. Every other one stays special."""
    is_special = not 1 < abs(scalar.value) < 8
    if index == 0 or scalar.dtype is BOOL or (is_special and index % 2 == 0):
        return scalar
    return _numbered_scalar(scalar.dtype, index * 37 % 101 + 1)


@cache
def _numbered_scalar(dtype: DType, number: int) -> Scalar:
    return Scalar(dtype, dtype.round(number * 0.37 if dtype.is_inexact else number))
