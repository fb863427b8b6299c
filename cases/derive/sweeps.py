"""Small calls, crossed in full: kernels have shortcuts for them, and conversions have a branch for every pair."""

import itertools
from collections.abc import Iterator, Sequence

from ...executors.contract.expectation import broken_rules
from ...executors.contract.operator import Operator
from ...golden.dtypes import FLOAT64, INT64, ORDINARY, DType
from .axes import Choice
from .building import Recipe, build, lead_dtype_of
from .recipe import (
    Derived,
    base_recipe,
    cheap_forms,
    derive,
    first_valid_case,
    in_turn,
    ordinary_dtypes,
    read_tensors,
    thinned,
)
from .shapes import CROSSED_LAYOUTS, EMPTY
from .values import LONE_VALUES, VALUES

_EACH_RANK = ("rank0", "1", "41", "6x7", "3x343x33", "rank4", "rank5", "rank6", "rank7", "rank8", "0x3x5")
_TINY_SHAPES = ("rank0", "1", "1x1", *EMPTY)
_FEWEST_FORMS_A_SHAPE = 4
_FORMATS = (("3x4x11", "NCL"), ("rank4", "NCHW"), ("rank4", "NHWC"), ("rank5", "NCDHW"), ("32x32", "FRACTAL_NZ"))
# The class of values in the tensors that brings out a scalar's special value.
_DATA_FOR_SCALAR = {"near": "near", "zero": "extremes", "minus-zero": "zeros", "subnormal": "tiny"}


def plain_calls(op: Operator) -> Iterator[Derived]:
    """Each form, rank and layout once."""
    yield from each_form(op)
    base = base_recipe(op)
    for shape in _EACH_RANK:
        yield from first_valid_case("shape", op, ({**base, "shape": shape, "form": form} for form in op.forms))
    for name, layout in itertools.product(op.tensors, CROSSED_LAYOUTS):
        if layout != "contiguous":
            yield from first_valid_case("layout", op, [{**base, f"layout:{name}": layout}])


def each_form(op: Operator) -> Iterator[Derived]:
    """On a shape that suits it."""
    base = base_recipe(op)
    shapes = (base["shape"], "rank4", "rank5", "rank8")
    for form in cheap_forms(op):
        recipes = [{**base, "shape": shape, "form": form} for shape in shapes]
        if dtype := lead_dtype_of(op, form):
            recipes = [recipe | {"dtype": dtype.name} for recipe in (*recipes, recipes[0] | {"shape": "6x7"})]
        yield from first_valid_case("form", op, recipes)


def forms_on_a_matrix(op: Operator) -> Iterator[Derived]:
    """Whether the contract takes them or not."""
    for form in op.forms:
        yield from _valid_or_not("small", op, {"dtype": op.all_dtypes[0].name, "shape": "6x7", "form": form})


def tiny_shapes(op: Operator, share: float) -> Iterator[Derived]:
    """Every form on rank 0, single elements and empty tensors, whether the contract takes them or not."""
    forms = cheap_forms(op)
    if not forms:
        return
    dtypes = ordinary_dtypes(op)[:2]
    for shape, form in thinned(itertools.product(_TINY_SHAPES, forms), max(share, _FEWEST_FORMS_A_SHAPE / len(forms))):
        dtype = in_turn(dtypes, len(shape + form))
        yield from _valid_or_not("small", op, {"dtype": dtype.name, "shape": shape, "form": form})


def dtype_pairs(op: Operator, share: float, focus: Choice | None = None) -> Iterator[Derived]:
    """The first tensor's dtypes against those of each argument that may differ, or against the one in `focus`."""
    pairs = [
        (name, dtype, other)
        for name in dict.fromkeys((*op.mixes, *op.fixed, *op.scalars))
        for dtype, other in itertools.product(op.all_dtypes, _dtypes_of(op, name))
        if focus in (None, (f"dtype:{name}", other.name))
    ]
    for name, dtype, other in thinned(pairs, share):
        # A rare dtype meets only itself and the first.
        if other in ORDINARY or dtype in (other, op.all_dtypes[0]):
            yield from _dtype_pair(op, name, dtype, other)


def _dtypes_of(op: Operator, name: str) -> Sequence[DType]:
    return op.mixes.get(name) or op.fixed.get(name) or ORDINARY


def _dtype_pair(op: Operator, name: str, dtype: DType, other: DType) -> Iterator[Derived]:
    pair = {**base_recipe(op), "dtype": dtype.name, f"dtype:{name}": other.name}
    if name in op.scalars:
        yield from _valid_or_not("pair", op, pair)
        return
    yield from _valid_or_not("pair", op, pair | _in_every_input(op, "extremes"))
    if other is dtype:
        return
    # The pairs take turns at the classes of values and at the forms.
    turn = op.all_dtypes.index(dtype) * 7 + _dtypes_of(op, name).index(other)
    pair |= _in_every_input(op, in_turn(("near", "full", "ordinary"), turn))
    forms = list(op.forms)
    from_this_turn = (in_turn(forms, turn + later) for later in range(len(forms)))
    yield from first_valid_case("pair", op, ({**pair, "form": form} for form in from_this_turn))
    if name in op.inputs and f"{name}-rank0" in op.forms:
        yield from first_valid_case("pair", op, [{**pair, "form": f"{name}-rank0"}])


def scalar_values(op: Operator, share: float) -> Iterator[Derived]:
    """Each special value of each scalar: as torch would send it, in the tensor's own dtype, and in the widest."""
    for name, dtype, label in thinned(itertools.product(op.scalars, op.all_dtypes, VALUES), 2 * share):
        recipe = {**base_recipe(op), "dtype": dtype.name, f"data:{name}": label}
        if label in _DATA_FOR_SCALAR:
            recipe |= _in_every_input(op, _DATA_FOR_SCALAR[label])
        yield from first_valid_case("scalar", op, [recipe])

        as_sent = build(op, recipe)
        sent_dtypes = as_sent.dtypes(name) if as_sent else []
        widest = FLOAT64 if dtype.is_inexact else INT64
        for other in dict.fromkeys((dtype, widest)):
            if other not in sent_dtypes:
                yield from first_valid_case("scalar", op, [{**recipe, f"dtype:{name}": other.name}])


def lone_values(op: Operator, share: float) -> Iterator[Derived]:
    """A special value in one operand of one element, which often takes another path than a longer one."""
    operands = (*read_tensors(op), *op.scalars)
    for name, dtype, label in thinned(itertools.product(operands, op.all_dtypes, LONE_VALUES), 2 * share):
        if not _has_lone_values(dtype):
            continue
        value = {f"data:{name}": label if name in op.scalars else f"all-{label}"}
        recipe = {**base_recipe(op), "dtype": dtype.name, **value}
        for shape in _lone_shapes(op, dtype, label):
            yield from first_valid_case("lone", op, ({**recipe, "shape": shape, "form": form} for form in op.forms))
        for form in (f"{name}-one", f"{name}-rank0"):
            if form in op.forms:
                yield from first_valid_case("lone", op, [{**recipe, "form": form}])


def _has_lone_values(dtype: DType) -> bool:
    """Real floats do, and the integers that a float32 cannot hold."""
    return dtype in ORDINARY and (dtype.kind == "float" or (dtype.kind == "int" and dtype.bits >= 32))


def _lone_shapes(op: Operator, dtype: DType, label: str) -> list[str]:
    if not dtype.is_inexact:
        return ["1"]
    turn = op.all_dtypes.index(dtype) + LONE_VALUES.index(label)
    return ["1", in_turn(("rank0", "1x1"), turn)]


def formats(op: Operator) -> Iterator[Derived]:
    """The tags that torch_npu sends, and a private one, which must be refused or make no difference."""
    for (shape, tag), dtype in itertools.product(_FORMATS, op.all_dtypes[:2]):
        recipes = ({"dtype": dtype.name, "shape": shape, "form": form, "format": tag} for form in op.forms)
        yield from first_valid_case("format", op, recipes)


def shared_outputs(op: Operator) -> Iterator[Derived]:
    """An expanded output, with inputs that give the same value to the elements that share memory."""
    base = base_recipe(op)
    for layout in ("expanded", "expanded_last"):
        layouts = {f"layout:{name}": layout for name in op.tensors}
        for dtype, shape in itertools.product(op.all_dtypes[:2], (base["shape"], "17x239")):
            yield from first_valid_case("shared", op, [{**base, "dtype": dtype.name, "shape": shape, **layouts}])


def _in_every_input(op: Operator, data_class: str) -> Recipe:
    return {f"data:{name}": data_class for name in read_tensors(op)}


def _valid_or_not(group: str, op: Operator, recipe: Recipe) -> Iterator[Derived]:
    """Only a call that some product refuses asks the contract, so that a missing dtype stays a skip."""
    call = build(op, recipe)
    if call is not None:
        breaks_a_rule = any(rule.outcome != "disputed" for rule in broken_rules(op, call))
        yield derive(group, op, recipe, call, "per-contract" if breaks_a_rule else None)
