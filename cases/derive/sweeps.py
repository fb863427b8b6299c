"""Small calls, crossed in full: kernels have shortcuts for them, and conversions have a branch for every pair."""

import itertools
from collections.abc import Iterable, Iterator

from ...executors.contract.expectation import broken_rules
from ...executors.contract.operator import Operator
from ...golden.dtypes import FLOAT64, INT64, ORDINARY
from ...golden.layout import LAYOUTS
from ..model import Status
from .recipe import Derived, Recipe, base_recipe, build, costly_forms, derive, first_valid, read_tensors, thinned
from .shapes import EMPTY
from .values import LONE_VALUES, VALUES


def _valid(group: str, op: Operator, choices: Iterable[Recipe]) -> Iterator[Derived]:
    """The first of the choices that is valid, if any is."""
    found = first_valid(op, choices)
    if found is not None:
        yield derive(group, op, *found)


def _whatever(group: str, op: Operator, recipe: Recipe) -> Iterator[Derived]:
    """Valid or not. Only a call that some product refuses asks the contract, so that a missing dtype stays a skip."""
    call = build(op, recipe)
    if call is not None:
        status: Status = "per-contract" if any(r.outcome != "disputed" for r in broken_rules(op, call)) else None
        yield derive(group, op, recipe, call, status)


def _forms_from(op: Operator, turn: int) -> list[str]:
    """All forms, starting further on at each turn."""
    forms = list(op.forms)
    return forms[turn % len(forms) :] + forms[: turn % len(forms)]


def plain_forms(op: Operator) -> Iterator[Derived]:
    """Each form, rank and layout once."""
    base = base_recipe(op)
    for form in [form for form in op.forms if form not in costly_forms(op)]:
        shapes = (base["shape"], "rank4", "rank5", "rank8")
        yield from _valid("form", op, ({**base, "shape": shape, "form": form} for shape in shapes))
    for shape in ("rank0", "1", "41", "6x7", "3x343x33", "rank4", "rank5", "rank6", "rank7", "rank8", "0x3x5"):
        yield from _valid("shape", op, ({**base, "shape": shape, "form": form} for form in op.forms))
    for name, layout in itertools.product(op.tensors, LAYOUTS):
        if layout != "contiguous":
            yield from _valid("layout", op, [{**base, f"layout:{name}": layout}])


def every_form(op: Operator) -> Iterator[Derived]:
    """Whether the contract takes it or not."""
    for form in op.forms:
        yield from _whatever("small", op, {"dtype": base_recipe(op)["dtype"], "shape": "6x7", "form": form})


def small_shapes(op: Operator, share: float) -> Iterator[Derived]:
    """Every form on rank 0, single elements and empty tensors, whether the contract takes them or not."""
    dtypes = [dtype.name for dtype in op.all_dtypes if dtype in ORDINARY][:2]
    usual = [form for form in op.forms if form not in costly_forms(op)]
    pairs = thinned(itertools.product(("rank0", "1", "1x1", *EMPTY), usual), max(share, 4 / max(len(usual), 1)))
    for shape, form in pairs:
        yield from _whatever(
            "small", op, {"dtype": dtypes[len(shape + form) % len(dtypes)], "shape": shape, "form": form}
        )


def dtype_pairs(op: Operator, share: float) -> Iterator[Derived]:
    """The first tensor's dtypes against those of each argument that may differ."""
    base = base_recipe(op)
    others = {
        name: op.mixes.get(name) or op.fixed.get(name) or ORDINARY for name in (*op.mixes, *op.fixed, *op.scalars)
    }
    pairs = ((name, dtype, other) for name in others for dtype in op.all_dtypes for other in others[name])
    for name, dtype, other in thinned(pairs, share):
        if other not in ORDINARY and dtype not in (other, op.all_dtypes[0]):
            continue
        pair = {"dtype": dtype.name, "shape": base["shape"], "form": base["form"], f"dtype:{name}": other.name}
        if name in op.scalars:
            yield from _whatever("pair", op, pair)
            continue
        yield from _whatever("pair", op, pair | {f"data:{n}": "extremes" for n in read_tensors(op)})
        if other is not dtype:
            turn = op.all_dtypes.index(dtype) * 7 + others[name].index(other)
            data = {f"data:{n}": ("near", "full", "ordinary")[turn % 3] for n in read_tensors(op)}
            forms = _forms_from(op, turn)
            yield from _valid("pair", op, ({**pair, "form": form, **data} for form in forms))
            if name in op.inputs and f"{name}-rank0" in op.forms:
                yield from _valid("pair", op, [{**pair, "form": f"{name}-rank0", **data}])


def scalar_values(op: Operator, share: float) -> Iterator[Derived]:
    """Each special value of each scalar, in the tensor's own dtype and in the dtype that torch would send."""
    base = base_recipe(op)
    for name, dtype, label in thinned(itertools.product(op.scalars, op.all_dtypes, VALUES), 2 * share):
        data = {"near": "near", "zero": "extremes", "minus-zero": "zeros", "subnormal": "tiny"}.get(label)
        recipe = {**base, "dtype": dtype.name, f"data:{name}": label}
        recipe |= {f"data:{tensor}": data for tensor in read_tensors(op) if data}
        usual = build(op, recipe)
        seen = {scalar.dtype for scalar in usual.members(name)} if usual else set()
        yield from _valid("scalar", op, [recipe])
        for other in dict.fromkeys((dtype, FLOAT64 if dtype.is_inexact else INT64)):
            if other not in seen:
                yield from _valid("scalar", op, [{**recipe, f"dtype:{name}": other.name}])


def lone_values(op: Operator, share: float) -> Iterator[Derived]:
    """A special value in one operand of one element, which often takes another path than a longer one."""
    base = base_recipe(op)
    operands = (*read_tensors(op), *op.scalars)
    for name, dtype, label in thinned(itertools.product(operands, op.all_dtypes, LONE_VALUES), 2 * share):
        if dtype.kind == "complex" or dtype not in ORDINARY or (not dtype.is_inexact and dtype.bits < 32):
            continue
        value = {f"data:{name}": label if name in op.scalars else f"all-{label}"}
        for shape in ("1", ("rank0", "1x1")[(op.all_dtypes.index(dtype) + LONE_VALUES.index(label)) % 2])[
            : 1 + dtype.is_inexact
        ]:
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
