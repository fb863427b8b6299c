"""Small calls, crossed in full: kernels have shortcuts for them, and conversions have a branch for every pair."""

import itertools
from collections.abc import Iterable, Iterator

from ...executors.contract.expectation import broken_rules
from ...executors.contract.operator import Operator
from ...golden.dtypes import FLOAT64, INT64, ORDINARY
from ..model import Status
from .recipe import Derived, Recipe, base_recipe, build, derive, first_valid, read_tensors
from .shapes import EMPTY
from .values import LONE_VALUES, VALUES


def _valid(group: str, op: Operator, choices: Iterable[Recipe], tier: str = "ci") -> Iterator[Derived]:
    """The first of the choices that is valid, if any is."""
    found = first_valid(op, choices)
    if found is not None:
        yield derive(group, tier, op, *found)


def _whatever(group: str, op: Operator, recipe: Recipe) -> Iterator[Derived]:
    """Valid or not. Only a call that some product refuses asks the contract, so that a missing dtype stays a skip."""
    call = build(op, recipe)
    if call is not None:
        status: Status = "per-contract" if any(r.outcome != "disputed" for r in broken_rules(op, call)) else None
        yield derive(group, "ci", op, recipe, call, status)


def _forms_from(op: Operator, turn: int) -> list[str]:
    """All forms, starting further on at each turn."""
    forms = list(op.forms)
    return forms[turn % len(forms) :] + forms[: turn % len(forms)]


def plain_forms(op: Operator) -> Iterator[Derived]:
    base = base_recipe(op)
    for form in op.forms:
        shapes = (base["shape"], "rank4", "rank5", "rank8")
        yield from _valid("form", op, ({**base, "shape": shape, "form": form} for shape in shapes), "smoke")
    for name, layout in itertools.product(op.tensors, ("transposed", "gaps", "offset")):
        yield from _valid("layout", op, [{**base, f"layout:{name}": layout}], "smoke")
    yield from _valid("size", op, ({**base, "shape": "3x343x33", "form": form} for form in op.forms), "smoke")


def small_shapes(op: Operator) -> Iterator[Derived]:
    """Every form on rank 0, single elements and empty tensors, whether the contract takes them or not."""
    dtypes = itertools.cycle([dtype for dtype in op.all_dtypes if dtype in ORDINARY][:2])
    for shape, form in itertools.product(("rank0", "1", "1x1", "6x7", *EMPTY), op.forms):
        yield from _whatever("small", op, {"dtype": next(dtypes).name, "shape": shape, "form": form})


def dtype_pairs(op: Operator) -> Iterator[Derived]:
    """The first tensor's dtypes against those of each argument that may differ."""
    base, turns = base_recipe(op), itertools.count()
    others = {
        name: op.mixes.get(name) or op.fixed.get(name) or ORDINARY for name in (*op.mixes, *op.fixed, *op.scalars)
    }
    for name, dtype in itertools.product(others, op.all_dtypes):
        for other in others[name]:
            if other not in ORDINARY and dtype not in (other, op.all_dtypes[0]):
                continue
            pair = {"dtype": dtype.name, "shape": base["shape"], "form": base["form"], f"dtype:{name}": other.name}
            if name in op.scalars:
                yield from _whatever("pair", op, pair)
                continue
            yield from _whatever("pair", op, pair | {f"data:{n}": "extremes" for n in read_tensors(op)})
            if other is not dtype:
                turn = next(turns)
                data = {f"data:{n}": ("near", "full", "ordinary")[turn % 3] for n in read_tensors(op)}
                forms = _forms_from(op, turn)
                yield from _valid("pair", op, ({**pair, "form": form, **data} for form in forms))
                if name in op.inputs and f"{name}-rank0" in op.forms:
                    yield from _valid("pair", op, [{**pair, "form": f"{name}-rank0", **data}])


def scalar_values(op: Operator) -> Iterator[Derived]:
    """Each special value of each scalar, in the tensor's own dtype and in the dtype that torch would send."""
    base = base_recipe(op)
    for name, dtype, label in itertools.product(op.scalars, op.all_dtypes, VALUES):
        data = {"near": "near", "zero": "extremes", "minus-zero": "zeros", "subnormal": "tiny"}.get(label)
        recipe = {**base, "dtype": dtype.name, f"data:{name}": label}
        recipe |= {f"data:{tensor}": data for tensor in read_tensors(op) if data}
        usual = build(op, recipe)
        seen = {scalar.dtype for scalar in usual.members(name)} if usual else set()
        yield from _valid("scalar", op, [recipe])
        for other in dict.fromkeys((dtype, FLOAT64 if dtype.is_inexact else INT64)):
            if other not in seen:
                yield from _valid("scalar", op, [{**recipe, f"dtype:{name}": other.name}])


def lone_values(op: Operator) -> Iterator[Derived]:
    """A special value in one operand of one element, which often takes another path than a longer one."""
    base, turns = base_recipe(op), itertools.count()
    for name, dtype, label in itertools.product((*read_tensors(op), *op.scalars), op.all_dtypes, LONE_VALUES):
        if dtype.kind == "complex" or dtype not in ORDINARY or (not dtype.is_inexact and dtype.bits < 32):
            continue
        value = {f"data:{name}": label if name in op.scalars else f"all-{label}"}
        for shape in ("1", ("rank0", "1x1")[next(turns) % 2])[: 1 + dtype.is_inexact]:
            yield from _valid("lone", op, ({"dtype": dtype.name, "shape": shape, "form": f, **value} for f in op.forms))
        for form in (f"{name}-one", f"{name}-rank0"):
            if form in op.forms:
                yield from _valid("lone", op, [{**base, "dtype": dtype.name, "form": form, **value}])


def formats(op: Operator) -> Iterator[Derived]:
    """The tags that torch_npu sends, and a private one, which must be refused or make no difference."""
    tagged = (("3x4x11", "NCL"), ("rank4", "NCHW"), ("rank4", "NHWC"), ("rank5", "NCDHW"), ("32x32", "FRACTAL_NZ"))
    for (shape, tag), dtype in itertools.product(tagged, op.all_dtypes[:2]):
        choices = ({"dtype": dtype.name, "shape": shape, "form": form, "format": tag} for form in op.forms)
        yield from _valid("format", op, choices)


def shared_outputs(op: Operator) -> Iterator[Derived]:
    """An expanded output, with inputs that give the same value to the elements that share memory."""
    base = base_recipe(op)
    for layout, dtype, shape in itertools.product(
        ("expanded", "expanded_last"), op.all_dtypes[:2], (base["shape"], "17x239")
    ):
        layouts = {f"layout:{name}": layout for name in op.tensors}
        yield from _valid("shared", op, [{**base, "dtype": dtype.name, "shape": shape, **layouts}])
